"""A detection on a simulated sky, beside the truth that only a simulation knows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from isw._base.results import Result
from isw._base.streams import root_seed, stream
from isw._base.types import Seed
from isw.detection.detect import detect
from isw.detection.results import Detection
from isw.mocks.simulator import Simulator
from isw.mocks.survey import survey_preset

SKY_STREAM = 100


@dataclass(frozen=True, eq=False)
class Demo(Result):
    """`control` is the same sky with its ISW signal replaced by unrelated fluctuations."""

    kind: ClassVar[str] = "demo"

    detection: Detection
    control: Detection
    true_bias: float
    true_shot_noise: float
    map_correlation: float
    """Between the reconstructed and the true ISW field, on observed pixels."""

    @property
    def seed(self) -> int:
        return self.detection.seed


def demo(
    *, nside: int = 32, simulations: int | None = None, rng: Seed = None, workers: int | None = None
) -> Demo:
    """Simulate a masked Euclid-like sky, and give `detect` only its maps, masks and n(z)."""
    seed, survey = root_seed(rng), survey_preset("euclid")
    sky = Simulator(survey, nside).draw(stream(seed, SKY_STREAM), workers=workers)
    detection, control = detect(
        [sky.cmb, sky.cmb_without_isw],
        sky.galaxies,
        nz=survey.nz,
        cosmology=survey.cosmology,
        cmb_mask=sky.cmb_mask,
        galaxies_mask=sky.galaxies_mask,
        simulations=simulations,
        rng=seed,
        workers=workers,
    )
    assert detection.isw_map is not None
    likeness = np.corrcoef(detection.isw_map[sky.galaxies_mask], sky.isw[sky.galaxies_mask])[0, 1]
    assert isinstance(survey.bias, float)
    return Demo(detection, control, survey.bias, survey.shot_noise, float(likeness))
