"""The CMB temperature spectrum: from a cosmology or a file, and the slips of convention that it suffers."""

import os
import re
from typing import Any

import numpy as np

from isw._base.arguments import numbers, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_NSIDE
from isw._base.tables.formats import open_tables
from isw._base.tables.table import InputTable, plain_name
from isw._base.types import Array, FilePath, Spectrum
from isw._base.units import CMB_MICROKELVIN
from isw.theory.cosmology import CosmologyLike, as_cosmology
from isw.theory.parameters import PRESETS

_UNITS = {"µK²": 1.0, "mK²": 1e-6, "K²": 1e-12, "(ΔT/T)²": CMB_MICROKELVIN**-2}
_MULTIPOLE = r"l|ells?|multipoles?|multipolel|leff"
_TT = r"([cd](l|ell)?)?tt(cl|dl)?|temperature"
_ANY_POWER = r"[cd](l|ell)s?|power"
_OTHER_POWER = r"([cd](l|ell)?)?(?!tt)([tebpkgd]|phi){2}|gradient|curl|.*(err|sigma|noise).*"
_COMPARED = 60
"""Conventions are judged up to this multipole, where beams and cosmologies matter little."""


def cmb_spectrum(cosmology: CosmologyLike = "planck18", lmax: int | None = None) -> Spectrum:
    """The lensed temperature spectrum C_l in µK², from l = 0.

    It is tabulated to l = 4096, which is the default `lmax`, and continued beyond as a power law.

    Parameters
    ----------
    cosmology : str, mapping or cosmology object
        Anything that `as_cosmology` takes.
    lmax : int, optional

    Returns
    -------
    ndarray, shape (lmax + 1,)

    Examples
    --------
    >>> import isw
    >>> isw.cmb_spectrum("planck18", lmax=100).shape
    (101,)
    """
    tt = as_cosmology(cosmology).tt
    last = len(tt) - 1
    lmax = last if lmax is None else whole_number("lmax", lmax, least=0, most=4 * MAX_NSIDE)
    earlier = last * 9 // 10
    slope = np.log(tt[last] / tt[earlier]) / np.log(last / earlier)
    return np.concatenate([tt[: lmax + 1], tt[last] * (np.arange(last + 1, lmax + 1) / last) ** slope])


def continued(spectrum: Spectrum, lmax: int) -> Spectrum:
    """A spectrum that stops below `lmax` goes on with Planck 2018's shape, from its own last value."""
    end, standard = len(spectrum) - 1, cmb_spectrum(lmax=lmax)
    return np.r_[spectrum, standard[end + 1 :] * spectrum[end] / standard[end]]


def read_cmb_spectrum(path: FilePath, *, column: str | int | None = None) -> Spectrum:
    """Read a table of l and TT, such as CAMB's, CLASS's, Planck's or healpy's.

    Parameters
    ----------
    path : path
        A text or FITS table of every multipole. Its values show whether it is C_l or D_l, and its unit.
    column : str or int, optional
        TT's heading, or its number from 0. By default it is found by its heading, or else comes second.

    Returns
    -------
    ndarray
        C_l in µK², from l = 0.

    Examples
    --------
    >>> import pathlib, tempfile, isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "spectrum.txt")
    ...     _ = path.write_text("L TT\\n2 1017\\n3 964\\n4 913\\n")
    ...     isw.read_cmb_spectrum(path).round()
    array([   0.,    0., 1065.,  505.,  287.])
    """
    ell, values = _multipoles_and_power(path, column)
    spectrum = np.zeros(ell[-1] + 1)
    spectrum[ell] = values
    _check_start(os.fspath(path), spectrum)
    spectrum[:2] = 0
    convention = _convention(spectrum)
    if convention is None:
        raise InputError(
            f"{path} has {spectrum[2]:g} at l=2 and does not resemble the CMB's TT spectrum as C_l or D_l "
            "in any usual unit; put TT in the second column, or head its column 'TT'"
        )
    return spectrum_array(os.fspath(path), spectrum / _factor(*convention, len(spectrum)))


def checked_cmb_spectrum(cl: Any, name: str = "cl") -> Spectrum:
    """TT in every form that an analysis takes: an array, a file, `Spectra`, a `Cosmology` or a preset's name.

    An array that is plainly D_l, or in another unit, is refused.
    """
    if isinstance(cl, str) and cl.lower() in PRESETS:
        return cmb_spectrum(cl)
    if isinstance(cl, str | os.PathLike):
        return read_cmb_spectrum(cl)
    spectrum = spectrum_array(name, getattr(cl, "tt", cl))
    form, unit = _convention(spectrum) or ("C_l", "µK²")
    remedies = []
    if form == "D_l":
        remedies.append("multiply it by 2π / (l (l + 1))")
    if unit != "µK²":
        remedies.append(f"scale it by {1 / _UNITS[unit]:.5g}")
    if remedies:
        raise InputError(
            f"{name} looks like {form} in the unit {unit}, but must be C_l in µK²; {' and '.join(remedies)}"
        )
    _check_start(name, spectrum)
    return spectrum


def resembles_cmb(spectrum: Spectrum) -> bool:
    return _convention(spectrum) == ("C_l", "µK²")


def spectrum_array(
    name: str, given: Any, *, dimensions: tuple[int, ...] = (1,), signed: bool = False
) -> Array:
    """A read-only copy, with multipoles on its last axis."""
    values = numbers(name, given).astype(float)
    if values.ndim not in dimensions or values.shape[-1] < 3 or not values.size:
        raise InputError(
            f"{name} has shape {values.shape}; give C_l from l=0 to at least l=2 on its last axis"
        )
    for fault, where in (("not finite", ~np.isfinite(values)), ("negative", (values < 0) & (not signed))):
        if where.any():
            raise InputError(
                f"{name} is {fault} at l={np.nonzero(where)[-1].min()}; no sky has such a spectrum"
            )
    values.flags.writeable = False
    return values


def _multipoles_and_power(path: FilePath, column: str | int | None) -> tuple[Array, Array]:
    headings = re.compile("|".join([_MULTIPOLE, _TT, _ANY_POWER, _OTHER_POWER]))
    with open_tables(
        path, lambda name: name == column or bool(headings.fullmatch(plain_name(name)))
    ) as tables:
        # Planck's file has the low and the high multipoles in two tables, and binned ones beside them.
        named = [table for table in tables if table.name.upper().startswith("TT")]
        parts = [_power_columns(table, column) for table in named or tables[:1]]
    ell, power = np.hstack([part for part in parts if (abs(np.diff(part[0])) == 1).all()] or parts)
    order = np.argsort(ell)
    ell, power = ell[order], power[order]
    if ell[0] not in (0, 1, 2) or ell[-1] < 2 or (np.diff(ell) != 1).any():
        raise InputError(
            f"{path} does not list each multipole once, from l=2 or below, in its first column; "
            "give an unbinned spectrum"
        )
    return ell.astype(int), power


def _power_columns(table: InputTable, column: str | int | None) -> list[Array]:
    """l and TT."""
    powers = f"{_TT}|{_ANY_POWER}|{_OTHER_POWER}"
    if 0 in table.numeric and not table.matching(_MULTIPOLE) and table.is_whole(0):
        if table.commented and 0 in table.matching(powers):
            # The comment is a title, such as "# TT spectrum".
            table = table.with_names([""] * len(table.columns))
        elif not table.columns[0].name and table.read([0])[0][0] == 2:
            table = table.with_names(["l", *(each.name for each in table.columns[1:])])
    numeric, spectra = table.data_columns(), table.matching(powers)
    ell = table.matching(_MULTIPOLE)[:1] or [index for index in numeric[:-1][:1] if index not in spectra]
    if column is not None:
        power = [table.find(column)]
    else:
        following = [index for index in numeric if index not in ell][:1]
        unnamed = [index for index in following if index not in spectra]
        power = table.matching(_TT) or table.matching(_ANY_POWER) or unnamed
    if len(power) != 1 or power == ell:
        raise InputError(
            f"{table.source} has no clear column of TT among {table.listing or 'its columns'}; "
            "choose one with isw.read_cmb_spectrum(path, column=...) (--cmb-spectrum-column)"
        )
    if ell:
        return table.read([*ell, *power])
    [values] = table.read(power)
    # HEALPix's own format starts at l = 0. Elsewhere only the empty monopole and dipole show that.
    if table.columns[power[0]].plain != "temperature" and abs(values[:2]).max() > 0.01 * values.max():
        raise InputError(
            f"{table.source} has no column of multipoles, and does not start with the zeros of l=0 and l=1; "
            "add a column headed 'l'"
        )
    return [np.arange(values.size), values]


def _check_start(name: str, spectrum: Spectrum) -> None:
    if spectrum[0] > 0 and resembles_cmb(np.append([0, 0], spectrum)) and _starts_at_quadrupole(spectrum):
        raise InputError(f"{name} looks as if it starts at l=2; put two zeros before it, for l=0 and l=1")


def _convention(spectrum: Spectrum) -> tuple[str, str] | None:
    """The form and unit in which most low multipoles lie within a factor of two of the real sky's."""
    length = min(len(spectrum), _COMPARED + 1)
    ratio = spectrum[2:length] / as_cosmology("planck18").tt[2:length]
    for form in ("C_l", "D_l"):
        for unit in _UNITS:
            scaled = ratio / _factor(form, unit, length)[2:]
            if np.mean((scaled > 0.5) & (scaled < 2)) >= 0.75:
                return form, unit
    return None


def _factor(form: str, unit: str, length: int) -> Array:
    ell = np.maximum(np.arange(length), 1)
    return _UNITS[unit] * (ell * (ell + 1) / (2 * np.pi) if form == "D_l" else np.ones(length))


def _starts_at_quadrupole(spectrum: Spectrum) -> bool:
    """The first three values are the theory's for l = 2, 3 and 4, and the third is not its quadrupole."""
    return np.allclose(spectrum[:3], as_cosmology("planck18").tt[2:5], rtol=0.25)
