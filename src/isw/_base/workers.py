"""Threads without OpenMP: fixed chunks of work on a pool that lives for one call, so `fork` is safe."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

from isw._base.cores import worker_count as worker_count

Job = TypeVar("Job")
Result = TypeVar("Result")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: after a product its idle threads spin on the cores that ours need."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Yield `work(job)` in order. Few jobs are in flight, which bounds memory and the wait after Ctrl-C."""
    if workers == 1:
        # A Python loop, unlike `map`, lets Ctrl-C through between calls of a compiled function.
        for job in jobs:
            yield work(job)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def interruptibly(work: Callable[[], Result]) -> Result:
    """Run a long call into another library on a thread, so that Ctrl-C need not wait for its end."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # A pool's threads would hold up the interpreter's exit.
    Thread(target=run, daemon=True).start()
    return outcome.result()


def run_all(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> list[Result]:
    jobs = list(jobs)
    return list(in_threads(work, jobs, max(1, min(workers, len(jobs)))))
