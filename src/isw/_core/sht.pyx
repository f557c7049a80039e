"""Spherical harmonic transforms as lists of stages. See kernels/sht.h."""

from libc.stdint cimport int32_t, int64_t, uintptr_t

import numpy as np

from isw._core.cpu import path_index

cdef extern from "sht.h" nogil:
    enum:
        SHT_GROUP, SHT_MOST_FIELDS, SHT_ORDERS_PER_TASK
        SHT_FROM_ALM, SHT_TO_PIXELS, SHT_FROM_PIXELS, SHT_SPREAD, SHT_ALIAS, SHT_TO_ALM

    ctypedef struct sht_group:
        int32_t first_order, stop_order, slot, first_near, stop_near

    ctypedef struct sht_stage:
        int32_t kind, first, stop, stop_task

    ctypedef struct sht_plan:
        int lmax, mmax, spin, nodes, widest, most_near
        int64_t nside
        double reach, sharpness
        const double *cosine
        const double *sine
        const double *position
        const double *weight
        const double *aliased
        const double *length
        const sht_group *groups
        const sht_stage *stages

    ctypedef struct sht_map:
        void *pixels
        int item_bytes

    ctypedef struct sht_job:
        const sht_plan *plan
        int fields, unseen_is_zero, slots
        double *input[SHT_MOST_FIELDS]
        double *output[SHT_MOST_FIELDS]
        sht_map maps[SHT_MOST_FIELDS]
        void *sums
        int32_t (*taken)[2]

    ctypedef struct sht_kernels:
        size_t (*slot_bytes)(const sht_job *) noexcept nogil
        size_t (*scratch_bytes)(const sht_job *) noexcept nogil
        void (*run)(sht_job *, int, int64_t, void *) noexcept nogil
        int (*rotate)(double *, int, int, const double *, int, int) noexcept nogil

    const sht_kernels *sht_table64(int path)

GROUP, MOST_FIELDS = SHT_GROUP, SHT_MOST_FIELDS
FROM_ALM, TO_PIXELS, FROM_PIXELS = SHT_FROM_ALM, SHT_TO_PIXELS, SHT_FROM_PIXELS
SPREAD, ALIAS, TO_ALM = SHT_SPREAD, SHT_ALIAS, SHT_TO_ALM


cdef require(bint holds, str message):
    if not holds:
        raise ValueError(message)


cdef class Plan:
    """`rings` has the six rows of numbers in sht_plan, and `groups` a row for each sht_group.

    Each stage is a kind, its first group and the one after its last. Without pixels, `nside` is 0.
    """

    cdef sht_plan plan
    cdef const double[:, ::1] rings
    cdef const int32_t[:, ::1] groups
    cdef int32_t[:, ::1] stages
    cdef int kinds, tasks
    cdef readonly int slots

    def __cinit__(self, int lmax, int mmax, int spin, int nside, rings, groups, stages, int nodes=0,
                  double reach=0, double sharpness=0):
        self.rings, self.groups = np.array(rings, float, order="C"), np.array(groups, np.int32, order="C")
        cdef int index, count = self.groups.shape[0]
        require(0 <= mmax <= lmax < 2**20 and 0 <= spin <= lmax, "mmax and spin must lie between 0 and lmax")
        require(0 <= nside < 2**20 and nodes >= 0 and nodes % SHT_GROUP == 0, "there are no such rings")
        require(count and self.groups.shape[1] == 5, "each group needs five numbers")
        require(self.rings.shape[0] == 6 and self.rings.shape[1] == count * SHT_GROUP, "each ring needs six")
        require(len(stages), "there is no stage")
        self.stages = np.zeros((len(stages), 4), np.int32)
        self.plan = sht_plan(
            lmax, mmax, spin, nodes, 0, 0, nside, reach, sharpness, &self.rings[0, 0], &self.rings[1, 0],
            &self.rings[2, 0], &self.rings[3, 0], &self.rings[4, 0], &self.rings[5, 0],
            <const sht_group *>&self.groups[0, 0], <const sht_stage *>&self.stages[0, 0],
        )
        for index in range(count):
            self.add_group(self.plan.groups[index])
        for index, (kind, first, stop) in enumerate(stages):
            self.add_stage(<sht_stage *>&self.stages[index, 0], kind, first, stop)

    cdef add_group(self, sht_group group):
        require(0 <= group.first_order < group.stop_order <= self.plan.mmax + 1, "there are no such orders")
        require(0 <= group.first_near <= group.stop_near <= self.rings.shape[1], "there are no such rings")
        require(group.first_near % 8 == group.stop_near % 8 == 0, "near rings come in whole vectors")
        require(0 <= group.slot < self.groups.shape[0], "there is no such slot")
        self.slots = max(self.slots, group.slot + 1)

    cdef add_stage(self, sht_stage *stage, int kind, int first, int stop):
        require(
            0 <= kind <= SHT_TO_ALM and 0 <= first < stop <= self.groups.shape[0], "there is no such stage"
        )
        cdef int index, orders = 0, first_near, stop_near
        cdef bint legendre = kind == SHT_FROM_ALM or kind == SHT_TO_ALM
        if kind == SHT_TO_PIXELS or kind == SHT_FROM_PIXELS:
            require(self.plan.nside and first * SHT_GROUP >= self.plan.nodes, "these rings have no pixels")
        for index in range(first * SHT_GROUP, stop * SHT_GROUP if kind == SHT_ALIAS else 0):
            require(1 <= abs(self.plan.length[index]) < 2**30, "a ring has no pixels")
        for index in range(first, stop):
            orders = max(orders, self.plan.groups[index].stop_order)
            first_near, stop_near = self.plan.groups[index].first_near, self.plan.groups[index].stop_near
            if kind == SHT_SPREAD:
                require(self.tasks, "there is nothing to spread")
                first_near = max(first_near, (stage - 1).first * SHT_GROUP)
                stop_near = min(stop_near, (stage - 1).stop * SHT_GROUP)
            if kind == SHT_SPREAD or kind == SHT_TO_PIXELS and self.plan.nodes:
                require(first_near < stop_near, "a group has no near rings")
                self.plan.most_near = max(self.plan.most_near, stop_near - first_near)
        self.plan.widest = max(self.plan.widest, stop - first if legendre else 0)
        self.tasks += (orders - 1) // SHT_ORDERS_PER_TASK + 1 if legendre else stop - first
        self.kinds |= 1 << kind
        stage[0] = sht_stage(kind, first, stop, self.tasks)

    cdef bint has(self, int kind):
        return self.kinds >> kind & 1


cdef class Job:
    """A plan's stages, from the rows of `inputs` to those of `outputs`. Each is a map or a set of a_lm."""

    cdef sht_job job
    cdef const sht_kernels *kernels
    cdef list held
    cdef char *scratch
    cdef size_t scratch_bytes
    cdef readonly int tasks, threads

    def __cinit__(self, Plan plan not None, inputs, outputs, int threads=1, bint unseen_is_zero=False):
        cdef int field, fields = len(inputs)
        require(0 < fields == len(outputs) <= SHT_MOST_FIELDS, "the inputs and outputs do not match")
        require(not (plan.plan.spin and fields % 2), "each sky with spin has two fields")
        require(not (plan.has(SHT_FROM_PIXELS) and plan.has(SHT_TO_PIXELS)), "only one side can be a map")
        self.held, self.tasks, self.threads = [plan], plan.tasks, max(1, min(threads, plan.tasks))
        self.kernels = sht_table64(path_index())
        self.job.plan, self.job.slots = &plan.plan, plan.slots
        self.job.fields, self.job.unseen_is_zero = fields, unseen_is_zero
        for field in range(fields):
            if plan.has(SHT_FROM_ALM):
                self.job.input[field] = self.alm(inputs[field], False)
            if plan.has(SHT_TO_ALM):
                self.job.output[field] = self.alm(outputs[field], True)
            if plan.has(SHT_FROM_PIXELS):
                self.job.maps[field] = self.map(inputs[field], False)
            if plan.has(SHT_TO_PIXELS):
                self.job.maps[field] = self.map(outputs[field], True)
        cdef size_t slots = plan.slots + (self.threads if plan.plan.nodes and plan.has(SHT_TO_PIXELS) else 0)
        cdef size_t sums_bytes = slots * self.kernels.slot_bytes(&self.job)
        self.scratch_bytes = self.kernels.scratch_bytes(&self.job)
        cdef unsigned char[::1] memory = np.empty(
            sums_bytes + self.threads * self.scratch_bytes + 64, np.uint8
        )
        cdef int32_t[::1] taken = np.zeros(2 * plan.stages.shape[0], np.int32)
        self.held += [memory, taken]
        self.job.taken = <int32_t (*)[2]>&taken[0]
        self.job.sums = &memory[64 - <uintptr_t>&memory[0] % 64]
        self.scratch = <char *>self.job.sums + sums_bytes

    cdef void *address(self, row, int64_t size, bint written) except NULL:
        require(row.shape == (size,), "an array does not match lmax, mmax or nside")
        require(row.flags.writeable or not written, "an output is read-only")
        cdef const unsigned char[::1] data = row.view(np.uint8)
        self.held.append(row)
        return <void *>&data[0]

    cdef double *alm(self, row, bint written) except NULL:
        cdef int64_t lmax = self.job.plan.lmax, mmax = self.job.plan.mmax
        require(row.dtype == np.complex128, "a_lm must be complex128")
        return <double *>self.address(row, (mmax + 1) * (2 * lmax + 2 - mmax) // 2, written)

    cdef sht_map map(self, row, bint written):
        require(row.dtype in (np.float64, np.float32) or row.dtype == np.uint8 and not written, "not a map")
        return sht_map(
            self.address(row, 12 * self.job.plan.nside * self.job.plan.nside, written), row.itemsize
        )

    def run(self, int64_t end, int thread=0):
        """Do the tasks below `end`. Threads that call this together, each with its number, share them."""
        require(0 <= thread < self.threads, "the job has no such thread")
        with nogil:
            self.kernels.run(
                &self.job, thread, min(end, self.tasks), self.scratch + thread * self.scratch_bytes
            )


def rotate(double complex[:, ::1] alm not None, const double complex[:, ::1] phases not None, int first,
           int stop):
    cdef int64_t lmax = phases.shape[1] - 1
    if phases.shape[0] != 3 or alm.shape[1] != (lmax + 1) * (lmax + 2) // 2 or first < 0 or stop > lmax + 1:
        raise ValueError("the a_lm, the three phases and the degrees must share one lmax")
    cdef const sht_kernels *kernels = sht_table64(path_index())
    with nogil:
        status = kernels.rotate(<double *>&alm[0, 0], alm.shape[0], lmax, <double *>&phases[0, 0], first,
                                stop)
    if status:
        raise MemoryError
