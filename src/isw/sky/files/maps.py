"""Maps in HEALPix FITS and NumPy files."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.files import Kind, atomic_output, existing_file, map_kind
from isw._base.types import Array, FilePath
from isw.harmonics.transforms import nside_of
from isw.harmonics.transforms.resampling import UNSEEN, reorder
from isw.sky.checks.geometry import check_map
from isw.sky.files.fits_tables import first_data_unit, row_blocks
from isw.sky.frames import LETTERS, frame_name
from isw.sky.labels import Label
from isw.sky.resampling import is_power_of_two
from isw.sky.skymap import SkyMap, float_type, map_values, nside_for
from isw.sky.units import unit_name


@dataclass(frozen=True)
class MapFile:
    """A file and `read_map`'s options. It is read when it is needed, so the raw map need not stay in memory.

    `option` is the command's option that named it, for messages. `unless_stated` names those of "frame",
    "ordering" and "unit" that were given for several files at once, and so yield to this one's header.
    """

    path: FilePath
    _: KW_ONLY
    field: int | str = 0
    unit: str | None = None
    frame: str | None = None
    nest: bool | None = None
    fwhm_arcmin: float = 0.0
    pixel_window: bool = True
    missing: float | None = None
    check: bool = True
    option: str = "--<map>"
    unless_stated: tuple[str, ...] = ()

    def read(self) -> SkyMap:
        """The map, before any physical check."""
        path = existing_file(self.path)
        label = Label(os.fspath(self.path), self.option)
        if isinstance(self.field, bool) or not isinstance(self.field, Integral | str):
            raise InputError(f"field={self.field!r} is not a column's name or number")
        if self.nest not in (None, True, False):
            raise InputError(f"nest={self.nest!r} is unknown; use True, False or None")
        if self.missing is not None:
            real_number("missing", self.missing)
        reader = _read_npy if path.suffix.lower() == ".npy" else _read_fits
        stored, header = reader(path, self.field, label)
        values = map_values(stored, label.name, in_place=True)
        del stored
        for marker in (self.missing, header.get("BAD_DATA")):
            if isinstance(marker, Real):
                values[values == float(marker)] = np.nan
        nest = self._settled("ordering", self.nest, lambda: _header_nest(header, label))
        frame = self._settled("frame", self.frame, lambda: _header_frame(header, label))
        if nest and not is_power_of_two(nside_of(values)):
            raise InputError(
                f"{label} cannot be NESTED: its nside, {nside_of(values)}, is not a power of two"
            )
        return SkyMap(
            reorder(values, to_nest=False) if nest else values,
            frame="galactic" if frame is None else frame,
            unit=self._settled("unit", self.unit or None, lambda: unit_name(header.get("BUNIT"))),
            fwhm_arcmin=self.fwhm_arcmin,
            pixel_window=self.pixel_window,
            check=self.check,
            source=label.name,
            nested_source=bool(nest),
            assumed=tuple(name for name, stated in (("frame", frame), ("ordering", nest)) if stated is None),
        )

    def _settled(self, setting: str, given: Any, from_header: Callable[[], Any]) -> Any:
        if given is not None and setting not in self.unless_stated:
            return given
        return given if (stated := from_header()) is None else stated


def read_map(
    path: FilePath,
    *,
    field: int | str = 0,
    unit: str | None = None,
    frame: str | None = None,
    nest: bool | None = None,
    fwhm_arcmin: float = 0.0,
    pixel_window: bool = True,
    missing: float | None = None,
    check: bool = True,
) -> SkyMap:
    """Read a HEALPix map or mask from FITS, gzipped FITS or ``.npy``.

    Parameters
    ----------
    path : path
        A whole or partial sky, of any real type.
    field : int or str
        The column, by name or by number from 0. A partial sky's pixel numbers do not count as one.
    unit, frame, nest : optional
        They override the header. Where neither says, the map is Galactic and RING, and the rms of a CMB
        map settles its unit.
    fwhm_arcmin : float
        The map's Gaussian beam.
    pixel_window : bool
        False if the values are samples at the pixel centres rather than averages over pixels.
    missing : float, optional
        A value that marks unobserved pixels, such as 0 or −999. NaN and UNSEEN always do.
    check : bool
        Refuse a map that is plainly in another frame or ordering. False also turns off the physical
        checks wherever the map is used later.

    Returns
    -------
    SkyMap
        In RING order and the file's own frame and unit, with NaN where missing.
    """
    skymap = MapFile(
        path,
        field=field,
        unit=unit,
        frame=frame,
        nest=nest,
        fwhm_arcmin=fwhm_arcmin,
        pixel_window=pixel_window,
        missing=missing,
        check=check,
    ).read()
    if check:
        check_map(skymap.values, skymap.frame, Label(os.fspath(path), nested=skymap.nested_source))
    return skymap


def write_map(path: FilePath, skymap: SkyMap | Array) -> None:
    """Write HEALPix FITS that states its ordering, frame and unit, whole or not at all.

    A stack gets one column for each map, missing pixels become UNSEEN, and a name that ends in ``.gz`` is
    compressed. A name that ends in ``.npy`` gets the bare RING array instead.
    """
    skymap = skymap if isinstance(skymap, SkyMap) else SkyMap(skymap)
    if map_kind(path) is Kind.ARRAY:
        with atomic_output(path) as scratch, scratch.open("wb") as file:
            np.save(file, skymap.values)
        return
    table = _table_of(skymap)
    with atomic_output(path) as scratch:
        table.writeto(scratch)


def _table_of(skymap: SkyMap) -> Any:
    from astropy.io import fits

    maps = np.atleast_2d(skymap.values)
    if len(maps) > 999:
        raise InputError(f"FITS holds at most 999 columns, not {len(maps)}; write the stack as .npy")
    width = 1024 if maps.shape[1] % 1024 == 0 else 1
    names = ["SIGNAL"] if len(maps) == 1 else [f"SIGNAL{index}" for index in range(len(maps))]
    # Rows that are already big-endian are written as they are, with no further copy.
    rows = np.empty(
        maps.shape[1] // width, [(name, maps.dtype.newbyteorder(">"), (width,)) for name in names]
    )
    for name, values in zip(names, maps.reshape(len(maps), -1, width), strict=True):
        rows[name] = np.where(np.isnan(values), UNSEEN, values) if np.isnan(values.min()) else values
    table = fits.BinTableHDU(rows.view(fits.FITS_rec))
    if skymap.unit:
        for name in names:
            table.columns[name].unit = skymap.unit.replace("µ", "u").encode("ascii", "replace").decode()
    table.header.update(
        PIXTYPE="HEALPIX",
        ORDERING="RING",
        COORDSYS=LETTERS[skymap.frame],
        NSIDE=skymap.nside,
        FIRSTPIX=0,
        LASTPIX=maps.shape[1] - 1,
        INDXSCHM="IMPLICIT",
        OBJECT="FULLSKY",
    )
    return table


def _read_npy(path: Path, field: int | str, label: Label) -> tuple[Array, dict[str, Any]]:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{label} is truncated, damaged or not a NumPy file of numbers: {error}") from error
    return _one_map(stored, field, label), {}


def _one_map(stored: Array, field: int | str, label: Label) -> Array:
    """A copy of one named field, or of one row or column, of an array."""
    if stored.dtype.names:
        chosen = stored[stored.dtype.names[_column(stored.dtype.names, field, label)]].reshape(-1)
    elif stored.ndim in (1, 2):
        rows = np.atleast_2d(stored)
        rows = rows.T if rows.shape[0] > rows.shape[1] else rows
        chosen = rows[_column([str(row) for row in range(len(rows))], field, label)]
    else:
        raise InputError(f"{label} has shape {stored.shape}; a HEALPix map has shape (npix,)")
    nside_for(chosen.size, label.name)
    return np.array(chosen, dtype=float_type(chosen.dtype) if chosen.dtype.kind in "biuf" else None)


def _read_fits(path: Path, field: int | str, label: Label) -> tuple[Array, dict[str, Any]]:
    with first_data_unit(path) as (unit, header):
        if unit.is_image:
            nside_for(max(unit.shape), label.name)
            return _one_map(unit.data, field, label), header
        names = unit.columns.names
        partial = str(header.get("INDXSCHM", "")).strip().upper() == "EXPLICIT" or (
            len(names) > 1 and names[0].upper() in ("PIXEL", "PIX", "IPIX", "HPXPIXEL", "HPIX")
        )
        index = partial + _column(names[partial:], field, label)
        column = unit.columns[index]
        pixels = _pixel_count(header, None if partial else header["NAXIS2"] * column.format.repeat, label)
        dtype = np.float32 if column.format.format in "LBIE" else np.float64
        values = np.full(pixels, np.nan, dtype) if partial else np.empty(pixels, dtype)
        filled = 0
        for *numbers, block in row_blocks(unit, [0, index] if partial else [index], path):
            place = _places(numbers[0], pixels, label) if partial else slice(filled, filled + block.size)
            values[place] = block
            filled += block.size
        return values, header | {"BUNIT": column.unit or header.get("BUNIT")}


def _column(names: Any, field: int | str, label: Label) -> int:
    folded = [name.casefold() for name in names]
    text = str(field).strip().casefold()
    if isinstance(field, str) and text in folded:
        return folded.index(text)
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    raise InputError(
        f"{label} has no column {field!r}; it has {', '.join(names)}. "
        f"Choose one by name or by number from 0: give {label.stating('field', 0)}"
    )


def _pixel_count(header: dict[str, Any], stored: int | None, label: Label) -> int:
    """The size of the whole map. `stored` is None for a partial sky."""
    if "NSIDE" not in header:
        if stored is None:
            raise InputError(f"{label} lists pixel numbers but has no NSIDE keyword; add it to the header")
        return 12 * nside_for(stored, label.name) ** 2
    text = str(header["NSIDE"]).strip().removesuffix(".0")
    if not text.isdecimal():
        raise InputError(f"{label} has NSIDE = {header['NSIDE']!r}, which is not a whole number")
    pixels = 12 * int(text) ** 2
    nside_for(pixels, label.name)
    if stored not in (None, pixels):
        raise InputError(f"{label} has NSIDE = {text}, which needs {pixels} pixels, but it holds {stored}")
    return pixels


def _places(numbers: Array, pixels: int, label: Label) -> Array:
    if not np.all((numbers >= 0) & (numbers < pixels) & (numbers % 1 == 0)):
        raise InputError(f"{label} lists pixel numbers outside 0…{pixels - 1}; check its NSIDE keyword")
    return numbers.astype(np.int64)


def _header_nest(header: dict[str, Any], label: Label) -> bool | None:
    ordering = str(header.get("ORDERING") or "").strip().upper()
    if ordering not in ("", "RING", "NEST", "NESTED"):
        raise InputError(
            f"{label} has ORDERING = {ordering!r}, not RING or NESTED. "
            f"If it is one of them, say which: give {label.stating_ordering(nest=True)}"
        )
    return ordering != "RING" if ordering else None


def _header_frame(header: dict[str, Any], label: Label) -> str | None:
    frame = str(header.get("COORDSYS") or header.get("SKYCOORD") or "").strip()
    try:
        return None if frame.lower() in ("", "unknown") else frame_name(frame)
    except InputError:
        raise InputError(
            f"{label} has COORDSYS = {frame!r}, which is unknown. "
            f"State its frame: for example, give {label.stating('frame', 'galactic')}"
        ) from None
