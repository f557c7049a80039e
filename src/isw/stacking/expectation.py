"""What ΛCDM expects of a stack, given maps of the matter, and the amplitude of the measured one."""

import math
from collections.abc import Sequence

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw.harmonics.bands import DEFAULT_LMAX, bands_of
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import synthesise
from isw.sky.observed import SkyView
from isw.tracers.model import fit_tracers
from isw.tracers.tracer import Theory, Tracer

MOST_LMAX = 400
LMAX_TIMES_ANGLE = 6
"""A top hat of radius R peaks at l R = 2.6, and has its first zero near 5."""
RESOLVED_VARIANCE = 1e-4
"""Of the greatest. Differences between radii with less variance than this are not used."""


def predicted(
    tracers: Sequence[Tracer], theory: Theory, cmb: SkyView, angle: float, workers: int
) -> tuple[Array, tuple[str, ...], tuple[str, ...]]:
    """The CMB map's expectation given the tracers, C_Tg C_gg⁻¹ g, with notes and doubts.

    It has the whole temperature correlation, on the scales that a filter of `angle` sees.
    """
    coarsest = min(cmb.nside, *(tracer.sky.nside for tracer in tracers))
    wanted = math.ceil(LMAX_TIMES_ANGLE / angle)
    lmax = min(max(wanted, DEFAULT_LMAX), 2 * coarsest, MOST_LMAX)
    if theory.spectra is not None:
        lmax = min(lmax, theory.spectra.gt.shape[-1] - 1, max(2, (theory.spectra.gg.shape[-1] - 1) // 2))
    (band,) = bands_of([(2, lmax)], coarsest)
    seen = fit_tracers(tracers, theory, band, cmb.frame, workers)
    short = f" The smallest radius sees up to l = {wanted}, so its expectation is too small." * (
        wanted > 2 * lmax
    )
    note = f"The expectation is the stack of the ISW field that the tracers predict at l ≤ {lmax}.{short}"
    return (
        synthesise(seen.predicted * per_mode(cmb.window(lmax)), cmb.nside, workers),
        (note, *seen.notes),
        seen.doubts,
    )


def amplitude_of(values: Array, expected: Array, covariance: Array) -> tuple[float, float]:
    """The factor on `expected` that best fits all the radii, and its error."""
    errors = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(errors, errors)
    weights = np.linalg.pinv(correlation, RESOLVED_VARIANCE, hermitian=True) @ (expected / errors) / errors
    information = weights @ expected
    if not information > 0:
        raise InputError("the tracers predict no ISW signal at these objects; check their masks and frames")
    return float(weights @ values / information), float(information**-0.5)
