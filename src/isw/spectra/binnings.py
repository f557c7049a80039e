"""Bandpowers, the correlation function and needlets: three ways to bin one masked cross spectrum."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from isw._base.arguments import numbers, resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_LMAX
from isw._base.types import Array, Spectrum
from isw.harmonics.bands import Band
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.modes import multiplicity

BIN_GROWTH = 1.3
ANGLE_GROWTH = 1.6
NEEDLET_BASE = 1.5
FEWEST_PAIRS = 0.02
"""A bin of angles needs this share of the pairs that the masks leave at zero separation."""


@dataclass(frozen=True, eq=False)
class Binned:
    """A measurement in bins of multipole or of angle, with one row for each tracer.

    Attributes
    ----------
    axis, quantity : str
        What the bins and the values are, with their units.
    lower, upper, centres : ndarray, shape (bins,)
    values, errors : ndarray, shape (tracers, bins)
        The errors are the scatter on skies with no ISW effect, with the galaxies held fixed.
    theory : ndarray or None
        The mean of `values` for λ = 1, through the same masks and bins.
    covariance : ndarray
        The null covariance of ``values.ravel()``.
    expected : ndarray or None
        As `theory`, but with the galaxies held fixed. Fit this one if you weight by `covariance`.
    """

    axis: str
    quantity: str
    lower: Array
    upper: Array
    centres: Array
    values: Array
    errors: Array
    theory: Array | None
    covariance: Array = field(repr=False)
    expected: Array | None = field(default=None, repr=False)


class Binning(NamedTuple):
    """Each pair of maps' bins, as `weights` on its masked spectrum and as `response` to its unmasked one.

    Both have shape (pairs, bins, multipoles).
    """

    axis: str
    quantity: str
    lower: Array
    upper: Array
    centres: Array
    weights: Array
    response: Array


def requested_bins(bins: Any, lmin: int, lmax: int | None, nside: int) -> tuple[Band, Array | None]:
    """The multipoles, and the edges of their bins unless those are left to depend on the masks."""
    if np.ndim(bins):
        edges = numbers("bins", bins)
        if edges.dtype.kind == "f" or edges.ndim > 1 or len(edges) < 2 or (edges[1:] <= edges[:-1]).any():
            raise InputError(
                "bins is not a rising list of whole numbers; give each bin's first l, then lmax + 1"
            )
        if (lmin, lmax) != (2, None):
            raise InputError("the edges in bins replace lmin and lmax; give only one of the two forms")
        lmin, lmax = int(edges[0]), int(edges[-1]) - 1
    top = resolved_lmax(min(2 * nside, MAX_LMAX) if lmax is None else lmax, nside, most=3 * nside - 1)
    band = Band(whole_number("lmin", lmin, least=2, most=top), top)
    if bins is None or np.ndim(bins):
        return band, None if bins is None else edges.astype(int)
    # What is left over joins the last bin.
    width = whole_number("bins", bins, least=1, most=band.lmax + 1 - band.lmin)
    return band, np.append(np.arange(band.lmin, band.lmax + 2 - width, width), band.lmax + 1)


def multipole_edges(band: Band, narrowest: int, growth: float = BIN_GROWTH) -> Array:
    """Bins that widen with l. The last edge is lmax + 1."""
    edges = [band.lmin]
    while True:
        width = max(narrowest, round((growth - 1) * edges[-1]))
        if edges[-1] + width + max(narrowest, width // 2) > band.lmax + 1:
            return np.array([*edges, band.lmax + 1])
        edges.append(edges[-1] + width)


def membership(edges: Array) -> Array:
    """One row for each bin: True on its multipoles."""
    ell = np.arange(edges[-1])
    return (edges[:-1, None] <= ell) & (ell < edges[1:, None])


def master(coupling: Coupling, window: Spectrum, edges: Array) -> tuple[Array, Array]:
    """The weights and response of bandpowers that undo the masks and `window` (Hivon et al. 2002, Eq 26)."""
    member = membership(edges)
    mean = member / np.diff(edges)[:, None]
    response = coupling.response(mean)
    smoothing = mean @ window[: edges[-1]]
    mixing = response[:, : edges[-1]] @ (member * window[: edges[-1]]).T / smoothing
    unmixing = np.linalg.pinv(mixing, 1e-6) / smoothing[:, None]
    return unmixing @ mean, unmixing @ response


def bandpowers(couplings: Sequence[Coupling], windows: Array, band: Band) -> Binning:
    edges = multipole_edges(band, max(each.resolution(each.overlap) for each in couplings))
    pairs = [master(coupling, window, edges) for coupling, window in zip(couplings, windows, strict=True)]
    weights, response = map(np.array, zip(*pairs, strict=True))
    lower, upper = edges[:-1], edges[1:] - 1
    return Binning("Multipole ℓ", "Cross spectrum (µK)", lower, upper, (lower + upper) / 2, weights, response)


def correlation_function(couplings: Sequence[Coupling], windows: Array, band: Band) -> Binning:
    """The mean product of the band's two fields over the observed pairs of points in each bin of angle."""
    count = max(1, round(math.log(band.lmax) / math.log(ANGLE_GROWTH)))
    edges = np.r_[0, np.geomspace(180 / band.lmax, 180, count + 1)]
    pairs = np.array([_ring_means(edges, len(each.shape_power) - 1) @ each.shape_power for each in couplings])
    fewest = FEWEST_PAIRS * np.array([[coupling.overlap] for coupling in couplings])
    kept = (pairs > fewest).any(0) | (edges[:-1] == 0)
    weights = (_ring_means(edges, band.lmax) * _within(band) / np.maximum(pairs, fewest)[..., None])[:, kept]
    lower, upper = edges[:-1][kept], edges[1:][kept]
    labels = "Separation (degrees)", "Cross-correlation (µK)"
    return Binning(*labels, lower, upper, (lower + upper) / 2, weights, _responses(couplings, weights))


def needlets(couplings: Sequence[Coupling], windows: Array, band: Band) -> Binning:
    """The mean product of the two fields' needlet coefficients at each scale, over the common sky."""
    ell = np.arange(band.lmax + 1)
    peaks = NEEDLET_BASE ** np.arange(math.ceil(math.log(band.lmax, NEEDLET_BASE)) + 1)
    filters = needlet_filter(ell / peaks[:, None]) * _within(band)
    # The first and last scales may only graze the band.
    filters = filters[filters.max(1) > 0.1]
    per_scale = filters * multiplicity(band.lmax) / (4 * np.pi)
    weights = np.array([per_scale / coupling.overlap for coupling in couplings])
    lower, upper = (filters > 0).argmax(1), band.lmax - (filters[:, ::-1] > 0).argmax(1)
    labels = "Multipole ℓ", "Needlet covariance (µK)"
    return Binning(
        *labels, lower, upper, filters @ ell / filters.sum(1), weights, _responses(couplings, weights)
    )


def needlet_filter(ratio: Array) -> Array:
    """b²(l / Bʲ) of the standard needlets, which is smooth and sums to 1 over the scales j."""
    grid = np.linspace(-1, 1, 2001)
    bump = np.exp(-1 / np.maximum(1 - grid**2, 1e-3))
    step = np.cumsum(bump) - bump / 2

    def falling(t: Array) -> Array:
        return np.interp(1 - 2 * (NEEDLET_BASE * t - 1) / (NEEDLET_BASE - 1), grid, step / step[-1])

    return falling(ratio / NEEDLET_BASE) - falling(ratio)


BINNINGS: dict[str, Callable[[Sequence[Coupling], Array, Band], Binning]] = {
    "spectra": bandpowers,
    "correlation_function": correlation_function,
    "needlets": needlets,
}
"""Each takes, for every pair of maps, its coupling and the product of its two windows."""


def _ring_means(edges: Array, lmax: int) -> Array:
    """The mean of (2l + 1) P_l / 4π between each two angles, in degrees."""
    cosine = np.cos(np.radians(edges))
    legendre = legvander(cosine, lmax + 1)
    integral = legendre[:, 1:] - np.pad(legendre[:, :lmax], ((0, 0), (1, 0)))
    return np.diff(integral, axis=0) / np.diff(cosine)[:, None] / (4 * np.pi)


def _within(band: Band) -> Array:
    return np.arange(band.lmax + 1) >= band.lmin


def _responses(couplings: Sequence[Coupling], weights: Array) -> Array:
    return np.array([coupling.response(rows) for coupling, rows in zip(couplings, weights, strict=True)])
