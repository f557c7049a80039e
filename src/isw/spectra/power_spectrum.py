"""`isw.power_spectrum`: auto and cross spectra of masked maps, corrected for the masks."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers, real_number, resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_LMAX, MAX_SIMULATIONS
from isw._base.results import Result
from isw._base.streams import root_seed
from isw._base.types import Array, Seed
from isw._base.workers import worker_count
from isw.harmonics.bands import Band
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.modes import cross_power, lmax_of, with_length
from isw.sky.files.catalogue import Catalogue
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_field
from isw.sky.templates import template_on
from isw.spectra.binnings import master, membership, multipole_edges
from isw.spectra.errors import common_power, gaussian_covariance, simulated_covariance, smoothed
from isw.spectra.weighted_maps import WeightedMaps, weighted_maps
from isw.tracers.tracer import Tracer

FAINTEST_WINDOW = 1e-8
LEAKING_MULTIPOLES = 768
"""How far above lmax the spectrum is also solved for. Small holes in a mask carry power down that far."""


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

    def binned(self, cl: ArrayLike) -> Array:
        """What `values` would average for the true spectrum `cl`, given from l = 0 on its last axis."""
        spectrum, length = np.atleast_1d(numbers("cl", cl)), self.windows.shape[1]
        last, needed = spectrum.shape[-1] - 1, min(2 * self.upper[-1], length - 1)
        if last < needed:
            raise InputError(f"cl ends at l={last}; the masks mix in more, so go to l={needed}")
        return with_length(spectrum, length) @ self.windows.T


def power_spectrum(
    first: MapsLike | Tracer,
    second: MapsLike | Tracer | None = None,
    *,
    mask: MapLike | None = None,
    second_mask: MapLike | None = None,
    weights: MapLike | None = None,
    second_weights: MapLike | None = None,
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
) -> Any:
    """The binned spectrum of one masked map, or of two, by the MASTER method (Hivon et al. 2002).

    Parameters
    ----------
    first, second : SkyMap, path, array or Tracer
        Any fields, in their own units, at any nside and in any frame. Either may be a stack. A `Tracer`
        or a `Catalogue` is turned from counts into an overdensity; other maps are taken as they are.
    mask, second_mask : map, optional
        1 where observed. `mask` serves both maps unless `second_mask` is given.
    weights, second_weights : map, optional
        Weights of the observed pixels, such as an apodised mask. `weights` likewise serves both.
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
    """
    threads, auto = worker_count(workers), second is None
    count = whole_number("simulations", simulations, least=0, most=MAX_SIMULATIONS)
    seed = root_seed(rng) if count else None
    if auto and (second_mask is not None or second_weights is not None):
        raise InputError("second_mask and second_weights belong to a second map; give it, or leave them out")
    masking: dict[str, Any] = {"mask_threshold": mask_threshold, "check": check}
    skies = [_prepared(first, mask, "first", **masking)]
    if not auto:
        skies.append(_prepared(second, mask if second_mask is None else second_mask, "second", **masking))
    heights = [len(np.atleast_2d(sky.values)) for sky in skies]
    if 1 < min(heights) < max(heights):
        raise InputError(f"first has {heights[0]} maps and second {heights[1]}; give as many of each, or one")
    level = _noise_level(noise, first if auto else None, skies[0])

    nside = min(sky.nside for sky in skies)
    band, edges = _requested_bins(bins, lmin, lmax, nside)
    top = min(band.lmax + LEAKING_MULTIPOLES, 3 * nside - 1)
    window = skies[0].window(top) * skies[-1].window(top)
    if window[band.lmax] < FAINTEST_WINDOW:
        raise InputError(
            f"the beam leaves nothing at lmax={band.lmax}; use lmax < {np.argmax(window < FAINTEST_WINDOW)}"
        )

    sides: list[WeightedMaps] = []
    options: dict[str, Any] = {"lmax": top, "frame": skies[0].frame, "remove_dipole": remove_dipole}
    given = weights, weights if second_weights is None else second_weights
    for sky, weight, name in zip(skies, given, ("first", "second"), strict=False):
        on_pixels = None if weight is None else template_on(weight, sky, name="weights", check=check)[0]
        sides.append(
            weighted_maps(sky, on_pixels, name, workers=threads, like=next(iter(sides), None), **options)
        )

    results = _measured(sides[0], sides[-1], window, band, edges, level, count, seed, threads)
    notes = tuple(dict.fromkeys(note for sky in skies for note in sky.notes))
    results = [replace(result, assumptions=notes) for result in results]
    return results if any(sky.values.ndim == 2 for sky in skies) else results[0]


def _measured(
    first: WeightedMaps,
    second: WeightedMaps,
    window: Array,
    band: Band,
    edges: Array | None,
    noise: float,
    simulations: int,
    seed: int | None,
    workers: int,
) -> list[PowerSpectrum]:
    pairs = (first, first), (second, second), (first, second)
    products = [one.times(other).mean() for one, other in pairs]
    if not products[2] > 0.01 * np.sqrt(products[0] * products[1]):
        raise InputError("first and second have almost no sky in common; check their masks and frames")
    sky_fraction = products[2] ** 2 / np.mean(first.times(second) ** 2)
    coupling = Coupling.of(first.mask, second.mask, lmax_of(first.data), workers)
    edges = multipole_edges(band, coupling.resolution(sky_fraction)) if edges is None else edges
    if 0 < simulations <= len(edges):
        raise InputError(
            f"simulations={simulations} cannot give the covariance of {len(edges) - 1} bins; use many more"
        )

    binning, response = _decoupled(coupling, window, edges, sky_fraction)
    masked = np.broadcast_arrays(*(cross_power(one.data, other.data) for one, other in pairs))
    white = noise * (products[2] - with_length(coupling.loss.sum(1), coupling.lmax + 1))
    bins, windows = ((edges[:-1] + edges[1:] - 1) / 2, edges[:-1], edges[1:] - 1), response * window
    common = common_power(first, second, workers)

    results = []
    for measured in np.stack(masked, axis=1):
        spectra = smoothed(measured / np.array(products)[:, None])
        if seed is None:
            covariance = gaussian_covariance(common, spectra, binning)
        else:
            covariance = simulated_covariance(first, second, spectra, binning, simulations, seed, workers)
        values, errors = binning @ (measured[2] - white), np.sqrt(np.diag(covariance))
        results.append(PowerSpectrum(*bins, values, errors, covariance, windows, noise, simulations, seed))
    return results


def _decoupled(coupling: Coupling, window: Array, edges: Array, sky_fraction: float) -> tuple[Array, Array]:
    """The weights and response of these bins, solved for together with the multipoles on either side."""
    narrowest = coupling.resolution(sky_fraction)
    below = multipole_edges(Band(2, edges[0] - 1), narrowest)[:-1] if edges[0] > 2 else edges[:0]
    every = np.unique([*below, *edges, *multipole_edges(Band(edges[-1], coupling.lmax), narrowest)])
    wanted = slice(len(below), len(below) + len(edges) - 1)
    # Where the beam has all but erased the sky, what is left is noise, which is flat.
    window = np.maximum(window, 1e-3 * window[edges[-1] - 1])
    binning, response = (rows[wanted] for rows in master(coupling, window, every))
    recovered = (response * window) @ membership(every)[wanted].T
    if np.abs(np.diag(recovered) - 1).max() > 1e-3:
        raise InputError(
            f"bins of width {np.diff(edges).min()} cannot be told apart on {sky_fraction:.1%} of the sky; "
            "widen them"
        )
    return binning, response


def _prepared(given: Any, mask: MapLike | None, name: str, **masking: Any) -> ObservedSky:
    given = Tracer(given) if isinstance(given, Catalogue) else given
    if isinstance(given, Tracer):
        return (given if given.mask is not None else replace(given, mask=mask)).observed(**masking).sky
    return observe_field(given, mask, name=name, **masking)


def _noise_level(noise: Any, alone: Any, sky: ObservedSky) -> float:
    """`alone` is the map, if the spectrum is its auto spectrum."""
    if noise is None and isinstance(alone, Tracer):
        noise = alone.shot_noise
    if noise is None and isinstance(alone, Tracer | Catalogue) and sky.whole_counts:
        noise = sky.shot_noise
    return 0.0 if noise is None else real_number("noise", noise, least=0)


def _requested_bins(bins: Any, lmin: int, lmax: int | None, nside: int) -> tuple[Band, Array | None]:
    """The multipoles, and the edges of their bins unless those are left to depend on the masks."""
    if np.ndim(bins):
        edges = numbers("bins", bins)
        if edges.dtype.kind == "f" or edges.ndim > 1 or len(edges) < 2 or (edges[1:] <= edges[:-1]).any():
            raise InputError(
                "bins is not a rising list of whole numbers; give each bin's first l, then lmax + 1"
            )
        if (lmin, lmax) != (2, None):
            raise InputError("the edges in bins replace lmin and lmax; give only one of the two forms")
        lmin, lmax = int(edges[0]), int(edges[-1]) - 1
    top = resolved_lmax(min(2 * nside, MAX_LMAX) if lmax is None else lmax, nside, most=3 * nside - 1)
    band = Band(whole_number("lmin", lmin, least=2, most=top), top)
    if bins is None or np.ndim(bins):
        return band, None if bins is None else edges.astype(int)
    # What is left over joins the last bin.
    width = whole_number("bins", bins, least=1, most=band.lmax + 1 - band.lmin)
    return band, np.append(np.arange(band.lmin, band.lmax + 2 - width, width), band.lmax + 1)
