"""Figures of a fit and of a forecast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from isw._base.arguments import one_of
from isw._base.errors import InputError
from isw._base.types import Array
from isw.inference.forecast import Forecast
from isw.inference.parameters import latex
from isw.inference.results import Fit, FittedSpectrum
from isw.report.plots import style

MOST_PARAMETERS = 6
MOST_SPECTRA = 32
_CELLS = 100
_SHADES = ("#B5D7EC", "#4E9FCE")


def contours(result: Fit, names: str | Sequence[str] | None = None) -> Figure:
    """Each parameter's posterior, and each pair's 68% and 95% regions.

    Parameters
    ----------
    result : Fit
    names : str or sequence of str, optional
        By default, the first six of those that were asked for, or of the nuisance parameters if none was.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> bands = isw.bandpowers(sky.cmb, sky.galaxies, nz=isw.survey_preset("euclid").nz)
    >>> result = isw.fit(bands, ["A"], rng=1)
    >>> figure = isw.plots.contours(result, ["A", "bias_galaxies"])
    """
    chain = style.expect(result, Fit).chain
    usual = list(result.parameters or chain)[:MOST_PARAMETERS]
    shown = [one_of("names", name, chain) for name in style.listed(names)] or usual
    side = min(style.WIDTH, 2.2 + 2 * len(shown))
    figure = style.NotebookFigure((max(side, 6), side), layout=ConstrainedLayoutEngine())
    grid = figure.add_gridspec(len(shown), len(shown))
    grids = {name: _edges(chain[name], result.priors[name].limits) for name in shown}
    for row, name in enumerate(shown):
        for column, other in enumerate(shown[: row + 1]):
            ax = figure.add_subplot(grid[row, column])
            if row == column:
                _draw_marginal(ax, result, name, grids[name])
            else:
                _draw_regions(ax, result, (other, name), (grids[other], grids[name]))
            ax.set(xlim=grids[other][[0, -1]], xlabel=f"${latex(other)}$")
            ax.xaxis.set_major_locator(MaxNLocator(4 if len(shown) > 2 else 6, prune="both"))
            ax.spines[["top", "right"]].set_visible(False)
            ax.xaxis.label.set_visible(row == len(shown) - 1)
            ax.yaxis.label.set_visible(column == 0)
            ax.tick_params(labelbottom=row == len(shown) - 1, labelleft=column == 0 and row > 0)
    style.legend_below(figure, figure.axes)
    return figure


def best_fit(result: Fit, *, temperature: bool | None = None) -> Figure:
    """The bandpowers with the best fit over them, one spectrum to a panel.

    Parameters
    ----------
    result : Fit
    temperature : bool, optional
        True shows only the spectra with the CMB's temperature, and False only the others. Of more than 32,
        those that are measured best are shown.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> bands = isw.bandpowers(sky.cmb, sky.galaxies, nz=isw.survey_preset("euclid").nz)
    >>> result = isw.fit(bands, ["A"], rng=1)
    >>> figure = isw.plots.best_fit(result)
    """
    spectra = [
        each for each in style.expect(result, Fit).spectra if temperature in (None, each.with_temperature)
    ]
    if not spectra:
        raise InputError(f"this fit has no spectrum {'with' if temperature else 'without'} the temperature")
    strongest = np.argsort([-np.linalg.norm(each.model / each.errors[each.used]) for each in spectra])
    spectra = [spectra[index] for index in sorted(strongest[:MOST_SPECTRA])]
    many = len(spectra) > 6
    figure, axes = style.panels(len(spectra), columns=4 if many else 3, height=2.1 if many else 3.2)
    for ax, spectrum in zip(axes, spectra, strict=True):
        _draw_spectrum(ax, spectrum)
    style.label_rows(axes, "ℓ(ℓ + 1) C$_ℓ$ / 2π" + " (µK)" * bool(temperature))
    style.legend_below(figure, axes)
    return figure


def _draw_spectrum(ax: Axes, spectrum: FittedSpectrum) -> None:
    ell, used = spectrum.ell, spectrum.used
    scale = ell * (ell + 1) / (2 * np.pi)
    values, errors = scale * spectrum.values, scale * spectrum.errors
    points: dict[str, Any] = {
        "linestyle": "none",
        "marker": "o",
        "markersize": 3.5 if len(ell) < 30 else 2,
        "linewidth": 0.9,
    }
    ax.axhline(0, color=style.PALE, linewidth=1, zorder=0)
    if used.any():
        ax.errorbar(ell[used], values[used], errors[used], color=style.BLUE, label="Measured", **points)
        marker = "_" if used.sum() == 1 else ""
        ax.plot(
            ell[used],
            scale[used] * spectrum.model,
            color=style.RED,
            marker=marker,
            label="Best fit",
            zorder=3,
        )
        # A band with excess power may be a thousand times too high.
        ax.set_ylim(ax.get_ylim())
    if not used.all():
        left = ~used
        ax.errorbar(
            ell[left], values[left], errors[left], color="#999999", mfc="white", label="Left out", **points
        )
    if ell.max() > 5 * ell.min():
        style.log_abscissa(ax)
    if ell.max() > 100 * ell.min():
        ax.xaxis.get_major_locator().set_params(subs=(1,))  # type: ignore[call-arg]
    ax.ticklabel_format(axis="y", scilimits=(-2, 3), useMathText=True)
    ax.set_title(style.literal(" × ".join(spectrum.names), 30), fontsize="medium", loc="right")
    ax.set_xlabel("Multipole ℓ")


def _draw_marginal(ax: Axes, result: Fit, name: str, edges: Array) -> None:
    centres, density = _centres(edges), _density(result, [name], [edges])
    intervals = {"95%": result.interval95[name], "68%": result.interval[name]}
    for (label, limits), shade in zip(intervals.items(), _SHADES, strict=True):
        inside = np.linspace(*limits, _CELLS)
        ax.fill_between(inside, np.interp(inside, centres, density), color=shade, linewidth=0, label=label)
    ax.plot(centres, density, color=style.BLUE)
    ax.axvline(result.best[name], color=style.RED, linewidth=1, label="Best fit", clip_on=False)
    for limit in set(result.priors[name].limits) & set(edges[[0, -1]]):
        ax.axvline(limit, color=style.GREY, linestyle="--", label="Limit of the prior", clip_on=False)
    ax.set(ylim=0, yticks=[], ylabel="Posterior")


def _draw_regions(ax: Axes, result: Fit, names: tuple[str, str], edges: tuple[Array, Array]) -> None:
    density = _density(result, names, edges)
    falling = np.sort(density, axis=None)[::-1]
    levels = falling[np.searchsorted(np.cumsum(falling), np.array([0.954, 0.683]) * falling.sum())]
    ax.contourf(*map(_centres, edges), density.T, [*levels, 2 * falling[0]], colors=_SHADES)
    ax.plot(*(result.best[name] for name in names), "+", color=style.RED, markersize=9, clip_on=False)
    ax.set(ylim=edges[1][[0, -1]], ylabel=f"${latex(names[1])}$")


def _edges(values: Array, limits: tuple[float, float]) -> Array:
    low, high = np.quantile(values, [0.002, 0.998])
    margin = 0.15 * (high - low)
    return np.linspace(max(low - margin, limits[0]), min(high + margin, limits[1]), _CELLS + 1)


def _centres(edges: Array) -> Array:
    """Stretched by half a cell, so that a curve reaches the prior's limits."""
    return np.linspace(edges[0], edges[-1], len(edges) - 1)


def _density(result: Fit, names: Sequence[str], edges: Sequence[Array]) -> Array:
    """A histogram smoothed along the samples' own tilt, so that a thin degeneracy stays thin."""
    from scipy.signal import fftconvolve

    columns = [result.chain[name] for name in names]
    cells = np.array(
        [(column - each[0]) / (each[1] - each[0]) for column, each in zip(columns, edges, strict=True)]
    )
    width = min(len(cells[0]), result.convergence.effective_samples) ** (
        -1 / (len(cells) + 4)
    )  # Scott's rule.
    covariance = np.atleast_2d(np.cov(cells)) * width**2 + 0.3 * np.eye(len(cells))
    offsets = np.moveaxis(np.indices([_CELLS // 2 + 1] * len(cells)) - _CELLS // 4, 0, -1)
    kernel = np.exp(-np.vecdot(offsets @ np.linalg.inv(covariance), offsets) / 2)
    counts = np.histogramdd(np.transpose(columns), list(edges))[0]
    # Dividing by the kernel's share inside the frame keeps the height at a prior's limit.
    return fftconvolve(counts, kernel, "same") / fftconvolve(np.ones_like(counts), kernel, "same")


def build_up(result: Forecast, *, ax: Axes | None = None) -> Figure:
    """The signal-to-noise ratio up to each multipole, for each tracer alone and for all together.

    Parameters
    ----------
    result : Forecast
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.forecast("euclid", lmax=50)
    >>> figure = isw.plots.build_up(result)
    """
    tracers = style.expect(result, Forecast).tracers
    figure, (panel,) = style.panels(1, height=4, ax=ax)
    marker = "o" if result.ell.size == 1 else ""
    for index, tracer in enumerate(tracers):
        label = style.literal(tracer.name)
        panel.plot(result.ell, tracer.cumulative, marker=marker, label=label, **style.line_style(index))
    if len(tracers) > 1:
        panel.plot(
            result.ell, result.cumulative, marker=marker, color="black", linewidth=2.2, label="Together"
        )
    if result.ceiling:
        panel.axhline(
            result.ceiling, color=style.GREY, linewidth=1, dashes=(8, 4), label="A perfect tracer, in all"
        )
    panel.set(xlabel="Highest multipole ℓ", ylabel="Signal-to-noise ratio")
    panel.set_ylim(bottom=0)
    style.log_abscissa(panel)
    style.legend_below(figure, [panel], ax)
    return figure
