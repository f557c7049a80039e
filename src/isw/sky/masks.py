"""Masks brought to a map's pixels, and the mask of an extinction map."""

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw._base.workers import slices
from isw.harmonics.transforms import nside_of
from isw.sky.checks.geometry import check_map, check_mask, has_plane
from isw.sky.inputs import MapLike, load_one, once, option_for
from isw.sky.labels import Label
from isw.sky.observed import SkyView
from isw.sky.resampling import BLOCK, resample
from isw.sky.skymap import SkyMap, nside_for

ROUNDING = 1e-6
"""Lets a float32 0.9 meet a threshold of 0.9."""
RINGING = 0.05
"""How far outside 0…1 a smoothed mask may stray."""
LEAST_REDDENING = -0.5
"""Noise takes E(B−V) a little below zero. Only a placeholder such as −999 is this far."""


def extinction_mask(ebv: MapLike, *, limit: float = 0.05, coefficient: float = 0.367) -> SkyMap:
    """The mask that keeps ``coefficient * E(B−V) < limit``.

    The defaults are the K-band cut of Dupé et al. (2011), A_K = 0.367 E(B−V) < 0.05.

    Parameters
    ----------
    ebv : SkyMap, path or array
        Reddening in magnitudes. Its missing pixels are masked, as are placeholders such as −999.
    limit : float
        The extinction, in magnitudes, from which pixels are masked.
    coefficient : float
        The band's extinction per unit of E(B−V).

    Returns
    -------
    SkyMap
        1 where kept and 0 elsewhere, at the nside and in the frame of `ebv`.

    Examples
    --------
    >>> import isw
    >>> isw.extinction_mask([0.1] * 9 + [0.2, 0.3, -999]).values.mean().item()
    0.75
    """
    limit = real_number("limit", limit, least=0)
    coefficient = real_number("coefficient", coefficient, least=1e-6)
    loaded = load_one(ebv, "ebv")
    reddening, label = loaded.skymap, loaded.label
    if reddening.check:
        check_map(reddening.values, reddening.frame, label)
    kept = np.empty(reddening.values.shape, bool)
    for part in slices(kept.size, BLOCK):  # The second comparison then finds its values in the cache.
        np.less(values := reddening.values[part], limit / coefficient, out=kept[part])
        kept[part] &= values > LEAST_REDDENING
    if not kept.any():
        raise InputError(f"no pixel of {label} has {coefficient:g} E(B−V) < {limit:g}; is it in magnitudes?")
    return SkyMap(kept, frame=reddening.frame, check=reddening.check)


def kept_pixels(
    mask: MapLike | None, name: str, target: SkyMap | SkyView, threshold: float, *, check: bool
) -> tuple[Mask, Array | None, list[str]]:
    """The pixels of `target` that `mask` keeps, their covered shares unless all are whole, and notes."""
    threshold = real_number("mask_threshold", threshold, least=2 * ROUNDING, most=1)
    if mask is None:
        return np.ones(12 * target.nside**2, bool), None, []
    weights, frame, label, notes = _checked_weights(mask, name, target, check=check)
    share, said = once(
        mask, ("mask", target.nside, target.frame), lambda: regridded(weights, frame, label, target)
    )
    notes = notes + said
    if weights.dtype != bool or said:
        notes.append(f"Pixels where {name} is {threshold:g} or more were kept.")
    kept = share if share.dtype == bool else share >= threshold - ROUNDING
    if not kept.any():
        raise InputError(
            f"{label} is empty: it keeps no pixel at nside {target.nside} with mask_threshold={threshold:g} "
            "(--mask-threshold). A mask is 1 where the sky is observed"
        )
    partial = share.dtype != bool and np.any(kept & (share < 1 - ROUNDING))
    return kept, np.minimum(share, 1, dtype=np.float32) if partial else None, notes


def regridded(values: Array, frame: str, label: Label, target: SkyMap | SkyView) -> tuple[Array, list[str]]:
    """A map on the pixels of `target`, with a note if those are not its own."""
    steps = [f"rotated from the {frame} frame to the {target.frame}"] if frame != target.frame else []
    if (nside := nside_of(values)) != target.nside:
        steps.append(f"resampled from nside {nside} to {target.nside}")
    notes = [f"The {label.noun} was {' and '.join(steps)}."] if steps else []
    return resample(values, frame, target.nside, target.frame), notes


def _checked_weights(
    mask: MapLike, name: str, target: SkyMap | SkyView, *, check: bool
) -> tuple[Array, str, Label, list[str]]:
    """The mask on its own grid, with its frame, its label and notes."""
    if (
        type(mask) is np.ndarray
        and mask.ndim == 1
        and mask.dtype in (bool, np.uint8)
        and mask.max(initial=0) <= 1
    ):
        # These need no copy as floats.
        nside_for(mask.size, name)
        kept, label = np.ascontiguousarray(mask).view(bool), Label(name, option_for(name))
        return kept, "galactic", label, check_mask(kept, "galactic", label) if check else []
    loaded = load_one(mask, name)
    skymap, label = loaded.skymap, loaded.label
    weights, notes = (
        once(loaded, "weights", lambda: _weights(skymap.values, label)),
        loaded.notes(check=False),
    )
    if check and skymap.check:
        mostly = weights if weights.dtype == bool else weights > 0.5
        notes += once(loaded, "doubts of a mask", lambda: check_mask(mostly, skymap.frame, label))
        in_doubt = "frame" in skymap.assumed and target.frame != skymap.frame and not mostly.all()
        if in_doubt and not has_plane(mostly, skymap.frame):
            raise InputError(
                f"{label} states no frame and shows no Galactic plane, while its map is {target.frame}. If "
                f"it is too, give {label.stating('frame', target.frame)}; otherwise state its own frame"
            )
    return weights, skymap.frame, label, notes


def _weights(values: Array, label: Label) -> Array:
    """Booleans if the mask is all 0 and 1, else fractions. Missing pixels count as 0."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    # Coverage that was counted from random points scatters about 1.
    if 1 + RINGING < high < 2 and np.median(values[values > 0]) < 1 + RINGING:
        values, high = np.minimum(values, 1), 1
    if low < -RINGING or high > 1 + RINGING:
        raise InputError(
            f"{label} runs from {low:g} to {high:g}, so it is not a mask; "
            "use 1 where the sky is observed, 0 where it is not, or fractions between"
        )
    whole = values >= 1 - ROUNDING
    if np.count_nonzero(whole) == np.count_nonzero(values > 0):
        return whole
    return np.fmax(values, 0, dtype=np.float32)
