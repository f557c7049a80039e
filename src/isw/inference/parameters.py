"""The names of the parameters, their limits and their priors."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

from isw._base.arguments import real_number
from isw._base.errors import InputError


@dataclass(frozen=True)
class Prior:
    """A flat prior between limits, a Gaussian one, or a Gaussian cut at limits.

    Parameters
    ----------
    low, high : float, optional
        The limits. One that is left out is the parameter's default limit.
    mean, error : float, optional
        The Gaussian's mean and standard deviation. Give both or neither.

    Examples
    --------
    >>> import isw
    >>> print(isw.Prior(-2, -0.5), "|", isw.Prior(mean=0, error=0.01))
    flat, -2 to -0.5 | Gaussian, 0 ± 0.01
    """

    low: float | None = None
    high: float | None = None
    mean: float | None = None
    error: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_open = value is None or (name, value) in (("low", -math.inf), ("high", math.inf))
            object.__setattr__(self, name, None if is_open else real_number(f"the prior's {name}", value))
        if (self.mean is None) != (self.error is None) or (self.error is not None and self.error <= 0):
            raise InputError(
                "a Gaussian prior needs a mean and an error above 0; give a number to fix a value"
            )
        if self.limits[0] >= self.limits[1]:
            raise InputError(
                f"a prior from {self.low:g} to {self.high:g} is empty; give (low, high), "
                "or isw.Prior(mean=..., error=...) for a Gaussian"
            )

    def __str__(self) -> str:
        low, high = self.limits
        if self.error is None:
            return "flat" if (self.low, self.high) == (None, None) else f"flat, {low:.3g} to {high:.3g}"
        assert self.mean is not None
        is_cut = low > self.mean - 4 * self.error or high < self.mean + 4 * self.error
        return f"Gaussian, {self.mean:.3g} ± {self.error:.3g}" + f", within {low:.3g} to {high:.3g}" * is_cut

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high


PriorLike: TypeAlias = Any
"""A `Prior`, ``(low, high)``, SciPy's ``norm`` or ``uniform``, None for the default, or a fixed value."""

COSMOLOGICAL = ("Omega_m", "Omega_Lambda", "sigma8", "w0", "wa", "mu0", "Sigma0")
# Each kind's default prior, and the range over which the theory holds.
_RANGES: dict[str, tuple[tuple[float, float], tuple[float, float]]] = {
    "A": ((-50, 50), (-math.inf, math.inf)),
    "Omega_m": ((0.1, 1), (0.02, 1.5)),
    "Omega_Lambda": ((0, 0.9), (-0.5, 0.98)),
    "sigma8": ((0.2, 2), (0.01, 5)),
    "w0": ((-2, -0.3), (-5, 0)),
    "wa": ((-3, 2), (-10, 5)),
    "mu0": ((-3, 3), (-5, 10)),
    "Sigma0": ((-3, 3), (-10, 10)),
    "bias": ((0.05, 20), (0, 1000)),
    "noise": ((-math.inf, math.inf), (-math.inf, math.inf)),
    "magnification": ((-1, 3), (-10, 10)),
    "shift": ((-0.1, 0.1), (-1, 1)),
}
_SPELLINGS = {name.lower().replace("_", ""): name for name in (*COSMOLOGICAL, "A")} | {
    "w": "w0",
    "omegal": "Omega_Lambda",
    "omegade": "Omega_Lambda",
    "aisw": "A",
}

_LATEX = {
    "A": "A",
    "Omega_m": r"\Omega_\mathrm{m}",
    "Omega_Lambda": r"\Omega_\Lambda",
    "sigma8": r"\sigma_8",
    "w0": "w_0",
    "wa": "w_a",
    "mu0": r"\mu_0",
    "Sigma0": r"\Sigma_0",
    "bias": "b",
    "noise": "N",
    "magnification": "s",
    "shift": r"\Delta z",
}


def latex(spelling: str) -> str:
    """A parameter's symbol, without dollars. Of a tracer's name it keeps only letters and digits."""
    if name := _SPELLINGS.get(spelling.lower().replace("_", "")):
        return _LATEX[name]
    kind, _, tracer = spelling.partition("_")
    return _LATEX[kind] + r"_\mathrm{" + r"\,".join(re.findall("[A-Za-z0-9]+", tracer) or ["?"]) + "}"


def kind_of(name: str) -> str:
    """``bias_north`` is a bias, and ``A_0`` an A."""
    return name if name in COSMOLOGICAL else name.partition("_")[0]


def is_late_time(name: str) -> bool:
    """Whether a change of it needs a new projection."""
    return kind_of(name) in (*COSMOLOGICAL, "shift")


def valid_range(name: str) -> tuple[float, float]:
    return _RANGES[kind_of(name)][1]


def canonical_names(given: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Our name for each of the user's. Case and underscores do not matter in A and the cosmological ones."""
    names: dict[str, str] = {}
    for spelling in given:
        name = spelling if spelling in known else _SPELLINGS.get(str(spelling).lower().replace("_", ""), "")
        if name == "A" and name not in known:
            raise InputError("A needs a spectrum with the CMB's temperature, and these bandpowers have none")
        if name not in known:
            common = [each for each in known if each in _RANGES]
            by_tracer = dict.fromkeys(f"{kind_of(each)}_TRACER" for each in known if each not in _RANGES)
            near = difflib.get_close_matches(str(spelling), known, 1)
            raise InputError(
                f"the parameter {spelling!r} is unknown; use {', '.join([*common, *by_tracer])}"
                + "".join(f" (perhaps {each!r})" for each in near)
            )
        if name in names.values():
            raise InputError(f"the parameter {name} is given twice; give it once")
        names[spelling] = name
    if {"Omega_m", "Omega_Lambda"} <= set(names.values()):
        raise InputError("space is flat, so Omega_Lambda is 1 - Omega_m; give one of them")
    return names


def prior_of(name: str, given: PriorLike) -> Prior | float:
    """A prior within the theory's range, or the value at which the parameter is fixed."""
    default, (least, most) = _RANGES[kind_of(name)]
    if isinstance(given, Real):
        return real_number(name, given, least=least, most=most)
    prior = _as_prior(name, given)
    low, high = default if prior.error is None else (least, most)
    low = low if prior.low is None else max(prior.low, least)
    high = high if prior.high is None else min(prior.high, most)
    if low >= high or (prior.mean is not None and not least <= prior.mean <= most):
        raise InputError(
            f"the prior of {name} ({prior}) leaves it no room; keep within {least:g} to {most:g}"
        )
    return Prior(low, high, prior.mean, prior.error)


def free_and_fixed(chosen: Mapping[str, Prior | float]) -> tuple[dict[str, Prior], dict[str, float]]:
    free = {name: each for name, each in chosen.items() if isinstance(each, Prior)}
    return free, {name: each for name, each in chosen.items() if not isinstance(each, Prior)}


def _as_prior(name: str, given: PriorLike) -> Prior:
    if given is None or isinstance(given, Prior):
        return given or Prior()
    match getattr(getattr(given, "dist", None), "name", None):
        case "norm":
            return Prior(mean=given.mean(), error=given.std())
        case "uniform":
            return Prior(*given.support())
    if isinstance(given, Collection) and not isinstance(given, str | Mapping) and len(given) == 2:
        return Prior(*given)
    raise InputError(
        f"the prior of {name} is {given!r}; give (low, high), isw.Prior(mean=..., error=...), "
        "None for the default, or a number to fix it"
    )
