import numpy as np
import pytest

import isw
from isw._base.limits import available_memory, check_memory

MACHINE = {"proc/meminfo": "MemTotal: 9000 kB\nMemAvailable: 5000 kB\nSwapFree: 1000 kB\n"}
VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/memory.max": "4000\n",
    "sys/fs/cgroup/job/memory.current": "3000\n",
    "sys/fs/cgroup/job/memory.stat": "anon 2500\nactive_file 200\ninactive_file 300\n",
}
VERSION_1_IN_A_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "8000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 100\n",
}


@pytest.mark.parametrize(
    ("files", "expected"), [({}, 6000 * 1024), (VERSION_2, 1500), (VERSION_1_IN_A_CONTAINER, 7100)]
)
def test_the_tightest_limit_counts(tmp_path, files, expected):
    for name, text in (MACHINE | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == expected


def test_a_refusal_gives_the_size_and_the_remedy():
    check_memory(1e8, "this job", "")
    with pytest.raises(isw.InputError, match=r"this job needs about 1,000,000.0 GB .*; lower count"):
        check_memory(1e15, "this job", "lower count")


@pytest.mark.parametrize(
    "job",
    [
        lambda: isw.simulate("euclid", 2048),
        lambda: isw.campaign(nside=2048),
        lambda: isw.detect(*np.random.default_rng(0).normal(0, 70, (2, 12 * 256**2)), lmax=512),
        lambda: isw.inpaint(np.ones(12 * 1024**2, np.float32), None, check=False),
        lambda: isw.pixel_covariance([0, 0, 1], 32),
        lambda: isw.wild_bootstrap([1, 2, 3], [3, 1, 2], resamples=10**8),
        lambda: isw.read_catalogue("unread.csv", nside=8192),
    ],
)
def test_a_large_job_is_refused_before_its_work(job, monkeypatch):
    monkeypatch.setattr("isw._base.limits.available_memory", lambda: 5e8)
    with pytest.raises(isw.InputError, match=r"needs about [\d.]+ [GM]B of memory, but 500 MB is available"):
        job()
