"""The quadrupole that the Sun's motion adds to the CMB."""

import math

import numpy as np

from isw._base.arguments import real_number
from isw._base.types import Array
from isw._base.units import CMB_MICROKELVIN
from isw.sky.frames import frame_rotation, unit_vectors

DIPOLE_MICROKELVIN = 3355.0
DIPOLE_DIRECTION = (263.99, 48.26)
KELVIN_PER_GHZ = 0.04799243
"""h/k."""


def kinetic_quadrupole(frame: str = "galactic", frequency_ghz: float | None = None) -> Array:
    """The five real modes of T₀β²(cos²θ − ⅓), in µK: a₂ₘ = (8π/15) T₀β² Y*₂ₘ(n).

    A map of one band, in linearised units, holds (x/2) coth(x/2) times as much, with x = hν/kT₀.
    """
    amplitude = DIPOLE_MICROKELVIN**2 / CMB_MICROKELVIN
    if frequency_ghz is not None:
        frequency = real_number("frequency_ghz", frequency_ghz, least=0.1, most=3000)
        half = KELVIN_PER_GHZ * frequency / (2e-6 * CMB_MICROKELVIN)
        amplitude *= half / math.tanh(half)
    x, y, z = frame_rotation("galactic", frame) @ unit_vectors(*DIPOLE_DIRECTION)
    shape = np.array([(3 * z * z - 1) / math.sqrt(12), -x * z, y * z, (x * x - y * y) / 2, -x * y])
    return amplitude * math.sqrt(16 * math.pi / 15) * shape
