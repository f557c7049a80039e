"""The linear estimator of the low multipoles and its covariance (Slosar & Seljak 2004, Eq 1 to 5).

Eq 4 takes every pixel to be whole and round. Its matrix, with extra variance where a pixel is neither, gives
the estimator's weights. The covariance then comes from those weights' own harmonics on the working grid,
so it is right even where the matrix is only approximate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from isw._base.errors import InputError
from isw._base.progress import task
from isw._base.streams import stream
from isw._base.types import Array, Spectrum
from isw._base.workers import slices
from isw.harmonics.covariance import pixel_covariance
from isw.harmonics.modes import gaussian_modes, mode_count, per_mode
from isw.harmonics.transforms import analyse, nside_of, pixel_area, synthesise
from isw.harmonics.windows import pixel_window
from isw.multipoles.coarse import Coarsening
from isw.sky.templates import Template

SHAPE_SKIES = 24
PANEL = 256
INDEPENDENT = 1e-5
"""The least part of a column that the columns before it must leave unexplained."""


@dataclass(frozen=True, eq=False)
class Background:
    """What obscures the fitted multipoles.

    `cl` is the rest of the CMB, and `window` its beam and pixel window on the working grid. `noise_sums` is
    the summed noise variance in each working pixel, and `floor` a further variance in each coarse one.
    """

    cl: Spectrum
    window: Spectrum
    noise_sums: Array
    floor: float


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Of the modes and then the amplitudes: one row of `locations`, and one `misfit`, for each map."""

    locations: Array
    scale: Array
    misfits: Array


def fit_multipoles(
    coarsening: Coarsening,
    background: Background,
    ells: Sequence[int],
    templates: Sequence[Template],
    columns: Array,
    data: Array,
    workers: int,
) -> LinearFit:
    """`columns` holds the coarse monopole, three dipoles and `templates` in rows, and `data` the maps."""
    harmonics = [coarsening.of_modes(mode) for mode in _fitted_modes(background.window, ells)]
    design = np.vstack([columns[:4], *harmonics, columns[4:]]).T
    pixels, size = design.shape
    prior_weight, prior_mean = np.zeros((2, size))
    for column, template in enumerate(templates, size - len(templates)):
        prior_weight[column], prior_mean[column] = template.variance**-0.5, template.amplitude

    # A Gaussian prior on an amplitude is one more datum, and equals adding λ L Lᵀ to the covariance (Eq 5).
    factor = _cholesky(_model_covariance(coarsening, background, workers))
    whitened = np.vstack(
        [solve_triangular(factor, design, lower=True, check_finite=False), np.diag(prior_weight)]
    )
    basis, triangle = np.linalg.qr(whitened)
    _check_independent(abs(np.diag(triangle)) > INDEPENDENT * np.linalg.norm(whitened, axis=0), templates)
    estimator = solve_triangular(triangle, basis.T)[4:]

    prior_data = np.tile((prior_weight * prior_mean)[:, None], len(data))
    white_data = np.vstack([solve_triangular(factor, data.T, lower=True, check_finite=False), prior_data])
    residuals = white_data - basis @ (basis.T @ white_data)
    misfits = (residuals**2).sum(axis=0) / (pixels + np.count_nonzero(prior_weight) - size)

    weights = solve_triangular(factor, estimator[:, :pixels].T, lower=True, trans="T", check_finite=False).T
    spread = np.array([coarsening.adjoint(row) for row in weights])
    scale = _error_covariance(spread, coarsening.counts, background, workers)
    scale += background.floor * _gram(weights) + _gram(estimator[:, pixels:])
    return LinearFit((estimator @ white_data).T, scale, misfits)


def fit_whole_sky(
    coarse_fit: LinearFit,
    offsets: Array,
    data: Array,
    background: Background,
    ells: Sequence[int],
    nside: int,
    workers: int,
) -> LinearFit:
    """With nothing masked and no template, plain least squares on the working grid is more exact.

    `offsets` and `data` are rows of working sums: of the monopole and three dipoles, and of the maps.
    """
    counts = offsets[0]
    harmonics = synthesise(_fitted_modes(background.window, ells), nside_of(counts), workers) * counts
    design = np.vstack([offsets, harmonics])
    spread = np.linalg.solve(_gram(design), design)[4:]
    scale = _error_covariance(spread, counts, background, workers)
    scale += background.floor * pixel_area(nside) * np.eye(len(scale))
    return LinearFit(data @ spread.T, scale, coarse_fit.misfits)


def _fitted_modes(window: Spectrum, ells: Sequence[int]) -> Array:
    """Eq 2: one row for each fitted mode, as the beam and pixels show it."""
    return np.diag(per_mode(window[: max(ells) + 1]))[mode_positions(ells)]


def mode_positions(ells: Sequence[int]) -> Array:
    """Where the fitted modes lie among all of them."""
    return np.concatenate([np.arange(ell**2, mode_count(ell)) for ell in ells])


def _model_covariance(coarsening: Coarsening, background: Background, workers: int) -> Array:
    """Eq 3 and 4 on the kept coarse pixels."""
    lmax = background.cl.size - 1
    power = background.cl * background.window**2
    widening = pixel_window(coarsening.nside, lmax) / pixel_window(coarsening.working_nside, lmax)
    widening *= coarsening.beam(lmax)
    covariance = pixel_covariance(power * widening**2, coarsening.nside, coarsening.kept, workers=workers)
    extra = coarsening.noise_variance(background.noise_sums) + _shape_variance(coarsening, power, widening)
    covariance[np.diag_indices_from(covariance)] += extra + background.floor
    return covariance


def _shape_variance(coarsening: Coarsening, power: Spectrum, widening: Spectrum) -> Array:
    """How far each coarse pixel strays from a whole, round one, on a fixed set of simulated skies."""
    lmax = min(power.size, 3 * coarsening.working_nside) - 1
    widened, squares = per_mode(widening[: lmax + 1]), np.zeros(np.count_nonzero(coarsening.kept))
    for index in range(SHAPE_SKIES):
        modes = gaussian_modes(power[: lmax + 1], stream(0, index))
        ideal = synthesise(modes * widened, coarsening.nside)[coarsening.kept]
        squares += (coarsening.of_modes(modes) - ideal) ** 2
    return squares / SHAPE_SKIES


def _cholesky(matrix: Array) -> Array:
    """Put the factor in the lower triangle, panel by panel so that a large one can be interrupted."""
    panels = slices(len(matrix), PANEL)
    with task("Factorising", len(panels)) as advance:
        for panel in panels:
            done, below = slice(panel.start), slice(panel.stop, None)
            matrix[panel.start :, panel] -= matrix[panel.start :, done] @ matrix[panel, done].T
            try:
                corner = matrix[panel, panel] = np.linalg.cholesky(matrix[panel, panel])
            except np.linalg.LinAlgError:
                raise InputError(
                    "the pixel covariance is not positive definite: cl and the beam leave too little power "
                    "on the scale of a pixel. Give a longer spectrum, or a larger noise_floor (--noise-floor)"
                ) from None
            matrix[below, panel] = matrix[below, panel] @ np.linalg.inv(corner).T
            advance(1)
    return matrix


def _check_independent(independent: Array, templates: Sequence[Template]) -> None:
    if independent.all():
        return
    position = int(independent.argmin()) - (independent.size - len(templates))
    if position < 0:
        raise InputError(
            "mask leaves too little sky to tell these multipoles apart; use fewer ells or more sky"
        )
    raise InputError(
        f"templates are linearly dependent: on the observed sky, {templates[position].name} is a sum of "
        "earlier templates, a monopole, a dipole and the fitted multipoles. "
        "Leave it out, or give it a finite variance"
    )


def _error_covariance(spread: Array, counts: Array, background: Background, workers: int) -> Array:
    """The covariance of ``spread @ sums``, for working sums of the rest of the CMB and the noise."""
    deviation = per_mode(np.sqrt(background.cl) * background.window) / pixel_area(nside_of(counts))
    responses = np.empty((len(spread), deviation.size))
    with task("Errors", len(spread)) as advance:
        for row, response in zip(spread, responses, strict=True):
            response[:] = analyse(row * counts, background.cl.size - 1, workers) * deviation
            advance(1)
    return _gram(responses) + _gram(spread * np.sqrt(background.noise_sums))


def _gram(rows: Array) -> Array:
    return rows @ rows.T
