"""Correlated CMB and galaxy maps (Dupé et al. 2011, Section 5)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from isw._base.arguments import one_of, real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_MOCK_NSIDE, check_memory
from isw._base.streams import root_seed, stream
from isw._base.types import Array, Mask, Modes, Seed, Spectrum
from isw._base.workers import run_all, serial_blas, worker_count
from isw.harmonics.modes import gaussian_modes, mode_count, per_mode, with_length
from isw.harmonics.transforms import pixel_area, synthesise
from isw.harmonics.windows import LATTICE_PER_NSIDE, aliased_power, pixel_window
from isw.mocks.fields import FIELDS, Unchanged, underlying_gaussian
from isw.mocks.survey import SurveyLike, as_surveys
from isw.theory.predictions import joint_spectra
from isw.theory.spectra import Spectra, covariance_root, first_impossible, predicted_weights, with_cmb
from isw.theory.tracers import CmbLensing, Source

BAND_PER_NSIDE = 4
"""Modes are drawn this far. What finer scales would alias into them is added to their power."""

_MATTER, _PRIMORDIAL, _UNRELATED, _UNTRACED, _NOISE, _EXCESS = range(6)


@dataclass(frozen=True, eq=False, repr=False)
class MockSky:
    """Full-sky RING maps in the Galactic frame, as pixel averages with no beam. The masks are not applied.

    For a list of surveys, `galaxies`, `galaxies_mask` and `shot_noise` have one row for each.
    """

    cmb: Array
    """In µK, with the ISW effect."""
    cmb_without_isw: Array
    """The same sky, with the part that the tracers predict drawn afresh: same spectrum, no correlation."""
    galaxies: Array
    """Counts."""
    convergence: Array | None
    """CMB lensing with its noise, if it was asked for. It is the last tracer of `spectra`."""
    cmb_mask: Mask
    galaxies_mask: Mask | Array
    """With holes, each kept pixel's covered share."""
    spectra: Spectra
    shot_noise: Any
    seed: int
    depth: Array | None = field(default=None, kw_only=True)
    """The relative number density that an uneven depth gives, if any survey has one."""
    _draw_isw: Callable[[], Array] = field(kw_only=True)

    @cached_property
    def isw(self) -> Array:
        """The true late ISW field within `cmb`, in µK, including what the tracers do not see."""
        return self._draw_isw()


class Simulator:
    """Prepared once for a survey and a resolution; `draw` then makes each sky.

    Parameters
    ----------
    survey
        ``"2mass"``, ``"euclid"``, a `Survey`, or a list of them as several tracers with the first's CMB mask.
    nside
        The maps' resolution. They are pixel averages of a sky with power to l = 6 nside.
    field
        ``"gaussian"`` or ``"lognormal"``: the density from which galaxies are drawn by Poisson sampling.
        A Gaussian density is cut off at zero. Both have the survey's spectra.
    lensing_noise
        Add the CMB lensing convergence as a tracer, with white noise of this C_l.
    spectra
        Spectra to use in place of the survey's theory, taken as zero beyond their ends.

    Examples
    --------
    >>> import isw
    >>> simulator = isw.Simulator("euclid", 8)
    >>> [simulator.draw(seed).cmb.shape for seed in range(2)]
    [(768,), (768,)]
    """

    def __init__(
        self,
        survey: SurveyLike,
        nside: int,
        *,
        field: str = "gaussian",
        lensing_noise: float | None = None,
        spectra: Spectra | None = None,
    ) -> None:
        self.surveys = as_surveys(survey)
        self.nside = whole_number("nside", nside, least=1, most=MAX_MOCK_NSIDE)
        needed = (90 + 40 * len(self.surveys)) * 12 * self.nside**2
        check_memory(needed, f"a mock sky at nside={self.nside}", "lower nside, or give fewer surveys")
        self.field = one_of("field", field, FIELDS)
        self.lensing_noise = (
            None if lensing_noise is None else real_number("lensing_noise", lensing_noise, least=0)
        )
        self._rows = slice(None) if isinstance(survey, list | tuple) else 0

        lensing = [] if lensing_noise is None else [CmbLensing()]
        tracers: list[Source] = [*(item.tracer for item in self.surveys), *lensing]
        lmax = BAND_PER_NSIDE * self.nside
        if spectra is None:
            reach = LATTICE_PER_NSIDE * self.nside
            first = self.surveys[0]
            spectra = joint_spectra(tracers, lmax=reach, cosmology=first.cosmology, physics=first.physics)
        elif not isinstance(spectra, Spectra) or spectra.tracers != len(tracers):
            raise InputError(
                f"spectra={spectra!r} does not fit; give isw.Spectra for {len(tracers)} tracer(s)"
            )
        self.spectra = spectra.tracer(0) if self._rows == 0 and not lensing else spectra
        self.shot_noise = np.array([item.shot_noise for item in self.surveys])[self._rows]
        masks = [item.masks(self.nside) for item in self.surveys]
        self.cmb_mask = masks[0][0]
        imprints = [item.faults.imprint(self.nside) for item in self.surveys]
        self._selection = [math.prod(imprint) for imprint in imprints]
        self.covered = self._stacked([imprint.covered for imprint in imprints])
        self.depth = self._stacked([imprint.depth for imprint in imprints])
        self.galaxies_mask = np.array([galaxies for _, galaxies in masks])[self._rows]
        if self.covered is not None:
            self.galaxies_mask = self.galaxies_mask * self.covered

        window = pixel_window(self.nside, lmax) ** 2

        def seen(spectrum: Array) -> Array:
            return with_length(spectrum, lmax + 1) * window + aliased_power(spectrum, self.nside, lmax)

        self._excess = [
            np.trim_zeros(item.faults.excess(with_length(own, lmax + 1) * window), "b")
            for item, own in zip(self.surveys, spectra.gg_diagonal, strict=False)
        ]
        kinds = [FIELDS[field]] * len(self.surveys) + [Unchanged] * len(lensing)
        gg, self._transforms = underlying_gaussian(seen(spectra.gg_matrix), kinds)
        slopes = [transform.mean_derivatives()[:1] for transform in self._transforms]
        gt, gt_late = seen(spectra.gt_matrix) / slopes, seen(spectra.gt_late_matrix) / slopes
        gt[:, :2] = gt_late[:, :2] = 0
        self._mixing, self._prediction = _factorised(gg, gt, seen(spectra.tt), field)
        self._traced = np.sum(self._prediction**2, axis=0)
        self._rest = np.maximum(seen(spectra.tt) - self._traced, 0)
        self._late_prediction = predicted_weights(np.moveaxis(gg, -1, 0), gt_late.T).T
        traced_late = np.sum(self._late_prediction**2, axis=0)
        late = traced_late if spectra.isw is None else seen(spectra.isw)
        self._untraced = np.clip(late - traced_late, 0, self._rest)

    def draw(self, rng: Seed = None, *, workers: int | None = None) -> MockSky:
        """One sky. It depends on `rng` alone, not on `workers`."""
        seed, threads = root_seed(rng), worker_count(workers)
        count, _, length = self._mixing.shape
        matter = stream(seed, _MATTER).standard_normal((count, mode_count(length - 1)))
        traced = _mixed(self._prediction, matter)
        rest = gaussian_modes(self._rest, stream(seed, _PRIMORDIAL))
        unrelated = gaussian_modes(self._traced, stream(seed, _UNRELATED))
        modes = np.stack([rest + traced, rest + unrelated, *(_mixed(row, matter) for row in self._mixing)])
        cmb, cmb_without_isw, *fields = synthesise(modes, self.nside, threads)
        observed = run_all(lambda index: self._observe(index, fields[index], seed), range(count), threads)
        return MockSky(
            cmb,
            cmb_without_isw,
            np.array(observed[: len(self.surveys)])[self._rows],
            None if self.lensing_noise is None else observed[-1],
            self.cmb_mask,
            self.galaxies_mask,
            self.spectra,
            self.shot_noise,
            seed,
            depth=self.depth,
            _draw_isw=partial(self._late_isw, matter, rest, seed, threads),
        )

    def _stacked(self, factors: list[Array | float]) -> Array | None:
        return np.array(np.broadcast_arrays(*factors))[self._rows] if any(map(np.ndim, factors)) else None

    def _observe(self, index: int, gaussian: Array, seed: int) -> Array:
        rng, area = stream(seed, _NOISE, index), pixel_area(self.nside)
        values = self._transforms[index](gaussian)
        if index < len(self.surveys):
            if self._excess[index].size:
                excess = gaussian_modes(self._excess[index], stream(seed, _EXCESS, index))
                values = np.maximum(values + synthesise(excess, self.nside, 1), 0)
            return rng.poisson(values * (self._selection[index] * area / self.surveys[index].shot_noise))
        return rng.normal(values, np.sqrt((self.lensing_noise or 0) / area))

    def _late_isw(self, matter: Array, rest: Modes, seed: int, threads: int) -> Array:
        """The untraced ISW is part of `rest`, so it can be drawn later from its distribution given that."""
        share = np.divide(self._untraced, self._rest, out=np.zeros_like(self._rest), where=self._rest > 0)
        scatter = gaussian_modes(self._untraced * (1 - share), stream(seed, _UNTRACED))
        traced = _mixed(self._late_prediction, matter)
        return synthesise(traced + per_mode(share) * rest + scatter, self.nside, threads)


@serial_blas()
def simulate(
    survey: SurveyLike = "euclid",
    nside: int = 64,
    *,
    field: str = "gaussian",
    lensing_noise: float | None = None,
    spectra: Spectra | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> MockSky:
    """One simulated sky. `Simulator` is the faster way to draw many.

    Parameters
    ----------
    survey, nside, field, lensing_noise, spectra
        As for `Simulator`.
    rng
        A seed or generator. The sky depends on it alone.
    workers
        Threads.

    Returns
    -------
    MockSky
        The maps, with the masks, spectra and noise that `detect` needs.

    Examples
    --------
    >>> import isw
    >>> isw.simulate("2mass", 8, rng=0).galaxies.shape
    (768,)
    """
    simulator = Simulator(survey, nside, field=field, lensing_noise=lensing_noise, spectra=spectra)
    return simulator.draw(rng, workers=workers)


def _mixed(weights: Array, normals: Array) -> Modes:
    return np.einsum("im,im->m", per_mode(weights), normals)


def _factorised(gg: Array, gt: Array, tt: Spectrum, field: str) -> tuple[Array, Array]:
    """Weights of unit normals that give the tracers (n, n, L) and the CMB that they predict (n, L)."""
    gg, gt = np.moveaxis(gg, -1, 0), gt.T
    if (ell := first_impossible(with_cmb(gg, gt, tt))) is not None:
        raise InputError(
            f"a {field} density cannot have these spectra at l={ell}: the Gaussian field beneath it "
            "would need negative power there; lower the bias or nside, or use the other kind of field"
        )
    return np.moveaxis(covariance_root(gg), 0, -1), predicted_weights(gg, gt).T
