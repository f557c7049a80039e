"""Each accelerated function takes the well-defined calls, and hands every other one to healpy's own."""

import inspect
import logging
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

_log = logging.getLogger("isw.healpy")
_threads: int | None = None


class Unsupported(Exception):
    """Leave this call to healpy. It is raised before any argument or the random state has changed."""


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def set_threads(threads: int | None) -> None:
    """Set the number of threads for accelerated calls. None follows OMP_NUM_THREADS again."""
    global _threads
    _threads = None if threads is None else whole_number("threads", threads, least=1, most=4096)


def get_threads() -> int:
    """The number of threads that an accelerated call may use."""
    return _threads or worker_count()


def accelerates(original: Function) -> Callable[[Function], Function]:
    """Give a function the documentation of healpy's `original`, and that as its fallback."""

    def decorate(fast: Function) -> Function:
        names = list(inspect.signature(fast).parameters)
        verbose_at = names.index("verbose") if "verbose" in names else len(names)

        @wraps(fast)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                result = fast(*args, **kwargs)
            except Unsupported as reason:
                _log.debug("%s is left to healpy: %s", fast.__name__, reason)
            else:
                if "verbose" in kwargs or len(args) > verbose_at:
                    message = (
                        '"verbose" was deprecated in version 1.15.0 and will be removed in a future version. '
                    )
                    warnings.warn(message, HealpyDeprecationWarning, stacklevel=2)
                return result
            options = {name: with_unseen_fill(value) for name, value in kwargs.items()}
            return original(*map(with_unseen_fill, args), **options)

        call.__doc__, call.__wrapped__ = original.__doc__, original
        ACCELERATED.append(call)
        return call

    return decorate


def with_unseen_fill(value: Any) -> Any:
    """Make a masked float array fill with UNSEEN, where NumPy's default would make 1e20 pass for data."""
    if isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value[:3])):
        return [with_unseen_fill(item) for item in value]
    if np.ma.isMaskedArray(value) and value.dtype.char in "fd" and 0.99e20 < value.fill_value < 1.01e20:
        return np.ma.MaskedArray(value.data, value.mask, fill_value=UNSEEN)
    return value
