"""Skies in batches, on this machine's cores or on a user's executor. Records come back as they finish."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, islice
from multiprocessing.connection import Connection
from typing import TypeAlias

from isw._base import progress
from isw._base.workers import regain_cores, run_all, serial_blas
from isw.campaigns.design import Design
from isw.campaigns.study import Record, Study

ASSUMED_WORKERS = 16
"""An executor does not say how many workers it has. This only shapes the last batches."""
TASKS_IN_FLIGHT = 1024

_preparing = threading.Lock()
_inherited: Study
Work: TypeAlias = Callable[[Sequence[int]], list[Record]]
Finished: TypeAlias = Generator[list[Record], None, None]


def batches(skies: Sequence[int], largest: int, workers: int, smallest: int = 1) -> Iterator[Sequence[int]]:
    """They shrink towards the end, so that the workers finish together."""
    start = 0
    while start < len(skies):
        size = min(largest, max(smallest, (len(skies) - start) // (2 * workers)))
        yield skies[start : start + size]
        start += size


def finished(executor: Executor, work: Work, tasks: Iterable[Sequence[int]], in_flight: int) -> Finished:
    """If a worker or the executor itself dies, its skies come back as failures."""
    waiting = iter(tasks)
    pending: dict[Future[list[Record]], Sequence[int]] = {}
    try:
        while True:
            for skies in islice(waiting, in_flight - len(pending)):
                try:
                    pending[executor.submit(work, skies)] = skies
                except RuntimeError as error:
                    yield [Record.failed(sky, error) for sky in chain(skies, *waiting)]
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield _outcome(future, pending.pop(future))
    finally:
        for future in pending:
            future.cancel()


def _outcome(future: Future[list[Record]], skies: Sequence[int]) -> list[Record]:
    try:
        return future.result()
    except Exception as error:
        return [Record.failed(sky, error) for sky in skies]


def on_cores(study: Study, skies: Sequence[int], workers: int) -> Finished:
    """Forked workers share the null skies, need no ``__main__`` guard and, unlike threads, share no GIL."""
    workers = min(workers, len(skies))
    tasks = batches(skies, study.design.batch_size, workers)
    if workers == 1:
        yield from map(study.run, tasks)
        return
    regain_cores()
    # Forking is unsafe on macOS, and a daemon, such as a worker of `multiprocessing.Pool`, may not.
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    with (_forks if can_fork else _threads)(study, workers) as (pool, work):
        yield from finished(pool, work, tasks, workers + 1)


@contextmanager
def _threads(study: Study, workers: int) -> Iterator[tuple[Executor, Work]]:
    with ThreadPoolExecutor(workers) as pool:
        yield pool, study.run


@contextmanager
def _forks(study: Study, workers: int) -> Iterator[tuple[Executor, Work]]:
    """The workers live while this process holds a pipe open, so neither Ctrl-C nor a kill leaves any."""
    context = multiprocessing.get_context("fork")
    watched, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _adopt, (study, watched, held))
    with watched, pool, held:
        yield pool, _run_inherited
        pool.shutdown()


def _adopt(study: Study, watched: Connection, held: Connection) -> None:
    global _inherited
    _inherited = study
    held.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_once_closed, args=(watched,), daemon=True).start()


def _exit_once_closed(pipe: Connection) -> None:
    pipe.poll(None)
    os._exit(1)


def _run_inherited(skies: Sequence[int]) -> list[Record]:
    return _inherited.run(skies)


def on_executor(design: Design, skies: Sequence[int], executor: Executor, threads: int) -> Finished:
    """Each task carries the design, which is small, and runs on `threads` threads."""
    work = partial(_task, zlib.compress(pickle.dumps(design)), threads)
    tasks = batches(skies, threads * design.batch_size, ASSUMED_WORKERS, threads)
    return finished(executor, work, tasks, TASKS_IN_FLIGHT)


def _task(design: bytes, threads: int, skies: Sequence[int]) -> list[Record]:
    shares = [skies[first::threads] for first in range(min(threads, len(skies)))]
    # MPI ranks run the command too, and only rank 0 should draw progress bars.
    with progress.shown_by(None), serial_blas():
        with _preparing:
            study = _study(design, threads)
        return list(chain(*run_all(study.run, shares, threads)))


@lru_cache(maxsize=1)
def _study(design: bytes, threads: int) -> Study:
    """A worker process keeps the null skies of its latest campaign."""
    return Study(pickle.loads(zlib.decompress(design)), threads)
