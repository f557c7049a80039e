"""From what users give to an `ObservedSky`. What is missing is decided here, once."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from isw._base.errors import InputError
from isw._base.limits import check_memory
from isw._base.types import Array, Mask
from isw._base.units import MICROKELVIN
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import synthesise
from isw.sky.checks.geometry import check_filled
from isw.sky.checks.plane import check_plane_masked
from isw.sky.checks.temperature import temperature_unit
from isw.sky.inputs import Loaded, MapLike, MapsLike, is_list_of_maps, load_all
from isw.sky.kinetic import kinetic_quadrupole
from isw.sky.masks import kept_pixels
from isw.sky.observed import ObservedSky, Origin, SkyView
from isw.sky.templates import Template, TemplatesLike, named_templates, template_on

Group: TypeAlias = tuple[Mask, list[int]]
"""The pixels that some maps of a stack have, and their rows."""


def observe(
    map: MapsLike,
    mask: MapLike | None = None,
    *,
    templates: TemplatesLike = (),
    mask_threshold: float = 0.9,
    check: bool = True,
) -> ObservedSky:
    """Read, mask and check a map once, for any number of analyses.

    Every analysis takes the result in place of a map, its mask and its templates. The first one that takes
    it for the CMB settles its unit, and the first that takes it for galaxies turns it into an overdensity.

    Parameters
    ----------
    map : SkyMap, Catalogue, path or array, or a stack or list of them
    mask : map, optional
        1 where observed, at any nside and in any frame. NaN and UNSEEN pixels are masked too.
    templates : maps, or a mapping of names to maps
        Contaminants to remove from this map.
    mask_threshold : float
        A fractional mask keeps the pixels at or above this.
    check : bool
        False turns off the physical checks, here and in the analyses.

    Returns
    -------
    ObservedSky

    Examples
    --------
    >>> import isw
    >>> mock = isw.simulate("euclid", 8, rng=1)
    >>> cmb = isw.observe(mock.cmb, mock.cmb_mask)
    >>> cmb.nside, bool(cmb.values[~cmb.observed].any())
    (8, False)
    """
    sky = observe_unjudged(map, mask, templates=templates, mask_threshold=mask_threshold, check=check)
    # It outlives this call, so a later change to the caller's arrays must not reach it.
    values = sky.values if is_private(sky, map) else sky.values.copy()
    return replace(sky, values=values, observed=sky.observed.copy())


def observe_field(maps: MapsLike, mask: MapLike | None = None, **options: Any) -> ObservedSky:
    """Any continuous field, in its own unit. The options are those of `observe_unjudged`."""
    sky = observe_unjudged(maps, mask, **options)
    if not sky.check or sky.kind != "field":
        return sky
    rows = [(np.atleast_2d(sky.values)[each.rows][0], each.label) for each in sky.origins if each.check]
    doubts = [doubt for values, label in rows for doubt in check_filled(values, sky.observed, label)]
    return replace(sky, notes=(*sky.notes, *doubts)).sharing(sky) if doubts else sky


def observe_apart(
    maps: MapsLike,
    mask: MapLike | None,
    dtype: DTypeLike,
    *,
    templates: TemplatesLike,
    mask_threshold: float,
    check: bool,
) -> tuple[ObservedSky, list[Group]]:
    """A stack of fields in which no map loses the pixels that another lacks, unless they share templates.

    Where their gaps differ, the sky has only the mask's, and the groups say what each map has of that.
    The copy that masks plain maps is of `dtype`.
    """
    listed: Any = maps if is_list_of_maps(maps) else []
    has_own = any(isinstance(each, ObservedSky) and each.templates for each in listed)
    if isinstance(maps, ObservedSky) or has_own or named_templates(templates):
        options: dict[str, Any] = {"templates": templates, "mask_threshold": mask_threshold, "check": check}
        return observe_field(maps, mask, name="maps", **options), []
    sky = _masked(maps, mask, "maps", "mask", mask_threshold, check, apart_as=dtype)
    groups: dict[bytes, Group] = {}
    notes = list(sky.notes)
    for origin in sky.origins:
        for index, row in enumerate(rows := np.atleast_2d(sky.values)[origin.rows]):
            own, key = sky.observed, b""
            if np.isnan(row.min()):
                own = _where_given(row, own, f"row {index} of " * (len(rows) > 1) + str(origin.label))
                key, row[~own] = np.packbits(own).tobytes(), 0
            if check and origin.check and not index:
                notes += check_filled(row, own, origin.label)
            groups.setdefault(key, (own, []))[1].append(origin.rows.start + index)
    found = list(groups.values())
    sky = replace(sky, notes=tuple(notes), observed=sky.observed if found[1:] else found[0][0])
    return sky, found if found[1:] else []


def observe_unjudged(
    maps: MapsLike,
    mask: MapLike | None = None,
    *,
    templates: TemplatesLike = (),
    mask_threshold: float = 0.9,
    check: bool = True,
    name: str = "map",
    mask_name: str = "mask",
) -> ObservedSky:
    """A map whose zeros are not yet judged, since that depends on whether it counts galaxies.

    Messages call the first two arguments `name` and `mask_name`.
    """
    if isinstance(maps, ObservedSky):
        sky = _narrowed(maps, mask, mask_name, mask_threshold, check)
    else:
        sky = _masked(maps, mask, name, mask_name, mask_threshold, check)
    fitted, notes = list(sky.templates), list(sky.notes)
    for index, template in enumerate(named_templates(templates)):
        on_pixels, said = template_on(template.map, sky, name=f"templates[{index}]", check=check)
        fitted.append(replace(template, map=on_pixels))
        notes += said
    if len(fitted) > len(sky.templates):
        sky = replace(sky, templates=tuple(fitted), notes=tuple(notes))
    return sky


def observe_cmb(
    cmb: MapsLike,
    mask: MapLike | None = None,
    *,
    templates: TemplatesLike = (),
    mask_threshold: float = 0.9,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    check: bool = True,
    mask_name: str = "cmb_mask",
) -> ObservedSky:
    """One CMB map or a stack, in µK. The unit is judged by what the templates leave unexplained."""
    if frequency_ghz is not None and not remove_kinetic_quadrupole:
        raise InputError("frequency_ghz only scales the kinetic quadrupole; remove that too, or leave it out")
    field = observe_unjudged(
        cmb,
        mask,
        templates=templates,
        mask_threshold=mask_threshold,
        check=check,
        name="cmb",
        mask_name=mask_name,
    )
    owned = is_private(field, cmb)
    sky = field.converted("cmb", lambda: _in_microkelvin(field, owned))
    if not remove_kinetic_quadrupole:
        return sky
    return sky.derived(
        ("kinetic", frequency_ghz), lambda: _less_kinetic_quadrupole(sky, frequency_ghz, owned)
    )


def is_private(sky: ObservedSky, given: MapsLike) -> bool:
    """Whether the values of `sky`, which was observed from `given`, may be overwritten."""
    return sky.disposable and not isinstance(given, ObservedSky)


def _masked(
    maps: MapsLike,
    mask: MapLike | None,
    name: str,
    mask_name: str,
    threshold: float,
    check: bool,
    *,
    apart_as: DTypeLike | None = None,
) -> ObservedSky:
    """A pixel that one map lacks is masked in all. With `apart_as`, it stays NaN in a copy of that type."""
    loaded = load_all(maps, name)
    like = loaded[0].skymap
    kept, covered, mask_notes = kept_pixels(mask, mask_name, like, threshold, check=check)
    observed, notes, origins, start = kept, [], [], 0
    for each in loaded:
        notes += each.notes(check, kept)
        rows = np.atleast_2d(each.skymap.values)
        for row in rows if apart_as is None else ():
            if np.isnan(row.min()):
                observed = _where_given(row, observed, str(each.label))
        place = slice(start, start + len(rows))
        origins.append(
            Origin(each.label, place, each.skymap.unit, each.bare, each.skymap.check, each.noise_factor)
        )
        start += len(rows)
    values, owned = _selected(loaded, observed, apart_as, stack=is_list_of_maps(maps))
    given = [each for each in (maps if is_list_of_maps(maps) else []) if isinstance(each, ObservedSky)]  # type: ignore[union-attr]
    sky = ObservedSky(
        observed,
        values,
        frame=like.frame,
        fwhm_arcmin=like.fwhm_arcmin,
        beam=like.beam,
        pixel_window=like.pixel_window,
        templates=_templates_within(given[0], observed) if given else (),
        unit=like.unit if all(origin.unit == like.unit for origin in origins) else None,
        check=check and like.check,
        notes=(*notes, *mask_notes),
        doubts=tuple(doubt for each in given for doubt in each.doubts),
        origins=tuple(origins),
        covered=covered,
        disposable=owned,
    )
    if any(each.templates for each in given) and not all(
        sky.sees_like(each) and sky.template_priors == each.template_priors for each in given
    ):
        raise InputError(f"the observed skies in {name} differ in their templates; analyse each alone")
    return sky


def _narrowed(
    sky: ObservedSky, mask: MapLike | None, mask_name: str, threshold: float, check: bool
) -> ObservedSky:
    if sky.check and not check:
        sky = sky.derived("unchecked", lambda: replace(sky, check=False).sharing(sky))
    if mask is None:
        return sky
    kept, covered, notes = kept_pixels(mask, mask_name, sky, threshold, check=check)
    if not (kept & sky.observed).any():
        raise InputError(f"{mask_name} keeps none of the pixels on which {sky.label} was observed")
    if covered is None and not (sky.observed & ~kept).any():
        return sky
    shares = [each for each in (sky.covered, covered) if each is not None]
    return within(
        replace(sky, notes=(*sky.notes, *notes), covered=np.min(shares, 0) if shares else None), kept
    )


def within(sky: ObservedSky, kept: Mask) -> ObservedSky:
    """The same sky with more pixels masked."""
    observed = sky.observed & kept
    values = np.where(observed, sky.values, 0)
    return replace(sky, observed=observed, values=values, templates=_templates_within(sky, observed))


def _templates_within(view: SkyView, observed: Mask) -> tuple[Template, ...]:
    return tuple(replace(each, map=np.where(observed, np.asarray(each.map), 0)) for each in view.templates)


def _where_given(values: Array, kept: Mask, name: str) -> Mask:
    observed = kept & ~np.isnan(values)
    if not observed.any():
        raise InputError(f"{name} is empty: it is NaN or UNSEEN on every pixel that is not masked")
    return observed


def _selected(
    loaded: list[Loaded], observed: Mask, dtype: DTypeLike | None, *, stack: bool
) -> tuple[Array, bool]:
    """The maps' values with zero where not observed. The caller's own array is never written to."""
    values, whole = loaded[0].skymap.values, observed.all()
    kind = np.result_type(*(each.skymap.values for each in loaded)) if dtype is None else np.dtype(dtype)
    if not stack and values.dtype == kind and (loaded[0].owned or (whole and dtype is None)):
        if not whole:
            np.copyto(values, 0, where=~observed)
        return values, loaded[0].owned
    rows = [row for each in loaded for row in np.atleast_2d(each.skymap.values)]
    check_memory(
        len(rows) * observed.size * kind.itemsize, "a masked copy of the maps", "give fewer at a time"
    )
    selected = np.zeros((len(rows), observed.size), kind)
    for row, copy in zip(rows, selected, strict=True):
        np.copyto(copy, row, where=True if whole else observed)
    return selected if stack else selected.reshape(values.shape), True


def _in_microkelvin(sky: ObservedSky, owned: bool) -> ObservedSky:
    values, notes, scales = np.atleast_2d(sky.values), list(sky.notes), []
    for label, rows, stated, bare, checkable, _ in sky.origins:
        check = sky.check and checkable
        if check:
            notes += check_filled(values[rows][0], sky.observed, label)
            notes += check_plane_masked(values[rows][0], sky.observed, sky.frame, sky.template_maps, label)
        stated = stated or ("µK" if bare else None)
        unit, note = temperature_unit(
            values[rows], stated, sky.observed, label, sky.template_maps, check=check
        )
        scales += [MICROKELVIN[unit]] * len(values[rows])
        notes += note
    if any(scale != 1 for scale in scales):
        values = np.multiply(values, np.array(scales, values.dtype)[:, None], out=values if owned else None)
    return replace(sky, values=values.reshape(sky.values.shape), unit="µK", covered=None, notes=tuple(notes))


def _less_kinetic_quadrupole(sky: ObservedSky, frequency_ghz: float | None, owned: bool) -> ObservedSky:
    modes = np.concatenate([np.zeros(4), kinetic_quadrupole(sky.frame, frequency_ghz)])
    quadrupole = synthesise((modes * per_mode(sky.window(2))).astype(sky.values.dtype), sky.nside)
    values = sky.values if owned else sky.values.copy()
    np.subtract(values, quadrupole, out=values, where=sky.observed)
    band = f", as seen at {frequency_ghz:g} GHz" if frequency_ghz else ""
    notes = (*sky.notes, f"The kinetic quadrupole was removed{band}.")
    return replace(sky, values=values, notes=notes).sharing(sky)
