"""How a stack of skies is shared between threads, in pieces short enough for Ctrl-C."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from isw._base.progress import Advance
from isw._base.workers import in_threads, slices
from isw._core.masked import Job, Plan

PIECE_SECONDS = 0.1
LONGEST_SKY_SECONDS = 1.0
"""Ctrl-C waits for a sky that another thread has taken."""
THREAD_SECONDS = 4e-4
"""The least work that pays for starting a thread."""
ORDERS_PER_THREAD = 32
"""Threads that share one sky wait for each other twice in each product, so each needs this much of it."""


def product_seconds(plan: Plan) -> float:
    """Roughly how long one core takes to apply G to one sky."""
    orders = plan.lmax + 8
    return 3e-10 * orders**2 * (orders + 200) / plan.sizes["lanes"]


def share_skies(
    work: Callable[[slice, int], None],
    count: int,
    seconds: float,
    lmax: int,
    workers: int,
    advance: Advance = lambda count: None,
) -> None:
    """Call ``work(skies, threads)`` on all of `count` skies, each of which takes about `seconds`.

    Many small skies go to a thread each. Few or large ones are taken in turn, by all the threads together.
    """
    workers = max(1, min(workers, int(count * seconds / THREAD_SECONDS)))
    # A thread that shares a sky is worth about half of one that has its own.
    together = seconds > LONGEST_SKY_SECONDS or 2 * count / (1 + _team(lmax, workers)) < math.ceil(
        count / workers
    )
    threads, team = (1, workers) if together else (max(1, min(workers, count)), 1)
    # Short pieces let the threads finish together.
    longest = PIECE_SECONDS / (4 if threads > 1 else 1)
    pieces = threads * max(1, math.ceil(count * seconds / longest / threads))

    def piece(skies: slice) -> int:
        work(skies, team)
        return skies.stop - skies.start

    for done in in_threads(piece, slices(count, max(1, math.ceil(count / pieces))), threads):
        advance(done)


def run_job(plan: Plan, *arguments: Any, seconds: float, workers: int) -> None:
    """Run the `Job` of these arguments, which would take one core about `seconds`."""
    job = Job(plan, *arguments, threads=_team(plan.lmax, workers))
    pieces = slices(job.tasks, job.threads * math.ceil(job.tasks * PIECE_SECONDS / seconds))
    if job.threads == 1:
        for tasks in pieces:
            job.run(tasks.stop)
        return
    # The caller works too: one product is over in about the time that a thread takes to start and wake it.
    with ThreadPoolExecutor(job.threads) as pool:
        for tasks in pieces:
            others = [pool.submit(job.run, tasks.stop, thread) for thread in range(1, job.threads)]
            job.run(tasks.stop)
            for other in others:
                other.result()


def _team(lmax: int, workers: int) -> int:
    return max(1, min(workers, lmax // ORDERS_PER_THREAD))
