"""The spectrum that a map shows of the true one, and how much of the true one that takes."""

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Spectrum
from isw.harmonics.modes import with_length
from isw.harmonics.windows import aliased_power
from isw.sky.observed import SkyView


def power_in_maps(cl: Spectrum, first: SkyView, second: SkyView, lmax: int) -> Spectrum:
    """The spectrum that two maps show of a true spectrum `cl`: smoothed, plus what their pixels alias.

    Maps with no pixel window come from a synthesis near their own band limit, so the rest of `cl` is not in
    them. Counting it as aliased would multiply their expected power several times.
    """
    true = np.array(cl, dtype=float)
    true[..., :2] = 0
    power = with_length(true, lmax + 1) * first.window(lmax) * second.window(lmax)
    same_grid = (first.nside, first.frame) == (second.nside, second.frame)
    if not (same_grid and first.pixel_window and second.pixel_window):
        return power

    end = true.shape[-1] - 1
    beams = first.whole_beam(end) * second.whole_beam(end)
    return power + aliased_power(true * beams, first.nside, lmax)


def needed_lmax(lmax: int, nside: int) -> int:
    """A spectrum that ends below this cannot describe what leaks through a mask into l <= lmax."""
    return min(2 * lmax, 3 * nside)


def check_length(name: str, spectrum: np.ndarray, lmax: int, nside: int | None = None) -> None:
    """With `nside`, the spectrum must also cover what leaks into l <= lmax through that map's mask."""
    end, needed = spectrum.shape[-1] - 1, lmax if nside is None else needed_lmax(lmax, nside)
    if end < needed:
        raise InputError(
            f"the spectrum {name} is too short: it ends at l={end}, and lmax={lmax} needs it to l={needed}; "
            "extend it or lower lmax"
        )
