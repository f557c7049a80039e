"""A detection in words and tables, and a grid of them as in Table 8 of Dupé et al. (2011)."""

from collections.abc import Callable, Iterable

import numpy as np

from isw.detection.assumptions import CONSTANT_BIAS, NO_MAGNIFICATION
from isw.detection.results import Detection, DetectionGrid, GoodnessOfFit, Outcome, TracerSummary
from isw.report.content import Cell, Detail, Misleading, Report, Table, number, span, with_error

Cells = Callable[[Detection], Iterable[tuple[str, str]]]
"""A detection's name and cell for each row of a table."""
TITLES = {"spectra": "Spectra", "correlation_function": "Correlation function", "needlets": "Needlets"}
DETECTION_Z, EVIDENCE_Z, HINT_Z = 5, 3, 2
MISFIT_P = 1e-3
FAILED_NULL_Z = 3
NOTABLE_LOSS = 0.02
NOTABLE_SHIFT = 1 / 3
REMEDIES = {CONSTANT_BIAS: "give b(z) with fit_bias (--fit-bias)", NO_MAGNIFICATION: "give magnification"}
MOST_NAMED = 3


def describe_detection(result: Detection) -> Report:
    tables = [_tests(result), *_tracers(result), _excess(result), _templates(result), _null_tests(result)]
    return Report(
        f"ISW detection, multipoles {result.lmin} to {result.lmax}",
        " ".join([*failed_checks(result), _verdict(result), *caveats(result)]),
        tables,
        [*result.assumptions, f"The seed is {result.seed}."],
        _to_quote(result),
    )


def _to_quote(result: Detection) -> str:
    outcome = headline(result)
    what = f"the exact amplitude λ = {quoted(outcome)}" if result.exact else f"ρ = {quoted(outcome)} µK"
    caution = ", once the failed checks are understood" if result.doubts or failed_checks(result) else ""
    significance = f"z = {outcome.z:z.2f} and a one-sided p of {probability(outcome.pvalue)}"
    return f"To quote{caution}: {what}, with {significance}."


def probability(pvalue: float | None) -> Cell:
    if pvalue is None:
        return Cell("")
    return Cell(
        "< 1e-300" if pvalue < 1e-300 else f"{pvalue:.1e}" if pvalue < 1e-3 else f"{pvalue:.3f}", pvalue
    )


def quoted(outcome: Outcome) -> Cell:
    """With the total error, where there is one."""
    return with_error(outcome.value, outcome.total_error or outcome.error)


def headline(result: Detection) -> Outcome:
    outcome = result.exact or result.correlation
    assert outcome is not None
    return outcome


def named_tests(result: Detection) -> list[tuple[str, Outcome]]:
    tests = [
        ("Exact cut-sky amplitude λ", result.exact),
        ("1 Correlation ρ (µK)", result.correlation),
        ("2 Amplitude λ", result.amplitude),
        (Detail("3 Model comparison K6"), result.model),
        *estimator_tests(result),
    ]
    return [(name, outcome) for name, outcome in tests if outcome is not None]


def _tests(result: Detection) -> Table:
    tests, whole_sky = named_tests(result), result.sky_fraction == 1
    bootstrap = any(outcome.bootstrap_pvalue is not None for _, outcome in tests)
    # The bootstrap flips the signs of modes, which a mask ties together. Its p-values are then too small.
    asked = result.settings["bootstrap"] != {"method": "restricted", "resamples": 9999}
    of_bootstrap = str if whole_sky or asked else Misleading
    rows = [
        [
            name,
            quoted(test),
            Cell(
                probability(test.pvalue) + " *"[test.extrapolated],
                test.pvalue,
                extrapolated=test.extrapolated,
            ),
            number(test.z, "z.2f"),
            *[probability(test.bootstrap_pvalue)] * bootstrap,
            number(test.paper_sigma, ".2f"),
        ]
        for name, test in tests
    ]
    notes = ["p is one-sided and z = Φ⁻¹(1 − p)."]
    if any(outcome.extrapolated for _, outcome in tests):
        notes.append("* Beyond what the null skies resolve: a tail from their mean and spread.")
    notes.append(Detail("On the paper's σ scale (Eq 25) pure noise scores 0.80 ± 0.60."))
    if bootstrap and not whole_sky:
        notes.append(of_bootstrap("On a cut sky the bootstrap's p-values are too small. Do not quote them."))
    if (exact := result.exact) and exact.total_error:
        notes.append(
            "The errors of λ include the bias, the shot noise and the signal's own variance. With no ISW "
            f"effect the exact λ would scatter by {exact.error:.2g}, which sets its z."
        )
    if fit := result.goodness_of_fit:
        shared = (
            "Tests 2 and 3 share one p-value, so they are not two confirmations. The log likelihood ratio of "
            f"λ = 1 to λ = 0 is {result.log_likelihood_ratio:.2f}. "
            f"λ is corrected for a response of {result.response:.3f}."
        )
        goodness = (
            f"Goodness of fit: K5 = {fit.value:.0f} over {fit.modes} modes, where the model expects "
            f"{fit.expected:.0f} ± {fit.error:.0f} (p = {probability(fit.pvalue)}). "
            "It tests the model, not the null."
        )
        notes += [Detail(shared), goodness if fit.pvalue < MISFIT_P else Detail(goodness)]
    notes += [
        f"{title}: χ² (K2) = {fit.value:.1f} over {fit.modes} bins, where the model expects "
        f"{with_error(fit.expected, fit.error)} (p = {probability(fit.pvalue)})."
        for title, fit in estimator_fits(result)
    ]
    header = ["Test", "Value", "p ", "z", *[of_bootstrap("Bootstrap p")] * bootstrap, Detail("Paper's σ")]
    return Table("", header, rows, notes)


def _tracers(result: Detection) -> list[Table]:
    covariance = result.tracer_covariance
    if covariance is None:
        return []
    alone = [(each, each.exact) for each in result.tracers if each.exact]
    rows = [
        [
            tracer.name,
            quoted(exact),
            number(exact.z, "z.2f"),
            with_error(tracer.bias, tracer.bias_error)
            if tracer.bias and tracer.bias_error
            else number(tracer.bias, ".3f"),
            number(tracer.sky_fraction, ".1%"),
        ]
        for tracer, exact in alone
    ]
    errors = np.sqrt(np.diag(covariance))
    correlations = [
        [f"r{index}: {tracer.name}", *(number(value, "z.2f") for value in row)]
        for index, ((tracer, _), row) in enumerate(
            zip(alone, covariance / errors / errors[:, None], strict=True), 1
        )
    ]
    bias = "Bias" if any(tracer.bias for tracer, _ in alone) else Detail("Bias")
    note = "Their errors are correlated, so do not average these amplitudes."
    return [
        Table("Each tracer alone", ["Tracer", "Exact λ", "z", bias, "Sky"], rows, [note], name="tracers"),
        Table(
            Detail("Correlation between the amplitudes' errors"),
            ["Tracer", *(f"r{index + 1}" for index in range(len(rows)))],
            correlations,
            name="tracer_correlations",
        ),
    ]


def _excess(result: Detection) -> Table:
    rows = [
        [
            tracer.name,
            span(first, last),
            Cell(f"{least:.3g}" + f" to {most:.3g}" * (least != most), least=least, most=most),
        ]
        for tracer in result.tracers
        for first, last, least, most in excess_stretches(tracer)
    ]
    note = f"Weighted as noise, it costs {result.signal_to_noise_lost:.0%} of the signal-to-noise ratio."
    return Table("Excess power", ["Tracer", "Multipoles", "Power over the model's"], rows, [note])


def excess_stretches(tracer: TracerSummary) -> list[tuple[int, int, float, float]]:
    """Adjoining steps of excess power taken together, with their least and largest ratios."""
    found: list[tuple[int, int, float, float]] = []
    for step in tracer.excess:
        first, _, least, most = (
            found.pop() if found and found[-1][1] + 1 == step.lmin else (step.lmin, 0, np.inf, 0)
        )
        found.append((first, step.lmax, min(least, step.ratio), max(most, step.ratio)))
    return found


def _templates(result: Detection) -> Table:
    rows = [
        [
            shift.name,
            number(shift.amplitude_without, "z.2f"),
            number(shift.z_without, "z.2f"),
            number(shift.shift, "+z.2f"),
        ]
        for shift in result.template_shifts
    ]
    header = ["Template", "Exact λ if left in", "z if left in", "Projecting it moves λ by"]
    return Table("Templates", header, rows)


def _null_tests(result: Detection) -> Table:
    rows = [
        [test.name, with_error(test.value, test.error), number(test.z, "z.2f"), probability(test.pvalue)]
        for test in result.null_tests
    ]
    return Table("Null tests", ["Should be zero", "Exact λ", "z", "Two-sided p"], rows)


def _verdict(result: Detection) -> str:
    exact = result.exact
    if exact is None:
        z = headline(result).z
        found = "are correlated" if z >= EVIDENCE_Z else "are anti-correlated" if z <= -EVIDENCE_Z else ""
        return (
            f"The maps {found or 'show no significant correlation'} (z = {z:.2f}). "
            "Give an n(z) to compare them with the ISW effect that theory predicts."
        )
    levels = [
        (DETECTION_Z, "The ISW effect is detected"),
        (EVIDENCE_Z, "There is evidence for the ISW effect"),
        (HINT_Z, "There is a hint of the ISW effect, short of evidence"),
        (-EVIDENCE_Z, "No ISW effect is detected"),
        (-np.inf, "The maps are anti-correlated, which the ISW effect does not explain"),
    ]
    found = next(words for level, words in levels if exact.z >= level)
    tension, reach = _tension(exact), 1 / exact.error
    if abs(tension) < HINT_Z and abs(exact.z) < HINT_Z:
        verdict = (
            f"The result is inconclusive (exact z = {exact.z:.2f}): the amplitude, {quoted(exact)}, agrees "
            "with both no ISW effect and the predicted 1."
        )
    else:
        side = "above" if tension > 0 else "below"
        agreement = "agrees with" if abs(tension) < HINT_Z else f"is {abs(tension):.1f} errors {side}"
        verdict = (
            f"{found} (exact z = {exact.z:.2f}). The amplitude, {quoted(exact)}, {agreement} the predicted 1."
        )
    if reach < HINT_Z:
        verdict += f" These maps can say little: the predicted signal would give z = {reach:.1f} on average."
    return verdict


def _tension(exact: Outcome) -> float:
    return (exact.value - 1) / (exact.total_error or exact.error)


def failed_checks(result: Detection) -> list[str]:
    """Those that the result's own numbers show. Its `doubts` come before them."""
    failed = [test.name for test in result.null_tests if abs(test.z) > FAILED_NULL_Z]
    said = [f"A null test fails ({'; '.join(failed)}), which points to systematics."] if failed else []
    if result.exact and _tension(result.exact) > EVIDENCE_Z:
        said.append("So strong a correlation suggests a foreground common to both maps; try templates.")
    if result.goodness_of_fit and result.goodness_of_fit.pvalue < MISFIT_P:
        said.append("The CMB map has more power than the model, so the errors may be too small.")
    return said


def caveats(result: Detection) -> list[str]:
    """What the excess power cost, and the assumptions that matter."""
    said = []
    if result.signal_to_noise_lost > NOTABLE_LOSS:
        dirty = [
            f"{each.name} (up to {max(step.ratio for step in each.excess):.3g} times the model's, "
            f"between l = {each.excess[0].lmin} and {each.excess[-1].lmax})"
            for each in result.tracers
            if each.excess
        ]
        listed = ", ".join(dirty) if len(dirty) <= MOST_NAMED else f"{len(dirty)} tracers"
        said.append(
            f"Excess power in {listed} was weighted as noise, which cost "
            f"{result.signal_to_noise_lost:.0%} of the signal-to-noise ratio."
        )
    for assumption, remedy in REMEDIES.items():
        shifts = {each.tracer: each.shift for each in result.sensitivities if each.assumption == assumption}
        shift, exact = max([sum(shifts.values()), *shifts.values()], key=abs), headline(result)
        if abs(shift) > NOTABLE_SHIFT * (exact.total_error or exact.error):
            named = ", ".join(sorted(shifts, key=lambda name: -abs(shifts[name]))[:MOST_NAMED])
            said.append(f"Assuming {assumption} for {named} could move λ by {abs(shift):.2g}; {remedy}.")
    return said


def estimator_tests(result: Detection) -> list[tuple[str, Outcome | None]]:
    """K0 is the same sum in every domain, and K3 shares K1's p-value, so each is listed once."""
    tests: list[tuple[str, Outcome | None]] = []
    for name, estimate in result.estimators.items():
        if not tests:
            tests.append(("Masked correlation K0 (µK)", estimate.correlation))
        tests.append((f"{TITLES[name]} λ (K1)", estimate.amplitude))
        if name == "spectra":
            tests.append(("Spectra Δχ² (K3)", estimate.model))
    return tests


def estimator_fits(result: Detection) -> list[tuple[str, GoodnessOfFit]]:
    fits = [(TITLES[name], estimate.goodness_of_fit) for name, estimate in result.estimators.items()]
    return [(title, fit) for title, fit in fits if fit]


def describe_detection_grid(result: DetectionGrid) -> Report:
    every = [each for row in result.detections for each in row]
    first, scores = result.detections[0], [headline(each).z for each in every]
    tail = "* marks a tail beyond what the null skies resolve."
    scale = "Pure noise scores 0.80 ± 0.60. Tests 2 and 3 share one p-value."
    tables = [
        _grid_table(result, "", "Test", _scores, [f"Each cell is z. {tail}"]),
        _grid_table(result, "Exact amplitude λ", "Tracer", _amplitudes, ["z is in brackets."]),
        _grid_table(result, "Null tests", "Should be zero", _null_scores, ["z is in brackets."]),
        _grid_table(result, Detail("On the paper's σ scale"), "Test", _paper_scores, [scale]),
    ]
    failed = [
        f"For {name} at l = {_band(each)}: {said}"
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


def _grid_table(result: DetectionGrid, title: str, heading: str, cells: Cells, notes: list[str]) -> Table:
    rows = []
    for row in result.detections:
        columns = [dict(cells(each)) for each in row]
        for name in dict.fromkeys(name for column in columns for name in column):
            rows.append([_band(row[0]), name, *(each.get(name, "") for each in columns)])
    return Table(title, ["Multipoles", heading, *result.maps], rows, notes)


def _band(detection: Detection) -> Cell:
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


def _null_scores(detection: Detection) -> Iterable[tuple[str, str]]:
    return [(test.name, _with_z(with_error(test.value, test.error), test.z)) for test in detection.null_tests]
