"""White noise, given as the rms of every pixel or of each."""

import math
from numbers import Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array, Spectrum
from isw.harmonics.transforms import nside_of, pixel_area
from isw.sky.inputs import load_one
from isw.sky.observed import ObservedSky, SkyView
from isw.sky.units import MICROKELVIN


def noise_variance(noise_rms: Any, sky: ObservedSky) -> Array:
    """Of each pixel, or one number for them all, in the square of the sky's unit."""
    if isinstance(noise_rms, Real):
        return np.array(real_number("noise_rms", noise_rms, least=0, most=1e9) ** 2)
    rms, label, *_ = load_one(noise_rms, "noise_rms")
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
