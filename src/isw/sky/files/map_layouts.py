"""The ways in which FITS and NumPy files hold a HEALPix map: whole, by pixel number, or as harmonics."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import MAX_NSIDE, check_memory
from isw._base.tables.fits import each_unit, open_fits
from isw._base.types import Array
from isw._base.workers import worker_count
from isw.harmonics.modes import mode_count
from isw.harmonics.transforms import synthesise
from isw.sky.files.beams import holds_beam
from isw.sky.files.map_header import Choice, Stored, column_blocks, column_names, keywords_of, stated_nside
from isw.sky.files.sparse_maps import FINEST_DEFAULT, read_healsparse, read_multi_order
from isw.sky.skymap import float_type, nside_for

_PIXEL_NAME = re.compile(
    r"(nest(ed)?|ring)?(i?pix(el)?s?|hpx?|hp?x?pix(el)?|healpix(el)?)(s|id|idx|ind|index|num|number|no)?"
    r"\d*(nest(ed)?|ring)?\d*|index|idx"
)
_POSITION_NAME = re.compile(r"ra|dec?|[ge]?lon|[ge]?lat|theta|phi")
_HEALPIX_KEYWORDS = ("PIXTYPE", "NSIDE", "ORDERING", "HPXNSIDE")


def read_numpy(path: Path, choice: Choice) -> Stored:
    try:
        if path.suffix.lower() == ".npy":
            return _from_array(np.lib.format.open_memmap(path, mode="r"), {}, choice)
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True) as arrays:
            index, notes = choice.column(arrays.files)
            whole = _from_array(arrays[arrays.files[index]], {}, choice._replace(field=None))
            return whole._replace(notes=notes)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{choice.label} is truncated, damaged or not a NumPy file of numbers: {error}"
        ) from error


def read_fits(path: Path, choice: Choice) -> Stored:
    with open_fits(path) as units:
        unit = _chosen_unit(units, choice)
        header = keywords_of(units[0], unit)
        kind, ordering = (str(header.get(key, "")).strip().upper() for key in ("PIXTYPE", "ORDERING"))
        if kind == "HEALSPARSE":
            return read_healsparse(units, choice)
        if projection := _projection(unit):
            raise InputError(
                f"{choice.label} is a projected image ({projection}), not a HEALPix map. Reproject it first, "
                "for example with pixell's reproject.map2healpix or reproject's reproject_to_healpix"
            )
        if kind and not kind.startswith(("HEALP", "HPX")):
            raise InputError(f"{choice.label} has PIXTYPE = {kind!r}; only HEALPix maps can be read")
        # DESI's keywords. Its pixels always follow RA and Dec.
        usual = "equatorial" if "HPXNSIDE" in header or "HPXNEST" in header else None
        if unit.is_image:
            return _from_image(unit, header, choice)._replace(usual_frame=usual)
        names = [name.casefold() for name in column_names(unit)]
        header |= {f"unit {index}": column.unit for index, column in enumerate(unit.columns)}
        if ordering in ("NUNIQ", "RANGE") or "uniq" in names:
            return read_multi_order(unit, header, choice)
        if {"real", "imag"} <= set(names):
            return _from_harmonics(unit, names, header, choice)
        if holds_beam(unit) or "window" in unit.name.lower():
            raise InputError(f"{choice.label} holds a beam or window, not a map; give it as beam=")
        stored = _from_table(unit, header, choice)
        place = unit.fileinfo()
        is_last = place["datLoc"] + place["datSpan"] == path.stat().st_size
        has_beam = not is_last and any(map(holds_beam, each_unit(units)))
        return stored._replace(usual_frame=usual, has_beam=has_beam)


def _chosen_unit(units: Any, choice: Choice) -> Any:
    """The HDU asked for, or the first whose header speaks of a sky, or else the first table or image."""
    if choice.hdu is not None:
        wanted = str(choice.hdu).strip().casefold()
        for number, unit in enumerate(each_unit(units)):
            if wanted in (str(number), unit.name.casefold()) and _has_data(unit):
                return unit
        held = ", ".join(
            f"{number} ({unit.name})" for number, unit in enumerate(each_unit(units)) if _has_data(unit)
        )
        raise InputError(f"{choice.label} has no data in HDU {choice.hdu!r}; it has {held or 'none'}")
    others = []
    for unit in filter(_has_data, each_unit(units)):
        if any(key in unit.header for key in _HEALPIX_KEYWORDS) or _projection(unit):
            return unit
        others.append(unit)
    if not others:
        raise InputError(f"{choice.label} holds no table or image; it may be truncated")
    return min(others, key=lambda unit: unit.is_image)


def _has_data(unit: Any) -> bool:
    return bool(unit.shape and unit.size) if unit.is_image else hasattr(type(unit), "columns")


def _projection(unit: Any) -> str | None:
    """The name of an image's celestial axis, such as RA---CAR."""
    if not unit.is_image or len(unit.shape) < 2:
        return None
    axes = (str(unit.header.get(f"CTYPE{axis}", "")) for axis in (1, 2, 3))
    return next((axis for axis in axes if re.match(r"(RA|DEC|.LON|.LAT)(-|$)", axis)), None)


def _from_image(unit: Any, header: dict[str, Any], choice: Choice) -> Stored:
    nside, size = stated_nside(header, choice.label), int(np.prod(unit.shape))
    folded = nside is not None and size == 12 * nside**2
    pixels = size if folded else max(unit.shape)
    _check_size(nside or nside_for(pixels, choice.label.name), pixels, choice)
    return _from_array(unit.data.reshape(-1) if folded else unit.data, header, choice)


def _from_array(stored: Array, header: dict[str, Any], choice: Choice) -> Stored:
    """A copy of one named field, or of one row or column."""
    if names := stored.dtype.names:
        numbering = [index for index, name in enumerate(names) if _is_pixel_name(name)][:1]
        index, notes = choice.column(names, skipped=numbering, unlikely=_positions(names))
        chosen = stored[names[index]].reshape(-1)
        if numbering:
            nside = choice.nside or nside_for(chosen.size, choice.label.name)
            return Stored(
                _placed([[stored[names[numbering[0]]].ravel(), chosen]], nside, float, choice), header, notes
            )
    elif stored.ndim in (1, 2):
        rows = np.atleast_2d(stored)
        rows = rows.T if rows.shape[0] > rows.shape[1] else rows
        if stored.shape[1:] == (2,) and choice.field is None and _counts_rows(rows[0]):
            choice = choice._replace(field=1)
        index, notes = choice.column([str(row) for row in range(len(rows))])
        chosen = rows[index]
    else:
        raise InputError(f"{choice.label} has shape {stored.shape}; a HEALPix map has shape (npix,)")
    nside_for(chosen.size, choice.label.name)
    values = np.array(chosen, dtype=float_type(chosen.dtype) if chosen.dtype.kind in "biuf" else None)
    return Stored(values, header, notes)


def _from_table(unit: Any, header: dict[str, Any], choice: Choice) -> Stored:
    names, scheme = column_names(unit), str(header.get("INDXSCHM", "")).strip().upper()
    if scheme in ("SPARSE", "LOCAL"):
        raise InputError(f"{choice.label} has INDXSCHM = {scheme}; write it as IMPLICIT or EXPLICIT")
    numbering, nside = _pixel_column(unit, scheme, choice), stated_nside(header, choice.label)
    if numbering is not None and len(names) == 1:
        index, notes = None, ["It lists pixels only, and was read as 1 on those and 0 elsewhere."]
    else:
        skipped = [] if numbering is None else [numbering]
        index, notes = choice.column(names, skipped=skipped, unlikely=_positions(names))
        header = header | {"BUNIT": header[f"unit {index}"] or header.get("BUNIT")}
    stored_format = unit.columns[index or 0].format
    count = unit.header["NAXIS2"] * getattr(stored_format, "repeat", 1)
    dtype = (
        np.float32 if index is None or (stored_format.format in "LBIE" and _is_binary(unit)) else np.float64
    )

    if numbering is None:
        nside = nside or nside_for(count, choice.label.name)
        first, last = header.get("FIRSTPIX"), header.get("LASTPIX")
        stretch = isinstance(first, int) and first >= 0 and last == first + count - 1 < 12 * nside**2
        # A whole sky under the wrong NSIDE must not pass for part of a finer one.
        stretch = stretch and (first != 0 or 12 * round((count / 12) ** 0.5) ** 2 != count)
        _check_size(nside, None if stretch else count, choice)
        values: Array = np.empty(12 * nside**2, dtype)
        start = first if stretch and isinstance(first, int) else 0
        values[:start] = np.nan
        for (block,) in column_blocks(unit, [index or 0], choice):
            values[start : start + block.size] = block
            start += block.size
        values[start:] = np.nan
        return Stored(values, header, notes)

    if said := _ordering_in(names[numbering]):
        header = {"ORDERING": said} | header if "HPXNEST" not in header else header
    blocks = column_blocks(unit, [numbering] if index is None else [numbering, index], choice)
    nside = nside or choice.nside or _nside_if_whole(unit, numbering, count, choice)
    values = _placed(blocks, nside, dtype, choice)
    return Stored(np.nan_to_num(values, copy=False) if index is None else values, header, notes)


def _pixel_column(unit: Any, scheme: str, choice: Choice) -> int | None:
    """By its name, or as the first of an explicit table, or as a first of several that counts the rows."""
    names = column_names(unit)
    integers = [column.format.format in ("BIJK" if _is_binary(unit) else "I") for column in unit.columns]
    for index, name in enumerate(names):
        if _is_pixel_name(name) and (
            integers[index] or (index == 0 and len(names) > 1 and scheme != "IMPLICIT")
        ):
            return index
    if scheme == "EXPLICIT":
        return 0
    if not scheme and len(names) > 1 and integers[0] and choice.field is None:
        first = next(column_blocks(unit, [0], choice), [np.empty(0)])[0]
        return 0 if _counts_rows(first) else None
    return None


def _nside_if_whole(unit: Any, numbering: int, count: int, choice: Choice) -> int:
    """Pixel numbers alone settle the nside only if they are all there."""
    nside = round((count / 12) ** 0.5)
    if (
        not count
        or 12 * nside**2 != count
        or any(block.max() >= count for (block,) in column_blocks(unit, [numbering], choice))
    ):
        raise InputError(
            f"{choice.label} lists pixel numbers but has no NSIDE keyword. "
            f"State it: for example, give {choice.label.stating('nside', 4096)}"
        )
    return nside


def _placed(blocks: Any, nside: int, dtype: type, choice: Choice) -> Array:
    """Blocks of pixel numbers, with their values if they have any, as a map that is NaN elsewhere."""
    _check_size(nside, None, choice)
    values: Array = np.full(12 * nside**2, np.nan, dtype)
    listed, count = np.zeros(values.size, bool), 0
    for numbers, *given in blocks:
        if not np.all((numbers >= 0) & (numbers < values.size) & (numbers % 1 == 0)):
            raise InputError(
                f"{choice.label} lists pixel numbers outside 0…{values.size - 1}; check its NSIDE"
            )
        places = numbers.astype(np.int64)
        values[places], listed[places], count = (
            given[0] if given else 1,
            True,
            count + places.size * len(given),
        )
    if count > np.count_nonzero(listed):
        raise InputError(
            f"{choice.label} lists some pixels more than once, so it is not a map; "
            "if it lists objects, read it as a catalogue"
        )
    return values


def _from_harmonics(unit: Any, names: list[str], header: dict[str, Any], choice: Choice) -> Stored:
    """HEALPix's table of INDEX = l² + l + m + 1, REAL and IMAG, sampled at the pixel centres."""
    if "index" not in names and not {"l", "m"} <= set(names):
        raise InputError(f"{choice.label} has columns REAL and IMAG, but neither INDEX nor L and M")
    wanted = [names.index(name) for name in ("real", "imag", *(["index"] if "index" in names else "lm"))]
    check_memory(80 * unit.header["NAXIS2"], f"reading {choice.label}", "keep fewer multipoles in it")
    blocks = list(column_blocks(unit, wanted, choice))
    if not blocks:
        raise InputError(f"{choice.label} holds no a_lm")
    real, imaginary, *place = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    if len(place) == 1:
        ell = np.sqrt(np.maximum(place[0] - 1.0, 0)).astype(np.int64)
        m = place[0].astype(np.int64) - 1 - ell * (ell + 1)
    else:
        ell, m = (each.astype(np.int64) for each in place)
    if np.any(abs(m) > ell) or (len(place) == 1 and place[0].min() < 1):
        raise InputError(f"{choice.label} numbers its a_lm in another way than HEALPix, l² + l + m + 1")
    held = int(ell.max())
    nside = choice.nside or min(FINEST_DEFAULT, 1 << (held // 3).bit_length())
    lmax = min(held, 3 * nside - 1)
    check_memory(96 * nside**2 + 32 * mode_count(lmax), f"a map of {choice.label}", "lower its nside")
    # A real field's a_lm for m < 0 repeat those for m > 0.
    kept, modes = (ell <= lmax) & (m >= 0), np.zeros(mode_count(lmax))
    real, imaginary, m, start = real[kept], imaginary[kept], m[kept], ell[kept] ** 2
    turning = m > 0
    modes[start + 2 * m - turning] = real * np.where(turning, np.sqrt(2), 1)
    modes[(start + 2 * m)[turning]] = imaginary[turning] * np.sqrt(2, dtype=float)
    # The monopole and dipole are never used, and some lensing maps leave them undefined.
    modes[:4] = np.nan_to_num(modes[:4], nan=0, posinf=0, neginf=0)
    if not np.isfinite(modes).all():
        first = int(np.sqrt(np.isfinite(modes).argmin()))
        raise InputError(f"{choice.label} has a_lm that are not finite, from l = {first}; set them to 0")
    return Stored(
        synthesise(modes, nside, worker_count(None)),
        header | {"ORDERING": "RING", "BUNIT": header[f"unit {wanted[0]}"] or header.get("BUNIT")},
        [f"Its a_lm up to ℓ = {lmax} were sampled at nside {nside}, with no pixel window."],
        band_limit=lmax,
    )


def _check_size(nside: int, stored: int | None, choice: Choice) -> None:
    """`stored` is the count of values, if they should fill the sky."""
    if nside > MAX_NSIDE:
        nside_for(12 * nside**2, choice.label.name)
    if stored not in (None, 12 * nside**2):
        raise InputError(
            f"{choice.label} has NSIDE = {nside}, which needs {12 * nside**2} pixels, but it holds {stored}"
        )
    check_memory(60 * nside**2, f"reading {choice.label}", "degrade it first")


def _is_binary(unit: Any) -> bool:
    return unit.header["XTENSION"] != "TABLE"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_pixel_name(name: str) -> bool:
    return bool(_PIXEL_NAME.fullmatch(_plain(name)))


def _ordering_in(name: str) -> str | None:
    said = re.search("nest|ring", name.casefold())
    return said[0].upper() if said else None


def _positions(names: Sequence[str]) -> list[int]:
    """Columns that say where each pixel is."""
    return [
        index
        for index, name in enumerate(names)
        if _POSITION_NAME.fullmatch(_plain(name)) or _is_pixel_name(name)
    ]


def _counts_rows(values: Array) -> bool:
    return (
        values.size > 1 and values[-1] == values.size - 1 and np.array_equal(values, np.arange(values.size))
    )
