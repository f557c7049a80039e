"""Chains in the text files that ``getdist.loadMCSamples`` reads."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from isw._base.errors import InputError
from isw._base.files import Kind, as_path, atomic_output, check_outputs
from isw._base.types import Array, FilePath


def getdist_paths(root: FilePath) -> list[str]:
    table, names, ranges = (f"{as_path(root)}.{suffix}" for suffix in ("txt", "paramnames", "ranges"))
    if as_path(table).is_file() and not as_path(names).exists():
        raise InputError(
            f"{table} is not part of an earlier chain, and would be replaced; choose another root"
        )
    return [table, names, ranges]


def write_getdist(
    root: FilePath,
    blocks: Iterable[Array],
    limits: Mapping[str, Iterable[float]],
    labels: Mapping[str, str] | None = None,
) -> None:
    """Each row of a block is a weight, -log L, and then the parameters that `limits` names."""
    paths = getdist_paths(root)
    check_outputs((path, Kind.TEXT) for path in paths)
    with (
        atomic_output(paths[0]) as table,
        atomic_output(paths[1]) as names,
        atomic_output(paths[2]) as ranges,
    ):
        with table.open("w") as file:
            for block in blocks:
                np.savetxt(file, block, fmt="%.10g")
        labelled = (f"{name} {labels[name]}\n" if labels else f"{name}\n" for name in limits)
        names.write_text("".join(labelled), encoding="utf-8")
        lines = (
            " ".join([name, *(f"{limit:.10g}" if math.isfinite(limit) else "N" for limit in pair)]) + "\n"
            for name, pair in limits.items()
        )
        ranges.write_text("".join(lines), encoding="utf-8")
