"""A fit in words and tables."""

import numpy as np

from isw.inference.results import Fit
from isw.report.content import Cell, Report, Table, number, rounded, with_error

POOR_FIT = 0.01
_SIDES = {"lower": "the lower limit", "upper": "the upper limit", "both": "both limits"}


def describe(result: Fit) -> Report:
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
