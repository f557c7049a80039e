"""What a campaign returns: a row for each case of each sky, and the statistics over them."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from isw._base.arguments import one_of, real_number
from isw._base.results import Result
from isw._base.types import Array
from isw.stats.pvalues import paper_sigma

if TYPE_CHECKING:
    from astropy.table import Table

CASES = tuple(product((True, False), (False, True)))
"""(isw, masked), in the order of the columns of Dupé et al. (2011), Tables 3 and 4."""


@dataclass(frozen=True)
class Failure:
    """A sky that has no rows, and why."""

    sky: int
    error: str


@dataclass(frozen=True)
class Summary:
    """One test in one case: means and standard deviations over the skies. `sigma` is the paper's Eq 25."""

    test: str
    isw: bool
    masked: bool
    skies: int
    z: float
    z_spread: float
    sigma: float
    sigma_spread: float
    pvalue: float
    pvalue_spread: float


class Rate(NamedTuple):
    """A share of the skies, and its 68% Wilson interval."""

    value: float
    low: float
    high: float


class Roc(NamedTuple):
    """A ROC curve from (0, 0) to (1, 1), the 68% interval of `true_positive`, and the area beneath it."""

    false_positive: Array
    true_positive: Array
    low: Array
    high: Array
    area: float


@dataclass(frozen=True, eq=False)
class Campaign(Result):
    """Simulated skies, each with and without the ISW effect, full and masked, through every test.

    Attributes
    ----------
    columns : dict of ndarray
        The columns of `table`.
    settings : dict
        What the rows depend on, apart from `seed`: survey, field, nside, lmin, lmax, simulations and so on.
    failures : tuple of Failure
        The skies that could not be finished.
    null_k4 : ndarray or None
        λ/σ_λ with the full-sky error (K4, Eq 22) on each inpainted null sky, for the masked galaxies of
        sky 0 (Figure 1). None if the CMB has no mask.
    """

    kind: ClassVar[str] = "campaign"

    columns: dict[str, Array] = field(repr=False)
    settings: dict[str, Any]
    seed: int
    failures: tuple[Failure, ...] = ()
    null_k4: Array | None = field(default=None, repr=False)

    @cached_property
    def table(self) -> "Table":
        """Four rows for each sky, sorted by ``sky``, ``isw`` and ``masked``."""
        from astropy.table import Table

        failed = [failure.sky for failure in self.failures]
        return Table(self.columns, meta={**self.settings, "seed": self.seed, "failed_skies": failed})

    @property
    def skies(self) -> int:
        """How many skies were finished."""
        return len(self.columns["sky"]) // len(CASES)

    @property
    def tests(self) -> tuple[str, ...]:
        """Each has the columns ``TEST_z`` and ``TEST_pvalue``."""
        return tuple(name.removesuffix("_z") for name in self.columns if name.endswith("_z"))

    def values(self, column: str, *, isw: bool, masked: bool = True) -> Array:
        """One column in one case: a value for each sky."""
        rows = (self.columns["isw"] == isw) & (self.columns["masked"] == masked)
        return self.columns[one_of("column", column, self.columns)][rows]

    def summary(self, test: str, *, isw: bool, masked: bool = True) -> Summary:
        """One cell of Tables 3 to 5."""
        z, pvalue = (self._of_test(test, each, isw, masked) for each in ("z", "pvalue"))
        moments = [moment for each in (z, paper_sigma(z), pvalue) for moment in mean_and_spread(each)]
        return Summary(test, isw, masked, self.skies, *moments)

    def summary_table(self) -> "Table":
        """A `Summary` in each row, for every test and case."""
        from astropy.table import Table

        cells = [self.summary(test, isw=isw, masked=masked) for test in self.tests for isw, masked in CASES]
        return Table([asdict(cell) for cell in cells])

    def false_positive_rate(self, test: str, *, masked: bool = True, level: float = 0.05) -> Rate:
        """The share of skies with no ISW effect that have p <= `level`."""
        return self._rate(test, False, masked, level)

    def detection_rate(self, test: str, *, masked: bool = True, level: float = 0.05) -> Rate:
        """The share of skies with the ISW effect that have p <= `level`: the test's power."""
        return self._rate(test, True, masked, level)

    def roc(self, test: str, *, masked: bool = True) -> Roc:
        """True against false positive rates, as the threshold on z falls (Section 5.2, Figure 3)."""
        without, with_isw = (np.sort(self._of_test(test, "z", isw, masked)) for isw in (False, True))
        thresholds = np.append(np.inf, np.union1d(without, with_isw)[::-1])
        false, true = (1 - np.searchsorted(z, thresholds) / len(z) for z in (without, with_isw))
        return Roc(false, true, *_wilson(true, self.skies), float(np.trapezoid(true, false)))

    def _rate(self, test: str, isw: bool, masked: bool, level: float) -> Rate:
        level = real_number("level", level, least=0, most=1)
        share = np.mean(self._of_test(test, "pvalue", isw, masked) <= level)
        return Rate(float(share), *map(float, _wilson(share, self.skies)))

    def _of_test(self, test: str, quantity: str, isw: bool, masked: bool) -> Array:
        return self.values(f"{one_of('test', test, self.tests)}_{quantity}", isw=isw, masked=masked)


def mean_and_spread(values: Array) -> tuple[float, float]:
    """The spread of a single value is NaN."""
    return float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else np.nan


def _wilson(share: Any, count: int) -> tuple[Array, Array]:
    centre, half = count * share + 0.5, np.sqrt(count * share * (1 - share) + 0.25)
    return (centre - half) / (count + 1), (centre + half) / (count + 1)
