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

/* The series whose first two sums are the even part of Σ a[j] λ[j], and whose last two are the odd part / x. */
static void pack_double_steps(const step_table *steps, int field, const duo *a, int length, int count) {
    const double *gain = steps->gain, *epsilon = steps->epsilon;
    duo *series = (duo *)steps->series[field];
    const int whole = (length - 1) / 2;
    for (ptrdiff_t k = 0; k < whole; k++) {
        const duo even = gain[k] * (epsilon[2 * k + 1] * a[2 * k] + epsilon[2 * k + 2] * a[2 * k + 2]);
        series[2 * k + 1] = gain[k] * a[2 * k + 1], series[2 * k] = even;
    }
    series[2 * whole] = gain[whole] * (epsilon[2 * whole + 1] * a[2 * whole]);
    for (int j = 2 * whole + 1; j < 2 * count; j++) series[j] = (duo){0, 0};
    if (length % 2 == 0) series[length - 1] = gain[whole] * a[length - 1];
}

/* The transpose of `pack_double_steps`, which adds to `a`. */
static void unpack_double_steps(const step_table *steps, int field, duo *a, int length) {
    const double *gain = steps->gain, *epsilon = steps->epsilon;
    const duo *series = (const duo *)steps->series[field];
    duo carried = {0, 0};
    for (ptrdiff_t k = 0; 2 * k < length; k++) {
        const duo even = gain[k] * series[2 * k];
        a[2 * k] += carried + epsilon[2 * k + 1] * even;
        if (2 * k + 1 < length) a[2 * k + 1] += gain[k] * series[2 * k + 1];
        carried = epsilon[2 * k + 2] * even;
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

INLINE void add_terms(vec sums[2][4], const double terms[4], const vec values[2]) {
    for (int j = 0; j < 4; j++) sums[0][j] += terms[j] * values[0], sums[1][j] += terms[j] * values[1];
}

INLINE void copy_sums(vec to[2][4], const vec from[2][4]) {
    UNROLLED for (int j = 0; j < 4; j++) to[0][j] = from[0][j], to[1][j] = from[1][j];
}

/* Two vectors fill the registers. The first series is summed along with the recurrence. With `shared`, the
 * polynomials are kept for the others, in tiles that stay in the first cache. */
INLINE void evaluate_pair(walk *w, int v, const step_table *steps, int count, int series, const int shared) {
    enum { TILE = 8192 / ISW_VECTOR_BYTES };
    const double *slopes = steps->slope, *offsets = steps->offset[w->origin], (*terms)[4] = steps->series[0];
    const vec u[2] = {w->u[v], w->u[v + 1]};
    vec odd[2] = {w->previous[v], w->previous[v + 1]}, even[2] = {w->current[v], w->current[v + 1]};
    vec kept[TILE][2], sums[2][4] = {0};
    for (int i = 0; i < series; i++) copy_sums(w->sums[i] + v, sums);
    for (ptrdiff_t first = w->next, stop; first < count; first = stop) {
        stop = shared && first + TILE < count ? first + TILE : count;
        if (shared) copy_sums(sums, w->sums[0] + v);
        for (ptrdiff_t k = first; k < stop; k += 2) {
            advance(odd, even, u, slopes[k], offsets[k], 2);
            add_terms(sums, terms[k], even);
            for (int i = 0; shared && i < 2; i++) kept[k - first][i] = even[i], kept[k + 1 - first][i] = odd[i];
            advance(even, odd, u, slopes[k + 1], offsets[k + 1], 2);
            add_terms(sums, terms[k + 1], odd);
        }
        copy_sums(w->sums[0] + v, sums);
        for (int i = 1; shared && i < series; i++) {
            const double(*others)[4] = steps->series[i] + first;
            copy_sums(sums, w->sums[i] + v);
            for (ptrdiff_t k = 0; k < stop - first; k += 2)
                add_terms(sums, others[k], kept[k]), add_terms(sums, others[k + 1], kept[k + 1]);
            copy_sums(w->sums[i] + v, sums);
        }
    }
}

/* sums = each series up to an even `count`. */
static void evaluate_series(walk *w, const step_table *steps, int count, int series) {
    for (int v = 0; v < VECTORS; v += 2)
        series > 1 ? evaluate_pair(w, v, steps, count, series, 1) : evaluate_pair(w, v, steps, count, 1, 0);
}

/* The polynomials of LEAP steps of one walk. */
typedef vec leap[LEAP][VECTORS];

/* As many steps as there are registers for their totals. */
enum { STEPS_AT_ONCE = LANES == 8 ? 4 : 2 };

/* Terms from `first + k` of one series. Series 0 takes the steps, and with `shared` keeps them for the others. */
INLINE void project_steps(walk *walks, int walk_count, const step_table *steps, ptrdiff_t first, int k, int series,
                          leap *kept, const int stepping, const int shared) {
    vec totals[4 * STEPS_AT_ONCE] = {0};
    const double *slopes = steps->slope + first + k;
    for (walk *w = walks; w < walks + walk_count; w++, kept++) {
        if (w->next > first) continue;
        const double *offsets = steps->offset[w->origin] + first + k;
        const vec(*sums)[4] = w->sums[series];
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            vec previous = w->previous[v], current = w->current[v];
            UNROLLED for (int i = 0; i < STEPS_AT_ONCE; i++) {
                const vec value = stepping ? current : (*kept)[k + i][v];
                UNROLLED for (int j = 0; j < 4; j++) totals[4 * i + j] += value * sums[v][j];
                if (stepping && shared) (*kept)[k + i][v] = value;
                current = (slopes[i] * w->u[v] + offsets[i]) * value - previous, previous = value;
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
