"""Each job as an expert would write it on ducc0, NumPy and SciPy: oracle and speed baseline."""

import timeit
from functools import cache, partial

import ducc0
import healpy as hp
import numpy as np
from scipy.special import comb


@cache
def transforms(nside, lmax, threads=1, spin=0, theta_interpol=None):
    """Synthesis and analysis of one sky or a stack, which ducc0 shares between its threads.

    Unless `theta_interpol` is given, each direction takes the setting that wins a trial.
    """
    if theta_interpol is None:
        return _quickest_transforms(nside, lmax, threads, spin)
    grid = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()
    options = dict(lmax=lmax, spin=spin, nthreads=threads, theta_interpol=theta_interpol, **grid)
    fields = slice(None) if spin else None

    def synthesise(alm):
        maps = ducc0.sht.synthesis(alm=alm[..., fields, :], **options)
        return maps if spin else maps[..., 0, :]

    def analyse(maps):
        alm = ducc0.sht.adjoint_synthesis(map=maps[..., fields, :], **options)
        alm *= 4 * np.pi / (12 * nside**2)
        return alm if spin else alm[..., 0, :]

    return synthesise, analyse


def _quickest_transforms(nside, lmax, threads, spin):
    # Interpolation cannot pay on small maps, or where lmax needs nearly all of the rings.
    if nside < 128 or lmax > 2.5 * nside:
        return transforms(nside, lmax, threads, spin, False)
    settings = zip(*(transforms(nside, lmax, threads, spin, choice) for choice in (False, True)), strict=True)
    shape = (2,) if spin else ()
    inputs = np.ones((*shape, hp.Alm.getsize(lmax)), complex), np.ones((*shape, 12 * nside**2))
    return tuple(
        min(calls, key=lambda call: min(timeit.repeat(partial(call, values), number=1, repeat=2)))
        for calls, values in zip(settings, inputs, strict=True)
    )


def batches(stack, npix, threads):
    """Enough maps to fill the threads and hide the cost of a call, and few enough to stay in cache."""
    size = threads * max(1, 2**17 // npix)
    return [stack[start : start + size] for start in range(0, len(stack), size)]


def inpaint(maps, mask, lmax, cl=None, iterations=50, threads=1):
    """The default recipe of `isw.inpaint`, in the maps' precision."""
    nside = hp.npix2nside(mask.size)
    synthesise, analyse = transforms(nside, lmax, threads)
    basis = np.vstack([np.ones(mask.size), hp.pix2vec(nside, np.arange(mask.size))])
    seen = basis[:, mask]
    normal = seen @ seen.T
    ell = hp.Alm.getlm(lmax)[0]
    active = ell > 1
    weight = np.zeros(ell.size, maps.dtype)
    weight[active] = ell[active] + 1 if cl is None else cl[ell[active]] ** -0.5
    keep, filled = mask.astype(maps.dtype), []
    for skies in batches(np.atleast_2d(maps), mask.size, threads):
        offset = np.linalg.solve(normal, seen @ skies[:, mask].T).T @ basis
        data = analyse(np.where(mask, skies - offset, 0).astype(maps.dtype))
        size = np.abs(data[:, active]) / weight[active]
        alm = np.zeros_like(data)
        levels = np.geomspace(size.max(axis=1), np.median(size, axis=1), iterations + 1, dtype=maps.dtype)
        for step, level in enumerate(levels[1:]):
            if step:
                model = synthesise(alm)
                model *= keep
                alm -= analyse(model)
            alm += data
            alm = soft_threshold(alm, level[:, None] * weight)
        filled.append(np.where(mask, skies, synthesise(alm) + offset))
    return np.concatenate(filled).reshape(maps.shape)


def soft_threshold(alm, level):
    return alm * np.maximum(0, 1 - level / np.maximum(np.abs(alm), 1e-30))


def signed_sums(terms, resamples, rng, chunk=128):
    """Sums of the rows of `terms` under random signs: random bits times one BLAS product."""
    single, sums = terms.astype(np.float32), []
    for start in range(0, resamples, chunk):
        shape = min(chunk, resamples - start), len(terms)
        bits = np.frombuffer(rng.bytes(shape[0] * shape[1] // 8 + 1), np.uint8)
        sums.append(np.unpackbits(bits, count=shape[0] * shape[1]).reshape(shape).astype(np.float32) @ single)
    return terms.sum(0) - 2.0 * np.concatenate(sums)


def restricted_pvalue(y, x, resamples, rng):
    return (1 + np.count_nonzero(signed_sums(x * y, resamples, rng) >= x @ y)) / (1 + resamples)


def leverage_pvalue(y, x, resamples, rng):
    """Eq 31-38, with the nested variance in closed form."""
    norm = x @ x
    slope, inflation = x @ y / norm, 1 / (1 - x**2 / norm)
    residual, weight = (y - slope * x) * inflation, (x * inflation) ** 2
    observed = slope * norm / np.linalg.norm(x * residual)
    total, cross = signed_sums(np.c_[x * residual, weight * x * residual], resamples, rng).T
    spread = weight @ residual**2 - 2 * total / norm * cross + (total / norm) ** 2 * (weight @ x**2)
    return (1 + np.count_nonzero(total / np.sqrt(spread) >= observed)) / (1 + resamples)


def pixel_covariance(cl, nside, mask, exact=False):
    """Sum of (2l+1)/4pi C_l P_l: by recurrence, or (faster, 1e-7) from a uniform table."""
    vectors = np.array(hp.pix2vec(nside, np.flatnonzero(mask)))
    series = (2 * np.arange(cl.size) + 1) / (4 * np.pi) * cl
    cosine = np.clip(vectors.T @ vectors, -1, 1)
    if exact:
        return np.polynomial.legendre.legval(cosine, series)
    chords = np.linspace(0, 2, 2**17 + 1)
    table = np.polynomial.legendre.legval(1 - chords**2 / 2, series)
    position = np.sqrt(2 - 2 * cosine) * 2**16
    cell = position.astype(np.int32)
    return table[cell] + (position - cell) * np.diff(table, append=table[-1])[cell]


def multipole_vectors(modes):
    """Batched companion-matrix eigenvalues; generic skies only."""
    ell = modes.shape[1] // 2
    positive = (modes[:, 1::2] + 1j * modes[:, 2::2]) / np.sqrt(2)
    negative = ((-1.0) ** np.arange(1, ell + 1) * positive.conj())[:, ::-1]
    series = np.c_[negative, modes[:, 0], positive] * np.sqrt(comb(2 * ell, np.arange(2 * ell + 1)))
    companion = np.zeros((len(modes), 2 * ell, 2 * ell), complex)
    companion[:, 1:, :-1] = np.eye(2 * ell - 1)
    companion[:, :, -1] = -series[:, :-1] / series[:, -1:]
    roots = np.linalg.eigvals(companion)
    roots = np.take_along_axis(roots, np.argsort(abs(roots), 1)[:, :ell], 1)
    return (
        np.stack([2 * roots.real, 2 * roots.imag, abs(roots) ** 2 - 1], -1) / (1 + abs(roots) ** 2)[..., None]
    )


def metropolis(mean, covariance, steps, rng, chains=1024):
    """Random-walk Metropolis with an optimally scaled proposal, vectorised over chains."""
    root = np.linalg.cholesky(covariance)
    here = rng.standard_normal((chains, mean.size))
    energy, kept = np.einsum("ij,ij->i", here, here), []
    for _ in range(steps // chains):
        trial = here + 2.38 / np.sqrt(mean.size) * rng.standard_normal(here.shape)
        trial_energy = np.einsum("ij,ij->i", trial, trial)
        accept = 2 * rng.standard_exponential(chains) > trial_energy - energy
        here, energy = np.where(accept[:, None], trial, here), np.where(accept, trial_energy, energy)
        kept.append(here)
    return mean + np.concatenate(kept) @ root.T
