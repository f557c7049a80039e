from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

GROUP: int
MOST_FIELDS: int
FROM_ALM: int
TO_PIXELS: int
FROM_PIXELS: int
SPREAD: int
ALIAS: int
TO_ALM: int

class Plan:
    slots: int
    def __init__(
        self,
        lmax: int,
        mmax: int,
        spin: int,
        nside: int,
        rings: _Array,
        groups: _Array,
        stages: Sequence[tuple[int, int, int]],
        nodes: int = 0,
        reach: float = 0,
        sharpness: float = 0,
    ) -> None: ...

class Job:
    tasks: int
    threads: int
    def __init__(
        self,
        plan: Plan,
        inputs: Sequence[_Array] | _Array,
        outputs: Sequence[_Array] | _Array,
        threads: int = 1,
        unseen_is_zero: bool = False,
    ) -> None: ...
    def run(self, end: int, thread: int = 0) -> None: ...

def rotate(alm: _Array, phases: _Array, first: int, stop: int) -> None: ...
