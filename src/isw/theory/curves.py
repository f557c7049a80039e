"""Functions of redshift, such as n(z) and the bias, from numbers, arrays or files."""

import os
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from isw._base.arguments import one_of, real_number
from isw._base.errors import InputError
from isw._base.types import Array, FilePath
from isw.theory.curve_tables import QUANTITIES, tabulated

CurveLike: TypeAlias = Any
"""``(z, values)``, ``(bin edges, values)``, the path of a table, or a `Curve`."""

HIGHEST_REDSHIFT = 30.0
_LOWEST_REDSHIFT = 0.001
_MOST_NEGATIVE = 0.02
"""The share of n(z) that may lie below zero, as the ringing of a fit or the noise of an estimate."""


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight lines between points of rising z. A repeated z is a step."""

    z: Array
    values: Array
    notes: tuple[str, ...] = ()
    """What was read, for a curve from a file: the columns, the rows and the median redshift."""

    def at(self, z: Array) -> Array:
        return np.interp(z, self.z, self.values)

    def integrals(self, edges: Array) -> Array:
        """The exact area between each pair of edges, taking the curve as zero outside its range."""
        points = np.union1d(self.z, edges[(edges > self.z[0]) & (edges < self.z[-1])])
        middles = (points[1:] + points[:-1]) / 2
        cells = np.searchsorted(edges, middles)
        return np.bincount(cells, self.at(middles) * np.diff(points), len(edges) + 1)[1:-1]

    def refined(self) -> "Curve":
        """The same curve on a thousand more points."""
        extra = np.setdiff1d(np.linspace(self.z[0], self.z[-1], 1000), self.z)
        places = np.searchsorted(self.z, extra)
        return Curve(np.insert(self.z, places, extra), np.insert(self.values, places, self.at(extra)))

    def quantiles(self, fractions: Array) -> Array:
        z = np.unique(self.refined().z)
        return np.interp(fractions * self.area, np.append(0, np.cumsum(self.integrals(z))), z)

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.values, self.z))


def read_curve(
    path: FilePath, quantity: str = "nz", *, column: str | int | None = None, tracer: str | None = None
) -> Curve:
    """Read n(z), a bias or a magnification slope from a table that holds several.

    A table that holds only one needs no call: its path can be given as `nz`, `bias` or `magnification`.

    Parameters
    ----------
    path : path
        A table in text, FITS, ECSV, Parquet or VOTable, or a SACC file.
    quantity : {"nz", "bias", "magnification"}
        What to look for among the headings.
    column : str or int, optional
        The column of values, by its heading or by its number from 0.
    tracer : str, optional
        The tracer of a SACC file, or the name of a FITS extension.

    Returns
    -------
    Curve
        It has `z` and `values`, and can be given in place of the path. Its `notes` say what was read.

    Examples
    --------
    >>> import pathlib, tempfile, isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "nz.csv")
    ...     _ = path.write_text("z,near,far\\n0.1,2,0\\n0.5,1,1\\n0.9,0,2\\n")
    ...     isw.read_curve(path, column="far").values
    array([0., 1., 2.])
    """
    label = _label(one_of("quantity", quantity, QUANTITIES), path)
    found = tabulated(path, quantity, column, tracer)
    if found.upper is None:
        curve = _points(label, found.z, found.values)
    else:
        curve = _bins(label, found.z, found.upper, found.values, gaps_are_empty=quantity == "nz")
    curve = _checked(label, curve)
    median = ""
    if quantity == "nz" and curve.area > 0:
        median = f" Its median z is {_clipped(curve).quantiles(np.array([0.5]))[0]:.3g}."
    return replace(curve, notes=(found.account + median, *found.notes))


def redshift_distribution(nz: CurveLike) -> Curve:
    """dN/dz with unit area."""
    given, label = _curve("nz", nz), _label("nz", nz)
    curve, notes = _clipped(given), given.notes
    negative = curve.area - given.area
    if negative > _MOST_NEGATIVE * curve.area:
        raise InputError(
            f"{label} is negative at z={given.z[given.values.argmin()]:g}; dN/dz must be zero or more"
        )
    if not curve.area > 0:
        raise InputError(f"{label} holds no galaxies; dN/dz must be above zero somewhere")
    if curve.integrals(np.array([0, _LOWEST_REDSHIFT]))[0] > curve.area / 10:
        raise InputError(f"{label} has many galaxies below z={_LOWEST_REDSHIFT:g}, too near for this theory")
    if negative > 1e-4 * curve.area:
        notes += (
            f"n(z) dips below zero, by {negative / curve.area:.2%} of its area; the dips were set to 0.",
        )
    return Curve(curve.z, curve.values / curve.area, notes)


def galaxy_property(name: str, given: float | CurveLike, nz: Curve) -> Curve:
    """A constant, or a table that covers the galaxies."""
    if isinstance(given, Real) or given is None:
        return Curve(np.array([0, HIGHEST_REDSHIFT]), np.full(2, real_number(name, given)))
    curve = _curve(name, given)
    outside = 1 - nz.integrals(curve.z[[0, -1]])[0]
    if outside > 0.02:
        raise InputError(
            f"{_label(name, given)} covers z={curve.z[0]:g} to {curve.z[-1]:g}, which leaves out "
            f"{outside:.0%} of the galaxies; extend it over the range of nz"
        )
    return curve


def _label(name: str, given: CurveLike) -> str:
    return f"{name} ({os.fspath(given)})" if isinstance(given, str | os.PathLike) else name


def _clipped(curve: Curve) -> Curve:
    return Curve(curve.z, np.maximum(curve.values, 0))


def _curve(name: str, given: CurveLike) -> Curve:
    if isinstance(given, Curve):
        return given
    if isinstance(given, str | os.PathLike):
        return read_curve(given, name)
    return _checked(name, _from_arrays(name, given))


def _checked(label: str, curve: Curve) -> Curve:
    if len(curve.z) < 2:
        raise InputError(f"{label} has fewer than two rows; give at least two redshifts, or bin edges")
    z = curve.z
    # A bin centred on z = 0 starts just below it.
    if z[0] < -0.05 or not 0 < z[-1] <= HIGHEST_REDSHIFT:
        raise InputError(
            f"{label} runs from z={z[0]:g} to {z[-1]:g}; redshift must come first "
            f"and lie between 0 and {HIGHEST_REDSHIFT:g}"
        )
    return Curve(np.r_[0, z[z > 0]], np.r_[curve.at(np.zeros(1)), curve.values[z > 0]]) if z[0] < 0 else curve


def _from_arrays(name: str, given: Any) -> Curve:
    try:
        is_rows = isinstance(given, np.ndarray) and given.shape[1:] == (2,) and len(given) > 2
        z, values = (np.array(column, float) for column in (given.T if is_rows else given))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a pair of arrays (z, values) or the path of a table") from error
    if z.ndim != 1 or values.ndim != 1 or not values.size or z.size - values.size not in (0, 1):
        raise InputError(
            f"{name} has shapes {z.shape} and {values.shape}; give one value for each z, or for each bin"
        )
    if not (np.isfinite(z).all() and np.isfinite(values).all()):
        raise InputError(f"{name} holds NaN or infinity; remove those rows")
    return _points(name, z, values) if z.size == values.size else _bins(name, z[:-1], z[1:], values)


def _points(label: str, z: Array, values: Array) -> Curve:
    if z[0] > z[-1]:
        z, values = z[::-1], values[::-1]
    falls = np.flatnonzero(np.diff(z) < 0)
    if falls.size:
        raise InputError(
            f"{label} goes from z={z[falls[0]]:g} back to z={z[falls[0] + 1]:g}; "
            "put redshift first and sort the rows by it"
        )
    return Curve(z, values)


def _bins(label: str, lower: Array, upper: Array, values: Array, *, gaps_are_empty: bool = True) -> Curve:
    """A histogram. A gap between its bins holds no galaxies, or is bridged."""
    order = np.argsort(lower)
    lower, upper, values = lower[order], upper[order], values[order]
    following = np.append(lower[1:], upper[-1])
    upper = np.where(np.isclose(upper, following, rtol=1e-4), following, upper)
    if (upper <= lower).any() or (upper > following).any():
        raise InputError(f"{label} has empty or overlapping bins; each must end before the next starts")
    z = np.column_stack([lower, upper, upper, following])
    heights = np.outer(values, [1, 1, 0, 0])
    gaps = (upper < following) & gaps_are_empty
    kept = np.column_stack([np.ones((len(z), 2), bool), gaps, gaps])
    return Curve(z[kept], heights[kept])
