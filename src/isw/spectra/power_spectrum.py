"""`isw.power_spectrum`: auto and cross spectra of masked maps, corrected for the masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers, real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_SIMULATIONS, check_memory
from isw._base.results import Result
from isw._base.streams import root_seed
from isw._base.types import Array, Seed, Spectrum
from isw._base.workers import serial_blas, worker_count
from isw.harmonics.bands import Band
from isw.harmonics.masked.coupling import separable_width
from isw.harmonics.modes import mode_count, with_length
from isw.sky.checks.masking import check_weighted_once
from isw.sky.files.catalogue import Catalogue
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_field, observe_unjudged, within
from isw.sky.templates import TemplatesLike, shared_templates, template_on
from isw.spectra.binnings import master, membership, multipole_edges, requested_bins
from isw.spectra.map_pairs import MapPair, MaskedMaps
from isw.tracers.tracer import Tracer

FAINTEST_WINDOW = 1e-8
LEAKING_MULTIPOLES = 768
"""How far above lmax the spectrum is also solved for. Small holes in a mask carry power down that far."""
FLAT_SPAN = 0.1
"""The spectrum is taken as flat over this much of ln l, and over twice as much of the beams' logarithm."""


@dataclass(frozen=True, eq=False)
class PowerSpectrum(Result):
    """Bandpowers: the mean C_l in each bin, with masks, beams and pixel windows undone.

    Attributes
    ----------
    ell, lower, upper : ndarray, shape (bins,)
        Each bin's mean, first and last multipole.
    values, errors : ndarray, shape (bins,)
        In the product of the two maps' units.
    covariance : ndarray, shape (bins, bins)
    windows : ndarray, shape (bins, multipoles)
        How much of each true C_l, from l = 0, a bandpower takes in. `binned` applies them.
    noise : float
        The white noise that was subtracted.
    seed : int or None
        Of the simulations that gave the covariance; None if it came from Eq 9.
    doubts : tuple of str
        Checks of the maps that failed without stopping the measurement.
    """

    kind: ClassVar[str] = "power_spectrum"

    ell: Array
    lower: Array
    upper: Array
    values: Array
    errors: Array
    covariance: Array = field(repr=False)
    windows: Array = field(repr=False)
    noise: float = 0.0
    simulations: int = 0
    seed: int | None = None
    assumptions: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def binned(self, cl: ArrayLike) -> Array:
        """What `values` would average for the true spectrum `cl`, given from l = 0 on its last axis."""
        spectrum, length = np.atleast_1d(numbers("cl", cl)), self.windows.shape[1]
        last, needed = spectrum.shape[-1] - 1, min(2 * self.upper[-1], length - 1)
        if last < needed:
            raise InputError(f"cl ends at l={last}; the masks mix in more, so go to l={needed}")
        return with_length(spectrum, length) @ self.windows.T


@overload
def power_spectrum(
    first: MapLike | Tracer, second: MapLike | Tracer | None = None, **options: Any
) -> PowerSpectrum: ...
@overload
def power_spectrum(
    first: MapsLike | Tracer, second: MapsLike | Tracer | None = None, **options: Any
) -> list[PowerSpectrum]: ...
@serial_blas()  # type: ignore[misc]
def power_spectrum(
    first: MapsLike | Tracer,
    second: MapsLike | Tracer | None = None,
    *,
    mask: MapLike | None = None,
    second_mask: MapLike | None = None,
    weights: MapLike | None = None,
    second_weights: MapLike | None = None,
    templates: TemplatesLike = (),
    second_templates: TemplatesLike = None,
    lmin: int = 2,
    lmax: int | None = None,
    bins: int | ArrayLike | None = None,
    noise: float | None = None,
    remove_dipole: bool = True,
    simulations: int = 0,
    mask_threshold: float = 0.9,
    check: bool = True,
    rng: Seed = None,
    workers: int | None = None,
) -> PowerSpectrum | list[PowerSpectrum]:
    """The binned spectrum of one masked map, or of two, by the MASTER method (Hivon et al. 2002).

    Parameters
    ----------
    first, second : SkyMap, ObservedSky, path, array or Tracer
        Any fields, in their own units, at any nside and in any frame. Either may be a stack. A `Tracer`
        or a `Catalogue` is turned from counts into an overdensity; other maps are taken as they are.
    mask, second_mask : map, optional
        1 where observed. `mask` serves both maps unless `second_mask` is given.
    weights, second_weights : map, optional
        Weights of the observed pixels, such as an apodised mask. `weights` likewise serves both.
    templates, second_templates : maps, or a mapping of names to maps
        Contaminants to project out, likewise. The windows allow for the power that they take.
    lmin, lmax : int
        `lmax` defaults to 2 nside, and can be up to 3 nside − 1.
    bins : int or array, optional
        A width, or in place of `lmin` and `lmax` the first multipole of each bin and then lmax + 1.
        By default the bins widen with l.
    noise : float, optional
        White noise to subtract, as the map shows it: a pixel's variance times its area. The default is
        none or, for the auto spectrum of a `Tracer` with whole counts, 1/n̄.
    remove_dipole : bool
        Project out the monopole and dipole, and allow for the power that this takes from other multipoles.
    simulations : int
        0 gives the covariance by Eq 9 of Dupé et al. (2011). Otherwise it comes from this many Gaussian
        skies. Both use the maps' measured spectra.
    mask_threshold, check, rng, workers : optional
        As in `detect`.

    Returns
    -------
    PowerSpectrum
        A list of them for a stack.

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> isw.power_spectrum(sky.cmb, mask=sky.cmb_mask, bins=5).ell
    array([ 4.,  9., 14.])
    """
    threads, auto = worker_count(workers), second is None
    count = whole_number("simulations", simulations, least=0, most=MAX_SIMULATIONS)
    seed = root_seed(rng) if count else None
    if auto and any(each is not None for each in (second_mask, second_weights, second_templates)):
        raise InputError(
            "second_mask, second_weights and second_templates belong to a second map; give that too"
        )
    takers = {
        "mask": [first, second] if second_mask is None and not auto else [first],
        "second_mask": [second],
    }
    for name, given in (("mask", mask), ("second_mask", second_mask)):
        if given is not None and all(
            isinstance(each, Tracer) and each.mask is not None for each in takers[name]
        ):
            raise InputError(
                f"{name} is not used, since the Tracer has a mask of its own; give only one of them"
            )
    options: dict[str, Any] = {"mask_threshold": mask_threshold, "check": check}
    templates = shared_templates(templates)
    seen = [_observed(first, mask, weights, "first", templates=templates, **options)]
    if not auto:
        options["templates"] = templates if second_templates is None else second_templates
        own = (
            mask if second_mask is None else second_mask,
            weights if second_weights is None else second_weights,
        )
        seen.append(_observed(second, *own, "second", **options))
    skies, on_pixels = zip(*seen, strict=True)
    heights = [len(np.atleast_2d(sky.values)) for sky in skies]
    if 1 < min(heights) < max(heights):
        raise InputError(f"first has {heights[0]} maps and second {heights[1]}; give as many of each, or one")
    level = _noise_level(noise, first if auto else None, skies[0])

    nside = min(sky.nside for sky in skies)
    band, edges = requested_bins(bins, lmin, lmax, nside)
    top = min(band.lmax + LEAKING_MULTIPOLES, 3 * nside - 1)
    window = skies[0].window(top) * skies[-1].window(top)
    if window[band.lmax] < FAINTEST_WINDOW:
        raise InputError(
            f"the beam leaves nothing at lmax={band.lmax}; use lmax < {np.argmax(window < FAINTEST_WINDOW)}"
        )

    modes = sum(heights) + len(skies) * (14 + 2 * max(len(sky.templates) for sky in skies))
    check_memory(8 * modes * mode_count(top), "this spectrum", "lower lmax, or give fewer maps or templates")

    sides = _masked(skies, on_pixels, top, remove_dipole, threads)
    pair = MapPair(sides[0], sides[-1], threads)
    results = _measured(pair, window, band, edges, level, count, seed)
    doubts = tuple(dict.fromkeys(doubt for sky in skies for doubt in sky.doubts))
    notes = tuple(dict.fromkeys([*doubts, *(str(note) for sky in skies for note in sky.notes)]))
    results = [replace(result, assumptions=notes, doubts=doubts) for result in results]
    return results if any(sky.values.ndim == 2 for sky in skies) else results[0]


def _masked(
    skies: Sequence[ObservedSky], weights: Sequence[Array | None], lmax: int, dipole: bool, workers: int
) -> list[MaskedMaps]:
    """Harmonics in the first map's frame. Two maps that are seen alike share one footprint."""
    sides: list[MaskedMaps] = []
    for sky, own, name in zip(skies, weights, ("first", "second"), strict=False):
        if sides and sky.sees_like(skies[0]) and np.array_equal(own, weights[0]):  # type: ignore[arg-type]
            footprint = sides[0].footprint
        else:
            footprint = sky.footprint(
                lmax, frame=skies[0].frame, name=name, weights=own, dipole=dipole, workers=workers
            )
        sides.append(MaskedMaps(sky.harmonics(footprint, lmax, workers), footprint, sky.frame))
    return sides


def _measured(
    pair: MapPair,
    window: Spectrum,
    band: Band,
    edges: Array | None,
    noise: float,
    simulations: int,
    seed: int | None,
) -> list[PowerSpectrum]:
    if not pair.overlaps[2] > 0.01 * np.sqrt(pair.overlaps[0] * pair.overlaps[1]):
        raise InputError("first and second have almost no sky in common; check their masks and frames")
    narrowest = separable_width(pair.coupling.shape_power, pair.sky_fraction)
    if edges is None:
        edges = multipole_edges(band, max(narrowest, pair.coupling.resolution(pair.sky_fraction)))
    if 0 < simulations <= len(edges):
        raise InputError(
            f"simulations={simulations} cannot give the covariance of {len(edges) - 1} bins; use many more"
        )

    binning, windows = _decoupled(pair, window, edges, narrowest)
    white = noise * pair.white_noise() if noise else 0.0
    bins = (edges[:-1] + edges[1:] - 1) / 2, edges[:-1], edges[1:] - 1
    results = []
    for masked in pair.masked_spectra():
        if seed is None:
            covariance = pair.gaussian_covariance(masked, binning)
        else:
            covariance = pair.simulated_covariance(masked, binning, simulations, seed)
        values, errors = binning @ (masked[2] - white), np.sqrt(np.diag(covariance))
        results.append(PowerSpectrum(*bins, values, errors, covariance, windows, noise, simulations, seed))
    return results


def _decoupled(pair: MapPair, window: Spectrum, edges: Array, narrowest: int) -> tuple[Array, Array]:
    """The weights on the masked spectrum that give the mean C_l in these bins, and their windows.

    MASTER takes the spectrum as flat in each bin, which biases wide bins of a steep spectrum by tens of per
    cent. So it is solved for in narrow pieces, with the multipoles on either side, and those are averaged.
    """
    below = multipole_edges(Band(2, edges[0] - 1), narrowest)[:-1] if edges[0] > 2 else edges[:0]
    above = multipole_edges(Band(edges[-1], pair.lmax), narrowest)
    # Where the beam has all but erased the sky, what is left is noise, which is flat.
    floored = np.maximum(window, 1e-3 * window[edges[-1] - 1])
    # On a small patch the dipole takes nearly all of the lowest multipoles, which blurs them together.
    finest = np.where(pair.kept_shares[2] < 0.3, max(narrowest, 2), narrowest)
    pieces = np.unique([*below, *_pieces(edges, floored, finest), *above])
    inside = (edges[:-1, None] <= pieces[:-1]) & (pieces[:-1] < edges[1:, None])
    shares = inside * np.diff(pieces) / np.diff(edges)[:, None]
    binning, response = (shares @ rows for rows in master(pair.coupling, floored, pieces))
    recovered = np.vecdot((response * floored)[:, : edges[-1]], membership(edges))
    if np.abs(recovered - 1).max() > 1e-3:
        raise InputError(
            f"bins of width {np.diff(edges).min()} cannot be told apart on {pair.sky_fraction:.1%} "
            "of the sky; widen them"
        )
    return binning, response * window


def _pieces(edges: Array, window: Spectrum, narrowest: Array) -> list[int]:
    """These edges and more between them. A piece that starts at l is at least ``narrowest[l]`` wide."""
    steepness = np.log(np.arange(len(window)).clip(1)) - np.log(window) / 2
    flat_widths = np.searchsorted(steepness, steepness + FLAT_SPAN) - np.arange(len(window)) - 1
    widths, least = np.maximum(flat_widths, narrowest).tolist(), narrowest.tolist()
    pieces = [int(edges[0])]
    for stop in edges[1:].tolist():
        while (start := pieces[-1]) + widths[start] + max(least[start], widths[start] // 2) <= stop:
            pieces.append(start + widths[start])
        pieces.append(stop)
    return pieces


def _observed(
    given: Any, mask: MapLike | None, weights: MapLike | None, name: str, **options: Any
) -> tuple[ObservedSky, Array | None]:
    """The map, and the weights on its pixels."""
    given = Tracer(given) if isinstance(given, Catalogue) else given
    if isinstance(given, Tracer):
        sky = (given if given.mask is not None else replace(given, mask=mask)).observed(**options).sky
    else:
        sky = observe_unjudged(given, mask, name=name, **options)
    if weights is None:
        return observe_field(sky), None
    on_pixels = template_on(weights, sky, name="weights", check=sky.check)[0]
    # Apodising a mask leaves rounding-sized dips below zero.
    if on_pixels.min() < -1e-6 * on_pixels.max() or not on_pixels.any():
        raise InputError(
            f"the weights of {name} have negative values, or none above zero; give positive ones"
        )
    on_pixels = on_pixels.clip(0)
    # A map may well be blank where its weights are zero.
    sky = observe_field(within(sky, on_pixels > 0))
    doubts = check_weighted_once(np.atleast_2d(sky.values)[0], on_pixels, sky.label) if sky.check else []
    return replace(sky, notes=(*sky.notes, *doubts)), on_pixels


def _noise_level(noise: Any, alone: Any, sky: ObservedSky) -> float:
    """`alone` is the map, if the spectrum is its auto spectrum."""
    if noise is None and isinstance(alone, Tracer):
        noise = alone.shot_noise
    if noise is None and alone is not None and sky.whole_counts:
        noise = sky.shot_noise
    return 0.0 if noise is None else real_number("noise", noise, least=0)
