"""The fields of a `Cosmology`, tabulated by CAMB from parameters or from another code's cosmology."""

import math
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import MAX_LMAX
from isw._base.types import Array
from isw._base.units import CMB_MICROKELVIN
from isw._base.workers import interruptibly
from isw.theory.curves import HIGHEST_REDSHIFT
from isw.theory.parameters import PRESETS, checked_parameters, completed_parameters

Tables: TypeAlias = dict[str, Any]

_LIGHT_KM_S = 299792.458
_KELVIN = CMB_MICROKELVIN / 1e6
_STANDARD_N_EFF = 3.044
_K_MAX = 10.0
POWER_K_MAX = 1.1 * _K_MAX
# CAMB has global state, and an interrupted run carries on in the background.
_CAMB_IN_USE = threading.Lock()
# Dense across the baryon oscillations, since the table is interpolated linearly in log k.
_WAVENUMBERS = np.concatenate(
    [
        np.geomspace(1e-4, 0.01, 120, endpoint=False),
        np.geomspace(0.01, 0.5, 400, endpoint=False),
        np.geomspace(0.5, _K_MAX, 60),
    ]
)
_COARSE_Z = np.expm1(np.linspace(0, 1, 49) ** 1.5 * math.log1p(HIGHEST_REDSHIFT))
_COARSE_K = np.concatenate([_WAVENUMBERS[:120:6], _WAVENUMBERS[120:520:5], np.geomspace(0.5, 100, 40)])
POWER_REDSHIFTS = _COARSE_Z[::3].tolist()
"""With `POWER_K_MAX`, where `tables_from_results` needs CAMB's P(k)."""
_DECAY_TERMS = 3
_REIONISATION_ENDS = 50.0


def tables_from_parameters(parameters: Mapping[str, Any]) -> Tables:
    return _solved(tuple(sorted(checked_parameters(parameters).items())))


def tables_from_camb(parameters: Any, *, name: str = "from CAMB", sigma8: float | None = None) -> Tables:
    def solve() -> Tables:
        with _CAMB_IN_USE:
            return _run_camb(parameters, name, sigma8)

    return interruptibly(solve)


def _run_camb(parameters: Any, name: str, sigma8: float | None) -> Tables:
    """Run CAMB on a copy of the parameters, since the user's results may lack P(k) or the lensed spectrum."""
    camb = _camb()
    if not isinstance(parameters, camb.CAMBparams):
        raise InputError(f"cosmology is a {type(parameters).__name__}; give CAMB's results or parameters")
    _check_camb(parameters)
    parameters = parameters.copy()
    parameters.SourceWindows, parameters.omk = [], 0
    parameters.WantCls = parameters.Want_CMB = parameters.DoLensing = True
    parameters.set_for_lmax(MAX_LMAX + 100, lens_potential_accuracy=1)
    parameters.set_matter_power(redshifts=[0.0], kmax=POWER_K_MAX, nonlinear=None, silent=True)
    try:
        results = camb.get_transfer_functions(parameters, only_time_sources=True)
        results.power_spectra_from_transfer()
        if sigma8 is not None:
            parameters.InitPower.As *= (sigma8 / results.get_sigma8_0()) ** 2
            results.power_spectra_from_transfer(parameters.InitPower)
        parameters.WantCls = parameters.Want_CMB = parameters.DoLensing = False
        parameters.set_matter_power(POWER_REDSHIFTS[::-1], kmax=POWER_K_MAX, nonlinear=True, silent=True)
        matter = camb.get_results(parameters)
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise InputError(f"CAMB cannot solve the cosmology ({name}): {error}") from error
    return tables_from_results(results, name, matter)


def tables_from_results(results: Any, name: str, matter: Any = None) -> Tables:
    """From a run with lensed spectra and non-linear P(k). That P(k) may be in a second run, `matter`."""
    parameters = results.Params
    _check_camb(parameters)
    tt = results.get_lensed_scalar_cls(CMB_unit="muK", raw_cl=True)[: MAX_LMAX + 1, 0]
    power = results.get_matter_power_interpolator(nonlinear=False, hubble_units=False, k_hunit=False)
    derived = results.get_derived_params()
    z = _redshifts(derived["zstar"])
    growth, rate = _linear_growth(z, results.h_of_z, parameters.omegam, derived["zeq"])
    decay_z, decay_k = _decay_correction(results, np.interp(_COARSE_Z, z, growth * (1 - rate)))
    opacity = results.get_background_redshift_evolution(z, ["opacity"], format="array")[:, 0]
    w_now, w_earlier = results.get_dark_energy_rho_w(np.array([1, 0.5]))[1].tolist()
    ell = np.arange(len(tt))
    potential = results.get_lens_potential_cls(len(tt) - 1, CMB_unit="muK", raw_cl=True)[:, 1]
    return {
        "name": name,
        "omega_m": parameters.omegam,
        "z": z,
        "distance": np.append(0, results.comoving_radial_distance(z[1:])),
        "expansion": results.h_of_z(z),
        "growth": growth,
        "growth_rate": rate,
        "k": _WAVENUMBERS,
        "power": power.P(0, _WAVENUMBERS),
        "tt": tt,
        "w0": round(w_now, 10),
        "wa": round(2 * (w_earlier - w_now), 10),
        "real_z": _COARSE_Z,
        "real_k": _COARSE_K,
        "real_nonlinear_excess": _nonlinear_excess(matter or results),
        "real_decay_z": decay_z,
        "real_decay_k": decay_k,
        "real_opacity": opacity * (z < _REIONISATION_ENDS),
        "real_lensing_temperature": potential * ell * (ell + 1) / 2,
    }


def _nonlinear_excess(results: Any) -> Array:
    """By the run's own model, HMcode by default. Its 2% dips below linear power are left out."""
    nonlinear, linear = (
        results.get_matter_power_interpolator(
            nonlinear=choice, hubble_units=False, k_hunit=False, extrap_kmax=2 * _COARSE_K[-1]
        ).P(_COARSE_Z, _COARSE_K)
        for choice in (True, False)
    )
    return np.maximum(nonlinear / linear - 1, 0)


def _decay_correction(results: Any, decay: Array) -> tuple[Array, Array]:
    """CAMB's decay of the Weyl potential less `decay`, as a few products of functions of z and of k."""
    from scipy.interpolate import CubicSpline

    k = np.geomspace(_COARSE_K[0], 0.3, 30)
    weyl, matter = np.moveaxis(results.get_redshift_evolution(k, _COARSE_Z, ["Weyl", "delta_tot"]), -1, 0)
    potential = -weyl / (1.5 * results.Params.omegam * results.h_of_z(0) ** 2 * matter[:, :1])
    # The potential is D / a, so its slope in z is D (1 - f).
    correction = CubicSpline(_COARSE_Z, potential, axis=1)(_COARSE_Z, 1) - decay
    in_k, values, in_z = np.linalg.svd(correction, full_matrices=False)
    terms = (in_k * values).T[:_DECAY_TERMS]
    return in_z[:_DECAY_TERMS], np.array([np.interp(np.log(_COARSE_K), np.log(k), row) for row in terms])


def tables_from_pyccl(cosmology: Any) -> Tables:
    """Distances, growth and P(k) are pyccl's own. It has no CMB spectrum, so CAMB supplies that."""
    _check_standard(cosmology["Omega_k"], cosmology["T_CMB"])
    gravity = cosmology.mg_parametrization
    if gravity.mu_0 or gravity.sigma_0:
        raise _dropped(f"modified gravity (mu_0={gravity.mu_0:g}, sigma_0={gravity.sigma_0:g})")
    if cosmology.baryons is not None:
        raise _dropped("baryonic effects")
    given = {name: cosmology[name] for name in ("h", "Omega_b", "Omega_c", "n_s", "w0", "wa")}
    amplitude = "A_s" if math.isfinite(cosmology["A_s"]) else "sigma8"
    given |= {amplitude: cosmology[amplitude], "m_nu": float(np.sum(cosmology["m_nu"]))}
    tables = tables_from_parameters(given | {"N_eff": cosmology["Neff"]})
    a = 1 / (1 + tables["z"])
    return tables | {
        "name": "from pyccl",
        "omega_m": cosmology["Omega_m"],
        "distance": cosmology.comoving_radial_distance(a),
        "expansion": cosmology.h_over_h0(a) * 100 * cosmology["h"] / _LIGHT_KM_S,
        "growth": cosmology.growth_factor(a),
        "growth_rate": cosmology.growth_rate(a),
        "power": cosmology.linear_matter_power(_WAVENUMBERS, 1.0),
    }


def tables_from_astropy(cosmology: Any) -> Tables:
    """It has only a background. Its `meta`, or else Planck 2018, gives the perturbations and any baryons."""
    # Without a temperature it has no radiation, which is a simplification rather than a claim.
    temperature = cosmology.Tcmb0.value
    _check_standard(cosmology.Ok0, temperature or _KELVIN)
    z = np.array([0, 1, 3])
    w0, earlier, earliest = cosmology.w(z)
    wa = 2 * (earlier - w0)
    if not math.isclose(earliest, w0 + 0.75 * wa, abs_tol=1e-6):
        raise _dropped("an equation of state other than w0 + wa (1 - a)")
    # Its Om0 leaves the neutrinos out.
    baryons = cosmology.Ob0 or PRESETS["planck18"]["ombh2"] / cosmology.h**2
    given = {"h": cosmology.h, "Omega_b": baryons, "Omega_c": cosmology.Om0 - baryons, "w0": w0, "wa": wa}
    given["m_nu"] = 0 if cosmology.m_nu is None else cosmology.m_nu.value.sum()
    if temperature:
        given["N_eff"] = cosmology.Neff
    names = {"n": "n_s", "sigma8": "sigma8", "tau": "tau"}
    given |= {ours: cosmology.meta[theirs] for theirs, ours in names.items() if theirs in cosmology.meta}
    return tables_from_parameters(given) | {"name": f"{cosmology.name or 'a cosmology'} from astropy"}


@lru_cache(maxsize=16)
def _solved(given: tuple[tuple[str, float], ...]) -> Tables:
    values = completed_parameters(dict(given))
    parameters = _camb().set_params(
        H0=100 * values["h"],
        ombh2=values["ombh2"],
        omch2=values["omch2"],
        ns=values["n_s"],
        As=values.get("A_s", 2e-9),
        tau=values["tau"],
        mnu=values["m_nu"],
        nnu=values.get("N_eff", _STANDARD_N_EFF),
        w=values["w0"],
        wa=values["wa"],
        dark_energy_model="ppf",
    )
    name = "planck18 with " + ", ".join(f"{key}={value:g}" for key, value in given) if given else "planck18"
    return tables_from_camb(parameters, name=name, sigma8=values.get("sigma8"))


def _redshifts(last_scattering: float) -> Array:
    """Steps that grow with log(1 + z), so that linear interpolation holds near z = 0 too."""
    return np.expm1(np.linspace(0, 1, 600) ** 2 * math.log1p(last_scattering))


def _linear_growth(
    z: Array, expansion: Callable[[float], float], omega_m: float, z_equality: float
) -> tuple[Array, Array]:
    """D and f from d(a²H dD/dln a)/dln a = 1.5 Ωm H0² D / (aH), started on Mészáros's growing solution."""
    from scipy.integrate import solve_ivp

    source = 1.5 * omega_m

    def hubble(log_a: float) -> float:
        return expansion(math.expm1(-log_a)) / expansion(0.0)

    def slopes(log_a: float, state: Array) -> list[float]:
        a, rate = math.exp(log_a), hubble(log_a)
        return [state[1] / (a**2 * rate), source * state[0] / (a * rate)]

    log_a = -np.log1p(z[::-1])
    first = math.exp(log_a[0])
    start = [first + 2 / 3 / (1 + z_equality), first**3 * hubble(log_a[0])]
    growth, momentum = solve_ivp(slopes, (log_a[0], 0), start, t_eval=log_a, rtol=1e-9, atol=0).y
    rate = momentum / (np.exp(2 * log_a) * [hubble(step) for step in log_a] * growth)
    return growth[::-1] / growth[-1], rate[::-1]


def _check_camb(parameters: Any) -> None:
    _check_standard(parameters.omk, parameters.TCMB)
    if getattr(parameters.DarkEnergy, "cs2", 1) != 1:
        raise _dropped(f"clustering dark energy (cs2={parameters.DarkEnergy.cs2:g})")
    if parameters.scalar_initial_condition != "initial_adiabatic":
        raise _dropped("isocurvature perturbations")
    if parameters.WantTensors and parameters.InitPower.has_tensors():
        raise _dropped("tensor modes")


def _check_standard(omega_k: float, temperature: float) -> None:
    # Densities that sum to 1 without the radiation leave a curvature of 1e-4.
    if abs(omega_k) > 2e-4:
        raise _dropped(f"Omega_k={omega_k:g} in place of flat space")
    if not math.isclose(temperature, _KELVIN, rel_tol=2e-3):
        raise _dropped(f"a CMB temperature of {temperature:g} K")


def _dropped(physics: str) -> InputError:
    return InputError(
        f"cosmology has {physics}, which the theory here would drop; "
        "compute the spectra elsewhere and pass them as isw.Spectra"
    )


def _camb() -> Any:
    try:
        import camb
    except ImportError as error:
        raise InputError(
            "a cosmology other than the presets needs CAMB; install it with: pip install 'isw[camb]'"
        ) from error
    return camb
