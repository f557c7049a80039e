"""The maps of a stack, grouped by which pixels they lack, so that no map loses another's pixels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw.sky.checks.geometry import check_map
from isw.sky.inputs import MapLike, MapsLike, assumption_notes, is_list_of_maps, load_all
from isw.sky.masks import kept_pixels
from isw.sky.skymap import SkyMap


@dataclass(frozen=True, eq=False)
class Footprints:
    """Iterating gives each footprint, with the indices of the `maps` that have it."""

    maps: list[Array]
    kept: Mask
    groups: list[list[int]]
    like: SkyMap
    """The first map, for its nside and frame."""
    unit: str | None
    """None unless all the maps state the same."""
    stack: bool
    notes: list[str]

    def __iter__(self) -> Iterator[tuple[Mask, list[int]]]:
        for members in self.groups:
            yield self.kept & ~np.isnan(self.maps[members[0]]), members

    @property
    def missing_fraction(self) -> float:
        return 1 - float(sum(observed.mean() * len(members) for observed, members in self)) / len(self.maps)


def group_by_footprint(
    maps: MapsLike, mask: MapLike | None, *, mask_threshold: float, check: bool
) -> Footprints:
    loaded = load_all(maps, "maps")
    like = loaded[0].skymap
    kept, notes = kept_pixels(mask, "mask", like, mask_threshold, check=check)
    rows: list[Array] = []
    groups: dict[bytes, list[int]] = {}
    for skymap, label, _ in loaded:
        notes += assumption_notes(skymap, label)
        if check and skymap.check:
            notes += check_map(skymap.values, skymap.frame, label, kept)
        for index, row in enumerate(np.atleast_2d(skymap.values)):
            which = f"row {index} of {label}" if skymap.values.ndim == 2 else str(label)
            groups.setdefault(_own_gaps(row, kept, which), []).append(len(rows))
            rows.append(row)
    stack = is_list_of_maps(maps) or like.values.ndim == 2
    unit = like.unit if all(item.skymap.unit == like.unit for item in loaded) else None
    return Footprints(rows, kept, list(groups.values()), like, unit, stack, notes)


def _own_gaps(sky: Array, kept: Mask, name: str) -> bytes:
    """The kept pixels that this map lacks, as a key that is empty if there are none."""
    if not np.isnan(sky.min()):
        return b""
    gaps = np.isnan(sky) & kept
    if np.array_equal(gaps, kept):
        raise InputError(f"{name} is empty: it is NaN or UNSEEN on every pixel that is not masked")
    return np.packbits(gaps).tobytes() if gaps.any() else b""
