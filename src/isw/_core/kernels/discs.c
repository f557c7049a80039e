/* A disc cuts each ring in one span, so its sum takes two values of the ring's running sum, whatever its size.
 * A few rings at a time stay in the cache while every disc that reaches them passes. */
#include "discs.h"

#include <string.h>

#include "simd.h"

#include "points_angles.h"

/* In radians: more than the rounding of any colatitude. */
#define MARGIN 1e-9

typedef int32_t vwhole __attribute__((vector_size(4 * LANES), aligned(4)));

/* On each ring, the pixels from `first` up to `end`, and from 0 up to `wrapped`. */
typedef struct {
    int32_t first[DISC_RINGS], end[DISC_RINGS], wrapped[DISC_RINGS];
} spans;

INLINE vec rounded_down(vec a) {
    const vec whole = nearest(a);
    return whole - only((vmask)(whole > a), splat(1));
}

INLINE void store_whole(int32_t *to, vec whole) { *(vwhole *)to = __builtin_convertvector(whole, vwhole); }

/* The pixels within `half` a span of a longitude, both in turns, on the rings from `top` + `row`. */
INLINE void store_spans(const disc_grid *grid, size_t top, int row, double turns, vec half, spans *found) {
    const vec length = load(grid->length + top + row), shift = load(grid->shift + top + row);
    const vec before = rounded_down((turns - half) * length - shift);
    const vec across = lesser(rounded_down((turns + half) * length - shift) - before, length);
    const vec count = choose((vmask)(half > 0.5 - 1e-12), length, across);
    const vec first = lesser(before + 1 + only((vmask)(before < -1), length), length);
    const vec end = lesser(first + count, length);
    store_whole(found->first + row, first);
    store_whole(found->end + row, end);
    store_whole(found->wrapped + row, first + count - end);
}

static size_t centres_north_of(const disc_set *discs, double colatitude) {
    size_t low = 0, high = discs->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (discs->colatitude[middle] < colatitude) low = middle + 1;
        else high = middle;
    }
    return low;
}

static double largest_radius(const disc_set *discs) {
    double largest = 0;
    for (size_t disc = 0; disc < discs->sizes * discs->count; disc++)
        if (discs->radius[disc] > largest) largest = discs->radius[disc];
    return largest;
}

#define BATCH 64

/* The discs that reach the rings from `top`, a batch at a time. Finding a batch's spans before any is used
 * lets the processor overlap their long chains of arithmetic. */
typedef struct {
    size_t top, first, end, size, centre;
    size_t disc[BATCH];
    spans found[BATCH];
} sweep;

/* Only the centres from `first` up to `end` lie within `reach` of the rings. */
static void start_sweep(sweep *at, const disc_grid *grid, size_t top, const disc_set *discs, double reach) {
    at->top = top, at->size = 0;
    at->centre = at->first = centres_north_of(discs, grid->colatitude[top] - reach - MARGIN);
    at->end = centres_north_of(discs, grid->colatitude[top + DISC_RINGS - 1] + reach + MARGIN);
}

/* The number of discs in the next batch, less any whose height is zero. */
INLINE int next_batch(sweep *at, const disc_grid *grid, const disc_set *discs, const double *heights) {
    const double north = grid->colatitude[at->top] - MARGIN;
    const double south = grid->colatitude[at->top + DISC_RINGS - 1] + MARGIN;
    size_t centres[BATCH], centre = at->centre;
    int count = 0;
    while (count < BATCH && at->size < discs->sizes) {
        for (; count < BATCH && centre < at->end; centre++) {
            const size_t disc = at->size * discs->count + centre;
            const double colatitude = discs->colatitude[centre], radius = discs->radius[disc];
            at->disc[count] = disc, centres[count] = centre;
            count += (colatitude + radius >= north) & (colatitude - radius <= south) & (!heights || heights[disc] != 0);
        }
        if (centre == at->end) centre = at->first, at->size++;
    }
    at->centre = centre;
    vec cosines[BATCH][DISC_RINGS / LANES], sines[BATCH][DISC_RINGS / LANES];
    for (int each = 0; each < count; each++)
        for (int part = 0; part < DISC_RINGS / LANES; part++) {
            const size_t ring = at->top + part * LANES;
            const vec ratio = (discs->cos_radius[at->disc[each]] - load(grid->cosine + ring) * discs->cosine[centres[each]]) *
                              load(grid->cosecant + ring) * discs->cosecant[centres[each]];
            const vec cosine = cosines[each][part] = lesser(greater(ratio, splat(-1)), splat(1));
            sines[each][part] = vsqrt((1 - cosine) * (1 + cosine));
        }
    vec halves[BATCH][DISC_RINGS / LANES];
    for (int each = 0; each < count; each++)
        for (int part = 0; part < DISC_RINGS / LANES; part++)
            halves[each][part] = angle_of(sines[each][part], cosines[each][part]) * (0.5 / PI);
    for (int each = 0; each < count; each++)
        for (int part = 0; part < DISC_RINGS / LANES; part++)
            store_spans(grid, at->top, part * LANES, discs->turns[centres[each]], halves[each][part], at->found + each);
    return count;
}

typedef double pair __attribute__((vector_size(16), aligned(8)));

static void running_sums(const disc_grid *grid, size_t ring, const double *values, pair *running) {
    const size_t start = (size_t)grid->start[ring], length = (size_t)grid->length[ring];
    pair total = running[0] = (pair){0, 0};
    for (size_t pixel = 0; pixel < length; pixel++) {
        const int seen = grid->observed[start + pixel];
        running[pixel + 1] = total += (pair){seen, values && seen ? values[start + pixel] : 0};
    }
}

static void sum(const disc_grid *grid, const disc_set *discs, const double *values, double *scratch, double *sums) {
    const size_t stride = grid->longest + DISC_PADDING;
    const double reach = largest_radius(discs);
    pair *const running = (pair *)scratch;
    for (size_t top = 0; top < grid->count; top += DISC_RINGS) {
        sweep at;
        start_sweep(&at, grid, top, discs, reach);
        if (at.first == at.end) continue;
        for (int row = 0; row < DISC_RINGS; row++) running_sums(grid, top + row, values, running + row * stride);
        for (int count; (count = next_batch(&at, grid, discs, NULL));)
            for (int each = 0; each < count; each++) {
                const spans *found = at.found + each;
                pair total = {0, 0};
                for (int row = 0; row < DISC_RINGS; row++) {
                    const pair *ring = running + row * stride;
                    total += ring[found->end[row]] - ring[found->first[row]] + ring[found->wrapped[row]];
                }
                ((pair *)sums)[at.disc[each]] += total;
            }
    }
}

static void add_up(const double *restrict steps, const uint8_t *restrict observed, size_t length, float *restrict map) {
    double level = 0;
    /* A ring's length is a multiple of four, and only one sum in four waits for the one before. */
    for (size_t pixel = 0; pixel < length; pixel += 4) {
        const double one = steps[pixel], two = one + steps[pixel + 1], three = two + steps[pixel + 2];
        map[pixel] = (float)(level + one), map[pixel + 1] = (float)(level + two), map[pixel + 2] = (float)(level + three);
        map[pixel + 3] = (float)(level += three + steps[pixel + 3]);
    }
    for (size_t pixel = 0; pixel < length; pixel++) map[pixel] *= observed[pixel];
}

static void paint(const disc_grid *grid, const disc_set *discs, const double *heights, double *steps, float *map) {
    const size_t stride = grid->longest + DISC_PADDING;
    const double reach = largest_radius(discs);
    for (size_t top = 0; top < grid->count; top += DISC_RINGS) {
        sweep at;
        start_sweep(&at, grid, top, discs, reach);
        memset(steps, 0, DISC_RINGS * stride * sizeof *steps);
        for (int count; (count = next_batch(&at, grid, discs, heights));)
            for (int each = 0; each < count; each++) {
                const spans *found = at.found + each;
                const double height = heights[at.disc[each]];
                for (int row = 0; row < DISC_RINGS; row++) {
                    double *ring = steps + row * stride;
                    ring[found->first[row]] += height;
                    ring[found->end[row]] -= height;
                    if (found->wrapped[row]) ring[0] += height, ring[found->wrapped[row]] -= height;
                }
            }
        for (int row = 0; row < DISC_RINGS; row++) {
            const size_t start = (size_t)grid->start[top + row];
            add_up(steps + row * stride, grid->observed + start, (size_t)grid->length[top + row], map + start);
        }
    }
}

const discs_kernels ISW_TABLE(discs) = {sum, paint};
