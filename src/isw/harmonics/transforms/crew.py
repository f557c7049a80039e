"""Threads for one transform, which is a chain of stages too short to start a pool for each."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self

# Costs are counted in (ring pair, a_lm) products, of which a core does some 5e9 a second.
_COST_OF_A_THREAD = 2e6
_COST_BETWEEN_INTERRUPTS = 2e8
_PIECES_PER_THREAD = 4


class Crew:
    """The calling thread and further ones, which start when first needed and end with the ``with`` block."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def share(
        self, work: Callable[[int, int], None], count: int, cost: float, edges: Callable[[int], Iterable[int]]
    ) -> None:
        """Cover ``range(count)`` with ``work(first, stop)``. ``edges(n)`` cuts it into n equal costs."""
        threads = min(self._workers, int(cost / _COST_OF_A_THREAD))
        if threads <= 1 and cost < _COST_BETWEEN_INTERRUPTS:
            return work(0, count)
        pieces = max(_PIECES_PER_THREAD * threads if threads > 1 else 1, cost / _COST_BETWEEN_INTERRUPTS)
        waiting = deque(pairwise(edges(min(math.ceil(pieces), count))))

        def drain() -> None:
            while True:
                try:
                    piece = waiting.popleft()
                except IndexError:
                    return
                work(*piece)

        pool = self._pool = self._pool or ThreadPoolExecutor(max(1, self._workers - 1))
        others = [pool.submit(drain) for _ in range(min(threads, len(waiting)) - 1)]
        try:
            drain()
        finally:
            waiting.clear()
        for other in others:
            if not other.cancel():
                other.result()
        return None
