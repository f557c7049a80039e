/* The Legendre stage, one order m at a time. With x = cos θ and orthonormal λ[l],
 *     x λ[l] = ε[l + 1] λ[l + 1] + μ[l] λ[l] + ε[l] λ[l - 1].
 *
 * Spin 0 has μ = 0, and steps over two degrees at once.
 * Other spins step through Wigner's d, once for x and once for -x. Spins s = 1 and 2 cost half of that:
 * Q and U times (sin θ)^s are scalar fields, whose coefficients are sums of 2s + 1 terms of E and B. */

/* Nearer the poles than this, dividing by sin²θ would cost too many digits. */
#define LEAST_SINE 0.04

/* sin^m θ, to be multiplied by DEPTH_FACTOR `depth` times. */
typedef struct {
    vec value[VECTORS];
    int depth;
} sine_power;

/* A band is the groups of one stage. */
typedef struct {
    const sht_job *job;
    const sht_stage *stage;
    sht_plan band; /* the plan, from the band's first group on */
    int m, groups, adjoint, *chosen, chosen_count;
    double scalar_norm, spin_norm; /* of the first harmonic of this order */
    double *feeds[5];
    duo *column, *alm[SHT_MOST_FIELDS]; /* from l = m; the column has two spare entries before that */
    step_table steps;
    sine_power *powers;
    walk *walks;
    leap *leaps;
    vec (*sums)[VECTORS][4];
} order;

static void lay_out_order(order *o, const sht_job *job, char *base, size_t *used) {
    const size_t length = job->plan->lmax + PADDING, groups = job->plan->widest;
    o->job = job;
    lay_out_steps(&o->steps, job->plan->lmax, job->fields, base, used);
    for (int i = 0; i < 5; i++) o->feeds[i] = carve(base, used, length * sizeof(double));
    o->column = carve(base, used, length * sizeof(duo));
    o->powers = carve(base, used, groups * sizeof(sine_power));
    o->walks = carve(base, used, 2 * groups * sizeof(walk));
    o->leaps = carve(base, used, 2 * groups * sizeof(leap));
    o->sums = carve(base, used, groups * (job->fields + 2) * sizeof *o->sums);
    o->chosen = carve(base, used, groups * sizeof(int));
}

/* List the groups that need this order by way of scalars, or those that need it by way of Wigner's d. */
static int choose_groups(order *o, int as_scalars) {
    const sht_plan *band = &o->band;
    o->chosen_count = 0;
    for (int group = 0; group < o->groups; group++) {
        const int scalar = !band->spin || (band->spin <= 2 && band->sine[group * SHT_GROUP] >= LEAST_SINE);
        if (scalar == as_scalars && band->groups[group].first_order <= o->m && o->m < band->groups[group].stop_order)
            o->chosen[o->chosen_count++] = group;
    }
    return o->chosen_count;
}

INLINE int is_polar(const sht_plan *band, int group) { return band->cosine[group * SHT_GROUP] > 0.75; }

/* Set up the steps for degrees m … lmax, and a walk for each chosen group. Returns the number of steps. */
static int start_scalar_walks(order *o, int lmax) {
    const int count = double_step_count(lmax - o->m + 1);
    const double m = o->m;
    double *epsilon = o->steps.epsilon;
    vec l = lane_numbers() + m;
    for (int i = 0; i < epsilon_count(count); i += LANES, l += LANES)
        store(epsilon + i, vsqrt((l * l - m * m) / (4 * l * l - 1)));
    fill_double_steps(&o->steps, count);
    const double norm = o->scalar_norm / epsilon[1];
    for (int i = 0; i < o->chosen_count; i++) {
        const int group = o->chosen[i];
        walk *w = o->walks + i;
        w->sums = o->sums + i * (o->job->fields | 1); /* odd, to spread them over the cache */
        w->origin = is_polar(&o->band, group) ? FROM_ONE : FROM_ZERO;
        for (int v = 0; v < VECTORS; v++) {
            const vec x = load(o->band.cosine + group * SHT_GROUP + v * LANES);
            const vec s = load(o->band.sine + group * SHT_GROUP + v * LANES);
            w->u[v] = w->origin == FROM_ONE ? -s * s : x * x;
            w->current[v] = norm * o->powers[group].value[v];
        }
        w->depth = o->powers[group].depth;
    }
    skip_negligible(o->walks, o->chosen_count, &o->steps, count);
    return count;
}

/* There are too many rows for the processor to foresee, so this asks for the next order as well. */
INLINE ring_sum *ring_of(const order *o, int group, int v, int field) {
    ring_sum *ring = sums_of(o->job, o->band.groups[group].slot, v, field) + o->m;
    fetch(ring + 1, sizeof *ring);
    return ring;
}

/* Between the sums of the i-th chosen walk, which are even and odd in x, and those of its rings. */
INLINE void exchange_scalar_sums(order *o, int i, const int adjoint) {
    for (int v = 0; v < VECTORS; v++) {
        const int group = o->chosen[i], first = group * SHT_GROUP + v * LANES;
        const vec s = load(o->band.sine + first);
        const vec factor = o->band.spin ? 1 / (o->band.spin == 1 ? s : s * s) : splat(1);
        const vec x = factor * load(o->band.cosine + first);
        for (int field = 0; field < o->job->fields; field++) {
            ring_sum *ring = ring_of(o, group, v, field);
            vec *sums = o->walks[i].sums[field][v];
            if (adjoint) {
                const ring_sum r = *ring;
                sums[0] = factor * (r.north_re + r.south_re), sums[1] = factor * (r.north_im + r.south_im);
                sums[2] = x * (r.north_re - r.south_re), sums[3] = x * (r.north_im - r.south_im);
            } else {
                const vec re = factor * sums[0], im = factor * sums[1];
                *ring = (ring_sum){re + x * sums[2], im + x * sums[3], re - x * sums[2], im - x * sums[3]};
            }
        }
    }
}

/* From the series of every field to its rings. */
static void synthesise_scalars(order *o, int count) {
    const int length = o->band.lmax - o->m + 1, share = length / o->chosen_count + 1;
    for (int i = 0; i < o->chosen_count; i++) {
        for (int field = 0; field < o->job->fields; field++)
            fetch(o->alm[field] + length + i * share, share * sizeof(duo)); /* the next order */
        evaluate_series(o->walks + i, &o->steps, count, o->job->fields);
        exchange_scalar_sums(o, i, 0);
    }
}

static void analyse_scalars(order *o, int count) {
    for (int i = 0; i < o->chosen_count; i++) exchange_scalar_sums(o, i, 1);
    project_walks(o->walks, o->chosen_count, &o->steps, count, o->job->fields, o->leaps, o->alm, o->job->fields);
}

static __attribute__((noinline)) void scalar_order(order *o) {
    const int length = o->band.lmax - o->m + 1, count = start_scalar_walks(o, o->band.lmax);
    const int fields = o->job->fields;
    if (o->adjoint) {
        analyse_scalars(o, count);
        fields > 1 ? unpack_double_steps(&o->steps, 0, fields, o->alm, length)
                   : unpack_double_steps(&o->steps, 0, 1, o->alm, length);
    } else {
        fields > 1 ? pack_double_steps(&o->steps, 0, fields, o->alm, length, count)
                   : pack_double_steps(&o->steps, 0, 1, o->alm, length, count);
        synthesise_scalars(o, count);
    }
}

#include "sht_spin.h"

static void raise_order(order *o) {
    const double m = ++o->m, spin = o->band.spin;
    o->scalar_norm *= -sqrt((2 * m + 1) / (2 * m));
    o->spin_norm *= m <= spin ? 2 * sqrt((spin - m + 1) / (spin + m))
                              : -sqrt((2 * m + 1) * 2 * m / ((m + spin) * (m - spin))) / 2;
    for (int group = 0; group < o->groups; group++) {
        if (o->m >= o->band.groups[group].stop_order) continue;
        sine_power *power = o->powers + group;
        for (int v = 0; v < VECTORS; v++) power->value[v] *= load(o->band.sine + group * SHT_GROUP + v * LANES);
        if (any_above(power->value, DEPTH_FACTOR)) continue;
        for (int v = 0; v < VECTORS; v++) power->value[v] *= 1 / DEPTH_FACTOR;
        power->depth++;
    }
}

static void start_band(order *o, const sht_stage *stage) {
    o->stage = stage, o->band = *o->job->plan;
    o->band.groups += stage->first;
    o->band.cosine += stage->first * SHT_GROUP, o->band.sine += stage->first * SHT_GROUP;
    o->m = 0, o->groups = stage->stop - stage->first, o->adjoint = stage->kind == SHT_TO_ALM;
    o->spin_norm = o->scalar_norm = 0.28209479177387814347; /* 1 / √4π */
    for (int s = 1; s <= o->band.spin; s++) o->spin_norm *= sqrt((2 * s + 1.0) / (2 * s));
    for (int group = 0; group < o->groups; group++) {
        o->powers[group].depth = 0;
        for (int v = 0; v < VECTORS; v++) o->powers[group].value[v] = splat(1);
    }
}

/* Each thread climbs from m = 0, so the result does not depend on how the orders are shared out. */
static void legendre(order *o, const sht_stage *stage, int first, int stop) {
    if (o->stage != stage) start_band(o, stage);
    for (; o->m < stop && o->m <= o->band.mmax; raise_order(o)) {
        if (o->m < first) continue;
        const size_t start = (size_t)o->m * (2 * o->band.lmax + 3 - o->m) / 2;
        for (int field = 0; field < o->job->fields; field++)
            o->alm[field] = (duo *)(o->adjoint ? o->job->output : o->job->input)[field] + start;
        if (choose_groups(o, 1)) o->band.spin ? spin_as_scalars(o) : scalar_order(o);
        if (choose_groups(o, 0)) spin_order(o);
        /* Imaginary parts at m = 0 reach only the imaginary ring sums, which no pixel sees. */
        for (int field = 0; o->adjoint && !o->m && field < o->job->fields; field++)
            for (int l = 0; l <= o->band.lmax; l++) o->alm[field][l][1] = 0;
    }
}
