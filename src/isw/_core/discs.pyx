"""Sums over many discs of a HEALPix RING map, and their adjoint. `kernels/discs.h` describes the tables."""

from libc.stdint cimport uint8_t

import numpy as np

from isw._core import cpu

cdef extern from "discs.h" nogil:
    enum: DISC_RINGS, DISC_PADDING
    ctypedef struct disc_grid:
        size_t count, longest
        const double *colatitude
        const double *cosine
        const double *cosecant
        const double *length
        const double *shift
        const double *start
        const uint8_t *observed
    ctypedef struct disc_set:
        size_t count, sizes
        const double *colatitude
        const double *cosine
        const double *cosecant
        const double *turns
        const double *radius
        const double *cos_radius
    ctypedef struct discs_kernels:
        void (*sum)(const disc_grid *, const disc_set *, const double *, double *, double *) noexcept nogil
        void (*paint)(const disc_grid *, const disc_set *, const double *, double *, float *) noexcept nogil
    const discs_kernels *discs_table64(int path)

RINGS = DISC_RINGS


cdef class Discs:
    """Discs of `radii`, of shape (sizes, centres), about centres sorted by colatitude. All in radians.

    `rings` has the rows colatitude, length and shift.
    """

    cdef disc_grid grid
    cdef disc_set discs
    cdef Py_ssize_t pixels
    cdef object held

    def __init__(self, rings, const uint8_t[::1] observed, colatitudes, longitudes, radii):
        ring_angles, lengths, shifts = rings
        if len(lengths) % DISC_RINGS or lengths.sum() != observed.shape[0] or not radii.size:
            raise ValueError("the rings must come in whole groups and cover the map, with at least one disc")
        if radii.shape[1:] != colatitudes.shape or not np.isfinite(colatitudes + longitudes + radii).all():
            raise ValueError("each centre needs a finite position and radii")
        starts = np.cumsum(lengths) - lengths
        cdef const double[:, ::1] grid = np.array([*_angle_rows(ring_angles), lengths, shifts, starts], float)
        cdef const double[:, ::1] centres = np.array(
            [*_angle_rows(colatitudes), longitudes / (2 * np.pi) % 1]
        )
        # A disc of no radius holds no pixel, even one at its very centre.
        cosines = np.where(radii > 0, np.cos(np.minimum(radii, np.pi)), 2)
        cdef const double[:, :, ::1] sizes = np.array([radii, cosines], float, order="C")
        self.held, self.pixels = (grid, centres, sizes, observed), observed.shape[0]
        self.grid = disc_grid(
            grid.shape[1], int(lengths.max()), &grid[0, 0], &grid[1, 0], &grid[2, 0], &grid[3, 0],
            &grid[4, 0], &grid[5, 0], &observed[0],
        )
        self.discs = disc_set(
            sizes.shape[2], sizes.shape[1], &centres[0, 0], &centres[1, 0], &centres[2, 0], &centres[3, 0],
            &sizes[0, 0, 0], &sizes[1, 0, 0],
        )

    def sums(self, const double[::1] values=None):
        """Shape (sizes, centres, 2): each disc's count of observed pixels, and their sum of `values`."""
        if values is not None and values.shape[0] != self.pixels:
            raise ValueError("the map does not have the rings' pixels")
        result = np.zeros((self.discs.sizes, self.discs.count, 2))
        cdef double[:, :, ::1] sums = result
        cdef double[::1] scratch = self._scratch()
        cdef const double *given = NULL
        if values is not None:
            given = &values[0]
        cdef const discs_kernels *kernels = discs_table64(cpu.path_index())
        with nogil:
            kernels.sum(&self.grid, &self.discs, given, &scratch[0], &sums[0, 0, 0])
        return result

    def paint(self, const double[:, ::1] heights, float[::1] out):
        """Fill `out` with the summed heights of the discs on each observed pixel."""
        wanted = self.discs.sizes, self.discs.count, self.pixels
        if (heights.shape[0], heights.shape[1], out.shape[0]) != wanted:
            raise ValueError("paint needs a height for each disc, and a map with the rings' pixels")
        cdef double[::1] scratch = self._scratch()
        cdef const discs_kernels *kernels = discs_table64(cpu.path_index())
        with nogil:
            kernels.paint(&self.grid, &self.discs, &heights[0, 0], &scratch[0], &out[0])

    cdef _scratch(self):
        return np.empty(2 * DISC_RINGS * (self.grid.longest + DISC_PADDING))


def _angle_rows(colatitudes):
    return colatitudes, np.cos(colatitudes), 1 / np.maximum(np.sin(colatitudes), 1e-100)
