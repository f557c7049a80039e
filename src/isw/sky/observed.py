"""A map with its mask and templates settled: what every analysis starts from."""

from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask, Modes, Spectrum
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.transforms import nside_of
from isw.harmonics.windows import gaussian_beam, pixel_window
from isw.sky.frames import frame_rotation
from isw.sky.labels import Doubt, Label
from isw.sky.skymap import continued_beam, same_beam

if TYPE_CHECKING:
    from isw.sky.templates import Template

FEWEST_PIXELS = 20

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False, repr=False)
class SkyView:
    """How a map sees the sky, with no data in it. `templates` lie on its pixels."""

    observed: Mask
    _: KW_ONLY
    frame: str = "galactic"
    fwhm_arcmin: float = 0.0
    beam: Spectrum | None = None
    pixel_window: bool = True
    templates: tuple["Template", ...] = ()
    _footprints: dict[tuple[int, str], Footprint] = field(default_factory=dict, init=False)

    @property
    def nside(self) -> int:
        return nside_of(self.observed)

    @property
    def sky_fraction(self) -> float:
        return int(np.count_nonzero(self.observed)) / self.observed.size

    @property
    def template_maps(self) -> list[Array]:
        return [np.asarray(template.map) for template in self.templates]

    @property
    def template_names(self) -> list[str]:
        names: list[str] = []
        for number, template in enumerate(self.templates, 1):
            name = template.name or f"template {number}"
            names.append(f"{name} ({number})" if name in names else name)
        return names

    @property
    def has_beam(self) -> bool:
        return bool(self.fwhm_arcmin) or self.beam is not None

    @property
    def beam_in_words(self) -> str:
        gaussian = [f"a beam of {self.fwhm_arcmin:g} arcmin"] * bool(self.fwhm_arcmin)
        return " times ".join(gaussian + ["a tabulated beam"] * (self.beam is not None)) or "no beam"

    def whole_beam(self, lmax: int) -> Spectrum:
        """The Gaussian times any table, for l = 0…lmax."""
        return gaussian_beam(self.fwhm_arcmin, lmax) * continued_beam(self.beam, lmax)

    def window(self, lmax: int) -> Spectrum:
        """Beam times pixel window, for l = 0…lmax."""
        pixels = pixel_window(self.nside, lmax) if self.pixel_window else np.ones(lmax + 1)
        return pixels * self.whole_beam(lmax) if self.has_beam else pixels

    def footprint(
        self,
        lmax: int,
        *,
        frame: str | None = None,
        name: str = "the map",
        weights: Array | None = None,
        dipole: bool = True,
        fewest: int = FEWEST_PIXELS,
        workers: int = 1,
    ) -> Footprint:
        """Its mask, less the monopole, dipole and templates, in harmonics that are turned to `frame`.

        It is kept for later calls, unless it has `weights` or leaves the monopole and dipole in.
        """
        frame = frame or self.frame
        kept = self._footprints if weights is None and dipole else {}
        if (lmax, frame) not in kept:
            pixels = np.count_nonzero(self.observed if weights is None else weights)
            if pixels < (needed := fewest + len(self.templates)):
                raise InputError(f"{name} has only {pixels} observed pixels; it needs {needed} or more")
            kept[lmax, frame] = Footprint(
                self.observed,
                lmax,
                templates=self.template_maps,
                weights=None if weights is None else weights.astype(float),
                dipole=dipole,
                rotation=None if frame == self.frame else frame_rotation(self.frame, frame),
                workers=workers,
            )
        return kept[lmax, frame]

    def without_template(self, footprint: Footprint, name: str) -> Footprint:
        """One of its footprints, with the template of this name left in if it has one."""
        return (
            footprint.without_template(self.template_names.index(name))
            if name in self.template_names
            else footprint
        )

    def sees_like(self, other: "SkyView") -> bool:
        """Whether the two have the same pixels, beam and templates."""
        mine, theirs = [self.observed, *self.template_maps], [other.observed, *other.template_maps]
        settings = attrgetter("frame", "fwhm_arcmin", "pixel_window")
        return (
            settings(self) == settings(other)
            and same_beam(self.beam, other.beam)
            and len(mine) == len(theirs)
            and all(a is b or np.array_equal(a, b) for a, b in zip(mine, theirs, strict=True))
        )

    @property
    def template_priors(self) -> list[tuple[float, float, bool]]:
        return [template.prior for template in self.templates]


class Origin(NamedTuple):
    """One of the inputs that an observed sky was stacked from, with the unit that it states."""

    label: Label
    rows: slice
    unit: str | None
    bare: bool
    check: bool
    noise_factor: float | None
    """For a catalogue, Σw² / Σw of its weights."""


@dataclass(frozen=True, eq=False, repr=False)
class ObservedSky(SkyView):
    """A map that has been read, masked and checked. `isw.observe` makes one, and every analysis takes it.

    It keeps its footprint and harmonics, so later analyses do not transform it again.

    Attributes
    ----------
    values : ndarray, shape (npix,) or (n, npix)
        RING pixels, zero wherever `observed` is False. Never write to them.
    observed : ndarray of bool
    frame, unit, fwhm_arcmin, beam, pixel_window, check
        As in `SkyMap`.
    templates : tuple of Template
        On the same pixels.
    notes : tuple of str
        What was assumed or done.
    doubts : tuple of str
        Those of them that are checks which failed without stopping the run. A verdict leads with them.
    kind : {"field", "cmb", "overdensity"}
        What an analysis has taken it for.
    shot_noise : float or None
        For the overdensity of counts, their Poisson noise in sr. `whole_counts` says whether the map
        really counts objects, and is not merely proportional to them.
    """

    values: Array
    _: KW_ONLY
    unit: str | None = None
    check: bool = True
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    kind: str = "field"
    shot_noise: float | None = None
    whole_counts: bool = False
    impossible_pixels: int = 0
    origins: tuple[Origin, ...] = ()
    covered: Array | None = None
    """The share of each pixel that the mask leaves, unless all that are kept are whole."""
    disposable: bool = False
    """Whether the values are a private copy, which the call that made it may convert in place."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        found = (note for note in self.notes if isinstance(note, Doubt))
        object.__setattr__(self, "doubts", tuple(dict.fromkeys((*self.doubts, *map(str, found)))))

    def __repr__(self) -> str:
        return f"ObservedSky(nside={self.nside}, frame={self.frame!r}, sky_fraction={self.sky_fraction:.3f})"

    @property
    def label(self) -> Label:
        return self.origins[0].label if self.origins else Label("the map")

    def harmonics(self, footprint: Footprint, lmax: int, workers: int = 1) -> Modes:
        """A M̃ y for each map, of shape (maps, modes). Never write to them."""
        return self.separated(footprint, lmax, workers)[0]

    def separated(self, footprint: Footprint, lmax: int, workers: int = 1) -> tuple[Modes, Array]:
        """The same, with the amplitudes that the footprint removed."""
        separate = partial(footprint.separate, np.atleast_2d(self.values), lmax, workers)
        # Other footprints serve one call. As keys they would stay in memory.
        return self.derived((footprint, lmax), separate) if footprint.is_standard else separate()

    def derived(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """What `build` gives, made once for each `key`."""
        if key not in self._derived:
            self._derived[key] = build()
        return self._derived[key]

    def converted(self, kind: str, convert: Callable[[], "ObservedSky"]) -> "ObservedSky":
        """This sky as one of that `kind`, converted only once."""
        if self.kind == kind:
            return self
        return self.derived(kind, lambda: replace(convert(), kind=kind).sharing(self))

    def sharing(self, view: SkyView) -> Self:
        """Itself, from now on using the footprints of `view` if that sees the sky alike."""
        if self.sees_like(view):
            object.__setattr__(self, "_footprints", view._footprints)
        return self
