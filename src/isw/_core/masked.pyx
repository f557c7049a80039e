"""The masked operator's tables, and jobs that pass stacks of real modes through it."""

import math

import numpy as np

from isw._core.cpu import path_index

from libc.math cimport M_PI, M_SQRT1_2, M_SQRT2, sqrt
from libc.stdint cimport int64_t

cdef extern from "masked.h" nogil:
    enum:
        MASKED_ALIGNMENT
        MASKED_MAX_LMAX
        MASKED_MAX_THREADS

    ctypedef struct masked_sizes:
        int lanes, rings, order_blocks, ring_blocks
        size_t plan_bytes, sky_bytes, scratch_bytes

    ctypedef struct masked_job:
        const void *plan
        const void *input
        void *output
        int input_lmax, output_lmax, iterations, hard, completed, threads
        const void *levels
        const void *weights
        void *sky

    ctypedef struct masked_kernels:
        masked_sizes (*sizes)(int lmax) noexcept nogil
        void (*lay_out)(void *plan, int lmax) noexcept nogil
        void (*prepare_orders)(void *plan, int block, void *scratch) noexcept nogil
        void (*prepare_rings)(void *plan, int block, const double *, const double *, void *) noexcept nogil
        int64_t (*tasks_per_sky)(const masked_job *job) noexcept nogil
        void (*run)(masked_job *job, int thread, int64_t end, void *scratch) noexcept nogil

    const masked_kernels *masked_table32(int path)
    const masked_kernels *masked_table64(int path)


cdef void *address(array) except? NULL:
    cdef const unsigned char[::1] memory = array.reshape(-1).view(np.uint8)
    return <void *>&memory[0]


cdef void *aligned(memory) except? NULL:
    """The first aligned byte of an array that has MASKED_ALIGNMENT bytes to spare."""
    cdef char *start = <char *>address(memory)
    return start + (MASKED_ALIGNMENT - <size_t>start % MASKED_ALIGNMENT)


cdef working_memory(size_t size):
    return np.empty(size + MASKED_ALIGNMENT, np.uint8)


cdef class Plan:
    """Tables for one band limit, precision and vector path. They are zero until each block is prepared."""

    cdef const masked_kernels *kernels
    cdef readonly masked_sizes sizes
    cdef readonly int lmax
    cdef readonly object dtype
    cdef object memory
    cdef void *tables

    def __cinit__(self, int lmax, dtype):
        self.lmax, self.dtype = lmax, np.dtype(dtype)
        if not 0 <= lmax <= MASKED_MAX_LMAX or self.dtype not in (np.float32, np.float64):
            raise ValueError(f"no plan for lmax {lmax} in {self.dtype}")
        path = path_index()
        self.kernels = masked_table32(path) if self.dtype == np.float32 else masked_table64(path)
        self.sizes = self.kernels.sizes(lmax)
        self.memory = np.zeros(self.sizes.plan_bytes + MASKED_ALIGNMENT, np.uint8)
        self.tables = aligned(self.memory)
        self.kernels.lay_out(self.tables, lmax)

    def prepare_orders(self, int block):
        if not 0 <= block < self.sizes.order_blocks:
            raise ValueError(f"no order block {block}")
        memory = working_memory(self.sizes.scratch_bytes)
        cdef void *scratch = aligned(memory)
        with nogil:
            self.kernels.prepare_orders(self.tables, block, scratch)

    def prepare_rings(self, int block, const double[:, :, ::1] spectra, const double[::1] areas):
        """`spectra`: [north or south, lane, order up to 2 lmax], complex viewed as real. `areas`: [lane]."""
        shape = spectra.shape[0], spectra.shape[1], spectra.shape[2], areas.shape[0]
        lanes = self.sizes.lanes
        if not 0 <= block < self.sizes.ring_blocks or shape != (2, lanes, 4 * self.lmax + 2, lanes):
            raise ValueError(f"no ring block {block} with spectra and areas of shape {shape}")
        memory = working_memory(self.sizes.scratch_bytes)
        cdef void *scratch = aligned(memory)
        with nogil:
            self.kernels.prepare_rings(self.tables, block, &spectra[0, 0, 0], &areas[0], scratch)

    cdef check(self, array, rows):
        if type(array) is not np.ndarray or array.dtype != self.dtype or not array.flags.c_contiguous:
            raise ValueError(f"need a contiguous array of {self.dtype}")
        if array.ndim != 2 or len(array) != rows or not array.size or not array.flags.aligned:
            raise ValueError(f"need {rows} aligned rows, not shape {array.shape}")

    cdef int lmax_of(self, modes, rows) except -1:
        self.check(modes, rows)
        lmax = math.isqrt(modes.shape[1]) - 1
        if (lmax + 1) ** 2 != modes.shape[1] or lmax > self.lmax:
            raise ValueError(f"{modes.shape[1]} modes do not fit a plan for lmax {self.lmax}")
        return lmax


cdef class Job:
    """G times each sky, or with `levels` [sky, iteration] and `weights` [l], the inpainting of each."""

    cdef masked_job job
    cdef Plan plan
    cdef tuple arrays
    cdef readonly int64_t tasks
    cdef readonly int threads

    def __cinit__(
        self, Plan plan not None, skies, out, levels=None, weights=None, bint hard=0, bint completed=0,
        *, int threads=1
    ):
        self.plan = plan
        self.threads = self.job.threads = max(1, min(threads, MASKED_MAX_THREADS))
        self.job.input_lmax = plan.lmax_of(skies, len(skies))
        self.job.output_lmax = plan.lmax_of(out, len(skies))
        if not out.flags.writeable:
            raise ValueError("the output is read-only")
        if levels is not None:
            plan.check(levels, len(skies))
            if not self.job.input_lmax == self.job.output_lmax == plan.lmax == len(weights) - 1:
                raise ValueError(f"inpainting needs modes and weights up to lmax {plan.lmax}")
            padded = np.full(plan.lmax + 2 * plan.sizes.lanes + 5, np.inf, plan.dtype)
            padded[:plan.lmax + 1] = weights
            weights = padded
            self.job.iterations, self.job.hard, self.job.completed = levels.shape[1], hard, completed
            self.job.levels = address(levels)
            self.job.weights = address(weights)
        memory = working_memory(plan.sizes.sky_bytes)
        self.arrays = skies, out, levels, weights, memory
        self.job.plan = plan.tables
        self.job.input = address(skies)
        self.job.output = address(out)
        self.job.sky = aligned(memory)
        self.tasks = len(skies) * plan.kernels.tasks_per_sky(&self.job)

    def run(self, int64_t end, unsigned int thread=0):
        """Do the tasks below `end`. Threads that call this at the same time share them."""
        memory = working_memory(self.plan.sizes.scratch_bytes)
        cdef void *scratch = aligned(memory)
        with nogil:
            self.plan.kernels.run(&self.job, thread % self.threads, min(end, self.tasks), scratch)


cdef void scaled_row(const double *modes, Py_ssize_t ell, double scale, double *row) noexcept nogil:
    """√2 a_lm of one multipole, as pairs of real and imaginary parts from m = 0."""
    cdef Py_ssize_t at
    row[0], row[1] = M_SQRT2 * scale * modes[ell * ell], 0
    for at in range(1, 2 * ell + 1):
        row[at + 1] = scale * modes[ell * ell + at]


def times_low_modes(const double[::1] modes not None, double[:, ::1] out not None):
    """Write a field's products with the four real modes of l <= 1. `modes` go one multipole further.

    These are the recurrences of cos θ Y_lm and sin θ exp(±iφ) Y_lm.
    """
    cdef Py_ssize_t lmax = math.isqrt(out.shape[1]) - 1, ell, m, at
    if out.shape[0] != 4 or out.shape[1] != (lmax + 1) ** 2 or modes.shape[0] < (lmax + 2) ** 2:
        raise ValueError("the products do not match the modes")
    cdef double[::1] below = np.zeros(2 * lmax + 4), above = np.zeros(2 * lmax + 4)
    cdef double[::1] roots = np.sqrt(np.arange(-1.0, 2 * lmax + 3).clip(0))
    cdef const double *r = &roots[1]
    cdef double monopole = sqrt(0.25 / M_PI), norm = sqrt(0.75 / M_PI), down, up
    cdef double[2] same, lowered, raised
    with nogil:
        for at in range(out.shape[1]):
            out[0, at] = monopole * modes[at]
        for ell in range(lmax + 1):
            if ell:
                scaled_row(&modes[0], ell - 1, norm / sqrt(4.0 * ell * ell - 1), &below[0])
            scaled_row(&modes[0], ell + 1, norm / sqrt(4.0 * (ell + 1) * (ell + 1) - 1), &above[0])
            out[1, ell * ell] = M_SQRT1_2 * (ell * below[0] + (ell + 1) * above[0])
            down, up = r[ell] * r[ell - 1], r[ell + 1] * r[ell + 2]
            out[2, ell * ell] = M_SQRT1_2 * (up * above[2] - down * below[2])
            out[3, ell * ell] = M_SQRT1_2 * (up * above[3] - down * below[3])
            for m in range(1, ell + 1):
                for at in range(2):
                    same[at] = (r[ell + m] * r[ell - m] * below[2 * m + at]
                                + r[ell + m + 1] * r[ell - m + 1] * above[2 * m + at])
                    lowered[at] = (r[ell - m] * r[ell - m - 1] * below[2 * m + 2 + at]
                                   - r[ell + m + 1] * r[ell + m + 2] * above[2 * m + 2 + at])
                    raised[at] = (r[ell - m + 1] * r[ell - m + 2] * above[2 * m - 2 + at]
                                  - r[ell + m] * r[ell + m - 1] * below[2 * m - 2 + at])
                at = ell * ell + 2 * m - 1
                out[1, at], out[1, at + 1] = same[0], same[1]
                out[2, at], out[2, at + 1] = -0.5 * (raised[0] + lowered[0]), -0.5 * (raised[1] + lowered[1])
                out[3, at], out[3, at + 1] = 0.5 * (raised[1] - lowered[1]), 0.5 * (lowered[0] - raised[0])
