"""The spectra that a detection assumes."""

from dataclasses import KW_ONLY, InitVar, dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from isw._base.errors import InputError
from isw._base.types import Array, FilePath, Spectrum
from isw.theory.cmb import checked_cmb_spectrum, resembles_cmb, spectrum_array
from isw.theory.cosmology import Cosmology

ROUNDING = 1e-4
"""How far a correlation may pass 1, as it does in tables saved with few digits."""
_LIKE_DL = "{} rises like D_l = l (l + 1) C_l / 2π, but must be raw C_l; divide it by that factor"


@dataclass(frozen=True, eq=False)
class Spectra:
    """Raw C_l from l = 0, with no beam, pixel window or noise. Their lengths may differ.

    Attributes
    ----------
    tt
        The total CMB spectrum in µK², ISW included. A path is read by `read_cmb_spectrum`.
    gg
        The tracer's spectrum without shot noise: shape (L,), or (n, n, L) for n tracers.
    gt
        The cross spectrum with the whole temperature, in µK: shape (L,), or (n, L).
    gt_late
        The late ISW effect's part of `gt`, in the same shape, where the two differ.
    isw
        The spectrum of the whole late ISW effect in µK², where it is known.
    check_units
        False accepts spectra that look like D_l or another unit, as those of an unusual universe may.

    Examples
    --------
    >>> import isw
    >>> theory = isw.theory_spectra(([0.5, 1], [1]), bias=1, lmax=30)
    >>> isw.Spectra(tt=theory.tt, gg=4 * theory.gg, gt=2 * theory.gt)
    Spectra(tracers=1, lmax=30)
    """

    tt: Spectrum
    gg: Array
    gt: Array
    _: KW_ONLY
    isw: Spectrum | None = None
    gt_late: Array | None = None
    check_units: InitVar[bool] = True

    def __post_init__(self, check_units: bool) -> None:
        object.__setattr__(self, "tt", checked_cmb_spectrum(self.tt, "tt"))
        object.__setattr__(self, "gg", spectrum_array("gg", self.gg, dimensions=(1, 3), signed=True))
        object.__setattr__(self, "gt", spectrum_array("gt", self.gt, dimensions=(1, 2), signed=True))
        if self.isw is not None:
            object.__setattr__(self, "isw", spectrum_array("isw", self.isw))
        if self.gt_late is not None:
            late = spectrum_array("gt_late", self.gt_late, dimensions=(1, 2), signed=True)
            if late.shape != self.gt.shape:
                raise InputError(f"gt_late has shape {late.shape}; give it the shape of gt, {self.gt.shape}")
            object.__setattr__(self, "gt_late", late)
        if self.gg_matrix.shape[:2] != (self.tracers, self.tracers):
            raise InputError(
                f"gg has shape {self.gg.shape} and gt {self.gt.shape}; for n tracers use (n, n, L) and (n, L)"
            )
        spectrum_array("gg", self.gg_diagonal, dimensions=(2,))
        if check_units and resembles_cmb(self.tt):
            _check_conventions(self)
        _check_possible(self)

    def __repr__(self) -> str:
        return f"Spectra(tracers={self.tracers}, lmax={self.lmax})"

    @property
    def lmax(self) -> int:
        """The last multipole that tt, gg and gt all have."""
        return min(self.tt.shape[-1], self.gg.shape[-1], self.gt.shape[-1]) - 1

    @property
    def tracers(self) -> int:
        return len(self.gt_matrix)

    @property
    def gg_matrix(self) -> Array:
        """gg with shape (n, n, L), also for one tracer."""
        return self.gg if self.gg.ndim == 3 else self.gg[None, None]

    @property
    def gg_diagonal(self) -> Array:
        """Each tracer's own spectrum, with shape (n, L)."""
        return np.einsum("iil->il", self.gg_matrix)

    @property
    def gt_matrix(self) -> Array:
        """gt with shape (n, L), also for one tracer."""
        return np.atleast_2d(self.gt)

    @property
    def gt_late_matrix(self) -> Array:
        """The cross spectrum with the late ISW effect alone, with shape (n, L). By default it is gt."""
        return np.atleast_2d(self.gt if self.gt_late is None else self.gt_late)

    def tracer(self, index: int) -> "Spectra":
        """One tracer's spectra, with one axis each."""
        late = None if self.gt_late is None else self.gt_late_matrix[index]
        gg, gt = self.gg_matrix[index, index], self.gt_matrix[index]
        return Spectra(self.tt, gg, gt, isw=self.isw, gt_late=late, check_units=False)


CmbSpectrumLike: TypeAlias = ArrayLike | Spectra | Cosmology | FilePath
"""TT as C_l in µK², anything that holds it, a table's path, or a preset's name."""


def correlations(covariance: Array) -> tuple[Array, Array]:
    """Split matrices of shape (L, n, n) into standard deviations and correlation matrices."""
    deviation = np.sqrt(np.abs(np.einsum("lii->li", covariance)))
    scale = np.where(deviation > 0, deviation, 1e-100)
    return deviation, covariance / scale[:, :, None] / scale[:, None, :]


def covariance_root(covariance: Array, *, inverse: bool = False) -> Array:
    """R with R Rᵀ equal to each of the matrices (L, n, n), or R's pseudo-inverse.

    It comes from the symmetric root of the correlations, which is unique and blind to each tracer's scale.
    """
    deviation, correlation = correlations(covariance)
    values, vectors = np.linalg.eigh(correlation)
    root = np.sqrt(np.where(values > ROUNDING**2, values, 0))
    if inverse:
        return (vectors * _reciprocal(root)[:, None]) @ vectors.mT * _reciprocal(deviation)[:, None]
    return deviation[:, :, None] * (vectors * root[:, None]) @ vectors.mT


def predicted_weights(gg: Array, gt: Array) -> Array:
    """The CMB that tracers predict, as weights (L, n) of the unit normals that `covariance_root` mixes."""
    return np.einsum("lij,lj->li", covariance_root(gg, inverse=True), gt)


def with_cmb(gg: Array, gt: Array, tt: Spectrum) -> Array:
    """The covariance (L, n + 1, n + 1) of the tracers and then the CMB."""
    return np.block([[gg, gt[:, :, None]], [gt[:, None, :], tt[:, None, None]]])


def first_impossible(covariance: Array) -> int | None:
    """The first of the matrices (L, n, n) that is not positive semi-definite."""
    correlation = correlations(covariance)[1]
    try:
        np.linalg.cholesky(correlation + ROUNDING * np.eye(covariance.shape[-1]))
    except np.linalg.LinAlgError:
        return int(np.argmax(np.linalg.eigvalsh(correlation)[:, 0] < -ROUNDING / 2))
    return None


def _reciprocal(values: Array) -> Array:
    return 1 / np.where(values > 0, values, np.inf)


def _check_possible(spectra: Spectra) -> None:
    gg = np.moveaxis(spectra.gg_matrix, -1, 0)
    if not np.allclose(correlations(gg)[1], correlations(gg.mT)[1], atol=ROUNDING):
        raise InputError("gg is not symmetric in its first two axes; fill gg[j, i] as well as gg[i, j]")
    if (ell := first_impossible(gg)) is not None:
        raise InputError(f"gg is impossible at l={ell}: its tracers are more than fully correlated")
    used = slice(2, spectra.lmax + 1)
    joint = with_cmb(gg[used], spectra.gt_matrix.T[used], spectra.tt[used])
    if (index := first_impossible(joint)) is not None:
        raise InputError(
            f"gt is impossible at l={index + 2}: gt² exceeds gg × tt; check that all three are raw C_l, "
            "not D_l, with tt in µK² and gt in µK"
        )


def _check_conventions(spectra: Spectra) -> None:
    """Slips that the real sky rules out. Toy spectra, whose tt is not the CMB's, are left alone."""
    gg, used = spectra.gg_diagonal, slice(2, spectra.lmax + 1)
    # P(k) rises no faster than k, so neither can a projection of it.
    if _rises(gg, 5):
        raise InputError(_LIKE_DL.format("gg"))
    bound = np.sqrt(gg[:, used] * spectra.tt[used])
    correlation = np.abs(spectra.gt_matrix[:, used]) * _reciprocal(bound)
    strength = _isw_strength(spectra)
    # With dark energy, the ISW effect's share of the CMB falls with l.
    if strength > 0.3 and _rises(np.pad(correlation, ((0, 0), (2, 0))), 2.5):
        raise InputError(_LIKE_DL.format("gt"))
    strongest = correlation.max()
    if 0 < strongest < 7e-4 * strength:
        raise InputError(
            f"gt implies a correlation of only {strongest:.1g} with the CMB, so its unit is probably K "
            "(as in pyccl), mK or ΔT/T; give it in µK. If the ISW effect is that weak, pass check_units=False"
        )


def _isw_strength(spectra: Spectra) -> float:
    """The stated ISW effect's amplitude over that of the real sky, where it is a fifth of the quadrupole."""
    share = 1.0 if spectra.isw is None else spectra.isw[2] / max(spectra.tt[2], 1) / 0.2
    # Radiation alone makes potentials decay by more than this, so a smaller spectrum is in K².
    return 1.0 if share < 1e-10 else min(1.0, share**0.5)


def _rises(spectra: Array, factor: float) -> bool:
    """Whether every row grows by this factor from l = 2…4 to l = 10…20."""
    low, high = spectra[:, 2:5], spectra[:, 10:21]
    return high.shape[1] == 11 and bool(low.all() and (high.mean(axis=1) > factor * low.mean(axis=1)).all())
