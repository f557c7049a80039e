"""What a detection assumed, in sentences, and what that and its excess power do to the amplitude."""

from dataclasses import replace

import numpy as np

from isw._base.types import Spectrum
from isw.detection.exact import signal_shares
from isw.detection.results import Sensitivity
from isw.detection.workspace import Workspace
from isw.harmonics.bands import Band
from isw.sky.observed import ObservedSky
from isw.theory.curves import HIGHEST_REDSHIFT, Curve
from isw.theory.predictions import joint_spectra
from isw.theory.tracers import Galaxies
from isw.tracers.model import TracerSet

CONSTANT_BIAS, NO_MAGNIFICATION = "a constant bias", "no magnification"
NO_THEORY = "No theory was given, so the null skies have the CMB map's own mask-corrected power."


def stated_assumptions(
    workspace: Workspace, cmb: ObservedSky, seen: TracerSet, band: Band, frame: str
) -> tuple[str, ...]:
    said = [_geometry("the CMB map", cmb), *cmb.notes]
    for tracer in seen.tracers:
        said += [_geometry(str(tracer.name), tracer.sky), *seen.named(tracer, tracer.sky.notes)]
    for name, sky in [("the CMB map", cmb), *((tracer.name, tracer.sky) for tracer in seen.tracers)]:
        if sky.frame != frame:
            said.append(f"The harmonics of {name} were rotated to the {frame} frame.")
    templates = {"the CMB map": cmb.template_names} | {
        str(each.name): each.sky.template_names for each in seen.tracers
    }
    shared = [name for name in cmb.template_names if all(name in names for names in templates.values())]
    removed = ", ".join(["the monopole", *shared])
    said += seen.model.notes if seen.model else [NO_THEORY]
    said.append(f"Projected out of every map: {removed} and the dipole.")
    for name, names in templates.items():
        if own := [each for each in names if each not in shared]:
            said.append(f"Also projected out of {name}: {', '.join(own)}.")
    said += [
        f"{tracer.name} is used only for l = {tracer.lmin or band.lmin} to {tracer.lmax or band.lmax}."
        for tracer in seen.tracers
        if tracer.lmin or tracer.lmax
    ]
    said.append(_null(workspace))
    return tuple(dict.fromkeys(said))


def signal_to_noise_lost(workspace: Workspace, seen: TracerSet, band: Band) -> float:
    if seen.model is None or not seen.model.excess.any():
        return 0.0
    clean = replace(seen.reconstruction, power=seen.model.power - seen.model.excess)
    with_it, without = (
        signal_shares(workspace, each)[:, band.lmin : band.lmax + 1].sum()
        for each in (seen.reconstruction, clean)
    )
    return float(1 - np.sqrt(with_it / without))


def unstated_effects(seen: TracerSet) -> dict[tuple[int, str], Spectrum]:
    """For each tracer and what was not stated of it, the relative change that this could make to its gt.

    A bias may rise as 1 / D(z), and number counts may have a slope s of 0.2 where 0.4 would cancel
    magnification. The clustering that the map shows is held fixed.
    """
    if seen.model is None or seen.theory is None or seen.by_bias is None:
        return {}
    cosmology, effects = seen.theory.options["cosmology"], {}
    early = cosmology.z < HIGHEST_REDSHIFT + 1
    for index, (tracer, fit) in enumerate(zip(seen.tracers, seen.model.fits, strict=True)):
        if not isinstance(source := tracer.source, Galaxies) or not isinstance(source.bias, Curve):
            continue
        values = (
            np.full_like(source.bias.values, fit.bias)
            if fit.bias and tracer.bias is None
            else source.bias.values
        )
        base, others = replace(source, bias=Curve(source.bias.z, values), rsd=False), {}
        if not np.ptp(values):
            others[CONSTANT_BIAS] = replace(
                base, bias=Curve(cosmology.z[early], values[0] / cosmology.growth[early])
            )
        if source.magnification is None:
            others[NO_MAGNIFICATION] = replace(base, magnification=0.2)
        if not others:
            continue
        spectra = joint_spectra(
            [base, *others.values()], lmax=seen.lmax, cosmology=cosmology, physics="paper", limber=True
        )
        gg, gt = spectra.gg_diagonal[:, -1], spectra.gt_matrix
        for row, name in enumerate(others, 1):
            refit = np.sqrt(gg[0] / gg[row]) if tracer.bias_freedom or name == CONSTANT_BIAS else 1
            effects[index, name] = np.divide(refit * gt[row] - gt[0], gt[0], out=0 * gt[0], where=gt[0] != 0)
    return effects


def relative_shifts(
    workspace: Workspace, seen: TracerSet, band: Band, effects: dict[tuple[int, str], Spectrum]
) -> list[Sensitivity]:
    """The share of itself by which λ would move under each of `unstated_effects`."""
    if not effects:
        return []
    ell = slice(band.lmin, band.lmax + 1)
    shares = signal_shares(workspace, seen.reconstruction)[:, ell]
    changes = {key: float(shares[key[0]] @ change[ell] / shares.sum()) for key, change in effects.items()}
    return [
        Sensitivity(str(seen.tracers[index].name), name, 1 / max(1 + change, 0.1) - 1)
        for (index, name), change in changes.items()
    ]


def _geometry(name: str, sky: ObservedSky) -> str:
    window = "the pixel window" if sky.pixel_window else "no pixel window"
    subject = name.replace("the", "The", 1) if name.startswith("the ") else name
    place = f"nside {sky.nside}, {sky.frame}, {sky.sky_fraction:.1%} of the sky"
    return f"{subject}: {place}, {sky.beam_in_words} and {window}."


def _null(workspace: Workspace) -> str:
    methods = workspace.methods
    if workspace.analytic:
        return "The CMB is Gaussian. Its map has no gaps, so the null distributions are known in closed form."
    if not methods.simulations:
        return "The CMB is Gaussian, so the exact amplitude's null distribution is known in closed form."
    source = "of your own simulations" if workspace.own_skies else "Gaussian null skies"
    sharpened = " A linear statistic that follows each test closely makes them more precise."
    return (
        f"The p-values come from {methods.simulations:,} {source}, through the data's mask and inpainting "
        f"({methods.threshold} threshold, l <= {workspace.lmax}), with the tracers held fixed."
        f"{sharpened if methods.controlled else ''}"
    )
