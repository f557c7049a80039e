"""Tracer maps and their theory, as users describe them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, TypeAlias

from isw._base.arguments import real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_TRACERS
from isw._base.types import Spectrum
from isw.sky.galaxies import observe_galaxies
from isw.sky.inputs import MapLike, identity, is_list_of_maps, shared
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_field
from isw.sky.templates import TemplatesLike, named_templates
from isw.theory.cmb import checked_cmb_spectrum
from isw.theory.cosmology import CosmologyLike, as_cosmology
from isw.theory.curves import CurveLike
from isw.theory.spectra import Spectra
from isw.theory.tracers import CmbLensing, Galaxies


@dataclass(frozen=True, eq=False)
class Tracer:
    """A map of the matter distribution, for `detect` with several tracers.

    Parameters
    ----------
    map, mask
        Galaxy counts or overdensity or, with `lensing`, the CMB's convergence.
    nz, bias, magnification, rsd
        As in `Galaxies`. A bias of None is fitted to the map, and one that is given stays fixed.
    fit_bias : bool
        Fit the amplitude of the given b(z) to the map.
    bias_prior : float, optional
        Fit that amplitude under a Gaussian prior of this relative width, such as 0.1.
    lensing : bool
        Whether the map is the CMB's lensing convergence κ.
    shot_noise : float or array, optional
        The noise spectrum of the map: one level in sr, or N_l from l = 0. By default it is 1/n̄ where the
        small-scale power bears that out, and is otherwise estimated from that power.
    completeness, randoms : map, optional
        Either corrects the counts for the survey's selection.
    templates : maps, names of built-in templates, or a mapping of names to maps
        Projected out of this map alone.
    lmin, lmax : int, optional
        Use only these of the analysis's multipoles.
    name : str, optional

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> tracer = isw.Tracer(sky.galaxies, sky.galaxies_mask, nz=isw.survey_preset("euclid").nz, name="deep")
    >>> isw.detect(sky.cmb, [tracer], simulations=0).tracers[0].name
    'deep'
    """

    map: MapLike
    mask: MapLike | None = None
    _: KW_ONLY
    nz: CurveLike | None = None
    bias: float | CurveLike | None = None
    magnification: float | CurveLike | None = None
    rsd: bool | None = None
    fit_bias: bool = False
    bias_prior: float | None = None
    lensing: bool = False
    shot_noise: float | Spectrum | None = None
    completeness: MapLike | None = None
    randoms: MapLike | None = None
    templates: TemplatesLike = ()
    lmin: int | None = None
    lmax: int | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        lmin = 2 if self.lmin is None else whole_number("lmin", self.lmin, least=2)
        if self.lmax is not None:
            whole_number("lmax", self.lmax, least=max(lmin, 3))
        if self.bias_prior is not None:
            real_number("bias_prior", self.bias_prior, least=1e-3, most=1)
            if self.bias is None:
                raise InputError("bias_prior is the relative error of a given bias; give bias= (--bias) too")

    @property
    def bias_freedom(self) -> float:
        """The width of the prior on the factor that scales the bias: 0 if it is fixed."""
        if self.bias_prior is not None:
            return self.bias_prior
        return math.inf if self.nz is not None and (self.bias is None or self.fit_bias) else 0.0

    @property
    def has_source(self) -> bool:
        return self.lensing or self.nz is not None

    @cached_property
    def source(self) -> Galaxies | CmbLensing | None:
        """Its place in the theory, with a bias of 1 where that is yet to be fitted."""
        described = self.bias is not None or self.magnification is not None or self.rsd or self.fit_bias
        if self.lensing and (described or self.nz is not None):
            raise InputError("a lensing tracer has no nz, bias, magnification or rsd; leave them out")
        if self.nz is None:
            if described:
                raise InputError(
                    "bias, magnification and rsd describe galaxies with an n(z); give nz= (--nz) too"
                )
            return CmbLensing() if self.lensing else None
        bias = 1.0 if self.bias is None else self.bias
        return Galaxies(self.nz, bias=bias, magnification=self.magnification, rsd=self.rsd)

    @property
    def sky(self) -> ObservedSky:
        assert isinstance(self.map, ObservedSky)
        return self.map

    def observed(self, templates: TemplatesLike = (), **options: Any) -> "Tracer":
        """With its map read, masked and corrected, as its `sky`. The arguments are those of `observe`."""
        own = [
            replace(each, name=each.name or f"template {number} of {self.name}")
            for number, each in enumerate(named_templates(self.templates), 1)
        ]
        options["templates"] = [*named_templates(templates), *own]
        if self.lensing:
            sky = observe_field(self.map, self.mask, name="convergence", **options)
            if sky.values.ndim > 1:
                raise InputError("the convergence is a stack; give one map")
        else:
            sky = observe_galaxies(
                self.map, self.mask, completeness=self.completeness, randoms=self.randoms, **options
            )
        return replace(self, map=sky, mask=None, completeness=None, randoms=None, templates=())

    def with_tables_read(self) -> "Tracer":
        """So that its copies do not read them again."""
        paths = [
            name
            for name in ("nz", "bias", "magnification")
            if isinstance(getattr(self, name), str | PathLike)
        ]
        return replace(self, **{name: getattr(self.source, name) for name in paths}) if paths else self


TracersLike: TypeAlias = MapLike | Tracer | Sequence[MapLike | Tracer]


@dataclass(frozen=True, eq=False)
class Theory:
    """The `spectra` that were given, or else the `options` of `joint_spectra`. `tt` is the CMB's spectrum."""

    tt: Spectrum
    spectra: Spectra | None
    options: dict[str, Any]
    own_tt: bool = False


def tracers_of(galaxies: Any, spectra: Spectra | None, **shared: Any) -> list[Tracer]:
    """`shared` holds the arguments of `Tracer` that `detect` was given, and applies to plain maps."""
    given = list(galaxies) if is_list_of_maps(galaxies) else [galaxies]
    whole_number("the number of tracers", len(given), least=1, most=MAX_TRACERS)
    stated = [name for name, value in shared.items() if value is not None and value is not False]
    if stated and all(isinstance(item, Tracer) for item in given):
        name = "galaxies_mask" if stated[0] == "mask" else stated[0]
        raise InputError(f"{name} is not used when the tracers are Tracer objects; give it to each Tracer")
    if len(given) > 1 and "nz" in stated:
        raise InputError("one nz cannot describe several tracers; wrap each map in isw.Tracer(map, nz=...)")
    tracers = [item if isinstance(item, Tracer) else Tracer(item, **shared) for item in given]
    names = ["the galaxy map"] if len(given) == 1 else [f"tracer {index + 1}" for index in range(len(given))]
    tracers = [
        (tracer if tracer.name else replace(tracer, name=name)).with_tables_read()
        for tracer, name in zip(tracers, names, strict=True)
    ]

    sources = [tracer.source for tracer in tracers]
    if spectra is None:
        if any(sources) and not all(sources):
            raise InputError(
                f"{tracers[sources.index(None)].name} has no nz; give one to every tracer, or to none"
            )
    elif not isinstance(spectra, Spectra):
        raise InputError(f"spectra is a {type(spectra).__name__}; use isw.Spectra(tt=..., gg=..., gt=...)")
    elif any(tracer.nz is not None for tracer in tracers):
        raise InputError("spectra and nz both set the theory; give only one of them")
    elif spectra.tracers != len(tracers):
        raise InputError(f"spectra describe {spectra.tracers} tracers, but {len(tracers)} maps were given")
    return tracers


def observe_tracers(tracers: Sequence[Tracer], templates: TemplatesLike, **options: Any) -> list[Tracer]:
    """Each with its `sky`. An error names the tracer, where there are several."""
    observed = []
    for tracer in _with_shared_inputs(tracers):
        try:
            observed.append(tracer.observed(templates=templates, **options))
        except InputError as error:
            if len(tracers) > 1:
                raise type(error)(f"{tracer.name}: {error}") from error
            raise
    return observed


def _with_shared_inputs(tracers: Sequence[Tracer]) -> Iterator[Tracer]:
    """A mask or template that several of them name is read once."""
    templates = [named_templates(tracer.templates) for tracer in tracers]
    inputs = [tracer.mask for tracer in tracers] + [each.map for own in templates for each in own]
    uses, read = Counter(map(identity, inputs)), {}

    def prepared(given: Any, name: str) -> Any:
        if uses[key := identity(given)] > 1 and (key, name) not in read:
            read[key, name] = shared(given, name)
        return read.get((key, name), given)

    for tracer, own in zip(tracers, templates, strict=True):
        own = [replace(each, map=prepared(each.map, "templates")) for each in own]
        mask = prepared(tracer.mask, "mask" if tracer.lensing else "galaxies_mask")
        yield replace(tracer, mask=mask, templates=own)


def theory_of(
    tracers: Sequence[Tracer],
    spectra: Spectra | None,
    cosmology: CosmologyLike,
    limber: bool,
    tt: Any = None,
    physics: str = "full",
) -> Theory | None:
    """None if there are neither spectra nor an n(z)."""
    if spectra is None and tracers[0].has_source:
        settled = as_cosmology(cosmology)
        cl = settled.tt if tt is None else checked_cmb_spectrum(tt, "cmb_spectrum")
        return Theory(
            cl, None, {"cosmology": settled, "limber": bool(limber), "physics": physics}, tt is not None
        )
    if (
        limber
        or physics != "full"
        or tt is not None
        or not (isinstance(cosmology, str) and cosmology == "planck18")
    ):
        raise InputError(
            "cosmology, physics, limber and cmb_spectrum describe a theory computed from nz; give nz= (--nz)"
        )
    return None if spectra is None else Theory(spectra.tt, spectra, {})
