from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

class Sizes(TypedDict):
    lanes: int
    rings: int
    order_blocks: int
    ring_blocks: int
    plan_bytes: int
    sky_bytes: int
    scratch_bytes: int

class Plan:
    sizes: Sizes
    lmax: int
    dtype: np.dtype[Any]
    def __init__(self, lmax: int, dtype: DTypeLike) -> None: ...
    def prepare_orders(self, block: int) -> None: ...
    def prepare_rings(self, block: int, spectra: NDArray[np.float64], areas: NDArray[np.float64]) -> None: ...

class Job:
    tasks: int
    threads: int
    def __init__(
        self,
        plan: Plan,
        skies: NDArray[Any],
        out: NDArray[Any],
        levels: NDArray[Any] | None = None,
        weights: NDArray[Any] | None = None,
        hard: bool = False,
        completed: bool = False,
        *,
        threads: int = 1,
    ) -> None: ...
    def run(self, end: int, thread: int = 0) -> None: ...

def times_low_modes(modes: NDArray[Any], out: NDArray[Any]) -> None: ...
