"""The time that a program spends in each of healpy's functions, and which calls were left to healpy."""

import inspect
import logging
import sys
import threading
import time
from collections import Counter
from functools import wraps
from typing import Any

import healpy

from isw.healpy import _dispatch
from isw.healpy._modules import replace_everywhere
from isw.healpy._rotation import Rotator


class Profiler(logging.Handler):
    """Times the outermost calls. What they call in turn, accelerated or not, counts towards them."""

    def __init__(self) -> None:
        super().__init__()
        self.began, self.running = time.perf_counter(), threading.local()
        self.calls: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}
        self.reasons: dict[str, Counter[str]] = {}

    def start(self) -> None:
        """Call this after `install`."""
        modules = [module for name, module in list(sys.modules.items()) if name.startswith("healpy.")]
        public = {
            value
            for module in [healpy, *modules]
            for name, value in vars(module).items()
            if not name.startswith("_")
            and inspect.isroutine(value)
            and name == value.__name__
            and (value.__module__ or "").startswith(("healpy", "isw.healpy"))
        }
        replace_everywhere({function: self._timed(function, function.__name__) for function in public})
        for owner in (healpy.Rotator, Rotator):
            for name, method in list(vars(owner).items()):
                if inspect.isfunction(method) and (
                    name in ("__init__", "__call__") or not name.startswith("_")
                ):
                    setattr(owner, name, self._timed(method, f"Rotator.{name}"))
        _dispatch.log.addHandler(self)
        _dispatch.log.setLevel(logging.DEBUG)
        _dispatch.log.propagate = False

    def _timed(self, function: _dispatch.Function, name: str) -> _dispatch.Function:
        always = (
            None
            if function in _dispatch.ACCELERATED
            else "this healpy has another signature"
            if function in _dispatch.DECLINED
            else "not accelerated"
        )

        @wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if getattr(self.running, "call", None):
                return function(*args, **kwargs)
            self.running.call, self.running.reason, start = function.__name__, always, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                self.running.call = None
                self.calls[name] += 1
                self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
                if self.running.reason:
                    self.reasons.setdefault(name, Counter())[self.running.reason] += 1

        if always is None:
            timed.__wrapped__ = function.__wrapped__  # type: ignore[attr-defined]
        return timed

    def emit(self, record: logging.LogRecord) -> None:
        """`_dispatch` logs each call that it hands over, with the function's name and the reason."""
        name, reason = record.args  # type: ignore[misc]
        if name == getattr(self.running, "call", None):
            self.running.reason = self.running.reason or reason

    def report(self) -> str:
        total, width = time.perf_counter() - self.began, max(map(len, ["function", *self.calls]))
        lines = [
            f"healpy calls took {sum(self.seconds.values()):.3f} s of the program's {total:.3f} s",
            f"{'function':{width}}    calls   seconds  left to healpy",
        ]
        for name in sorted(self.seconds, key=self.seconds.__getitem__, reverse=True):
            left = "; ".join(
                f"{count}: {why}" for why, count in self.reasons.get(name, Counter()).most_common(3)
            )
            lines.append(f"{name:{width}} {self.calls[name]:8} {self.seconds[name]:9.3f}  {left or 'none'}")
        return "\n".join(lines)
