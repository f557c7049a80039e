"""`isw.campaign`: many simulated skies through every test (Dupé et al. 2011, Section 5)."""

import os
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from isw._base import progress
from isw._base.arguments import whole_number
from isw._base.errors import InputError, IswError
from isw._base.files import as_path, existing_file
from isw._base.limits import MAX_CAMPAIGN_SKIES, MAX_MOCK_NSIDE
from isw._base.streams import root_seed
from isw._base.types import Array, FilePath, Seed
from isw._base.workers import serial_blas, worker_count
from isw.campaigns.design import Design
from isw.campaigns.engines import on_cores, on_executor
from isw.campaigns.journal import FILE_NAME, METHOD, Journal, locked_journal
from isw.campaigns.results import Campaign, Failure
from isw.campaigns.study import Record, Study
from isw.detection.methods import FEWEST_SIMULATIONS, Methods
from isw.mocks.survey import SurveyLike


class Tally:
    """Rows are held as arrays, about 1 kB a sky. A sky that succeeds later is no longer a failure."""

    def __init__(self) -> None:
        self.rows: dict[int, Array] = {}
        self._errors: dict[int, str] = {}
        self._types: dict[str, type] = {}
        self._null_k4: Array | None = None

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.error is not None:
                self._errors[record.sky] = record.error
                continue
            self._types = self._types or {name: type(value) for name, value in record.rows[0].items()}
            # Seeds have 53 bits, so float64 holds every column exactly.
            self.rows[record.sky] = np.array([[row[name] for name in self._types] for row in record.rows])
            if record.null_k4 is not None:
                self._null_k4 = np.array(record.null_k4)

    def result(self, settings: dict[str, Any], seed: int, skies: float = np.inf) -> Campaign:
        """Of the skies that are numbered below `skies`."""
        finished = [sky for sky in sorted(self.rows) if sky < skies]
        failed = sorted(self._errors.keys() - self.rows.keys())
        failures = tuple(Failure(sky, self._errors[sky]) for sky in failed if sky < skies)
        if not finished:
            reason = f"; sky {failures[0].sky} failed with {failures[0].error}" if failures else ""
            raise IswError(f"no sky of the campaign has finished{reason}")
        values = np.concatenate([self.rows[sky] for sky in finished]).T
        columns = {
            name: column.astype(kind)
            for (name, kind), column in zip(self._types.items(), values, strict=True)
        }
        return Campaign(columns, settings, seed, failures, self._null_k4)


def campaign(
    *,
    survey: SurveyLike = "euclid",
    field: str = "gaussian",
    skies: int = 200,
    nside: int = 64,
    lmin: int = 2,
    lmax: int | None = None,
    simulations: int = 1000,
    threshold: str = "soft",
    iterations: int = 50,
    flat_weights: bool = False,
    bootstrap: str = "restricted",
    resamples: int = 9999,
    estimators: Sequence[str] = ("spectra",),
    rng: Seed = None,
    executor: Executor | None = None,
    workers: int | None = None,
    output: FilePath | None = None,
) -> Campaign:
    """Test simulated skies with and without the ISW effect, on the full sky and through the survey's masks.

    A sky's rows depend on its number and the settings, but not on `skies`, `executor`, `workers` or a resume.

    Parameters
    ----------
    survey, field, nside
        The mocks, as for `Simulator`: ``"2mass"``, ``"euclid"``, a `Survey` or a list of them, with a
        ``"gaussian"`` or ``"lognormal"`` density.
    skies : int
        How many to simulate.
    lmin, lmax, simulations, threshold, iterations, flat_weights, bootstrap, resamples, estimators
        The tests, as in `detect`. All skies share the `simulations` null skies.
    rng : int or numpy.random.Generator, optional
        By default a seed is drawn, or is read from the `output` that is being resumed.
    executor : concurrent.futures.Executor, optional
        Runs the batches of skies: for example mpi4py's, or a Dask client's ``get_executor()``.
    workers : int, optional
        Cores to use, by default all. With an `executor`, the threads of each task, by default one.
    output : path, optional
        A folder in which each sky is saved as it finishes. The same call resumes it, and a larger `skies`
        extends it. Other settings are refused, and so are more skies once a release has changed the method.

    Returns
    -------
    Campaign
        A sky that fails is listed in its `failures`, with a warning, and is tried again on resuming.

    Examples
    --------
    >>> import isw
    >>> result = isw.campaign(survey="euclid", skies=4, nside=4, simulations=20, rng=1)
    >>> len(result.table)  # each sky with and without the effect, whole and masked
    16
    """
    skies = whole_number("skies", skies, least=1, most=MAX_CAMPAIGN_SKIES)
    nside = whole_number("nside", nside, least=1, most=MAX_MOCK_NSIDE)
    whole_number("simulations", simulations, least=FEWEST_SIMULATIONS)
    methods = Methods(
        simulations, root_seed(rng), threshold, iterations, flat_weights, bootstrap, resamples, estimators
    )
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor is a {type(executor).__name__}, not a concurrent.futures.Executor; "
            "for a Dask client, give client.get_executor()"
        )
    workers = 1 if executor and workers is None else worker_count(workers)
    design = Design.of(survey, field, nside, lmin, lmax, methods)

    settings, tally = design.settings() | {"method": METHOD}, Tally()
    with nullcontext() if output is None else locked_journal(output) as journal:
        if journal and journal.header:
            tally.add(journal.records())
            if rng is None:
                design = replace(design, methods=replace(methods, seed=journal.header["seed"]))
        missing = [sky for sky in range(skies) if sky not in tally.rows]
        if journal and journal.header:
            journal.check_same(settings, design.methods.seed, finished=not missing)
            settings = journal.header["settings"]
        if missing:
            if journal:
                journal.prepare(settings, design.methods.seed)
            _run(design, missing, executor, workers, journal, tally)
        if journal:
            journal.write_table(tally.result(settings, design.methods.seed))

    result = tally.result(settings, design.methods.seed, skies)
    if result.failures:
        first = result.failures[0]
        warnings.warn(
            f"{len(result.failures)} of {skies} skies failed and are not in the table; see .failures. "
            f"Sky {first.sky}: {first.error}",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def read_campaign(folder: FilePath) -> Campaign:
    """The skies that a campaign has saved in its `output` so far. It may still be running.

    Parameters
    ----------
    folder : path
        The `output` of `campaign`, from this release or an earlier one. Nothing is written there.

    Returns
    -------
    Campaign

    Examples
    --------
    >>> import tempfile
    >>> import isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = isw.campaign(nside=4, skies=2, simulations=10, rng=1, workers=1, output=folder)
    ...     isw.read_campaign(folder).skies
    2
    """
    tally = Tally()
    with existing_file(as_path(folder) / FILE_NAME).open("rb") as file:
        journal = Journal(file)
        tally.add(journal.records())
    if not journal.header:
        raise InputError(f"the campaign in {os.fspath(folder)} has saved nothing yet")
    return tally.result(journal.header["settings"], journal.header["seed"])


def _run(
    design: Design,
    skies: list[int],
    executor: Executor | None,
    workers: int,
    journal: Journal | None,
    tally: Tally,
) -> None:
    with serial_blas():
        if executor:
            batches = on_executor(design, skies, executor, workers)
        else:
            batches = on_cores(Study(design, workers), skies, workers)
        with closing(batches), progress.task("Skies", len(skies)) as advance:
            for records in batches:
                if journal:
                    journal.append(records)
                tally.add(records)
                advance(len(records))
