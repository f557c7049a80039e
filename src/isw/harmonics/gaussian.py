"""Gaussian skies in batches. Each has its own stream, so it depends on neither the batch nor the thread."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from isw._base import progress
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.harmonics.modes import mode_count, per_mode

BATCH = 32

Batch = TypeVar("Batch")


def unit_normals(
    shape: tuple[int, ...], keys: Sequence[tuple[int, ...]], seed: int, dtype: DTypeLike = np.float32
) -> Array:
    """For each sky, standard normals of this shape from the stream of its key."""
    normals = np.empty((len(keys), *shape), dtype)
    for key, row in zip(keys, normals, strict=True):
        stream(seed, *key).standard_normal(out=row, dtype=normals.dtype)
    return normals


def numbered(rows: slice, *purpose: int) -> list[tuple[int, ...]]:
    """The keys of the skies with these numbers."""
    return [(*purpose, index) for index in range(rows.start, rows.stop)]


def gaussian_skies(
    power: Spectrum, rows: slice, seed: int, *key: int, dtype: DTypeLike = np.float32
) -> Modes:
    """The isotropic skies numbered by `rows`."""
    skies = unit_normals((mode_count(len(power) - 1),), numbered(rows, *key), seed, dtype)
    skies *= per_mode(np.sqrt(power, dtype=dtype))
    return skies


def in_batches(
    work: Callable[[slice], Batch], count: int, workers: int, description: str, size: int = BATCH
) -> Iterator[Batch]:
    """`work` on each batch of `count` skies, in order, with progress shown."""
    batches = slices(count, size)
    with progress.task(description, count) as advance:
        for rows, batch in zip(batches, in_threads(work, batches, workers), strict=True):
            yield batch
            advance(rows.stop - rows.start)
