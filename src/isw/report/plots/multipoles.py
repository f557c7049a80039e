"""Figures of the lowest multipoles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isw._base.arguments import one_of
from isw._base.errors import InputError
from isw._base.types import Array
from isw.anomalies.comparison import Distribution
from isw.anomalies.results import Anomalies, LargeAngles, LargeAngleTreatment, Treatment
from isw.multipoles.chain import Chain
from isw.multipoles.posterior import Posterior
from isw.report.plots import sphere, style
from isw.report.plots.large_angles import LOGARITHMIC, observed_over_null
from isw.sky.frames import frame_rotation, unit_vectors
from isw.sky.kinetic import DIPOLE_DIRECTION


def posteriors(
    result: Anomalies | LargeAngles,
    statistics: str | Sequence[str] | None = None,
    *,
    whole_sky: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Each statistic under each treatment, over its own null distribution.

    `Anomalies` shows posteriors, and `LargeAngles` the observed values that its p-values test.

    Parameters
    ----------
    result : Anomalies or LargeAngles
    statistics : names such as "power2" or "axes", optional
        By default all of them.
    whole_sky : bool
        For `LargeAngles`, show the constrained realisations over whole isotropic skies instead.
    ax : matplotlib.axes.Axes, optional
        For one statistic.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.multipole_anomalies(isw.multipole_posterior(sky.cmb), samples=1000, rng=1)
    >>> figure = isw.plots.posteriors(result, ["power2", "axes"])
    """
    treatments: Mapping[str, Treatment | LargeAngleTreatment] = (
        result if isinstance(result, LargeAngles) else style.expect(result, Anomalies)
    ).treatments
    known = dict.fromkeys(key for treatment in treatments.values() for key in treatment.statistics)
    chosen = [one_of("statistics", key, known) for key in style.listed(statistics) or known]
    figure, axes = style.panels(len(chosen), columns=4, height=2.1 if len(chosen) > 4 else 3.2, ax=ax)
    if (
        isinstance(result, LargeAngles)
        and not whole_sky
        and all(each.null for each in result.treatments.values())
    ):
        for panel, key in zip(axes, chosen, strict=True):
            observed_over_null(panel, result, key)
        style.label_rows(axes, "Null skies in a bin")
        style.legend_below(figure, axes, ax)
        return figure
    skies, draws = (
        (result.simulations, result.realisations) if isinstance(result, LargeAngles) else [result.samples] * 2
    )
    for panel, key in zip(axes, chosen, strict=True):
        reach = -np.inf
        for index, (name, treatment) in enumerate(treatments.items()):
            if (item := treatment.statistics.get(key)) is None:
                continue
            # Opaque, so that treatments with the same isotropic skies show them once.
            panel.fill_between(
                *_outline(item.isotropic, skies), color=style.PALE, linewidth=0, label="Isotropic skies"
            )
            panel.plot(*_outline(item.posterior, draws), label=style.literal(name), **style.line_style(index))
            panel.set_xlabel(style.literal(item.label, 30))
            low, *_, high = item.isotropic.quantiles
            reach = max(reach, item.posterior.edges[-1], high + 0.4 * (high - low))
        # A long thin tail would squeeze the rest against the axis.
        left, right = panel.get_xlim()
        if reach < right:
            panel.set_xlim(panel.dataLim.x0 - 0.05 * (reach - left), reach)
        panel.set(ylim=(0, 1.05), yticks=[])
        panel.locator_params("x", nbins=4)
        if isinstance(result, LargeAngles) and key in LOGARITHMIC and panel.dataLim.x0 > 0:
            panel.set(xscale="log", xlim=(0.8 * panel.dataLim.x0, None))
    style.label_rows(axes, "Density / peak")
    style.legend_below(figure, axes, ax)
    return figure


def multipole_vectors(
    result: Anomalies,
    treatment: str | None = None,
    *,
    ells: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Multipole vectors and angular-momentum axes at the posterior mean, with the ecliptic and the dipole.

    None of them has a sign, so each appears twice.

    Parameters
    ----------
    result : Anomalies
    treatment : str, optional
        By default each has a panel.
    ells : list of int, optional
        By default the lowest two that were fitted.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.multipole_anomalies(isw.multipole_posterior(sky.cmb), samples=1000, rng=1)
    >>> figure = isw.plots.multipole_vectors(result)
    """
    treatments = style.expect(result, Anomalies).treatments
    names = list(treatments) if treatment is None else [one_of("treatment", treatment, treatments)]
    figure, axes = style.panels(len(names), columns=2, height=2.9 if names[1:] else 4.2, ax=ax)
    for panel, name in zip(axes, names, strict=True):
        multipoles = treatments[name].multipoles
        _draw_landmarks(panel, result.pole)
        for index, ell in enumerate(list(multipoles)[:2] if ells is None else ells):
            if ell not in multipoles:
                raise InputError(f"ells has {ell!r}, which was not fitted; use some of {list(multipoles)}")
            points = style.point_style(index)
            _mark(panel, multipoles[ell].vectors, f"ℓ = {ell} vectors", **points)
            hollow = {"fillstyle": "none", "markersize": 11, "markeredgewidth": 1.6}
            _mark(panel, multipoles[ell].axis, f"ℓ = {ell} axis", **points, **hollow)
        style.titled(panel, style.literal(name))
    style.legend_below(figure, axes, ax)
    return figure


def fitted_modes(result: Posterior | Chain) -> Figure:
    if isinstance(result, Chain):
        means, errors = result.samples.mean(axis=0), result.samples.std(axis=0)
    else:
        means, errors = result.mean, np.sqrt(np.diag(result.covariance))
    figure, (panel,) = style.panels(1)
    panel.axhline(0, color=style.GREY, linewidth=0.6)
    panel.errorbar(range(len(means)), means, errors, linestyle="", **style.point_style(0))
    named = range(0, len(means), len(means) // 24 + 1)
    panel.set_xticks(named, [result.names[index] for index in named], rotation=60)
    panel.set(xlabel="Galactic real mode", ylabel="Amplitude (µK)")
    return figure


def _outline(sample: Distribution, count: int) -> tuple[Array, Array]:
    """The histogram as a line with a peak of 1, which shows even if the sample is very narrow."""
    merged = 1 if count >= 50_000 else 2 if count >= 5000 else 5
    edges, density = sample.edges[::merged], sample.density.reshape(-1, merged).sum(axis=1)
    return np.r_[edges[0], (edges[:-1] + edges[1:]) / 2, edges[-1]], np.r_[0, density / density.max(), 0]


def _draw_landmarks(ax: Axes, pole: Array) -> None:
    sphere.draw_frame(ax, "galactic")
    sphere.draw_grid(ax)
    rotation = frame_rotation("ecliptic", "galactic")
    ecliptic = unit_vectors(np.linspace(0, 360, 721), 0.0) @ rotation.T
    sphere.draw_curve(ax, ecliptic, color="black", linewidth=1, linestyle="--", label="Ecliptic")
    _mark(ax, rotation[:, 2], "Ecliptic poles", color="black", marker="+", markersize=9)
    _mark(ax, unit_vectors(*DIPOLE_DIRECTION), "CMB dipole", color="black", marker="x")
    if not np.allclose(pole, rotation[:, 2]):
        _mark(ax, pole, "Pole of B", color="black", marker="*", markersize=9)


def _mark(ax: Axes, vectors: Array, label: str, **points: Any) -> None:
    ax.plot(
        *sphere.project(np.vstack([vectors, -vectors])), linestyle="", label=label, clip_on=False, **points
    )
