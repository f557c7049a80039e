/* The inner loops: polynomials with p[k + 1] = (slope[k] u + offset[k]) p[k] - p[k - 1], on a group of rings.
 * Each step feeds four sums, which takes six fused multiply-adds a vector. Further series on the same
 * rings, such as those of a stack, share the polynomials and take four. */

/* Values below this are left out of the sums. */
#define NEGLIGIBLE 0x1p-50
/* A group's values carry `depth` unwritten factors of this while they would underflow. */
#define DEPTH_FACTOR 0x1p-256
#define LEAP 8
#define PADDING (4 * LEAP + 8 * LANES + 16)

/* u is measured from 0, 1 or -1, whichever is nearest, so that it keeps its digits at the poles. */
enum { FROM_ZERO, FROM_ONE, FROM_MINUS_ONE };

/* Orthonormal polynomials obey t q[k] = coupling[k] q[k + 1] + diagonal[k] q[k] + coupling[k - 1] q[k - 1].
 * With q = gain p, that becomes the recurrence above. */
typedef struct {
    double *epsilon, *coupling, *diagonal, *gain, *slope, *offset[3];
    double (*series[SHT_MOST_FIELDS])[4];
} step_table;

typedef struct walk {
    vec u[VECTORS], previous[VECTORS], current[VECTORS];
    vec (*sums)[VECTORS][4]; /* for each series */
    struct walk *following;  /* in a list of those that need the same step */
    int next, origin, depth;
} walk;

static void lay_out_steps(step_table *steps, int lmax, int series, char *base, size_t *used) {
    double **tables[] = {&steps->epsilon, &steps->coupling,  &steps->diagonal,  &steps->gain,
                         &steps->slope,   &steps->offset[0], &steps->offset[1], &steps->offset[2]};
    for (int i = 0; i < 8; i++) *tables[i] = carve(base, used, (lmax + PADDING) * sizeof(double));
    for (int i = 0; i < series; i++) steps->series[i] = carve(base, used, (lmax + PADDING) * 4 * sizeof(double));
}

/* From `coupling` and `diagonal`, which are needed for LEAP + LANES steps past `count`. */
static void fill_steps(const step_table *steps, int count) {
    double *gain = steps->gain;
    const double *coupling = steps->coupling, *diagonal = steps->diagonal;
    count += LEAP;
    for (int k = 0; k < count; k += LANES) store(gain + k + 2, load(coupling + k) / load(coupling + k + 1));
    duo product = {1, 1};
    *(duo *)gain = product;
    for (int k = 2; k <= count; k += 2) *(duo *)(gain + k) = product *= *(duo *)(gain + k);
    for (int k = 0; k < count; k += LANES) {
        const vec slope = load(gain + k) / (load(coupling + k) * load(gain + k + 1)), centre = load(diagonal + k);
        store(steps->slope + k, slope);
        store(steps->offset[FROM_ZERO] + k, -slope * centre);
        store(steps->offset[FROM_ONE] + k, slope * (1 - centre));
        store(steps->offset[FROM_MINUS_ONE] + k, -slope * (1 + centre));
    }
}

/* Where x λ[j] = ε[j + 1] λ[j + 1] + ε[j] λ[j - 1], one step covers two degrees: q[k] = λ[2k + 1] / x is
 * a polynomial in x² (Ishioka 2018). These give the steps and the values of ε that `length` degrees need. */
INLINE int double_step_count(int length) { return (length + 3) / 4 * 2; }
INLINE int epsilon_count(int count) { return 2 * (count + LEAP + LANES + 2); }

static void fill_double_steps(const step_table *steps, int count) {
    const double *restrict epsilon = steps->epsilon;
    double *restrict coupling = steps->coupling, *restrict diagonal = steps->diagonal;
    for (ptrdiff_t k = 0; k <= count + LEAP + LANES; k++) {
        coupling[k] = epsilon[2 * k + 2] * epsilon[2 * k + 3];
        diagonal[k] = epsilon[2 * k + 1] * epsilon[2 * k + 1] + epsilon[2 * k + 2] * epsilon[2 * k + 2];
    }
    fill_steps(steps, count);
}

/* The four terms of one step, or two neighbouring a_lm. */
typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));

/* Step k takes `own` times the degrees 2k and 2k + 1, and `next` times the two after those. */
INLINE void step_factors(const step_table *steps, ptrdiff_t k, quad *own, quad *next) {
    const double gain = steps->gain[k], low = steps->epsilon[2 * k + 1], high = steps->epsilon[2 * k + 2];
    *own = gain * ((quad){0, 0, 1, 1} + low * (quad){1, 1, 0, 0}), *next = gain * high * (quad){1, 1, 0, 0};
}

/* For the fields first … stop - 1, the series whose first two sums are the even part of Σ a[j] λ[j], and whose
 * last two are the odd part / x. */
INLINE void pack_double_steps(const step_table *steps, int first, int stop, duo *const *a, int length, int count) {
    const step_table s = *steps;
    quad own, next;
    ptrdiff_t k = 0;
    for (; 2 * k + 3 < length; k++) {
        step_factors(&s, k, &own, &next);
        for (int i = first; i < stop; i++)
            *(quad *)s.series[i][k] = own * *(quad *)(a[i - first] + 2 * k) + next * *(quad *)(a[i - first] + 2 * k + 2);
    }
    for (; k < count; k++) {
        step_factors(&s, k, &own, &next);
        for (int i = first; i < stop; i++) {
            duo last[4] = {0};
            for (int j = 0; j < 3 && 2 * k + j < length; j++) last[j] = a[i - first][2 * k + j];
            *(quad *)s.series[i][k] = own * *(quad *)last + next * *(quad *)(last + 2);
        }
    }
}

/* The transpose of `pack_double_steps`, which adds to `a`. */
INLINE void unpack_double_steps(const step_table *steps, int first, int stop, duo *const *a, int length) {
    const step_table s = *steps;
    quad own, next, carried = {0};
    for (ptrdiff_t k = 0; 2 * k < length; k++, carried = next) {
        step_factors(&s, k, &own, &next);
        for (int i = first; i < stop; i++) {
            const quad sum = own * *(quad *)s.series[i][k] + carried * *(quad *)s.series[i][k - (k > 0)];
            if (2 * k + 1 < length) *(quad *)(a[i - first] + 2 * k) += sum;
            else a[i - first][2 * k] += (duo){sum[0], sum[1]};
        }
    }
}

/* Overwrite p[k - 1] with p[k + 1]. */
INLINE void advance(vec *older, const vec *newer, const vec *u, double slope, double offset, const int vectors) {
    for (int v = 0; v < vectors; v++) older[v] = (slope * u[v] + offset) * newer[v] - older[v];
}

INLINE int any_above(const vec *values, double bound) {
    vmask above = {0};
    for (int v = 0; v < VECTORS; v++) above |= (vmask)(vabs(values[v]) > bound);
    return any_lane(above);
}

/* Advance each walk from k = 0 to just before its values start to matter, or past `count`. They take turns,
 * because one alone would wait for each of its steps. */
static void skip_negligible(walk *walks, int walk_count, const step_table *steps, int count) {
    walk *list = NULL;
    for (walk *w = walks; w < walks + walk_count; w++) {
        w->next = 0;
        for (int v = 0; v < VECTORS; v++) w->previous[v] = splat(0);
        if (w->depth || !any_above(w->current, NEGLIGIBLE)) w->following = list, list = w;
    }
    for (ptrdiff_t first = 0; list && first < count; first += LEAP)
        for (walk **link = &list, *w; (w = *link);) {
            const double *slopes = steps->slope + first, *offsets = steps->offset[w->origin] + first;
            vec previous[VECTORS], current[VECTORS];
            for (int v = 0; v < VECTORS; v++) previous[v] = w->previous[v], current[v] = w->current[v];
            UNROLLED for (int k = 0; k < LEAP; k += 2) {
                advance(previous, current, w->u, slopes[k], offsets[k], VECTORS);
                advance(current, previous, w->u, slopes[k + 1], offsets[k + 1], VECTORS);
            }
            if (any_above(current, w->depth ? 1 : NEGLIGIBLE)) {
                if (!w->depth--) {
                    *link = w->following;
                    continue;
                }
                for (int v = 0; v < VECTORS; v++) previous[v] *= DEPTH_FACTOR, current[v] *= DEPTH_FACTOR;
            }
            for (int v = 0; v < VECTORS; v++) w->previous[v] = previous[v], w->current[v] = current[v];
            w->next = first + LEAP, link = &w->following;
        }
}

/* Eight sums are too few to hide the delay of a product, and only the widest path has registers for more. */
enum { MOST_TOGETHER = LANES == 8 ? 2 : 1 };

INLINE void add_terms(vec sums[2][4], const double terms[4], const vec values[2]) {
    UNROLLED for (int j = 0; j < 4; j++) sums[0][j] += terms[j] * values[0], sums[1][j] += terms[j] * values[1];
}

INLINE void copy_sums(vec to[2][4], const vec from[2][4]) {
    UNROLLED for (int j = 0; j < 4; j++) to[0][j] = from[0][j], to[1][j] = from[1][j];
}

/* Steps first … stop - 1 of `together` series, on two vectors. The first series take the steps, and with
 * `shared` keep the polynomials for the others. */
INLINE void evaluate_steps(walk *w, int v, const step_table *steps, ptrdiff_t first, ptrdiff_t stop, int series,
                           const int together, vec (*kept)[2], const int stepping, const int shared) {
    const double *slopes = steps->slope, *offsets = steps->offset[w->origin];
    const double(*const terms[2])[4] = {steps->series[series], steps->series[series + together - 1]};
    const vec u[2] = {w->u[v], w->u[v + 1]};
    vec odd[2], even[2], sums[2][2][4] = {0};
    for (int i = 0; i < 2; i++) {
        odd[i] = first > w->next ? kept[-2][i] : w->previous[v + i];
        even[i] = first > w->next ? kept[-1][i] : w->current[v + i];
    }
    for (int i = 0; first > w->next && i < together; i++) copy_sums(sums[i], w->sums[series + i] + v);
    for (ptrdiff_t k = first; k < stop; k += 2) {
        if (stepping) advance(odd, even, u, slopes[k], offsets[k], 2);
        UNROLLED for (int i = 0; i < together; i++) add_terms(sums[i], terms[i][k], stepping ? even : kept[k - first]);
        for (int i = 0; stepping && shared && i < 2; i++) kept[k - first][i] = even[i], kept[k + 1 - first][i] = odd[i];
        if (stepping) advance(even, odd, u, slopes[k + 1], offsets[k + 1], 2);
        UNROLLED for (int i = 0; i < together; i++)
            add_terms(sums[i], terms[i][k + 1], stepping ? odd : kept[k + 1 - first]);
    }
    UNROLLED for (int i = 0; i < together; i++) copy_sums(w->sums[series + i] + v, sums[i]);
    for (int i = 0; stepping && shared && i < 2; i++) kept[-2][i] = odd[i], kept[-1][i] = even[i];
}

/* sums = each series up to an even `count`. Shared polynomials come in tiles that stay in the first cache. */
static void evaluate_series(walk *w, const step_table *steps, int count, int series) {
    enum { TILE = 8192 / ISW_VECTOR_BYTES };
    vec tile[2 + TILE][2], (*kept)[2] = tile + 2; /* the two before it are where the walk stands */
    const int leading = series % MOST_TOGETHER ? 1 : MOST_TOGETHER;
    for (int v = 0; v < VECTORS; v += 2) {
        if (series == 1) evaluate_steps(w, v, steps, w->next, count, 0, 1, kept, 1, 0);
        else if (series == leading) evaluate_steps(w, v, steps, w->next, count, 0, MOST_TOGETHER, kept, 1, 0);
        else
            for (int first = w->next; first == w->next || first < count; first += TILE) {
                const int stop = first + TILE < count ? first + TILE : count;
                leading == 1 ? evaluate_steps(w, v, steps, first, stop, 0, 1, kept, 1, 1)
                             : evaluate_steps(w, v, steps, first, stop, 0, MOST_TOGETHER, kept, 1, 1);
                for (int i = leading; i < series; i += MOST_TOGETHER)
                    evaluate_steps(w, v, steps, first, stop, i, MOST_TOGETHER, kept, 0, 1);
            }
    }
}

/* The polynomials of LEAP steps of one walk. */
typedef vec leap[LEAP][VECTORS];

/* As many steps as there are registers for their totals. */
enum { STEPS_AT_ONCE = LANES == 8 ? 4 : 2 };

/* Terms from `first + k` of one series. Series 0 takes the steps, and with `shared` keeps them for the others. */
INLINE void project_steps(walk *walks, int walk_count, const step_table *steps, ptrdiff_t first, int k, int series,
                          leap *kept, const int stepping, const int shared) {
    vec totals[4 * STEPS_AT_ONCE] = {0};
    vec(*values)[VECTORS] = *kept + k;
    double slopes[STEPS_AT_ONCE], offsets[STEPS_AT_ONCE];
    UNROLLED for (int i = 0; i < STEPS_AT_ONCE; i++) slopes[i] = steps->slope[first + k + i];
    for (walk *w = walks; w < walks + walk_count; w++, values += LEAP) {
        if (w->next > first) continue;
        const vec(*all_sums)[4] = w->sums[series];
        UNROLLED for (int i = 0; i < STEPS_AT_ONCE; i++) offsets[i] = steps->offset[w->origin][first + k + i];
        UNROLLED for (int line = 0; shared && line < 8 * STEPS_AT_ONCE / LEAP; line++)
            __builtin_prefetch((const char *)(all_sums + VECTORS) + 64 * (k + line)); /* the next series */
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            const vec u = w->u[v], sums[4] = {all_sums[v][0], all_sums[v][1], all_sums[v][2], all_sums[v][3]};
            vec previous = w->previous[v], current = w->current[v];
            UNROLLED for (int i = 0; i < STEPS_AT_ONCE; i++) {
                const vec value = stepping ? current : values[i][v];
                UNROLLED for (int j = 0; j < 4; j++) totals[4 * i + j] += value * sums[j];
                if (stepping && shared) values[i][v] = value;
                current = (slopes[i] * u + offsets[i]) * value - previous, previous = value;
            }
            if (stepping) w->previous[v] = previous, w->current[v] = current;
        }
    }
    UNROLLED for (int j = 0; j < 4 * STEPS_AT_ONCE; j += LANES)
        store((double *)(steps->series[series] + first + k) + j, lane_sums(totals + j));
}

/* The transpose of `evaluate_series`, for all the walks together. It uses them up. Meanwhile the a_lm that
 * the series will be added to arrive from memory. */
static void project_walks(walk *walks, int walk_count, const step_table *steps, int count, int series, leap *kept,
                          duo *const *alm, int fields) {
    for (ptrdiff_t first = 0; first < count; first += LEAP) {
        const int taken = count - first < LEAP ? count - first : LEAP;
        for (int field = 0; field < fields; field++) fetch(alm[field] + 2 * first, 2 * LEAP * sizeof(duo));
        for (int k = 0; k < taken; k += STEPS_AT_ONCE)
            series > 1 ? project_steps(walks, walk_count, steps, first, k, 0, kept, 1, 1)
                       : project_steps(walks, walk_count, steps, first, k, 0, kept, 1, 0);
        for (int i = 1; i < series; i++)
            for (int k = 0; k < taken; k += STEPS_AT_ONCE)
                project_steps(walks, walk_count, steps, first, k, i, kept, 0, 1);
    }
}
