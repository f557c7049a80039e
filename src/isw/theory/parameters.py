"""Cosmological parameters: the presets, and the names under which users give their own."""

from collections.abc import Mapping
from typing import Any

from isw._base.arguments import real_number
from isw._base.errors import InputError

PRESETS: dict[str, dict[str, float]] = {
    # Planck 2018 VI, Table 2: TT,TE,EE+lowE+lensing.
    "planck18": {
        "h": 0.6736,
        "ombh2": 0.02237,
        "omch2": 0.12,
        "n_s": 0.9649,
        "A_s": 2.1e-9,
        "tau": 0.0544,
        "m_nu": 0.06,
        "w0": -1,
        "wa": 0,
    },
    # Dupé et al. 2011, Table 6.
    "wmap7": {
        "h": 0.71,
        "Omega_b": 0.0449,
        "Omega_m": 0.266,
        "n_s": 0.963,
        "sigma8": 0.801,
        "tau": 0.088,
        "m_nu": 0,
    },
}
_RANGES = {
    "h": (0.2, 1.5),
    "H0": (20, 150),
    "Omega_b": (0.005, 0.3),
    "ombh2": (0.005, 0.04),
    "Omega_m": (0.05, 1.5),
    "ommh2": (0.01, 1),
    "Omega_c": (0.01, 1.5),
    "omch2": (0.005, 1),
    "n_s": (0.5, 1.5),
    "sigma8": (0.1, 3),
    "A_s": (1e-10, 1e-7),
    "tau": (0.005, 0.5),
    "m_nu": (0, 3),
    "N_eff": (1, 6),
    "w0": (-3, -0.2),
    "wa": (-4, 3),
}
_SPELLINGS = {name.lower().replace("_", ""): name for name in _RANGES} | {"w": "w0"}
_AMBIGUOUS = {
    f"omega_{letter}": both
    for letters, both in (
        ("b B", "Omega_b for Ω_b, or ombh2 for Ω_b h²"),
        ("c C cdm", "Omega_c for Ω_c, or omch2 for Ω_c h²"),
        ("m M", "Omega_m for Ω_m, or ommh2 for Ω_m h²"),
    )
    for letter in letters.split()
}
_ALTERNATIVES = (
    ("h", "H0"),
    ("Omega_b", "ombh2"),
    ("Omega_m", "ommh2", "Omega_c", "omch2"),
    ("sigma8", "A_s"),
)
_NEUTRINO_EV_PER_OMEGA_H2 = 93.14


def checked_parameters(given: Mapping[str, Any]) -> dict[str, float]:
    """The user's parameters under our names. Case and underscores matter only in omega_m, b and c."""
    checked = {}
    for spelling, value in given.items():
        if both := _AMBIGUOUS.get(str(spelling)):
            raise InputError(f"{spelling} means Ω h² to some codes and Ω to others; write {both}")
        name = _SPELLINGS.get(str(spelling).lower().replace("_", ""))
        if name is None:
            raise InputError(f"the cosmological parameter {spelling!r} is unknown; use {', '.join(_RANGES)}")
        if name in checked:
            raise InputError(f"the cosmological parameter {name} is given twice; give it once")
        checked[name] = real_number(spelling, value, least=_RANGES[name][0], most=_RANGES[name][1])
    return checked


def completed_parameters(given: Mapping[str, float]) -> dict[str, float]:
    """Fill in Planck 2018's values, and convert to h and physical densities."""
    values = dict(PRESETS["planck18"])
    for group in _ALTERNATIVES:
        chosen = [name for name in group if name in given]
        if len(chosen) > 1:
            raise InputError(f"cosmology gives both {chosen[0]} and {chosen[1]}; give one of them")
        if chosen:
            values = {name: value for name, value in values.items() if name not in group}
    values |= given
    h = values.setdefault("h", values.pop("H0", 0) / 100)
    baryons = values.setdefault("ombh2", values.pop("Omega_b", 0) * h**2)
    if matter := values.pop("Omega_m", 0) * h**2 + values.pop("ommh2", 0):
        values["omch2"] = matter - baryons - values["m_nu"] / _NEUTRINO_EV_PER_OMEGA_H2
    if values.setdefault("omch2", values.pop("Omega_c", 0) * h**2) <= 0:
        raise InputError("cosmology leaves no cold dark matter; Omega_m must exceed Omega_b")
    if values["w0"] + values["wa"] >= 0:
        raise InputError("cosmology has w0 + wa >= 0, so dark energy rules the early universe; lower wa")
    return values
