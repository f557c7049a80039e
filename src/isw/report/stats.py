"""The words and table of a bootstrap test."""

from isw.report.content import Cell, Report, Table, number
from isw.stats.bootstrap import Bootstrap


def describe_bootstrap(result: Bootstrap) -> Report:
    slope = Cell(f"{result.value:.4g} ± {result.error:.2g}", result.value, error=result.error)
    row = [
        result.method,
        slope,
        number(result.pvalue, ".3g"),
        number(result.z, "+.2f"),
    ]
    notes = ["The resamples do not resolve p, so it is from the saddlepoint."] if result.extrapolated else []
    noise = "Gaussian, with the variance given" if result.method == "parametric" else "symmetric about zero"
    return Report(
        title=f"Bootstrap test of a slope: {result.null.size:,} resamples, seed {result.seed}",
        verdict=f"The slope is {slope}. "
        f"Without a correlation, a statistic this large has a chance of {result.pvalue:.2g}.",
        tables=[Table("", ["Method", "Slope", "p", "z"], [row], notes)],
        assumptions=[f"The modes are independent, as on a full sky, and their noise is {noise}."],
    )
