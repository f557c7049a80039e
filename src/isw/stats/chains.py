"""Markov chains: how well they have mixed, and their files for ``getdist.loadMCSamples``."""

import math
from collections.abc import Iterable, Mapping

import ducc0
import numpy as np

from isw._base.errors import InputError
from isw._base.files import Kind, as_path, atomic_output, check_outputs
from isw._base.types import Array, FilePath

SHORTEST_CHAIN = 8


def diagnose(chains: Array) -> tuple[float, float]:
    """Split R-hat and the effective sample size of one quantity, of shape (chains, length).

    Gelman et al., Bayesian Data Analysis, 3rd edition, Sections 11.4 and 11.5. The autocorrelations are
    summed in pairs up to the first negative pair.
    """
    length = chains.shape[1] // 2
    if chains.shape[1] < SHORTEST_CHAIN:
        return math.inf, 0.0
    halves = np.array(chains[:, : 2 * length], np.float64).reshape(-1, length)
    means = halves.mean(axis=1, keepdims=True)
    padded = ducc0.fft.good_size(2 * length, True)
    power = (abs(np.fft.rfft(halves - means, padded)) ** 2).mean(axis=0)
    autocovariance = np.fft.irfft(power, padded)[:length] / length
    within = autocovariance[0] * length / (length - 1)
    if not within > 0:
        return math.inf, 0.0
    total = autocovariance[0] + means.var(ddof=1)
    correlation = 1 - (within - autocovariance) / total
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1
    return math.sqrt(total / within), halves.size / max(time, 1.0)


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
