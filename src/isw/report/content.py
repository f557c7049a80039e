"""What a report says, apart from how it is shown.

Each kind of result has a module here, named by its `kind`, whose ``describe(result)`` gives a `Report`.
"""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from isw._base.errors import InputError
from isw._base.results import Result


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    """Plain text throughout: each renderer does its own escaping."""

    title: str
    verdict: str
    tables: Sequence[Table]
    assumptions: Sequence[str] = ()


def report_of(result: Result) -> Report:
    if not isinstance(result, Result):
        advice = "give one of its items" if isinstance(result, list) else "give a result, such as a Detection"
        raise InputError(f"result is a {type(result).__name__}; {advice}")
    report = importlib.import_module(f"isw.report.{result.kind}").describe(result)
    # A check that failed leads the verdict of every kind, and is not listed as a mere assumption.
    doubts = getattr(result, "doubts", ())
    verdict = " ".join([*(doubt for doubt in doubts if doubt not in report.verdict), report.verdict])
    return replace(
        report, verdict=verdict, assumptions=[line for line in report.assumptions if line not in verdict]
    )
