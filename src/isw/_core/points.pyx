"""Points on the sphere: angles, vectors and HEALPix pixels. See kernels/points.h."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t
from libc.string cimport memcpy

import numpy as np

from isw._core.cpu import path_index

cdef extern from "points.h" nogil:
    enum:
        POINTS_PADDING
    const int64_t POINTS_DOUBT

    ctypedef struct points_setup:
        int operation, inputs, outputs
        int64_t nside
        int nested, degrees
        double margin
        double matrix[9]
        const double *rings

    ctypedef struct points_kernels:
        int (*run)(const points_setup *, const void **, void **, size_t) noexcept nogil
    const points_kernels *points_table64(int path)

cdef extern from "points_columns.h" nogil:
    enum:
        POINTS_BLOCK, POINTS_STEP, NARROW, SWAPPED, WHOLE

    ctypedef struct column:
        const char *data
        ptrdiff_t stride, size
        int type

    ctypedef union number:
        double real
        int64_t whole

    const void *block_of(column, ptrdiff_t, ptrdiff_t, number *)
    void ask_for_pixels(column, const number *, ptrdiff_t)
    void interpolate_block(column, const number *, ptrdiff_t, double *)

# In the order of points.h: inputs, outputs of int64 (q) and double (d), and whether it reads `rings`.
OPERATIONS = {
    "ang2pix": ("dd", "q", False),
    "vec2pix": ("ddd", "q", False),
    "pix2ang": ("q", "dd", True),
    "pix2vec": ("q", "ddd", True),
    "renumber": ("q", "q", False),
    "ang2vec": ("dd", "ddd", False),
    "vec2ang": ("ddd", "dd", False),
    "neighbours": ("q", "qqqqqqqq", False),
    "weights": ("dd", "qqqqdddd", True),
    "turn_angles": ("dd", "dd", False),
    "turn_vectors": ("ddd", "ddd", False),
    "turn_to_pixels": ("dd", "q", False),
    "turn_centres": ("q", "dd", True),
    "turn_polarised": ("q", "dddd", True),
}
# Beyond this, square roots in double precision no longer settle a pixel's ring.
MOST_NSIDE = 2**22

# Indexing an array is the quickest way to a NumPy scalar. The GIL guards this one.
cdef object reals = np.empty(1), wholes = reals.view(np.int64), float64 = np.float64, int64 = np.int64
cdef double[::1] scalar = reals
cdef object selected_path = path_index


cdef column column_of(array, bint whole) except *:
    """The caller keeps the array alive. One value alone stands for every point."""
    cdef Py_buffer view
    dtype = array.dtype
    if array.ndim > 1 or dtype.kind != ("i" if whole else "f") or dtype.itemsize not in (4, 8):
        raise ValueError(f"not a column of {'integers' if whole else 'floats'} with 32 or 64 bits")
    cdef int type = WHOLE * whole + (0 if dtype.isnative else SWAPPED)
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef column found = column(<const char *>view.buf, 0, view.len // view.itemsize, type)
    found.type += NARROW if view.itemsize == 4 else 0
    found.stride = view.strides[0] if found.size > 1 else 0
    PyBuffer_Release(&view)
    return found


cdef char *room_in(array, bint whole, Py_ssize_t count) except NULL:
    cdef column found = column_of(array, whole)
    if found.type & ~WHOLE or found.size < count or found.stride not in (0, 8) or not array.flags.carray:
        raise ValueError("an output is not a long enough row of native 64-bit numbers")
    return <char *>found.data


cdef class Operation:
    """One kernel on one grid. It leaves alone the points in doubt, which are invalid or near a boundary."""

    cdef points_setup setup
    cdef const double[:, ::1] rings
    cdef int whole_outputs
    cdef bint whole_input
    cdef readonly str takes, gives

    def __init__(self, str name, int64_t nside=1, bint nested=False, bint degrees=False, rings=None,
                 matrix=None, bint exact=True):
        # Without `exact`, a point near a boundary falls on either side, which suits interpolation.
        self.takes, self.gives, needs_rings = OPERATIONS[name]
        self.setup.operation = list(OPERATIONS).index(name)
        self.setup.inputs, self.setup.outputs = len(self.takes), len(self.gives)
        self.whole_input, self.whole_outputs = self.takes == "q", self.gives.count("q")
        if not 0 < nside <= MOST_NSIDE or ((nested or name == "renumber") and nside & (nside - 1)):
            raise ValueError(f"nside {nside} is not possible in this ordering")
        self.setup.nside, self.setup.nested, self.setup.degrees = nside, nested, degrees
        # Our rounding errors and those of other libraries stay below a tenth of this.
        self.setup.margin = 1e-12 * nside if exact else -1
        if needs_rings:
            self.rings = rings
            if rings.shape != (2, 4 * nside + 1):
                raise ValueError("each ring and pole needs two values")
            self.setup.rings = &self.rings[0, 0]
        if name.startswith("turn"):
            self.setup.matrix = matrix.ravel().tolist()

    def one(self, first, second=0.0, third=0.0):
        """NumPy scalars for one point; False if it is in doubt; None if it is not given as plain numbers."""
        cdef number given[3][POINTS_PADDING]
        cdef number found[8][POINTS_PADDING]
        cdef const void *sources[3]
        cdef void *targets[8]
        cdef int row, lane
        for row in range(self.setup.inputs):
            value = first if row == 0 else second if row == 1 else third
            if type(value) is float or type(value) is float64:
                if self.whole_input:
                    return None
                given[row][0].real = value
            elif not (type(value) is int or type(value) is int64) or not -1e18 < value < 1e18:
                return None
            elif self.whole_input:
                given[row][0].whole = value
            else:
                given[row][0].real = value
            for lane in range(1, POINTS_PADDING):
                given[row][lane] = given[row][0]
            sources[row] = given[row]
        for row in range(self.setup.outputs):
            targets[row] = found[row]
        if points_table64(selected_path()).run(&self.setup, sources, targets, 1):
            return False
        if self.setup.outputs == 1:
            return self.boxed(found[0], 0)
        return tuple([self.boxed(found[row], row) for row in range(self.setup.outputs)])

    cdef boxed(self, const number *value, int row):
        memcpy(&scalar[0], value, 8)
        return wholes[0] if row < self.whole_outputs else reals[0]

    cdef read(self, inputs, column *columns, Py_ssize_t first, Py_ssize_t stop):
        if len(inputs) != self.setup.inputs or not 0 <= first < stop:
            raise ValueError("the inputs do not match the operation")
        for row in range(self.setup.inputs):
            columns[row] = column_of(inputs[row], self.whole_input)
            if columns[row].size != 1 and columns[row].size < stop:
                raise ValueError("an input is too short")

    cdef bint block(self, const points_kernels *kernel, const column *columns, Py_ssize_t first,
                    Py_ssize_t count, void **targets) noexcept nogil:
        cdef number spare[3][POINTS_BLOCK]
        cdef const void *sources[3]
        cdef int row
        for row in range(self.setup.inputs):
            sources[row] = block_of(columns[row], first, count, spare[row])
        return kernel.run(&self.setup, sources, targets, count)

    def many(self, inputs, outputs, Py_ssize_t first, Py_ssize_t stop):
        """Fill a range of each output. Returns whether any point's first output is marked with all ones."""
        cdef column columns[3]
        cdef char *rows[8]
        cdef void *targets[8]
        cdef number spare[8][POINTS_PADDING]
        cdef const points_kernels *kernel = points_table64(selected_path())
        cdef Py_ssize_t count, rest = (stop - first) % POINTS_PADDING
        cdef bint doubt = False
        cdef int row
        self.read(inputs, columns, first, stop)
        for row in range(self.setup.outputs):
            rows[row] = room_in(outputs[row], row < self.whole_outputs, stop)
        with nogil:
            while first < stop:
                count = min(stop - rest - first, <Py_ssize_t>POINTS_BLOCK)
                for row in range(self.setup.outputs):
                    targets[row] = <void *>(rows[row] + 8 * first) if count else <void *>spare[row]
                doubt |= self.block(kernel, columns, first, count or rest, targets)
                for row in range(0 if count else self.setup.outputs):
                    memcpy(rows[row] + 8 * first, spare[row], 8 * rest)
                first += count or rest
        return doubt

    def interpolate(self, maps, inputs, outputs, Py_ssize_t first, Py_ssize_t stop):
        """As `many`, with an output for each of up to 8 maps, from the operation "weights"."""
        cdef column columns[3]
        cdef column skies[8]
        cdef char *rows[8]
        cdef void *targets[8]
        cdef number weights[2][8][POINTS_STEP]
        cdef const points_kernels *kernel = points_table64(selected_path())
        cdef Py_ssize_t count, i, waiting = 0, fields = len(maps)
        cdef bint doubt = False, block_doubt
        cdef int row, turn = 0
        if self.gives != "qqqqdddd" or not 0 < fields <= 8:
            raise ValueError("interpolation takes weights and 1 to 8 maps")
        self.read(inputs, columns, first, stop)
        for row in range(fields):
            skies[row], rows[row] = column_of(maps[row], False), room_in(outputs[row], False, stop)
            if skies[row].size != 12 * self.setup.nside * self.setup.nside:
                raise ValueError("a map does not match nside")
        with nogil:
            while first < stop or waiting:
                count = min(stop - first, <Py_ssize_t>POINTS_STEP)
                for row in range(8):
                    targets[row] = weights[turn][row]
                block_doubt = count and self.block(kernel, columns, first, count, targets)
                for row in range(fields):
                    interpolate_block(skies[row], <number *>weights[1 - turn], waiting,
                                      <double *>rows[row] + first - waiting)
                for row in range(fields):
                    ask_for_pixels(skies[row], <number *>weights[turn], count)
                for i in range(count if block_doubt else 0):
                    if weights[turn][0][i].whole == POINTS_DOUBT:
                        (<int64_t *>rows[0])[first + i] = POINTS_DOUBT
                doubt |= block_doubt
                first, waiting, turn = first + count, count, 1 - turn
        return doubt
