/* Columns of numbers as NumPy holds them, read without a copy of the whole. Memory bounds these loops. */
#include <stdint.h>
#include <string.h>

#define POINTS_BLOCK 256
/* Points interpolated at once. Their pixels arrive from memory while the next ones' weights are found. */
#define POINTS_STEP 32

/* A type is a sum of these. With none, it is a native double. */
enum { NARROW = 1, SWAPPED = 2, WHOLE = 4 };

typedef struct {
    const char *data;
    ptrdiff_t stride, size;
    int type;
} column;

typedef union {
    double real;
    int64_t whole;
} number;

static inline __attribute__((always_inline)) number element(const char *at, const int type) {
    number wide;
    union {
        float real;
        int32_t whole;
    } narrow;
    if (!(type & NARROW)) {
        memcpy(&wide, at, 8);
        if (type & SWAPPED) wide.whole = (int64_t)__builtin_bswap64((uint64_t)wide.whole);
        return wide;
    }
    memcpy(&narrow, at, 4);
    if (type & SWAPPED) narrow.whole = (int32_t)__builtin_bswap32((uint32_t)narrow.whole);
    return type & WHOLE ? (number){.whole = narrow.whole} : (number){.real = narrow.real};
}

/* `count` values from `first` on, where they lie or else widened in `spare` and padded with the first. */
static const void *block_of(column from, ptrdiff_t first, ptrdiff_t count, number *spare) {
    const char *start = from.data + first * from.stride;
    const int native = !(from.type & (NARROW | SWAPPED));
    if (native && from.stride == 8 && count % POINTS_PADDING == 0 && (uintptr_t)start % 8 == 0) return start;
#define WIDEN(type) for (ptrdiff_t i = 0; i < count; i++) spare[i] = element(start + i * from.stride, type)
    if (native) WIDEN(0);
    else if (from.type == NARROW) WIDEN(NARROW);
    else WIDEN(from.type);
    for (ptrdiff_t i = count; i % POINTS_PADDING; i++) spare[i] = spare[0];
    return spare;
}

/* `weights` is the output of the kernel WEIGHTS. Points in doubt are skipped. */
static inline __attribute__((always_inline)) void add_up(column map, const number *weights, ptrdiff_t count,
                                                         double *out, const int type) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const number *point = weights + i;
        if (point->whole == POINTS_DOUBT) continue;
        double sum = 0;
        for (int corner = 0; corner < 4; corner++)
            sum += element(map.data + map.stride * point[corner * POINTS_STEP].whole, type).real *
                   point[(4 + corner) * POINTS_STEP].real;
        out[i] = sum;
    }
}

/* A prefetch never faults, so points in doubt need no care. GCC drops this call unless it is inlined. */
static inline __attribute__((always_inline)) void ask_for_pixels(column map, const number *weights, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++)
        for (int corner = 0; corner < 4; corner++) {
            const uintptr_t offset = (uintptr_t)map.stride * (uintptr_t)weights[corner * POINTS_STEP + i].whole;
            __builtin_prefetch((const void *)((uintptr_t)map.data + offset));
        }
}

static void interpolate_block(column map, const number *weights, ptrdiff_t count, double *out) {
    if (map.type == 0) add_up(map, weights, count, out, 0);
    else if (map.type == NARROW) add_up(map, weights, count, out, NARROW);
    else if (map.type == SWAPPED) add_up(map, weights, count, out, SWAPPED);
    else add_up(map, weights, count, out, NARROW | SWAPPED);
}
