"""The multipoles that each stage of a detection works on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isw._base.arguments import resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_DETECTION_LMAX
from isw._base.types import Array
from isw.harmonics.modes import per_mode
from isw.harmonics.windows import LATTICE_PER_NSIDE

DEFAULT_LMAX = 100


@dataclass(frozen=True)
class Band:
    """The multipoles `lmin`…`lmax` that a test sums over."""

    lmin: int
    lmax: int

    @property
    def modes(self) -> slice:
        return slice(self.lmin**2, (self.lmax + 1) ** 2)


def bands_of(ranges: Sequence[tuple[int, int | None]], nside: int) -> list[Band]:
    """`nside` is that of the coarsest map."""
    if np.array(ranges, dtype=object).shape[1:] != (2,) or not len(ranges):
        raise InputError(f"ranges={ranges!r} is not a list of pairs; use for example [(2, 50), (3, 100)]")
    bands = []
    for lmin, lmax in ranges:
        top = resolved_lmax(min(DEFAULT_LMAX, 2 * nside) if lmax is None else lmax, nside)
        whole_number("lmax", top, least=2, most=MAX_DETECTION_LMAX)
        if whole_number("lmin", lmin, least=2) > top:
            raise InputError(f"lmin={lmin} is above lmax={top}; lower it")
        bands.append(Band(int(lmin), top))
    return bands


def spanning(bands: Sequence[Band]) -> Band:
    return Band(min(band.lmin for band in bands), max(band.lmax for band in bands))


def selections(bands: Sequence[Band], lmax: int) -> Array:
    """One row per band: True on its modes."""
    ell = np.arange(lmax + 1)
    return per_mode(np.array([(band.lmin <= ell) & (ell <= band.lmax) for band in bands]))


def sky_lmax(lmax: int, nside: int, available: int | None = None) -> int:
    """How far null skies and variances go. Power beyond it is about 0.1% of an estimator's variance."""
    wanted = min(max(2 * lmax, 128), 4 * nside)
    return wanted if available is None else min(wanted, available)


def weighting_lmax(lmax: int, nside: int, sky_limit: int) -> int:
    """How far the exact estimator's weights go before they take the spectrum to be white."""
    return max(lmax, min(64, 3 * nside - 1, sky_limit))


def theory_lmax(lmax: int, nside: int) -> int:
    """How far a computed spectrum should go: to the multipoles that alias, where they matter."""
    return max(sky_lmax(lmax, nside), LATTICE_PER_NSIDE * nside if lmax > nside // 2 else 0)
