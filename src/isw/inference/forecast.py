"""The significance with which a survey should detect the ISW effect, and what it should then measure."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from isw._base.arguments import numbers, real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_LMAX
from isw._base.results import Result
from isw._base.types import Array, Spectrum
from isw.harmonics.modes import multiplicity
from isw.inference.likelihood import Likelihood
from isw.inference.parameters import canonical_names
from isw.mocks.survey import Survey, SurveyLike, as_surveys
from isw.spectra.results import Bandpowers, TracerRecord
from isw.theory.cmb import checked_cmb_spectrum, spectrum_array
from isw.theory.curves import Curve
from isw.theory.predictions import joint_spectra
from isw.theory.spectra import CmbSpectrumLike, Spectra, predicted_weights, with_cmb
from isw.theory.tracers import CmbLensing

PARAMETERS = ("A", "Omega_m", "sigma8", "w0", "wa", "mu0", "Sigma0")
MOST_TRACERS = 12
_BAND_RATIO = 1.25
_UNMEASURED = 1e3
_MASK_NSIDE = 64


@dataclass(frozen=True)
class ExpectedError:
    """One parameter's Gaussian errors around its fiducial value. None means that the data do not limit it.

    Attributes
    ----------
    alone
        From all spectra, with the biases and shot noises marginalised and the other parameters fixed.
    together
        The same, with the other parameters of the forecast marginalised too.
    isw_only
        From the cross spectra with the temperature, with all else known.
    """

    fiducial: float
    alone: float | None
    together: float | None
    isw_only: float | None


@dataclass(frozen=True, eq=False)
class TracerForecast:
    """One tracer on its own."""

    name: str
    description: str
    sky_fraction: float
    signal_to_noise: float
    cumulative: Array


@dataclass(frozen=True, eq=False)
class Forecast(Result):
    """The expected z of the optimal amplitude test, with all tracers together.

    Attributes
    ----------
    ell, cumulative
        The signal-to-noise ratio from the first multipole up to each of `ell`.
    ceiling
        What a perfect tracer of the whole late ISW effect would give on the same sky, where that is known.
        With the full physics it includes what the tracers gain from the rest of the temperature.
    parameters
        The `ExpectedError` of each parameter that was asked for.
    """

    kind: ClassVar[str] = "forecast"

    signal_to_noise: float
    ell: Array
    cumulative: Array
    tracers: list[TracerForecast]
    sky_fraction: float
    ceiling: float | None
    theory: str
    parameters: dict[str, ExpectedError] = field(default_factory=dict)

    @property
    def amplitude_error(self) -> float:
        return 1 / self.signal_to_noise if self.signal_to_noise else math.inf


def forecast(
    survey: SurveyLike | Spectra,
    *,
    sky_fraction: float | None = None,
    lmin: int = 2,
    lmax: int = 100,
    lensing_noise: float | Spectrum | None = None,
    shot_noise: float | Sequence[float] | None = None,
    cl: CmbSpectrumLike | None = None,
    limber: bool = False,
    parameters: Sequence[str] = (),
) -> Forecast:
    """(S/N)² = f_sky Σ (2l + 1) C_gTᵀ (C_gg + N)⁻¹ C_gT / C_TT, the mean information in Eq 21 of Dupé et al.

    Parameters
    ----------
    survey
        ``"2mass"``, ``"euclid"``, a `Survey`, a list of them with no galaxies in common, or `Spectra`.
    sky_fraction
        The sky common to the CMB and all tracers. By default each survey counts where its mask overlaps the
        CMB's, and `Spectra` cover the full sky.
    lmin, lmax
        The multipoles to count.
    lensing_noise
        Add the CMB lensing convergence as a tracer, with this noise spectrum: a number, or N_l from l = 0.
    shot_noise
        With `Spectra`: 1 / n̄ in steradians for each tracer. The default is none.
    cl
        The CMB spectrum, or its file, in place of the cosmology's. Add to it any noise of the CMB map.
    limber
        Use Limber's approximation.
    parameters
        Those of `fit`, such as ``["w0", "wa"]``, whose errors to forecast too. This needs surveys.

    Returns
    -------
    Forecast

    Examples
    --------
    >>> import isw
    >>> print(f"{isw.forecast('euclid').signal_to_noise:.1f}")
    5.5
    """
    lmin = whole_number("lmin", lmin, least=2)
    lmax = whole_number("lmax", lmax, least=lmin, most=MAX_LMAX)
    if isinstance(survey, Spectra):
        setting = _from_spectra(survey, shot_noise, lensing_noise, lmax)
    else:
        setting = _from_surveys(as_surveys(survey), shot_noise, lensing_noise, lmax, limber)
    spectra = setting.spectra
    tt = spectra.tt if cl is None else checked_cmb_spectrum(cl)
    _check_reach("the spectra" if cl is None else "cl", min(spectra.lmax, len(tt) - 1), lmax)
    used = slice(lmin, lmax + 1)
    if not tt[used].all():
        raise InputError(f"the CMB spectrum is zero at l={lmin + np.argmin(tt[used])}; lower lmax")
    weight = multiplicity(lmax)[used] / tt[used]
    gg = np.moveaxis(
        spectra.gg_matrix[..., used] + np.eye(spectra.tracers)[..., None] * setting.noise[:, used], -1, 0
    )
    gt = spectra.gt_matrix.T[used]

    def information(seen: Array, gt: Array = gt) -> Array:
        return weight * np.sum(predicted_weights(gg[:, seen][:, :, seen], gt[:, seen]) ** 2, axis=-1)

    patterns, areas = _regions(setting, sky_fraction)
    joint = np.sqrt(
        np.cumsum(sum(area * information(seen) for seen, area in zip(patterns, areas, strict=True)))
    )
    tracers = []
    for (name, description), alone, area in zip(
        setting.labels, np.eye(spectra.tracers, dtype=bool), areas @ patterns, strict=True
    ):
        cumulative = np.sqrt(area * np.cumsum(information(alone)))
        tracers.append(TracerForecast(name, description, float(area), float(cumulative[-1]), cumulative))
    ceiling = None
    if spectra.isw is not None and len(spectra.isw) > lmax:
        late = spectra.gt_late_matrix.T[used]
        from_late = areas @ [information(seen, late).sum() for seen in patterns]
        ceiling = math.sqrt(areas.sum() * weight @ spectra.isw[used] + max(joint[-1] ** 2 - from_late, 0))
    theory = setting.theory + ("" if cl is None else ", with the CMB spectrum given")
    errors = {}
    if parameters:
        if not setting.surveys:
            raise InputError("parameters needs a survey, since Spectra do not say how they change")
        seen = replace(spectra, tt=tt[: lmax + 1], check_units=False)
        bandpowers = expected_bandpowers(setting.surveys, seen, setting.noise, lmin, patterns, areas)
        errors = expected_errors(parameters, bandpowers, setting.surveys[0])
    ell = np.arange(lmin, lmax + 1)
    return Forecast(float(joint[-1]), ell, joint, tracers, float(areas.sum()), ceiling, theory, errors)


@dataclass(frozen=True)
class _Setting:
    spectra: Spectra
    noise: Array
    labels: list[tuple[str, str]]
    theory: str
    surveys: Sequence[Survey] = ()


def _from_spectra(spectra: Spectra, shot_noise: Any, lensing_noise: Any, lmax: int) -> _Setting:
    if lensing_noise is not None:
        raise InputError("lensing_noise needs a survey; with Spectra, give each tracer's noise as shot_noise")
    given = np.atleast_1d(numbers("shot_noise", 0 if shot_noise is None else shot_noise))
    if given.shape not in ((1,), (spectra.tracers,)):
        raise InputError(f"shot_noise has shape {given.shape}; give one number, or {spectra.tracers}")
    levels = [real_number("shot_noise", level, least=0) for level in np.resize(given, spectra.tracers)]
    labels = [(f"tracer {number}", f"noise {level:.4g} sr") for number, level in enumerate(levels, 1)]
    return _Setting(spectra, np.outer(levels, np.ones(lmax + 1)), labels, "the spectra given")


def _described(survey: Survey) -> str:
    """With what was read from its tables."""
    curves = (survey.tracer.nz, survey.tracer.bias, survey.tracer.magnification)
    read = [note.removesuffix(".") for curve in curves if isinstance(curve, Curve) for note in curve.notes]
    return ". ".join([survey.description, *read])


def _from_surveys(
    surveys: list[Survey], shot_noise: Any, lensing_noise: Any, lmax: int, limber: bool
) -> _Setting:
    if shot_noise is not None:
        raise InputError("shot_noise is for Spectra; a survey's comes from its density")
    tracers: list[Any] = [survey.tracer for survey in surveys]
    noise = [np.full(lmax + 1, survey.shot_noise) for survey in surveys]
    labels = [(survey.name, _described(survey)) for survey in surveys]
    if lensing_noise is not None:
        is_white = np.ndim(lensing_noise) == 0
        level = spectrum_array("lensing_noise", [lensing_noise] * (lmax + 1) if is_white else lensing_noise)
        _check_reach("lensing_noise", len(level) - 1, lmax)
        tracers.append(CmbLensing())
        noise.append(level[: lmax + 1])
        labels.append(("CMB lensing", f"noise {level[2]:.4g} sr" + ("" if is_white else " at l = 2")))
    cosmology, physics = surveys[0].cosmology, surveys[0].physics
    spectra = joint_spectra(tracers, lmax=lmax, cosmology=cosmology, physics=physics, limber=limber)
    for row, (survey, gg) in enumerate(zip(surveys, spectra.gg_diagonal, strict=False)):
        noise[row] += survey.faults.excess(gg)
    method = "Limber's approximation" if limber else "the full Bessel integral"
    model = "linear" if physics == "paper" else "the full physics"
    return _Setting(spectra, np.array(noise), labels, f"{model}, by {method}, for {cosmology.name}", surveys)


def _check_reach(name: str, reach: int, lmax: int) -> None:
    if reach < lmax:
        raise InputError(f"lmax={lmax} is past the end of {name}; use lmax <= {reach}")


def _regions(setting: _Setting, sky_fraction: float | None) -> tuple[Array, Array]:
    """Which tracers see each region of the CMB's sky, and its share of the sphere."""
    count = setting.spectra.tracers
    if sky_fraction is not None or not setting.surveys:
        area = 1.0 if sky_fraction is None else real_number("sky_fraction", sky_fraction, least=1e-6, most=1)
        return np.ones((1, count), bool), np.array([area])
    masks = [survey.masks(_MASK_NSIDE, threshold=0.5) for survey in setting.surveys]
    cmb = masks[0][0]
    seen = np.array([galaxies for _, galaxies in masks] + [cmb] * (count - len(masks)))[:, cmb]
    if not seen.any():
        raise InputError("cmb_mask and galaxies_mask keep no sky in common")
    seen = seen[:, seen.any(axis=0)]
    _, first, pixels = np.unique(
        2 ** np.arange(count, dtype=np.uint64) @ seen, return_index=True, return_counts=True
    )
    return seen.T[first], pixels / cmb.size


def expected_errors(names: Sequence[str], bandpowers: Bandpowers, survey: Survey) -> dict[str, ExpectedError]:
    """`survey` gives the fiducial cosmology and the physics."""
    everything, crosses = (
        Likelihood(bands, cosmology=survey.cosmology, physics=survey.physics)
        for bands in (bandpowers, bandpowers.select(bandpowers.pairs[:, 1] == len(bandpowers.tracers) - 1))
    )
    chosen = list(canonical_names([names] if isinstance(names, str) else names, everything.fiducial).values())
    # Each is taken on its own, since σ8 follows the others unless it is a parameter itself.
    alone = [_errors(everything.fisher([name]))[0] for name in chosen]
    isw_only = [_errors(crosses.fisher([name]))[0] if name in crosses.fiducial else None for name in chosen]
    errors = zip(chosen, alone, _errors(everything.fisher(chosen)), isw_only, strict=True)
    return {name: ExpectedError(everything.fiducial[name], *each) for name, *each in errors}


def expected_bandpowers(
    surveys: Sequence[Survey], spectra: Spectra, noise: Array, lmin: int, patterns: Array, areas: Array
) -> Bandpowers:
    """The theory's own bandpowers with their Gaussian covariance, from l = `lmin` to the end of `noise`.

    Tracers beyond the surveys are CMB lensing. Each row of `patterns` says which of them see one of `areas`.
    """
    count, lmax = spectra.tracers, noise.shape[1] - 1
    if count > MOST_TRACERS:
        raise InputError(f"errors on parameters are forecast for up to {MOST_TRACERS} tracers, not {count}")
    signal = with_cmb(np.moveaxis(spectra.gg_matrix, -1, 0), spectra.gt_matrix.T, spectra.tt)
    total = signal + np.eye(count + 1) * np.pad(noise, ((0, 1), (0, 0))).T[:, None]
    seen = np.column_stack([patterns, np.ones(len(patterns), bool)])
    pairs = np.array(list(itertools.combinations_with_replacement(range(count + 1), 2))[:-1])
    pairs = pairs[seen[:, pairs].all(axis=-1).any(axis=0)]
    covered = seen[:, pairs].all(axis=-1)
    overlap = (covered.T * areas) @ covered / np.outer(areas @ covered, areas @ covered)

    edges = [lmin]
    while edges[-1] <= lmax:
        edges.append(min(math.ceil(edges[-1] * _BAND_RATIO), lmax + 1))
    ell, modes = np.arange(lmax + 1), multiplicity(lmax)
    windows = np.array(
        [modes * (ell >= low) * (ell < high) for low, high in itertools.pairwise(edges)], float
    )
    windows /= windows.sum(axis=1, keepdims=True)
    a, b = pairs.T
    bands = len(windows)
    covariance = np.zeros((len(pairs), bands, len(pairs), bands))
    for band, window in enumerate(windows):
        cl = total[window > 0]
        products = cl[:, a[:, None], a] * cl[:, b[:, None], b] + cl[:, a[:, None], b] * cl[:, b[:, None], a]
        covariance[:, band, :, band] = overlap * np.tensordot((window**2 / modes)[window > 0], products, 1)

    records = [_record(survey, number) for number, survey in enumerate(surveys, 1)]
    records += [TracerRecord("lensing", "lensing")] * (count - len(surveys)) + [
        TracerRecord("T", "temperature")
    ]
    return Bandpowers(
        tracers=tuple(records),
        pairs=np.repeat(pairs, bands, axis=0),
        ell=np.tile(windows @ ell, len(pairs)),
        values=(windows @ signal[:, a, b]).T.ravel(),
        covariance=covariance.reshape(len(pairs) * bands, -1),
        windows=np.tile(windows, (len(pairs), 1)),
        noise=(windows @ (total - signal)[:, a, b]).T.ravel(),
        noise_shape=np.repeat(a == b, bands).astype(float),
        excess=np.concatenate([_has_excess(surveys, i, j, np.array(edges[:-1])) for i, j in pairs]),
    )


def _record(survey: Survey, number: int) -> TracerRecord:
    tracer = survey.tracer
    return TracerRecord(
        str(number),
        "galaxies",
        nz=tracer.nz,
        bias=tracer.bias,  # type: ignore[arg-type]
        magnification=tracer.magnification,  # type: ignore[arg-type]
        rsd=tracer.rsd,
        noise=survey.shot_noise,
    )


def _has_excess(surveys: Sequence[Survey], first: int, second: int, starts: Array) -> Array:
    faults = surveys[first].faults if first == second < len(surveys) else None
    return starts <= (faults.excess_lmax if faults and faults.excess_power else 0)


def _errors(fisher: Array) -> list[float | None]:
    """A wide prior keeps a degenerate matrix invertible, and an error that only it limits is None."""
    errors = np.sqrt(np.abs(np.diag(np.linalg.inv(fisher + np.eye(len(fisher)) / _UNMEASURED**2))))
    return [float(error) if error < _UNMEASURED / 10 else None for error in errors]
