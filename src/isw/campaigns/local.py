"""The default engine: this machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

from isw._base.cores import regain_cores
from isw.campaigns.dispatch import Finished, Work, batches, finished
from isw.campaigns.study import Record, Study

_inherited: Study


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
