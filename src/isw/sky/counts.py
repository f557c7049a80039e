"""What surveys do to counts: pixels that are only partly covered, and pixels that no counts could fill so."""

import ducc0
import numpy as np

from isw._base.types import Array, Mask
from isw.harmonics.transforms import nside_of
from isw.sky.checks.holes import LEAST_TALLY, are_blank
from isw.sky.resampling import resample

SAMPLE = 2**16
OUTLYING = 5
"""In steps from the median to the outer decile. For Gaussian values that is 6.4σ, or one pixel in 10¹⁰."""
COARSEST_NSIDE = 4
CONCLUSIVE = 0.2


def coverage_slope(density: Array, observed: Mask, share: Array, *, counted: bool) -> float:
    """1 if `density` scales with each pixel's covered `share`, and 0 if it does not or was corrected already.

    A value between them needs strong evidence. Where the map cannot tell, objects that were `counted` are
    taken to scale, since a correction would not have left whole numbers.
    """
    partial = _thinned(np.flatnonzero(observed & (share < 1)))
    typical = density[_thinned(np.flatnonzero(observed))]
    most = np.quantile(typical, 0.999)
    mean = np.minimum(typical, most).mean()
    if partial.size < 3 or not mean > 0:
        return float(counted)
    around = _grid(density).neighbors(partial)
    beside = (around >= 0) & observed[around]

    def step(values: Array, most: float) -> Array:
        near = np.where(beside, np.minimum(values[around], most), 0).sum(1) / np.maximum(beside.sum(1), 1)
        return (np.minimum(values[partial], most) - near) * beside.any(1)

    # Steps between neighbours are blind to clustering on the large scales where holes also gather.
    slope, error = _regression(step(share, 1), step(density, most) / mean)
    if error < CONCLUSIVE and min(abs(slope), abs(slope - 1)) > max(4 * error, 0.15):
        return float(np.clip(slope, 0, 1))
    if error > CONCLUSIVE:
        drop = share[partial] - share.mean(where=observed, dtype=float)
        slope, error = _regression(drop, np.minimum(density[partial], most) / mean - 1)
    return float(slope + (2 if counted else -2) * error**2 > 0.5)


def impossible_pixels(
    values: Array, density: Array, observed: Mask, depth: Array | None, *, whole: bool
) -> dict[str, Mask]:
    """The blank, filled, hot and cold pixels of a map of `values`, which may be `whole` counts.

    `density` is proportional to 1 + δ: the counts over the `depth` of each pixel, if that varies.
    """
    found = {"blank": _blank(density, observed, values if whole else None)}
    found["filled with one value"] = _filled(values, observed & ~found["blank"])
    rest = observed & ~found["blank"] & ~found["filled with one value"]
    pixels = _thinned(np.flatnonzero(rest))
    if not pixels.size:
        return {}
    if depth is not None:
        # A shallow pixel scatters more, and is no outlier for that.
        mean = density[pixels].mean()
        density = mean + (density - mean) * np.sqrt(np.minimum(depth, 1))
    low, middle, high = _deciles(density[pixels])
    # The deciles of few pixels are uncertain.
    steps = OUTLYING * (1 + 8 / pixels.size**0.5)
    if high - middle > 1e-4 * abs(high) and middle >= 0:
        # Clusters give a long upper tail, so that side is judged in the logarithm.
        shift = (high - middle) / 2
        most = (middle + shift) * ((high + shift) / (middle + shift)) ** steps - shift
        found["hot"] = rest & (density > most)
    if middle - low > 1e-4 * abs(middle):
        found["cold"] = rest & (density < middle - steps * max(middle - low, (high - middle) / 2))
    return {kind: where for kind, where in found.items() if where.any()}


def _blank(density: Array, observed: Mask, counts: Array | None) -> Mask:
    """Empty pixels, found on the finest grid on which an empty cell is no accident."""
    empty = observed & (density == 0)
    if not empty.any():
        return empty
    nside = own = nside_of(density)
    tally = (observed & ~empty if counts is None else counts).astype(np.float32, copy=False)
    area = observed.astype(np.float32)
    while True:
        judged = area >= area.max() / 2
        blank = are_blank(np.rint(tally[judged] * (own / nside) ** 2), lone=counts is not None)
        if blank or nside <= COARSEST_NSIDE:
            break
        nside = 1 << (nside - 1).bit_length() - 1
        tally, area = (resample(each, "galactic", nside, "galactic") for each in (tally, area))
    if not blank:
        return np.zeros_like(empty)
    cells = judged & (tally == 0)
    around = _grid(cells).neighbors(np.flatnonzero(cells))
    cells[around[around >= 0]] = True
    near = resample(cells, "galactic", own, "galactic") > 0
    # Where empty pixels are common, those of the blank's rim cannot be told from the others.
    return empty if np.count_nonzero(empty & ~near) < 0.02 * np.count_nonzero(observed) else observed & near


def _filled(values: Array, observed: Mask) -> Mask:
    """A value that runs on along the rings, where no other value does."""
    equal = (values[1:] == values[:-1]) & observed[1:] & observed[:-1] & (values[1:] != 0)
    inside = _thinned(np.flatnonzero(equal[1:] & equal[:-1]) + 1)
    nowhere = np.zeros_like(observed)
    if inside.size < LEAST_TALLY:
        return nowhere
    levels, runs = np.unique(values[inside], return_counts=True)
    holding = observed & (values == levels[runs.argmax()])
    paired = holding & (np.r_[equal, False] | np.r_[False, equal])
    # By chance, a value with this share of the pixels has a like neighbour about twice as often.
    chance = 2 * np.count_nonzero(holding) / np.count_nonzero(observed)
    runs_on = np.count_nonzero(paired) > min(0.5 + chance, 0.9) * np.count_nonzero(holding)
    return paired if runs_on and runs.max() > 0.7 * inside.size and chance < 1.5 else nowhere


def _deciles(sample: Array) -> Array:
    """The first, fifth and ninth. Sorting takes a fraction of the time of `np.quantile`."""
    places = np.array([0.1, 0.5, 0.9]) * (sample.size - 1)
    return np.interp(places, np.arange(sample.size), np.sort(sample))


def _regression(x: Array, y: Array) -> tuple[float, float]:
    """The slope through the origin, and its error."""
    size = float(x @ x)
    if not size:
        return 0.5, 1.0
    slope = float(x @ y) / size
    return slope, float(np.linalg.norm(x * (y - slope * x))) / size


def _thinned(pixels: Array) -> Array:
    return pixels[:: pixels.size // SAMPLE | 1]


def _grid(values: Array) -> ducc0.healpix.Healpix_Base:
    return ducc0.healpix.Healpix_Base(nside_of(values), "RING")
