"""A user's own simulated maps as the null skies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Modes
from isw.detection.calibration import Calibration
from isw.sky.checks.power import check_cmb_power
from isw.sky.inputs import MapLike, load_one
from isw.sky.masked_sky import MaskedSky
from isw.sky.prepare import prepare_cmb
from isw.sky.skymap import SkyMap


@dataclass(frozen=True, eq=False)
class OwnSkies:
    """Reads the maps one at a time, and takes them through the mask and projections of the data, `cmb`."""

    maps: Sequence[MapLike]
    cmb: MaskedSky
    calibration: Calibration
    check: bool
    check_power: bool

    def __call__(self, rows: slice) -> Modes:
        names = [f"simulations[{index}]" for index in range(rows.start, rows.stop)]
        data = np.array(
            [self._harmonics(given, name) for given, name in zip(self.maps[rows], names, strict=True)]
        )
        if self.check_power:
            calibration = self.calibration
            check_cmb_power(data, calibration.power, calibration.footprint, self.cmb, calibration.lmax, names)
        return data

    def _harmonics(self, given: MapLike, name: str) -> Modes:
        cmb, (skymap, label, _) = self.cmb, load_one(given, name)
        if (skymap.nside, skymap.frame) != (cmb.nside, cmb.frame):
            raise InputError(
                f"{label} is {skymap.frame} with nside {skymap.nside}, but the CMB map is {cmb.frame} with "
                f"nside {cmb.nside}; the simulations must match the data"
            )
        sky = prepare_cmb(skymap, SkyMap(cmb.observed, frame=cmb.frame, check=False), check=self.check)
        if gaps := np.count_nonzero(cmb.observed & ~sky.observed):
            raise InputError(f"{label} is missing on {gaps} pixels that the CMB map has; mask those in both")
        return self.calibration.footprint.analyse(sky.values[None], self.calibration.data_lmax)[0]


def remembered(reader: OwnSkies) -> Callable[[slice], Modes]:
    """The same reader, which reads each batch only once."""
    read = cache(lambda start, stop: reader(slice(start, stop)))
    return lambda rows: read(rows.start, rows.stop)
