"""Maps that store only part of the sky in NESTED blocks or cells: healsparse, multi-order maps and MOCs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import MAX_NSIDE, check_memory
from isw._base.types import Array
from isw._base.workers import slices
from isw.harmonics.transforms.resampling import UNSEEN
from isw.sky.files.map_header import Choice, Stored, column_blocks, column_names, keywords_of, stated_nside
from isw.sky.resampling import is_power_of_two
from isw.sky.skymap import float_type

FINEST_DEFAULT = 2048
"""The nside of a map that has none of its own, or one above the limit."""
LEAST_COVER = 0.9
"""A pixel that is averaged from finer ones is missing if they cover less of it."""
DEEPEST_ORDER = 29
BLOCK = 1 << 22


def read_healsparse(units: Any, choice: Choice) -> Stored:
    """Coverage pixel c holds NESTED pixel p at position p + offsets[c]. The first block is all sentinels."""
    label, (coverage, sparse) = choice.label, units[:2]
    header = keywords_of(coverage, sparse)
    own, coarse = stated_nside(header, label) or 0, stated_nside(keywords_of(coverage), label) or 0
    if not (0 < coarse <= own and is_power_of_two(own) and coverage.shape == (12 * coarse**2,)):
        raise InputError(f"{label} is a damaged healsparse file: its NSIDE keywords do not fit its coverage")
    if sparse.header.get("WIDEMASK"):
        raise InputError(
            f"{label} is a healsparse wide mask, which does not say which of its bits are bad. "
            "Make a boolean map of the good pixels from it, with healsparse"
        )
    nside = _target_nside(choice, own if own <= MAX_NSIDE else FINEST_DEFAULT)
    if nside > own:
        raise InputError(f"{label} has nside {own}, and cannot be read at {nside}")
    sentinel = sparse.header.get("SENTINEL", UNSEEN)
    stored, notes = _sparse_values(sparse, sentinel, choice)

    size = (own // coarse) ** 2
    first_pixels = size * np.arange(12 * coarse**2)
    starts = coverage.data + first_pixels
    dtype = np.float32 if isinstance(sentinel, bool) else float_type(stored(0, 1).dtype)
    merged = (own // nside) ** 2
    sums: Array = np.zeros(12 * nside**2, dtype if merged == 1 else float)
    cover = np.zeros(sums.size, bool if merged == 1 else np.float32)
    held = np.flatnonzero(starts > 0)
    for pixel in held[np.argsort(starts[held])]:
        for part in slices(size, BLOCK):
            values = stored(starts[pixel] + part.start, starts[pixel] + part.stop)
            valid = (values != sentinel) & ~np.isnan(values)
            groups = max(1, values.size // merged)
            into = slice(first := (first_pixels[pixel] + part.start) // merged, first + groups)
            if merged == 1:
                sums[into], cover[into] = values, valid
            else:
                sums[into] += np.where(valid, values, 0).reshape(groups, -1).sum(axis=1, dtype=float) / merged
                cover[into] += valid.reshape(groups, -1).sum(axis=1) / merged
    if isinstance(sentinel, bool):
        values = (1 - cover if sentinel else cover).astype(np.float32)
    else:
        values = _covered_mean(sums, cover)
        notes += ["Its sentinel is 0, so pixels that hold 0 are missing."] * (sentinel == 0)
    notes += [f"It was averaged from nside {own} to {nside}."] * (nside < own)
    return Stored(values, header | {"ORDERING": "NESTED"}, notes, usual_frame="equatorial")


def _sparse_values(
    sparse: Any, sentinel: Any, choice: Choice
) -> tuple[Callable[[int, int], Array], list[str]]:
    """A function from a range of positions to their values, which reads an image only that far."""
    if not sparse.is_image:
        names, primary = column_names(sparse), sparse.header["PRIMARY"]
        index, notes = choice.column(names, unlikely=[at for at, name in enumerate(names) if name != primary])
        given, marks = sparse.data.field(index), sparse.data[primary]
        return lambda start, stop: np.where(marks[start:stop] == sentinel, np.nan, given[start:stop]), notes
    packed, width = bool(sparse.header.get("BITPACK")), sparse.shape[-1] if len(sparse.shape) == 2 else 1

    def read(start: int, stop: int) -> Array:
        start, stop = (int(start) // 8, -(-int(stop) // 8)) if packed else (int(start), int(stop))
        rows = sparse.section[start // width : -(-stop // width)].reshape(-1)
        values = rows[start % width :][: stop - start]
        if values.size < stop - start:
            raise InputError(f"{choice.label} is truncated or damaged: its coverage points past its data")
        return np.unpackbits(values, bitorder="little") if packed else values

    return read, []


def read_multi_order(unit: Any, header: dict[str, Any], choice: Choice) -> Stored:
    """Cells of many sizes, numbered 4 nside² + pixel (IVOA MOC 2.0). With no values, they are a footprint."""
    label, names = choice.label, column_names(unit)
    if str(header.get("MOCDIM", "SPACE")).strip().upper() != "SPACE":
        raise InputError(f"{label} has MOCDIM = {header['MOCDIM']!r}; give a MOC of the sky alone")
    numbering = next((index for index, name in enumerate(names) if name.casefold() == "uniq"), 0)
    wanted = [numbering]
    notes: list[str] = []
    if len(names) > 1:
        index, notes = choice.column(names, skipped=wanted)
        wanted.append(index)
    blocks = list(column_blocks(unit, wanted, choice))
    if not blocks or blocks[0][0].dtype.kind != "i":
        raise InputError(f"{label} is a multi-order (NUNIQ) map with no column of whole cell numbers")
    cells, *given = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    as_ranges = str(header.get("ORDERING")).strip().upper() == "RANGE"
    edges = cells.astype(np.int64).reshape(-1, 2) if as_ranges else _ranges_of(cells.astype(np.int64), choice)
    ordered = edges[np.argsort(edges[:, 0])].ravel()
    if np.any(np.diff(ordered) < 0) or ordered[0] < 0 or ordered[-1] > 12 * 4**DEEPEST_ORDER:
        raise InputError(f"{label} has cells that overlap or lie outside the sky")

    every_bit = int(np.bitwise_or.reduce(ordered)) | 4**DEEPEST_ORDER
    own = 2 ** (DEEPEST_ORDER - ((every_bit & -every_bit).bit_length() - 1) // 2)
    nside = _target_nside(choice, min(own, FINEST_DEFAULT))
    notes.append(f"Its cells, the finest of nside {own}, were averaged over pixels of nside {nside}.")
    header = header | {"ORDERING": "NESTED", "BUNIT": header[f"unit {wanted[-1]}"]}
    if not given:
        return Stored(
            _integrated(edges, np.ones(len(edges)), nside).astype(np.float32),
            header,
            notes,
            None,
            "equatorial",
        )
    valid = np.isfinite(given[0]) & ~np.isclose(given[0], UNSEEN)
    edges, values = edges[valid], given[0][valid].astype(float)
    if {names[wanted[-1]].casefold(), str(header["BUNIT"]).casefold()} & {"count", "counts", "ct"}:
        values *= (4**DEEPEST_ORDER // nside**2) / (edges[:, 1] - edges[:, 0])
        notes[-1] = f"The counts in its cells were shared among pixels of nside {nside}."
    sums, cover = (_integrated(edges, each, nside) for each in (values, np.ones(len(values))))
    return Stored(_covered_mean(sums, cover), header, notes)


def _ranges_of(cells: Array, choice: Choice) -> Array:
    """Where each cell starts and stops among the pixels of the deepest order."""
    order = np.searchsorted(4 ** np.arange(1, DEEPEST_ORDER + 2), cells, side="right") - 1
    if order.min() < 0:
        raise InputError(f"{choice.label} has NUNIQ cell numbers below 4, which name no cell")
    pixel, size = cells - 4 ** (order + 1), 4 ** (DEEPEST_ORDER - order)
    return np.stack([pixel * size, (pixel + 1) * size], axis=1)


def _integrated(edges: Array, values: Array, nside: int) -> Array:
    """Each NESTED pixel's mean of a field that is `values` within ranges that do not overlap, and else 0."""
    size = 4**DEEPEST_ORDER // nside**2
    start, stop = edges.T
    first, last = -(-start // size), stop // size
    whole = np.maximum(last - first, 0)
    sums = np.zeros(12 * nside**2 + 1)
    sums[np.repeat(first - np.cumsum(whole) + whole, whole) + np.arange(whole.sum())] = np.repeat(
        values, whole
    )
    head = np.minimum(first * size, stop) - start
    tail = np.where(last >= first, stop - last * size, 0)
    np.add.at(sums, start // size, values * (head / size))
    np.add.at(sums, last, values * (tail / size))
    return sums[:-1]


def _covered_mean(sums: Array, cover: Array) -> Array:
    enough = cover >= LEAST_COVER
    np.divide(sums, cover, out=sums, where=enough)
    sums[~enough] = np.nan
    return sums


def _target_nside(choice: Choice, default: int) -> int:
    nside = choice.nside or default
    if not is_power_of_two(nside):
        raise InputError(f"nside={nside} is not a power of two, as the NESTED pixels of {choice.label} need")
    check_memory(
        12 * 24 * nside**2,
        f"reading {choice.label} at nside {nside}",
        f"give {choice.label.stating('nside', 1024)}",
    )
    return nside
