"""`isw.bandpowers`: the spectra of tracers with the CMB and with each other, ready for a likelihood."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import block_diag

from isw._base.errors import InputError
from isw._base.limits import check_memory
from isw._base.types import Array, FilePath, Spectrum
from isw._base.workers import serial_blas, worker_count
from isw.harmonics.bands import Band, bands_of
from isw.harmonics.masked.coupling import separable_width
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import with_length
from isw.sky.inputs import MapLike, MapsLike, is_list_of_maps
from isw.sky.map_power import checked_harmonics
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.templates import TemplatesLike, shared_templates
from isw.spectra.binnings import membership, multipole_edges, requested_bins
from isw.spectra.joint import JointSpectra, measure_jointly
from isw.spectra.results import Bandpowers, TracerKind, TracerRecord, check_covariance
from isw.theory.cosmology import CosmologyLike
from isw.theory.curves import Curve, CurveLike
from isw.theory.spectra import Spectra
from isw.theory.tracers import Galaxies
from isw.tracers.bias_and_noise import TracerFit
from isw.tracers.cmb_side import check_leakage, cmb_side
from isw.tracers.model import TracerSet, fit_tracers
from isw.tracers.tracer import Theory, Tracer, TracersLike, observe_tracers, theory_of, tracers_of

BAND_GROWTH = 1.2
MOST_BANDS = 10_000
FEWEST_MODES = 30
"""In a band of two tracers. With fewer, its distribution is too skewed for a Gaussian likelihood."""
NOTABLE_EXCESS = 0.3
"""A band is marked if excess power could shift it by this many of its errors."""


@overload
def bandpowers(
    cmb: MapLike, tracers: TracersLike, spectra: Spectra | None = None, **options: Any
) -> Bandpowers: ...
@overload
def bandpowers(
    cmb: Sequence[MapLike], tracers: TracersLike, spectra: Spectra | None = None, **options: Any
) -> list[Bandpowers]: ...
@serial_blas()  # type: ignore[misc]
def bandpowers(
    cmb: MapsLike,
    tracers: TracersLike,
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
    bins: int | ArrayLike | None = None,
    cosmology: CosmologyLike = "planck18",
    physics: str = "full",
    limber: bool = False,
    cmb_spectrum: Spectrum | FilePath | None = None,
    mask_threshold: float = 0.9,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    check: bool = True,
    workers: int | None = None,
) -> Bandpowers | list[Bandpowers]:
    """Every spectrum of the tracers with the CMB and with each other, with windows and one covariance.

    The covariance is the Gaussian one of the tracers' fitted model, through each map's own mask and
    templates. It includes any excess power that the maps show, and bands with that power are marked.

    Parameters
    ----------
    cmb : SkyMap, ObservedSky, path or array
        One map, or a stack or list of maps that share one mask and beam.
    tracers : map, Tracer or list of Tracer
        Galaxies and CMB lensing, as for `detect`. They need an n(z), or else `spectra`.
    bins : int or array, optional
        A width, or in place of `lmin` and `lmax` the first multipole of each band and then lmax + 1.
        By default bands hold one multipole up to l = 7, and are 20% wide above it. Each spectrum joins
        the bands that its masks cannot tell apart.
    spectra, nz, bias, fit_bias, bias_prior, shot_noise : optional
        As in `detect`.
    cmb_mask, galaxies_mask, templates, lmin, lmax : optional
        As in `detect`.
    cosmology, physics, limber, cmb_spectrum : optional
        As in `detect`. The theory sets the weights and the covariance.
    mask_threshold, remove_kinetic_quadrupole, frequency_ghz, check, workers : optional
        As in `detect`.

    Returns
    -------
    Bandpowers
        A list of them for a stack. The CMB is the first of its tracers, and is named "T".

    Examples
    --------
    >>> import isw
    >>> survey = isw.survey_preset("euclid")
    >>> sky = isw.simulate(survey, 8, rng=1)
    >>> galaxies = isw.Tracer(sky.galaxies, sky.galaxies_mask, nz=survey.nz, name="g")
    >>> list(isw.bandpowers(sky.cmb, galaxies, cmb_mask=sky.cmb_mask).spectra)
    [('T', 'g'), ('g', 'g')]
    """
    threads = worker_count(workers)
    biases: dict[str, Any] = {"bias": bias, "fit_bias": fit_bias, "bias_prior": bias_prior}
    given = _named(
        tracers_of(tracers, spectra, mask=galaxies_mask, nz=nz, shot_noise=shot_noise, **biases), tracers
    )
    theory = theory_of(given, spectra, cosmology, limber, cmb_spectrum, physics)
    if theory is None:
        raise InputError("the covariance of bandpowers needs a theory; give nz= (--nz) for each galaxy map")
    masking: dict[str, Any] = {
        "templates": shared_templates(templates),
        "mask_threshold": mask_threshold,
        "check": check,
    }
    sky = observe_cmb(
        cmb,
        cmb_mask,
        remove_kinetic_quadrupole=remove_kinetic_quadrupole,
        frequency_ghz=frequency_ghz,
        **masking,
    )
    observed = observe_tracers(given, **masking)
    band, edges = _bands(bins, lmin, lmax, min(sky.nside, *(tracer.sky.nside for tracer in observed)))
    own_ends = [end for tracer in observed for end in _range(tracer, band) if band.lmin < end <= band.lmax]
    edges = np.union1d(edges, own_ends).astype(int)
    count = (len(edges) - 1) * len(given) * (len(given) + 3) // 2
    if count > MOST_BANDS:
        raise InputError(
            f"{len(given)} tracers would give {count} bands, and the limit is {MOST_BANDS}; "
            "give fewer tracers, or wider bins"
        )
    check_memory(32 * count**2, f"the covariance of {count} bands", "give fewer tracers, or wider bins")
    results = _measured(sky, fit_tracers(observed, theory, band, sky.frame, threads), theory, edges)
    return results if sky.values.ndim == 2 else results[0]


def _named(tracers: Sequence[Tracer], given: Any) -> list[Tracer]:
    """Tracers that came with no name get one that suits a file and a parameter."""
    own = [
        item.name if isinstance(item, Tracer) else None
        for item in (given if is_list_of_maps(given) else [given])
    ]
    kinds = ["kappa" if tracer.lensing else "galaxies" for tracer in tracers]
    names = [
        name or (kind if kinds.count(kind) == 1 else f"{kind}_{place}")
        for place, (name, kind) in enumerate(zip(own, kinds, strict=True), 1)
    ]
    for name in names:
        if ["T", *names].count(name) > 1:
            raise InputError(
                f"two maps are named {name!r}; give each tracer a name of its own, other than 'T'"
            )
    return [replace(tracer, name=name) for tracer, name in zip(tracers, names, strict=True)]


def _bands(bins: Any, lmin: int, lmax: int | None, nside: int) -> tuple[Band, Array]:
    """Within the limits of a detection, whose tracer model they share."""
    if not np.ndim(bins):
        lmax = bands_of([(lmin, lmax)], nside)[0].lmax
    band, edges = requested_bins(bins, lmin, lmax, nside)
    bands_of([(band.lmin, band.lmax)], nside)
    return band, multipole_edges(band, 1, BAND_GROWTH) if edges is None else edges


def _range(tracer: Tracer, band: Band) -> tuple[int, int]:
    """Its first multipole, and the one after its last."""
    return max(band.lmin, tracer.lmin or 2), min(band.lmax, tracer.lmax or band.lmax) + 1


def _measured(cmb: ObservedSky, seen: TracerSet, theory: Theory, edges: Array) -> list[Bandpowers]:
    model = seen.model
    assert model is not None
    footprint, tt = cmb_side(cmb, theory.tt, seen.lmax, workers=seen.workers)
    seen.check_overlap(footprint)
    check_leakage(theory.tt, cmb, [seen.band], seen.workers)
    data = checked_harmonics(cmb, footprint, tt, seen.lmax, seen.workers)
    footprints = [footprint, *seen.footprints]
    length = min(each.lmax for each in footprints) + 1
    beams = np.vstack([cmb.window(length - 1), model.windows[:, :length]]) * (np.arange(length) >= 2)
    power, excess, noise, clustering = (
        np.pad(with_length(each, length), ((1, 0), (1, 0), (0, 0)))
        for each in (model.power, model.excess, model.noise, model.spectra.gg_matrix)
    )
    # What small scales alias into a map is removed with its noise, so that the windows can end early.
    aliased = power - excess - noise - clustering * beams[:, None] * beams
    power[0, 0] = tt[:length]
    power[0, 1:] = power[1:, 0] = with_length(model.spectra.gt_matrix, length) * beams[0] * beams[1:]

    layout = _layout(footprints, seen, edges)
    pairs = np.array(list(layout))
    joint = measure_jointly(footprints, [data, *seen.data[:, None]], power, pairs, edges, seen.workers)
    parts = [
        _spectrum(joint, index, edges, own, beams[a] * beams[b], noise[a, b], aliased[a, b])
        for index, ((a, b), own) in enumerate(layout.items())
    ]
    mixings, *columns = zip(*parts, strict=True)
    ell, windows, subtracted, noise_shape = map(np.concatenate, columns)
    mixing, sums = block_diag(mixings, format="csr"), joint.values.reshape(len(data), -1)
    covariance = mixing @ (mixing @ joint.covariance.reshape(sums.shape[1], -1)).T
    covariance = (covariance + covariance.T) / 2
    check_covariance(covariance, "these bandpowers", "leave out any tracer that repeats the others")

    pairs = np.repeat(pairs, list(map(len, mixings)), axis=0)
    # Two tracers may share all of the excess that each shows, even where that cannot be measured.
    strength = np.sqrt(np.einsum("iil->il", excess)) / beams.clip(1e-3)
    marked = np.abs(np.vecdot(windows, strength[pairs].prod(1))) > NOTABLE_EXCESS * np.sqrt(
        np.diag(covariance)
    )
    notes, doubts = (
        tuple(dict.fromkeys(each)) for each in (cmb.notes + seen.notes, cmb.doubts + seen.doubts)
    )
    records = TracerRecord("T", "temperature"), *map(_record, seen.tracers, model.fits)
    shared = covariance, windows, subtracted, noise_shape, marked, notes, doubts
    return [Bandpowers(records, pairs, ell, mixing @ each - subtracted, *shared) for each in sums]


def _layout(footprints: Sequence[Footprint], seen: TracerSet, edges: Array) -> dict[tuple[int, int], Array]:
    """The edges of each pair of fields that share sky and multipoles, but for the CMB with itself."""
    ranges = [(edges[0], edges[-1]), *(_range(tracer, seen.band) for tracer in seen.tracers)]
    within = [(start <= edges) & (edges <= stop) for start, stop in ranges]
    layout = {}
    for a, b in list(itertools.combinations_with_replacement(range(len(footprints)), 2))[1:]:
        first, second, own = footprints[a], footprints[b], edges[within[a] & within[b]]
        if first.meets(second) and len(own) > 1:
            layout[a, b] = _joined(own, first, second, FEWEST_MODES if a else 1)
    return layout


def _joined(edges: Array, first: Footprint, second: Footprint, fewest_modes: int) -> Array:
    """Those of `edges` that leave bands which the two masks can tell apart, and which hold enough modes."""
    overlap = first.overlap(second)
    narrowest = separable_width(first.mask_power(second)[: 3 * min(first.nside, second.nside)], overlap)
    projected = max(len(each.removed) for each in (first, second))
    # The modes below each edge, less those that went with the monopole, dipole and templates.
    modes = np.maximum(overlap * edges**2 - projected, overlap * (edges**2 - 4) / 2)
    kept = [0]
    for place in range(1, len(edges)):
        if edges[place] - edges[kept[-1]] >= narrowest and modes[place] - modes[kept[-1]] >= fewest_modes:
            kept.append(place)
    return edges[[0, *kept[1:-1], -1]]


class _Spectrum(NamedTuple):
    """One pair's bands, which are `mixing` times its sums in the narrowest bands."""

    mixing: Array
    ell: Array
    windows: Array
    noise: Array
    noise_shape: Array


def _spectrum(
    joint: JointSpectra,
    pair: int,
    narrow: Array,
    edges: Array,
    beams: Spectrum,
    noise: Spectrum,
    aliased: Spectrum,
) -> _Spectrum:
    """Bands that undo the masks and beams of a spectrum that is flat in each (Hivon et al. 2002, Eq 26)."""
    shown = joint.windows[pair]
    joining = with_length(membership(edges), narrow[-1])[:, narrow[:-1]].astype(float)
    flat = membership(np.r_[2, edges[1:-1], len(beams)])
    mixing = np.linalg.solve(joining @ (shown * beams) @ flat.T, joining)
    white = joint.white[pair]
    subtracted = white * noise[-1] + shown @ (noise - noise[-1] + aliased)
    ell = (edges[:-1] + edges[1:] - 1) / 2
    return _Spectrum(mixing, ell, mixing @ shown * beams, mixing @ subtracted, mixing @ white)


def _record(tracer: Tracer, fit: TracerFit) -> TracerRecord:
    kind: TracerKind = "lensing" if tracer.lensing else "galaxies"
    record = TracerRecord(str(tracer.name), kind, noise=fit.shot_noise, noise_error=fit.shot_noise_error)
    if not isinstance(source := tracer.source, Galaxies):
        return record
    bias, fitted = source.bias, math.isinf(tracer.bias_freedom)
    assert isinstance(bias, Curve)
    if fitted and fit.bias:
        bias = Curve(
            bias.z, fit.bias * (np.ones(len(bias.z)) if isinstance(tracer.bias, Real) else bias.values)
        )
    slope = source.magnification if isinstance(source.magnification, Curve) else None
    return replace(
        record,
        nz=source.nz,
        bias=bias,
        magnification=slope,
        bias_fitted=fitted,
        bias_prior=tracer.bias_prior,
        rsd=tracer.rsd,
    )
