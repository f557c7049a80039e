"""What a stack found."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from isw._base.results import Result
from isw._base.types import Array
from isw.stats.pvalues import extremeness, single_pvalues


@dataclass(frozen=True, eq=False)
class Profile:
    """The mean temperature in the rings between `edges`, in µK. A ring that no object has is NaN."""

    edges: Array
    values: Array
    covariance: Array
    expected: Array | None = None

    @property
    def errors(self) -> Array:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def relative(self) -> "Profile":
        """Less its outermost ring, which takes out the level that large scales give to all of them."""
        last = np.flatnonzero(np.isfinite(self.values)).max(initial=0)
        cross = self.covariance[last]
        covariance = (self.covariance - cross) - (cross[:, None] - cross[last])
        expected = None if self.expected is None else self.expected - self.expected[last]
        return Profile(self.edges, self.values - self.values[last], covariance, expected)


@dataclass(frozen=True, eq=False)
class Stack(Result):
    """The CMB's mean about a set of objects. `isw.stack` makes one.

    Attributes
    ----------
    radii : ndarray
        In degrees or, if `scaled`, in each object's own radius.
    values, errors, covariance : ndarray
        By radius, in µK. The errors are those of a CMB that is unrelated to the objects.
    pvalue : float
        The chance of a value as many errors from zero, into `tail`, at any of the radii. Quote this one.
    z, pvalues : ndarray
        Each radius on its own.
    best_radius, best_pvalue : float
        The most extreme radius, and its p-value had it been the only one tried.
    counts : ndarray
        The objects used at each radius, of `objects` in all.
    expected : ndarray or None
        With tracers, the values that ΛCDM predicts.
    amplitude, amplitude_error : float or None
        The factor on `expected` that fits all the radii: 1 for ΛCDM, and 0 for no ISW effect.
    profile : Profile
        The mean temperature against distance from the centres.
    image : ndarray or None
        The mean patch in µK, out to the profile's last edge. Rows run north and columns east.
    measured_power : bool
        Whether the map's own small-scale power has replaced the theory's in the errors.
    """

    kind: ClassVar[str] = "stack"

    filter: str
    radii: Array
    scaled: bool
    values: Array
    covariance: Array = field(repr=False)
    pvalue: float
    tail: str
    counts: Array = field(repr=False)
    objects: int
    profile: Profile = field(repr=False)
    image: Array | None = field(repr=False)
    measured_power: bool
    seed: int
    expected: Array | None = None
    amplitude: float | None = None
    amplitude_error: float | None = None
    assumptions: tuple[str, ...] = field(default=(), repr=False)
    doubts: tuple[str, ...] = ()

    @property
    def errors(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def z(self) -> Array:
        return self.values / self.errors

    @property
    def pvalues(self) -> Array:
        return single_pvalues(self.z, self.tail)

    @property
    def best(self) -> int:
        """The index of `best_radius`."""
        return int(extremeness(self.z, self.tail).argmax())

    @property
    def best_radius(self) -> float:
        return float(self.radii[self.best])

    @property
    def best_pvalue(self) -> float:
        return float(self.pvalues[self.best])
