"""Fits and forecasts in words and tables."""

import numpy as np

from isw.inference.forecast import Forecast
from isw.inference.results import Fit
from isw.report.content import Cell, Report, Table, number, rounded, with_error

_MILESTONES = (2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000, 2000)
_ABOUT_ERRORS = (
    "Errors are Gaussian, for a known n(z). The first two use every spectrum, with the biases and shot "
    "noises marginalised. The last uses the cross spectra with the temperature, with all else known."
)
POOR_FIT = 0.01
_SIDES = {"lower": "the lower limit", "upper": "the upper limit", "both": "both limits"}


def describe_fit(result: Fit) -> Report:
    nuisances = [name for name in result.mean if name not in result.parameters]
    tables = [
        _parameters(result, "", list(result.parameters)),
        _parameters(result, "Marginalised", nuisances),
        _quality(result),
    ]
    title = f"Fit of {', '.join(result.parameters) or 'the biases'}"
    return Report(title, _verdict(result), tables, result.assumptions)


def _verdict(result: Fit) -> str:
    sentences = [_constraint(result, name) for name in result.parameters]
    if not result.convergence.converged:
        sentences.insert(0, "The chains did not converge, so do not quote this fit. Free fewer parameters.")
    if result.significance is not None:
        sign = ", for an amplitude of the wrong sign" if result.significance < 0 else ""
        sentences.append(
            f"No ISW effect fits worse by Δχ² = {result.delta_chi2:.1f}, "
            f"or {abs(result.significance):.1f}σ{sign}."
        )
    elif result.delta_chi2 is not None:
        verb = "worse" if result.delta_chi2 >= 0 else "better"
        sentences.append(f"No ISW effect fits {verb} by Δχ² = {abs(result.delta_chi2):.1f}.")
    if result.pvalue is None:
        sentences.append("There are too few bands to test the model.")
    elif result.pvalue < POOR_FIT:
        sentences.append(
            f"The model fits badly (p = {result.pvalue:.2g}), so these errors are not to be trusted."
        )
    else:
        sentences.append(f"The model fits the bandpowers (p = {result.pvalue:.2g}).")
    return " ".join(sentences)


def _constraint(result: Fit, name: str) -> str:
    side, error = result.prior_limited.get(name), result.error[name]
    if side is None:
        return f"{name} = {with_error(result.mean[name], error)}."
    if side == "both":
        return f"The data barely constrain {name}: its prior sets both limits."
    sign, share = ("<", 0.95) if side == "lower" else (">", 0.05)
    limit = rounded(float(np.quantile(result.chain[name], share)), error)
    return f"{name} {sign} {limit} at 95%; its prior, and not the data, sets {_SIDES[side]}."


def _parameters(result: Fit, title: str, names: list[str]) -> Table:
    # With intervals, the table of the biases and noises would be wider than a page.
    intervals = {} if title else {"68%": result.interval, "95%": result.interval95}

    def row(name: str) -> list[str]:
        error, is_limited = result.error[name], name in result.prior_limited
        mean, *values = (rounded(value, error) for value in (result.mean[name], error, result.best[name]))
        values += [
            Cell(f"{rounded(low, error)} to {rounded(high, error)}", low=low, high=high)
            for low, high in (each[name] for each in intervals.values())
        ]
        marked = mean.reworded(mean + "*" * is_limited, prior_limited=is_limited)
        return [name, marked, *values, str(result.priors[name])]

    notes = [
        f"* The prior sets {words} of {', '.join(limited)}."
        for side, words in _SIDES.items()
        if (limited := [name for name in names if result.prior_limited.get(name) == side])
    ]
    header = ("Parameter", "Mean", "Error", "Best fit", *intervals, "Prior")
    return Table(title, header, [row(name) for name in names], notes)


def _quality(result: Fit) -> Table:
    convergence = result.convergence
    rows: list[tuple[str, str]] = [
        ("χ² of the best fit", number(result.chi2, ".1f")),
        ("Degrees of freedom", number(result.degrees_of_freedom)),
    ]
    if result.pvalue is not None:
        rows.append(("p of a worse fit", number(result.pvalue, ".2g")))
    if result.delta_chi2 is not None:
        rows.append(("Δχ² against no ISW effect", number(result.delta_chi2, ".1f")))
    rows += [
        ("Sampler", "emcee" if convergence.method == "emcee" else "importance sampling"),
        ("Converged", "yes" if convergence.converged else "NO"),
        ("Effective samples", number(convergence.effective_samples, ",.0f")),
        ("Evaluations", number(convergence.evaluations, ",")),
    ]
    if convergence.gelman_rubin is not None:
        rows.append(("Autocorrelation time", number(convergence.autocorrelation_time, ".1f")))
        rows.append(("Gelman-Rubin R − 1", number(convergence.gelman_rubin - 1, ".3f")))
    return Table("Quality", ("", "Value"), rows, [f"The seed is {result.seed}."])


def describe_forecast(result: Forecast) -> Report:
    return Report(
        f"ISW forecast for ℓ = {result.ell[0]}–{result.ell[-1]}",
        _forecast_verdict(result),
        [_tracers(result), _build_up(result), *_expected_errors(result)],
        [
            f"Theory: {result.theory}.",
            *(f"{tracer.name}: {tracer.description}." for tracer in result.tracers),
            "Information in proportion to the sky covered, and no systematics.",
            *[_ABOUT_ERRORS] * bool(result.parameters),
        ],
    )


def _forecast_verdict(result: Forecast) -> str:
    ratio = result.signal_to_noise
    if not ratio:
        return "These tracers are not correlated with the CMB."
    outlook = "should detect" if ratio >= 4 else "may show a hint of" if ratio >= 2 else "cannot detect"
    half, most = result.ell[np.searchsorted((result.cumulative / ratio) ** 2, [0.5, 0.9])]
    ceiling = f" A perfect tracer on this sky would reach {result.ceiling:.2f}." if result.ceiling else ""
    return (
        f"This survey {outlook} the ISW effect: expect z = {ratio:.2f}, give or take about 1 from "
        f"sky to sky, and an error of {result.amplitude_error:.3g} on the amplitude. Half of the information "
        f"lies at ℓ ≤ {half} and 90% at ℓ ≤ {most}.{ceiling}"
    )


def _tracers(result: Forecast) -> Table:
    entries = [(tracer.name, tracer.sky_fraction, tracer.signal_to_noise) for tracer in result.tracers]
    if len(entries) > 1:
        entries.append(("Together", result.sky_fraction, result.signal_to_noise))
    rows = [(name, number(area, ".1%"), number(ratio, ".2f")) for name, area, ratio in entries]
    return Table("", ("Tracer", "Sky", "S/N"), rows)


def _expected_errors(result: Forecast) -> list[Table]:
    rows = [
        (
            name,
            number(each.fiducial, ".3g"),
            *(
                Cell("no limit") if error is None else number(error, ".2g")
                for error in (each.alone, each.together, each.isw_only)
            ),
        )
        for name, each in result.parameters.items()
    ]
    header = ("Parameter", "Fiducial", "Others fixed", "Others free", "ISW alone")
    return [Table("Expected errors", header, rows)] if rows else []


def _build_up(result: Forecast) -> Table:
    shown = np.isin(result.ell, [*_MILESTONES, result.ell[-1]])
    rows = [
        (number(ell), number(ratio, ".2f"), number((ratio / (result.signal_to_noise or 1)) ** 2, ".0%"))
        for ell, ratio in zip(result.ell[shown], result.cumulative[shown], strict=True)
    ]
    return Table("Build-up with multipole", ("Up to ℓ", "S/N", "Share of (S/N)²"), rows, name="build_up")
