"""The CMB's side of a cross-correlation: what its map should show, and what would spoil the errors."""

from collections.abc import Sequence

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Spectrum
from isw.harmonics.bands import Band, sky_lmax
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity
from isw.sky.map_power import check_length, expected_cmb, power_in_maps
from isw.sky.observed import ObservedSky, SkyView
from isw.theory.cmb import continued

MOST_LEAKED = 0.1
"""Null skies that lack this share of the variance make z about 5% too large."""


def cmb_side(
    view: SkyView, tt: Spectrum, lmax: int, frame: str | None = None, workers: int = 1
) -> tuple[Footprint, Spectrum]:
    """The footprint and the map's spectrum, as far as they leak into the multipoles up to `lmax`."""
    check_length("tt", tt, lmax, view.nside)
    reach = sky_lmax(lmax, view.nside, len(tt) - 1)
    footprint, power = expected_cmb(view, tt, reach, frame=frame, workers=workers)
    empty = np.flatnonzero(power[2 : lmax + 1] < 1e-12 * power.max()) + 2
    if empty.size or not power.any():
        raise InputError(
            f"the CMB map has no power left at l={empty[0] if empty.size else 2}, given its beam and tt; "
            "lower lmax, or check fwhm_arcmin (--cmb-fwhm)"
        )
    return footprint, power


def check_overlap(cmb: Footprint, tracer: Footprint, name: object) -> None:
    if not cmb.meets(tracer):
        raise InputError(f"the CMB map and {name} have almost no sky in common; check masks and frames")


def check_leakage(tt: Spectrum, cmb: ObservedSky, bands: Sequence[Band], workers: int) -> None:
    end, lmax = len(tt) - 1, max(band.lmax for band in bands)
    limit = sky_lmax(lmax, cmb.nside)
    if not cmb.check or end >= min(limit, 3 * cmb.nside) or cmb.observed.all():
        return
    power = power_in_maps(continued(tt, limit), cmb, cmb, limit)
    footprint = cmb.footprint(limit, workers=workers)
    parts = Coupling.of(footprint, footprint, limit, workers).response(np.eye(lmax + 1)) * power
    for band in bands:
        ell = slice(band.lmin, band.lmax + 1)
        shares = parts[ell, end + 1 :].sum(1) / parts[ell, : end + 1].sum(1)
        leaked = np.average(shares, weights=multiplicity(lmax)[ell])
        if leaked > MOST_LEAKED:
            raise InputError(
                f"the spectrum tt is too short for this mask: it ends at l={end}, and smaller scales would "
                f"add about {leaked:.0%} to the power at l={band.lmin}…{band.lmax}; extend it to l={limit}"
            )
