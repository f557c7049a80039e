/* G = A M S, exactly, on a grid that depends on lmax alone, and sparse inpainting with it.
 *
 * One product is: Legendre sums on half of the rings (masked_legendre.h), interpolation to the other half,
 * a convolution in m on each ring (masked_rings.h), and the adjoints of the first two. It alternates between
 * two phases, one over blocks of orders and one over blocks of rings; a block is a task. While a block of
 * orders is in cache, it ends one product, takes the threshold step (masked_threshold.h) and begins the
 * next product.
 *
 * Skies never share a vector, and tasks never share a sum, so a sky's result is the same to the last bit
 * in any stack and on any number of threads. */
#define _POSIX_C_SOURCE 200809L
#include "masked_threshold.h"
#include "waiting.h"

/* Real modes carry √2 for m > 0. The kernel keeps a_lm itself, which is what the threshold acts on. */
static vec real_mode_factor(int lowest, real factor) {
    vec factors = splat(factor);
    if (lowest == 0) factors[0] = 1;
    return factors;
}

/* Between a sky's real modes and an order block's [l - m] table. */
INLINE void copy_modes(int writing, real *sky, int lmax, int lowest, cvec *modes) {
    enum { AHEAD = 24 };
    for (int l = lowest; l <= lmax; l++) {
        real *pairs = sky + (size_t)l * l + 2 * lowest;
        if (l + AHEAD <= lmax) __builtin_prefetch(pairs + AHEAD * (2 * l + AHEAD) + 2 * LANES - 2);
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            if (lane > l - lowest) break;
            real *re = (real *)&modes[l - lowest - lane].re + lane;
            real *im = (real *)&modes[l - lowest - lane].im + lane;
            if (lane == 0 && lowest == 0)
                writing ? (pairs[0] = *re) : (*re = pairs[0]);
            else if (writing)
                pairs[2 * lane - 1] = *re, pairs[2 * lane] = *im;
            else
                *re = pairs[2 * lane - 1], *im = pairs[2 * lane];
        }
    }
}

static void read_modes(const real *sky, int lmax, int lowest, int steps, cvec *modes) {
    for (int j = 0; j < 2 * steps; j++) modes[j] = (cvec){0};
    copy_modes(0, (real *)sky, lmax, lowest, modes);
    const vec factor = real_mode_factor(lowest, (real)sqrt(0.5));
    for (int j = 0; j <= lmax - lowest; j++) modes[j] = scaled(modes[j], factor);
}

static void write_modes(cvec *modes, int lmax, int lowest, real *sky) {
    const vec factor = real_mode_factor(lowest, (real)sqrt(2));
    for (int j = 0; j <= lmax - lowest; j++) modes[j] = scaled(modes[j], factor);
    copy_modes(1, sky, lmax, lowest, modes);
}

static int products(const masked_job *job) { return job->iterations ? job->iterations - !job->completed : 1; }

static int steps_within(int lmax, int lowest) { return steps_for(larger(lmax + 1 - lowest, 0)); }

static void analyse_all(const masked_plan *plan, int index, int steps, tile *tiles, order_memory work) {
    tiles_to_rows(plan, index, tiles, work.rows);
    begin_analysis(plan, plan->orders + index, work);
    analyse(plan, plan->orders + index, 0, steps, work);
}

/* An order block's modes after `done` products of an inpainting. */
static cvec *inpainting_modes(const masked_job *job, int64_t sky_index, const real *input, int done,
                              int index, sky_memory sky, order_memory work) {
    const masked_plan *plan = job->plan;
    cvec *data = sky.data + plan->orders[index].modes, *sparse = sky.sparse + plan->orders[index].modes;
    int steps = plan->orders[index].steps;
    if (done == job->iterations) {
        analyse_all(plan, index, steps, sky.tiles, work);
        for (int j = 0; j < 2 * steps; j++) sparse[j] = minus(plus(sparse[j], data[j]), work.modes[j]);
        return sparse;
    }
    const real level = ((const real *)job->levels)[sky_index * job->iterations + done];
    const threshold_block block = {sparse, data, (const real *)job->weights + index * LANES, level};
    if (done)
        steps = analyse_what_matters(plan, index, block, sky, work);
    else {
        read_modes(input, plan->lmax, index * LANES, steps, data);
        for (int j = 0; j < 2 * steps; j++) sparse[j] = work.modes[j] = (cvec){0};
    }
    sky.steps[index] = threshold_step(block, work.modes, steps, job->hard);
    return sparse;
}

/* What an order block does after `done` products. */
static void order_task(const masked_job *job, int64_t sky_index, int done, int index, sky_memory sky,
                       order_memory work) {
    const masked_plan *plan = job->plan;
    const int lowest = index * LANES;
    const real *input = (const real *)job->input + sky_index * (job->input_lmax + 1) * (job->input_lmax + 1);
    real *output = (real *)job->output + sky_index * (job->output_lmax + 1) * (job->output_lmax + 1);
    cvec *modes = work.modes;
    if (job->iterations)
        modes = inpainting_modes(job, sky_index, input, done, index, sky, work);
    else if (!done) {
        sky.steps[index] = steps_within(job->input_lmax, lowest);
        read_modes(input, job->input_lmax, lowest, sky.steps[index], modes);
    } else if (lowest <= job->output_lmax)
        analyse_all(plan, index, steps_within(job->output_lmax, lowest), sky.tiles, work);

    if (done == products(job))
        write_modes(modes, job->output_lmax, lowest, output);
    else if (sky.steps[index]) {
        synthesise(plan, plan->orders + index, modes, sky.steps[index], work);
        rows_to_tiles(plan, index, work.rows, sky.tiles);
    }
}

/* Every phase has this many tasks, the last few of them empty, so that a block stays with its thread. */
static int tasks_per_phase(const masked_job *job) {
    const masked_sizes *sizes = &((const masked_plan *)job->plan)->sizes;
    return (larger(sizes->order_blocks, sizes->ring_blocks) + job->threads - 1) / job->threads * job->threads;
}

static int64_t tasks_per_sky(const masked_job *job) {
    return (2 * (int64_t)products(job) + 1) * tasks_per_phase(job);
}

/* Both kinds of phase begin with their longest tasks. */
static void run_task(const masked_job *job, int64_t sky_index, int phase, int index, sky_memory sky,
                     void *scratch) {
    const masked_plan *plan = job->plan;
    if (phase % 2 == 0 && index < plan->sizes.order_blocks)
        order_task(job, sky_index, phase / 2, index, sky, carve_scratch(plan, &(arena){scratch, 0}));
    if (phase % 2 == 1 && index < plan->sizes.ring_blocks) {
        const ring_block *block = plan->rings + plan->sizes.ring_blocks - 1 - index;
        mask_rings(block, sky, whole_blocks(job->output_lmax + 1), phase / 2 + 1 < job->iterations, scratch);
    }
}

/* The next of a thread's tasks, if it is below `end`, or else -1. */
static int64_t claim(masked_job *job, int owner, int64_t end) {
    int64_t *count = &job->claimed[owner].count, claimed = __atomic_load_n(count, __ATOMIC_RELAXED);
    while (claimed * job->threads + owner < end)
        if (__atomic_compare_exchange_n(count, &claimed, claimed + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return claimed * job->threads + owner;
    return -1;
}

/* In each phase a thread does its own tasks and then any that others have left, so none waits for one that
 * has not started. */
static void run(masked_job *job, int thread, int64_t end, void *scratch) {
    const sky_memory sky = carve_sky(job->plan, &(arena){job->sky, 0});
    const int tasks = tasks_per_phase(job), phases = 2 * products(job) + 1;
    for (int64_t phase = __atomic_load_n(&job->finished.count, __ATOMIC_RELAXED) / tasks; phase * tasks < end;
         phase++) {
        const int64_t first = phase * tasks, stop = first + tasks < end ? first + tasks : end;
        int64_t done = 0;
        wait_for(&job->finished.count, first);
        for (int turn = 0; turn < job->threads; turn++)
            for (int64_t task; (task = claim(job, (thread + turn) % job->threads, stop)) >= 0; done++)
                run_task(job, phase / phases, (int)(phase % phases), (int)(task - first), sky, scratch);
        __atomic_fetch_add(&job->finished.count, done, __ATOMIC_RELEASE);
    }
}

static masked_sizes sizes(int lmax) { return laid_out(NULL, lmax).sizes; }

static void lay_out(void *plan, int lmax) { *(masked_plan *)plan = laid_out(plan, lmax); }

const masked_kernels ISW_TABLE(masked) = {sizes, lay_out, prepare_orders, prepare_rings, tasks_per_sky, run};
