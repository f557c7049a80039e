"""`isw.detect`: from maps, masks and n(z) to amplitudes, significances and an ISW map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isw._base.arguments import one_of, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_ITERATIONS, MAX_RESAMPLES, MAX_SIMULATIONS
from isw._base.streams import root_seed
from isw._base.types import Array, FilePath, Seed, Spectrum
from isw._base.workers import serial_blas, worker_count
from isw.detection.analysis import Observing, observe_tracers, tracer_sky
from isw.detection.assumptions import stated_assumptions, theory_assumptions
from isw.detection.classical import Estimators
from isw.detection.inpainting import Inpainting
from isw.detection.pipeline import Pipeline
from isw.detection.request import bands_of, name_of, named_templates, settled_theory, tracers_of
from isw.detection.results import Detection, DetectionGrid
from isw.detection.three_step import Resampling
from isw.detection.tracers import Tracer
from isw.filling.threshold import RULES
from isw.harmonics.bands import Band
from isw.sky.inputs import MapLike, MapsLike, is_list_of_maps
from isw.sky.masked_sky import MaskedSky
from isw.sky.prepare import prepare_cmb
from isw.stats.bootstrap import METHODS
from isw.theory.cosmology import CosmologyLike
from isw.theory.curves import CurveLike
from isw.theory.spectra import Spectra

FEWEST_SIMULATIONS = 10


@serial_blas()
def detect(
    cmb: MapsLike,
    galaxies: MapLike | Tracer | Sequence[MapLike | Tracer],
    spectra: Spectra | None = None,
    *,
    nz: CurveLike | None = None,
    bias: float | CurveLike | None = None,
    cmb_mask: MapLike | None = None,
    galaxies_mask: MapLike | None = None,
    shot_noise: float | Spectrum | None = None,
    templates: MapsLike | Mapping[str, MapLike] = (),
    lmin: int = 2,
    lmax: int | None = None,
    ranges: Sequence[tuple[int, int | None]] | None = None,
    simulations: int | Sequence[MapLike] | Array = 1000,
    cosmology: CosmologyLike = "planck18",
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
) -> Any:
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
    simulations : int or list of maps
        The number of null skies, or your own maps with no ISW signal and the data's nside and beam.
    cosmology, limber, cmb_spectrum : optional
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
    """
    seed, threads = root_seed(rng), worker_count(workers)
    simulations = _checked_simulations(simulations)
    inpainting, resampling = checked_methods(threshold, iterations, flat_weights, bootstrap, resamples)
    classical = Estimators.checked(estimators, estimator_covariance)
    if ranges is not None and (lmin, lmax) != (2, None):
        raise InputError("ranges replaces lmin and lmax; give only one of the two forms")
    tracers = tracers_of(galaxies, spectra, mask=galaxies_mask, nz=nz, bias=bias, shot_noise=shot_noise)
    theory, tt = settled_theory(tracers, spectra, cosmology, limber, cmb_spectrum)

    named, masking = named_templates(templates), {"mask_threshold": mask_threshold, "check": check}
    prepare = partial(
        prepare_cmb,
        mask=cmb_mask,
        templates=[template.map for template in named],
        remove_kinetic_quadrupole=remove_kinetic_quadrupole,
        frequency_ghz=frequency_ghz,
        mask_threshold=mask_threshold,
        check=check,
    )
    # A grid's maps may differ in nside, frame and beam, so each is prepared alone.
    apart = ranges is not None and is_list_of_maps(cmb)
    stacks = [prepare(each) for each in cmb] if apart else [prepare(cmb)]  # type: ignore[union-attr]
    skies = [tracer_sky(tracer, several=len(tracers) > 1, **masking) for tracer in tracers]
    bands = bands_of([(lmin, lmax)] if ranges is None else ranges, min(sky.nside for sky in stacks + skies))

    observing = Observing(stacks[0].frame, named, threads, check)
    whole = Band(min(band.lmin for band in bands), max(band.lmax for band in bands))
    seen = observe_tracers(tracers, skies, spectra, whole, observing, **theory)
    pipeline = Pipeline(
        seen, observing, bands, tt, simulations, seed, inpainting, resampling, null_tests, classical
    )
    said = theory_assumptions(seen, theory, own_tt=cmb_spectrum is not None)

    def described(detection: Detection, sky: MaskedSky) -> Detection:
        return replace(detection, assumptions=stated_assumptions(detection, sky, seen, said))

    columns = [[described(each, sky) for each in column] for sky, column in pipeline.run(stacks)]
    if ranges is None:
        return [column[0] for column in columns] if stacks[0].values.ndim == 2 else columns[0][0]
    given: Any = (
        cmb if apart and len(columns) == len(stacks) else [cmb if len(columns) == 1 else None] * len(columns)
    )
    names = tuple(name_of(each, f"CMB map {index + 1}") for index, each in enumerate(given))
    return DetectionGrid(names, tuple(zip(*columns, strict=True)))


def checked_methods(
    threshold: str, iterations: int, flat_weights: bool, bootstrap: str, resamples: int
) -> tuple[Inpainting, Resampling]:
    inpainting = Inpainting(
        one_of("threshold", threshold, RULES),
        whole_number("iterations", iterations, least=1, most=MAX_ITERATIONS),
        bool(flat_weights),
    )
    resampling = Resampling(
        one_of("bootstrap", bootstrap, METHODS),
        whole_number("resamples", resamples, least=0, most=MAX_RESAMPLES),
    )
    return inpainting, resampling


def _checked_simulations(simulations: Any) -> int | Sequence[MapLike]:
    own = is_list_of_maps(simulations) or (isinstance(simulations, np.ndarray) and simulations.ndim == 2)
    count = whole_number(
        "simulations",
        len(simulations) if own else simulations,
        least=FEWEST_SIMULATIONS,
        most=MAX_SIMULATIONS,
    )
    return list(simulations) if own else count
