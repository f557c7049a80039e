"""Gaps filled from a known spectrum: with their expected values, or with random skies that fit the data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from isw._base.arguments import real_number, resolved_lmax, whole_number
from isw._base.errors import ConvergenceError, InputError
from isw._base.limits import MAX_FILLED_PIXELS, MAX_LMAX, check_memory
from isw._base.progress import task
from isw._base.streams import root_seed, stream
from isw._base.types import Array, FilePath, Modes, Seed, Spectrum
from isw._base.workers import share_skies, worker_count
from isw.filling.inpaint import SECONDS_PER_PIXEL, checked_dtype
from isw.filling.wiener import WienerSolver, white_level
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity, per_mode
from isw.harmonics.transforms import analyse, pixel_area, synthesise
from isw.sky.checks.power import check_cmb_power
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.map_power import check_length, power_in_maps
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb, observe_field
from isw.theory.cmb import checked_cmb_spectrum, resembles_cmb
from isw.theory.spectra import Spectra

NOISE_FLOOR = 0.01
"""The filter trusts no pixel to better than this share of the map's rms: about 1 µK for the CMB."""
MOST_CHECKED_LMAX = 1000


def wiener_filter(
    cmb: MapsLike,
    mask: MapLike | None,
    cl: ArrayLike | Spectra | FilePath,
    *,
    lmax: int | None = None,
    noise_rms: float = 0.0,
    tolerance: float = 0.1,
    mask_threshold: float = 0.9,
    check: bool = True,
    dtype: DTypeLike = np.float64,
    workers: int | None = None,
) -> Array:
    """Fill the missing pixels with their mean, given the observed ones and a Gaussian sky of spectrum `cl`.

    This is the mean of `constrained_realisations`, which describes the arguments. It has the least error
    that any filling can have, and too little power inside the gaps.

    Returns
    -------
    ndarray, shape (npix,) or (n, npix)
        RING maps in the frame of `cmb`, equal to it on the observed pixels.
    """
    sky, spectrum = prepare_gaps(cmb, mask, cl, mask_threshold=mask_threshold, check=check)
    options: dict[str, Any] = {"lmax": lmax, "noise_rms": noise_rms, "tolerance": tolerance, "dtype": dtype}
    return fill_gaps(sky, spectrum, count=None, rng=None, check=check, workers=workers, **options)


def constrained_realisations(
    cmb: MapsLike,
    mask: MapLike | None,
    cl: ArrayLike | Spectra | FilePath,
    *,
    count: int = 1,
    lmax: int | None = None,
    noise_rms: float = 0.0,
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
    cmb : SkyMap, path or array, or a stack or list of them
        NaN, UNSEEN and ``np.ma`` pixels are filled too. A pixel that one map lacks is filled in all.
    mask : SkyMap, path, array or None
        1 where the sky is observed. It may have another nside or frame than the map.
    cl : array_like, Spectra or path
        Raw C_l in µK² from l = 0, to at least min(2 lmax, 3 nside). The map's beam and pixel window are
        applied to it. A spectrum that is not the CMB's is taken to be in the square of the map's own unit.
    count : int
        How many to draw. A larger count extends the same sequence.
    lmax : int, optional
        The data constrain the gaps up to this multipole: 2 nside by default, and below 3 nside. Smaller
        scales are filled at random.
    noise_rms : float
        The rms of the white noise in one pixel. The gaps are given the same.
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
    """
    sky, spectrum = prepare_gaps(cmb, mask, cl, mask_threshold=mask_threshold, check=check)
    options: dict[str, Any] = {"lmax": lmax, "noise_rms": noise_rms, "tolerance": tolerance, "dtype": dtype}
    count = whole_number("count", count, least=1)
    return fill_gaps(sky, spectrum, count=count, rng=rng, check=check, workers=workers, **options)


def prepare_gaps(
    cmb: MapsLike, mask: MapLike | None, cl: Any, **masking: Any
) -> tuple[ObservedSky, Spectrum]:
    if cl is None:
        raise InputError("cl is missing; give the sky's spectrum, such as isw.cmb_spectrum() (--cl FILE)")
    spectrum = checked_cmb_spectrum(cl)
    if resembles_cmb(spectrum):
        return observe_cmb(cmb, mask, mask_name="mask", **masking), spectrum
    return observe_field(cmb, mask, name="cmb", **masking), spectrum


def fill_gaps(
    sky: ObservedSky,
    cl: Spectrum,
    *,
    count: int | None,
    lmax: int | None,
    noise_rms: float,
    tolerance: float = 0.1,
    check: bool,
    dtype: DTypeLike,
    rng: Seed,
    workers: int | None,
) -> Array:
    """`count` realisations of maps that are already read, or with no count their Wiener filter."""
    nside, threads, seed, dtype = sky.nside, worker_count(workers), root_seed(rng), checked_dtype(dtype)
    lmax = resolved_lmax(min(2 * nside, MAX_LMAX) if lmax is None else lmax, nside, most=3 * nside - 1)
    noise = real_number("noise_rms", noise_rms, least=0)
    tolerance = real_number("tolerance", tolerance, least=1e-8, most=1)
    check_length("cl", cl, lmax, nside)
    maps, each = np.atleast_2d(sky.values), 1 if count is None else count
    whole_number("count", each, least=1, most=max(1, MAX_FILLED_PIXELS // maps.size))
    check_memory(each * maps.size * dtype.itemsize, f"filling {each * len(maps)} maps", "lower count")
    filled = np.repeat(maps.astype(dtype), each, axis=0)
    shape = (*sky.values.shape[:-1], *([count] if count else []), -1)
    if sky.observed.all():
        return filled.reshape(shape)

    gaps = Gaps.of(sky, cl, lmax, noise, tolerance, check, threads)

    def fill(rows: slice, team: int) -> None:
        keys = [divmod(row, each) for row in range(rows.start, rows.stop)]
        simulated = gaps.simulate([stream(seed, *key) for key in keys], team) if count else None
        models = gaps.conditioned([index for index, _ in keys], simulated, team)
        np.copyto(filled[rows], models, where=~sky.observed)

    seconds = gaps.solver.seconds + 3 * SECONDS_PER_PIXEL * sky.observed.size
    try:
        with task("Realisations" if count else "Wiener filter", len(filled)) as advance:
            share_skies(fill, len(filled), seconds, lmax, threads, advance)
    except ConvergenceError as error:
        raise ConvergenceError(f"{error}; lower lmax, or raise noise_rms or tolerance") from error
    return filled.reshape(shape)


@dataclass(frozen=True, eq=False)
class Gaps:
    """`data` is A M y without the monopole and dipole, which are `fitted`. `deviation` is √C_l by mode."""

    sky: ObservedSky
    solver: WienerSolver
    data: Modes
    fitted: Modes
    deviation: Modes
    noise: float

    @classmethod
    def of(
        cls,
        sky: ObservedSky,
        cl: Spectrum,
        lmax: int,
        noise: float,
        error: float,
        check: bool,
        workers: int,
    ) -> "Gaps":
        power = power_in_maps(cl, sky, sky, 4 * sky.nside)
        if not power[: lmax + 1].any():
            raise InputError(f"cl is zero up to lmax={lmax}; give the spectrum of this map")
        area, footprint = pixel_area(sky.nside), Footprint(sky.observed, lmax, workers=workers)
        operator, own = footprint.operator(lmax), noise**2 * area
        data = footprint.harmonics(np.atleast_2d(sky.values), lmax, workers)
        fitted = footprint.remove_fit(data)
        if check:
            names = ["the map"] if len(data) == 1 else [f"map {index + 1}" for index in range(len(data))]
            check_cmb_power(
                data, power[: lmax + 1] + own, footprint, sky, min(lmax, MOST_CHECKED_LMAX), names, "--map"
            )

        floor = NOISE_FLOOR**2 * area * (multiplicity(len(power) - 1) @ power) / (4 * math.pi)
        white = white_level(power, lmax, sky.nside) + max(own, floor)
        solver = WienerSolver.of(operator, power + max(own, floor), white, error, workers)
        # Multipoles that the beam has erased need not be drawn.
        drawn = np.flatnonzero(power > 1e-8 * floor).max(initial=2)
        deviation = per_mode(np.sqrt(power[: drawn + 1])).astype(solver.prior.dtype)
        return cls(sky, solver, data, fitted, deviation, noise)

    def simulate(self, generators: list[np.random.Generator], workers: int) -> Array:
        modes = np.array([rng.standard_normal(self.deviation.size, np.float32) for rng in generators])
        skies = synthesise(modes * self.deviation, self.sky.nside, workers)
        if self.noise:
            skies += [self.noise * rng.standard_normal(skies.shape[1], np.float32) for rng in generators]
        return skies

    def conditioned(self, maps: list[int], simulated: Array | None, workers: int) -> Array:
        """The `simulated` skies, or else zero, corrected towards the data of these maps."""
        data = self.data[maps]
        if simulated is not None:
            data -= analyse(simulated * self.sky.observed, self.solver.operator.lmax, workers)
        modes = self.solver.solve(data, workers).astype(float)
        modes[:, :4] += self.fitted[maps]
        correction = synthesise(modes, self.sky.nside, workers)
        return correction if simulated is None else simulated + correction
