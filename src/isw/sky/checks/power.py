"""The CMB map's own power: checked against the theory, or measured in its place."""

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw._base.units import CMB_MICROKELVIN
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import cross_power, multiplicity, with_lmax
from isw.harmonics.windows import gaussian_beam
from isw.sky.checks.plane import plane_brightness
from isw.sky.observed import ObservedSky

TOLERATED_FRACTION = 0.25
TOLERATED_SIGMA = 5
BRIGHT_PLANE = 1.5
T_CMB = CMB_MICROKELVIN / 1e6
UNIT_SLIPS = {
    1e-12: "K, not µK",
    1e-6: "a unit 1,000 times larger than the one assumed, such as mK for µK",
    1e6: "a unit 1,000 times smaller than the one assumed, such as µK for mK",
    1e12: "µK, not K",
}


def check_cmb_power(
    data: Modes,
    power: Spectrum,
    footprint: Footprint,
    sky: ObservedSky,
    lmax: int,
    names: list[str],
    option: str = "--cmb",
) -> None:
    """Refuse maps whose power up to `lmax` is not the theory's: amplitudes and p-values would be wrong."""
    if not sky.check:
        return
    coupling = footprint.coupling(lmax)[2:]
    expected = coupling @ power
    # Power that has leaked from larger scales carries few independent modes.
    direct = np.minimum(1, footprint.sky_fraction * power[2 : lmax + 1] / expected)
    weights = multiplicity(lmax)[2:] * direct**2
    measured = cross_power(*2 * [with_lmax(data, lmax)])[:, 2:]
    ratios = measured / expected @ weights / weights.sum()
    off = np.flatnonzero(is_off(ratios, footprint.sky_fraction * weights.sum()))
    if not off.size:
        return
    row, maps = off[0], np.atleast_2d(sky.values)
    cause = _plain_cause(maps[min(row, len(maps) - 1)], ratios[row], sky, option) or _beam_or_not(
        measured[row], ratios[row], coupling * power, weights, sky, option
    )
    raise InputError(
        f"{names[row]} has {ratios[row]:.3g} times the theory's power at l <= {lmax}: {cause}. "
        f"If it is right as it stands, give check=False ({option}-no-check)"
    )


def map_names(count: int, noun: str = "CMB map") -> list[str]:
    """What `check_cmb_power` calls the rows of a stack."""
    return [f"the {noun}"] if count == 1 else [f"{noun} {number}" for number in range(1, count + 1)]


def is_off(ratio: Array | float, modes: float) -> Array:
    """Whether a ratio of measured to expected power, over this many modes, is far from 1 in both senses."""
    variance = 2 / (9 * modes)
    # The cube root of a χ² is close to Gaussian (Wilson & Hilferty 1931).
    sigmas = (np.cbrt(ratio) - 1 + variance) / np.sqrt(variance)
    return (np.abs(np.subtract(ratio, 1)) > TOLERATED_FRACTION) & (np.abs(sigmas) > TOLERATED_SIGMA)


def own_power(data: Modes, footprint: Footprint) -> Array:
    """Each map's spectrum, corrected for the mask by Richardson-Lucy steps, which keep it positive."""
    measured = cross_power(data, data)[:, 2:]
    if not measured.all():
        raise InputError("the CMB map is constant on its observed pixels; check the map and its mask")
    coupling = footprint.coupling(footprint.lmax)[2:, 2:]
    counts = multiplicity(footprint.lmax)[2:]
    power = measured / footprint.sky_fraction
    for _ in range(20):
        power *= (counts * measured / (power @ coupling.T)) @ coupling / (counts @ coupling)
    return np.pad(power, ((0, 0), (2, 0)))


def _plain_cause(values: Array, ratio: float, sky: ObservedSky, option: str) -> str | None:
    for factor, slip in UNIT_SLIPS.items():
        if 0.1 < ratio / factor < 10:
            return f"it seems to be in {slip}; state it with unit= ({option}-unit)"
    if plane_brightness(values, sky.observed, sky.frame, sky.template_maps) > BRIGHT_PLANE:
        return "its Galactic plane is bright, so give a mask that cuts the plane out"
    return None


def _beam_or_not(
    measured: Spectrum, ratio: float, response: Array, weights: Array, sky: ObservedSky, option: str
) -> str:
    lmax = response.shape[1] - 1
    widths = np.r_[0, np.geomspace(0.2, 20, 200)] * 60 * 180 / np.pi / (len(measured) + 1)
    stated = gaussian_beam(sky.fwhm_arcmin, lmax).clip(1e-100)
    models = np.array([(gaussian_beam(width, lmax) / stated) ** 2 for width in widths]) @ response.T
    relative = measured.clip(1e-300) / models
    misfit = (relative - 1 - np.log(relative)) @ weights
    best, width = misfit.argmin(), widths[misfit.argmin()]
    fits = sky.sky_fraction * misfit[best] < 3 * len(measured) + 0.005 * sky.sky_fraction * weights.sum()
    # The best beam may be the stated one, which has just been refused.
    if fits and not is_off(relative[best] @ weights / weights.sum(), sky.sky_fraction * weights.sum()):
        return (
            f"a beam of about {width:.0f} arcmin would explain it, where {sky.fwhm_arcmin:g} was assumed; "
            f"state it with fwhm_arcmin= ({option}-fwhm)"
        )
    if abs(ratio * T_CMB**2 - 1) < TOLERATED_FRACTION:
        return f"it seems to be ΔT/T, so multiply it by {T_CMB:g} K"
    excess = "foregrounds or noise (mask them, project templates, lower lmax), " if ratio > 1 else ""
    if 1 < ratio < 2 and sky.pixel_window:
        excess += f"a simulation with no pixel window (pixel_window=False, {option}-no-pixel-window), "
    return (
        f"no Gaussian beam or unit explains it; look for {excess}a filter, a beam table that is left out, "
        "or a spectrum that is not raw C_l in µK²"
    )
