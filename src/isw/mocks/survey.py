"""A galaxy survey to simulate or forecast."""

import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias, cast

import numpy as np

from isw._base.arguments import one_of, real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_TRACERS
from isw._base.types import Mask
from isw.mocks.faults import Faults
from isw.mocks.mask import galactic_mask
from isw.sky.inputs import MapLike
from isw.sky.masks import kept_pixels
from isw.sky.skymap import SkyMap
from isw.theory.cosmology import CosmologyLike, as_cosmology
from isw.theory.curves import Curve, CurveLike
from isw.theory.predictions import PHYSICS
from isw.theory.tracers import Galaxies

STERADIANS_PER_ARCMIN2 = math.radians(1 / 60) ** 2

# z0 in p(z) ∝ z² exp(-(z/z0)^1.5), bias and density (Dupé et al. 2011, Sections 5 and 6.2).
PRESETS = {
    "2mass": (0.0602602, 1.27, STERADIANS_PER_ARCMIN2 / 1.047e-5),
    "euclid": (0.8 / 1.412, 1.0, 30.0),
}


@dataclass(frozen=True, eq=False)
class Survey:
    """One galaxy sample, the masks through which it and the CMB are seen, and the universe around it.

    Parameters
    ----------
    nz, bias, magnification, rsd
        As for `Galaxies`.
    density
        Galaxies per square arcminute.
    cosmology, physics
        As for `joint_spectra`.
    cmb_mask, galaxies_mask
        ``"galactic"`` for `galactic_mask`, None for the full sky, or a SkyMap, path or array at any nside.
    faults
        What spoils its mock counts. By default, nothing.

    Examples
    --------
    >>> import isw
    >>> survey = isw.Survey(([0.4, 0.7], [1]), bias=2, density=0.1)
    >>> print(f"{survey.shot_noise:.2g} sr")
    8.5e-07 sr
    """

    nz: CurveLike = field(repr=False)
    _: KW_ONLY
    bias: float | CurveLike
    density: float
    cosmology: CosmologyLike = "planck18"
    physics: str = "full"
    cmb_mask: MapLike | None = field(default="galactic", repr=False)
    galaxies_mask: MapLike | None = field(default="galactic", repr=False)
    magnification: float | CurveLike | None = None
    rsd: bool | None = None
    faults: Faults = field(default_factory=Faults, repr=False)
    name: str = "custom"
    tracer: Galaxies = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 < real_number("density", self.density) <= 1000:
            raise InputError(
                f"density={self.density:g} is not a number of galaxies per square arcminute; "
                "divide a count per square degree by 3600, or one per steradian by 1.18e7"
            )
        if not isinstance(self.faults, Faults):
            raise InputError(f"faults={self.faults!r} is not understood; give isw.Faults(...)")
        one_of("physics", self.physics, PHYSICS)
        tracer = Galaxies(self.nz, bias=self.bias, magnification=self.magnification, rsd=self.rsd)
        object.__setattr__(self, "tracer", tracer)
        for name in ("nz", "bias", "magnification"):
            if isinstance(getattr(self, name), str | os.PathLike):  # A copy then need not read it again.
                object.__setattr__(self, name, getattr(tracer, name))
        object.__setattr__(self, "cosmology", as_cosmology(self.cosmology))

    @property
    def shot_noise(self) -> float:
        """1 / n̄, in steradians."""
        return STERADIANS_PER_ARCMIN2 / self.density

    @property
    def description(self) -> str:
        tracer = self.tracer
        low, median, high = tracer.nz.quantiles(np.array([0.05, 0.5, 0.95]))
        effects = ", magnification" * (
            self.magnification is not None
        ) + ", redshift-space distortions" * bool(self.rsd)
        if faults := self.faults.description:
            effects += f"; faults: {faults}"
        return (
            f"{self.density:.3g} galaxies per arcmin², bias {cast(Curve, tracer.bias).at(median):.3g} at the "
            f"median z of {median:.3g}, 90% within z = {low:.2g}–{high:.2g}{effects}"
        )

    def masks(self, nside: int, *, threshold: float = 0.9) -> tuple[Mask, Mask]:
        """The pixels kept in the CMB map and in the galaxy map, in the Galactic frame."""
        cmb = _kept(self.cmb_mask, "cmb_mask", nside, threshold)
        is_shared = self.galaxies_mask is self.cmb_mask
        return cmb, cmb if is_shared else _kept(self.galaxies_mask, "galaxies_mask", nside, threshold)

    def split(self, bins: int, *, photo_z: float = 0.05) -> list["Survey"]:
        """Cut at the quantiles of n(z), by redshifts that have a Gaussian error of photo_z (1 + z)."""
        from scipy.special import ndtr

        bins = whole_number("bins", bins, least=1, most=MAX_TRACERS - 1)
        photo_z = real_number("photo_z", photo_z, least=0, most=1)
        nz = self.tracer.nz.refined()
        cuts = np.array([-np.inf, *nz.quantiles(np.arange(1, bins) / bins), np.inf])
        below = ndtr((cuts[:, None] - nz.z) / (max(photo_z, 1e-9) * (1 + nz.z)))
        parts = [Curve(nz.z, nz.values * share, self.tracer.nz.notes) for share in np.diff(below, axis=0)]
        return [
            replace(self, nz=part, density=self.density * part.area, name=f"{self.name} bin {number}")
            for number, part in enumerate(parts, 1)
        ]


SurveyLike: TypeAlias = str | Survey | Sequence[str | Survey]


def survey_preset(name: str) -> Survey:
    """``"2mass"`` or ``"euclid"``, as Dupé et al. (2011) simulate them, in the WMAP7 cosmology.

    Parameters
    ----------
    name
        Which of the two.

    Returns
    -------
    Survey
        Use `dataclasses.replace` to change a setting. The paper's own theory is ``physics="paper"``.

    Examples
    --------
    >>> import isw
    >>> isw.survey_preset("euclid").density
    30.0
    """
    z0, bias, density = PRESETS[one_of("survey", name, PRESETS)]
    z = np.linspace(0, 8 * z0, 801)
    return Survey(
        (z, z**2 * np.exp(-((z / z0) ** 1.5))), bias=bias, density=density, cosmology="wmap7", name=name
    )


def as_surveys(survey: SurveyLike) -> list[Survey]:
    """One or more surveys or names of presets, all in one cosmology and physics."""
    given: Sequence[Any] = survey if isinstance(survey, list | tuple) else [survey]
    surveys = [item if isinstance(item, Survey) else survey_preset(item) for item in given]
    if not surveys:
        raise InputError("survey is an empty list; give at least one isw.Survey")
    first = surveys[0].cosmology
    for other in surveys[1:]:
        if not np.array_equal(other.cosmology.power, first.power):
            raise InputError(
                f"the surveys have different cosmologies ({first.name}; {other.cosmology.name}); use one"
            )
        if other.physics != surveys[0].physics:
            raise InputError("the surveys have different physics; give all of them 'full', or all 'paper'")
    return surveys


def _kept(mask: MapLike | None, name: str, nside: int, threshold: float) -> Mask:
    if isinstance(mask, str) and mask == "galactic":
        return galactic_mask(nside)
    return kept_pixels(mask, name, SkyMap(np.zeros(12 * nside**2, np.float32)), threshold, check=True)[0]
