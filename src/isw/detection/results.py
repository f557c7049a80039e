"""What a detection returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import ducc0
import numpy as np

from isw._base.results import IN_SETTINGS, Result
from isw._base.types import Array, Mask, Modes
from isw._base.workers import worker_count
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import lmax_of, with_lmax
from isw.harmonics.transforms import synthesise
from isw.sky.resampling import values_at
from isw.spectra.binnings import Binned
from isw.stats.pvalues import Significance, counted_significance, matched_chi2_pvalue, paper_sigma
from isw.tracers.bias_and_noise import TracerFit

PREVIEW_LMAX = 64
PREVIEW_NSIDE = 64


@dataclass(frozen=True, eq=False)
class Outcome:
    """One test.

    Attributes
    ----------
    value, error : float
        The statistic, and its standard deviation on skies with no ISW effect.
    total_error : float or None
        For an amplitude: also with the errors of the bias and shot noise, and the signal's own variance.
        Quote this one, and compare with the theory by it.
    pvalue, z : float
        The one-sided p-value, and the signed z = Φ⁻¹(1 − p).
    paper_sigma : float
        The same p on the paper's scale (Eq 25), where noise scores 0.80 ± 0.60. For comparison only.
    extrapolated : bool
        Too few null skies lay beyond the data, so p is a tail from their mean and spread.
    bootstrap_pvalue, bootstrap_z : float or None
        From the bootstrap, which is only approximate on a cut sky.
    null : ndarray or None
        The statistic on each null sky. None where its distribution is known to be Gaussian.
    """

    value: float
    error: float
    pvalue: float
    z: float
    paper_sigma: float
    extrapolated: bool = False
    bootstrap_pvalue: float | None = None
    bootstrap_z: float | None = None
    null: Array | None = field(default=None, repr=False)
    total_error: float | None = None

    @classmethod
    def of(
        cls, value: float, error: float, significance: Significance, null: Array | None = None
    ) -> "Outcome":
        pvalue, z, extrapolated = significance
        return cls(float(value), float(error), pvalue, z, float(paper_sigma(z)), extrapolated, null=null)


@dataclass(frozen=True)
class GoodnessOfFit:
    """K5 or K2 (Eq 23, 16), and its mean and spread on skies that follow the model. A small p rejects it."""

    value: float
    expected: float
    error: float
    modes: int
    pvalue: float

    @classmethod
    def of(
        cls,
        value: float,
        modes: int,
        mean: float,
        variance: float,
        shape: float | None = None,
        null: Array | None = None,
    ) -> "GoodnessOfFit":
        """Counted among any `null` skies that resolve it, or else the tail of a χ² with these moments."""
        counted = None if null is None else counted_significance(value, null)
        pvalue = counted.pvalue if counted else matched_chi2_pvalue(value, mean, variance, shape)
        return cls(float(value), float(mean), float(variance**0.5), modes, pvalue)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A classical estimator: its bins, and in this order K0 to K3 (Eq 13-17). All but K0 need a theory."""

    binned: Binned
    correlation: Outcome
    amplitude: Outcome | None = None
    goodness_of_fit: GoodnessOfFit | None = None
    model: Outcome | None = None


@dataclass(frozen=True, eq=False)
class TracerSummary(TracerFit):
    """What was assumed of one tracer and, where there are several, its exact amplitude taken alone."""

    name: str
    sky_fraction: float
    exact: Outcome | None = None
    impossible_pixels: int = 0


@dataclass(frozen=True)
class Sensitivity:
    """How far λ would move if this `assumption` about a tracer were wrong in a way that is common."""

    tracer: str
    assumption: str
    shift: float


@dataclass(frozen=True)
class TemplateShift:
    """The exact amplitude with this template left in the maps, and how far projecting it moves that."""

    name: str
    amplitude_without: float
    z_without: float
    shift: float


@dataclass(frozen=True)
class NullTest:
    """An exact amplitude, or a difference of two, that should be zero. Its p-value is two-sided."""

    name: str
    value: float
    error: float
    z: float
    pvalue: float


@dataclass(frozen=True, eq=False)
class Preview:
    """An inpainted map up to l = 64 and its mask at nside 64 at most, in the frame of the analysis.

    The modes are 16-bit multiples of `step`. The mask is the RING pixels at which it switches off and on.
    """

    levels: Array
    step: float
    nside: int
    switches: Array

    @property
    def modes(self) -> Modes:
        return self.levels * self.step

    @property
    def observed(self) -> Mask:
        return np.searchsorted(self.switches, np.arange(12 * self.nside**2), side="right") % 2 == 0


def previews_of(filled: Modes, footprint: Footprint) -> list[Preview]:
    """One for each row of inpainted modes. They share the mask."""
    nside, observed = footprint.nside, footprint.observed
    if nside > PREVIEW_NSIDE or footprint.rotation is not None:
        nside = PREVIEW_NSIDE
        centres = ducc0.healpix.Healpix_Base(nside, "RING").pix2vec(np.arange(12 * nside**2))
        if footprint.rotation is not None:
            centres = np.einsum("pi,ij->pj", centres, footprint.rotation)
        observed = values_at(observed, centres)
    switches = np.flatnonzero(np.diff(observed, prepend=True))
    modes = with_lmax(filled, min(lmax_of(filled), PREVIEW_LMAX))
    steps = np.abs(modes).max(axis=1) / np.iinfo(np.int16).max
    return [
        Preview(np.rint(row / (step or 1)).astype(np.int16), float(step), nside, switches)
        for row, step in zip(modes, steps, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Detection(Result):
    """The three tests of Dupé et al. (2011) and the exact cut-sky amplitude.

    With no theory only `correlation` is run, and with no simulations only `exact`. The others are None.

    Attributes
    ----------
    correlation : Outcome
        The slope ρ of temperature on overdensity, in µK (Eq 11).
    amplitude : Outcome
        λ of the inpainted fields (Eq 21), divided by `response`. The theory predicts 1.
    model : Outcome
        K6 (Eq 24), twice the `log_likelihood_ratio` of λ = 1 to λ = 0. It shares the amplitude's p-value.
    exact : Outcome
        λ by inverse-covariance weighting of the observed pixels, with no inpainting.
    bias, shot_noise : float or None
        For a single tracer: the constant bias that was fitted or given, and the shot noise in sr.
    tracer_covariance : ndarray or None
        For several tracers: the covariance of their separate exact amplitudes.
    estimators : dict of Estimate
        The classical estimators that were asked for, by name.
    cross_spectrum : Binned or None
        Mask-corrected bandpowers of each tracer with the CMB, with their errors and the theory.
    isw_modes : ndarray or None
        The real modes of `isw_map`.
    previews : tuple of Preview
        For plots: the large scales of the inpainted CMB map and then of each tracer, with their masks.
    doubts : tuple of str
        Checks that failed. The verdict leads with them.
    signal_to_noise_lost : float
        The share of the expected signal-to-noise ratio that the tracers' excess power has cost.
    sensitivities : tuple of Sensitivity
    lmin, lmax, nside, frame, sky_fraction
        The multipoles tested, and the CMB map's grid and observed share. `settings` records every option.
    """

    kind: ClassVar[str] = "detection"

    correlation: Outcome | None
    amplitude: Outcome | None = None
    model: Outcome | None = None
    exact: Outcome | None = None
    goodness_of_fit: GoodnessOfFit | None = None
    log_likelihood_ratio: float | None = None
    response: float | None = None
    bias: float | None = None
    shot_noise: float | None = None
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    tracers: tuple[TracerSummary, ...] = ()
    tracer_covariance: Array | None = None
    template_shifts: tuple[TemplateShift, ...] = ()
    null_tests: tuple[NullTest, ...] = ()
    estimators: dict[str, Estimate] = field(default_factory=dict)
    cross_spectrum: Binned | None = field(default=None, repr=False)
    isw_modes: Modes | None = field(default=None, repr=False)
    previews: tuple[Preview, ...] = field(default=(), repr=False)
    doubts: tuple[str, ...] = ()
    signal_to_noise_lost: float = 0.0
    sensitivities: tuple[Sensitivity, ...] = ()
    lmin: int = field(default=2, metadata=IN_SETTINGS)
    lmax: int = field(default=2, metadata=IN_SETTINGS)
    nside: int = field(default=1, metadata=IN_SETTINGS)
    frame: str = field(default="galactic", metadata=IN_SETTINGS)
    sky_fraction: float = field(default=1.0, metadata=IN_SETTINGS)

    @cached_property
    def isw_map(self) -> Array | None:
        """The ISW field of the inpainted tracers (Eq 20) in µK: RING, at the CMB map's nside and frame."""
        if self.isw_modes is None:
            return None
        return synthesise(self.isw_modes, self.nside, worker_count())


@dataclass(frozen=True, eq=False)
class DetectionGrid(Result):
    """Several CMB maps over several ranges of multipoles (Table 8): ``detections[range][map]``."""

    kind: ClassVar[str] = "detection_grid"

    maps: tuple[str, ...]
    detections: tuple[tuple[Detection, ...], ...]

    @property
    def doubts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(doubt for each in self.detections[0] for doubt in each.doubts))

    @property
    def seed(self) -> int:
        return self.detections[0][0].seed
