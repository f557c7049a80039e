"""The spectrum that a map should show through its beam, pixels and noise, and the check that it does."""

import math
from numbers import Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw._base.units import MICROKELVIN
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import with_length
from isw.harmonics.transforms import nside_of, pixel_area
from isw.harmonics.windows import aliased_power
from isw.sky.checks.power import check_cmb_power, map_names
from isw.sky.inputs import load_one
from isw.sky.observed import ObservedSky, SkyView


def expected_cmb(
    view: SkyView,
    cl: Spectrum,
    reach: int,
    *,
    variance: Array | None = None,
    frame: str | None = None,
    workers: int = 1,
) -> tuple[Footprint, Spectrum]:
    """A CMB map's footprint up to `reach`, and what it shows of `cl` and of noise of this `variance`."""
    footprint = view.footprint(reach, frame=frame, name="the CMB map", workers=workers)
    power = power_in_maps(cl, view, view, reach)
    return footprint, power if variance is None else with_noise(power, variance, view)


def checked_harmonics(
    sky: ObservedSky,
    footprint: Footprint,
    power: Spectrum,
    lmax: int,
    workers: int = 1,
    *,
    reach: int | None = None,
    noun: str = "CMB map",
    option: str = "--cmb",
) -> Modes:
    """A M̃ y of each map up to `reach`. It is refused unless it shows `power` up to `lmax`."""
    data = sky.harmonics(footprint, reach or lmax, workers)
    check_cmb_power(data, power, footprint, sky, lmax, map_names(len(data), noun), option)
    return data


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

    if first.has_beam or second.has_beam:
        true *= first.whole_beam(true.shape[-1] - 1) * second.whole_beam(true.shape[-1] - 1)
    return power + aliased_power(true, first.nside, lmax)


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


def noise_variance(noise_rms: Any, sky: ObservedSky) -> Array:
    """Of each pixel, or one number for them all, in the square of the sky's unit."""
    if isinstance(noise_rms, Real):
        return np.array(real_number("noise_rms", noise_rms, least=0, most=1e9) ** 2)
    loaded = load_one(noise_rms, "noise_rms")
    rms, label = loaded.skymap, loaded.label
    if nside_of(rms.values) != sky.nside or (rms.frame != sky.frame and "frame" not in rms.assumed):
        raise InputError(
            f"{label} is {rms.frame} at nside {rms.nside}; give the rms of each pixel of cmb, "
            f"which is {sky.frame} at nside {sky.nside}"
        )
    if not (rms.values[sky.observed] >= 0).all():
        raise InputError(f"{label} is negative or missing on observed pixels; give each pixel's rms")
    if rms.unit in MICROKELVIN and sky.unit in MICROKELVIN:
        return np.square(rms.values * (MICROKELVIN[rms.unit] / MICROKELVIN[sky.unit]))
    return np.square(rms.values)


def mean_variance(variance: Array, view: SkyView) -> float:
    """Over the observed pixels."""
    return float(variance.mean(where=view.observed) if variance.ndim else variance)


def with_noise(power: Spectrum, variance: Array, view: SkyView) -> Spectrum:
    """A map's spectrum with that of white noise, which has no more modes than there are pixels."""
    noisy = power.copy()
    noisy[2 : math.isqrt(view.observed.size)] += mean_variance(variance, view) * pixel_area(view.nside)
    return noisy
