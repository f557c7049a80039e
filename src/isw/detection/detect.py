"""`isw.detect`: from maps, masks and n(z) to amplitudes, significances and an ISW map."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, overload

from isw._base.errors import InputError
from isw._base.limits import check_memory
from isw._base.streams import root_seed
from isw._base.types import FilePath, Seed, Spectrum
from isw._base.workers import serial_blas, worker_count
from isw.detection.assembly import Assembly
from isw.detection.methods import Methods
from isw.detection.results import Detection, DetectionGrid
from isw.harmonics.bands import bands_of, spanning
from isw.sky.inputs import MapLike, MapsLike, each_map, file_name, is_list_of_maps, shared
from isw.sky.observing import observe_cmb
from isw.sky.templates import TemplatesLike, shared_templates
from isw.theory.cosmology import CosmologyLike
from isw.theory.curves import CurveLike
from isw.theory.spectra import Spectra
from isw.tracers.model import fit_tracers
from isw.tracers.tracer import TracersLike, observe_tracers, theory_of, tracers_of

BYTES_PER_MODE, TRACER_BYTES_PER_MODE = 2300, 700
"""The peak memory of a masked detection, as measured at lmax = 2 nside."""


@overload
def detect(
    cmb: MapsLike,
    galaxies: TracersLike,
    spectra: Spectra | None = None,
    *,
    ranges: Sequence[tuple[int, int | None]],
    **options: Any,
) -> DetectionGrid: ...
@overload
def detect(
    cmb: MapLike,
    galaxies: TracersLike,
    spectra: Spectra | None = None,
    *,
    ranges: None = None,
    **options: Any,
) -> Detection: ...
@overload
def detect(
    cmb: Sequence[MapLike],
    galaxies: TracersLike,
    spectra: Spectra | None = None,
    *,
    ranges: None = None,
    **options: Any,
) -> list[Detection]: ...
@serial_blas()  # type: ignore[misc]
def detect(
    cmb: MapsLike,
    galaxies: TracersLike,
    spectra: Spectra | None = None,
    *,
    nz: CurveLike | None = None,
    bias: float | CurveLike | None = None,
    fit_bias: bool = False,
    bias_prior: float | None = None,
    cmb_mask: MapLike | None = None,
    galaxies_mask: MapLike | None = None,
    shot_noise: float | Spectrum | None = None,
    templates: TemplatesLike = (),
    lmin: int = 2,
    lmax: int | None = None,
    ranges: Sequence[tuple[int, int | None]] | None = None,
    simulations: int | MapsLike | None = None,
    cosmology: CosmologyLike = "planck18",
    physics: str = "full",
    limber: bool = False,
    cmb_spectrum: Spectrum | FilePath | None = None,
    null_tests: bool = False,
    estimators: str | Sequence[str] = (),
    estimator_covariance: str = "theory",
    threshold: str = "soft",
    iterations: int = 50,
    flat_weights: bool = False,
    bootstrap: str = "restricted",
    resamples: int = 9999,
    mask_threshold: float = 0.9,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    check: bool = True,
    rng: Seed = None,
    workers: int | None = None,
) -> Detection | list[Detection] | DetectionGrid:
    """Test a CMB map for the ISW effect of a galaxy map (Dupé et al. 2011, Section 4.2).

    Parameters
    ----------
    cmb : SkyMap, path or array
        One map, or a stack or list of maps that share one calibration.
    galaxies : SkyMap, path, array or list of Tracer
        Counts or overdensity. A `Tracer` carries its own mask, n(z), bias and noise.
    spectra : Spectra, optional
        The theory. With neither this nor `nz`, only the correlation test runs, calibrated on each CMB
        map's own power.
    nz, bias : optional
        The galaxies' dN/dz and bias, from which the theory is computed. By default the bias is fitted.
    fit_bias, bias_prior : optional
        Fit the amplitude of the given bias, freely or under a prior of this relative width.
    cmb_mask, galaxies_mask : map, optional
        1 where observed, at any nside and in any frame. NaN and UNSEEN pixels are masked too.
    shot_noise : float, optional
        In sr. By default 1/n̄ where the small-scale power bears that out, else estimated from that power.
    templates : maps, or a mapping of names to maps
        Projected out of the CMB map, the tracers and the null skies.
    lmin, lmax : int
        The multipoles tested. `lmax` defaults to min(100, 2 nside).
    ranges : list of (lmin, lmax), optional
        Several ranges in place of one, which share one inpainting at the largest lmax.
    simulations : int or list of maps, optional
        The number of null skies, or your own maps with no ISW signal and the data's nside and beam. 0 gives
        the exact amplitude alone. By default a control variate makes 256 skies as good as over 1,000.
    cosmology, physics, limber, cmb_spectrum : optional
        How the theory is computed from `nz`, and a TT spectrum to use in place of the cosmology's.
    null_tests : bool
        Also rotate the galaxies, and split the sky into hemispheres.
    estimators : any of "spectra", "correlation_function" and "needlets"
        Classical estimators to run as well, each with the tests K0 to K3 (Eq 13-17).
    estimator_covariance : {"theory", "simulations"}
        They weight their bins by Eq 9, or by the covariance of the null skies.
    threshold, iterations, flat_weights : optional
        The inpainting, as in `inpaint`.
    bootstrap, resamples : optional
        The bootstrap reported beside the calibrated p-values, as in `wild_bootstrap`. 0 turns it off.
    mask_threshold : float
        A fractional mask keeps the pixels at or above this.
    remove_kinetic_quadrupole, frequency_ghz : optional
        Subtract the kinetic quadrupole, scaled to this band if the map is in linearised units.
    check : bool
        False turns off the physical checks of frame, ordering, unit and power.
    rng : int or numpy.random.Generator, optional
    workers : int, optional
        Threads. Results do not depend on them.

    Returns
    -------
    Detection
        A list of them for a stack, or a `DetectionGrid` if `ranges` is given.

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=sky.cmb_mask, simulations=0)
    >>> result.exact.total_error > result.exact.error
    True
    """
    own = None if simulations is None or isinstance(simulations, Real | str) else each_map(simulations)
    count: Any = simulations if own is None else len(own)
    methods = Methods(
        count,
        root_seed(rng),
        threshold,
        iterations,
        flat_weights,
        bootstrap,
        resamples,
        estimators,
        estimator_covariance,
    )
    threads = worker_count(workers)
    if ranges is not None and (lmin, lmax) != (2, None):
        raise InputError("ranges replaces lmin and lmax; give only one of the two forms")
    tracers = tracers_of(
        galaxies,
        spectra,
        mask=galaxies_mask,
        nz=nz,
        bias=bias,
        fit_bias=fit_bias,
        bias_prior=bias_prior,
        shot_noise=shot_noise,
    )
    theory = theory_of(tracers, spectra, cosmology, limber, cmb_spectrum, physics)
    if theory is None and (null_tests or not methods.simulations):
        asked = "the null tests use" if null_tests else "simulations=0 leaves only"
        raise InputError(f"{asked} the exact amplitude, which needs a theory; give nz= (--nz)")

    masking: dict[str, Any] = {
        "templates": shared_templates(templates),
        "mask_threshold": mask_threshold,
        "check": check,
    }
    kinetic: dict[str, Any] = {
        "remove_kinetic_quadrupole": remove_kinetic_quadrupole,
        "frequency_ghz": frequency_ghz,
    }
    # A grid's maps may differ in nside, frame and beam, so each is observed alone.
    given: Any = cmb if ranges is not None and is_list_of_maps(cmb) else [cmb]
    cmb_mask = shared(cmb_mask, "cmb_mask")
    stacks = [observe_cmb(each, cmb_mask, **kinetic, **masking) for each in given]
    tracers = observe_tracers(tracers, **masking)
    coarsest = min(sky.nside for sky in [*stacks, *(tracer.sky for tracer in tracers)])
    bands = bands_of([(lmin, lmax)] if ranges is None else ranges, coarsest)
    top = spanning(bands).lmax
    needed = (BYTES_PER_MODE + TRACER_BYTES_PER_MODE * len(tracers)) * (top + 1) ** 2
    check_memory(needed, f"a detection up to lmax={top}", "lower lmax, or give fewer tracers")
    frame = stacks[0].frame
    seen = fit_tracers(tracers, theory, spanning(bands), frame, threads)

    columns = Assembly(seen, theory, bands, methods, frame, own, null_tests).columns(stacks)
    if ranges is None:
        return [column[0] for column in columns] if stacks[0].values.ndim == 2 else columns[0][0]
    files = map(file_name, given) if len(given) == len(columns) else [""] * len(columns)
    names = tuple(name or f"CMB map {index + 1}" for index, name in enumerate(files))
    return DetectionGrid(names, tuple(zip(*columns, strict=True)))
