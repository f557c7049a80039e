"""A detection in words and tables."""

import numpy as np

from isw.detection.assumptions import CONSTANT_BIAS, NO_MAGNIFICATION
from isw.detection.results import Detection, Outcome, TracerSummary
from isw.report.content import Report, Table
from isw.report.estimators import estimator_fits, estimator_tests

DETECTION_Z, EVIDENCE_Z, HINT_Z = 5, 3, 2
MISFIT_P = 1e-3
FAILED_NULL_Z = 3
NOTABLE_LOSS = 0.02
NOTABLE_SHIFT = 1 / 3
REMEDIES = {CONSTANT_BIAS: "give b(z) with fit_bias (--fit-bias)", NO_MAGNIFICATION: "give magnification"}
MOST_NAMED = 3


def describe(result: Detection) -> Report:
    settings = result.settings
    tables = [_tests(result), _tracers(result), _excess(result), _templates(result), _null_tests(result)]
    return Report(
        f"ISW detection, multipoles {settings['lmin']} to {settings['lmax']}",
        " ".join([*failed_checks(result), _verdict(result), *caveats(result)]),
        [table for table in tables if table.rows],
        [*result.assumptions, f"The seed is {result.seed}."],
    )


def probability(pvalue: float) -> str:
    return "< 1e-300" if pvalue < 1e-300 else f"{pvalue:.1e}" if pvalue < 1e-3 else f"{pvalue:.3f}"


def with_error(value: float, error: float) -> str:
    """The error to two figures, and the value to the same place."""
    places = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{value:.{places}f} ± {error:.{places}f}"


def quoted(outcome: Outcome) -> str:
    """With the total error, where there is one."""
    return with_error(outcome.value, outcome.total_error or outcome.error)


def headline(result: Detection) -> Outcome:
    outcome = result.exact or result.correlation
    assert outcome is not None
    return outcome


def named_tests(result: Detection) -> list[tuple[str, Outcome]]:
    tests = [
        ("1 Correlation ρ (µK)", result.correlation),
        ("2 Amplitude λ", result.amplitude),
        ("3 Model comparison K6", result.model),
        ("Exact cut-sky amplitude λ", result.exact),
        *estimator_tests(result),
    ]
    return [(name, outcome) for name, outcome in tests if outcome is not None]


def _tests(result: Detection) -> Table:
    tests, whole_sky = named_tests(result), result.settings["sky_fraction"] == 1
    # The bootstrap flips the signs of modes, which a mask ties together. Its p-values are then too small.
    asked = result.settings["bootstrap"] != {"method": "restricted", "resamples": 9999}
    bootstrap = (whole_sky or asked) and any(outcome.bootstrap_pvalue is not None for _, outcome in tests)
    rows = [
        [
            name,
            quoted(outcome),
            probability(outcome.pvalue) + ("*" if outcome.extrapolated else " "),
            f"{outcome.z:.2f}",
            *["" if outcome.bootstrap_pvalue is None else probability(outcome.bootstrap_pvalue)] * bootstrap,
            f"{outcome.paper_sigma:.2f}",
        ]
        for name, outcome in tests
    ]
    notes = [
        "p is one-sided and z = Φ⁻¹(1 − p). On the paper's σ scale (Eq 25) pure noise scores 0.80 ± 0.60."
    ]
    if bootstrap and not whole_sky:
        notes.append("On a cut sky the bootstrap's p-values are too small. Do not quote them.")
    if (exact := result.exact) and exact.total_error:
        notes.append(
            "The errors of λ include the bias, the shot noise and the signal's own variance. With no ISW "
            f"effect the exact λ would scatter by {exact.error:.2g}, which sets its z."
        )
    if any(outcome.extrapolated for _, outcome in tests):
        notes.append("* Beyond what the null skies resolve: a tail from their mean and spread.")
    if fit := result.goodness_of_fit:
        notes += [
            "Tests 2 and 3 share one p-value, so they are not two confirmations. The log likelihood ratio of "
            f"λ = 1 to λ = 0 is {result.log_likelihood_ratio:.2f}. "
            f"λ is corrected for a response of {result.response:.3f}.",
            f"Goodness of fit: K5 = {fit.value:.0f} over {fit.modes} modes, where the model expects "
            f"{fit.expected:.0f} ± {fit.error:.0f} (p = {probability(fit.pvalue)}). "
            "It tests the model, not the null.",
        ]
    notes += [
        f"{title}: χ² (K2) = {fit.value:.1f} over {fit.modes} bins, where the model expects "
        f"{with_error(fit.expected, fit.error)} (p = {probability(fit.pvalue)})."
        for title, fit in estimator_fits(result)
    ]
    return Table("", ["Test", "Value", "p ", "z", *["Bootstrap p"] * bootstrap, "Paper's σ"], rows, notes)


def _tracers(result: Detection) -> Table:
    covariance, alone = (
        result.tracer_covariance,
        [(each, each.exact) for each in result.tracers if each.exact],
    )
    if covariance is None:
        return Table("", [], [])
    errors = np.sqrt(np.diag(covariance))
    rows = [
        [
            f"{index + 1} {tracer.name}",
            quoted(exact),
            f"{exact.z:.2f}",
            "" if tracer.bias is None else f"{tracer.bias:.3f}",
            *(f"{value:.2f}" for value in covariance[index] / errors / errors[index]),
        ]
        for index, (tracer, exact) in enumerate(alone)
    ]
    header = ["Tracer", "Exact λ", "z", "Bias", *(f"r{index + 1}" for index in range(len(rows)))]
    return Table("Each tracer alone", header, rows, ["r is the correlation between the amplitudes' errors."])


def _excess(result: Detection) -> Table:
    rows = [
        [tracer.name, f"{first} to {last}", f"{least:.3g}" + f" to {most:.3g}" * (least != most)]
        for tracer in result.tracers
        for first, last, least, most in _stretches(tracer)
    ]
    note = f"Weighted as noise, it costs {result.signal_to_noise_lost:.0%} of the signal-to-noise ratio."
    return Table("Excess power", ["Tracer", "Multipoles", "Power over the model's"], rows, [note])


def _stretches(tracer: TracerSummary) -> list[tuple[int, int, float, float]]:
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
        [shift.name, f"{shift.amplitude_without:.2f}", f"{shift.z_without:.2f}", f"{shift.shift:+.2f}"]
        for shift in result.template_shifts
    ]
    header = ["Template", "Exact λ if left in", "z if left in", "Projecting it moves λ by"]
    return Table("Templates", header, rows)


def _null_tests(result: Detection) -> Table:
    rows = [
        [test.name, with_error(test.value, test.error), f"{test.z:.2f}", probability(test.pvalue)]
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
