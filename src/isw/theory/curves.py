"""Functions of redshift, such as n(z) and the bias, from numbers, arrays or files."""

import os
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.tables import TextTable, read_table
from isw._base.types import Array, FilePath

CurveLike: TypeAlias = Any
"""``(z, values)``, ``(bin edges, values)``, the path of a text table, or a `Curve`."""

HIGHEST_REDSHIFT = 30.0
_LOWEST_REDSHIFT = 0.001

_REDSHIFT = r"(z|redshift|zphot|zspec|photoz)(mid|c|cent(er|re)|mean|bin)?"
_LOWER = r"(z|redshift|bin)?(lo|low|lower|min|left|start|from)(edge)?"
_UPPER = r"(z|redshift|bin)?(hi|high|upper|up|max|right|end|to)(edge)?"
_DENSITY = r"dndz|nz|pz|p|pdf|density"
_COUNTS = r"counts?|number|ngal|galaxies"
_VALUES = {
    "nz": f"{_DENSITY}|{_COUNTS}|n",
    "bias": r"b|bz|bias|bg",
    "magnification": r"s|sz|slope|magnification",
}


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
        points = np.union1d(self.z, np.clip(edges, self.z[0], self.z[-1]))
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


def redshift_distribution(nz: CurveLike) -> Curve:
    """dN/dz with unit area."""
    curve, label = _curve("nz", nz), _label("nz", nz)
    # Spline fits leave rounding-sized dips below zero in the tails.
    if curve.values.min() < -1e-6 * curve.values.max():
        worst = curve.values.argmin()
        raise InputError(f"{label} is negative at z={curve.z[worst]:g}; dN/dz must be zero or more")
    if not curve.area > 0:
        raise InputError(f"{label} holds no galaxies; dN/dz must be above zero somewhere")
    if curve.integrals(np.array([0, _LOWEST_REDSHIFT]))[0] > curve.area / 10:
        raise InputError(f"{label} has many galaxies below z={_LOWEST_REDSHIFT:g}, too near for this theory")
    return Curve(curve.z, np.maximum(curve.values, 0) / curve.area, curve.notes)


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


def _curve(name: str, given: CurveLike) -> Curve:
    if isinstance(given, Curve):
        return given
    label = _label(name, given)
    curve = _from_file(name, given) if isinstance(given, str | os.PathLike) else _from_arrays(name, given)
    if len(curve.z) < 2:
        raise InputError(f"{label} has fewer than two rows; give at least two redshifts, or bin edges")
    if curve.z[0] < 0 or curve.z[-1] > HIGHEST_REDSHIFT:
        raise InputError(
            f"{label} runs from z={curve.z[0]:g} to {curve.z[-1]:g}; redshift must come first "
            f"and lie between 0 and {HIGHEST_REDSHIFT:g}"
        )
    return curve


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


def _from_file(name: str, path: FilePath) -> Curve:
    table, label = read_table(path), _label(name, path)
    values, z = table.column(_VALUES[name]), table.column(_REDSHIFT)
    count = len(table.columns)
    if edges := _edges(table):
        values = table.columns[-1] if values is None and count == 3 + (z is not None) else values
        if values is not None:
            return _bins(
                label, *edges, _per_redshift(label, table, *edges, values) if name == "nz" else values
            )
    elif count == 2:
        is_swapped = table.position(_REDSHIFT) == 1 or table.position(_VALUES[name]) == 0
        return _points(label, *(table.columns[::-1] if is_swapped else table.columns))
    elif z is not None and values is not None:
        return _points(label, z, values)
    raise InputError(
        f"{label} has {count} columns of numbers, with no clear choice of z and {name}; give two (z, {name}) "
        f"or three (z_min, z_max, {name}), or head the two that you mean 'z' and '{name}'"
    )


def _edges(table: TextTable) -> tuple[Array, Array] | None:
    """Bin edges, known by their names or by each bin starting where the last one ends."""
    lower, upper = table.column(_LOWER), table.column(_UPPER)
    if lower is not None and upper is not None:
        return lower, upper
    lower, upper = table.columns[:2]
    if len(table.columns) == 3 and len(lower) > 1 and np.allclose(lower[1:], upper[:-1], rtol=1e-4):
        return lower, upper
    return None


def _per_redshift(label: str, table: TextTable, lower: Array, upper: Array, values: Array) -> Array:
    """Counts and dN/dz are the same thing only where the bins are equal."""
    widths = upper - lower
    if widths.min() <= 0 or np.allclose(widths, widths[0], rtol=0.01) or table.column(_DENSITY) is not None:
        return values
    if table.column(_COUNTS) is not None:
        return values / widths
    raise InputError(f"{label} has unequal bins; head its last column 'counts' or 'dN/dz' to say which it is")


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


def _bins(label: str, lower: Array, upper: Array, values: Array) -> Curve:
    """A histogram, which is zero in any gap between its bins."""
    order = np.argsort(lower)
    lower, upper, values = lower[order], upper[order], values[order]
    following = np.append(lower[1:], upper[-1])
    upper = np.where(np.isclose(upper, following, rtol=1e-4), following, upper)
    if (upper <= lower).any() or (upper > following).any():
        raise InputError(f"{label} has empty or overlapping bins; each must end before the next starts")
    z = np.column_stack([lower, upper, upper, following])
    heights = np.outer(values, [1, 1, 0, 0])
    kept = np.column_stack([np.ones((len(z), 2), bool), upper < following, upper < following])
    return Curve(z[kept], heights[kept])
