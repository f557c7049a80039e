"""Maps in HEALPix FITS and NumPy files."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number, whole_number
from isw._base.errors import InputError
from isw._base.files import Kind, atomic_output, existing_file, map_kind
from isw._base.limits import MAX_NSIDE
from isw._base.types import Array, FilePath
from isw._base.units import unit_name
from isw.harmonics.transforms import nside_of
from isw.harmonics.transforms.resampling import UNSEEN, reorder
from isw.sky.checks.geometry import check_map
from isw.sky.files.beams import read_beam
from isw.sky.files.map_header import Choice, stated_frame, stated_nest
from isw.sky.files.map_layouts import read_fits, read_numpy
from isw.sky.frames import LETTERS
from isw.sky.labels import Label
from isw.sky.resampling import is_power_of_two
from isw.sky.skymap import SkyMap, continued_beam, map_values


@dataclass(frozen=True)
class MapFile:
    """A file and `read_map`'s options. It is read when it is needed, so the raw map need not stay in memory.

    `option` is the command's option that named it, for messages. `unless_stated` names those of "frame",
    "ordering" and "unit" that were given for several files at once, and so yield to this one's header.
    """

    path: FilePath
    _: KW_ONLY
    field: int | str | None = None
    hdu: int | str | None = None
    nside: int | None = None
    unit: str | None = None
    frame: str | None = None
    nest: bool | None = None
    fwhm_arcmin: float = 0.0
    beam: FilePath | Array | None = None
    pixel_window: bool = True
    missing: float | None = None
    check: bool = True
    option: str = "--<map>"
    unless_stated: tuple[str, ...] = ()

    def read(self) -> SkyMap:
        """The map, before any physical check."""
        path = existing_file(self.path)
        label = Label(os.fspath(self.path), self.option)
        self._check_options()
        reader = read_numpy if path.suffix.lower() in (".npy", ".npz") else read_fits
        stored = reader(path, Choice(label, self.field, self.hdu, self.nside))
        header, notes = stored.header, list(stored.notes)
        values = map_values(stored.values, label.name, in_place=True)
        if self.nside not in (None, nside_of(values)):
            raise InputError(f"{label} has nside {nside_of(values)}, not {self.nside}; leave nside out")
        for marker in (self.missing, header.get("BAD_DATA")):
            if isinstance(marker, Real):
                values[values == float(marker)] = np.nan
        nest = self._settled("ordering", self.nest, lambda: stated_nest(header, label))
        frame = self._settled("frame", self.frame, lambda: stated_frame(header, label) or stored.usual_frame)
        if stored.usual_frame and self.frame is None and not stated_frame(header, label):
            notes.append(f"It states no frame, and was taken as {frame}, as files of its kind are.")
        if nest and not is_power_of_two(nside_of(values)):
            raise InputError(
                f"{label} cannot be NESTED: its nside, {nside_of(values)}, is not a power of two"
            )
        beam = read_beam(self.beam) if isinstance(self.beam, str | os.PathLike) else self.beam
        if stored.has_beam and beam is None and not self.fwhm_arcmin:
            beam = read_beam(path)
            notes.append("Its own table gave the beam.")
        if stored.band_limit is not None:
            # The multipoles that the file lacks are as if a beam had erased them.
            beam = np.r_[continued_beam(beam, stored.band_limit), 0]
        return SkyMap(
            reorder(values, to_nest=False) if nest and stored.band_limit is None else values,
            frame="galactic" if frame is None else frame,
            unit=self._settled("unit", self.unit or None, lambda: unit_name(header.get("BUNIT"))),
            fwhm_arcmin=self.fwhm_arcmin,
            beam=beam,
            pixel_window=self.pixel_window and stored.band_limit is None,
            check=self.check,
            source=label.name,
            nested_source=bool(nest),
            assumed=tuple(name for name, stated in (("frame", frame), ("ordering", nest)) if stated is None),
            notes=(f"{path.name}: {' '.join(notes)}",) if notes else (),
        )

    def _check_options(self) -> None:
        for name, value in (("field", self.field), ("hdu", self.hdu)):
            if isinstance(value, bool) or not isinstance(value, Integral | str | None):
                raise InputError(f"{name}={value!r} is not a name or a number")
        if self.nest not in (None, True, False):
            raise InputError(f"nest={self.nest!r} is unknown; use True, False or None")
        if self.missing is not None:
            real_number("missing", self.missing)
        if self.nside is not None:
            whole_number("nside", self.nside, least=1, most=MAX_NSIDE)

    def _settled(self, setting: str, given: Any, from_header: Callable[[], Any]) -> Any:
        if given is not None and setting not in self.unless_stated:
            return given
        return given if (stated := from_header()) is None else stated


def read_map(
    path: FilePath,
    *,
    field: int | str | None = None,
    hdu: int | str | None = None,
    nside: int | None = None,
    unit: str | None = None,
    frame: str | None = None,
    nest: bool | None = None,
    fwhm_arcmin: float = 0.0,
    beam: FilePath | Array | None = None,
    pixel_window: bool = True,
    missing: float | None = None,
    check: bool = True,
) -> SkyMap:
    """Read a HEALPix map or mask from FITS, gzipped FITS, ``.npy`` or ``.npz``.

    Parameters
    ----------
    path : path
        A whole or partial sky of any real type, a healsparse or multi-order map, or a table of a_lm.
    field : int or str, optional
        The column, by name or by number from 0. Pixel numbers do not count as one. By default the first.
    hdu : int or str, optional
        The FITS extension, by number or name. By default the first that holds a map.
    nside : int, optional
        The resolution at which to read a_lm, or a healsparse or multi-order map. It also states that of a
        list of pixels whose header does not.
    unit, frame, nest : optional
        They override the header. Where neither says, the map is Galactic and RING, and the rms of a CMB
        map settles its unit.
    fwhm_arcmin : float
        The map's Gaussian beam.
    beam : path or array, optional
        Any other beam: a table of l and b_l, or b_l from l = 0. With neither this nor `fwhm_arcmin`, a beam
        table in the map's own file is used.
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

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     isw.write_map(f"{folder}/cmb.fits", isw.SkyMap(np.arange(12.0), unit="K_CMB"))
    ...     cmb = isw.read_map(f"{folder}/cmb.fits", fwhm_arcmin=60)
    >>> cmb.nside, cmb.frame, cmb.unit
    (1, 'galactic', 'K')
    """
    skymap = MapFile(
        path,
        field=field,
        hdu=hdu,
        nside=nside,
        unit=unit,
        frame=frame,
        nest=nest,
        fwhm_arcmin=fwhm_arcmin,
        beam=beam,
        pixel_window=pixel_window,
        missing=missing,
        check=check,
    ).read()
    if check:
        label = Label(os.fspath(path), nested=skymap.nested_source, frame_assumed="frame" in skymap.assumed)
        check_map(skymap.values, skymap.frame, label)
    return skymap


def write_map(path: FilePath, skymap: SkyMap | Array) -> None:
    """Write HEALPix FITS that states its ordering, frame and unit, whole or not at all.

    Parameters
    ----------
    path : path
        A name that ends in ``.gz`` is compressed, and one that ends in ``.npy`` gets the bare RING array.
        An earlier map there is replaced, and a file of any other kind is refused.
    skymap : SkyMap or array
        A stack gets one column for each map. Missing pixels become UNSEEN.

    Returns
    -------
    None

    Examples
    --------
    >>> import tempfile
    >>> import isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     isw.write_map(f"{folder}/mask.fits.gz", isw.galactic_mask(8))
    ...     isw.read_map(f"{folder}/mask.fits.gz").nside
    8
    """
    skymap = skymap if isinstance(skymap, SkyMap) else SkyMap(skymap)
    if map_kind(path) is Kind.ARRAY:
        with atomic_output(path) as scratch, scratch.open("wb") as file:
            np.save(file, skymap.values)
        return
    table = _table_of(skymap)
    with atomic_output(path) as scratch:
        table.writeto(scratch)
    # Astropy would copy every column as the table is freed, in case someone still held one.
    for column in table.columns:
        del column.array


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
        unit = skymap.unit.replace("µ", "u").encode("ascii", "replace").decode()
        if not unit.isprintable() or len(unit) > 68:
            raise InputError(f"unit={skymap.unit!r} cannot go in a FITS header; use one short line")
        for name in names:
            table.columns[name].unit = unit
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
