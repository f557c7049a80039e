import multiprocessing
import os
import signal
import threading
import time
from contextlib import nullcontext
from functools import partial

import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw._base import progress
from isw._base.workers import (
    in_threads,
    interruptibly,
    run_all,
    run_shared,
    serial_blas,
    slices,
    worker_count,
)


@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), (" 2,1", 2), ("64", 8), ("0", 8), ("many", 8), ("", 8)]
)
def test_default_workers_honour_affinity_and_omp_num_threads(monkeypatch, setting, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert worker_count() == expected
    assert worker_count(5) == 5


@given(st.integers(0, 60), st.integers(1, 9), st.integers(1, 4))
def test_chunks_cover_the_work_in_order(count, size, workers):
    items = list(range(count))
    parts = run_all(items.__getitem__, slices(count, size), workers)
    assert [item for part in parts for item in part] == items


def test_jobs_really_overlap():
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(run_all(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


def test_a_failure_stops_the_queue_and_leaves_no_thread():
    started, before = [], threading.active_count()

    def work(job):
        started.append(job)
        return 1 / job

    with pytest.raises(ZeroDivisionError):
        list(in_threads(work, range(10_000), 2))
    assert len(started) <= 5
    assert threading.active_count() == before


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_any_thread_stops_a_shared_job(failing):
    pieces, before = [], threading.active_count()

    class Job:
        tasks, threads = 10_000, 2

        def run(self, end, thread):
            pieces.append(end)
            if thread == failing:
                raise KeyboardInterrupt
            time.sleep(0.001)

    with pytest.raises(KeyboardInterrupt):
        run_shared(Job(), seconds=1e4)
    assert len(pieces) < 1000
    assert threading.active_count() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_still_work_after_a_fork():
    assert run_all(abs, [-1, -2], 2) == [1, 2]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_all, (abs, [-3, -4], 2)).get(timeout=30) == [3, 4]


def test_a_call_that_blocks_is_left_behind_by_an_interrupt(request):
    # A job in the background starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    release, finished = threading.Event(), threading.Event()

    def blocked():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(60)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        interruptibly(blocked)
    assert not finished.is_set()
    release.set()
    assert interruptibly(lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


def blas_threads():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}


def test_the_last_call_to_end_gives_blas_its_threads_back():
    with threadpoolctl.threadpool_limits(2, "blas"):
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


@pytest.mark.parametrize(
    "analysis",
    [
        isw.inpaint,
        partial(isw.wiener_filter, cl="planck18"),
        partial(isw.constrained_realisations, cl="planck18"),
        partial(isw.large_angle_anomalies, simulations=100),
        partial(isw.power_spectrum, simulations=50),
    ],
)
def test_an_analysis_leaves_no_core_to_blas(analysis):
    mock, seen = isw.simulate("euclid", 8, rng=1), set()

    def display(description, total):
        seen.update(blas_threads())
        return nullcontext(lambda count: None)

    with threadpoolctl.threadpool_limits(2, "blas"), progress.shown_by(display):
        analysis(isw.observe(mock.cmb, mock.cmb_mask), workers=1)
        assert (seen, blas_threads()) == ({1}, {2})
