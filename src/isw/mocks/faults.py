"""What real surveys do to their counts, for mocks on which to test an analysis."""

import zlib
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from isw._base.arguments import real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_LMAX
from isw._base.streams import stream
from isw._base.types import Array
from isw.sky.inputs import MapLike, load_one
from isw.sky.resampling import resample
from isw.sky.skymap import SkyMap

ShareOrMap: TypeAlias = Any
"""A number from 0 to 0.9, or a SkyMap, path or array."""

HOLE_NSIDE = 256
"""Random holes are pixels of this grid, 14 arcminutes across."""
TILE_NSIDE = 8
"""A random depth is constant over pixels of this grid, 7 degrees across."""

_LARGEST_EXPONENT = 5.0
_HOLES, _DEPTH = range(2)


class Imprint(NamedTuple):
    """The factors by which a survey's fixed faults multiply the expected counts. An absent one is 1."""

    covered: Array | float = 1.0
    depth: Array | float = 1.0
    contamination: Array | float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Faults:
    """Faults for a `Survey`'s mock counts. None of them correlates with the CMB.

    Parameters
    ----------
    excess_power, excess_lmax
        Add an unrelated Gaussian field with this multiple of the clustering's power, up to this multipole.
        2 triples the power. It is drawn afresh for each sky and each tracer.
    template, template_amplitude
        Multiply the counts by exp(amplitude × template), such as exp(-0.4 E(B-V)).
    holes
        The share of the area lost to small random holes, or a mask with your own, at any nside.
        Each pixel's counts scale with its covered share.
    depth
        The rms of a random relative depth in tiles of 7 degrees, or a map of the relative number density.
    seed
        Fixes the random holes and tiles, which are the same in every sky.

    Examples
    --------
    >>> import isw
    >>> faults = isw.Faults(excess_power=2, holes=0.01)
    >>> survey = isw.Survey(([0.4, 0.7], [1]), bias=2, density=0.1, faults=faults)
    >>> print(f"{isw.simulate(survey, 8, rng=0).galaxies_mask.max():.0%} of the best pixel is covered")
    100% of the best pixel is covered
    """

    excess_power: float = 0.0
    excess_lmax: int = 20
    template: MapLike | None = None
    template_amplitude: float | None = None
    holes: ShareOrMap = 0.0
    depth: ShareOrMap = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        real_number("excess_power", self.excess_power, least=0, most=1e4)
        whole_number("excess_lmax", self.excess_lmax, least=2, most=MAX_LMAX)
        whole_number("seed", self.seed, least=0)
        if (self.template is None) != (self.template_amplitude is None):
            raise InputError("template and template_amplitude go together; give both, or neither")
        if self.template is not None:
            real_number("template_amplitude", self.template_amplitude)
            object.__setattr__(self, "template", load_one(self.template, "template").skymap)
        for name, most, meaning in (("holes", 1, "covered shares, from 0 to 1"), ("depth", 100, "about 1")):
            given = getattr(self, name)
            if given is None or isinstance(given, Real):
                real_number(name, given, least=0, most=0.9)
                continue
            loaded = load_one(given, name)
            skymap, label = loaded.skymap, loaded.label
            values = np.nan_to_num(skymap.values)
            if values.min() < 0 or not 0 < values.max() <= most:
                raise InputError(f"{label} runs from {values.min():g} to {values.max():g}; give {meaning}")
            object.__setattr__(self, name, skymap)

    @property
    def description(self) -> str:
        """It differs for any other faults, so that a campaign is not resumed with them."""
        parts = []
        if self.excess_power:
            parts.append(f"{self.excess_power:g} times more power to l = {self.excess_lmax}")
        if isinstance(self.template, SkyMap):
            parts.append(f"{self.template_amplitude:g} times the template {_checksum(self.template)}")
        for name, given in (("holes", self.holes), ("uneven depth", self.depth)):
            if isinstance(given, SkyMap):
                parts.append(f"{name} from the map {_checksum(given)}")
            elif given:
                parts.append(f"{name} of {100 * given:g}% (seed {self.seed})")
        return ", ".join(parts)

    def excess(self, gg: Array) -> Array:
        """The added spectrum, for clustering with the spectrum `gg`."""
        ell = np.arange(len(gg))
        return np.where((ell >= 2) & (ell <= self.excess_lmax), self.excess_power * gg, 0)

    def imprint(self, nside: int) -> Imprint:
        imprint = Imprint()
        if isinstance(self.holes, SkyMap):
            imprint = imprint._replace(covered=_on_grid(self.holes, nside))
        elif self.holes:
            kept = stream(self.seed, _HOLES).random(12 * HOLE_NSIDE**2) >= self.holes
            imprint = imprint._replace(covered=_on_grid(SkyMap(kept.astype(float)), nside))
        if isinstance(self.depth, SkyMap):
            imprint = imprint._replace(depth=_on_grid(self.depth, nside))
        elif self.depth:
            variance = np.log1p(np.square(self.depth))
            tiles = stream(self.seed, _DEPTH).lognormal(-variance / 2, variance**0.5, 12 * TILE_NSIDE**2)
            imprint = imprint._replace(depth=_on_grid(SkyMap(tiles), nside))
        if isinstance(self.template, SkyMap):
            # Templates are brightest in the Galactic plane, where the mask will hide the counts.
            exponent = np.minimum(self.template_amplitude * _on_grid(self.template, nside), _LARGEST_EXPONENT)
            imprint = imprint._replace(contamination=np.exp(exponent))
        return imprint


def _on_grid(skymap: SkyMap, nside: int) -> Array:
    return resample(np.nan_to_num(skymap.values).astype(float), skymap.frame, nside, "galactic")


def _checksum(skymap: SkyMap) -> str:
    return f"{zlib.crc32(np.ascontiguousarray(skymap.values).data, zlib.crc32(skymap.frame.encode())):08x}"
