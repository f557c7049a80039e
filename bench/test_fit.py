"""The likelihood with a new cosmology at each call, against CAMB and pyccl, and whole fits."""

import itertools

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import isw
from bench.commands import Command
from tests.inference.ideal import euclid, euclid_sources

NODES = np.unique(np.geomspace(2, 100, 16).round())
Z = np.linspace(0, 4, 201)
PLANCK18 = {"h": 0.6736, "Omega_b": 0.0493, "Omega_c": 0.2660, "n_s": 0.9649}

pytestmark = pytest.mark.filterwarnings("ignore:Nchi must", "ignore:chi_min must", "ignore:.*SACC")


def with_pyccl(galaxies, w0, wa):
    """Its fastest setting that holds at low l: a fitted transfer function, linear power, few multipoles."""
    import pyccl

    cosmology = pyccl.Cosmology(
        **PLANCK18,
        sigma8=0.8,
        w0=w0,
        wa=wa,
        transfer_function="eisenstein_hu",
        matter_power_spectrum="linear",
    )
    tracers = [
        pyccl.NumberCountsTracer(cosmology, has_rsd=True, dndz=(Z, each.nz.at(Z)), bias=(Z, each.bias.at(Z)))
        for each in galaxies
    ]
    tracers += [pyccl.CMBLensingTracer(cosmology, z_source=1090), pyccl.ISWTracer(cosmology)]
    spectra = np.zeros((len(tracers), len(tracers), len(NODES)))
    for i, j in itertools.combinations_with_replacement(range(len(tracers)), 2):
        # The kernels of κ and the ISW effect are wide enough for Limber's form.
        spectra[i, j] = pyccl.angular_cl(
            cosmology,
            tracers[i],
            tracers[j],
            NODES,
            l_limber=100 if j < 5 else -1,
            limber_integration_method="spline",
        )
    spectra[:, -1] *= 1e6
    return CubicSpline(np.log(NODES), spectra, axis=-1)(np.log(np.maximum(np.arange(101), 2)))


def with_camb(galaxies, w0, wa):
    """Linear, unlensed and with only the terms that isw has."""
    import camb

    parameters = camb.set_params(H0=67.36, ombh2=0.02237, omch2=0.12, ns=0.9649, As=2.1e-9, tau=0.0544)
    parameters.set_dark_energy(w0, wa=wa, dark_energy_model="ppf")
    parameters.DoLensing = False
    parameters.set_for_lmax(100, max_eta_k=3000)
    parameters.SourceWindows = [
        camb.sources.SplinedSourceWindow(z=Z, W=each.nz.at(Z), bias_z=each.bias.at(Z)) for each in galaxies
    ]
    for term in ("velocity", "timedelay", "ISW", "potential", "lensing"):
        setattr(parameters.SourceTerms, f"counts_{term}", False)
    found, ell = camb.get_results(parameters).get_cmb_unlensed_scalar_array_dict(raw_cl=True), np.arange(101)
    scales = {f"W{index + 1}": 1 for index in range(5)} | {"P": ell * (ell + 1) / 2, "T": 2.7255e6}
    return np.array([[found[f"{a}x{b}"][ell] * scales[a] * scales[b] for b in scales] for a in scales])


@pytest.mark.parametrize("marginalised", [False, True])
def test_one_evaluation(race, marginalised):
    bands, galaxies = euclid(5, lensing=True), euclid_sources(5)[0]
    likelihood, steps = isw.Likelihood(bands), itertools.count()
    nuisances = {} if marginalised else {name: likelihood.fiducial[name] for name in likelihood.priors}

    def dark_energy():
        return {"w0": -0.9 + 1e-7 * next(steps), "wa": -0.2}

    def agree(log_likelihood, theirs):
        difference = (
            bands.binned(theirs) - isw.Likelihood(bands, kmax=None).model(dark_energy())
        ) / bands.errors
        return np.isfinite(log_likelihood) and np.abs(difference[bands.ell < 50]).max() < 2

    rivals = {"pyccl": with_pyccl, "camb": with_camb}
    others = {
        name: lambda spectra=spectra: spectra(galaxies, **dark_energy())
        for name, spectra in rivals.items()
        if pytest.importorskip(name)
    }
    size = "5 bins and κ, lmax 100" + ", marginalised" * marginalised
    race(
        "likelihood",
        size,
        lambda: likelihood(dark_energy() | nuisances),
        others,
        check=agree,
        target=50,
        within=0.005,
    )


@pytest.mark.parametrize("bins", [1, 5])
def test_amplitude(race, bins):
    bands = euclid(bins, lensing=bins > 1)
    size = "1 bin" if bins == 1 else "5 bins and κ"
    race(
        "fit of A",
        size,
        lambda: isw.fit(bands, rng=0),
        {},
        check=lambda fit, _: abs(fit.mean["A"] - 1) < 0.02,
    )


@pytest.mark.parametrize("parameters", ["A", pytest.param("w0,wa", marks=pytest.mark.full)])
def test_fit_command(race, data, parameters):
    file = data.parent / "survey-data" / "bandpowers" / "stolzner2018.fits"
    command = Command("fit", file, "--parameter", parameters, "--seed", "1")
    race(
        "isw fit", f"{parameters}, 15 tracers", command, {}, check=lambda text, _: "NO" not in text, within=60
    )
