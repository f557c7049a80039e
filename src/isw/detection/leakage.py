"""Whether a mask carries power into the tested multipoles from beyond the end of the spectrum."""

from collections.abc import Sequence

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Spectrum
from isw.harmonics.bands import Band, sky_lmax
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity
from isw.sky.map_power import power_in_maps
from isw.sky.masked_sky import MaskedSky
from isw.theory.cmb import continued

MOST_LEAKED = 0.1
"""Null skies that lack this share of the variance make z about 5% too large."""


def check_leakage(tt: Spectrum, cmb: MaskedSky, bands: Sequence[Band], workers: int) -> None:
    end, lmax = len(tt) - 1, max(band.lmax for band in bands)
    limit = sky_lmax(lmax, cmb.nside)
    if not cmb.check or end >= min(limit, 3 * cmb.nside) or cmb.observed.all():
        return
    power = power_in_maps(continued(tt, limit), cmb, cmb, limit)
    mask = Footprint(cmb.observed, limit, workers=workers).projected_mask
    parts = Coupling.of(mask, mask, limit, workers).response(np.eye(lmax + 1)) * power
    for band in bands:
        ell = slice(band.lmin, band.lmax + 1)
        shares = parts[ell, end + 1 :].sum(1) / parts[ell, : end + 1].sum(1)
        leaked = np.average(shares, weights=multiplicity(lmax)[ell])
        if leaked > MOST_LEAKED:
            raise InputError(
                f"the spectrum tt is too short for this mask: it ends at l={end}, and smaller scales would "
                f"add about {leaked:.0%} to the power at l={band.lmin}…{band.lmax}; extend it to l={limit}"
            )
