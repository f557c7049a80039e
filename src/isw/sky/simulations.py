"""A user's own simulated CMB maps as null skies: read one at a time, and taken the data's way."""

from collections.abc import Sequence

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.masked.footprint import LOW_MODES, Footprint
from isw.harmonics.modes import mode_count, per_mode
from isw.sky.checks.power import check_cmb_power
from isw.sky.inputs import MapLike, load_one, shared
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.skymap import SkyMap

MOST_COMPARED, COMPARED_MODES = 2048, mode_count(32)
"""How many of a user's simulations are searched for repeats, and in how many modes."""
SAME_SKY = 0.8


def simulated_harmonics(
    maps: Sequence[MapLike],
    cmb: ObservedSky,
    footprint: Footprint,
    power: Spectrum | None,
    lmax: int,
    reach: int,
    rows: slice,
) -> Modes:
    """A M̃ y up to `reach` of these `rows` of the maps. They must show any `power` up to `lmax`."""
    names = [f"simulations[{index}]" for index in range(rows.start, rows.stop)]
    mask = shared(SkyMap(cmb.observed, frame=cmb.frame, check=False), "cmb_mask")
    values = (_values_like(each, cmb, mask, name) for each, name in zip(maps[rows], names, strict=True))
    data = np.vstack([footprint.analyse(each[None], reach) for each in values])
    if power is not None:
        check_cmb_power(data, power, footprint, cmb, lmax, names)
    return data


def check_distinct_skies(largest: Modes, power: Spectrum, sky_fraction: float) -> None:
    """Refuse simulations that repeat one CMB. `largest` holds the masked modes of each, from l = 2."""
    whitened = largest / np.sqrt(per_mode(power)[LOW_MODES : LOW_MODES + largest.shape[1]].clip(1e-300))
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    likeness = np.triu(whitened @ whitened.T, 1)
    first, second = np.unravel_index(likeness.argmax(), likeness.shape)
    # A small patch has few modes, so that unrelated skies can look alike too.
    modes = sky_fraction * largest.shape[1]
    if likeness[first, second] > max(SAME_SKY, np.sqrt(1 - np.exp(-50 / modes))):
        raise InputError(
            f"simulations[{first}] and simulations[{second}] hold the same CMB sky; the null maps must be "
            "independent, and not all the same sky with other noise"
        )


def _values_like(simulation: MapLike, cmb: ObservedSky, mask: MapLike, name: str) -> Array:
    """A user's simulated CMB map in µK, on the observed pixels of the data."""
    loaded = load_one(simulation, name)
    skymap, label = loaded.skymap, loaded.label
    if (skymap.nside, skymap.frame) != (cmb.nside, cmb.frame):
        raise InputError(
            f"{label} is {skymap.frame} with nside {skymap.nside}, but the CMB map is {cmb.frame} with "
            f"nside {cmb.nside}; the simulations must match the data"
        )
    sky = observe_cmb(skymap, mask, check=cmb.check)
    if gaps := np.count_nonzero(cmb.observed & ~sky.observed):
        raise InputError(f"{label} is missing on {gaps} pixels that the CMB map has; mask those in both")
    return sky.values
