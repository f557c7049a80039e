"""The exact cut-sky amplitude: inverse-covariance weighting of the observed pixels, with no inpainting."""

from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes
from isw.detection.results import Outcome
from isw.detection.workspace import Workspace
from isw.harmonics.modes import lmax_of, with_lmax
from isw.stats.pvalues import gaussian_significance


class ExactFilters(NamedTuple):
    """One row per template t. With u = C_TT⁻¹ t, the amplitude is λ = u·y / u·t = `weights` · A M̃ y.

    `error` is √(uᵀ C_TT u) / u·t with the whole spectrum, so z is N(0, 1) however well u was solved for.
    """

    weights: Modes
    on_full_sky: Modes
    error: Array

    def outcomes(self, data: Modes) -> list[Outcome]:
        """Each filter on the masked harmonics of one CMB map."""
        return [
            exact_outcome(value, error) for value, error in zip(self.weights @ data, self.error, strict=True)
        ]


def exact_filters(workspace: Workspace, templates: Modes) -> ExactFilters:
    weights = workspace.weighting.solve(templates[:, None])[:, 0]
    on_full_sky = workspace.on_full_sky(weights)
    information = np.vecdot(with_lmax(on_full_sky, lmax_of(templates)), templates)[:, None]
    if not (information > 0).all():
        raise InputError(
            "the theory predicts no ISW signal in these maps and multipoles; check gt and the masks"
        )
    on_full_sky /= information
    error = np.sqrt(workspace.covariance(on_full_sky, on_full_sky))
    return ExactFilters(weights / information, on_full_sky, error)


def exact_outcome(value: float, error: float) -> Outcome:
    return Outcome.of(value, error, gaussian_significance(value / error))
