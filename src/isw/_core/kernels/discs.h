/* Sums over many discs of a HEALPix RING map, and their adjoint. A pixel is in a disc if its centre is. */
#include <stddef.h>
#include <stdint.h>

#include "paths.h"

/* The rings that are taken together. */
#define DISC_RINGS 8

/* From pole to pole, padded to a multiple of DISC_RINGS with rings of no length. `shift` is the longitude of
 * the first pixel, in pixels. `observed` covers the whole map. */
typedef struct {
    size_t count, longest;
    const double *colatitude, *cosine, *cosecant, *length, *shift, *start;
    const uint8_t *observed;
} disc_grid;

/* `count` centres by rising colatitude, with longitudes in [0, 1] turns. Each has `sizes` discs, whose radii
 * and whose values are at [size * count + centre]. */
typedef struct {
    size_t count, sizes;
    const double *colatitude, *cosine, *cosecant, *turns, *radius, *cos_radius;
} disc_set;

/* `scratch` holds 2 * DISC_RINGS * (longest + DISC_PADDING) doubles. The padding keeps the rings' rows from
 * competing for the same cache lines. */
#define DISC_PADDING 20

typedef struct {
    /* Add to `sums` each disc's count of observed pixels and, beside it, their sum of `values` if those are given. */
    void (*sum)(const disc_grid *, const disc_set *, const double *values, double *scratch, double *sums);
    /* map = the sum of the `heights` of the discs that cover each observed pixel, and zero on the others. */
    void (*paint)(const disc_grid *, const disc_set *, const double *heights, double *scratch, float *map);
} discs_kernels;

ISW_TABLES(discs, 64)
