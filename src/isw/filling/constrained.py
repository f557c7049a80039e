"""Gaps filled from a known spectrum: with their expected values, or with random skies that fit the data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from isw._base.arguments import real_number, whole_number
from isw._base.errors import ConvergenceError, InputError
from isw._base.limits import MAX_FILLED_PIXELS, check_memory
from isw._base.progress import task
from isw._base.streams import root_seed
from isw._base.types import Array, Modes, Seed, Spectrum
from isw._base.workers import serial_blas, share_skies, worker_count
from isw.filling.inpaint import SECONDS_PER_PIXEL, checked_dtype, filling_lmax
from isw.filling.templates import MarginalisedTemplates, subtract_templates
from isw.filling.wiener import WienerSolver, white_level
from isw.harmonics.gaussian import unit_normals
from isw.harmonics.masked.footprint import LOW_MODES, Footprint
from isw.harmonics.modes import mode_count, multiplicity, per_mode
from isw.harmonics.transforms import pixel_area, synthesise
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.labels import warn_of
from isw.sky.map_power import (
    check_length,
    checked_harmonics,
    expected_cmb,
    mean_variance,
    noise_variance,
    power_in_maps,
)
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb, observe_field
from isw.sky.templates import TemplatesLike
from isw.theory.cmb import checked_cmb_spectrum, resembles_cmb
from isw.theory.spectra import CmbSpectrumLike

NOISE_FLOOR = 0.01
"""The filter trusts no pixel to better than this share of the map's rms: about 1 µK for the CMB."""
MOST_CHECKED_LMAX = 1000
BYTES_PER_MODE, BYTES_PER_PIXEL = 330, 40
"""What the solver and one sky in its hands take at their peak."""


def wiener_filter(
    cmb: MapsLike,
    mask: MapLike | None = None,
    cl: CmbSpectrumLike | None = None,
    *,
    lmax: int | None = None,
    templates: TemplatesLike = (),
    noise_rms: float | MapLike = 0.0,
    tolerance: float = 0.1,
    mask_threshold: float = 0.9,
    check: bool = True,
    dtype: DTypeLike = np.float64,
    workers: int | None = None,
) -> Array:
    """Fill the missing pixels with their mean, given the observed ones and a Gaussian sky of spectrum `cl`.

    This is the mean of `constrained_realisations`. It has the least error that any filling can have, and
    too little power inside the gaps.

    Parameters
    ----------
    cmb, mask, cl, lmax, templates, noise_rms, tolerance, mask_threshold, check, dtype, workers
        As in `constrained_realisations`.

    Returns
    -------
    ndarray, shape (npix,) or (n, npix)
        RING maps in the frame of `cmb`, equal to it on the observed pixels but for any `templates`.

    Examples
    --------
    >>> import isw
    >>> mock = isw.simulate("2mass", 8, rng=1)
    >>> mean = isw.wiener_filter(mock.cmb, mock.cmb_mask, "planck18")
    >>> bool(mean[~mock.cmb_mask].std() < mean[mock.cmb_mask].std())
    True
    """
    sky, spectrum = prepare_gaps(
        cmb, mask, cl, templates=templates, mask_threshold=mask_threshold, check=check
    )
    warn_of(sky.notes)
    options: dict[str, Any] = {"lmax": lmax, "noise_rms": noise_rms, "tolerance": tolerance, "dtype": dtype}
    return fill_gaps(sky, spectrum, count=None, rng=None, workers=workers, **options)


def constrained_realisations(
    cmb: MapsLike,
    mask: MapLike | None = None,
    cl: CmbSpectrumLike | None = None,
    *,
    count: int = 1,
    lmax: int | None = None,
    templates: TemplatesLike = (),
    noise_rms: float | MapLike = 0.0,
    tolerance: float = 0.1,
    mask_threshold: float = 0.9,
    check: bool = True,
    dtype: DTypeLike = np.float64,
    rng: Seed = None,
    workers: int | None = None,
) -> Array:
    """Gaussian skies of spectrum `cl` that equal the map wherever it is observed.

    Each is a simulated sky, plus the Wiener filter of the data minus that sky.

    Parameters
    ----------
    cmb : ObservedSky, SkyMap, path or array, or a stack or list of them
        NaN, UNSEEN and ``np.ma`` pixels are filled too. A pixel that one map lacks is filled in all.
    mask : SkyMap, path or array, optional
        1 where the sky is observed. It may have another nside or frame than the map.
    cl : array_like, Spectra, Cosmology, a preset's name or path
        Raw C_l in µK² from l = 0, to at least min(2 lmax, 3 nside). The map's beam and pixel window are
        applied to it. A spectrum that is not the CMB's is taken to be in the square of the map's own unit.
    count : int
        How many to draw. A larger count extends the same sequence.
    lmax : int, optional
        The data constrain the gaps up to this multipole: 2 nside by default, and below 3 nside. Smaller
        scales are filled at random.
    templates : maps, or a mapping of names to maps
        Contaminants to remove. Their amplitudes are fitted with the sky, and each realisation draws its own.
    noise_rms : float or map
        The rms of the white noise in one pixel. The gaps are given the same, or where a map of it has no
        value, that of the observed sky.
    tolerance : float
        The error that the solver may leave, as a share of the realisations' own scatter.
    mask_threshold : float
        A fractional mask keeps the pixels at or above this.
    check : bool
        False skips the checks of frame, ordering and unit, and that the map's power is that of `cl`.
    dtype : {float64, float32}
        The precision of the result.
    rng : int or numpy.random.Generator, optional
    workers : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    ndarray, shape (count, npix) or (n, count, npix)
        RING maps in the frame of `cmb`, and for the CMB in µK.

    Raises
    ------
    ConvergenceError
        If conjugate gradients do not reach `tolerance`.

    Examples
    --------
    >>> import isw
    >>> mock = isw.simulate("2mass", 8, rng=1)
    >>> draws = isw.constrained_realisations(mock.cmb, mock.cmb_mask, "planck18", count=3, rng=1)
    >>> draws.shape, bool((draws == mock.cmb)[:, mock.cmb_mask].all())
    ((3, 768), True)
    """
    sky, spectrum = prepare_gaps(
        cmb, mask, cl, templates=templates, mask_threshold=mask_threshold, check=check
    )
    warn_of(sky.notes)
    options: dict[str, Any] = {"lmax": lmax, "noise_rms": noise_rms, "tolerance": tolerance, "dtype": dtype}
    count = whole_number("count", count, least=1)
    return fill_gaps(sky, spectrum, count=count, rng=rng, workers=workers, **options)


def prepare_gaps(
    cmb: MapsLike, mask: MapLike | None, cl: Any, **masking: Any
) -> tuple[ObservedSky, Spectrum]:
    if cl is None:
        raise InputError("cl is missing; give the sky's spectrum, such as isw.cmb_spectrum() (--cl FILE)")
    spectrum = checked_cmb_spectrum(cl)
    if resembles_cmb(spectrum):
        return observe_cmb(cmb, mask, mask_name="mask", **masking), spectrum
    return observe_field(cmb, mask, name="cmb", **masking), spectrum


@serial_blas()
def fill_gaps(
    sky: ObservedSky,
    cl: Spectrum,
    *,
    count: int | None,
    lmax: int | None,
    noise_rms: float | MapLike,
    tolerance: float = 0.1,
    dtype: DTypeLike,
    rng: Seed,
    workers: int | None,
) -> Array:
    """`count` realisations of maps that are already read, or with no count their Wiener filter."""
    nside, threads, seed, dtype = sky.nside, worker_count(workers), root_seed(rng), checked_dtype(dtype)
    lmax = filling_lmax(lmax, nside)
    variance = noise_variance(noise_rms, sky)
    tolerance = real_number("tolerance", tolerance, least=1e-8, most=1)
    check_length("cl", cl, lmax, nside)
    maps, each = np.atleast_2d(sky.values), 1 if count is None else count
    whole_number("count", each, least=1, most=max(1, MAX_FILLED_PIXELS // maps.size))
    work = BYTES_PER_MODE * mode_count(lmax) + BYTES_PER_PIXEL * sky.observed.size
    work += 24 * (len(maps) * mode_count(lmax) + len(sky.templates) * sky.observed.size)
    check_memory(
        work + each * maps.size * dtype.itemsize,
        f"filling {each * len(maps):,} maps at nside {nside} and lmax {lmax}",
        "lower count or lmax, or ask for float32",
    )
    filled = np.repeat(maps.astype(dtype, copy=False), each, axis=0)
    shape = (*sky.values.shape[:-1], *([count] if count else []), -1)
    if sky.observed.all() and not sky.templates:
        return filled.reshape(shape)

    def fill(rows: slice, team: int) -> None:
        keys = [divmod(row, each) for row in range(rows.start, rows.stop)]
        simulated = gaps.simulate(keys, seed, team) if count else None
        models, amplitudes = gaps.conditioned([index for index, _ in keys], simulated, team)
        subtract_templates(sky, amplitudes, filled[rows])
        np.copyto(filled[rows], models, where=~sky.observed)

    try:
        gaps = Gaps.of(sky, cl, lmax, variance, tolerance, threads)
        seconds = gaps.solver.seconds + 3 * SECONDS_PER_PIXEL * sky.observed.size
        with task("Realisations" if count else "Wiener filter", len(filled)) as advance:
            share_skies(fill, len(filled), seconds, lmax, threads, advance)
    except ConvergenceError as error:
        raise ConvergenceError(f"{error}; lower lmax, or raise noise_rms or tolerance") from error
    return filled.reshape(shape)


@dataclass(frozen=True, eq=False)
class Gaps:
    """`data` is A M y without its least-squares `fit`, as `Footprint.separate` gives them.

    `deviation` is √C_l by mode, and `noise` the rms of every pixel or of each.
    """

    footprint: Footprint
    solver: WienerSolver
    templates: MarginalisedTemplates | None
    data: Modes
    fit: Array
    deviation: Modes
    noise: Array

    @classmethod
    def of(
        cls, sky: ObservedSky, cl: Spectrum, lmax: int, variance: Array, error: float, workers: int
    ) -> "Gaps":
        """`variance` is the noise's, and `error` what the solver may leave."""
        power = power_in_maps(cl, sky, sky, 4 * sky.nside)
        if not power[: lmax + 1].any():
            raise InputError(f"cl is zero up to lmax={lmax}; give the spectrum of this map")
        area, usual = pixel_area(sky.nside), mean_variance(variance, sky)
        footprint, expected = expected_cmb(sky, cl, lmax, variance=variance, workers=workers)
        checked_harmonics(
            sky,
            footprint,
            expected,
            min(lmax, MOST_CHECKED_LMAX),
            workers,
            reach=lmax,
            noun="map",
            option="--map",
        )

        floor = NOISE_FLOOR**2 * area * (multiplicity(len(power) - 1) @ power) / (4 * math.pi)
        unresolved = white_level(power, lmax, sky.nside)
        white = unresolved + max(usual * area, floor)
        if variance.ndim:
            weights = np.where(sky.observed, 1 / (unresolved + np.maximum(variance * area, floor)), 0)
            white = 1 / float(weights.mean(where=sky.observed))
            footprint = sky.footprint(lmax, weights=weights * white, workers=workers)
        data, fit = sky.separated(footprint, lmax, workers)
        solver = WienerSolver.of(footprint.operator(lmax), power - unresolved + white, white, error, workers)
        templates = MarginalisedTemplates.of(footprint, solver, workers) if sky.templates else None
        # Multipoles that the beam has erased need not be drawn.
        drawn = np.flatnonzero(power > 1e-8 * floor).max(initial=2)
        deviation = per_mode(np.sqrt(power[: drawn + 1]).astype(solver.prior.dtype))
        noise = np.sqrt(np.where(np.isfinite(variance), variance, usual))
        return cls(footprint, solver, templates, data, fit, deviation, noise)

    def simulate(self, keys: list[tuple[int, int]], seed: int, workers: int) -> Array:
        """For each map and number of a realisation, a sky with its noise."""
        modes, pixels = self.deviation.size, self.footprint.observed.size * bool(self.noise.any())
        normals = unit_normals((modes + pixels,), keys, seed)
        skies = synthesise(normals[:, :modes] * self.deviation, self.footprint.nside, workers)
        if pixels:
            skies += self.noise * normals[:, modes:]
        return skies

    def conditioned(self, maps: list[int], simulated: Array | None, workers: int) -> tuple[Array, Array]:
        """The `simulated` skies, or else zero, corrected towards these maps, with template amplitudes."""
        data, amplitudes, footprint = self.data[maps], self.fit[maps, LOW_MODES:], self.footprint
        if simulated is not None:
            data -= footprint.harmonics(simulated * footprint.observed, footprint.lmax, workers)
        modes = self.solver.solve(data, workers)
        if self.templates:
            # Least squares has left the data no overlap with the templates.
            overlaps = 0 * amplitudes if simulated is None else -self.templates.overlaps(simulated)
            amplitudes += self.templates.fit(overlaps, data, modes)
        modes[:, :LOW_MODES] += self.fit[maps, :LOW_MODES]
        models = synthesise(modes, footprint.nside, workers)
        if simulated is not None:
            models += simulated
        return models, amplitudes
