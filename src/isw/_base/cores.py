"""How many cores this process may use."""

import ctypes
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from isw._base.arguments import whole_number

_BINDINGS = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


def worker_count(workers: int | None = None) -> int:
    """`workers`, or the cores that this process may use, held to OMP_NUM_THREADS and to a CPU quota."""
    cores = regain_cores()
    if workers is not None:
        return whole_number("workers", workers, least=1, most=4096)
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
