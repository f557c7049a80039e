"""Which bands a likelihood uses, and which parameters they bring with them."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers, real_number
from isw._base.errors import InputError
from isw._base.types import Array, FilePath
from isw.inference.fields import galaxy_mean, mean_redshift
from isw.inference.parameters import Prior, prior_of
from isw.spectra.results import Bandpowers
from isw.spectra.sacc_files import read_bandpowers
from isw.theory.cosmology import Cosmology
from isw.theory.curves import HIGHEST_REDSHIFT, CurveLike
from isw.theory.tracers import Galaxies

NOISE_DOUBT = 0.1
"""A stated shot noise is trusted to this share of itself, since real counts are not quite Poisson."""
MOST_REDSHIFT_BINS = 20
_SYSTEMATICS_BELOW = 50


def checked_bandpowers(given: Bandpowers | FilePath, biases: Mapping[str, float | CurveLike]) -> Bandpowers:
    if not isinstance(given, Bandpowers | str | os.PathLike):
        raise InputError(
            f"bandpowers is a {type(given).__name__}; give isw.Bandpowers or the path of a SACC file"
        )
    bandpowers = given if isinstance(given, Bandpowers) else read_bandpowers(given)
    samples = {tracer.name: tracer for tracer in bandpowers.tracers if tracer.kind == "galaxies"}
    for name, tracer in samples.items():
        if tracer.nz is None:
            raise InputError(f"the tracer {name!r} has no n(z), so it has no theory; give it one")
    if not isinstance(biases, Mapping) or not biases.keys() <= samples.keys():
        raise InputError(f"bias must map names of galaxy samples to b(z); these are {', '.join(samples)}")
    if not np.isfinite(bandpowers.values).all():
        raise InputError("some bandpowers are not numbers; leave those bands out with Bandpowers.select")
    for name, bias in biases.items():
        samples[name] = replace(samples[name], bias=Galaxies(samples[name].nz, bias=bias).bias)  # type: ignore[arg-type]
    return replace(bandpowers, tracers=tuple(samples.get(each.name, each) for each in bandpowers.tracers))


def usable_bands(bandpowers: Bandpowers, cosmology: Cosmology, kmax: float | None) -> tuple[Array, list[str]]:
    limit = math.inf if kmax in (None, math.inf) else real_number("kmax", kmax, least=1e-4)
    depths = np.array([mean_redshift(tracer.nz) for tracer in bandpowers.tracers])
    is_galaxies, is_cmb = (
        np.array([tracer.kind == kind for tracer in bandpowers.tracers])
        for kind in ("galaxies", "temperature")
    )
    highest = np.where(is_galaxies, limit * np.interp(depths, cosmology.z, cosmology.distance), math.inf)
    excess = bandpowers.excess.astype(bool)
    small = (bandpowers.ell > highest[bandpowers.pairs].min(1)) & ~is_cmb[bandpowers.pairs].any(1) & ~excess
    used = ~(excess | small | is_cmb[bandpowers.pairs].all(1))
    if not used.any():
        raise InputError(
            "no band is left to fit: all have excess power, or lie beyond kmax or the range of l"
        )
    notes = [f"Bands left out for their excess power: {excess.sum()}."] if excess.any() else []
    return used, notes + [f"Bands left out beyond k = {limit:g} / Mpc: {small.sum()}."] * bool(small.any())


def redshift_edges(given: ArrayLike | None) -> Array:
    """0 and the highest redshift are edges whether or not they are given."""
    inner = np.zeros(0) if given is None else np.atleast_1d(numbers("redshift_bins", given))
    if (
        inner.ndim > 1
        or len(inner) > MOST_REDSHIFT_BINS
        or not (np.diff(inner) > 0).all()
        or not (inner >= 0).all()
    ):
        raise InputError(
            f"redshift_bins must be at most {MOST_REDSHIFT_BINS} rising redshifts, such as [0.5, 1]"
        )
    return np.r_[0.0, inner[(inner > 0) & (inner < HIGHEST_REDSHIFT)], HIGHEST_REDSHIFT]


def tracer_parameters(bandpowers: Bandpowers, bins: int) -> tuple[dict[str, float], dict[str, Prior | float]]:
    """The fiducial values of the amplitudes and nuisance parameters, and the nuisances' default priors."""
    is_cmb = np.array([tracer.kind == "temperature" for tracer in bandpowers.tracers])
    with_cmb = is_cmb[bandpowers.pairs].any(1)
    fiducial: dict[str, float] = {}
    defaults: dict[str, Prior | float] = {}
    if with_cmb.any():
        fiducial = {"A": 1.0} | {f"A_{index}": 1.0 for index in range(bins) if bins > 1}
    for place, tracer in enumerate(bandpowers.tracers):
        involved, name = (bandpowers.pairs == place).any(1), tracer.name
        own = (bandpowers.pairs == place).all(1)
        if is_cmb[place] or not involved.any():
            continue
        if (involved & with_cmb).any() and bins == 1:
            fiducial[f"A_{name}"] = 1.0
        if tracer.nz is not None:
            stated = galaxy_mean(tracer.bias, tracer.nz) if tracer.bias else math.nan
            slope = galaxy_mean(tracer.magnification, tracer.nz) if tracer.magnification else 0.4
            fiducial[f"bias_{name}"] = stated if tracer.bias else 1.0
            fiducial |= {f"magnification_{name}": slope, f"shift_{name}": 0.0}
            defaults[f"bias_{name}"] = prior_of("bias", None) if (involved & ~with_cmb).any() else stated
            if tracer.bias and tracer.bias_prior:
                defaults[f"bias_{name}"] = prior_of(
                    "bias", Prior(mean=stated, error=tracer.bias_prior * stated)
                )
        if own.any():
            fiducial[f"noise_{name}"] = noise = tracer.noise or 0.0
            level = noise or abs(np.median(bandpowers.noise[own] / bandpowers.noise_shape[own]))
            if level:
                error = math.hypot(NOISE_DOUBT * level, tracer.noise_error or 0)
                defaults[f"noise_{name}"] = Prior(mean=noise, error=error)
            elif own.sum() > 1:
                defaults[f"noise_{name}"] = Prior()
    return fiducial, defaults


def unmarked_excess(bandpowers: Bandpowers, model: Array) -> Array:
    """The galaxies' first bands, up to the last that is both twice the best fit and three errors above it.

    Other groups' files do not mark such bands, and no cosmology changes a spectrum's shape so much.
    """
    is_galaxies = np.array([tracer.kind == "galaxies" for tracer in bandpowers.tracers])
    ell, above = bandpowers.ell, bandpowers.values - model
    high = (above > np.maximum(3 * bandpowers.errors, np.abs(model))) & (ell < _SYSTEMATICS_BELOW)
    excess = np.zeros(len(ell), bool)
    for rows in bandpowers.spectra.values():
        if is_galaxies[bandpowers.pairs[rows[0]]].all() and high[rows].any():
            excess[rows] = ell[rows] <= ell[rows][high[rows]].max()
    return excess
