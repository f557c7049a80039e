"""Tests against their null distributions, and spectra against theory."""

import textwrap
from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation

from isw._base.errors import InputError
from isw._base.types import Array
from isw.detection.results import Detection, DetectionGrid
from isw.report.detection import excess_stretches, headline, named_tests
from isw.report.plots import style
from isw.spectra.binnings import Binned
from isw.spectra.power_spectrum import PowerSpectrum
from isw.stats.bootstrap import Bootstrap

WIDEST_LINEAR_RANGE = 10
RIDGE = 0.05
"""Added to the tracers' correlation matrix, so that nearly equal tracers get no huge opposite weights."""


def null_distributions(result: Detection | Bootstrap) -> Figure:
    """Each test's statistic on skies with no ISW effect, and the value observed.

    Parameters
    ----------
    result : Detection or Bootstrap

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=sky.cmb_mask, simulations=50)
    >>> figure = isw.plots.null_distributions(result)
    """
    if isinstance(result, Bootstrap):
        figure, axes = style.panels(1)
        style.draw_histogram(axes[0], result.null, f"{result.null.size:,} resamples")
        name = "Slope over its error" if result.method == "leverage" else "Slope (unit of y over unit of x)"
        _mark_observed(axes[0], name, result.statistic, result.z)
    else:
        tests = named_tests(style.expect(result, Detection))
        figure, axes = style.panels(len(tests), columns=4, height=2.9 if len(tests) <= 4 else 2.4)
        for panel, (name, outcome) in zip(axes, tests, strict=True):
            if outcome.null is None:
                # Δχ² and K6 are not centred on 0.
                values, density = style.gaussian_curve(outcome.error)
                centre = outcome.value - outcome.z * outcome.error
                panel.plot(centre + values, density, color=style.BLUE, label="Null, in closed form")
            else:
                style.draw_histogram(panel, outcome.null, f"{outcome.null.size:,} null skies")
            if "λ" in name:
                panel.axvline(1, color=style.GREY, linestyle=":", label="Predicted")
            _mark_observed(panel, name.lstrip("123 "), outcome.value, outcome.z)
    style.label_rows(axes, "Probability density")
    style.legend_below(figure, axes)
    return figure


def cross_spectrum(result: Detection, *, ax: Axes | None = None) -> Figure:
    """Each tracer's bandpowers with the CMB, times l, with their null errors and the theory.

    Parameters
    ----------
    result : Detection
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=sky.cmb_mask, simulations=50)
    >>> figure = isw.plots.cross_spectrum(result)
    """
    binned = style.expect(result, Detection).cross_spectrum
    if binned is None:
        raise InputError("this result keeps no cross spectrum; plot one that isw.detect returned")
    return _against_theory(result, binned, binned.centres, "ℓ × cross spectrum (µK)", ax)


def signal_by_scale(result: Detection, *, ax: Axes | None = None) -> Figure:
    """The cross spectrum over the theory's in a few wide bins, each with a like share of the signal.

    Parameters
    ----------
    result : Detection
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=sky.cmb_mask, simulations=50)
    >>> figure = isw.plots.signal_by_scale(result)
    """
    binned = style.expect(result, Detection).cross_spectrum
    if binned is None or binned.theory is None:
        raise InputError("this result keeps no cross spectrum with a theory; give isw.detect an n(z)")
    figure, (panel,) = style.panels(1, ax=ax)
    for first, last, value, error in _amplitudes_by_scale(binned):
        panel.hlines(value, first, last + 1, color=style.BLUE, linewidth=0.6)
        centre = np.sqrt(first * (last + 1))
        panel.errorbar(centre, value, error, fmt="o", color=style.BLUE, label="Measured, ± 1σ")
    _mark_amplitudes(panel.axhline)
    panel.set(xlabel="Multipole ℓ", ylabel="Cross spectrum over theory")
    style.log_abscissa(panel)
    style.legend_below(figure, [panel], ax)
    return figure


def tracer_power(result: Detection, *, ax: Axes | None = None) -> Figure:
    """Each tracer's own power against its clustering and noise, with any excess shaded.

    Parameters
    ----------
    result : Detection
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, simulations=0)
    >>> figure = isw.plots.tracer_power(result)
    """
    tracers = [each for each in style.expect(result, Detection).tracers if each.power]
    if not tracers:
        raise InputError("this result keeps no model of its tracers; give isw.detect an n(z) or spectra")
    figure, axes = _panel_each(len(tracers), ax)
    for panel, tracer in zip(axes, tracers, strict=True):
        power = tracer.power
        assert power is not None
        for first, last, *_ in excess_stretches(tracer):
            panel.axvspan(
                first - 0.5,
                last + 0.5,
                color=style.PALE,
                linewidth=0,
                label="Excess, weighted as noise",
            )
        panel.plot(power.centres, power.model, color=style.RED, label="Clustering and noise")
        panel.errorbar(
            power.centres,
            power.measured,
            power.errors,
            fmt="o",
            color=style.BLUE,
            markersize=4,
            label="Measured, ± 1σ",
        )
        panel.set(xlabel="Multipole ℓ", yscale="log")
        panel.yaxis.set_minor_formatter(
            LogFormatterSciNotation(minor_thresholds=(1 if len(axes) <= 4 else 0, 0.4 * (len(axes) <= 4)))
        )
        style.log_abscissa(panel, sparse=len(axes) > 4)
        style.titled(panel, style.literal(tracer.name, 36 if len(axes) <= 4 else 22))
    style.label_rows(axes, "Masked power / sky fraction" if len(axes) <= 4 else "Power")
    style.legend_below(figure, axes, ax)
    return figure


def tracer_amplitudes(result: Detection, *, ax: Axes | None = None) -> Figure:
    """The exact amplitude of each tracer alone and of all together, with total errors.

    Parameters
    ----------
    result : Detection
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate(isw.survey_preset("euclid").split(2), 8, rng=1)
    >>> result = isw.detect(sky.cmb, list(sky.galaxies), sky.spectra, simulations=0)
    >>> figure = isw.plots.tracer_amplitudes(result)
    """
    outcomes = [(each.name, each.exact) for each in style.expect(result, Detection).tracers]
    named = [(name, exact) for name, exact in [*outcomes, ("All", result.exact)] if exact]
    if not named:
        raise InputError("this result has no amplitude; give isw.detect an n(z) or spectra")
    figure, (panel,) = style.panels(1, height=max(2.4, 1.4 + 0.25 * len(named)), ax=ax)
    values, errors = np.transpose([(exact.value, exact.total_error or exact.error) for _, exact in named])
    panel.errorbar(values, range(len(named)), xerr=errors, fmt="o", color=style.BLUE, label="Measured, ± 1σ")
    if len(named) > 1:
        panel.axhspan(len(named) - 1.5, len(named) - 0.5, color=style.PALE, alpha=0.5, linewidth=0)
    _mark_amplitudes(panel.axvline)
    panel.set_yticks(range(len(named)), [style.literal(name, 24) for name, _ in named])
    panel.set(xlabel="Amplitude λ", ylim=(len(named) - 0.5, -0.5))
    style.legend_below(figure, [panel], ax)
    return figure


def correlation_function(result: Detection, *, ax: Axes | None = None) -> Figure:
    """The angular cross-correlation with the theory. It needs ``estimators="correlation_function"``.

    Parameters
    ----------
    result : Detection
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, estimators="correlation_function")
    >>> figure = isw.plots.correlation_function(result)
    """
    return _of_estimator(result, "correlation_function", ax)


def needlets(result: Detection, *, ax: Axes | None = None) -> Figure:
    """The needlet covariance at each scale with the theory. It needs ``estimators="needlets"``.

    Parameters
    ----------
    result : Detection
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, estimators="needlets")
    >>> figure = isw.plots.needlets(result)
    """
    return _of_estimator(result, "needlets", ax)


def grid_significances(result: DetectionGrid, *, ax: Axes | None = None) -> Figure:
    """The exact z, or with no theory the correlation's, for each map and range of multipoles.

    Parameters
    ----------
    result : DetectionGrid
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, ranges=[(2, 8), (2, 16)], simulations=0)
    >>> figure = isw.plots.grid_significances(result)
    """
    rows = style.expect(result, DetectionGrid).detections
    figure, (panel,) = style.panels(1, ax=ax)
    panel.axhspan(-2, 2, color=style.PALE, alpha=0.5, linewidth=0, label="95% of skies with no ISW effect")
    panel.axhline(0, color=style.GREY, linewidth=0.6)
    for index, name in enumerate(result.maps):
        places = np.arange(len(rows)) + 0.5 * ((index + 0.5) / len(result.maps) - 0.5)
        scores = [headline(row[index]).z for row in rows]
        panel.plot(places, scores, linestyle="", label=style.literal(name), **style.point_style(index))
    panel.set_xticks(range(len(rows)), [f"{row[0].lmin}–{row[0].lmax}" for row in rows])
    test = "exact amplitude" if rows[0][0].exact else "correlation"
    panel.set(xlabel="Multipoles ℓ", ylabel=f"z of the {test}", xlim=(-0.5, len(rows) - 0.5))
    style.legend_below(figure, [panel], ax)
    return figure


def bandpowers(result: PowerSpectrum, *, unit: str = "the two maps' units", ax: Axes | None = None) -> Figure:
    """What `power_spectrum` measured, times l(l + 1)/2π. `unit` is that of C_l, such as "µK²".

    Parameters
    ----------
    result : PowerSpectrum
    unit : str
        For the axis's label.
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.power_spectrum(sky.cmb)
    >>> figure = isw.plots.bandpowers(result, unit="µK²")
    """
    ell = style.expect(result, PowerSpectrum).ell
    figure, (panel,) = style.panels(1, ax=ax)
    # The harmonic mean of l(l + 1) over a bin, with which a flat spectrum stays flat.
    scale = result.lower * (result.upper + 1) / (2 * np.pi)
    panel.axhline(0, color=style.PALE, linewidth=1)
    _draw_bins(panel, result, ell, scale * result.values, scale * result.errors)
    panel.set(xlabel="Multipole ℓ", ylabel=f"ℓ(ℓ + 1) C / 2π ({unit})")
    return figure


def _amplitudes_by_scale(binned: Binned) -> Iterator[tuple[int, int, float, float]]:
    """The first and last multipoles of each wide bin, and the amplitude and error fitted within it."""
    # The errors hold the tracers fixed, and so must the template, or the amplitude comes out low.
    template = binned.theory if binned.expected is None else binned.expected
    assert template is not None
    tracers, bins = binned.values.shape
    scale = np.divide(1, binned.errors, out=np.zeros_like(binned.errors), where=binned.errors > 0)
    correlation = (binned.covariance * np.outer(scale, scale)).reshape(tracers, bins, tracers, bins)
    # A bin may have fewer modes than there are tracers, so their correlation is taken over all modes.
    modes = (binned.upper + 1) ** 2 - binned.lower**2
    overlap = np.einsum("ibjb,b->ij", correlation, modes / modes.sum()) + RIDGE * np.eye(tracers)
    weights = scale * np.linalg.solve(overlap, scale * template)
    information = np.sum(weights * template, axis=0)
    count = int(np.clip(information.sum() / 3, 3, 6))
    groups = ((np.cumsum(information) - information / 2) / (information.sum() or 1) * count).astype(int)
    for group in np.unique(groups[information > 0]):
        chosen = groups == group
        linear = (weights * chosen).ravel() / information[chosen].sum()
        error = np.sqrt(linear @ binned.covariance @ linear)
        yield binned.lower[chosen][0], binned.upper[chosen][-1], linear @ binned.values.ravel(), error


def _panel_each(count: int, ax: Axes | None) -> tuple[Figure, list[Axes]]:
    """One for each tracer. They shrink as they grow many."""
    columns = 2 if count <= 4 else 3 if count <= 9 else 4
    return style.panels(count, columns=columns, height=3.6 if count <= 2 else 3.8 - 0.5 * columns, ax=ax)


def _mark_amplitudes(line: Callable[..., object]) -> None:
    line(0, color=style.GREY, linewidth=0.6, label="No ISW effect")
    line(1, color=style.RED, linestyle="--", label="Theory, λ = 1")


def _mark_observed(ax: Axes, name: str, value: float, z: float) -> None:
    ax.axvline(value, color=style.RED, linewidth=2, label="Observed")
    ax.set_xlabel(name)
    ax.set_ylim(bottom=0)
    ax.locator_params(nbins=4)
    style.titled(ax, f"z = {z:z.2f}".replace("-", "−"))


def _of_estimator(result: Detection, name: str, ax: Axes | None) -> Figure:
    if name not in style.expect(result, Detection).estimators:
        raise InputError(f"this detection did not run {name}; give estimators={name!r} (--estimator {name})")
    binned = result.estimators[name].binned
    return _against_theory(result, binned, 1.0, binned.quantity, ax)


def _against_theory(
    result: Detection, binned: Binned, scale: Array | float, label: str, ax: Axes | None
) -> Figure:
    figure, axes = _panel_each(len(binned.values), ax)
    for index, panel in enumerate(axes):
        panel.axhline(0, color=style.PALE, linewidth=1)
        if binned.theory is not None:
            panel.plot(
                binned.centres, scale * binned.theory[index], ".-", color=style.RED, label="Theory, λ = 1"
            )
        _draw_bins(panel, binned, binned.centres, scale * binned.values[index], scale * binned.errors[index])
        panel.set_xlabel(binned.axis)
        _tame_ordinate(panel, scale * binned.errors[index])
        style.log_abscissa(panel, sparse=len(axes) > 4)
        # A bin that starts at zero separation would stretch the axis without end.
        panel.set_xlim(0.85 * max(binned.lower[0], binned.centres[0] / 2), 1.1 * binned.upper[-1])
        style.titled(
            panel, f"CMB × {style.literal(result.tracers[index].name, 36 if len(axes) <= 4 else 16)}"
        )
    style.label_rows(axes, label if len(axes) <= 9 else textwrap.fill(label, 18))
    style.legend_below(figure, axes, ax)
    return figure


def _tame_ordinate(ax: Axes, errors: Array) -> None:
    """A few huge errors, as at the lowest multipoles of a dirty map, would flatten all the other points."""
    errors = errors[errors > 0]
    if errors.size and errors.max() > WIDEST_LINEAR_RANGE * (typical := np.median(errors)):
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)))
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))


def _draw_bins(ax: Axes, bins: Binned | PowerSpectrum, centres: Array, values: Array, errors: Array) -> None:
    ax.hlines(values, bins.lower, bins.upper, color=style.BLUE, linewidth=0.6, alpha=0.6)
    ax.errorbar(centres, values, errors, fmt="o", color=style.BLUE, markersize=4, label="Measured, ± 1σ")
