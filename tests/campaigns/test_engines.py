import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from importlib.metadata import files
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw.campaigns import engines
from isw.campaigns.engines import batches
from isw.campaigns.study import Study
from isw.cli.campaign import command
from isw.detection.workspace import Workspace
from tests.campaigns.small import OPTIONS, SETTINGS, assert_same_rows, small

EXAMPLES = Path(__file__).parents[2] / "examples"


def mpiexec(*arguments):
    """Three ranks of the mpich wheel. Its forking launcher and shared memory open no network port."""
    wheel = {file.name: str(file.locate()) for file in files("mpich")}
    library = next(path for name, path in wheel.items() if name in ("libmpi.so.12", "libmpi.12.dylib"))
    settings = {"MPI4PY_LIBMPI": library, "MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm"}
    settings["PYTHONIOENCODING"] = "ascii:replace"  # That launcher forwards only ASCII.
    line = [wheel["mpiexec.gforker"], "-n", "3", sys.executable, *arguments]
    return subprocess.check_output(line, env=os.environ | settings, text=True, timeout=600)


def test_mpi_gives_the_local_table(tmp_path):
    mpiexec(EXAMPLES / "campaign_mpi.py", tmp_path)
    assert_same_rows(isw.read_campaign(tmp_path), range(24))


def test_the_command_on_mpi_reports_once(tmp_path):
    printed = mpiexec("-m", "isw", "campaign", "--mpi", *OPTIONS, "--skies=4", f"--output={tmp_path}")
    assert printed.count("Campaign of 4") == 1
    assert_same_rows(isw.read_campaign(tmp_path), range(4))


def test_dask_gives_the_local_table(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "campaign_dask.py", tmp_path], check=True, timeout=600)
    assert_same_rows(isw.read_campaign(tmp_path), range(24))


def test_the_command_finds_a_dask_scheduler(tmp_path):
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **loopback
    ) as cluster:
        options = [*OPTIONS, "--skies=2", f"--dask={cluster.scheduler_address}", f"--output={tmp_path}"]
        command.main(options, standalone_mode=False)
        assert cluster.scheduler.n_tasks == 2
    assert_same_rows(isw.read_campaign(tmp_path), range(2))


def test_the_default_engine_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import isw\nprint(isw.campaign(**{SETTINGS | {'skies': 3}}, workers=2).skies)\n")
    assert subprocess.check_output([sys.executable, script], text=True) == "3\n"


def test_threads_stand_in_where_forking_is_unsafe(monkeypatch):
    monkeypatch.setattr(engines, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.delattr(os, "fork")
    assert_same_rows(small(skies=4, workers=2), range(4))


@pytest.mark.skipif(sys.platform != "linux", reason="the workers are threads here")
def test_a_local_worker_that_dies_is_reported(monkeypatch):
    run = Study.run
    monkeypatch.setattr(Study, "run", lambda study, skies: os._exit(1) if 7 in skies else run(study, skies))
    with pytest.warns(RuntimeWarning, match="BrokenProcessPool"):
        result = small(skies=8, workers=2)
    failed = {failure.sky for failure in result.failures}
    assert 7 in failed
    assert_same_rows(result, set(range(8)) - failed)


def test_the_tasks_of_one_process_share_their_null_skies(monkeypatch):
    calls, keep = [], Workspace.keeping_null_skies
    monkeypatch.setattr(Workspace, "keeping_null_skies", lambda *given: calls.append(1) or keep(*given))
    with ThreadPoolExecutor(3) as pool:
        result = small(skies=9, executor=pool, workers=2)
    assert len(calls) == 1
    assert_same_rows(result, range(9))


class Breaking(ThreadPoolExecutor):
    """Runs two tasks, loses the third, and then refuses any more."""

    submitted = 0

    def submit(self, *task):
        self.submitted += 1
        if self.submitted <= 2:
            return super().submit(*task)
        if self.submitted > 3:
            raise BrokenExecutor("the pool is broken")
        lost = Future()
        lost.set_exception(BrokenExecutor("a worker died"))
        return lost


def test_a_broken_executor_loses_no_sky_silently():
    with Breaking(1) as pool, pytest.warns(RuntimeWarning, match="3 of 5 skies failed"):
        result = small(skies=5, executor=pool)
    assert_same_rows(result, range(2))
    assert [(each.sky, each.error.partition(": ")[2]) for each in result.failures] == [
        (2, "a worker died"),
        (3, "the pool is broken"),
        (4, "the pool is broken"),
    ]


@given(st.integers(0, 500), st.integers(4, 16), st.integers(1, 20), st.integers(1, 4))
def test_batches_hold_each_sky_once(count, largest, workers, smallest):
    parts = list(batches(range(count), largest, workers, smallest))
    assert [sky for part in parts for sky in part] == list(range(count))
    assert all(0 < len(part) <= largest for part in parts)


def test_memory_grows_only_by_the_table():
    def peak(skies):
        tracemalloc.start()
        try:
            small(skies=skies, resamples=0, estimators=(), iterations=2)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # One sky's maps alone take 18 kB here.
    assert peak(112) - peak(48) < 64 * 6000
