"""What `large_angle_anomalies` finds."""

from dataclasses import dataclass
from typing import ClassVar

from isw._base.results import Result
from isw._base.types import Array
from isw.anomalies.comparison import Comparison


@dataclass(frozen=True, eq=False)
class LargeAngleTreatment:
    """One treatment of one map.

    Attributes
    ----------
    statistics : dict of Comparison
        Each over constrained realisations of the full sky, and over isotropic skies. Their `pvalue` is
        averaged over the realisations, so on a cut sky it is conservative. `at_mean` is the filled map's.
    pvalues : dict of float
        The share of isotropic skies that, masked and filled like the map, are as extreme as `at_mean`.
        They are uniform under the null hypothesis: quote these.
    joint_pvalue : float
        The share of those skies whose smallest p-value is as small as the map's.
    asymmetry_axis : ndarray
        The Galactic unit vector towards the larger local variance.
    """

    statistics: dict[str, Comparison]
    pvalues: dict[str, float]
    joint_pvalue: float
    asymmetry_axis: Array
    sky_fraction: float
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LargeAngles(Result):
    """The `treatments` by name: the map's own, and then the one with the ISW field subtracted."""

    kind: ClassVar[str] = "large_angles"

    treatments: dict[str, LargeAngleTreatment]
    lmax: int
    simulations: int
    realisations: int
    seed: int
