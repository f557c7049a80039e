/* Rotation, one degree l at a time, through Δ = d(π/2).
 *
 * In row k of Δ, the entries λ[j] = Δ[k, l - j] obey x λ[j] = ε[j + 1] λ[j + 1] + ε[j] λ[j - 1] with x = -k,
 * so the rows can take the place of rings in the Legendre loops. x and ε are scaled by 1 / (l + 1). */

typedef struct {
    int l, count;
    step_table steps;
    walk *walks;
    duo *orders, *reversed;
} degree;

static size_t lay_out_degree(degree *d, int lmax, char *base) {
    size_t used = 0;
    lay_out_steps(&d->steps, lmax, 1, base, &used);
    d->walks = carve(base, &used, (lmax / SHT_GROUP + 1) * sizeof(walk));
    d->orders = carve(base, &used, (lmax + PADDING) * sizeof(duo));
    d->reversed = carve(base, &used, (lmax + PADDING) * sizeof(duo));
    return used;
}

/* `corner` is Δ[0, l]. Down the column, Δ[k, l] is proportional to the root of a binomial coefficient. */
static void start_rows(degree *d, double corner) {
    const double l = d->l, scale = 1 / (l + 1);
    d->count = double_step_count(d->l + 1);
    vec j = lane_numbers();
    for (int i = 0; i < epsilon_count(d->count); i += LANES, j += LANES) {
        const vec held = vmin(j, splat(l));
        store(d->steps.epsilon + i, 0.5 * scale * vsqrt(held * (2 * l + 1 - held)));
    }
    fill_double_steps(&d->steps, d->count);
    double value = corner / d->steps.epsilon[1];
    for (int first = 0, depth = 0; first <= d->l; first += SHT_GROUP) {
        walk *w = d->walks + first / SHT_GROUP;
        double starts[SHT_GROUP], ratios[SHT_GROUP];
        w->origin = first > 0.75 * l ? FROM_ONE : FROM_ZERO;
        for (int v = 0; v < VECTORS; v++) {
            const vec k = vmin(lane_numbers() + (double)(first + v * LANES), splat(l));
            w->u[v] = (k * k - (w->origin == FROM_ONE) * (l + 1) * (l + 1)) / ((l + 1) * (l + 1));
            store(ratios + v * LANES, vsqrt((l - k) / (l + k + 1)));
        }
        for (; value < DEPTH_FACTOR; depth++) value *= 1 / DEPTH_FACTOR;
        for (int i = 0; i < SHT_GROUP; value *= ratios[i++]) starts[i] = value;
        for (int v = 0; v < VECTORS; v++) w->current[v] = load(starts + v * LANES);
        w->depth = depth;
    }
    skip_negligible(d->walks, d->l / SHT_GROUP + 1, &d->steps, d->count);
}

/* The negative orders mirror the positive ones, which leaves real parts where k + j is even and imaginary
 * parts where it is odd. */
static void quarter_turn(degree *d) {
    for (int m = 1; m <= d->l; m++) d->reversed[d->l - m] = 2 * d->orders[m];
    d->reversed[d->l] = (duo){d->orders[0][0], 0};
    pack_double_steps(&d->steps, 0, 1, &d->reversed, d->l + 1, d->count);
    for (int first = 0; first <= d->l; first += SHT_GROUP) {
        walk *w = d->walks + first / SHT_GROUP;
        vec row_sums[1][VECTORS][4];
        w->sums = row_sums;
        evaluate_series(w, &d->steps, d->count, 1);
        for (int i = 0; i < SHT_GROUP; i++) {
            const vec *sums = row_sums[0][i / LANES];
            const double x = -(first + i) * (1 / (d->l + 1.0));
            const int lane = i % LANES;
            d->orders[first + i] =
                i % 2 ? (duo){x * sums[2][lane], sums[1][lane]} : (duo){sums[0][lane], x * sums[3][lane]};
        }
    }
}

INLINE duo phased(duo a, duo phase) { return phase[0] * a + phase[1] * times_i(a); }

static int rotate(double *alm, int fields, int lmax, const double *phases, int first, int stop) {
    degree d;
    char *memory = allocate(lay_out_degree(&d, lmax, NULL));
    if (!memory) return -1;
    lay_out_degree(&d, lmax, memory);
    const duo *before = (const duo *)phases, *between = before + lmax + 1, *after = between + lmax + 1;
    double corner = 1;
    for (d.l = 1; d.l < stop; d.l++) {
        corner *= sqrt((2 * d.l - 1.0) / (2 * d.l));
        if (d.l < first) continue;
        start_rows(&d, corner);
        for (int field = 0; field < fields; field++) {
            duo *a = (duo *)alm + (size_t)field * (lmax + 1) * (lmax + 2) / 2 + d.l;
            for (size_t m = 0, at = 0; m <= (size_t)d.l; at += lmax - m++) d.orders[m] = phased(a[at], before[m]);
            quarter_turn(&d);
            for (int m = 0; m <= d.l; m++) d.orders[m] = phased(d.orders[m], between[m]);
            quarter_turn(&d);
            for (size_t m = 0, at = 0; m <= (size_t)d.l; at += lmax - m++) a[at] = phased(d.orders[m], after[m]);
        }
    }
    free(memory);
    return 0;
}
