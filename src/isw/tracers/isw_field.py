"""The minimum-variance ISW field of one or more tracers, with its uncertainty."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from isw._base.arguments import whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_FIELD_DRAWS, MAX_NSIDE, check_memory
from isw._base.results import Result
from isw._base.streams import root_seed
from isw._base.types import Array, Modes, Seed, Spectrum
from isw._base.workers import serial_blas, worker_count
from isw.harmonics.bands import bands_of
from isw.harmonics.modes import lmax_of, multiplicity, per_mode, with_length
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import pixel_window
from isw.sky.frames import frame_name
from isw.sky.inputs import MapLike
from isw.sky.templates import TemplatesLike, shared_templates
from isw.theory.cosmology import CosmologyLike
from isw.theory.curves import CurveLike
from isw.theory.spectra import Spectra
from isw.tracers.model import fit_tracers
from isw.tracers.tracer import TracersLike, observe_tracers, theory_of, tracers_of


@dataclass(frozen=True, eq=False)
class IswField(Result):
    """What the tracers say about the ISW field, in µK.

    Attributes
    ----------
    modes : ndarray
        Its expectation given the observed pixels, in real modes with no beam or pixel window.
    draws : ndarray, shape (draws, modes)
        Fields that the tracers might predict if they had no gaps. They scatter about `modes`.
    traced : ndarray
        The spectrum of that full-sky prediction. A CMB map less the prediction has C_TT less this.
    untraced : ndarray
        The spectrum of the rest of the late ISW effect. It is zero if the theory does not give the whole.
    doubts : tuple of str
        Checks of the tracers that failed.
    """

    kind: ClassVar[str] = "isw_field"

    modes: Modes = field(repr=False)
    draws: Modes = field(repr=False)
    traced: Spectrum = field(repr=False)
    untraced: Spectrum = field(repr=False)
    nside: int
    frame: str
    seed: int
    assumptions: tuple[str, ...]
    doubts: tuple[str, ...] = ()

    @cached_property
    def map(self) -> Array:
        """The minimum-variance map, as RING pixel averages."""
        return self._on_pixels(self.modes)

    @cached_property
    def error_map(self) -> Array:
        """The rms difference from the true field over the same multipoles."""
        lmax = lmax_of(self.modes)
        everywhere = multiplicity(lmax) @ (self.untraced * pixel_window(self.nside, lmax) ** 2) / (4 * np.pi)
        from_gaps = sum(self._on_pixels(draw - self.modes) ** 2 for draw in self.draws) / len(self.draws)
        return np.sqrt(everywhere + from_gaps)

    def _on_pixels(self, modes: Modes) -> Array:
        window = per_mode(pixel_window(self.nside, lmax_of(modes)))
        return synthesise(modes * window, self.nside, worker_count())


@serial_blas()
def reconstruct_isw(
    galaxies: TracersLike,
    spectra: Spectra | None = None,
    *,
    nz: CurveLike | None = None,
    bias: float | CurveLike | None = None,
    fit_bias: bool = False,
    bias_prior: float | None = None,
    galaxies_mask: MapLike | None = None,
    shot_noise: float | Spectrum | None = None,
    templates: TemplatesLike = (),
    lmax: int | None = None,
    nside: int | None = None,
    frame: str = "galactic",
    draws: int = 128,
    cosmology: CosmologyLike = "planck18",
    physics: str = "full",
    limber: bool = False,
    mask_threshold: float = 0.9,
    check: bool = True,
    rng: Seed = None,
    workers: int | None = None,
) -> IswField:
    """The ISW field C_Tg C_gg⁻¹ g of masked tracers: Eq 20 of Dupé et al. (2011) on a cut sky.

    Parameters
    ----------
    galaxies : map, Tracer or list of Tracer
    spectra, nz, bias, fit_bias, bias_prior, galaxies_mask, shot_noise, templates, lmax : optional
        As in `detect`.
    cosmology, physics, limber, mask_threshold, check, rng, workers : optional
        As in `detect`.
    nside : int, optional
        The result's. By default it is the coarsest tracer's.
    frame : str
        The result's.
    draws : int
        Simulated sets of tracers, on which the uncertainty from the gaps is measured.

    Returns
    -------
    IswField
        The field's `map` and its `error_map`, in µK.

    Examples
    --------
    >>> import isw
    >>> sky = isw.simulate("euclid", 8, rng=1)
    >>> field = isw.reconstruct_isw(sky.galaxies, sky.spectra, galaxies_mask=sky.galaxies_mask, rng=1)
    >>> field.map.shape
    (768,)
    """
    seed, threads = root_seed(rng), worker_count(workers)
    count = whole_number("draws", draws, least=1, most=MAX_FIELD_DRAWS)
    tracers = tracers_of(
        galaxies,
        spectra,
        mask=galaxies_mask,
        nz=nz,
        bias=bias,
        fit_bias=fit_bias,
        bias_prior=bias_prior,
        shot_noise=shot_noise,
    )
    theory = theory_of(tracers, spectra, cosmology, limber, physics=physics)
    if theory is None:
        raise InputError("the ISW field needs a theory; give spectra or nz= (--nz)")
    tracers = observe_tracers(
        tracers, shared_templates(templates), mask_threshold=mask_threshold, check=check
    )
    coarsest = min(tracer.sky.nside for tracer in tracers)
    nside = coarsest if nside is None else whole_number("nside", nside, least=1, most=MAX_NSIDE)
    (band,), frame = bands_of([(2, lmax)], min(coarsest, nside)), frame_name(frame)
    needed = 2000 * len(tracers) * (band.lmax + 1) ** 2
    check_memory(needed, f"the ISW field up to lmax={band.lmax}", "lower lmax, or give fewer tracers")
    seen = fit_tracers(tracers, theory, band, frame, threads)

    assert seen.model is not None
    reconstruction, whole = seen.reconstruction, seen.model.spectra.isw
    modes, traced = (
        reconstruction.from_cut_sky(seen.data[None], late=True)[0],
        reconstruction.traced(late=True),
    )
    untraced = 0 * traced if whole is None else np.maximum(with_length(whole, len(traced)) - traced, 0)
    untraced[:2] = 0
    scatter = reconstruction.gap_errors(count, seed)
    return IswField(modes, modes + scatter, traced, untraced, nside, frame, seed, seen.notes, seen.doubts)
