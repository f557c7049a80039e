"""Physical checks of a map's frame, ordering and footprint. A slip in any would read as "no detection"."""

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw.harmonics.transforms import nside_of
from isw.sky.checks import plane
from isw.sky.checks.holes import blank_share
from isw.sky.checks.masking import check_against_mask, check_zeros
from isw.sky.checks.ordering import smoother_if_reordered
from isw.sky.frames import FRAMES
from isw.sky.labels import Doubt, Label

LARGE_BLANK = 0.02
"""The share of the observed sky from which an unmasked blank region is refused rather than noted."""


def check_map(values: Array, frame: str, label: Label, kept: Mask | None = None) -> list[str]:
    """Refuse a map that is plainly in another ordering or frame, and return any lesser doubts.

    Of a stack, the first map is checked. What lies outside `kept` can expose a wrong frame, but the kept
    pixels must bear it out. With `kept`, the map is one to be analysed, and so must not be a mask itself.
    """
    values = values if values.ndim == 1 else values[0]
    _check_ordering(values, label)
    notes = _check_gap(values, frame, label, kept)
    # A file may hold a mask, whose gap has just been judged.
    if not (notes and np.fmax.reduce(values) < 1.001):
        _check_contrast(values, frame, label, kept)
    if kept is not None:
        notes += check_against_mask(values, kept, label)
    return notes or plane.check_off_plane(values, frame, label, kept)


def check_mask(kept: Mask, frame: str, label: Label) -> list[str]:
    """The same for a mask."""
    _check_ordering(kept, label)
    return (
        _check_gap(kept, frame, label, None)
        or plane.check_not_inverted(kept, frame, label)
        or plane.check_off_plane(kept, frame, label)
    )


def has_plane(kept: Mask, frame: str) -> bool:
    """Whether a mask cuts out the Galactic plane where `frame` puts it."""
    return plane.gap(kept[plane.gap_pixels(nside_of(kept), frame)]).is_plane


def check_blanks(
    values: Array,
    observed: Mask,
    blank: float,
    label: Label,
    *,
    whole_counts: bool = False,
    most: float = LARGE_BLANK,
) -> list[str]:
    """Refuse a map with a large unmasked region that holds only `blank`, and note a small one."""
    share = blank_share(values, observed, blank, whole_counts=whole_counts)
    if share >= most:
        raise InputError(
            f"{label} is empty (exactly {blank:g}) over at least {share:.0%} of the unmasked sky, which "
            f"would be read as signal. Mask that region or, if every such pixel is unobserved, give "
            f"{label.stating('missing', int(blank))}. {label.overruling()}"
        )
    note = f"The {label.noun} is empty over {share:.1%} of the unmasked sky; consider masking that."
    return [Doubt(note)] if share else []


def check_filled(values: Array, observed: Mask, label: Label) -> list[str]:
    """For any field but galaxy counts, in which zeros are natural."""
    doubts = check_blanks(values, observed, 0, label)
    check_zeros(values, observed, label)
    return doubts


def check_overdensity(values: Array, observed: Mask, label: Label) -> None:
    """Refuse counts that only seem an overdensity because a placeholder such as −999 is negative."""
    lowest = float(values.min())
    lone = lowest.is_integer() and np.count_nonzero(values < 0) == np.count_nonzero(values == lowest)
    if lone and (lowest < -1 or values.sum(dtype=np.float64) > np.count_nonzero(observed)):
        raise InputError(
            f"the only negative value in {label} is {lowest:g}, which looks like a placeholder among counts. "
            f"Give {label.stating('missing', int(lowest))}. {label.overruling()}"
        )


def _check_ordering(values: Array, label: Label) -> None:
    if smoother_if_reordered(values, was_nested=label.nested):
        taken, likely = ("NESTED", "RING") if label.nested else ("RING", "NESTED")
        raise InputError(
            f"{label} was taken as {taken}, but it is far smoother as {likely}. "
            f"Give {label.stating_ordering(nest=not label.nested)}. {label.overruling()}"
        )


def _check_contrast(values: Array, frame: str, label: Label, kept: Mask | None) -> None:
    others = {other: plane.contrast(values, other) for other in FRAMES if other != frame}
    strengths = {other: _strength(found) for other, found in others.items() if plane.stands_out(found)}
    if not strengths:
        return
    best = max(strengths, key=strengths.__getitem__)
    if _strength(plane.contrast(values, frame)) > 0.6 * strengths[best]:
        return
    if kept is None or _strength(plane.contrast(values, best, kept)) > 0.8 * plane.LEAST_CONTRAST:
        raise InputError(_wrong_frame(label, frame, best))


def _strength(contrasts: Array) -> float:
    known = contrasts[~np.isnan(contrasts)]
    return abs(float(known.mean())) if known.size else 0.0


def _check_gap(values: Array, frame: str, label: Label, kept: Mask | None) -> list[str]:
    nside = nside_of(values)
    pixels = {name: plane.gap_pixels(nside, name) for name in FRAMES}
    other_planes = (values[pixels[name][plane.ON_PLANE]] for name in FRAMES if name != frame)
    if all(plane.cover(plane.is_filled(sample)) < plane.LEAST_COVER for sample in other_planes):
        return []
    filled = {name: plane.is_filled(values[where]) for name, where in pixels.items()}
    gaps = {name: plane.gap(sample) for name, sample in filled.items()}
    fitting = sorted((name for name in FRAMES if gaps[name].is_plane), key=lambda name: gaps[name].offset)
    if not fitting or (frame in fitting and gaps[frame].offset < gaps[fitting[0]].offset + 1):
        return []
    best = fitting[0]
    if kept is not None and np.mean(kept[pixels[best][plane.ON_PLANE]] & ~filled[best][plane.ON_PLANE]) < 0.2:
        return []
    # The equatorial and ecliptic frames put the plane only 12° apart, so a wide cut covers it in both.
    enough = plane.LEAST_COVER if "galactic" in (frame, best) else 0.5
    if gaps[frame].cover >= enough or plane.is_cut_in_latitude(values, pixels[best]):
        return [
            Doubt(
                f"The {label.noun} was taken as {frame}, but its gap fits the Galactic plane better as "
                f"{best}; as {frame} it covers {gaps[frame].cover:.0%} of the plane. Check its frame."
            )
        ]
    rivals = [name for name in FRAMES if name not in (frame, best) and gaps[name].cover >= 0.5]
    raise InputError(_wrong_frame(label, frame, best, *rivals))


def _wrong_frame(label: Label, frame: str, likely: str, rival: str | None = None) -> str:
    second = f" (the {rival} frame fits too, but less well)" if rival else ""
    return (
        f"{label} was taken as {frame}, but its Galactic plane lies where the {likely} frame puts it"
        f"{second}. Give {label.stating('frame', likely)}. {label.overruling()}"
    )
