"""The low multipoles and the large-angle anomalies, with one column for each treatment of the sky."""

import math
from collections.abc import Callable

import numpy as np

from isw.anomalies.alignment import pole_vector
from isw.anomalies.comparison import Comparison, Evidence, distribution
from isw.anomalies.over_posteriors import ALIGNED
from isw.anomalies.results import Anomalies, LargeAngles, LargeAngleTreatment
from isw.anomalies.statistics import LARGE_ANGLES
from isw.multipoles.posterior import misfit_sign
from isw.report.content import Cell, Report, Table, number
from isw.report.treatments import assumptions, cells, direction, doubts, percent, shared, side_by_side, spread
from isw.sky.frames import unit_vectors

MOST_WIDE_TREATMENTS = 2
"""With more, the nulls get a table of their own."""
SURVIVES = 0.95
"""An anomaly survives if this much of the posterior lies in the isotropic skies' most extreme 5%."""


def describe_multipoles(result: Anomalies) -> Report:
    tables = [_values(result), _probabilities(result), _low_power(result), _regions(result), _fit(result)]
    wider = describe_large_angles(result.large_angles) if result.large_angles else Report("", "", [])
    verdicts = [
        _verdict(result),
        *([_large_angle_verdict(result.large_angles)] if result.large_angles else []),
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


def describe_large_angles(result: LargeAngles) -> Report:
    return Report(
        title=f"Large-angle anomalies: {result.simulations:,} null skies, seed {result.seed}",
        verdict=" ".join([*doubts(result), _large_angle_verdict(result)]),
        tables=[*_tests(result), _where(result), _whole_sky(result)],
        assumptions=assumptions(result),
    )


def _tests(result: LargeAngles) -> list[Table]:
    def rows(*columns: Callable[[LargeAngleTreatment, str], str]) -> list[list[str]]:
        return [
            [
                shared(cells(items, lambda item: f"{item.label}, {item.tail}er")),
                *(
                    column(each, name) if name in each.pvalues else ""
                    for each in result.treatments.values()
                    for column in columns
                ),
            ]
            for name, items in side_by_side(result, lambda treatment: treatment.statistics).items()
        ]

    def pvalue(treatment: LargeAngleTreatment, name: str) -> str:
        return _counted(treatment.pvalues[name], result)

    wide = len(result.treatments) <= MOST_WIDE_TREATMENTS
    titles, columns = (["Null skies", "p"], [_value, _null, pvalue]) if wide else (["p"], [_value, pvalue])
    header = [title for name in result.treatments for title in (name, *titles)]
    joint = [
        cell for each in result.treatments.values() for cell in (*[""] * len(titles), _joint(each, result))
    ]
    null = "They were masked and filled like the map, and are given as a median and a 68% interval."
    notes = [
        f"p is the share of the null skies that are as extreme as the value beside it. {null}",
        _legend(result),
    ]
    names = [f"{name} {title}".strip() for name in result.treatments for title in ("", *titles)]
    body = [*rows(*columns), ["Any of these", *joint]]
    tests = Table("Large angles", ["Statistic", *header], body, notes, columns=["Statistic", *names])
    return (
        [tests]
        if wide
        else [tests, Table("Their null skies", ["Statistic", *result.treatments], rows(_null))]
    )


def _value(treatment: LargeAngleTreatment, name: str) -> str:
    return _number(treatment.statistics[name].at_mean)


def _number(value: float) -> str:
    return number(value, ".0f" if 100 <= abs(value) < 1e7 else "#.3g")


def _uncertain(item: Comparison | None) -> bool:
    """A full sky, or a statistic of the observed sky alone, leaves nothing to realise."""
    return item is not None and item.posterior.deviation > 0.01 * item.isotropic.deviation


def _null(treatment: LargeAngleTreatment, name: str) -> str:
    return spread(distribution(np.sort(treatment.null[name]))) if treatment.null else Cell("not kept")


def _legend(result: LargeAngles) -> str:
    choices = result.choices
    return (
        f"To l = {result.lmax}, with the beam {'removed' if choices.remove_beam else 'left in'}. "
        f"S integrates C(θ)² beyond {choices.correlation_degrees:g}°. R is the even multipoles' power over "
        "the odd ones', σ² the variance at 640′, and t the octopole's share in one plane. A_LV is the "
        f"relative dipole of the variance in {choices.disc_degrees:g}° discs. D is a multipole's power; d, "
        "A, S_QO and I compare the quadrupole with the octopole, and B compares each with the pole."
    )


def _where(result: LargeAngles) -> Table:
    treatments = result.treatments.values()
    rows = [["Axis of A_LV", *(direction(each.asymmetry_axis) for each in treatments)]]
    for name, label in (("modulation", "Axis of the modulation"), ("cold_spot", "Centre of the cold spot")):
        places = [each.directions.get(name) for each in treatments]
        rows.append([label, *cells(places, lambda place: direction(unit_vectors(*place)))])
    rows.append(
        [
            "Scale of the cold spot",
            *cells([each.spot_arcmin for each in treatments], lambda scale: Cell(f"{scale:g}′", scale)),
        ]
    )
    for name, label in (("parity", "R"), ("modulation", "the modulation")):
        curves = [each.curves.get(name) for each in treatments]
        rows.append(
            [
                f"Rarest lmax of {label}",
                *cells(curves, lambda each: number(each.points[each.pvalues.argmin()])),
            ]
        )
    rows.append(["Sky observed", *(percent(each.sky_fraction) for each in treatments)])
    note = "Directions are Galactic (l, b). The axes point towards the greater power."
    return Table("Where", ["", *result.treatments], [row for row in rows if any(row[1:])], [note])


def _whole_sky(result: LargeAngles) -> Table:
    rows = [
        [
            shared(cells(items, lambda item: f"Whole-sky {item.label}")),
            *cells(items, lambda item: spread(item.posterior) if _uncertain(item) else _number(item.at_mean)),
            next(spread(item.isotropic) for item in items if item),
        ]
        for name, items in side_by_side(result, lambda treatment: treatment.statistics).items()
        if name in LARGE_ANGLES and any(map(_uncertain, items))
    ]
    note = (
        f"The median and 68% interval of {result.realisations:,} constrained realisations, which say what "
        "the gaps may hide. The p-values above do not belong to these. The isotropic skies are those of the "
        "first treatment."
    )
    return Table("The whole sky", ["Statistic", *result.treatments, "Whole isotropic skies"], rows, [note])


def _counted(pvalue: float, result: LargeAngles, rarest: float | None = None) -> Cell:
    """It is a limit if no null sky went as far as the `rarest` statistic."""
    unresolved = bool((rarest or pvalue) * (1 + result.simulations) < 1.5)
    return Cell("≤ " * unresolved + percent(pvalue), pvalue, upper_limit=unresolved)


def _joint(treatment: LargeAngleTreatment, result: LargeAngles) -> Cell:
    return _counted(treatment.joint_pvalue, result, min(treatment.pvalues.values()))


def _large_angle_verdict(result: LargeAngles) -> str:
    sentences = []
    for name, treatment in result.treatments.items():
        rarest = min(treatment.pvalues, key=treatment.pvalues.__getitem__)
        label = treatment.statistics[rarest].label.partition(" (")[0]
        sentences.append(
            f"{name[:1].upper()}{name[1:]}: the rarest of {len(treatment.pvalues)} calibrated tests is "
            f"{label} "
            f"({_counted(treatment.pvalues[rarest], result)}), and the joint p-value is "
            f"{_joint(treatment, result)}."
        )
    return " ".join(
        [*sentences, "That allows for trying these statistics, but not for how they were chosen."]
    )
