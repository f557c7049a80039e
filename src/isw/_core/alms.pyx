"""Single passes over a_lm in healpy's layout. Memory bounds them, so they need no vector code."""

from libc.math cimport M_SQRT1_2, M_SQRT2, log, sqrt

ctypedef fused real:
    float
    double

ctypedef fused other_real:
    float
    double

ctypedef fused factor:
    double
    double complex


cdef check_size(Py_ssize_t size, Py_ssize_t lmax, Py_ssize_t mmax):
    if not 0 <= mmax <= lmax or size != (mmax + 1) * (2 * lmax + 2 - mmax) // 2:
        raise ValueError("the a_lm do not match lmax and mmax")


def scale(const double complex[::1] alm not None, const factor[::1] factors not None, Py_ssize_t mmax,
          double complex[::1] out not None):
    """out = a_lm times one factor for each l. `out` may be `alm`."""
    cdef Py_ssize_t lmax = factors.shape[0] - 1, ell, m
    check_size(alm.shape[0], lmax, mmax)
    check_size(out.shape[0], lmax, mmax)
    cdef const double *source = <const double *>&alm[0]
    cdef double *target = <double *>&out[0]
    cdef double re, im
    with nogil:
        for m in range(mmax + 1):
            for ell in range(m, lmax + 1):
                re, im = source[2 * ell], source[2 * ell + 1]
                if factor is double:
                    re, im = re * factors[ell], im * factors[ell]
                else:
                    re, im = (re * factors[ell].real - im * factors[ell].imag,
                              im * factors[ell].real + re * factors[ell].imag)
                target[2 * ell], target[2 * ell + 1] = re, im
            source += 2 * (lmax - m)
            target += 2 * (lmax - m)


def cross_power(const double complex[::1] first not None, const double complex[::1] second not None,
                Py_ssize_t lmax, Py_ssize_t mmax, double[::1] out not None):
    """Write the spectrum, as far as both `out` and lmax reach. Imaginary parts at m = 0 are ignored."""
    cdef Py_ssize_t stop = min(out.shape[0], lmax + 1), start = 0, ell, m
    check_size(first.shape[0], lmax, mmax)
    check_size(second.shape[0], lmax, mmax)
    with nogil:
        for ell in range(stop):
            out[ell] = 0.5 * first[ell].real * second[ell].real
        for m in range(1, min(mmax + 1, stop)):
            start += lmax + 1 - m
            for ell in range(m, stop):
                out[ell] += (first[start + ell].real * second[start + ell].real
                             + first[start + ell].imag * second[start + ell].imag)
        for ell in range(stop):
            out[ell] /= ell + 0.5


def cholesky(double[:, :, ::1] matrices not None, double excess):
    """Factor each lower triangle in place, taking a variance that is not positive as zero.

    Returns (l, field, explained variance, own variance) where a correlation first passes 1 by `excess`.
    """
    cdef Py_ssize_t fields = matrices.shape[1], ell, i, j, k
    cdef double shared, largest
    impossible = None
    if matrices.shape[2] != fields:
        raise ValueError("the matrices are not square")
    for i in range(fields):
        largest = 0
        for ell in range(matrices.shape[0]):
            largest = max(largest, matrices[ell, i, i])
        for ell in range(matrices.shape[0]):
            for j in range(i + 1):
                shared = 0
                for k in range(j):
                    shared += matrices[ell, i, k] * matrices[ell, j, k]
                if j < i:
                    shared = matrices[ell, i, j] - shared
                    matrices[ell, i, j] = shared / matrices[ell, j, j] if matrices[ell, j, j] else 0
                    continue
                if not impossible and shared > (1 + excess) * max(matrices[ell, i, i], 0) + 1e-14 * largest:
                    impossible = ell, i, shared, matrices[ell, i, i]
                matrices[ell, i, i] = sqrt(max(matrices[ell, i, i] - shared, 0))
    return impossible


def correlate(double[:, ::1] parts not None, const double[:, :, ::1] roots not None, Py_ssize_t mmax):
    """Turn rows of unit normals, viewed as real numbers, into a_lm, given a lower Cholesky factor per l."""
    cdef Py_ssize_t lmax = roots.shape[0] - 1, fields = parts.shape[0], at, ell, m, i, j
    check_size(parts.shape[1] // 2, lmax, mmax)
    if roots.shape[1] != fields or roots.shape[2] != fields:
        raise ValueError("each factor needs a row and a column for each field")
    cdef double re, im
    with nogil:
        for i in range(fields - 1, -1, -1):
            at = 0
            for m in range(mmax + 1):
                for ell in range(m, lmax + 1):
                    re = im = 0
                    for j in range(i + 1):
                        re += roots[ell, i, j] * parts[j, at]
                        im += roots[ell, i, j] * parts[j, at + 1]
                    parts[i, at], parts[i, at + 1] = re * M_SQRT1_2 if m else re, im * M_SQRT1_2 if m else 0
                    at += 2


def polar_normals(double[::1] uniforms not None):
    """Marsaglia's polar method on pairs of uniforms, in place. Returns how many normals it left."""
    cdef Py_ssize_t kept = 0, i
    cdef double x, y, square
    with nogil:
        # Rejecting without a branch is what makes this quick.
        for i in range(0, uniforms.shape[0] - 1, 2):
            x, y = 2 * uniforms[i] - 1, 2 * uniforms[i + 1] - 1
            uniforms[kept], uniforms[kept + 1] = y, x
            square = x * x + y * y
            kept += 2 * ((square < 1) & (square != 0))
        for i in range(0, kept, 2):
            y, x = uniforms[i], uniforms[i + 1]
            square = x * x + y * y
            square = sqrt(-2 * log(square) / square)
            uniforms[i], uniforms[i + 1] = square * y, square * x
    return kept


cdef check_modes(Py_ssize_t skies, Py_ssize_t parts, Py_ssize_t mode_skies, Py_ssize_t modes,
                 Py_ssize_t lmax):
    check_size(parts // 2, lmax, lmax)
    if skies != mode_skies or modes != (lmax + 1) * (lmax + 1):
        raise ValueError("the modes do not match the a_lm")


def to_modes(const real[:, ::1] parts not None, Py_ssize_t lmax, other_real[:, ::1] modes not None):
    """`parts` is a stack of a_lm with mmax = lmax, viewed as real numbers."""
    check_modes(parts.shape[0], parts.shape[1], modes.shape[0], modes.shape[1], lmax)
    cdef Py_ssize_t sky, ell, m, at
    with nogil:
        for sky in range(parts.shape[0]):
            for ell in range(lmax + 1):
                at = 2 * ell
                modes[sky, ell * ell] = parts[sky, at]
                for m in range(1, ell + 1):
                    at += 2 * (lmax + 1 - m)
                    modes[sky, ell * ell + 2 * m - 1] = M_SQRT2 * parts[sky, at]
                    modes[sky, ell * ell + 2 * m] = M_SQRT2 * parts[sky, at + 1]


def from_modes(const real[:, ::1] modes not None, Py_ssize_t lmax, other_real[:, ::1] parts not None):
    check_modes(parts.shape[0], parts.shape[1], modes.shape[0], modes.shape[1], lmax)
    cdef Py_ssize_t sky, ell, m, at
    with nogil:
        for sky in range(parts.shape[0]):
            for ell in range(lmax + 1):
                parts[sky, 2 * ell], parts[sky, 2 * ell + 1] = modes[sky, ell * ell], 0
            at = 2 * (lmax + 1)
            for m in range(1, lmax + 1):
                for ell in range(m, lmax + 1):
                    parts[sky, at] = M_SQRT1_2 * modes[sky, ell * ell + 2 * m - 1]
                    parts[sky, at + 1] = M_SQRT1_2 * modes[sky, ell * ell + 2 * m]
                    at += 2
