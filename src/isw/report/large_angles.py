"""The words and tables of the large-angle anomalies, with one column for each treatment."""

from isw.anomalies.comparison import Comparison
from isw.anomalies.formulae import DISC_DEGREES
from isw.anomalies.results import LargeAngles, LargeAngleTreatment
from isw.anomalies.statistics import OWN_STATISTICS
from isw.report.content import Report, Table
from isw.report.treatments import assumptions, cells, direction, percent, shared, side_by_side, spread


def describe(result: LargeAngles) -> Report:
    return Report(
        title=f"Large-angle anomalies: {result.simulations:,} isotropic skies, seed {result.seed}",
        verdict=_verdict(result),
        tables=[_values(result), _pvalues(result)],
        assumptions=assumptions(result),
    )


def _values(result: LargeAngles) -> Table:
    rows = [
        [
            shared(cells(items, lambda item: item.label)),
            *cells(items, _value),
            next(spread(item.isotropic) for item in items if item),
        ]
        for name, items in side_by_side(result, lambda treatment: treatment.statistics).items()
        if name in OWN_STATISTICS
    ]
    axes = (direction(treatment.asymmetry_axis) for treatment in result.treatments.values())
    legend = (
        f"From {result.realisations:,} constrained realisations to l = {result.lmax}. S1/2 is the squared "
        "correlation beyond 60°, R the even multipoles' power over the odd ones', σ² the variance at 640′, "
        "t the octopole's share in one plane, and A_LV the relative dipole of the variance in "
        f"{DISC_DEGREES:g}° discs. The isotropic column is before any subtraction."
    )
    return Table(
        "Large angles: median and 68% interval",
        ["Statistic", *result.treatments, "Isotropic"],
        [*rows, ["Axis of A_LV", *axes, ""]],
        [legend],
    )


def _value(item: Comparison) -> str:
    low, high = item.posterior.interval
    # A full sky, or a statistic of the observed sky alone, leaves nothing to realise.
    return spread(item.posterior) if high - low > 2e-3 * high else f"{item.at_mean:.5g}"


def _pvalues(result: LargeAngles) -> Table:
    treatments = result.treatments.values()

    def cell(treatment: LargeAngleTreatment, name: str) -> str:
        if name not in treatment.pvalues:
            return ""
        averaged = treatment.statistics[name].pvalue
        return f"{_counted(treatment.pvalues[name], result)} [{percent(averaged)}]"

    rows = [
        [
            shared(cells(items, lambda item: f"{item.label}, {item.tail}er")),
            *(cell(treatment, name) for treatment in treatments),
        ]
        for name, items in side_by_side(result, lambda treatment: treatment.statistics).items()
    ]
    rows.append(["Any of these", *(_joint(treatment, result) for treatment in treatments)])
    note = (
        "The share of isotropic skies that are as extreme, once masked and filled like the map. In brackets, "
        "the full sky's chance averaged over the realisations, which is conservative where there are gaps."
    )
    return Table("Calibrated p-values", ["Statistic", *result.treatments], rows, [note])


def _limit(pvalue: float, result: LargeAngles) -> str:
    return "≤ " if pvalue * (1 + result.simulations) < 1.5 else ""


def _counted(pvalue: float, result: LargeAngles) -> str:
    return _limit(pvalue, result) + percent(pvalue)


def _joint(treatment: LargeAngleTreatment, result: LargeAngles) -> str:
    return _limit(min(treatment.pvalues.values()), result) + percent(treatment.joint_pvalue)


def _verdict(result: LargeAngles) -> str:
    sentences = []
    for name, treatment in result.treatments.items():
        rarest = min(treatment.pvalues, key=treatment.pvalues.__getitem__)
        label = treatment.statistics[rarest].label.partition(" (")[0]
        sentences.append(
            f"{name[:1].upper()}{name[1:]}: the rarest of {len(treatment.pvalues)} statistics is {label} "
            f"({_counted(treatment.pvalues[rarest], result)}), and the joint p-value is "
            f"{_joint(treatment, result)}."
        )
    return " ".join(
        [*sentences, "That allows for trying these statistics, but not for how they were chosen."]
    )
