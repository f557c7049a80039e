"""`isw.stack`: from a CMB map and a catalogue to a stack, its covariance and its significance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from isw._base import progress
from isw._base.arguments import numbers, one_of, real_number
from isw._base.errors import InputError
from isw._base.streams import root_seed
from isw._base.types import Array, Seed
from isw._base.workers import serial_blas, worker_count
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.labels import warn_of
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.templates import TemplatesLike, shared_templates
from isw.stacking.apertures import Centres
from isw.stacking.cleaning import cleaned, removed_components
from isw.stacking.expectation import amplitude_of, predicted
from isw.stacking.matched import ShapeLike
from isw.stacking.measurement import APERTURES, Filtered, Stacker, check_counts, check_size, finest_angle
from isw.stacking.objects import Objects, ObjectsLike, as_objects
from isw.stacking.results import Stack
from isw.stats.pvalues import TAILS, Scan
from isw.theory.cmb import checked_cmb_spectrum, cmb_spectrum
from isw.theory.cosmology import CosmologyLike
from isw.theory.spectra import Spectra
from isw.tracers.tracer import TracersLike, observe_tracers, theory_of, tracers_of

FILTERS = (*APERTURES, "matched")
MOST_RADII = 200
MOST_IMAGES = 16
"""A longer stack of maps is taken for simulations, whose images would cost more than all the rest."""


@overload
def stack(cmb: MapLike, objects: ObjectsLike, *, radii: Any, **options: Any) -> Stack: ...
@overload
def stack(cmb: Sequence[MapLike], objects: ObjectsLike, *, radii: Any, **options: Any) -> list[Stack]: ...
@serial_blas()  # type: ignore[misc]
def stack(
    cmb: MapsLike,
    objects: ObjectsLike,
    *,
    cmb_mask: MapLike | None = None,
    radii: Any,
    cl: Any = None,
    filter: str = "top_hat",
    scaled: bool = False,
    shape: ShapeLike | None = None,
    coverage: float = 0.0,
    tail: str = "both",
    galaxies: TracersLike | None = None,
    spectra: Spectra | None = None,
    templates: TemplatesLike = (),
    cosmology: CosmologyLike = "planck18",
    physics: str = "full",
    limber: bool = False,
    mask_threshold: float = 0.9,
    check: bool = True,
    rng: Seed = None,
    workers: int | None = None,
) -> Stack | list[Stack]:
    """Stack the CMB on voids or superclusters, with exact errors and one p-value for all the radii.

    Parameters
    ----------
    cmb : SkyMap, path or array
        One map, or a stack or list of maps that share a mask and a beam.
    objects : path, table, Objects or (lon, lat)
        A catalogue as `read_objects` takes it, or Galactic longitudes and latitudes in degrees.
    cmb_mask : map, optional
        1 where observed, at any nside and in any frame. NaN and UNSEEN pixels are masked too.
    radii : float or array
        In degrees or, if `scaled`, in each object's own radius. Give every radius that you will look at.
    cl : array, path, Spectra or Cosmology, optional
        The CMB's spectrum with no beam or noise, by default that of the theory. Where the map's power on
        small scales differs from it, as noise makes it, the errors use the map's own.
    filter : {"top_hat", "profile", "matched"}
        The mean inside R less the mean between R and √2 R; the mean between each radius and the one
        before; or the best estimate of the height of `shape`.
    scaled : bool
        Scale the filter to each object's radius.
    shape : function, (x, values) or path, optional
        For the matched filter, the profile against x = θ / R. The default is exp(−x² / 2).
    coverage : float
        Leave out an object unless this share of each of its discs and rings is observed.
    tail : {"both", "cold", "hot"}
        The sign that counts as extreme. Choose it before you look.
    galaxies : Tracer or list of Tracer, optional
        Maps of the matter, from which ΛCDM's expectation and an amplitude follow.
    spectra : Spectra, optional
        Their theory, in place of each tracer's n(z).
    templates : maps, or a mapping of names to maps
        Projected out of the CMB map and the tracers, with the monopole and dipole.
    cosmology : optional
        Gives the default `cl`, the tracers' theory, and the distances to objects with radii in Mpc.
    physics, limber : optional
        How the tracers' theory is computed, as in `theory_spectra`.
    mask_threshold, check : optional
        As in `observe`.
    rng : int or numpy.random.Generator, optional
        For the draws behind `pvalue`, which they fix to about 1% of itself.
    workers : int, optional
        Threads. Results do not depend on them.

    Returns
    -------
    Stack
        A list of them for a stack of maps.

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 16, rng=1)
    >>> voids = [20, 140, 260], [45, -60, 70]
    >>> result = isw.stack(sky.cmb, voids, cmb_mask=sky.cmb_mask, radii=[8, 12, 16], rng=1)
    >>> result.covariance.shape, result.pvalue >= result.best_pvalue
    ((3, 3), True)
    """
    seed, threads, radii = root_seed(rng), worker_count(workers), _checked_radii(radii)
    one_of("filter", filter, FILTERS)
    scan = Scan.of(len(radii), one_of("tail", tail, TAILS), seed)
    coverage = real_number("coverage", coverage, least=0, most=1)
    if shape is not None and filter != "matched":
        raise InputError("shape is the matched filter's; give filter='matched' (--filter), or leave it out")
    if spectra is not None and galaxies is None:
        raise InputError("spectra is the theory of the tracers; give galaxies too, or give the CMB's as cl")
    tracers = [] if galaxies is None else tracers_of(galaxies, spectra)
    if tracers and spectra is None and not tracers[0].has_source:
        raise InputError("the expectation needs a theory; give galaxies=isw.Tracer(map, mask, nz=...) (--nz)")
    universe = cosmology if spectra is None else "planck18"
    theory = theory_of(tracers, spectra, universe, limber, physics=physics) if tracers else None
    cl = spectra if cl is None else cl
    tt = cmb_spectrum(cosmology) if cl is None else checked_cmb_spectrum(cl)
    found = as_objects(objects, scaled, cosmology)

    masking: dict[str, Any] = {
        "templates": shared_templates(templates),
        "mask_threshold": mask_threshold,
        "check": check,
    }
    sky = observe_cmb(cmb, cmb_mask, **masking)
    centres = Centres.of(found, sky.observed, sky.frame)
    centres.check_fit(radii.max())
    check_size(len(found), len(radii), 8 * (len(radii) + 6 + len(sky.templates)) * sky.observed.size)
    angle = finest_angle(filter, radii, centres)
    stacker, doubts = Stacker.of(sky, centres, tt, angle, coverage, threads), sky.doubts
    further: tuple[str, ...] = ()
    if theory is not None:
        expected, further, theirs = predicted(
            observe_tracers(tracers, **masking), theory, sky, angle, threads
        )
        stacker, doubts = replace(stacker, prediction=expected), (*doubts, *theirs)
    measured = stacker.measure(filter, radii, shape)
    check_counts(measured.counts, radii, sky.nside)
    notes = [*sky.notes, *found.notes, *_notes(sky, found, measured.counts.min(), cl is None), *further]

    shared: dict[str, Any] = {"scaled": bool(scaled), "objects": len(found), "seed": seed}
    shared |= {"assumptions": tuple(map(str, dict.fromkeys(notes))), "doubts": tuple(map(str, doubts))}
    results = list(_stacks(stacker, filter, measured, scan, shared))
    return results if sky.values.ndim == 2 else results[0]


@serial_blas()
def stack_values(
    cmb: MapsLike,
    objects: ObjectsLike,
    *,
    cmb_mask: MapLike | None = None,
    radii: Any,
    filter: str = "top_hat",
    scaled: bool = False,
    coverage: float = 0.0,
    templates: TemplatesLike = (),
    mask_threshold: float = 0.9,
    check: bool = True,
    workers: int | None = None,
) -> Array:
    """Each object's own value at each radius, with no errors: for splits, jackknives and other weights.

    Parameters
    ----------
    cmb, objects, cmb_mask, radii, scaled, coverage, templates, mask_threshold, check, workers
        As in `stack`.
    filter : {"top_hat", "profile"}

    Returns
    -------
    ndarray, shape (objects, radii), after an axis of maps for a stack of them
        In µK, with NaN where an object is left out. Its weighted mean over objects is `Stack.values`.

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 16, rng=1)
    >>> isw.stack_values(sky.cmb, ([20, 140, 260], [45, -60, 70]), radii=[8, 12]).shape
    (3, 2)
    """
    threads, radii = worker_count(workers), _checked_radii(radii)
    apertures = APERTURES[one_of("filter", filter, APERTURES)](radii)
    coverage, found = real_number("coverage", coverage, least=0, most=1), as_objects(objects, scaled)
    sky = observe_cmb(cmb, cmb_mask, templates=templates, mask_threshold=mask_threshold, check=check)
    warn_of(sky.notes)
    centres, maps = Centres.of(found, sky.observed, sky.frame), np.atleast_2d(sky.values)
    centres.check_fit(radii.max())
    check_size(len(found), len(radii), 8 * len(maps) * len(found) * len(radii))
    components = removed_components(sky.footprint(2, name="the CMB map", workers=threads), threads)
    values = np.empty((len(maps), len(found), len(radii)))
    for own, row in zip(values, maps, strict=True):
        (clean,) = cleaned(row[None].astype(float), components, threads)
        own[centres.order] = apertures.of_each_object(centres, clean, coverage, threads).T
    return values if sky.values.ndim == 2 else values[0]


def _stacks(
    stacker: Stacker, filter: str, found: Filtered, scan: Scan, shared: dict[str, Any]
) -> Iterator[Stack]:
    rings, count = stacker.rings_beside(filter, found), len(found.values)
    each_map = stacker.each_map(rings.radii[-1] if count <= MOST_IMAGES else None)
    with progress.task("Stacks", count) as advance:
        for row, (power, measured, image) in enumerate(each_map):
            values, covariance = found.values[row], found.response.covariance(power)
            if not (errors := np.sqrt(np.diag(covariance))).all():
                raise InputError("the CMB map has no power that these filters see; check the map and cl")
            fit = (None, None) if found.expected is None else amplitude_of(values, found.expected, covariance)
            yield Stack(
                filter=filter,
                radii=found.radii,
                values=values,
                covariance=covariance,
                pvalue=scan.pvalue(values / errors, covariance),
                tail=scan.tail,
                counts=found.counts,
                profile=rings.profile(row, power),
                image=image,
                measured_power=bool(measured),
                expected=found.expected,
                amplitude=fit[0],
                amplitude_error=fit[1],
                **shared,
            )
            advance(1)


def _checked_radii(given: Any) -> Array:
    if hasattr(given, "unit"):
        raise InputError("radii has a unit; give plain numbers, in degrees or in each object's radius")
    radii = np.atleast_1d(numbers("radii", given)).astype(float)
    if radii.ndim > 1 or not 0 < radii.size <= MOST_RADII:
        raise InputError(
            f"radii has shape {radii.shape}; give from 1 to {MOST_RADII} radii to try. For a radius of each "
            "object's own, use isw.Objects(lon, lat, radius=...) and scaled=True"
        )
    if not (np.isfinite(radii) & (radii > 0)).all():
        raise InputError(f"radii={radii.tolist()} are not all above zero; a profile's first ring starts at 0")
    return radii


def _notes(sky: ObservedSky, objects: Objects, fewest: int, default_cl: bool) -> list[str]:
    removed = ", ".join(["monopole", "dipole", *sky.template_names][:-1])
    notes = [
        f"The CMB map has nside {sky.nside} and {sky.beam_in_words}, on {sky.sky_fraction:.0%} of the sky. "
        f"Its {removed} and {['dipole', *sky.template_names][-1]} were removed.",
        "The errors are those of a Gaussian CMB that is unrelated to the objects, with "
        + ("the cosmology's spectrum." if default_cl else "the spectrum that was given."),
    ]
    if objects.radius is not None:
        notes.append(f"The objects' median radius is {np.median(objects.radius):.3g}°.")
    if fewest < (count := len(objects)):
        notes.append(
            f"Up to {count - fewest:,} of the {count:,} objects are left out at a radius, because they "
            "are masked, have no weight, or fall between pixels."
        )
    return notes
