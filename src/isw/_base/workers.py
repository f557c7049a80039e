"""The one thread scheduler. Threads live for one call and OpenMP is not used, so `fork` is safe.

`run_all` and `in_threads` hand out independent jobs, `run_shared` puts threads on one compiled job, and
`share_skies` chooses between the two for a stack. Work comes in pieces short enough for Ctrl-C.
"""

import _thread
import ctypes
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Protocol, TypeVar

from isw._base.arguments import whole_number
from isw._base.progress import Advance

_BINDINGS = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
Job = TypeVar("Job")
Result = TypeVar("Result")

PIECE_SECONDS = 0.1
LONGEST_SKY_SECONDS = 1.0
"""Ctrl-C waits for a sky that another thread has taken."""
THREAD_SECONDS = 2e-4
"""The least work that pays for starting a thread."""
ORDERS_PER_THREAD = 32
"""Threads that share one sky wait for each other between its stages, so each needs this much of it."""


class SharedJob(Protocol):
    """Compiled work whose `threads` take its tasks from one queue, and wait where a task needs another."""

    tasks: int
    threads: int

    def run(self, end: int, thread: int) -> None: ...


_blas_lock = Lock()
_blas_holders: list[None] = []
_blas_limits: dict[Any, Any] = {}
os.register_at_fork(
    before=_blas_lock.acquire, after_in_parent=_blas_lock.release, after_in_child=_blas_lock.release
)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: after a product its idle threads spin on the cores that ours need.

    The setting belongs to the process, so the last of several threads to leave restores it.
    """
    with _blas_lock:
        if (libraries := _blas_libraries(len(sys.modules))) not in _blas_limits:
            _blas_limits[libraries] = libraries.limit(limits=1)
        _blas_holders.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders.pop()
            while _blas_limits and not _blas_holders:
                _blas_limits.popitem()[1].restore_original_limits()


@lru_cache(maxsize=1)
def _blas_libraries(modules: int) -> Any:
    """The search takes a millisecond, and only a new import can change what it finds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def batches_alike(items: Sequence[Job], alike: Callable[[Job, Job], bool]) -> list[list[int]]:
    """The indices of `items`, each with the first earlier one that it is `alike`, to share their set-up."""
    batches: dict[int, list[int]] = {}
    for index, item in enumerate(items):
        batches.setdefault(next((first for first in batches if alike(item, items[first])), index), []).append(
            index
        )
    return list(batches.values())


def useful_threads(workers: int, seconds: float) -> int:
    """How many of `workers` pay for their start, on work that would take one core about `seconds`."""
    return max(1, min(workers, int(seconds / THREAD_SECONDS)))


def piece_count(seconds: float, threads: int, least: int = 1) -> int:
    """Into how many equal pieces to cut work. Threads get at `least` so many each, to finish together."""
    if threads == 1:
        return max(1, math.ceil(seconds / PIECE_SECONDS))
    return threads * max(least, math.ceil(4 * seconds / PIECE_SECONDS / threads))


def team_size(lmax: int, workers: int) -> int:
    """How many of `workers` can share one sky."""
    return max(1, min(workers, lmax // ORDERS_PER_THREAD))


def _start(target: Callable[[], None], compiled: bool) -> Callable[[], object]:
    """Start a thread, and return the call that waits for its end.

    `Thread.start` sleeps until the thread runs, which takes a tenth of a small transform. Compiled work needs
    nothing else from `threading`, and so goes without.
    """
    regain_cores()
    if not compiled:
        (thread := Thread(target=target)).start()
        return thread.join
    running = Lock()

    def run() -> None:
        target()
        running.release()

    def join() -> None:
        with running:
            pass

    running.acquire()
    _thread.start_new_thread(run, ())
    return join


def _together(steps: Callable[[int], Iterator[object]], threads: int, *, compiled: bool = False) -> None:
    """Exhaust ``steps(thread)`` on each of `threads`. A failure in one stops the others after their step.

    The caller is thread 0: short work is over in about the time that it would take to sleep and wake.
    """
    failures: list[BaseException] = []

    def exhaust(thread: int) -> None:
        try:
            for _ in steps(thread):
                if failures:
                    return
        except BaseException as failure:
            failures.append(failure)

    joins = []
    try:
        for thread in range(1, threads):
            joins.append(_start(partial(exhaust, thread), compiled))
        exhaust(0)
        for join in joins:
            join()
    except BaseException as failure:
        failures.append(failure)
        for join in joins:
            join()
    if failures:
        raise failures[0]


def run_all(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> list[Result]:
    """`work(job)` for every job, in order."""
    waiting = list(enumerate(jobs))
    if workers == 1 or len(waiting) < 2:
        return [work(job) for _, job in waiting]
    results: dict[int, Result] = {}
    queue = iter(waiting)

    def steps(_: int) -> Iterator[None]:
        for index, job in queue:
            results[index] = work(job)
            yield

    _together(steps, min(workers, len(waiting)))
    return [results[index] for index, _ in waiting]


def run_shared(job: SharedJob, seconds: float) -> None:
    """Finish a job that would take one core about `seconds`."""
    pieces = slices(job.tasks, job.threads * math.ceil(job.tasks * PIECE_SECONDS / seconds))

    def steps(thread: int) -> Iterator[None]:
        for tasks in pieces:
            job.run(tasks.stop, thread)
            yield

    _together(steps, job.threads, compiled=True)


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
    workers = useful_threads(workers, count * seconds)
    # A thread that shares a sky is worth about half of one that has its own.
    quicker_in_turn = 2 * count / (1 + team_size(lmax, workers)) < math.ceil(count / workers)
    in_turn = seconds > LONGEST_SKY_SECONDS or quicker_in_turn
    threads, team = (1, workers) if in_turn else (max(1, min(workers, count)), 1)

    def piece(skies: slice) -> int:
        work(skies, team)
        return skies.stop - skies.start

    size = max(1, math.ceil(count / piece_count(count * seconds, threads)))
    pieces = slices(count, size)
    # A solver comes here at every step, where starting a pool would cost as much as the work.
    for done in (run_all if len(pieces) <= threads else in_threads)(piece, pieces, threads):
        advance(done)


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Yield `work(job)` in order. Few jobs are in flight, which bounds memory and the wait after Ctrl-C."""
    if workers == 1:
        # A Python loop, unlike `map`, lets Ctrl-C through between calls of a compiled function.
        for job in jobs:
            yield work(job)
        return
    regain_cores()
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

    regain_cores()
    # A pool's threads would hold up the interpreter's exit.
    Thread(target=run, daemon=True).start()
    return outcome.result()


def worker_count(workers: int | None = None) -> int:
    """`workers`, or the cores that this process may use, held to OMP_NUM_THREADS and to a CPU quota."""
    if workers is not None:
        if _binds_threads():
            regain_cores()
        return whole_number("workers", workers, least=1, most=4096)
    cores = regain_cores()
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(requested) if requested.isdecimal() else 0
    return min(cores, limit or cores, cpu_quota() or cores)


def regain_cores() -> int:
    """Let this thread run on all of the job's cores again, and count them.

    With OMP_PROC_BIND set, loading healpy or CAMB pins the thread to one core, and every thread and process
    that it then starts would share that core.
    """
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cores = os.sched_getaffinity(0)
    if _binds_threads() and (given := _cores_before_pinning(frozenset(cores))) != cores:
        os.sched_setaffinity(0, given)
        return len(given)
    return len(cores)


@cache
def _binds_threads() -> bool:
    return any(name in os.environ for name in _BINDINGS)


@cache
def _cores_before_pinning(cores: frozenset[int]) -> frozenset[int]:
    """OpenMP divides the cores that it finds into places, and pins the thread that loads it to the first."""
    from threadpoolctl import ThreadpoolController

    runtimes = ThreadpoolController().select(user_api="openmp").lib_controllers
    divisions = [list(_places(runtime.dynlib)) for runtime in runtimes]
    return cores.union(*(place for places in divisions if places[:1] == [cores] for place in places))


def _places(runtime: ctypes.CDLL) -> Iterator[set[int]]:
    for place in range(runtime.omp_get_num_places() if hasattr(runtime, "omp_get_num_places") else 0):
        cores = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cores)
        yield set(cores)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The tightest limit on this process's control groups, as `docker --cpus` sets, in whole cores."""
    quotas = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 of control groups names no controllers.
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            words = " ".join(_text(folder / file) for file in files).split()
            if len(words) == 2 and words[0].isdecimal():
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
