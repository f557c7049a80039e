from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import isw
from tests.inference.ideal import euclid, euclid_sources, scattered

BANDS = scattered(euclid(), 1)
NOISE = BANDS.tracers[0].noise


def with_tracer(bands, **changes):
    return replace(bands, tracers=(replace(bands.tracers[0], **changes), *bands.tracers[1:]))


def test_with_nothing_marginalised_it_is_the_gaussian_of_the_theory():
    sources = [isw.Galaxies(euclid_sources()[0][0].nz, bias=1.3)]
    spectra = isw.joint_spectra(sources, lmax=100)
    cl = np.array([[spectra.gg[0, 0] + 1e-8, 0.6 * spectra.gt[0]]] * 2)
    difference = BANDS.values - BANDS.binned(cl)
    found = isw.Likelihood(BANDS)({"A": 0.6}, bias_g0=1.3, noise_g0=NOISE + 1e-8)
    assert -2 * found == pytest.approx(difference @ np.linalg.solve(BANDS.covariance, difference), rel=1e-3)


def test_marginalising_is_integrating_over_bias_and_noise():
    likelihood = isw.Likelihood(BANDS)
    biases, noises = np.linspace(1.05, 1.35, 31), NOISE * np.linspace(0.6, 1.4, 9)

    def integral(amplitude):
        grid = [[likelihood(A=amplitude, bias_g0=b, noise_g0=n) for n in noises] for b in biases]
        return logsumexp(grid + stats.norm.logpdf(noises, NOISE, 0.1 * NOISE))

    assert likelihood(A=2) - likelihood(A=0.5) == pytest.approx(integral(2) - integral(0.5), abs=0.01)


def test_a_shift_with_a_prior_is_marginalised():
    bands = euclid(lensing=True)
    free, held = isw.Likelihood(bands, priors={"shift_g0": stats.norm(0, 0.05)}), isw.Likelihood(bands)
    shifts = np.linspace(-0.2, 0.2, 21)

    def integral(sigma8):
        return logsumexp([held(sigma8=sigma8, shift_g0=each) - each**2 / 0.005 for each in shifts])

    change = free(sigma8=0.85) - free(sigma8=0.81)
    assert change == pytest.approx(integral(0.85) - integral(0.81), rel=0.05)
    assert free(theory="planck18") == pytest.approx(free(), abs=1e-6)


def test_the_room_for_the_bias_does_not_favour_less_growth():
    """With linear theory and no distortions the auto spectrum measures b σ8 alone."""
    bands = euclid(physics="paper")
    likelihood = isw.Likelihood(bands.select(bands.spectra["g0", "g0"]), physics="paper")
    assert likelihood(sigma8=0.4) == pytest.approx(likelihood(sigma8=1.2), abs=1e-3)


def test_outside_spectra_stand_in_for_the_theory():
    likelihood = isw.Likelihood(bands := euclid(2, lensing=True))
    spectra = isw.joint_spectra(euclid_sources(2, lensing=True)[0], lmax=100)
    np.testing.assert_allclose(likelihood.model(theory=spectra), bands.values, rtol=1e-9)
    change = likelihood(A=0.5, theory=spectra) - likelihood(A=1, theory=spectra)
    assert change == pytest.approx(likelihood(A=0.5) - likelihood(A=1), abs=0.01)
    assert likelihood(theory="wmap7") < likelihood(theory="planck18") - 0.5
    with pytest.raises(isw.InputError, match="need 3 tracers"):
        likelihood(theory=spectra.tracer(0))
    with pytest.raises(isw.InputError, match="w0 cannot be given with theory"):
        likelihood({"w0": -0.9}, theory=spectra)


def test_the_fisher_matrix_is_the_curvature():
    likelihood = isw.Likelihood(euclid(2, lensing=True))
    names, centre, steps = (
        ["A", "sigma8"],
        np.array([1, likelihood.fiducial["sigma8"]]),
        np.diag([0.1, 0.005]),
    )

    def at(point):
        return likelihood(dict(zip(names, point, strict=True)))

    curvature = [
        [
            (at(centre + a - b) + at(centre - a + b) - at(centre + a + b) - at(centre - a - b)) / 4
            for b in steps
        ]
        for a in steps
    ]
    np.testing.assert_allclose(steps @ likelihood.fisher(names) @ steps, curvature, rtol=0.02, atol=0.002)


@pytest.mark.parametrize("marked", [True, False])
def test_excess_power_is_left_out(marked):
    dirty = (BANDS.pairs[:, 1] == 0) & (BANDS.ell < 20)
    bands = replace(BANDS, values=np.where(dirty, 10, 1) * BANDS.values, excess=dirty & marked)
    likelihood = isw.Likelihood(bands)
    np.testing.assert_array_equal(likelihood.used, ~dirty)
    assert "excess power" in " ".join(likelihood.assumptions)
    assert isw.Likelihood(BANDS).used.all()


def test_small_scales_are_cut_for_galaxies_only():
    used = isw.Likelihood(BANDS, kmax=0.02).bandpowers
    assert 40 < used.ell[used.spectra["g0", "g0"]].max() < 60 < used.ell[used.spectra["g0", "T"]].max()


def test_a_bias_that_no_band_measures_is_held_or_asked_for():
    cross = BANDS.select(BANDS.spectra["g0", "T"])
    assert isw.Likelihood(cross).fixed == {"bias_g0": pytest.approx(1.2)}
    unknown = with_tracer(cross, bias=None)
    with pytest.raises(isw.InputError, match="no usable band measures bias_g0"):
        isw.Likelihood(unknown)(A=1)
    assert isw.Likelihood(unknown, bias={"g0": 1.2})(A=0.5) == pytest.approx(isw.Likelihood(cross)(A=0.5))


def test_a_stated_prior_on_the_bias_is_the_default():
    prior = isw.Likelihood(with_tracer(BANDS, bias_prior=0.1)).priors["bias_g0"]
    assert (prior.mean, prior.error) == pytest.approx((1.2, 0.12))


def test_impossible_cosmologies_have_no_likelihood():
    likelihood = isw.Likelihood(BANDS)
    assert likelihood(w0=-0.5, wa=0.6) == likelihood(Omega_m=-0.1) == -np.inf
    assert likelihood(omega_m=0.3) == pytest.approx(likelihood(Omega_Lambda=0.7))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: isw.Likelihood(BANDS)(sigma_9=1), "'sigma_9' is unknown.*perhaps 'sigma8'"),
        (lambda: isw.Likelihood(BANDS)(A=np.nan), "not a finite number"),
        (lambda: isw.Likelihood(BANDS)([1.0]), "give a mapping"),
        (lambda: isw.Likelihood(BANDS)(Omega_m=0.3, Omega_Lambda=0.7), "give one of them"),
        (lambda: isw.Likelihood(BANDS.select(BANDS.spectra["g0", "g0"]))(A=1), "temperature"),
        (lambda: isw.Likelihood(with_tracer(BANDS, nz=None)), r"'g0' has no n\(z\)"),
        (lambda: isw.Likelihood(BANDS.select([0, 1, 1])), "singular"),
        (lambda: isw.Likelihood(replace(BANDS, excess=BANDS.ell > 0)), "no band is left"),
        (lambda: isw.Likelihood(BANDS.values), "SACC file"),
        (lambda: isw.Likelihood(BANDS, redshift_bins=[1, 0.5]), "rising"),
        (lambda: isw.Likelihood(BANDS, bias={"g1": 2}), "these are g0"),
        (lambda: isw.Likelihood(BANDS, priors={"bias_g0": (2, 0.1)}), "is empty"),
        (lambda: isw.Likelihood(BANDS, priors={"bias_g0": "wide"}), "the prior of bias_g0"),
        (lambda: isw.Likelihood(BANDS, priors={"w0": (1, 2)}), "no room"),
        (lambda: isw.Prior(mean=1), "a mean and an error"),
    ],
)
def test_bad_input_gets_one_clear_error(call, message):
    with pytest.raises(isw.InputError, match=message):
        call()
