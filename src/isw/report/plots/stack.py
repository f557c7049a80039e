"""A stack: its values by radius, its profile and its image."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from isw._base.errors import InputError
from isw._base.types import Array
from isw.report.plots import style
from isw.report.stacking import FILTERS
from isw.stacking.results import Stack


def stack_by_radius(result: Stack, *, ax: Axes | None = None) -> Figure:
    """The filter's value at each radius, in the bands of an unrelated CMB.

    Parameters
    ----------
    result : Stack
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.stack(isw.simulate("euclid", 8, rng=1).cmb, ([20], [45]), radii=[15, 20], rng=1)
    >>> len(isw.plots.stack_by_radius(result).axes)
    1
    """
    order = np.argsort(style.expect(result, Stack).radii)
    expected = None if result.expected is None else result.expected[order]
    figure, own = _in_bands(result.radii[order], result.values[order], result.errors[order], expected, ax)
    own.set(xlabel=f"Radius {_unit(result)}", ylabel=f"{FILTERS[result.filter].capitalize()} (µK)")
    return figure


def stack_profile(result: Stack, *, relative: bool = True, ax: Axes | None = None) -> Figure:
    """The mean temperature against distance from the centres, in the bands of an unrelated CMB.

    Parameters
    ----------
    result : Stack
    relative : bool
        Subtract the outermost ring. Otherwise the level that all the rings share dominates the bands.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.stack(isw.simulate("euclid", 8, rng=1).cmb, ([20], [45]), radii=[15, 20], rng=1)
    >>> isw.plots.stack_profile(result, relative=False).axes[0].get_ylabel()
    'Mean temperature (µK)'
    """
    profile = style.expect(result, Stack).profile
    label = "Mean temperature (µK)"
    if relative and len(profile.values) > 1:
        profile, label = profile.relative(), "Mean less the outermost ring (µK)"
    middles = (profile.edges[1:] + profile.edges[:-1]) / 2
    figure, own = _in_bands(middles, profile.values, profile.errors, profile.expected, ax)
    own.set(xlabel=f"Distance {_unit(result)}", ylabel=label, xlim=(0, profile.edges[-1]))
    return figure


def stack_image(result: Stack, *, ax: Axes | None = None) -> Figure:
    """The mean patch of sky about the objects, less its own mean, with north up and east to the left.

    Parameters
    ----------
    result : Stack
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.stack(isw.simulate("euclid", 8, rng=1).cmb, ([20], [45]), radii=[15, 20], rng=1)
    >>> len(isw.plots.stack_image(result).axes[0].images)
    1
    """
    if (image := style.expect(result, Stack).image) is None:
        raise InputError("a long stack of maps has no images; call isw.stack on the one map that you want")
    figure, (own,) = style.panels(1, height=4.6, ax=ax)
    edge = result.profile.edges[-1] * len(image) / (len(image) - 1)
    image = image - (np.nanmean(image) if np.isfinite(image).any() else 0)
    limit = np.abs(image).max(where=np.isfinite(image), initial=1e-30)
    extent = -edge, edge, -edge, edge
    shown = own.imshow(image, "RdBu_r", vmin=-limit, vmax=limit, origin="lower", extent=extent)
    for radius, dashes in zip([1, 2**0.5][: 1 + (result.filter == "top_hat")], style.DASHES, strict=False):
        own.add_patch(Circle((0, 0), radius * result.best_radius, fill=False, linestyle=dashes))
    own.set(xlabel=f"East {_unit(result)}", ylabel=f"North {_unit(result)}", xlim=(edge, -edge))
    figure.colorbar(shown, ax=own, label="Temperature less its mean (µK)")
    return figure


def _unit(result: Stack) -> str:
    return "(object radii)" if result.scaled else "(degrees)"


def _in_bands(
    x: Array, values: Array, errors: Array, expected: Array | None, ax: Axes | None
) -> tuple[Figure, Axes]:
    figure, (own,) = style.panels(1, ax=ax)
    # A band needs some width to show, even at a single radius.
    across = x if len(x) > 1 else x * [0.9, 1.1]
    for sigmas, alpha in (2, 0.45), (1, 1):
        label = f"Unrelated CMB, ±{sigmas}σ"
        own.fill_between(
            across, -sigmas * errors, sigmas * errors, color=style.PALE, alpha=alpha, lw=0, label=label
        )
    own.axhline(0, color=style.GREY, linewidth=0.6)
    if expected is not None:
        own.plot(x, expected, marker=".", label="ΛCDM, from the tracers", **style.line_style(1))
    own.plot(x, values, label="Measured", markersize=4, **style.point_style(0))
    style.legend_below(figure, [own], ax)
    return figure, own
