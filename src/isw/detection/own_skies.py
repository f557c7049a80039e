"""A user's own simulated maps as the null skies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes
from isw.detection.workspace import Workspace
from isw.sky.checks.power import check_cmb_power, check_distinct_skies, is_off
from isw.sky.inputs import MapLike
from isw.sky.observed import ObservedSky
from isw.sky.observing import values_like

MOST_KEPT_MODES = 2**25


@dataclass(frozen=True, eq=False)
class OwnSkies:
    """Reads the maps one at a time, and takes them through the mask and projections of the data, `cmb`."""

    maps: Sequence[MapLike]
    cmb: ObservedSky
    workspace: Workspace
    check_power: bool

    def __call__(self, rows: slice) -> Modes:
        names = [f"simulations[{index}]" for index in range(rows.start, rows.stop)]
        data = np.array(
            [self._harmonics(given, name) for given, name in zip(self.maps[rows], names, strict=True)]
        )
        if self.check_power:
            workspace = self.workspace
            check_cmb_power(data, workspace.power, workspace.footprint, self.cmb, workspace.lmax, names)
        return data

    def _harmonics(self, given: MapLike, name: str) -> Modes:
        values = values_like(given, self.cmb, name)
        return self.workspace.footprint.analyse(values[None], self.workspace.data_lmax)[0]


def with_own_skies(
    workspace: Workspace, maps: Sequence[MapLike], cmb: ObservedSky, check_power: bool
) -> Workspace:
    reader = OwnSkies(maps, cmb, workspace, check_power)
    # The estimators pass over the skies again, and reading them is the slow part.
    if not workspace.methods.estimators or len(maps) * workspace.data_lmax**2 > MOST_KEPT_MODES:
        return replace(workspace, own_skies=reader, checks_scatter=cmb.check)
    read = cache(lambda start, stop: reader(slice(start, stop)))
    return replace(workspace, own_skies=lambda rows: read(rows.start, rows.stop), checks_scatter=cmb.check)


def check_own_skies(scores: Array, largest: Modes, workspace: Workspace) -> None:
    """Refuse null skies that repeat one CMB, or that scatter unlike the theory's: either gives a false z.

    `scores` are linear statistics over their expected errors, and `largest` each sky's modes from l = 2.
    """
    check_distinct_skies(largest, workspace.power, workspace.footprint.sky_fraction)
    count = scores.shape[1]
    variance = scores.var(axis=1, ddof=1)
    if (
        workspace.checks_scatter
        and (off := is_off(variance, count - 1) & (abs(np.log(variance)) > np.log(2))).any()
    ):
        raise InputError(
            f"the {count} null maps scatter {variance[off.argmax()] ** 0.5:.2g} times as much as the CMB's "
            "spectrum implies, so z would be wrong; give independent skies with the data's beam and unit"
        )
