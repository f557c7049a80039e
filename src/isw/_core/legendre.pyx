"""A Legendre series of the angle between every two pixels of a list."""

from libc.stdint cimport int32_t

import numpy as np

from isw._core import cpu

cdef extern from "legendre.h" nogil:
    enum:
        LEGENDRE_PIECE

    ctypedef struct legendre_series:
        const double *coefficients
        const double *damping
        Py_ssize_t terms

    ctypedef struct legendre_kernels:
        void (*sum_at)(const legendre_series *, double *, Py_ssize_t) noexcept nogil
        void (*triangle_rows)(const double *, int32_t, const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t,
                              double *) noexcept nogil

    const legendre_kernels *legendre_table64(int path)

PIECE = LEGENDRE_PIECE


cdef class Series:
    """The sum of ``coefficients[l]`` P_l, rescaled so that a step of its recurrence is two multiply-adds."""

    cdef const double[::1] coefficients, damping
    cdef legendre_series series

    def __cinit__(self, coefficients):
        terms = len(coefficients) // 2 * 2 + 2
        ell = np.arange(terms + 1.0)
        scaled = np.zeros(terms)
        scaled[:len(coefficients)] = coefficients
        scaled[1:] *= np.cumprod(1 - 0.5 / ell[1:terms])
        self.coefficients, self.damping = scaled, ell**2 / (ell**2 - 0.25)
        self.series = legendre_series(&self.coefficients[0], &self.damping[0], terms)


def sum_at(Series series not None, double[::1] values not None):
    """Replace each squared chord by the series there."""
    cdef const legendre_kernels *kernels = legendre_table64(cpu.path_index())
    if values.shape[0]:
        with nogil:
            kernels.sum_at(&series.series, &values[0], values.shape[0])


cdef class Pairs:
    """Pixels as unit vectors of shape (3, size), and the series as `pieces` of shape (cells, 2, PIECE)."""

    cdef const double[:, ::1] xyz
    cdef const double[:, :, ::1] pieces

    def __cinit__(self, xyz, pieces):
        self.xyz, self.pieces = np.array(xyz, float, order="C"), np.array(pieces, float, order="C")
        if len(xyz) != 3 or not (abs(xyz) <= 1).all():
            raise ValueError("not unit vectors")
        if pieces.shape[1:] != (2, PIECE) or not 0 < len(pieces) < 2**28:
            raise ValueError("not the pieces of a series")


def triangle_rows(Pairs pairs not None, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out not None):
    """Fill some rows up to the diagonal, and their mirror image."""
    cdef Py_ssize_t size = pairs.xyz.shape[1]
    if out.shape[0] != size or out.shape[1] != size or not 0 <= start < stop <= size:
        raise ValueError("the rows or the output do not match the pixels")
    cdef const legendre_kernels *kernels = legendre_table64(cpu.path_index())
    with nogil:
        kernels.triangle_rows(&pairs.pieces[0, 0, 0], pairs.pieces.shape[0], &pairs.xyz[0, 0], size, start,
                              stop, &out[0, 0])


def polynomials(const double[::1] cosines not None, double[:, ::1] out not None):
    """Write P_l at each cosine into row l of `out`."""
    cdef Py_ssize_t count = cosines.shape[0], ell, node
    cdef const double *x = &cosines[0]
    cdef const double *last
    cdef const double *earlier
    cdef double *row
    cdef double up, down
    if out.shape[1] != count or not count:
        raise ValueError("the table does not match the cosines")
    with nogil:
        for ell in range(out.shape[0]):
            row = &out[ell, 0]
            if ell < 2:
                for node in range(count):
                    row[node] = x[node] if ell else 1
                continue
            last, earlier = &out[ell - 1, 0], &out[ell - 2, 0]
            up, down = (2.0 * ell - 1) / ell, (ell - 1.0) / ell
            for node in range(count):
                row[node] = up * x[node] * last[node] - down * earlier[node]
