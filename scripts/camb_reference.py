"""Write the CAMB spectra that tests/theory/test_camb.py compares with. Needs CAMB, and a few minutes."""

import json
from pathlib import Path

import camb
import numpy as np
from camb.sources import SplinedSourceWindow

OUTPUT = Path(__file__).resolve().parents[1] / "tests" / "theory" / "camb_spectra.json"
ELL = [2, 3, 4, 5, 7, 10, 14, 20, 30, 45, 67, 100, 140, 200]
PLANCK18 = {"H0": 67.36, "ombh2": 0.02237, "omch2": 0.12, "ns": 0.9649, "As": 2.1e-9, "tau": 0.0544}
# dN/dz ∝ z^a exp(-(z/z0)^b) as ("smail", a, z0, b), or ("gaussian", centre, width); the bias is b0 + b2 z².
SAMPLES = {
    "2mpz": {"nz": ("smail", 2, 0.06, 1.5), "top": 0.45, "bias": (1.2, 0), "magnification": 0.4},
    "cmass": {"nz": ("gaussian", 0.55, 0.07), "top": 1, "bias": (2, 0), "magnification": 0.4},
    "photo-z bin": {"nz": ("gaussian", 0.9, 0.095), "top": 1.5, "bias": (1.4, 0), "magnification": 0.4},
    "euclid": {"nz": ("smail", 2, 0.567, 1.5), "top": 4, "bias": (1, 0), "magnification": 0.4},
    "quasars": {"nz": ("smail", 2, 1.2, 1.8), "top": 5.5, "bias": (1, 0.35), "magnification": 0.4},
    "magnified quasars": {"nz": ("smail", 2, 1.2, 1.8), "top": 5.5, "bias": (1, 0.35), "magnification": 0.2},
    "far quasars": {"nz": ("gaussian", 3.2, 0.3), "top": 5, "bias": (4.5, 0), "magnification": 0.4},
}
# CAMB counts these by default. They matter on the scale of the horizon, and isw's theory has none of them.
RELATIVISTIC = ("velocity", "timedelay", "ISW", "potential")


def window(nz, top, bias, magnification):
    z = np.linspace(0, top, 401)
    if nz[0] == "smail":
        counts = z ** nz[1] * np.exp(-((z / nz[2]) ** nz[3]))
    else:
        counts = np.exp(-0.5 * ((z - nz[1]) / nz[2]) ** 2)
    return SplinedSourceWindow(z=z, W=counts, bias_z=bias[0] + bias[1] * z**2, dlog10Ndm=magnification)


def spectra(names, relativistic=False, **dark_energy):
    parameters = camb.set_params(**PLANCK18, **dark_energy, mnu=0.06, dark_energy_model="ppf")
    parameters.set_for_lmax(300, lens_potential_accuracy=1)
    parameters.NonLinear = camb.model.NonLinear_both
    parameters.SourceWindows = [window(**SAMPLES[name]) for name in names]
    parameters.SourceTerms.limber_windows = False
    parameters.SourceTerms.counts_lensing = True
    for term in RELATIVISTIC:
        setattr(parameters.SourceTerms, f"counts_{term}", relativistic)
    found = camb.get_results(parameters).get_cmb_unlensed_scalar_array_dict(raw_cl=True)
    kappa, kelvin = np.array(ELL) * (np.array(ELL) + 1) / 2, 1e6 * parameters.TCMB

    def cl(key, scale=1):
        return [float(f"{value:.5g}") for value in scale * found[key][ELL]]

    return {
        name: {"gg": cl(f"W{i}xW{i}"), "gt": cl(f"TxW{i}", kelvin), "gk": cl(f"PxW{i}", kappa)}
        for i, name in enumerate(names, 1)
    } | {"lensing": {"gg": cl("PxP", kappa**2), "gt": cl("TxP", kappa * kelvin)}}


if __name__ == "__main__":
    reference = {
        "camb": camb.__version__,
        "ell": ELL,
        "samples": SAMPLES,
        "planck18": spectra(list(SAMPLES)),
        "relativistic": spectra(list(SAMPLES), relativistic=True),
        "w0=-0.8, wa=-0.3": spectra(["euclid"], w=-0.8, wa=-0.3),
    }
    OUTPUT.write_text(json.dumps(reference).replace("}, ", "},\n") + "\n", encoding="utf-8")
