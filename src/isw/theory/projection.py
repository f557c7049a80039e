"""Angular spectra of projected fields: C = (2/π) ∫ dk k² P(k) W(k) W(k)ᵀ (Dupé et al. 2011, Eq 4 and 10).

Every step keeps C in the form X Xᵀ, so it is positive semi-definite whatever the tracers are.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from isw._base.types import Array
from isw.theory.cosmology import RealSky
from isw.theory.shells import LOG_SPAN, NEAREST, Shells
from isw.theory.tracers import Kernel

_NODE_RATIO = 1.06
"""Multipoles are computed this far apart, which follows the baryon oscillations of a thin shell."""
_STENCIL = 6
LOG_K_MARGIN = 3.5
"""How far log k reaches below l / r for the farthest shell, where j_l has died away."""


def multipole_nodes(lmax: int) -> Array:
    """The same nodes for any lmax, and enough past it to centre the stencil, so lmax changes no value."""
    nodes = [1]
    while len(nodes) < _STENCIL or nodes[-_STENCIL // 2] <= lmax:
        nodes.append(max(nodes[-1] + 1, round(nodes[-1] * _NODE_RATIO)))
    return np.array(nodes)


def linear_spectra(
    kernels: Sequence[Kernel], shells: Shells, nodes: Array, *, limber: bool, transfers: Array | None = None
) -> Array:
    """All auto and cross spectra, with shape (nodes, fields, fields).

    The last kernels' windows are multiplied by the rows of `transfers`, on the wavenumbers of the real sky's
    tables. Limber's approximation takes none.
    """
    weights = _weights(kernels, shells)
    spectra = _limber(weights, shells, nodes) if limber else _exact(weights, shells, nodes, transfers)
    return spectra * shells.step


def nonlinear_spectra(kernels: Sequence[Kernel], shells: Shells, nodes: Array, sky: RealSky) -> Array:
    """What non-linear power adds to `linear_spectra`. It is on small scales, where Limber's form holds."""
    first = int(np.searchsorted(shells.r, NEAREST))
    weights = _weights(kernels, shells)[:, [0, 3], first:]
    used = np.flatnonzero(weights.any(axis=(0, 1)))
    part = slice(used[0], used[-1] + 1)
    log_r, z = np.log(shells.r[first:][part]), shells.z[first:][part]
    # The share is smooth, so a few hundred distances hold it.
    few = np.linspace(0, len(z) - 1, min(len(z), 300)).astype(int)
    shares = sky.nonlinear_share(z[few], np.log(nodes + 0.5)[:, None] - log_r[few])
    powers = _power_rows(shells, nodes, 0, len(shells.r) - first)
    density, lensing = np.moveaxis(weights[..., part], 1, 0)
    spectra = np.empty((len(nodes), len(kernels), len(kernels)))
    for matrix, ell, power, share in zip(spectra, nodes, powers, shares, strict=True):
        window = density + ell * (ell + 1) / (ell + 0.5) ** 2 * lensing
        window *= np.sqrt(power[part] * np.interp(log_r, log_r[few], share))
        matrix[:] = window @ window.T
    return spectra * shells.step


def _weights(kernels: Sequence[Kernel], shells: Shells) -> Array:
    weights = np.array([np.broadcast_arrays(shells.r, *kernel)[1:] for kernel in kernels])
    return weights * radial_weight(shells.r)


def _limber(weights: Array, shells: Shells, nodes: Array) -> Array:
    """Eq 26 and 27: each shell contributes at k = (l + 1/2) / r alone, so only constants depend on l."""
    fields, forms = np.nonzero(weights.any(axis=-1))
    first = int(np.searchsorted(shells.r, NEAREST))
    rows = weights[fields, forms, first:]
    power = np.array(list(_power_rows(shells, nodes, 0, len(shells.r) - first)))
    products = np.stack([power @ (row * rows).T for row in rows], axis=1)
    square = (nodes + 0.5) ** 2
    constants = (
        np.column_stack([square, 0 * nodes, np.ones(len(nodes)), nodes * (nodes + 1)]) / square[:, None]
    )
    mixing = constants[:, None, forms] * (np.arange(len(weights))[:, None] == fields)
    return mixing @ products @ mixing.mT


def _exact(weights: Array, shells: Shells, nodes: Array, transfers: Array | None) -> Array:
    """FFTLog (Hamilton 2000): each Fourier mode in log r is a power law, whose Bessel transform is known."""
    count = len(shells.r)
    margin = round(LOG_K_MARGIN / shells.step)
    s = 1.5 + 1j * frequencies(count)
    density, velocity, potential, lensing = np.moveaxis(np.fft.rfft(weights) * shell_filter(count), 1, 0)
    # Each form of Bessel function multiplies the transform of j_l by a rational function of s.
    differentiated = potential - (s - 1) * (s - 2) * velocity
    lensed = lensing.any()
    powers, factors = _power_rows(shells, nodes, margin, count), None
    if transfers is not None and (sky := shells.cosmology.real_sky):
        factors = _rows(
            lambda log_k: np.array([np.interp(log_k, np.log(sky.k), row) for row in transfers]),
            *(shells, nodes, margin, count),
        )
    spectra = np.empty((len(nodes), len(weights), len(weights)))
    for matrix, ell, power in zip(spectra, nodes, powers, strict=True):
        phases, inverse_square = mellin_factors(int(ell), count, margin)
        modes = (differentiated + ell * (ell + 1) * lensing if lensed else differentiated) * inverse_square
        modes += density
        modes *= phases
        window = np.fft.irfft(modes)
        window *= np.sqrt(power)
        if factors:
            factor = next(factors)
            window[-len(factor) :] *= factor
        matrix[:] = window @ window.T
    return spectra


def _power_rows(shells: Shells, nodes: Array, margin: int, count: int) -> Iterator[Array]:
    return _rows(shells.cosmology.matter_power, shells, nodes, margin, count)


def _rows(
    of_log_k: Callable[[Array], Array], shells: Shells, nodes: Array, margin: int, count: int
) -> Iterator[Array]:
    """A function at k = (l + 1/2) / r, for each node, over `count` shells ending `margin` beyond the last."""
    offsets = np.log(nodes + 0.5) / shells.step
    # All rows are slices of one table, up to a fraction of a step.
    table = of_log_k(
        (np.arange(count + int(offsets[-1]) + 2) - margin) * shells.step - math.log(shells.r[-1])
    )
    for offset in offsets:
        near, fraction = table[..., int(offset) :][..., : count + 1], offset % 1
        yield ((1 - fraction) * near[..., :-1] + fraction * near[..., 1:])[..., ::-1]


@lru_cache(maxsize=128)
def mellin_factors(ell: int, count: int, margin: int) -> tuple[Array, Array]:
    """The phase of ∫ x^(s-1) j_l dx on Re s = 3/2, and the factor that turns j_l into j_l / x²."""
    from scipy.special import loggamma

    eta = frequencies(count)
    shift = math.log(2 / (ell + 0.5)) + margin * LOG_SPAN / count
    phase = 2 * loggamma((ell + 1.5 + 1j * eta) / 2).imag + eta * shift
    return np.exp(1j * phase), 1 / ((ell - 0.5 + 1j * eta) * (ell + 1.5 - 1j * eta))


def frequencies(count: int) -> Array:
    return 2 * np.pi / LOG_SPAN * np.arange(count // 2 + 1)


def shell_filter(count: int) -> Array:
    """Undo the average over each shell, and fade out the top frequencies so that edges do not ring."""
    fraction = np.linspace(0, 1, count // 2 + 1)
    return _smooth_step(4 * (1 - fraction)) / np.sinc(fraction / 2)


def radial_weight(r: Array) -> Array:
    """With this power of r the Bessel transform is unitary, and the weight of log k is P(k) itself."""
    return _smooth_step(np.log(r / NEAREST)) / np.sqrt(r)


def _smooth_step(x: Array) -> Array:
    x = np.clip(x, 0, 1)
    return x - np.sin(2 * np.pi * x) / (2 * np.pi)


def interpolated(nodes: Array, matrices: Array, lmax: int) -> Array:
    """From (nodes, fields, fields) to (fields, fields, lmax + 1), with a monopole of zero.

    What is interpolated is each field's log amplitude, and the square root of their correlation matrix.
    """
    deviation = np.sqrt(np.maximum(np.einsum("lii->li", matrices), np.finfo(float).tiny))
    correlation = matrices / deviation[:, :, None] / deviation[:, None, :]
    np.einsum("lii->li", correlation)[:] = 1  # A field may be zero.
    values, vectors = np.linalg.eigh(correlation)
    roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None, :]) @ vectors.mT
    weights = _node_weights(nodes, lmax)
    root = np.tensordot(weights, roots, 1)
    root *= (np.exp(weights @ np.log(deviation)) / np.linalg.norm(root, axis=-1))[..., None]
    return _from_monopole(root @ root.mT)


def interpolated_parts(nodes: Array, parts: Array, envelope: Array, lmax: int) -> Array:
    """From (nodes, ...) to (..., lmax + 1), for spectra of either sign under a positive `envelope`."""
    weights, envelope = _node_weights(nodes, lmax), np.maximum(envelope, np.finfo(float).tiny)
    return _from_monopole(
        np.tensordot(weights, parts / envelope, 1) * np.exp(np.tensordot(weights, np.log(envelope), 1))
    )


def _from_monopole(from_dipole: Array) -> Array:
    spectra = np.zeros((*from_dipole.shape[1:], len(from_dipole) + 1))
    spectra[..., 1:] = np.moveaxis(from_dipole, 0, -1)
    return spectra


def _node_weights(nodes: Array, lmax: int) -> Array:
    return lagrange_weights(np.log(nodes + 0.5), np.log(np.arange(1, lmax + 1) + 0.5))


def lagrange_weights(nodes: Array, points: Array) -> Array:
    """The matrix of local polynomial interpolation. Importing SciPy's splines would outlast the whole job."""
    first = np.clip(np.searchsorted(nodes, points, "right") - _STENCIL // 2, 0, len(nodes) - _STENCIL)
    stencil = first + np.arange(_STENCIL)[:, None]
    x = nodes[stencil]
    weights = np.zeros((len(points), len(nodes)))
    for index, columns in enumerate(stencil):
        others = np.delete(x, index, axis=0)
        weights[np.arange(len(points)), columns] = np.prod((points - others) / (x[index] - others), axis=0)
    return weights
