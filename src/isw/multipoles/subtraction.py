"""Taking the ISW field that galaxies predict out of the low multipoles."""

from dataclasses import replace
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Modes, Spectrum
from isw.harmonics.modes import lmax_of, with_length, with_lmax
from isw.harmonics.transforms import rotate
from isw.multipoles.likelihood import mode_positions
from isw.multipoles.posterior import Posterior
from isw.sky.frames import frame_rotation
from isw.tracers.isw_field import IswField

SUBTRACTED = ", ISW subtracted"
"""What is added to a treatment's name."""


def subtract_isw(posterior: Posterior, field: IswField) -> Posterior:
    """The posterior of the low multipoles without the ISW field that the tracers predict.

    The field's mean is taken from the modes, and its uncertainty is added to theirs. The isotropic skies
    lose the power that the tracers account for, so what is left is compared with a smaller spectrum.

    Parameters
    ----------
    posterior : Posterior
        From `multipole_posterior`.
    field : IswField
        From `reconstruct_isw`.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> field = isw.reconstruct_isw(sky.galaxies, sky.spectra, shot_noise=sky.shot_noise, draws=8, rng=1)
    >>> before = isw.multipole_posterior(sky.cmb, sky.cmb_mask, cl=sky.spectra.tt)
    >>> bool(isw.subtract_isw(before, field).cl[2] < before.cl[2])
    True
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"posterior is {type(posterior).__name__}; give one result of multipole_posterior")
    if posterior.isw_subtracted:
        raise InputError("posterior has had an ISW field subtracted; reconstruct one from all the tracers")
    mean, errors = galactic_field(field, max(posterior.ells), "field")
    fitted = mode_positions(posterior.ells)
    errors = with_length(errors[:, fitted], posterior.location.size)
    return replace(
        posterior,
        location=posterior.location - with_length(mean[fitted], posterior.location.size),
        scale=posterior.scale + errors.T @ errors / len(errors),
        cl=reduced_spectrum(posterior.cl, field),
        isw_subtracted=True,
        notes=(*posterior.notes, *subtraction_notes(posterior.cl, field)),
        doubts=(*posterior.doubts, *field.doubts),
    )


def galactic_field(field: Any, lmax: int, name: str) -> tuple[Modes, Modes]:
    """The field's mean up to `lmax`, and in rows its possible errors."""
    if not isinstance(field, IswField):
        raise InputError(f"{name} is {type(field).__name__}; give the result of reconstruct_isw")
    modes = with_lmax(np.vstack([field.modes, field.draws - field.modes]), lmax)
    if field.frame != "galactic":
        modes = rotate(modes, frame_rotation(field.frame, "galactic"))
    return modes[0], modes[1:]


def reduced_spectrum(cl: Spectrum, field: IswField) -> Spectrum:
    traced = with_length(field.traced, len(cl))
    if (excess := np.flatnonzero((traced >= cl) & (traced > 0))).size:
        raise InputError(
            f"the ISW field has more power at l = {excess[0]} than the whole CMB; "
            "give both the same theory, and check the bias and n(z)"
        )
    return cl - traced


def subtraction_notes(cl: Spectrum, field: IswField) -> list[str]:
    return [
        f"The ISW field was subtracted up to l = {lmax_of(field.modes)}, with the uncertainty from the "
        f"tracers' gaps. The isotropic skies lose its power: {field.traced[2] / cl[2]:.2%} of the "
        "quadrupole's.",
        *field.assumptions,
    ]
