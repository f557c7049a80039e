"""A generated Galactic mask, for surveys that have none yet."""

import ducc0
import numpy as np

from isw._base.arguments import real_number, whole_number
from isw._base.limits import MAX_NSIDE
from isw._base.types import Array, Mask
from isw.sky.resampling import resample

SKY_FRACTION = 0.69
"""What the extinction cut of Dupé et al. (2011) leaves."""

_FINEST_NSIDE = 256
# Longitude, latitude and radius in degrees, and brightness.
_CLOUDS = (
    (0, 3, 14, 1.0),  # the bulge
    (355, 20, 9, 1.0),  # Ophiuchus
    (115, 16, 9, 0.6),  # Cepheus
    (170, -22, 11, 1.0),  # Taurus and Perseus
    (205, -19, 7, 0.7),  # Orion
    (300, -16, 6, 0.5),  # Chamaeleon
    (280.5, -32.9, 3.5, 1.5),  # the Large Magellanic Cloud
    (302.8, -44.3, 1.8, 1.5),  # the Small Magellanic Cloud
)


def galactic_mask(nside: int, *, sky_fraction: float = SKY_FRACTION) -> Mask:
    """A cut through a model of Galactic dust: a disc, the bulge, nearby clouds and the Magellanic Clouds.

    Parameters
    ----------
    nside
        The resolution.
    sky_fraction
        The share of the sky to keep.

    Returns
    -------
    array of bool
        True on the kept pixels of a RING map in Galactic coordinates.

    Examples
    --------
    >>> import isw
    >>> print(f"{isw.galactic_mask(16, sky_fraction=0.8).mean():.2f}")
    0.80
    """
    nside = whole_number("nside", nside, least=1, most=MAX_NSIDE)
    sky_fraction = real_number("sky_fraction", sky_fraction, least=0.01, most=1)
    drawn = min(nside, _FINEST_NSIDE)
    dust = _dust(ducc0.healpix.Healpix_Base(drawn, "RING").pix2vec(np.arange(12 * drawn**2)))
    return resample(dust <= np.quantile(dust, sky_fraction), "galactic", nside, "galactic") > 0.5


def _dust(directions: Array) -> Array:
    x, y, z = directions.T
    longitude = np.arctan2(y, x)
    thickness = 0.3 * (
        1 + 0.15 * np.cos(longitude) + 0.2 * np.cos(2 * longitude) + 0.08 * np.sin(5 * longitude)
    )
    dust = 2 * np.exp(-np.abs(z) / thickness)
    for *position, radius, brightness in _CLOUDS:
        centre = ducc0.healpix.ang2vec(np.radians([90 - position[1], position[0]]))
        dust += brightness * np.exp(np.maximum((directions @ centre - 1) / np.radians(radius) ** 2, -50))
    return dust
