"""Each accelerated function takes the well-defined calls, and hands every other one to healpy's own."""

import inspect
import logging
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from healpy.utils.deprecation import HealpyDeprecationWarning

from isw._base.arguments import whole_number
from isw._base.workers import worker_count
from isw.harmonics.transforms.resampling import UNSEEN

Function = Callable[..., Any]

ACCELERATED: list[Any] = []
"""Every accelerated function and method. healpy's own is its `__wrapped__`."""
DECLINED: list[Function] = []
"""healpy's functions whose signature or defaults are not those that ours were written for."""

log = logging.getLogger("isw.healpy")
_threads: int | None = None


class Unsupported(Exception):
    """Leave this call to healpy. It is raised before any argument or the random state has changed."""


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def warn(message: str) -> None:
    """Warn of doubtful input, at the line of the program that called healpy."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("isw.healpy.", "healpy.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def set_threads(threads: int | None) -> None:
    """Set the number of threads for accelerated calls.

    Parameters
    ----------
    threads : int or None
        None goes back to the cores that the process may use, held to OMP_NUM_THREADS.

    Examples
    --------
    >>> import isw.healpy as hp
    >>> hp.set_threads(2)
    >>> hp.get_threads()
    2
    >>> hp.set_threads(None)
    """
    global _threads
    _threads = None if threads is None else whole_number("threads", threads, least=1, most=4096)


def get_threads() -> int:
    """The number of threads that an accelerated call may use.

    Returns
    -------
    int
        What `set_threads` chose, or else the cores that the process may use, held to OMP_NUM_THREADS.

    Examples
    --------
    >>> import isw.healpy as hp
    >>> hp.get_threads() >= 1
    True
    """
    return worker_count(_threads)


def accelerates(original: Function, *, fills_masks: bool = False) -> Callable[[Function], Any]:
    """Give a function the documentation of healpy's `original`, and that as its fallback.

    `fills_masks` marks the functions in which healpy replaces masked pixels with their fill value.
    """

    def decorate(fast: Function) -> Function:
        if _parameters(fast) != _parameters(original):
            log.debug("%s is left to healpy: %s", fast.__name__, "this healpy has another signature")
            DECLINED.append(original)
            return original
        names = list(inspect.signature(fast).parameters)
        verbose_at = names.index("verbose") if "verbose" in names else 0

        @wraps(fast)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                result = fast(*args, **kwargs)
            except Unsupported as reason:
                log.debug("%s is left to healpy: %s", fast.__name__, str(reason))
            else:
                if verbose_at and ("verbose" in kwargs or len(args) > verbose_at):
                    message = (
                        '"verbose" was deprecated in version 1.15.0 and will be removed in a future version. '
                    )
                    warnings.warn(message, HealpyDeprecationWarning, stacklevel=2)
                return result
            if fills_masks:
                args = tuple(map(with_unseen_fill, args))
                kwargs = {name: with_unseen_fill(value) for name, value in kwargs.items()}
            return original(*args, **kwargs)

        call.__doc__, call.__wrapped__ = original.__doc__, original
        ACCELERATED.append(call)
        return call

    return decorate


def _parameters(function: Function) -> list[tuple[str, Any, str]] | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    return [(item.name, item.kind, repr(item.default)) for item in parameters]


def with_unseen_fill(value: Any) -> Any:
    """Make a masked float array fill with UNSEEN, where NumPy's default would make 1e20 pass for data."""
    if isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value[:3])):
        return [with_unseen_fill(item) for item in value]
    if np.ma.isMaskedArray(value) and value.dtype.char in "fd" and 0.99e20 < value.fill_value < 1.01e20:
        return np.ma.MaskedArray(value.data, value.mask, fill_value=UNSEEN)
    return value
