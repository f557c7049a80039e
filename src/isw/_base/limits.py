"""Sizes past which input is refused before anything is allocated."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from isw._base.errors import InputError

MAX_NSIDE = 8192
MAX_LMAX = 4096
MAX_SIMULATIONS = 10_000_000
MAX_RESAMPLES = 100_000_000
MAX_TABLE_BYTES = 16 * 2**20
MAX_TABLE_LINE = 2**18
MAX_TABLE_ROWS = 2**22
MAX_TRACERS = 64
MAX_SPECTRA_VALUES = 2**25
MAX_MOCK_NSIDE = 2048
MAX_ITERATIONS = 100_000
MAX_DETECTION_LMAX = 1500
MAX_FIELD_DRAWS = 10_000
MAX_COVARIANCE_PIXELS = 20_000
MAX_POSTERIOR_ELL = 20
MAX_POSTERIOR_TEMPLATES = 64
MAX_ANOMALY_LMAX = 128
MAX_ANOMALY_SKIES = 1_000_000
MAX_ANOMALY_REALISATIONS = 20_000
MAX_SAMPLED_VALUES = 500_000_000
MAX_CAMPAIGN_SKIES = 1_000_000
MAX_NULL_SKY_BYTES = 16 * 2**30
MAX_FILLED_PIXELS = 2**32

SMALL_JOB_BYTES = 2**26
"""Below this, asking the system would cost a small job more than it could save."""
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file", "active_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", "total_active_file"),
}
"""By controller, which version 2 leaves empty: the limit, the use, and the cached files within that use."""


def check_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse a `job` that will allocate `needed` more bytes than can be had. `remedy` says what to lower."""
    if needed > SMALL_JOB_BYTES and needed > (free := available_memory()):
        raise InputError(
            f"{job} needs about {_size(needed)} of memory, but {_size(free)} is available; {remedy}"
        )


def available_memory(root: Path = Path("/")) -> float:
    """Bytes that this process can still take, given the machine, its cgroups and ``ulimit -v``."""
    page = os.sysconf("SC_PAGE_SIZE")
    room: list[float] = [page * os.sysconf("SC_PHYS_PAGES")]
    with suppress(OSError, KeyError):  # Only Linux has /proc.
        machine = _counters(root / "proc/meminfo")
        room.append(1024 * (machine["MemAvailable"] + machine["SwapFree"]))
    with suppress(OSError):
        room += _room_in_cgroups(root)
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        with suppress(OSError):
            room.append(limit - page * int((root / "proc/self/statm").read_text().split()[0]))
    return max(0, min(room))


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """Containers and batch systems set the limit on the process's own group or on any above it."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, use, *cached = _CGROUP_FILES[controller]
        for level in (own := Path(group.lstrip("/")), *own.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            with suppress(OSError, ValueError):  # A group with no limit has no such file, or "max" in it.
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                counters = _counters(folder / "memory.stat")
                yield room + sum(counters.get(name, 0) for name in cached)


def _counters(path: Path) -> dict[str, int]:
    return {name.rstrip(":"): int(value) for name, value, *_ in map(str.split, path.read_text().splitlines())}


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
