"""The validation of Dupé et al. (2011), beside the paper's own numbers.

    python examples/dupe2011.py table3      # or table4, table5, figure1, figure3

Campaigns are saved in --folder, so the commands share them and an interrupted one resumes.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from matplotlib.figure import Figure
from rich.console import Console
from scipy.stats import norm

import isw

FIELDS = ("gaussian", "lognormal")
SURVEYS = {
    "2mass": {"nside": 64, "lmax": 100, "simulations": 4000},
    "euclid": {"nside": 150, "lmax": 300, "simulations": 1000},
}
# The paper's own bootstrap, and only the tests that it tabulates.
METHOD = {"bootstrap": "leverage", "resamples": 999, "estimators": (), "rng": 2011}

# (isw, masked), in the order of the columns of Tables 3 and 4.
CASES = {
    "ISW, full sky": (True, False),
    "ISW, masked": (True, True),
    "No ISW, full sky": (False, False),
    "No ISW, masked": (False, True),
}
TEST_NAMES = {
    "correlation": "Correlation",
    "amplitude": "Amplitude",
    "model": "Model comparison",
    "exact": "Exact amplitude",
    "correlation_bootstrap": "Correlation, bootstrap",
    "amplitude_bootstrap": "Amplitude, bootstrap",
}

# Its three rows, in the order of CASES. It prints no calibrated correlation and no exact amplitude.
ROWS = ("correlation_bootstrap", "amplitude", "model", "correlation", "exact")
PAPER_SIGMA = {
    ("2mass", "gaussian"): [
        ("1.12 ± 0.98", "1.08 ± 0.99", "0.78 ± 0.81", "0.81 ± 0.86"),
        ("0.94 ± 0.67", "0.91 ± 0.65", "0.68 ± 0.57", "0.71 ± 0.58"),
        ("0.94 ± 0.67", "0.91 ± 0.64", "0.69 ± 0.57", "0.72 ± 0.58"),
    ],
    ("2mass", "lognormal"): [
        ("1.37 ± 1.51", "1.30 ± 1.37", "0.85 ± 1.05", "0.98 ± 1.34"),
        ("0.97 ± 0.62", "1.00 ± 0.65", "0.69 ± 0.54", "0.78 ± 0.61"),
        ("0.97 ± 0.62", "1.00 ± 0.65", "0.69 ± 0.53", "0.78 ± 0.60"),
    ],
    ("euclid", "gaussian"): [
        ("> 7", "6.98 ± 2.30", "0.87 ± 0.67", "0.99 ± 0.72"),
        ("> 5", "4.70 ± 2.40", "0.78 ± 0.49", "0.88 ± 0.54"),
        ("> 5", "4.77 ± 2.42", "0.78 ± 0.48", "0.88 ± 0.54"),
    ],
    ("euclid", "lognormal"): [
        ("> 7", "6.29 ± 2.60", "0.84 ± 0.70", "0.77 ± 0.72"),
        ("> 5", "4.43 ± 2.37", "0.75 ± 0.54", "0.74 ± 0.54"),
        ("> 5", "4.43 ± 2.37", "0.74 ± 0.53", "0.74 ± 0.54"),
    ],
}
PVALUE_ROWS = ("correlation", "correlation_bootstrap", "amplitude", "amplitude_bootstrap")
PAPER_PVALUE = {
    "gaussian": ("0.46 ± 0.28", "0.44 ± 0.35", "0.44 ± 0.30", "0.47 ± 0.33"),
    "lognormal": ("0.39 ± 0.27", "0.38 ± 0.31", "0.41 ± 0.26", "0.40 ± 0.30"),
}


def print_table(title, header, rows):
    """As Markdown."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def cell(result, test, quantity, *, isw=True, masked=True):
    summary = result.summary(test, isw=isw, masked=masked)
    return f"{getattr(summary, quantity):z.2f} ± {getattr(summary, f'{quantity}_spread'):.2f}"


def significance_table(survey, run, folder):
    """Tables 3 and 4."""
    for field in FIELDS:
        result, rows = run(survey, field), []
        paper = dict(zip(ROWS, PAPER_SIGMA[survey, field], strict=False))
        for test in ROWS:
            lines = [("σ, paper", *paper[test])] if test in paper else []
            for label, quantity in (("σ", "sigma"), ("z", "z")):
                cells = (cell(result, test, quantity, isw=on, masked=cut) for on, cut in CASES.values())
                lines += [(label, *cells)]
            rows += [("" if number else TEST_NAMES[test], *line) for number, line in enumerate(lines)]
        print_table(f"{survey}, {field}, {result.skies} skies", ("Test", "Scale", *CASES), rows)


def pvalue_table(run, folder):
    """Table 5."""
    rows = []
    for field in FIELDS:
        result = run("2mass", field)
        rows += [(f"{field}, paper", *PAPER_PVALUE[field])]
        rows += [(field, *(cell(result, test, "pvalue") for test in PVALUE_ROWS))]
    print_table(
        "2mass, p-values of masked skies with ISW", ("Density", *map(TEST_NAMES.get, PVALUE_ROWS)), rows
    )


def null_figure(run, folder):
    """Figure 1. The paper finds that K4 = 2 is a 2.5σ detection."""
    result = run("2mass", "gaussian")
    null = result.null_k4
    print(f"K4 on {len(null)} null skies is {null.mean():z.2f} ± {null.std(ddof=1):.2f}.")
    pvalue = (1 + (null >= 2).sum()) / (1 + len(null))
    print(f"K4 = 2 has z = {norm.isf(pvalue):.2f}, which is {norm.isf(pvalue / 2):.2f} on the paper's scale.")
    save(isw.plots.null_histogram(result), folder / "figure1.png")


def roc_figure(run, folder):
    """Figure 3."""
    figure, rows = Figure((9.6, 4.4), layout="constrained"), []
    for survey, ax in zip(SURVEYS, figure.subplots(1, 2), strict=True):
        result = run(survey, "gaussian")
        isw.plots.roc_curves(result, ROWS, ax=ax)
        ax.set_title(survey)
        rows += [(f"{survey}, area", *(f"{result.roc(test).area:.3f}" for test in ROWS))]
        rates = (result.false_positive_rate(test).value for test in ROWS)
        rows += [(f"{survey}, false positives at 5%", *(f"{rate:.1%}" for rate in rates))]
    print_table("ROC curves of masked Gaussian skies", ("", *map(TEST_NAMES.get, ROWS)), rows)
    save(figure, folder / "figure3.png")


def save(figure, path):
    figure.savefig(path, dpi=150)
    print(f"Wrote {path}")


ITEMS = {
    "table3": partial(significance_table, "2mass"),
    "table4": partial(significance_table, "euclid"),
    "table5": pvalue_table,
    "figure1": null_figure,
    "figure3": roc_figure,
}


@click.command(help=__doc__)
@click.argument("item", type=click.Choice(list(ITEMS)))
@click.option("--folder", type=Path, default="dupe2011", show_default=True)
@click.option("--skies", default=200, show_default=True)
@click.option("--quick", is_flag=True, help="A trial at nside 8, which is not the paper's range.")
def main(item, folder, skies, quick):
    def run(survey, field):
        size = {"nside": 8, "simulations": 200} if quick else SURVEYS[survey]
        output = folder / f"{survey}-{field}-{size['nside']}"
        paper = replace(isw.survey_preset(survey), physics="paper")
        with Console(stderr=True).status(f"Campaign in {output}"):
            return isw.campaign(survey=paper, field=field, skies=skies, output=output, **size, **METHOD)

    ITEMS[item](run, folder)


if __name__ == "__main__":
    main()
