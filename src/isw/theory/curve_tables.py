"""Which columns of a table hold n(z), the bias or the magnification slope, and what their headings mean."""

import os
import re
from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.tables.formats import chosen_table, open_tables
from isw._base.tables.table import InputTable, plain_name
from isw._base.types import Array, FilePath
from isw.theory.cosmology import as_cosmology

# Headings, as `plain_name` spells them.
_Z = r"(z|redshifts?|photoz|specz)(phot|photo|spec|true|obs|b|s|p)?"
_MIDDLE = r"(mid|middle|midpoint|c|cen|cent|cent(er|re)s?|central|ctr)"
_LOW, _HIGH = "(lo|low|lower|min|left|start|from)", "(hi|high|upper|up|max|right|end|stop|to)"
_CENTRE = rf"{_Z}(bin)?{_MIDDLE}|(bin)?{_MIDDLE}{_Z}|bin{_MIDDLE}"
_AVERAGE = "mean|median|med|eff"
_REDSHIFT = rf"({_AVERAGE}|bin|true|photo?)?{_Z}({_AVERAGE}|bins?|grid|arr|vals?|values?)?|{_CENTRE}"
_LOWER = rf"({_Z}(bin)?|bin){_LOW}(edge)?|{_LOW}({_Z}|edge)|({_Z}(bin)?|bin)edges?"
_UPPER = rf"({_Z}(bin)?|bin){_HIGH}(edge)?|{_HIGH}({_Z}|edge)"
_NO_MEANING = r"|x|(col|column|field|var|v|c|f)?\d+"
_NOT_REDSHIFT = r"bins?|chi|r|k|l|ell|a|\w*dist\w*|\w*mag|mass|log\w*|index|scalefactor|cz|v|theta"
_DENSITY = r"dndz\w*|nz|nofz|pz|pofz|p|pdf|density|prob|probability"
_COUNTS = r"counts?|num(ber(?!density)\w*)?|n(gals?|objs?|bin|tot|src|qso)|\w*(gals|galaxies)|freq\w*|hist\w*"
_PER_VOLUME = r"nbarz?|dndv|comoving\w*density"
_VOLUME = r"(shell|bin|comoving)?vol(ume)?((of)?(bin|shell))?"
_VALUES = {
    "nz": f"{_COUNTS}|{_DENSITY}|{_PER_VOLUME}|numberdensity|n",
    "bias": r"b\d?|bz|bofz|bg|bgal|blin|(galaxy|gal|linear|lin)?bias(z|\d)?",
    "magnification": r"s|sz|sofz|smag|slope|mag(nification)?(bias|slope)|magnification",
}
_SOMETHING_ELSE = (
    r"\w*(cdf|cum|err|sigma|std|fkp|distance)\w*|(log|ln)\w*|e[nb]z?|var|variance|area|alpha|chi|dz|"
    + _VOLUME
)
_NAMES = {"nz": "n(z)", "bias": "The bias", "magnification": "The magnification slope"}
QUANTITIES = tuple(_VALUES)

_ANY_VALUE = "|".join(_VALUES.values())
_ANY_REDSHIFT = "|".join([_REDSHIFT, _LOWER, _UPPER])
_KNOWN = re.compile("|".join([_ANY_REDSHIFT, _ANY_VALUE, _SOMETHING_ELSE, _NOT_REDSHIFT, _LOW, _HIGH]))


class Tabulated(NamedTuple):
    """Values at the points `z`, or in the bins from `z` to `upper`. n(z) is per unit redshift."""

    z: Array
    upper: Array | None
    values: Array
    account: str
    notes: tuple[str, ...]


class _Axis(NamedTuple):
    """The numbers of the columns that hold redshifts."""

    point: int | None = None
    lower: int | None = None
    upper: int | None = None

    @property
    def is_binned(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def used(self) -> list[int]:
        return [index for index in (self[1:] if self.is_binned else self[:1]) if index is not None]

    @property
    def meaning(self) -> str:
        if self.lower is None:
            return "" if self.upper is None else ", each bin's upper edge"
        return ", each bin's lower edge" if self.upper is None else ", the bins' edges"


def tabulated(path: FilePath, quantity: str, column: str | int | None, tracer: str | None) -> Tabulated:
    def expected(name: str) -> bool:
        return name == column or bool(_KNOWN.fullmatch(plain_name(name)))

    with open_tables(path, expected) as tables:
        table = _without_title(_table(tables, quantity, tracer, os.fspath(path)))
        axis = _axis(table, quantity)
        indices = [table.find(column)] if column is not None else _candidates(table, axis, quantity)
        if indices[0] in axis:
            raise InputError(
                f"{table.label(indices[0])} holds the redshifts of {table.source}; choose another"
            )
        z, upper = _redshifts(table, axis)
        readings = [_values(table, index, z, upper, quantity) for index in indices]
    values, meaning = readings[0]
    if any(not np.allclose(other * values.sum(), values * other.sum(), 0.02) for other, _ in readings[1:]):
        raise _no_choice(table, quantity)
    against = " and ".join(map(table.label, axis.used))
    account = (
        f"{_NAMES[quantity]} was read from {z.size:,} rows of {table.source}: "
        f"{table.label(indices[0])}{meaning} against {against}{axis.meaning}."
    )
    is_counted = table.matching(_COUNTS).count(indices[0]) or axis.point in table.matching(_CENTRE)
    if upper is None and is_counted and z.size > 1:
        z, values = _with_outer_halves(z, values)
    return Tabulated(z, upper, values, account, tuple(table.notes))


def _table(tables: list[InputTable], quantity: str, tracer: str | None, source: str) -> InputTable:
    if tracer is not None:
        return chosen_table(tables, tracer, source)
    found = [table for table in tables if table.matching(_ANY_REDSHIFT)] or tables[:1]
    if len(found) > 1:
        raise InputError(
            f"{source} has tables for {', '.join(table.name for table in found)}; "
            f"choose one with isw.read_curve(path, {quantity!r}, tracer=...) (--{quantity}-tracer)"
        )
    return found[0]


def _without_title(table: InputTable) -> InputTable:
    """A comment such as "# CMASS n(z)" or "# bias values" says nothing about the first column."""
    redshifts = table.matching(f"{_ANY_REDSHIFT}|{_LOW}")
    is_afterthought = len(table.columns) == 2 and redshifts == [1] and not table.matching(_ANY_VALUE)
    if not table.commented or (redshifts and not is_afterthought) or 0 in table.matching(_NOT_REDSHIFT):
        return table
    rest = [
        "" if redshifts or 0 in table.matching(_ANY_VALUE) else column.name for column in table.columns[1:]
    ]
    return table.with_names(["column 0", *rest])


def _axis(table: InputTable, quantity: str) -> _Axis:
    """By the headings. Where they say nothing, by position, or by each bin starting where the last ends."""
    points = table.matching(_CENTRE) or table.matching(_REDSHIFT)
    # Beside z, a bare min and max are more likely the limits of the values.
    lower = table.matching(_LOWER) or ([] if points else table.matching(_LOW))
    upper = table.matching(_UPPER) or ([] if points else table.matching(_HIGH))
    if max(len(lower), len(upper)) > 1 or (len(points) > 1 and not (lower or upper)):
        raise InputError(f"{table.source} has several columns of redshifts among {table.listing}; keep one")
    axis = _Axis(*(found[0] if found else None for found in (points, lower, upper)))
    if lower and upper:
        return axis
    numeric = table.data_columns()
    if edges := _adjoining(
        table, [index for index in numeric[:-1][:3] if index not in table.matching(_ANY_VALUE)]
    ):
        return edges
    if points or lower or upper:
        return axis
    others = [index for index in numeric if index not in table.matching(_VALUES[quantity])]
    if len(numeric) < 2 or not others:
        raise _no_choice(table, quantity)
    if not re.fullmatch(rf"{_NO_MEANING}|z\w*", table.columns[others[0]].plain):
        raise InputError(f"{table.source} has no column of redshifts among {table.listing}; head it 'z'")
    [z] = table.read(others[:1])
    if z.size > 8 and (np.diff(z) == 1).all():
        raise InputError(
            f"the first column of {table.source} counts its rows; if it is the redshift, head it 'z'"
        )
    return _Axis(others[0])


def _adjoining(table: InputTable, indices: list[int]) -> _Axis | None:
    """Two columns that are the edges of adjoining bins, and any third that lies between them."""
    if len(indices) < 2:
        return None
    try:
        columns = dict(zip(indices, table.read(indices), strict=True))
    except InputError:
        # A gap matters only in a column that is used, and is reported when that is read.
        return None
    for low, lower in columns.items():
        for high, upper in columns.items():
            if lower.size > 1 and (upper > lower).all() and np.allclose(lower[1:], upper[:-1], rtol=1e-4):
                inside = (index for index, z in columns.items() if ((lower < z) & (z < upper)).all())
                return _Axis(next(inside, None), low, high)
    return None


def _candidates(table: InputTable, axis: _Axis, quantity: str) -> list[int]:
    """The columns headed as the quantity, or the only one that is not headed as something else."""
    named = [index for index in table.matching(_VALUES[quantity]) if index not in axis]
    named = [index for index in named if index not in table.matching(_SOMETHING_ELSE)]
    if named:
        counted = [index for index in named if not _is_per_volume(table, index)]
        return counted or named
    taken = {*axis, *table.matching(f"{_ANY_REDSHIFT}|{_ANY_VALUE}|{_SOMETHING_ELSE}")}
    others = [index for index in table.data_columns() if index not in taken]
    if len(others) != 1:
        raise _no_choice(table, quantity)
    return others


def _no_choice(table: InputTable, quantity: str) -> InputError:
    count = len(table.data_columns())
    return InputError(
        f"{table.source} has {count} column{'s' * (count != 1)} of numbers "
        f"({table.listing or 'no headings'}), with no clear choice of z and {quantity}; head the two that "
        f"you mean 'z' and '{quantity}', or choose with isw.read_curve(path, {quantity!r}, column=...) "
        f"(--{quantity}-column)"
    )


def _redshifts(table: InputTable, axis: _Axis) -> tuple[Array, Array | None]:
    """Points, or the two edges of each bin. Where only one is given, a bin reaches to its neighbour."""
    columns = table.read(axis.used)
    if not axis.is_binned:
        return columns[0], None
    if len(columns) == 2:
        return columns[0], columns[1]
    edges = np.unique(columns[0])
    if edges.size < max(2, columns[0].size):
        raise InputError(f"{table.source} gives one edge of each bin, so it needs two or more different rows")
    edges = np.r_[max(0, 2 * edges[0] - edges[1]), edges, 2 * edges[-1] - edges[-2]]
    places = np.searchsorted(edges[1:], columns[0]) + (axis.upper is None)
    return edges[places], edges[places + 1]


def _is_per_volume(table: InputTable, index: int) -> bool:
    """DESI heads its comoving density n(z), and gives the counts and volumes beside it."""
    column = table.columns[index]
    wording = f"{column.name} {column.unit}".lower()
    if (
        re.search("deg|arcmin|sr", wording)
        or column.plain.startswith("dndz")
        or index in table.matching(_COUNTS)
    ):
        return "mpc" in wording
    return (
        "mpc" in wording
        or index in table.matching(_PER_VOLUME)
        or (
            column.plain in ("n", "nz", "density", "numberdensity")
            and bool(table.matching(f"{_VOLUME}|nbin"))
        )
    )


def _values(table: InputTable, index: int, z: Array, upper: Array | None, quantity: str) -> tuple[Array, str]:
    """A column, as dN/dz if it is n(z), and the words for what had to be done to it."""
    [values] = table.read([index])
    if quantity != "nz":
        return values, ""
    if _is_per_volume(table, index):
        return values * _volume_per_redshift(
            z, upper
        ), " (per comoving volume, turned into dN/dz with planck18)"
    widths = abs(np.gradient(z)) if upper is None and z.size > 1 else (z if upper is None else upper) - z
    if widths.min() <= 0 or np.allclose(widths, widths[0], rtol=0.01):
        return values, ""
    if index in table.matching(_COUNTS):
        return values / widths, " (counts in unequal bins)"
    if upper is None or index in table.matching(_DENSITY):
        return values, ""
    raise InputError(
        f"{table.source} has unequal bins; head {table.label(index)} 'counts' or 'dN/dz' to say which it is"
    )


def _volume_per_redshift(z: Array, upper: Array | None) -> Array:
    cosmology = as_cosmology("planck18")
    nodes = z[None] if upper is None else z + np.linspace(0.05, 0.95, 10)[:, None] * (upper - z)
    return np.interp(nodes, cosmology.z, cosmology.distance**2 / cosmology.expansion).mean(axis=0)


def _with_outer_halves(z: Array, values: Array) -> tuple[Array, Array]:
    """The first and last of a list of bins reach half a bin beyond their centres."""
    ends = np.maximum(0, z[[0, -1]] + (z[[0, -1]] - z[[1, -2]]) / 2)
    return np.r_[ends[0], z, ends[1]], np.r_[values[0], values, values[-1]]
