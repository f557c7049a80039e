"""The words and tables of the low multipoles, with one column for each treatment."""

import math

import numpy as np

from isw.anomalies.alignment import pole_vector
from isw.anomalies.comparison import Comparison, Evidence
from isw.anomalies.over_posteriors import ALIGNED
from isw.anomalies.results import Anomalies
from isw.multipoles.posterior import misfit_sign
from isw.report import large_angles
from isw.report.content import Cell, Report, Table, number
from isw.report.treatments import assumptions, cells, direction, doubts, percent, shared, side_by_side, spread

SURVIVES = 0.95
"""An anomaly survives if this much of the posterior lies in the isotropic skies' most extreme 5%."""


def describe(result: Anomalies) -> Report:
    tables = [_values(result), _probabilities(result), _low_power(result), _regions(result), _fit(result)]
    wider = large_angles.describe(result.large_angles) if result.large_angles else Report("", "", [])
    verdicts = [
        _verdict(result),
        *([large_angles.verdict(result.large_angles)] if result.large_angles else []),
    ]
    return Report(
        title=f"Low multipoles: {result.samples:,} samples, seed {result.seed}",
        verdict=" ".join([*doubts(result), *verdicts]),
        tables=[*tables, *wider.tables],
        assumptions=list(dict.fromkeys([*assumptions(result), *wider.assumptions])),
    )


def _values(result: Anomalies) -> Table:
    rows = [
        [
            shared(cells(items, lambda item: item.label)),
            *cells(items, lambda item: spread(item.posterior)),
            shared(cells(items, lambda item: spread(item.isotropic))),
        ]
        for items in side_by_side(result, lambda treatment: treatment.statistics).values()
    ]
    ecliptic = np.allclose(result.pole, pole_vector(None))
    pole = "the ecliptic pole" if ecliptic else f"(l, b) = {direction(result.pole)}"
    legend = "D is l(l+1)/2π times a multipole's mean square mode."
    if any(treatment.regions for treatment in result.treatments.values()):
        legend += (
            " d compares the angular-momentum axes of the quadrupole and octopole, A their area vectors"
            f" (S_QO is the mean A), and I their hot and cold spots. B compares the area vectors with {pole}."
        )
    return Table(
        "Median and 68% interval",
        ["Statistic", *result.treatments, "Isotropic"],
        rows,
        [legend],
        name="statistics",
    )


def _probabilities(result: Anomalies) -> Table:
    def cell(item: Comparison) -> str:
        unresolved = bool(item.pvalue * (1 + result.samples) < 1.5)
        text = f"{'≤ ' * unresolved}{percent(item.pvalue)} [{percent(item.anomalous)}]"
        return Cell(text, item.pvalue, upper_limit=unresolved, anomalous=item.anomalous)

    rows = [
        [shared(cells(items, lambda item: f"{item.label}, {item.tail}er")), *cells(items, cell)]
        for items in side_by_side(result, lambda treatment: treatment.statistics).values()
    ]
    note = "Averaged over the posterior. In brackets, its share in the most extreme 5% of isotropic skies."
    return Table(
        "Chance that an isotropic sky is more extreme",
        ["Statistic", *result.treatments],
        rows,
        [note],
        name="pvalues",
    )


def _low_power(result: Anomalies) -> Table:
    rows = []
    for ell, multipoles in side_by_side(result, lambda treatment: treatment.multipoles).items():
        items = [multipole.low_power if multipole else None for multipole in multipoles]
        rows += [
            [f"Theory's C{ell} (µK²)", *cells(items, lambda item: number(item.theory, ".0f"))],
            ["  frequentist", *cells(items, lambda item: percent(item.frequentist))],
            ["  Bayesian, narrow prior", *cells(items, lambda item: percent(item.bayesian_narrow))],
            ["  Bayesian, wide prior", *cells(items, lambda item: percent(item.bayesian_wide))],
        ]
    note = (
        "Frequentist: the chance of so low a D, with a flat prior on D in place of one on the modes. "
        "Bayesian: the chance that C exceeds the theory's, with a flat prior up to 2,000 or 10,000 µK²."
    )
    return Table("Low power", ["", *result.treatments], rows, [note])


def _bayes_factor(item: Evidence) -> str:
    if item.bayes_factor is None:
        return Cell("too few samples")
    if item.error is None:
        sign = "<" if item.limit == "upper" else ">"
        return Cell(f"{sign} {item.bayes_factor:.2g}", **{f"{item.limit}_limit": item.bayes_factor})
    return Cell(f"{item.bayes_factor:.3g} ± {item.error:.2g}", item.bayes_factor, error=item.error)


def _regions(result: Anomalies) -> Table:
    rows = [
        [
            shared(cells(items, lambda item: item.label)),
            *cells(items, _bayes_factor),
            shared(cells(items, lambda item: percent(item.isotropic))),
        ]
        for items in side_by_side(result, lambda treatment: treatment.regions).values()
    ]
    note = (
        "P(region | data) / P(region | isotropic), with its Monte Carlo error or as a 95% limit. "
        f"ALIGN1 is B31 and B32 < {ALIGNED}; ALIGN2 adds B2 < {ALIGNED}."
    )
    return Table("Bayes factors", ["Region", *result.treatments, "Isotropic chance"], rows, [note])


def _fit(result: Anomalies) -> Table:
    treatments = result.treatments.values()
    rows = [
        ["Sky observed", *(percent(each.sky_fraction) for each in treatments)],
        ["χ² per pixel", *(number(each.misfit, ".2f") for each in treatments)],
        [
            "Error of a mode (µK)",
            *(number(math.sqrt(np.diag(each.covariance).mean()), ".2f") for each in treatments),
        ],
    ]
    for ell, multipoles in side_by_side(result, lambda treatment: treatment.multipoles).items():
        rows.append([f"Axis of l = {ell} at the mean", *cells(multipoles, lambda item: direction(item.axis))])
    for name, amplitudes in side_by_side(result, lambda treatment: treatment.amplitudes).items():
        rows.append(
            [
                f"{name} (µK per unit)",
                *cells(
                    amplitudes,
                    lambda item: Cell(f"{item.value:.4g} ± {item.error:.2g}", item.value, error=item.error),
                ),
            ]
        )
    return Table("The fit", ["", *result.treatments], rows)


def _verdict(result: Anomalies) -> str:
    sentences = []
    for name, treatment in result.treatments.items():
        labels = [
            item.label.partition(" (")[0]
            for item in treatment.statistics.values()
            if item.anomalous >= SURVIVES
        ]
        finding = f"anomalous in {', '.join(labels)}" if labels else "no anomaly survives the uncertainty"
        if misfit_sign(treatment.misfit, treatment.pixels) > 0:
            finding += ", but the model does not fit this map, so do not rely on it"
        sentences.append(f"{name[:1].upper()}{name[1:]}: {finding}.")
    rule = (
        f"Anomalous means that {SURVIVES:.0%} of the posterior lies in the most extreme 5% of isotropic "
        "skies. The statistics were chosen after seeing the sky, and these chances do not allow for that."
    )
    return " ".join([*sentences, rule])
