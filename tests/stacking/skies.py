"""Skies, objects and a plain reference for the tests of stacks."""

from functools import cache

import healpy as hp
import numpy as np

import isw
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import pixel_window

TT = isw.cmb_spectrum()


def cmb_maps(nside, count, seed, lmax=None):
    """Band-limited skies with the pixel window, whose spectrum is ``TT[: lmax + 1]``."""
    lmax = lmax or 3 * nside - 1
    deviation = per_mode(np.sqrt(TT[: lmax + 1]) * pixel_window(nside, lmax))
    return synthesise(np.random.default_rng(seed).standard_normal((count, deviation.size)) * deviation, nside)


def scattered(count, seed, lon=(0, 360), lat=(-90, 90)):
    rng = np.random.default_rng(seed)
    return rng.uniform(*lon, count), np.degrees(np.arcsin(rng.uniform(*np.sin(np.radians(lat)), count)))


@cache
def holed_mask(nside):
    """The Galactic plane, and scattered pixels."""
    return (isw.galactic_mask(nside) > 0) & (np.random.default_rng(0).random(12 * nside**2) > 0.03)


def pixel_vectors(nside):
    return np.array(hp.pix2vec(nside, np.arange(12 * nside**2)))


def distances(nside, lon, lat):
    """In degrees, from each object to each pixel."""
    return np.degrees(np.arccos(np.clip(hp.ang2vec(lon, lat, lonlat=True) @ pixel_vectors(nside), -1, 1)))


def cleaned(sky, observed, templates=()):
    design = np.array([np.ones(sky.size), *pixel_vectors(hp.get_nside(sky)), *templates]).T
    return (sky - design @ np.linalg.lstsq(design[observed], sky[observed])[0]) * observed


def ring_weights(nside, observed, lon, lat, inner, outer):
    """Shape (objects, pixels): the mean over each object's ring, or NaN if it has no pixel."""
    angles = distances(nside, lon, lat)
    inside = (angles >= np.reshape(inner, (-1, 1))) & (angles < np.reshape(outer, (-1, 1))) & observed
    return inside / np.where(inside.any(1), inside.sum(1), np.nan)[:, None]


def top_hat_weights(nside, observed, lon, lat, radius):
    common = nside, observed, lon, lat
    return ring_weights(*common, 0, radius) - ring_weights(*common, radius, 2**0.5 * radius)
