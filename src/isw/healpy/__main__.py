"""``python -m isw.healpy script.py ARGS``: run a script, unedited, with healpy accelerated."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

from isw.healpy._modules import install
from isw.healpy._profile import Profiler

USAGE = """usage: python -m isw.healpy [--profile] (SCRIPT | -m MODULE) [ARGS ...]

Run a Python program with healpy accelerated, in it and in the libraries that it imports.

--profile  end with the time in each healpy function, and the calls that were left to healpy and why"""


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    profiled = arguments[:1] == ["--profile"]
    arguments = arguments[profiled:]
    if arguments in ([], ["-m"]):
        print(USAGE, file=sys.stderr)
        return 2
    install()
    if not profiled:
        return _run(arguments)
    profile = Profiler()
    profile.start()
    try:
        return _run(arguments)
    finally:
        print(profile.report(), file=sys.stderr)


def _run(arguments: list[str]) -> int:
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return 0
    script = Path(arguments[0]).absolute()
    try:
        source = script.read_bytes()
    except OSError as error:
        print(f"python -m isw.healpy: cannot open {arguments[0]}: {error.strerror}", file=sys.stderr)
        return 2
    sys.argv = arguments
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    # Unlike runpy's, this __main__ outlives the script's last line, as exit handlers and threads expect.
    program = sys.modules["__main__"] = ModuleType("__main__")
    program.__file__ = str(script)
    exec(compile(source, script, "exec"), vars(program))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
