"""A HEALPix map with what is known about it."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from isw._base.arguments import numbers, real_number
from isw._base.errors import InputError
from isw._base.limits import MAX_NSIDE
from isw._base.types import Array
from isw._base.units import unit_name
from isw._core.pixels import has_markers, markers_to_nan
from isw.harmonics.transforms.rings import contiguous, nside_of
from isw.sky.frames import frame_name


@dataclass(frozen=True, eq=False)
class SkyMap:
    """One HEALPix map, or a stack of them, in RING order.

    Parameters
    ----------
    values : array, shape (npix,) or (n, npix)
        Stored as float32 or float64, with NaN for UNSEEN, infinite and masked (``np.ma``) entries.
        An array that is already in that form is not copied.
    frame : {"galactic", "equatorial", "ecliptic"}
    unit : str, optional
        Such as "K_CMB" or "mK". Without it, a CMB map's rms settles the unit.
    fwhm_arcmin : float
        The Gaussian beam.
    beam : array, optional
        Any other beam, as b_l from l = 0. It multiplies the Gaussian.
    pixel_window : bool
        False if the values are samples at the pixel centres rather than averages over pixels.
    check : bool
        False turns off the physical checks wherever this map is used.
    source : str, optional
        The file that it came from.
    nested_source : bool
        Whether that file was NESTED.
    assumed : tuple of str
        Those of "frame" and "ordering" that neither the file nor the caller stated.
    notes : tuple of str
        How the map was made, for reports.

    Examples
    --------
    >>> import numpy as np
    >>> import isw
    >>> cmb = isw.SkyMap(np.ones(48), frame="C", unit="K_CMB", fwhm_arcmin=60)
    >>> cmb.nside, cmb.frame, cmb.unit
    (2, 'equatorial', 'K')
    """

    values: Array
    _: KW_ONLY
    frame: str = "galactic"
    unit: str | None = None
    fwhm_arcmin: float = 0.0
    beam: Array | None = None
    pixel_window: bool = True
    check: bool = True
    source: str | None = None
    nested_source: bool = False
    assumed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        settled = {
            "frame": frame_name(self.frame),
            "unit": unit_name(self.unit or getattr(self.values, "unit", None)),
            "fwhm_arcmin": real_number("fwhm_arcmin", self.fwhm_arcmin, least=0, most=180 * 60),
            "beam": None if self.beam is None else _checked_beam(self.beam),
            "values": map_values(self.values, self.source or "values"),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    @property
    def nside(self) -> int:
        return nside_of(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)


def same_beam(first: Array | None, second: Array | None) -> bool:
    return first is second or (first is not None and second is not None and np.array_equal(first, second))


def continued_beam(beam: Array | None, lmax: int) -> Array:
    """b_l up to `lmax`. Past its end, a table falls as the Gaussian through its last value."""
    if beam is None:
        return np.ones(lmax + 1)
    end, ell = len(beam) - 1, np.arange(len(beam), lmax + 1)
    return np.r_[beam[: lmax + 1], np.clip(beam[-1], 0, 1) ** (ell * (ell + 1) / (end * (end + 1)))]


def _checked_beam(given: Any) -> Array:
    beam = np.array(numbers("beam", given), float)
    if beam.ndim != 1 or beam.size < 3 or not np.isfinite(beam).all():
        raise InputError("beam must be finite values of b_l, from l = 0 to at least 2")
    # A filter may start at 0, but nothing amplifies the sky.
    if not 0.5 < beam[2:].max() < 1.5:
        raise InputError(f"beam reaches {beam[2:].max():.3g} above l = 1; normalise it to 1 on large scales")
    return beam


def nside_for(pixels: int, name: str) -> int:
    """The nside of a map of this many pixels, if there is one within the limit."""
    nside = math.isqrt(pixels // 12)
    if nside == 0 or 12 * nside**2 != pixels:
        raise InputError(f"{name} has {pixels} pixels, which is not 12 nside² as in a whole HEALPix map")
    if nside > MAX_NSIDE:
        raise InputError(f"{name} has nside {nside}, above the limit; degrade it to nside <= {MAX_NSIDE}")
    return nside


def map_values(given: Any, name: str, *, in_place: bool = False) -> Array:
    """Contiguous native floats with NaN where missing. `given` is left alone unless `in_place`."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} is not one map or a stack of maps of equal size") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values; a map needs real numbers")
    if array.ndim not in (1, 2) or not len(array):
        raise InputError(f"{name} has shape {array.shape}; use (npix,), or (n, npix) for a stack")
    nside_for(array.shape[-1], name)

    values, hidden = contiguous(array, float_type(array.dtype)), np.ma.getmask(given)
    marked = array.dtype.itemsize > 1 and has_markers(values.ravel())
    if (marked or hidden.any()) and not in_place and np.may_share_memory(values, array):
        values = values.copy()
    if marked:
        markers_to_nan(values.ravel())
    if hidden.any():
        np.copyto(values, np.nan, where=hidden)
    return values


def float_type(dtype: np.dtype[Any]) -> type:
    """float32 where it holds every value of `dtype`, else float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64
