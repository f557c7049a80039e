"""Multipole vectors and the angular-momentum axis of one multipole, over a batch of skies."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from isw._base.arguments import numbers
from isw._base.errors import ConvergenceError, InputError
from isw._base.types import Array
from isw._base.workers import run_all, slices, worker_count
from isw._core import alignment
from isw._core.alignment import MAX_ELL

NEGLIGIBLE = 1e-14
"""A mode this far below the largest is rounding error."""
EXACT, USABLE = 1e-11, 1e-6
"""How closely vectors must rebuild the multipole for a merger to be right, and for any answer to be given."""


def multipole_vectors(modes: Array, *, workers: int | None = None) -> Array:
    """The l axes v whose product Π (v · e) is the multipole, once its traces are removed.

    Slosar & Seljak (2004), Eq 16, after Copi et al. (2003).

    Parameters
    ----------
    modes : array, shape (..., 2l + 1)
        The real modes of one multipole, for l from 1 to 128.
    workers : int, optional

    Returns
    -------
    ndarray, shape (..., l, 3)
        Unit vectors in the frame of the modes. Each is the northern end of its axis, and the most northerly
        comes first. A repeated vector is listed as often as it is repeated.

    Examples
    --------
    >>> import isw
    >>> isw.multipole_vectors([1, 0, 0, 0, 0])[:, 2].round(6).tolist()  # a_20 alone: the z axis, twice
    [1.0, 1.0]
    """
    rows, batch = as_rows(modes)
    ell = multipole_of(rows)
    vectors = np.empty((len(rows), ell, 3))
    in_chunks(
        lambda chunk: fill_vectors(rows[chunk], vectors[chunk]), len(rows), 2**15 // ell**2 + 8, workers
    )
    return vectors.reshape(*batch, ell, 3)


def fill_vectors(rows: Array, vectors: Array) -> Array:
    doubtful = np.empty(len(rows), np.uint8)
    if alignment.vectors(rows, vectors, doubtful):
        special = np.flatnonzero(doubtful)
        check_directions_exist(rows[special])
        distinct, repeats = np.unique(rows[special], axis=0, return_inverse=True)
        vectors[special] = np.array([degenerate_vectors(row) for row in distinct])[repeats.ravel()]
    return vectors


def angular_momentum_axis(modes: Array, *, workers: int | None = None) -> Array:
    """The axis about which ``Σ m² |a_lm|²`` is greatest (Slosar & Seljak 2004, Eq 14).

    Parameters
    ----------
    modes : array, shape (..., 2l + 1)
        The real modes of one multipole, for l from 1 to 128.
    workers : int, optional

    Returns
    -------
    ndarray, shape (..., 3)
        The axis's northern end. Where several axes tie, it is one of them.

    Examples
    --------
    >>> import isw
    >>> round(float(isw.angular_momentum_axis([0, 0, 0, 1, 0])[2]), 6)  # a_22 alone
    1.0
    """
    rows, batch = as_rows(modes)
    multipole_of(rows)
    check_directions_exist(rows)
    axes = np.empty((len(rows), 3))
    in_chunks(lambda chunk: alignment.axes(rows[chunk], axes[chunk]), len(rows), 4096, workers)
    return axes.reshape(*batch, 3)


def as_rows(modes: Any) -> tuple[Array, tuple[int, ...]]:
    """One float64 row for each sky, and the batch's shape. Columns of a wider array are not copied."""
    array = numbers("modes", modes, kinds="iufc")
    if array.dtype.kind == "c" or array.ndim == 0 or array.shape[-1] == 0:
        raise InputError(
            f"modes holds {array.dtype} in shape {array.shape}; give real modes on the last axis: "
            "a_l0, √2 Re a_l1, √2 Im a_l1, √2 Re a_l2, …"
        )
    rows = np.require(array.reshape(-1, array.shape[-1]), np.float64, "A")
    return rows if rows.strides[1] == rows.itemsize else rows.copy(), array.shape[:-1]


def multipole_of(rows: Array) -> int:
    ell, odd = divmod(rows.shape[1], 2)
    if not odd or not 1 <= ell <= MAX_ELL:
        raise InputError(
            f"modes has {rows.shape[1]} values on its last axis; give the 2l + 1 modes of one multipole, "
            f"with 1 <= l <= {MAX_ELL}"
        )
    return ell


def check_directions_exist(rows: Array) -> None:
    if not np.isfinite(rows).all():
        raise InputError("modes holds a value that is not finite; give numbers throughout")
    if not rows.any(axis=1).all():
        raise InputError("modes holds a multipole that is all zero, and so has no direction; leave it out")


def in_chunks(work: Callable[[slice], object], count: int, size: int, workers: int | None) -> None:
    """Call `work` on chunks of about `size` skies; on larger ones if there are many, to hand over less."""
    threads = worker_count(workers)
    run_all(work, slices(count, min(max(size, count // (8 * threads)), 8 * size)), threads)


def degenerate_vectors(modes: Array) -> Array:
    """The vectors of one multipole of which some coincide, or nearly so, in the kernel's order.

    Rounding splits a k-fold root into a ring of radius ε^(1/k), and iterating on each root alone leaves
    errors of that size. A companion matrix's eigenvalues err together, so that the ring's centre is exact.
    """
    ell = modes.size // 2
    series = _series(modes / abs(modes).max())
    ends = _directions(np.roots(series[::-1]))
    # Each root at infinity lowers the degree instead.
    ends = np.vstack([ends, np.tile([0.0, 0.0, 1.0], (2 * ell - len(ends), 1))])
    vectors = _one_of_each_pair(ends)

    misfit = _misfit(vectors, series)
    for reach in (2.0, 0.5, 0.2, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-6):
        merged = _merged(vectors, reach)
        if (merged_misfit := _misfit(merged, series)) < max(EXACT, 10 * misfit):
            vectors, misfit = merged, merged_misfit
            break
    if not misfit < USABLE:
        raise ConvergenceError(
            f"the vectors of a degenerate l = {ell} multipole rebuild it only to {misfit:.0e}; "
            "rotate it so that the repeated vector lies along z"
        )
    vectors = np.where(vectors[:, 2:] < 0, -vectors, vectors)
    return vectors[np.argsort(-vectors[:, 2], kind="stable")]


def _series(modes: Array) -> Array:
    """√binom(2l, l + m) a_lm, for m = −l…l."""
    ell = modes.size // 2
    positive = (modes[1::2] + 1j * modes[2::2]) / math.sqrt(2)
    alm = np.concatenate([((-1) ** np.arange(1, ell + 1) * positive.conj())[::-1], modes[:1], positive])
    alm[abs(alm) < NEGLIGIBLE] = 0
    return alm * [math.sqrt(math.comb(2 * ell, k)) for k in range(2 * ell + 1)]


def _directions(roots: Array) -> Array:
    square = abs(roots) ** 2
    return np.column_stack([2 * roots.real, 2 * roots.imag, square - 1]) / (1 + square[:, None])


def _spiral(count: int) -> Array:
    """Points that cover the unit disc's half of the sphere evenly."""
    index = np.arange(count) + 0.5
    return np.sqrt(index / (2 * count - index)) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * index)


def _one_of_each_pair(ends: Array) -> Array:
    """The ends in the hemisphere whose edge keeps farthest from them all, so that it cuts no ring."""
    heights = _directions(_spiral(400)) @ ends.T
    best = heights[abs(heights).min(axis=1).argmax()]
    return ends[np.argsort(best)[len(ends) // 2 :]]


def _merged(vectors: Array, reach: float) -> Array:
    """Each group that steps shorter than `reach` connect, moved to its centre."""
    linked = np.linalg.norm(vectors[:, None] - vectors, axis=-1) < reach
    for _ in range(len(vectors).bit_length()):
        linked = linked @ linked
    merged = vectors.copy()
    for group in np.unique(linked[linked.sum(axis=1) > 1], axis=0):
        # Only the mean of the roots is exact, so average in the stereographic plane that touches the group.
        ring = vectors[group]
        touch = ring.sum(axis=0) / np.linalg.norm(ring.sum(axis=0))
        height = ring @ touch
        centre = ((ring - height[:, None] * touch) / (1 + height[:, None])).mean(axis=0)
        merged[group] = (2 * centre + (1 - centre @ centre) * touch) / (1 + centre @ centre)
    return merged


def _misfit(vectors: Array, series: Array) -> float:
    """The relative difference, over the sphere, between the series and the vectors' own product."""
    z = _spiral(4 * series.size)
    x, y, height = vectors.T[..., None]
    spread = 1 + abs(z) ** 2
    rebuilt = (((x - 1j * y) * z**2 - 2 * height * z - (x + 1j * y)) / spread).prod(axis=0)
    given = np.polynomial.polynomial.polyval(z, series) / spread ** len(vectors)
    residual = given - rebuilt * np.vdot(rebuilt, given) / np.vdot(rebuilt, rebuilt)
    return float(np.linalg.norm(residual) / np.linalg.norm(given))
