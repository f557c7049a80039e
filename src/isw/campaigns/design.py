"""Everything that a sky's rows depend on, in a form that can be sent to workers and compared on resuming."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import MAX_NULL_SKY_BYTES
from isw._base.types import Mask
from isw._base.version import VERSION
from isw.detection.methods import Methods
from isw.harmonics.bands import Band, bands_of
from isw.harmonics.modes import mode_count
from isw.mocks.simulator import Simulator
from isw.mocks.survey import SurveyLike, as_surveys

LARGEST_BATCH = 16
MODES_IN_A_BATCH = 2**18


@dataclass(frozen=True, eq=False)
class Design:
    """`simulator` has no masks, so that the user's mask files need not reach the workers."""

    simulator: Simulator
    cmb_mask: Mask
    galaxies_masks: Mask
    band: Band
    methods: Methods

    @classmethod
    def of(
        cls, survey: SurveyLike, field: str, nside: int, lmin: int, lmax: int | None, methods: Methods
    ) -> "Design":
        surveys = as_surveys(survey)
        (band,) = bands_of([(lmin, lmax)], nside)
        _check_memory(methods.simulations, band.lmax)
        masks = np.array([each.masks(nside) for each in surveys])
        unmasked = [replace(each, cmb_mask=None, galaxies_mask=None) for each in surveys]
        return cls(Simulator(unmasked, nside, field=field), masks[0, 0], masks[:, 1], band, methods)

    @property
    def batch_size(self) -> int:
        """Skies that are tested together. It bounds memory, and the work that an interruption loses."""
        return min(LARGEST_BATCH, max(1, MODES_IN_A_BATCH // mode_count(self.band.lmax)))

    def settings(self) -> dict[str, Any]:
        simulator = self.simulator
        faults = [survey.faults.description for survey in simulator.surveys]
        masks = np.packbits(np.vstack([self.cmb_mask, self.galaxies_masks]))
        return {
            "survey": ", ".join(survey.name for survey in simulator.surveys),
            "field": simulator.field,
            "nside": simulator.nside,
            **asdict(self.band),
            "simulations": self.methods.simulations,
            **self.methods.inpainting,
            "bootstrap": self.methods.bootstrap,
            "resamples": self.methods.resamples,
            "estimators": list(self.methods.estimators),
            "cosmology": simulator.surveys[0].cosmology.name,
            "physics": simulator.surveys[0].physics,
            "faults": faults if any(faults) else [],
            "tracers": [survey.description for survey in simulator.surveys],
            "shot_noise": simulator.shot_noise.tolist(),
            "sky_fraction": float(self.cmb_mask.mean()),
            "galaxies_sky_fraction": self.galaxies_masks.mean(axis=1).tolist(),
            "masks": hashlib.sha256(masks.tobytes()).hexdigest()[:16],
            "spectra": self._sampled_spectra(),
            "version": VERSION,
        }

    def _sampled_spectra(self) -> list[float]:
        """Values rather than a digest, because another machine rounds their last bits differently."""
        spectra = self.simulator.spectra
        ell = np.geomspace(2, spectra.lmax, 8).round().astype(int)
        return (
            np.vstack([spectra.tt[ell], spectra.gg_diagonal[:, ell], spectra.gt_matrix[:, ell]])
            .ravel()
            .tolist()
        )


def _check_memory(simulations: int, lmax: int) -> None:
    each = 4 * mode_count(lmax)
    if simulations * each > MAX_NULL_SKY_BYTES:
        raise InputError(
            f"simulations={simulations} at lmax={lmax} would keep {simulations * each / 2**30:.0f} GiB of "
            f"null skies in each worker; use simulations <= {MAX_NULL_SKY_BYTES // each}, or lower lmax"
        )
