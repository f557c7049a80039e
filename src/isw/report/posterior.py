"""The words and table of a posterior of the low multipoles."""

import numpy as np

from isw.multipoles.posterior import Posterior
from isw.report.content import Report, Table, number

POOR_FIT = "The model does not fit this map, so do not rely on it."


def describe(result: Posterior) -> Report:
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
        verdict=" ".join([*result.doubts, fit, *[POOR_FIT] * result.underestimates_errors]),
        tables=[Table("", ["Parameter", "Mean", "Error"], rows, [units])],
        assumptions=result.notes,
    )
