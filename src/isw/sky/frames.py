"""The three celestial frames and the rotations between them."""

import math

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array

FRAMES = ("galactic", "equatorial", "ecliptic")

# HEALPix writes the equatorial frame as C, for celestial, and the ecliptic one as E.
_SPELLINGS = {
    "galactic": ("g", "gal"),
    "equatorial": ("c", "q", "cel", "celestial", "eq", "equ", "icrs", "fk5", "j2000", "radec"),
    "ecliptic": ("e", "ecl"),
}
LETTERS = {frame: spellings[0].upper() for frame, spellings in _SPELLINGS.items()}


def frame_name(frame: object) -> str:
    """One of `FRAMES`, from any of its usual spellings."""
    spelling = str(frame).strip().lower()
    for name, spellings in _SPELLINGS.items():
        if spelling == name or spelling in spellings:
            return name
    raise InputError(f"frame={frame!r} is unknown; use 'galactic', 'equatorial' or 'ecliptic'")


def frame_rotation(source: str, target: str) -> Array:
    """The matrix that takes a direction's unit vector in `source` to its unit vector in `target`."""
    source, target = frame_name(source), frame_name(target)
    return np.eye(3) if source == target else _FROM_EQUATORIAL[target] @ _FROM_EQUATORIAL[source].T


def unit_vectors(longitude: Array | float, latitude: Array | float) -> Array:
    """Directions in degrees as unit vectors, on a new last axis."""
    longitude, latitude = np.broadcast_arrays(np.radians(longitude), np.radians(latitude))
    radius = np.cos(latitude)
    return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)], axis=-1)


def angles_of(directions: Array) -> tuple[Array, Array]:
    """The longitudes and latitudes, in degrees, of vectors on the last axis."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def _axes(pole_ra: float, pole_dec: float, node_longitude: float) -> Array:
    """Rows x, y, z of a frame, from its pole and the longitude at which it rises through the equator."""
    pole, node = unit_vectors(pole_ra, pole_dec), unit_vectors(pole_ra + 90, 0.0)
    angle = math.radians(node_longitude)
    x = math.cos(angle) * node - math.sin(angle) * np.cross(pole, node)
    return np.stack([x, np.cross(pole, x), pole])


# The Hipparcos catalogue's Galactic pole and node in the ICRS, and the IAU 2006 obliquity at J2000.
_FROM_EQUATORIAL = {
    "equatorial": np.eye(3),
    "galactic": _axes(192.85948, 27.12825, 32.93192),
    "ecliptic": _axes(270.0, 90 - 84381.406 / 3600, 0.0),
}
