/* Between the map's rings and fewer, equally spaced nodes.
 *
 * The sums of one order are a trigonometric polynomial of degree lmax in θ. The nodes sample it a little more
 * finely than it needs, so a windowed sinc interpolates it. The window is the exponential of a semicircle
 * (Barnett, Magland & af Klinteberg 2019). Beyond the pole the sums come back with the sign (-1)^(m + spin),
 * and beyond the equator with north and south exchanged. The weights are symmetric, so one routine goes
 * both ways. */

typedef vec group_weights[VECTORS];

typedef struct {
    group_weights *by_parity[2], *mirrored; /* for each near ring */
    const ring_sum **sources;               /* for each near vector */
    int *stop_orders;
} interpolation;

static void lay_out_interpolation(interpolation *t, const sht_plan *plan, char *base, size_t *used) {
    for (int i = 0; i < 2; i++) t->by_parity[i] = carve(base, used, plan->most_near * sizeof(group_weights));
    t->mirrored = carve(base, used, plan->most_near * sizeof(group_weights));
    t->sources = carve(base, used, plan->most_near / LANES * sizeof *t->sources);
    t->stop_orders = carve(base, used, plan->most_near / LANES * sizeof(int));
}

INLINE vec windowed_sinc(const sht_plan *plan, vec distance) {
    const vec square = distance * distance * (1 / (plan->reach * plan->reach));
    const vmask inside = (vmask)(square < 1);
    if (!any_lane(inside)) return splat(0);
    /* exp(x) is the 32nd power of exp(x / 32), whose series is short. */
    const vec x = plan->sharpness / 32 * (vsqrt(choose(inside, 1 - square, splat(1))) - 1);
    vec window = splat(1);
    UNROLLED for (int n = 14; n; n--) window = 1 + x * (1.0 / n) * window;
    UNROLLED for (int i = 0; i < 5; i++) window *= window;
    const vec sinc = root_of_unity(distance, splat(2)).im / (PI * distance);
    return choose(inside, window * choose((vmask)(distance == 0), splat(1), sinc), splat(0));
}

/* Two vectors of one order, from `count` near vectors. `turn` is 2 to exchange north and south. */
INLINE void add_near_rings(vec sums[][2][4], const interpolation *t, const group_weights *weights, int v, int count,
                           int m, const int turn) {
    for (int near = 0; near < count; near++, weights += LANES) {
        if (m >= t->stop_orders[near]) continue;
        const double *values = (const double *)(t->sources[near] + m);
        fetch(t->sources[near] + m + 2, sizeof(ring_sum));
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            double terms[4];
            UNROLLED for (int j = 0; j < 4; j++) terms[j] = values[(j ^ turn) * LANES + lane];
            add_terms(sums[lane % MOST_TOGETHER], terms, weights[lane] + v);
        }
    }
}

/* Set a group's sums in `slot`, or add to them, from the near rings first … stop - 1 of the other grid. */
static void interpolate(const sht_job *job, const interpolation *t, int group, int slot, int first, int stop,
                        int adding) {
    const sht_plan *plan = job->plan;
    const double *own = plan->position + group * SHT_GROUP, *near = plan->position + first;
    const double far_side = 2 * plan->nodes - 1;
    const int count = (stop - first) / LANES, at_pole = own[0] + near[0] + 1 < plan->reach;
    const int at_equator = far_side - own[SHT_GROUP - 1] - near[stop - first - 1] < plan->reach;
    for (int i = 0; i < stop - first; i++)
        for (int v = 0; v < VECTORS; v++) {
            const vec position = load(own + v * LANES), direct = windowed_sinc(plan, position - near[i]);
            const vec image = at_pole ? windowed_sinc(plan, position + near[i] + 1) : splat(0);
            t->by_parity[0][i][v] = direct + image;
            if (at_pole) t->by_parity[1][i][v] = direct - image;
            if (at_equator) t->mirrored[i][v] = windowed_sinc(plan, far_side - near[i] - position);
        }
    for (int field = 0; field < job->fields; field++) {
        for (int i = 0; i < count; i++) {
            const sht_group *source = plan->groups + (first / LANES + i) / VECTORS;
            t->sources[i] = sums_of(job, source->slot, (first / LANES + i) % VECTORS, field);
            t->stop_orders[i] = source->stop_order;
        }
        for (int m = 0; m < plan->groups[group].stop_order; m++)
            for (int v = 0; v < VECTORS; v += 2) {
                vec sums[2][2][4] = {0};
                vec *const to[2] = {(vec *)(sums_of(job, slot, v, field) + m),
                                    (vec *)(sums_of(job, slot, v + 1, field) + m)};
                add_near_rings(sums, t, t->by_parity[at_pole & (m + plan->spin)], v, count, m, 0);
                if (at_equator) add_near_rings(sums, t, t->mirrored, v, count, m, 2);
                UNROLLED for (int i = 0; i < 2; i++) {
                    fetch(to[i] + 8, sizeof(ring_sum));
                    UNROLLED for (int j = 0; j < 4; j++) {
                        const vec sum = MOST_TOGETHER > 1 ? sums[0][i][j] + sums[1][i][j] : sums[0][i][j];
                        to[i][j] = adding ? to[i][j] + sum : sum;
                    }
                }
            }
    }
}
