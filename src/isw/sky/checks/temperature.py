"""The unit of a CMB map, from its rms."""

import ducc0
import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw._base.units import MICROKELVIN
from isw.harmonics.transforms import nside_of
from isw.sky.labels import Label

# The CMB's rms is 30 to 110 µK, by resolution. A slip of unit moves it a thousandfold, outside these bounds.
LEAST_RMS, MOST_RMS = 0.6, 10_000.0
DOUBTFUL_RMS = 3.0
"""Below this the rms cannot settle an unstated unit, since a thousand times as much is also possible."""
SAMPLE = 2000
SMALL_FOOTPRINT = 0.1


def temperature_unit(
    maps: Array, stated: str | None, observed: Mask, label: Label, templates: list[Array], *, check: bool
) -> tuple[str, list[str]]:
    """The stated unit if the rms allows it, or else the one that the rms implies, with a note."""
    if stated is not None and stated not in MICROKELVIN:
        raise InputError(
            f"{label} is in {stated!r}, but a CMB map must be in thermodynamic K, mK or µK. Convert it or, "
            f"if that unit is misstated, give {label.stating('unit', 'uK')}"
        )
    if stated is not None and not check:
        return stated, []

    rms, plain_rms = _fluctuations(maps, observed, templates)
    # Over a small footprint a fitted dipole can absorb a smooth map, which then seems to be in a larger unit.
    upper = (
        np.maximum(rms, plain_rms) if np.count_nonzero(observed) < SMALL_FOOTPRINT * observed.size else rms
    )
    unit = stated or _implied_unit(rms[0]) or "µK"
    if check and not stated and unit != "K" and LEAST_RMS <= rms[0] * MICROKELVIN[unit] < DOUBTFUL_RMS:
        raise InputError(
            f"{label} states no unit, and its rms of {rms[0]:.3g} could be a faint map in {unit} or a noisy "
            f"one in a larger unit. State it: for example, give {label.stating('unit', 'mK')}"
        )
    wrong = (upper * MICROKELVIN[unit] < LEAST_RMS) | (rms * MICROKELVIN[unit] > MOST_RMS)
    if check and wrong.any():
        row = int(wrong.argmax())
        raise InputError(_contradiction(label, row if rms.size > 1 else None, rms[row], unit))
    return unit, [] if stated else [f"The {label.noun} states no unit; its rms of {rms[0]:.3g} means {unit}."]


def _contradiction(label: Label, row: int | None, rms: float, unit: str) -> str:
    name = str(label) if row is None else f"row {row} of {label}"
    found = (
        f"{name} has an rms of {abs(rms):.3g} without its monopole and dipole, where the CMB has about 70 µK"
    )
    implied = _implied_unit(rms)
    if implied is None:
        return f"{found}: no unit (K, mK or µK) makes it a CMB map. {label.overruling()}"
    return (
        f"{found}: its unit seems to be {implied}, not {unit}. "
        f"Convert it, or give {label.stating('unit', implied.replace('µ', 'u'))}. {label.overruling()}"
    )


def _implied_unit(rms: float) -> str | None:
    for unit in ("µK", "mK", "K"):
        if LEAST_RMS <= rms * MICROKELVIN[unit] <= MOST_RMS:
            return unit
    return None


def _fluctuations(maps: Array, observed: Mask, templates: list[Array]) -> tuple[Array, Array]:
    """Each map's rms on a sample of the footprint: less a fitted dipole and templates, and as it stands."""
    pixels = _spread_over(observed)
    sample = maps[:, pixels].T.astype(np.float64)
    sample -= sample.mean(axis=0)
    directions = ducc0.healpix.Healpix_Base(nside_of(maps), "RING").pix2vec(pixels)
    design = np.column_stack([directions, *(template[pixels] for template in templates)])
    design -= design.mean(axis=0)
    design /= np.linalg.norm(design, axis=0) + 1e-300
    residual = sample - design @ np.linalg.lstsq(design, sample)[0]
    return _robust_rms(residual), sample.std(axis=0)


def _robust_rms(residual: Array) -> Array:
    """From the quartiles, which an unmasked Galactic plane hardly moves."""
    ordered = np.sort(residual, axis=0)
    quarter = len(ordered) // 4
    return (ordered[-1 - quarter] - ordered[quarter]) / 1.349


def _spread_over(observed: Mask) -> Array:
    """About `SAMPLE` observed pixels from all over the footprint."""
    # An odd stride does not keep to a few meridians, as one that divides the ring length would.
    stride = np.count_nonzero(observed) // SAMPLE | 1
    pixels = np.flatnonzero(observed[::stride]) * stride
    return pixels if pixels.size >= SAMPLE // 4 else np.flatnonzero(observed)
