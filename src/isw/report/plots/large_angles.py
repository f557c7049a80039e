"""Figures of the large-angle anomalies. Each sets what was observed against its own null skies."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from isw._base.arguments import one_of
from isw._base.errors import InputError
from isw.anomalies.results import LargeAngles, LargeAngleTreatment
from isw.report.plots import sphere, style
from isw.report.plots.sky import sky_map
from isw.report.treatments import percent
from isw.sky.frames import unit_vectors

LOGARITHMIC = ("correlation", "cut_correlation", "parity_scan", "modulation_scan")
"""Statistics whose null spans decades."""
SCANNED = {"parity": "Parity, R", "modulation": "Dipole modulation"}


def observed_over_null(panel: Axes, result: LargeAngles, key: str) -> None:
    """One statistic's observed value, over the null skies that give its p-value."""
    having = [
        (index, name, each)
        for index, (name, each) in enumerate(result.treatments.items())
        if key in each.null
    ]
    ends = np.array(
        [[each.observed[key], *np.quantile(each.null[key], [5e-4, 0.9995])] for *_, each in having]
    )
    low, high = ends.min(), ends.max()
    logarithmic, count = key in LOGARITHMIC and low > 0, int(np.clip(result.simulations**0.5 / 2, 6, 36))
    edges = (np.geomspace if logarithmic else np.linspace)(
        low, max(high, low + 1e-6 * (abs(low) or 1)), count
    )
    for index, name, each in having:
        line, shares = style.line_style(index), np.histogram(each.null[key], edges)[0] / result.simulations
        panel.stairs(shares, edges, fill=True, color=style.PALE, label="Null skies", zorder=0)
        if len(having) > 1:
            panel.stairs(shares, edges, linewidth=0.6, **line)
        panel.axvline(each.observed[key], label=style.literal(name), linewidth=1.8, **line)
    panel.set(xlabel=style.literal(each.statistics[key].label, 32), yticks=[])
    panel.set_title(_listed([each.pvalues[key] for *_, each in having]), fontsize="small")
    if logarithmic:
        panel.set_xscale("log")
    else:
        panel.locator_params("x", nbins=4)


def angular_correlation(
    result: LargeAngles, treatment: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """C(θ) over the observed pairs of pixels, with the 68% and 95% bands of the null skies.

    Parameters
    ----------
    result : LargeAngles
    treatment : str, optional
        By default each has a panel.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.large_angle_anomalies(sky.cmb, sky.cmb_mask, simulations=100, rng=1)
    >>> figure = isw.plots.angular_correlation(result)
    """
    treatments = _treatments(result, treatment)
    figure, axes = style.panels(len(treatments), columns=2, ax=ax)
    for panel, (name, each) in zip(axes, treatments.items(), strict=True):
        curve = each.curves["correlation"]
        angles, bands = curve.points, curve.quantiles
        panel.fill_between(
            angles, bands[0], bands[4], color=style.PALE, alpha=0.5, lw=0, label="95% of null skies"
        )
        panel.fill_between(angles, bands[1], bands[3], color=style.PALE, lw=0, label="68%")
        panel.plot(angles, bands[2], color=style.GREY, linestyle=":", label="Their median")
        panel.plot(angles, curve.observed, color=style.BLUE, label="Observed")
        panel.axhline(0, color=style.GREY, linewidth=0.6)
        # The peak at θ = 0 would flatten the rest.
        low, high = np.quantile(np.c_[bands.T, curve.observed][angles >= 8], [0, 1])
        panel.set(
            xlabel="θ (degrees)",
            xlim=(0, 180),
            xticks=range(0, 181, 30),
            ylim=(low - 0.05 * (high - low), high),
        )
        style.titled(panel, style.literal(name))
    style.label_rows(axes, "C(θ) (µK²)")
    style.legend_below(figure, axes, ax)
    return figure


def lmax_scans(result: LargeAngles, statistic: str | None = None, *, ax: Axes | None = None) -> Figure:
    """The p-value against the last multipole. Each title gives the one p-value that allows for the scan.

    Parameters
    ----------
    result : LargeAngles
    statistic : {"parity", "modulation"}, optional
        By default each has a panel.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.large_angle_anomalies(sky.cmb, sky.cmb_mask, simulations=100, rng=1)
    >>> figure = isw.plots.lmax_scans(result)
    """
    treatments = _treatments(result)
    if not result.choices.scan:
        raise InputError("this result has no scan over lmax; leave scan=() out of its choices")
    chosen = list(SCANNED) if statistic is None else [one_of("statistic", statistic, SCANNED)]
    figure, axes = style.panels(len(chosen), ax=ax)
    for panel, key in zip(axes, chosen, strict=True):
        for index, (name, each) in enumerate(treatments.items()):
            curve = each.curves[key]
            panel.plot(
                curve.points, curve.pvalues, marker=".", label=style.literal(name), **style.line_style(index)
            )
        floor = 1 / (1 + result.simulations)
        panel.axhline(floor, color=style.GREY, linestyle=":", label="Least that the null skies resolve")
        panel.set(xlabel="Last multipole, ℓmax", yscale="log", ylim=(0.7 * floor, 1.1))
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
        overall = _listed([each.pvalues[f"{key}_scan"] for each in treatments.values()])
        style.titled(panel, f"{SCANNED[key]}\nFor the whole scan, {overall}")
    style.label_rows(axes, "p at that ℓmax alone")
    style.legend_below(figure, axes, ax)
    return figure


def local_variance(result: LargeAngles, treatment: str | None = None, *, ax: Axes | None = None) -> Figure:
    """The map of the variance within discs, with its dipole's axis, the modulation's and the cold spot.

    Parameters
    ----------
    result : LargeAngles
    treatment : str, optional
        By default each has a panel.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.large_angle_anomalies(sky.cmb, sky.cmb_mask, simulations=100, rng=1)
    >>> figure = isw.plots.local_variance(result)
    """
    treatments = _treatments(result, treatment)
    figure, axes = style.panels(len(treatments), columns=2, height=2.7 if len(treatments) > 1 else 3.6, ax=ax)
    marks = {
        "asymmetry": ("Axis of A_LV", "o"),
        "modulation": ("Axis of the modulation", "s"),
        "cold_spot": ("Cold spot", "v"),
    }
    for panel, (name, each) in zip(axes, treatments.items(), strict=True):
        assert each.local_variance is not None
        excess, unit = (
            np.where(each.local_variance > 0, each.local_variance - 1, np.nan),
            "Variance / isotropic − 1",
        )
        sky_map(excess, title=style.literal(name), unit=unit, limits=(-1, 1), ax=panel)
        for key, place in each.directions.items():
            label, marker = marks[key]
            panel.plot(*sphere.project(unit_vectors(*place)), marker, color="black", mfc="white", label=label)
    style.legend_below(figure, axes, ax)
    return figure


def _treatments(result: LargeAngles, name: str | None = None) -> dict[str, LargeAngleTreatment]:
    treatments = style.expect(result, LargeAngles).treatments
    if not all(each.null for each in treatments.values()):
        raise InputError("this result was saved without its null skies; run large_angle_anomalies again")
    return treatments if name is None else {name: treatments[one_of("treatment", name, treatments)]}


def _listed(pvalues: Sequence[float]) -> str:
    """In the legend's order, or their range if they are many."""
    if len(pvalues) > 3:
        return f"p = {percent(min(pvalues))} to {percent(max(pvalues))}"
    return f"p = {', '.join(map(percent, pvalues))}"
