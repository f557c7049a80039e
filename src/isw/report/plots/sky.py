"""Maps of the sky."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.mathtext import MathTextParser

from isw._base.errors import InputError
from isw._base.types import Array, Modes
from isw.detection.results import Detection, Preview
from isw.harmonics.modes import lmax_of
from isw.harmonics.transforms import synthesise
from isw.report.plots import sphere, style
from isw.sky.inputs import MapLike
from isw.sky.observing import observe_field
from isw.sky.resampling import values_at
from isw.tracers.isw_field import IswField

DRAWN_NSIDE = 128
MOST_PAIRS = 9
MASKED_COLOUR = "#8C8C8C"
CLIPPED_PERCENT = 0.2
"""At each end of a colour scale, so that a few bright pixels do not wash out the rest."""


def sky_map(
    sky: MapLike,
    mask: MapLike | None = None,
    *,
    title: str = "",
    unit: str | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Any map in its own frame, with longitude rising to the left and missing pixels in grey.

    Parameters
    ----------
    sky, mask : SkyMap, path or array
    title : str
    unit : str, optional
        The colour bar's label, in place of the map's own unit.
    limits : (low, high), optional
        The colour scale. By default it is centred on 0 if the map has both signs.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> figure = isw.plots.sky_map(sky.cmb, sky.cmb_mask, title="CMB", unit="µK")
    """
    field = observe_field(sky, mask, check=False, name="sky")
    if field.values.ndim > 1:
        raise InputError(f"sky has shape {field.values.shape}; give one map, not a stack")
    figure, (panel,) = style.panels(1, height=4.2, ax=ax)
    image = _draw(panel, _image(field.values, field.observed), field.frame, _drawable(title), limits)
    _colour_bar(image, [panel], style.literal(field.unit or "") if unit is None else _drawable(unit))
    return figure


def _drawable(label: str) -> str:
    """A label keeps its mathematics, unless matplotlib would fail on it when the figure is drawn."""
    try:
        if is_math_text(label):
            MathTextParser("path").parse(label)
    except ValueError:
        return style.literal(label, len(label))
    return label


def inpainted_maps(result: Detection) -> Figure:
    """The CMB map and each tracer, masked and inpainted, less their monopole, dipole and templates.

    With more than eight tracers, only the masked maps are drawn.

    Parameters
    ----------
    result : Detection

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=sky.cmb_mask, simulations=50)
    >>> figure = isw.plots.inpainted_maps(result)
    """
    previews, frame = style.expect(result, Detection).previews, result.frame
    if not previews:
        raise InputError("this result keeps no maps; plot one that isw.detect returned")
    names = [
        "CMB",
        *(style.literal(tracer.name, 24).replace("the galaxy map", "Galaxies") for tracer in result.tracers),
    ]
    if len(previews) > MOST_PAIRS:
        return _masked_maps(names, previews, frame)
    figure, axes = style.panels(2 * len(previews), columns=2, height=2.5)
    for row, (name, preview) in enumerate(zip(names, previews, strict=True)):
        pair, smooth = axes[2 * row : 2 * row + 2], _map_of(preview.modes)
        masked, filled = _image(smooth, preview.observed), _image(smooth)
        limits, reach = _limits(filled), f"ℓ ≤ {lmax_of(preview.modes)}"
        _draw(pair[0], masked, frame, f"{name}, masked, {reach}", limits)
        image = _draw(pair[1], filled, frame, f"{name}, inpainted, {reach}", limits)
        _colour_bar(image, pair, "Contrast (no unit)" if row else "Temperature (µK)")
    return figure


def _masked_maps(names: Sequence[str], previews: Sequence[Preview], frame: str) -> Figure:
    """Small, and each on its own colour scale."""
    figure, axes = style.panels(len(previews), columns=3, height=1.9)
    for panel, name, preview in zip(axes, names, previews, strict=True):
        _draw(panel, _image(_map_of(preview.modes), preview.observed), frame, name)
    return figure


def isw_map(result: Detection, *, ax: Axes | None = None) -> Figure:
    """The ISW field that the inpainted tracers predict (Dupé et al. 2011, Eq 20).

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
    >>> figure = isw.plots.isw_map(result)
    """
    modes = style.expect(result, Detection).isw_modes
    if modes is None:
        raise InputError("this detection had no theory, so it has no ISW map; give nz= or spectra=")
    figure, (panel,) = style.panels(1, height=3.3, ax=ax)
    title = f"Predicted ISW field, ℓ = {result.lmin}–{result.lmax}"
    image = _draw(panel, _image(_map_of(modes)), result.frame, title)
    _colour_bar(image, [panel], "Temperature (µK)")
    return figure


def isw_field(result: IswField) -> Figure:
    """The minimum-variance ISW map beside its error.

    Parameters
    ----------
    result : IswField

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> figure = isw.plots.isw_field(isw.reconstruct_isw(sky.galaxies, sky.spectra, draws=8, rng=1))
    """
    maps = {
        "Minimum-variance ISW field": _map_of(style.expect(result, IswField).modes),
        "Its error": result.error_map,
    }
    figure, axes = style.panels(2, height=2.5)
    for panel, (title, values) in zip(axes, maps.items(), strict=True):
        _colour_bar(_draw(panel, _image(values), result.frame, title), [panel], "Temperature (µK)")
    return figure


def _map_of(modes: Modes) -> Array:
    return synthesise(modes, max(DRAWN_NSIDE, lmax_of(modes) // 2))


def _image(values: Array, observed: Array | None = None) -> Array:
    """NaN off the sky and under the mask."""
    inside, directions = sphere.raster()
    image, seen = np.full(inside.shape, np.nan, np.float32), values_at(values, directions)
    image[inside] = seen if observed is None else np.where(values_at(observed, directions), seen, np.nan)
    return image


def _limits(image: Array) -> tuple[float, float]:
    shown = image[np.isfinite(image)]
    if not shown.size:
        return -1, 1
    low, high = np.percentile(shown, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT])
    if low == high:
        low, high = shown.min(), shown.max()
    return (-max(-low, high), max(-low, high)) if low < 0 < high else (low, high)


def _draw(
    ax: Axes, image: Array, frame: str, title: str, limits: tuple[float, float] | None = None
) -> AxesImage:
    low, high = limits or _limits(image)
    colours = colormaps["RdBu_r" if low == -high else "viridis"].with_extremes(bad=MASKED_COLOUR)
    drawn = ax.imshow(
        image,
        colours,
        vmin=low,
        vmax=high,
        extent=sphere.EXTENT,
        origin="upper",
        interpolation="nearest",
        interpolation_stage="data",
    )
    drawn.set_clip_path(sphere.draw_frame(ax, frame))
    style.titled(ax, title)
    return drawn


def _colour_bar(image: AxesImage, axes: Sequence[Axes], label: str) -> None:
    axes[0].figure.colorbar(image, ax=list(axes), label=label, shrink=0.75, pad=0.02, extend="both")
