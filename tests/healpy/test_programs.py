"""The module as a whole: its names, `install`, the script runner, threads and processes."""

import importlib
import inspect
import pickle
import pkgutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import healpy
import numpy as np
import pytest

import isw.healpy as hp
from isw import InputError
from isw.healpy import __main__ as runner
from isw.healpy._dispatch import ACCELERATED, DECLINED
from tests.healpy.twins import make_alm, make_maps

EXAMPLE = Path(__file__).parents[2] / "examples" / "healpy_script.py"


def python(*arguments, folder=None, status=0):
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200, check=False)
    assert run.returncode == status, run.stderr
    return run.stdout


def test_every_public_name_is_here_and_only_the_accelerated_ones_differ():
    everything = {}
    exec("from isw.healpy import *", everything)
    names = [name for name in dir(healpy) if not name.startswith("_")]
    assert set(names) <= set(everything) & set(dir(hp))
    ours = {name for name in names if getattr(hp, name) is not getattr(healpy, name)}
    functions = {function.__name__ for function in ACCELERATED} & set(names)
    assert {name for name in ours if not inspect.ismodule(getattr(hp, name))} == functions | {"Rotator"}
    assert len(functions) == 32
    assert hp.__version__ == healpy.__version__
    assert not hasattr(hp, "no_such_name")


def test_every_submodule_is_here():
    for module in pkgutil.iter_modules(healpy.__path__):
        if not module.name.startswith(("test", "conftest")):
            ours = importlib.import_module(f"isw.healpy.{module.name}")
            assert ours is getattr(hp, module.name)
            assert set(dir(ours)) == set(dir(getattr(healpy, module.name)))
    from isw.healpy.rotator import Rotator
    from isw.healpy.sphtfunc import Alm, map2alm
    from isw.healpy.utils.deprecation import HealpyDeprecationWarning  # noqa: F401

    assert (Rotator, Alm, map2alm, hp.pixelfunc.ud_grade) == (hp.Rotator, healpy.Alm, hp.map2alm, hp.ud_grade)


@pytest.mark.parametrize("function", ACCELERATED, ids=lambda function: function.__qualname__)
def test_functions_pickle(function):
    assert pickle.loads(pickle.dumps(function)) is function


def test_another_signature_or_default_leaves_the_function_to_healpy():
    assert not DECLINED
    program = """
import healpy, numpy as np
healpy.alm2cl.__defaults__ = (None, None, None, 3, None)
healpy.ang2pix = lambda nside, theta, phi: -1
import isw.healpy as hp
hp.install()
print(hp.alm2cl(np.ones(21, complex)).size, hp.ang2pix(1, 1, 1), hp.almxfl.__module__[:10])
"""
    assert python("-c", program) == "4 -1 isw.healpy\n"


def test_importing_leaves_healpy_alone():
    assert healpy.map2alm is hp.map2alm.__wrapped__
    assert healpy.Rotator.rotate_alm is hp.Rotator.rotate_alm.__wrapped__


def test_threads_follow_the_environment_until_they_are_set(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    sky = make_maps(128)
    alone = hp.smoothing(sky, 0.1)
    try:
        hp.set_threads(3)
        assert hp.get_threads() == 3
        assert np.array_equal(hp.smoothing(sky, 0.1), alone)
    finally:
        hp.set_threads(None)
    assert hp.get_threads() == 1
    with pytest.raises(InputError, match="threads=0"):
        hp.set_threads(0)


@pytest.mark.parametrize(
    "call",
    [
        lambda sky, alm: hp.map2alm(sky),
        lambda sky, alm: hp.alm2map(alm, 64),
        lambda sky, alm: hp.rotate_alm(alm, 1, 2, 3),
    ],
)
def test_other_threads_run_meanwhile(call):
    """With switching all but off, the main thread can run again only if the call gives up the GIL."""
    sky, alm, events, interval = make_maps(64), make_alm(191), [], sys.getswitchinterval()

    def work():
        give_up = time.monotonic() + 20
        while not events and time.monotonic() < give_up:
            call(sky, alm)
        events.append("worker")

    sys.setswitchinterval(100)
    try:
        thread = threading.Thread(target=work)
        thread.start()
        events.append("main")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["main", "worker"]


def test_install_reaches_names_bound_before_and_after_it():
    program = """
import pickle
import healpy
from healpy import anafast
from healpy.pixelfunc import ud_grade
import numpy as np
import isw.healpy as hp
old = healpy.Rotator(coord="GC")
taken = [healpy.map2alm, healpy.rotate_alm, healpy.ang2pix, healpy.Rotator.rotate_map_pixel]
hp.install()
hp.install()
assert pickle.loads(pickle.dumps(taken)) == taken
from healpy.sphtfunc import map2alm
assert (anafast, ud_grade, map2alm) == (hp.anafast, hp.ud_grade, hp.map2alm)
assert healpy.rotate_alm is healpy.rotator.rotate_alm is hp.rotate_alm
assert old.rotate_alm.__func__ is hp.Rotator.rotate_alm
assert pickle.loads(pickle.dumps(healpy.smoothing)) is hp.smoothing
assert type(pickle.loads(pickle.dumps(old.rotate_alm)).__self__) is healpy.Rotator
# Calls left to healpy reach the accelerated functions again, without going round in circles.
print(anafast(np.ones(48), iter=-1)[0].round(1), old.rotate_alm(np.ones(1, complex), lmax=0.0)[0])
"""
    assert python("-c", program) == "12.6 (1+0j)\n"


def test_a_script_runs_as_it_would_alone(tmp_path):
    (tmp_path / "library.py").write_text("from healpy import map2alm\n")
    (tmp_path / "script.py").write_text("""
import atexit, multiprocessing, pickle, sys
import numpy as np
import library

class Local:
    pass

def work(transform):
    return library.map2alm.__module__[:10], round(transform(np.ones(12 * 128**2))[0].real, 4)

if __name__ == "__main__":
    import healpy, isw.healpy
    isw.healpy.set_threads(2)
    print(sys.argv, work(healpy.map2alm))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(work, [healpy.map2alm]))
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Local()))).__module__))
    sys.exit(3)
""")
    script = Path(tmp_path.name, "script.py")
    lines = python("-m", "isw.healpy", script, "-m", "--help", folder=tmp_path.parent, status=3).splitlines()
    result = "('isw.healpy', np.float64(3.5449))"
    assert lines == [f"{[str(script), '-m', '--help']} {result}", f"[{result}]", f"[{result}]", "__main__"]


def test_the_profile_times_every_call_and_says_why_some_are_healpys(tmp_path):
    (tmp_path / "script.py").write_text("""
import pickle, numpy as np, healpy as hp
from healpy import query_disc
sky = hp.smoothing(np.ones(48), 0.1), hp.smoothing(np.ones(48), iter=-1)
query_disc(4, hp.ang2vec(1.0, 2.0), 0.5)
hp.Rotator(coord="GC").rotate_map_pixel(sky[0])
print(hp.ang2pix(4, 0, 0), pickle.loads(pickle.dumps(query_disc)) is query_disc)
raise SystemExit(3)
""")
    command = [sys.executable, "-m", "isw.healpy", "--profile", tmp_path / "script.py"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout) == (3, "0 True\n"), run.stderr
    rows = {line.split()[0]: line.split(maxsplit=3)[1::2] for line in run.stderr.splitlines()[2:]}
    assert rows["smoothing"] == ["2", "1: -1 is not a whole number from 0 to inf"]
    assert rows["query_disc"] == ["1", "1: not accelerated"]
    assert rows["Rotator.rotate_map_pixel"] == rows["ang2vec"] == ["1", "none"]
    assert "map2alm" not in rows


def test_the_runner_takes_a_module(tmp_path, monkeypatch, capsys):
    (tmp_path / "runnable.py").write_text("import sys; print(__name__, sys.argv[1:])")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(runner, "install", lambda: print("installed"))
    assert runner.main(["-m", "runnable", "7"]) == 0
    assert capsys.readouterr().out == "installed\n__main__ ['7']\n"


@pytest.mark.parametrize(("arguments", "message"), [([], "usage:"), (["absent.py"], "cannot open absent.py")])
def test_the_runner_explains_bad_arguments(arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(runner, "install", lambda: None)
    assert runner.main(arguments) == 2
    assert message in capsys.readouterr().err


def test_the_example_prints_the_same_both_ways():
    output = python(EXAMPLE, 64)
    assert len(output.splitlines()) == 10
    assert python("-m", "isw.healpy", EXAMPLE, 64) == output
