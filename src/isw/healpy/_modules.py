"""Put the accelerated functions where programs look for healpy's."""

import multiprocessing
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import healpy

from isw.healpy import _dispatch
from isw.healpy._dispatch import Function
from isw.healpy._rotation import Rotator

_METHODS = {name: method for name, method in vars(Rotator).items() if method in _dispatch.ACCELERATED}


def install() -> None:
    """Accelerate healpy itself, for the rest of this process and in those that `multiprocessing` starts.

    It may be called at any time and more than once. Names that loaded modules have already taken with
    ``from healpy import name`` are replaced too.

    Examples
    --------
    >>> import healpy
    >>> import isw.healpy
    >>> isw.healpy.install()  # doctest: +SKIP
    >>> healpy.anafast is isw.healpy.anafast  # doctest: +SKIP
    True
    """
    for name, method in _METHODS.items():
        setattr(healpy.Rotator, name, method)
    replace_everywhere(_faster())
    for original, function in _faster().items():
        # Pickle finds a function by its name, which now leads to ours.
        original.__module__, original.__qualname__ = (
            function.__module__,
            f"{function.__qualname__}.__wrapped__",
        )
    # Every new process gets a copy of this, which it unpickles unless it was forked.
    multiprocessing.current_process()._config["isw.healpy"] = _InstallOnArrival()  # type: ignore[attr-defined]


class _InstallOnArrival:
    def __reduce__(self) -> tuple[Callable[[], "_InstallOnArrival"], tuple[()]]:
        return _arrive, ()


def _arrive() -> _InstallOnArrival:
    install()
    return _InstallOnArrival()


def _faster() -> dict[Function, Function]:
    return {function.__wrapped__: function for function in _dispatch.ACCELERATED}


def replace_everywhere(successors: dict[Function, Function]) -> None:
    """In every loaded module that holds one of these functions under its own name."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Going round the module's own attribute hooks keeps lazy modules asleep.
            namespace = ModuleType.__getattribute__(module, "__dict__")
            namespace.update(_replacements(namespace, successors))


def _replacements(namespace: dict[str, Any], successors: dict[Function, Function]) -> dict[str, Any]:
    return {old.__name__: new for old, new in successors.items() if namespace.get(old.__name__) is old}


def mirror_submodules(package: str) -> dict[str, ModuleType]:
    """Make each submodule of healpy importable under `package`, and return those that hold faster names."""
    mirrors = {}
    for name, module in list(sys.modules.items()):
        if not name.startswith("healpy."):
            continue
        child = name.removeprefix("healpy.")
        faster = _replacements(vars(module), _faster()) | ({"Rotator": Rotator} if child == "rotator" else {})
        if faster:
            mirrors[child] = _mirror(f"{package}.{child}", module, faster)
        sys.modules.setdefault(f"{package}.{child}", mirrors.get(child, module))
    return mirrors


def _mirror(name: str, module: ModuleType, faster: dict[str, Any]) -> ModuleType:
    mirror = ModuleType(name, module.__doc__)
    public = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
    vars(mirror).update(
        faster, __all__=public, __getattr__=partial(getattr, module), __dir__=partial(dir, module)
    )
    return mirror
