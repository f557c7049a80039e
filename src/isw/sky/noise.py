"""White noise, given as the rms of every pixel or of each."""

from numbers import Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array
from isw.harmonics.transforms import nside_of
from isw.sky.inputs import load_one
from isw.sky.observed import ObservedSky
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
