#define _POSIX_C_SOURCE 200809L
#include "sht.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fft.h"
#include "sht_lanes.h"
#include "waiting.h"

#define VECTORS (SHT_GROUP / LANES)

/* A complex number, or two neighbours in a table. */
typedef double duo __attribute__((vector_size(16), aligned(8), may_alias));

/* One order m of LANES ring pairs. */
typedef struct {
    vec north_re, north_im, south_re, south_im;
} ring_sum;

/* An odd length keeps the rows out of each other's cache sets. */
INLINE size_t row_length(const sht_job *job) { return (job->plan->mmax + 1) | 1; }

/* The orders of one vector of a group's rings, from m = 0. */
INLINE ring_sum *sums_of(const sht_job *job, int slot, int v, int field) {
    return (ring_sum *)job->sums + (((size_t)slot * VECTORS + v) * job->fields + field) * row_length(job);
}

/* Ask for memory that is needed soon, where the processor would not foresee it. Any address is harmless. */
INLINE void fetch(const void *start, size_t bytes) {
    for (size_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch((const char *)start + byte, 0, 2);
}

INLINE void *allocate(size_t bytes) { return aligned_alloc(64, (bytes + 63) / 64 * 64); }

/* Hand out the next piece of one allocation. The gap keeps pieces out of each other's cache sets. */
INLINE void *carve(char *base, size_t *used, size_t bytes) {
    void *piece = base ? base + *used : NULL;
    *used += (bytes + 63) / 64 * 64 + 192;
    return piece;
}

/* In order of use: each builds on those before it. */
#include "sht_recurrence.h"
#include "sht_legendre.h"
#include "sht_pixels.h"
#include "sht_interpolation.h"
#include "sht_rotation.h"

static void alias_ring(ring_sum *sums, int lane, int first, int stop, int length, double wrap, double own,
                       double aliased, double (*bins)[4]) {
    const int filled = length < stop ? length : stop;
    const double north_mean = first ? 0 : sums[0].north_re[lane], south_mean = first ? 0 : sums[0].south_re[lane];
    memset(bins, 0, filled * sizeof *bins);
    for (int writing = 0; writing < 2; writing++) {
        double sign = first / length % 2 ? wrap : 1;
        for (int m = first, bin = first % length; m < stop; m++) {
            double *value = (double *)(sums + m) + lane, total[4];
            if (writing) {
                /* Negative orders hold the conjugates, and reach this bin one turn further round. */
                const int mirror = bin ? length - bin : 0;
                const double turn = bin ? wrap : 1;
                for (int part = 0; part < 4; part++)
                    total[part] =
                        bins[bin][part] + (mirror < filled ? (part % 2 ? -turn : turn) * bins[mirror][part] : 0);
                if (!bin) total[0] -= north_mean, total[2] -= south_mean;
                for (int part = 0; part < 4; part++)
                    value[part * LANES] = (own - aliased) * value[part * LANES] + aliased * sign * total[part];
            } else
                for (int part = 0; part < 4; part++) bins[bin][part] += sign * value[part * LANES];
            if (++bin == length) bin = 0, sign *= wrap;
        }
    }
}

static void alias(const sht_job *job, int index, double (*bins)[4]) {
    const sht_plan *plan = job->plan;
    const sht_group *group = plan->groups + index;
    for (int v = 0; v < VECTORS; v++)
        for (int field = 0; field < job->fields; field++) {
            const int first = index * SHT_GROUP + v * LANES;
            ring_sum *sums = sums_of(job, group->slot, v, field);
            if (any_lane((vmask)(load(plan->aliased + first) != 0)))
                for (int ring = first; ring < first + LANES; ring++)
                    alias_ring(sums, ring - first, group->first_order, group->stop_order, fabs(plan->length[ring]),
                               plan->length[ring] < 0 ? -1 : 1, plan->weight[ring], plan->aliased[ring], bins);
            else
                for (int m = group->first_order; m < group->stop_order; m++) {
                    const vec weight = load(plan->weight + first);
                    sums[m].north_re *= weight, sums[m].north_im *= weight;
                    sums[m].south_re *= weight, sums[m].south_im *= weight;
                }
        }
}

/* What a thread keeps from one task to the next. */
typedef struct {
    order legendre;
    ring_plan rings;
    interpolation near;
    double (*bins)[4];
} worker;

static size_t lay_out_worker(worker *w, const sht_job *job, char *base) {
    size_t used = 0;
    *w = (worker){0};
    lay_out_order(&w->legendre, job, base, &used);
    lay_out_rings(&w->rings, job->plan, base, &used);
    lay_out_interpolation(&w->near, job->plan, base, &used);
    w->bins = carve(base, &used, (job->plan->mmax + 1) * sizeof *w->bins);
    return used;
}

static void run_task(const sht_job *job, const sht_stage *stage, int task, int thread, worker *w) {
    if (stage->kind == SHT_FROM_ALM || stage->kind == SHT_TO_ALM) {
        legendre(&w->legendre, stage, task * SHT_ORDERS_PER_TASK, (task + 1) * SHT_ORDERS_PER_TASK);
        return;
    }
    /* Threads work inwards from both ends. They then need different tables, and touch different pages first. */
    const int taken = __atomic_fetch_add(job->taken[stage - job->plan->stages] + thread % 2, 1, __ATOMIC_RELAXED);
    const int index = thread % 2 ? stage->stop - 1 - taken : stage->first + taken;
    const sht_group *group = job->plan->groups + index;
    if (stage->kind == SHT_ALIAS)
        alias(job, index, w->bins);
    else if (stage->kind == SHT_SPREAD) {
        const int first = stage[-1].first * SHT_GROUP, stop = stage[-1].stop * SHT_GROUP;
        const int adding = group->first_near < first;
        interpolate(job, &w->near, index, group->slot, adding ? first : group->first_near,
                    group->stop_near < stop ? group->stop_near : stop, adding);
    } else if (stage->kind == SHT_TO_PIXELS && job->plan->nodes) {
        interpolate(job, &w->near, index, job->slots + thread, group->first_near, group->stop_near, 0);
        fourier(job, &w->rings, index, job->slots + thread, 0);
    } else
        fourier(job, &w->rings, index, group->slot, stage->kind == SHT_FROM_PIXELS);
}

/* Tasks are taken in order, so no thread ever waits for one that has not started. */
static void run(sht_job *job, int thread, int64_t end, void *scratch) {
    worker w;
    lay_out_worker(&w, job, scratch);
    const sht_stage *stage = job->plan->stages;
    for (int64_t first = 0, task; (task = __atomic_load_n(&job->claimed, __ATOMIC_RELAXED)) < end;) {
        if (!__atomic_compare_exchange_n(&job->claimed, &task, task + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
        while (task >= stage->stop_task) first = stage++->stop_task;
        wait_for(&job->finished, first);
        run_task(job, stage, task - first, thread, &w);
        __atomic_fetch_add(&job->finished, 1, __ATOMIC_RELEASE);
    }
}

static size_t slot_bytes(const sht_job *job) {
    return (VECTORS * job->fields * row_length(job) * sizeof(ring_sum) + 63) / 64 * 64;
}

static size_t scratch_bytes(const sht_job *job) { return lay_out_worker(&(worker){0}, job, NULL); }

const sht_kernels ISW_TABLE(sht) = {slot_bytes, scratch_bytes, run, rotate};
