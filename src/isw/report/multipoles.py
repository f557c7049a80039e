"""A posterior of the low multipoles, and its Metropolis chains, in words and tables."""

import numpy as np

from isw.multipoles.chain import Chain
from isw.multipoles.posterior import Posterior
from isw.report.content import Report, Table, number

POOR_FIT = "The model does not fit this map, so do not rely on it."


def describe_posterior(result: Posterior) -> Report:
    means = np.r_[result.mean, result.amplitudes]
    errors = np.r_[np.sqrt(np.diag(result.covariance)), result.amplitude_errors]
    rows = [
        [name, number(mean, ".4g"), number(error, ".3g")]
        for name, mean, error in zip(result.names, means, errors, strict=True)
    ]
    units = "The modes are Galactic and real, in µK. A template's amplitude is in µK per unit of its map."
    fit = f"On {result.sky_fraction:.1%} of the sky, the fit leaves a χ² of {result.misfit:.3g} a pixel."
    return Report(
        title=f"Posterior of l = {', '.join(map(str, result.ells))}",
        verdict=" ".join([fit, *[POOR_FIT] * result.underestimates_errors]),
        tables=[Table("", ["Parameter", "Mean", "Error"], rows, [units])],
        assumptions=result.notes,
    )


def describe_chain(result: Chain) -> Report:
    columns = zip(result.names, result.parameters.T, result.effective_size, result.rhat, strict=True)
    rows = [
        [
            name,
            number(states.mean(), ".4g"),
            number(states.std(), ".3g"),
            number(size, ",.0f"),
            number(rhat, ".3f"),
        ]
        for name, states, size, rhat in columns
    ]
    table = Table("", ["Parameter", "Mean", "Deviation", "Effective size", "R-hat"], rows)
    return Report("Metropolis chains of the low multipoles", f"{result!r}.", [table])
