"""Real Cobaya runs, from the example's input."""

from pathlib import Path

import numpy as np
import pytest

from isw.inference.likelihood import Likelihood
from tests.inference.ideal import euclid_sources, ideal_bandpowers

cobaya = pytest.importorskip("cobaya")
pytest.importorskip("camb")
pytest.importorskip("sacc")

EXAMPLE = Path(__file__).parents[2] / "examples" / "cobaya.yaml"
NAME = "isw.inference.cobaya.IswLikelihood"


@pytest.fixture
def info(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ideal_bandpowers(*euclid_sources(1, lensing=True)).save_sacc("bandpowers.fits")
    return cobaya.yaml.yaml_load_file(str(EXAMPLE))


def test_cobayas_theory_gives_the_likelihood_of_our_own(info):
    info["params"]["bias_g0"] = {"prior": {"min": 0.5, "max": 3}}
    model, ours = cobaya.get_model(info), Likelihood("bandpowers.fits")

    def log_l(w, amplitude, bias):
        return model.loglike({"w": w, "A_isw": amplitude, "bias_g0": bias}, return_derived=False)

    truth = log_l(-1, 1, 1.2)
    assert truth == pytest.approx(ours(A=1, bias_g0=1.2), abs=0.1)
    assert log_l(-1, 0, 1.2) == pytest.approx(ours(A=0, bias_g0=1.2), rel=0.02)
    expected = ours(A=1, bias_g0=1.3, theory={"w0": -0.8})
    assert log_l(-0.8, 1, 1.3) == pytest.approx(expected, rel=0.05, abs=0.1)
    assert expected < truth - 1


def test_a_chain_finds_the_amplitude(info):
    info["params"]["w"] = -1
    info["sampler"]["mcmc"] = {"max_samples": 60, "seed": 1, "measure_speeds": False}
    chain = cobaya.run(info)[1].samples()
    error = Likelihood("bandpowers.fits").fisher(["A"])[0, 0] ** -0.5
    assert chain.mean()[0] == pytest.approx(1, abs=error)
    assert np.sqrt(chain.cov()[0, 0]) == pytest.approx(error, rel=0.4)
