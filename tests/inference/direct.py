"""Linear spectra with μ0 and Σ0 by brute force: an ODE solver, SciPy's Bessel functions and sums."""

import numpy as np
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.special import spherical_jn

import isw


def direct_spectra(nz, ells, mu0=0.0, Sigma0=0.0):
    """The matrices of unbiased galaxies, κ and the late ISW effect, with shape (ells, 3, 3)."""
    fiducial = isw.as_cosmology("planck18")
    omega_m, hubble = fiducial.omega_m, fiducial.expansion[0]
    # The radiation that makes up the fiducial expansion at last scattering.
    omega_r = ((fiducial.expansion[-1] / hubble) ** 2 / (1 + fiducial.z[-1]) ** 3 - omega_m) / (
        1 + fiducial.z[-1]
    )
    log_a = np.linspace(-np.log1p(fiducial.z[-1]), 0, 6000)
    a = np.exp(log_a)

    def square_rate(a):
        return omega_m / a**3 + omega_r / a**4 + 1 - omega_m - omega_r

    def grown(mu0):
        def slopes(log_a, state):
            a = np.exp(log_a)
            matter, radiation, dark = np.array([omega_m / a**3, omega_r / a**4, 1]) / square_rate(a)
            friction = 2 - 1.5 * matter - 2 * radiation
            return state[1], 1.5 * matter * (1 + mu0 * dark) * state[0] - friction * state[1]

        start = [a[0] + 2 / 3 * omega_r / omega_m, a[0]]
        return solve_ivp(slopes, log_a[[0, -1]], start, t_eval=log_a, rtol=1e-9, atol=0).y[0]

    growth = grown(mu0) / grown(0)[-1]
    weyl = 1.5 * omega_m * hubble**2 * (1 + Sigma0 / square_rate(a)) * growth / a
    rate = hubble * np.sqrt(square_rate(a))
    horizon = cumulative_trapezoid(1 / (a * rate), log_a, initial=0)
    distance = horizon[-1] - horizon
    r, step = np.linspace(10, distance[0], 700, retstep=True)
    sources = (
        growth * np.interp(1 / a - 1, *nz, right=0) * rate / np.trapezoid(nz[1], nz[0]),
        weyl * (distance[0] - distance) / distance[0],
        2 * 2.7255e6 * np.gradient(weyl, distance) * (a > 1 / 31),
    )
    density, lensing, temperature = (np.interp(r, distance[::-1], each[::-1]) * step for each in sources)
    log_k, log_step = np.linspace(np.log(2e-5), np.log(0.06), 900, retstep=True)
    k, spectra = np.exp(log_k), []
    for ell in ells:
        bessel = spherical_jn(ell, np.outer(k, r))
        windows = np.array(
            [bessel @ density, bessel @ (lensing / r) * ell * (ell + 1) / k**2, bessel @ temperature / k**2]
        )
        spectra.append(2 / np.pi * (windows * k**3 * fiducial.matter_power(log_k) * log_step) @ windows.T)
    return np.array(spectra)
