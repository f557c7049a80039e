import os
import subprocess
import sys

import pytest

from isw._base import workers

PROGRAM = """
import os
{before}
import {library}
pinned = len(os.sched_getaffinity(0))
from isw._base.workers import in_threads, worker_count
(in_thread,) = in_threads(os.sched_getaffinity, [0], 2)
print(pinned, len(in_thread), worker_count())
"""
GIVEN = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


@pytest.mark.skipif(len(GIVEN) < 2, reason="needs Linux and two cores")
@pytest.mark.parametrize(("library", "allowed"), [("healpy", 2), ("camb", 2), ("camb", 1)])
def test_an_openmp_library_does_not_take_the_jobs_cores(library, allowed):
    program = PROGRAM.format(before=f"os.sched_setaffinity(0, {GIVEN[-allowed:]})", library=library)
    environment = os.environ | {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads", "OMP_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.split() == ["1", str(allowed), str(min(allowed, workers.cpu_quota() or 2))]


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "400000 100000"}, 1),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_the_quota_is_the_tightest_of_the_control_groups(groups, files, expected, tmp_path):
    texts = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert workers.cpu_quota(tmp_path) == expected


def test_a_quota_limits_the_default_count_only(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(workers, "regain_cores", lambda: 64)
    monkeypatch.setattr(workers, "cpu_quota", lambda: 3)
    assert (workers.worker_count(), workers.worker_count(5)) == (3, 5)
