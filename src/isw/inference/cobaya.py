"""The likelihood of bandpowers for Cobaya, with its theory from Cobaya's CAMB. Needs the ``cobaya`` extra."""

from typing import Any

from cobaya.likelihood import Likelihood as CobayaLikelihood

from isw._base.errors import InputError
from isw.inference.likelihood import Likelihood
from isw.inference.parameters import is_late_time
from isw.theory.boltzmann import POWER_K_MAX, POWER_REDSHIFTS, tables_from_results
from isw.theory.cosmology import Cosmology

AMPLITUDE = "A_isw"
"""Cobaya's name for A, which other likelihoods could claim."""
_LENSING_LMAX = 1000


class IswLikelihood(CobayaLikelihood):
    """Name it in Cobaya's input as ``isw.inference.cobaya.IswLikelihood``.

    ``A_isw`` and each tracer's ``bias_NAME``, ``noise_NAME`` and ``magnification_NAME`` may be among Cobaya's
    parameters. Otherwise A is 1, and the biases and shot noises are marginalised.

    Attributes
    ----------
    bandpowers : path
        A SACC file.
    priors, physics, kmax, bias
        As for `isw.Likelihood`.
    """

    bandpowers: Any = None
    priors: Any = None
    physics: str = "full"
    kmax: float | None = 0.2
    bias: Any = None
    speed: float = 10

    def initialize(self) -> None:
        if self.bandpowers is None:
            raise InputError("the isw likelihood needs the option bandpowers: the path of a SACC file")
        self.likelihood = Likelihood(
            self.bandpowers, priors=self.priors, physics=self.physics, kmax=self.kmax, bias=self.bias
        )
        self._solved: tuple[Any, Cosmology] | None = None

    def get_can_support_params(self) -> list[str]:
        return [
            AMPLITUDE if name == "A" else name for name in self.likelihood.fiducial if not is_late_time(name)
        ]

    def get_requirements(self) -> dict[str, Any]:
        reach = max(self.likelihood.bandpowers.windows.shape[1], _LENSING_LMAX)
        return {
            "CAMBdata": None,
            "Cl": {"tt": reach, "pp": reach},
            "Pk_grid": {"z": POWER_REDSHIFTS, "k_max": POWER_K_MAX, "nonlinear": [False, True]},
        }

    def logp(self, _derived: Any = None, **parameters: float) -> float:
        results = self.provider.get_CAMBdata()
        # CAMB's results stay the same object while only this likelihood's parameters move.
        if self._solved is None or self._solved[0] is not results:
            self._solved = results, Cosmology.from_tables(tables_from_results(results, "from Cobaya"))
        own = {"A" if name == AMPLITUDE else name: value for name, value in parameters.items()}
        return self.likelihood(own, theory=self._solved[1])
