"""Detections over maps and ranges of multipoles, laid out as Table 8 of Dupé et al. (2011)."""

from collections.abc import Callable, Iterable

from isw.detection.results import Detection, DetectionGrid, Outcome
from isw.report.content import Cell, Detail, Report, Table, number, span, with_error
from isw.report.detection import caveats, failed_checks, headline, named_tests, quoted

Cells = Callable[[Detection], Iterable[tuple[str, str]]]
"""A detection's name and cell for each row of a table."""


def describe(result: DetectionGrid) -> Report:
    every = [each for row in result.detections for each in row]
    first, scores = result.detections[0], [headline(each).z for each in every]
    tail = "* marks a tail beyond what the null skies resolve."
    scale = "Pure noise scores 0.80 ± 0.60. Tests 2 and 3 share one p-value."
    tables = [
        _table(result, "", "Test", _scores, [f"Each cell is z. {tail}"]),
        _table(result, "Exact amplitude λ", "Tracer", _amplitudes, ["z is in brackets."]),
        _table(result, "Null tests", "Should be zero", _null_tests, ["z is in brackets."]),
        _table(result, Detail("On the paper's σ scale"), "Test", _paper_scores, [scale]),
    ]
    failed = [
        f"For {name} at l = {_range(each)}: {said}"
        for row in result.detections
        for name, each in zip(result.maps, row, strict=True)
        for said in failed_checks(each)
    ]
    verdict = (
        f"The {'exact' if first[0].exact else 'correlation'} z runs "
        f"from {min(scores):.2f} to {max(scores):.2f}. "
        "The cells share one sky, so they are not independent, and the largest overstates the significance."
    )
    said = dict.fromkeys(sentence for detection in first for sentence in detection.assumptions)
    return Report(
        "ISW detection by map and range of multipoles",
        " ".join([*failed, verdict, *caveats(max(every, key=lambda each: each.signal_to_noise_lost))]),
        tables,
        [*said, f"The seed is {first[0].seed}."],
    )


def _table(result: DetectionGrid, title: str, heading: str, cells: Cells, notes: list[str]) -> Table:
    rows = []
    for row in result.detections:
        columns = [dict(cells(each)) for each in row]
        for name in dict.fromkeys(name for column in columns for name in column):
            rows.append([_range(row[0]), name, *(each.get(name, "") for each in columns)])
    return Table(title, ["Multipoles", heading, *result.maps], rows, notes)


def _range(detection: Detection) -> Cell:
    return span(detection.lmin, detection.lmax)


def _scores(detection: Detection) -> Iterable[tuple[str, str]]:
    for name, test in named_tests(detection):
        if not isinstance(name, Detail):
            cell = Cell(f"{test.z:z.2f}{' *'[test.extrapolated]}", test.z, extrapolated=test.extrapolated)
            yield name.replace(" (µK)", ""), cell


def _paper_scores(detection: Detection) -> Iterable[tuple[str, str]]:
    return [
        (name.replace(" (µK)", ""), number(test.paper_sigma, ".2f")) for name, test in named_tests(detection)
    ]


def _with_z(measured: Cell, z: float) -> Cell:
    return measured.reworded(f"{measured} ({z:z.2f})", z=z)


def _amplitudes(detection: Detection) -> Iterable[tuple[str, str]]:
    alone = [(f"{index} {each.name}", each.exact) for index, each in enumerate(detection.tracers, 1)]
    outcomes: list[tuple[str, Outcome | None]] = [("All", detection.exact), *alone]
    return [(name, _with_z(quoted(exact), exact.z)) for name, exact in outcomes if exact]


def _null_tests(detection: Detection) -> Iterable[tuple[str, str]]:
    return [(test.name, _with_z(with_error(test.value, test.error), test.z)) for test in detection.null_tests]
