"""How the tests are to be run."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from isw._base.arguments import one_of, whole_number
from isw._base.limits import MAX_ITERATIONS, MAX_RESAMPLES, MAX_SIMULATIONS
from isw._base.streams import root_seed, stream
from isw._base.types import Modes, Spectrum
from isw.filling.sparse import RULES, inpaint_modes, sparsity_weights
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import with_lmax
from isw.spectra.binnings import BINNINGS
from isw.stats.bootstrap import METHODS

FEWEST_SIMULATIONS = 10
CONTROLLED_SIMULATIONS = 256
BOOTSTRAP_STREAM = 1
COVARIANCES = ("theory", "simulations")


@dataclass(frozen=True)
class Methods:
    """These arguments of `detect`, checked. Data and null skies all pass through the same."""

    simulations: Any
    seed: int
    threshold: str = "soft"
    iterations: int = 50
    flat_weights: bool = False
    bootstrap: str = "restricted"
    resamples: int = 9999
    estimators: Any = ()
    estimator_covariance: str = "theory"
    controlled: bool = False
    """Whether a control variate sharpens the p-values, as it does when `simulations` is left as None."""

    def __post_init__(self) -> None:
        names = self.estimators
        listed = names if isinstance(names, list | tuple) else [] if names is None else [names]
        count = CONTROLLED_SIMULATIONS if self.simulations is None else self.simulations
        least = 0 if isinstance(count, Integral) and count == 0 else FEWEST_SIMULATIONS
        settled = {
            "controlled": self.controlled or self.simulations is None,
            "simulations": whole_number("simulations", count, least=least, most=MAX_SIMULATIONS),
            "threshold": one_of("threshold", self.threshold, RULES),
            "iterations": whole_number("iterations", self.iterations, least=1, most=MAX_ITERATIONS),
            "flat_weights": bool(self.flat_weights),
            "bootstrap": one_of("bootstrap", self.bootstrap, METHODS),
            "resamples": whole_number("resamples", self.resamples, least=0, most=MAX_RESAMPLES),
            "estimators": tuple(dict.fromkeys(one_of("estimators", name, BINNINGS) for name in listed)),
            "estimator_covariance": one_of("estimator_covariance", self.estimator_covariance, COVARIANCES),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    @cached_property
    def bootstrap_seed(self) -> int:
        return root_seed(stream(self.seed, BOOTSTRAP_STREAM))

    @property
    def inpainting(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "iterations": self.iterations, "flat_weights": self.flat_weights}

    def inpaint(
        self, data: Modes, footprint: Footprint, lmax: int, power: Spectrum | None, workers: int
    ) -> Modes:
        """The modes of maps that keep their observed pixels and have their gaps inpainted."""
        data = np.ascontiguousarray(with_lmax(data, lmax))
        if footprint.full:
            return data
        return inpaint_modes(
            footprint.operator(lmax),
            data,
            weights=sparsity_weights(lmax, power, self.flat_weights),
            iterations=self.iterations,
            threshold=self.threshold,
            completed=True,
            workers=workers,
        )
