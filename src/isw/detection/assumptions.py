"""What a detection assumed, in sentences."""

from typing import Any

from isw.sky.observed import ObservedSky
from isw.tracers.model import TracerSet

NO_THEORY = "No theory was given, so the null skies have the CMB map's own mask-corrected power."


def stated_assumptions(settings: dict[str, Any], cmb: ObservedSky, seen: TracerSet) -> tuple[str, ...]:
    said = [_geometry("the CMB map", cmb), *cmb.notes]
    for tracer in seen.tracers:
        prefix = f"{tracer.name}: " if len(seen.tracers) > 1 else ""
        said += [_geometry(str(tracer.name), tracer.sky), *(prefix + note for note in tracer.sky.notes)]
    for name, sky in [("the CMB map", cmb), *((tracer.name, tracer.sky) for tracer in seen.tracers)]:
        if sky.frame != settings["frame"]:
            said.append(f"The harmonics of {name} were rotated to the {settings['frame']} frame.")
    removed = ", ".join(["the monopole", *settings["templates"]])
    said += seen.model.notes if seen.model else [NO_THEORY]
    said += [f"Projected out of every map: {removed} and the dipole.", _null(settings)]
    return tuple(dict.fromkeys(said))


def _geometry(name: str, sky: ObservedSky) -> str:
    window = "the pixel window" if sky.pixel_window else "no pixel window"
    subject = name.replace("the", "The", 1) if name.startswith("the ") else name
    place = f"nside {sky.nside}, {sky.frame}, {sky.sky_fraction:.1%} of the sky"
    return f"{subject}: {place}, {sky.beam_in_words} and {window}."


def _null(settings: dict[str, Any]) -> str:
    count, inpainting = settings["simulations"], settings["inpainting"]
    if not count:
        return "The CMB is Gaussian. Its map has no gaps, so the null distributions are known in closed form."
    source = "of your own simulations" if settings["own_simulations"] else "Gaussian null skies"
    return (
        f"The p-values come from {count:,} {source}, through the data's mask and inpainting "
        f"({inpainting['threshold']} threshold, l <= {inpainting['lmax']}), with the tracers held fixed."
    )
