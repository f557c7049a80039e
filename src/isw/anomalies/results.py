"""What `multipole_anomalies` and `large_angle_anomalies` find."""

from dataclasses import dataclass, field
from typing import ClassVar

from isw._base.results import UNSAVED, Result
from isw._base.types import Array
from isw.anomalies.comparison import Comparison, Distribution, Evidence
from isw.anomalies.statistics import AnomalyChoices
from isw.multipoles.posterior import Posterior
from isw.multipoles.power import LowPower


@dataclass(frozen=True, eq=False)
class RankedCurve:
    """A function of an angle or of lmax, beside the same function of the null skies.

    Attributes
    ----------
    points : ndarray
        The angles in degrees, or the last multipoles.
    observed : ndarray
    quantiles : ndarray, shape (5, points)
        The null skies' 2.5%, 16%, 50%, 84% and 97.5% points.
    pvalues : ndarray
        At each point alone. For C(θ) they are the share of null skies that lie as low.
    """

    points: Array
    observed: Array
    quantiles: Array
    pvalues: Array


@dataclass(frozen=True, eq=False)
class LargeAngleTreatment:
    """One treatment of one map.

    Attributes
    ----------
    observed : dict of float
        Each statistic of the map, with its gaps filled.
    null : dict of ndarray
        The same statistic of every null sky, masked and filled like the map. The skies are in one order.
        Results that release 0.1.0 saved have none.
    pvalues : dict of float
        The rank of `observed` in `null`. They are uniform under the null hypothesis: quote these.
    joint_pvalue : float
        The share of the null skies whose smallest p-value is as small as the map's.
    statistics : dict of Comparison
        What each statistic of the whole sky could be, over constrained realisations, beside whole isotropic
        skies. On a cut sky their `pvalue` is an average, and is not a calibrated test.
    directions : dict of ndarray
        Galactic (l, b) in degrees of the ``cold_spot``, and towards the greater power for ``asymmetry`` and
        ``modulation``. `asymmetry_axis` is the unit vector of the second.
    spot_arcmin : float
        The scale at which the cold spot is deepest.
    curves : dict of RankedCurve
        ``correlation`` against angle, and ``parity`` and ``modulation`` against lmax.
    local_variance : ndarray
        A Galactic RING map of the variance in each disc over its isotropic mean, and 0 in the gaps.
    """

    statistics: dict[str, Comparison] = field(repr=False)
    pvalues: dict[str, float]
    joint_pvalue: float
    asymmetry_axis: Array
    sky_fraction: float
    notes: tuple[str, ...]
    doubts: tuple[str, ...] = ()
    observed: dict[str, float] = field(default_factory=dict)
    null: dict[str, Array] = field(default_factory=dict, repr=False)
    directions: dict[str, Array] = field(default_factory=dict)
    spot_arcmin: float | None = None
    curves: dict[str, RankedCurve] = field(default_factory=dict, repr=False)
    local_variance: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.observed.update({name: each.at_mean for name, each in self.statistics.items()})


@dataclass(frozen=True, eq=False)
class LargeAngles(Result):
    """The `treatments` by name: each map's own, and then the one with the ISW field subtracted."""

    kind: ClassVar[str] = "large_angles"

    treatments: dict[str, LargeAngleTreatment]
    lmax: int
    simulations: int
    realisations: int
    seed: int
    choices: AnomalyChoices = field(default_factory=AnomalyChoices)


@dataclass(frozen=True, eq=False)
class Multipole:
    """One multipole: its Galactic `vectors` and `axis` at the posterior mean, and how low its power is.

    `corrected_power` is p(D) without the implied prior (Section II.3).
    """

    vectors: Array
    axis: Array
    low_power: LowPower
    corrected_power: Distribution


@dataclass(frozen=True)
class Amplitude:
    value: float
    error: float


@dataclass(frozen=True, eq=False)
class Treatment:
    """What one posterior implies. `mean` and `covariance` are of its real modes."""

    mean: Array
    covariance: Array
    amplitudes: dict[str, Amplitude]
    sky_fraction: float
    misfit: float
    multipoles: dict[int, Multipole]
    statistics: dict[str, Comparison]
    regions: dict[str, Evidence]
    notes: tuple[str, ...]
    doubts: tuple[str, ...] = ()
    pixels: int | None = None
    """How many the `misfit` is of."""
    posterior: Posterior | None = field(default=None, repr=False, metadata=UNSAVED)


@dataclass(frozen=True, eq=False)
class Anomalies(Result):
    """The `treatments` by name. `pole` is the Galactic unit vector that B is measured against."""

    kind: ClassVar[str] = "multipoles"

    treatments: dict[str, Treatment]
    pole: Array
    samples: int
    seed: int
    large_angles: LargeAngles | None = None
    """What ``--anomalies`` adds."""
