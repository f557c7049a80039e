"""Maps of contaminants, and priors on their amplitudes (Slosar & Seljak 2004, Eq 3 and Section II.5)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TypeAlias

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array
from isw.sky.inputs import MapLike, MapsLike, each_map, file_name, load_one, once, shared
from isw.sky.masks import regridded
from isw.sky.observed import SkyView
from isw.sky.resampling import heights


@dataclass(frozen=True, eq=False)
class Template:
    """A foreground map with a prior on its amplitude. A plain map stands for ``Template(map)``.

    The low-multipole analyses use the prior. The others project the template out, whatever its prior.

    Parameters
    ----------
    map : SkyMap, path, array, or "galactic_latitude", "ecliptic_latitude" or "declination"
        At the CMB map's beam, in any unit, nside and frame.
    amplitude : float
        The prior's mean, in µK per unit of the map.
    variance : float
        The prior's variance, which is the paper's λ. The default, infinity, marginalises the template.
        Zero subtracts `amplitude` times the map.
    positive : bool
        Allow only positive amplitudes.
    name : str, optional
        The default is the file's.

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> foreground = isw.Template(sky.isw, amplitude=1, variance=0.1)
    >>> len(isw.multipole_posterior(sky.cmb, sky.cmb_mask, templates=[foreground]).amplitudes)
    1
    """

    map: "MapLike | Latitude"
    _: KW_ONLY
    amplitude: float = 0.0
    variance: float = math.inf
    positive: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        real_number("amplitude", self.amplitude)
        if self.variance != math.inf:
            real_number("variance", self.variance, least=0)
        if self.variance == 0 and (self.positive or self.amplitude == 0):
            raise InputError(
                "variance=0 subtracts a known amplitude; give amplitude=, and leave out positive="
            )
        if self.variance == math.inf and self.amplitude != 0:
            raise InputError(
                f"amplitude={self.amplitude:g} has no effect on a marginalised template; "
                "add variance=0 to subtract it, or the variance of the amplitude"
            )

    @property
    def prior(self) -> tuple[float, float, bool]:
        return self.amplitude, self.variance, self.positive

    @property
    def note(self) -> str:
        if self.variance == 0:
            return f"{self.amplitude:g} times the template {self.name} was subtracted."
        deviation = math.sqrt(self.variance)
        prior = "a flat prior" if math.isinf(deviation) else f"a prior of {self.amplitude:g} ± {deviation:g}"
        cut = ", cut to positive values" if self.positive else ""
        return f"The amplitude of the template {self.name} was marginalised with {prior}{cut}."


TemplatesLike: TypeAlias = (
    MapsLike | Template | Sequence[MapLike | Template] | Mapping[str, MapLike | Template] | None
)
"""One map, a stack, a list, or a mapping of names to maps. Any map may be wrapped in a `Template`."""


@dataclass(frozen=True)
class Latitude:
    """A built-in template: a `shape` of the latitude in a frame, in radians."""

    frame: str
    shape: Callable[[Array], Array]

    def on(self, view: SkyView) -> Array:
        return self.shape(np.arcsin(heights(view.nside, view.frame, self.frame)))


def _cosecant(latitude: Array) -> Array:
    """The path through a thin disc, which ends 3° from its plane."""
    return 1 / np.maximum(abs(np.sin(latitude)), 0.05)


BUILT_IN = {
    "galactic_latitude": {
        "Galactic |b|": Latitude("galactic", np.abs),
        "Galactic csc |b|": Latitude("galactic", _cosecant),
    },
    "ecliptic_latitude": {"ecliptic |β|": Latitude("ecliptic", np.abs)},
    "declination": {
        "declination": Latitude("equatorial", np.positive),
        "declination²": Latitude("equatorial", np.square),
    },
}


def built_in(name: object) -> dict[str, Latitude]:
    """The templates that `name` stands for, or none if it is a map or the path of one."""
    return BUILT_IN.get(name.replace("-", "_"), {}) if isinstance(name, str) else {}


def named_templates(given: TemplatesLike) -> list[Template]:
    """Each as a `Template`, named after its key or its file if it has either."""
    pairs = given.items() if isinstance(given, Mapping) else [("", each) for each in each_map(given)]
    templates = []
    for key, item in pairs:
        template = item if isinstance(item, Template) else Template(item)
        if shapes := built_in(getattr(template.map, "path", template.map)):
            templates += [replace(template, map=shape, name=name) for name, shape in shapes.items()]
        else:
            templates.append(replace(template, name=str(key) or template.name or file_name(template.map)))
    return templates


def template_on(
    template: MapLike | Latitude, view: SkyView, *, name: str = "template", check: bool = True
) -> tuple[Array, list[str]]:
    """A map on the pixels of `view`, and zero where those are not observed, with notes on how."""
    if isinstance(template, Latitude):
        return np.where(view.observed, template.on(view), 0), []
    loaded = load_one(template, name)
    skymap, label, notes = loaded.skymap, loaded.label, loaded.notes(check)
    values, said = once(
        loaded, (view.nside, view.frame), lambda: regridded(skymap.values, skymap.frame, label, view)
    )
    gaps = np.count_nonzero(np.isnan(values) & view.observed)
    if gaps:
        raise InputError(f"{label} is missing on {gaps} observed pixels; mask them, or fill the template")
    return np.where(view.observed, values, 0), notes + said


def shared_templates(given: TemplatesLike) -> list[Template]:
    """For several maps, each of which then finds them read and checked."""
    return [
        replace(each, map=shared(each.map, f"templates[{index}]"))
        for index, each in enumerate(named_templates(given))
    ]
