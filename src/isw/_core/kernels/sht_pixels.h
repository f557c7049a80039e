/* The Fourier stage, on LANES ring pairs at once. A pair is one complex ring, north + i south, of 4q pixels.
 *
 * Splitting the orders as m = 4t + r leaves four transforms over t, each with q outputs. Where every lane
 * has the same q, with small factors, these are FFTs. Elsewhere they are chirp convolutions (Bluestein
 * 1970), which let each lane have its own q and need no folding of aliased orders. */

#define UNSEEN (-1.6375e30)

INLINE cvec unturned(cvec a, cvec by) { return (cvec){a.re * by.re + a.im * by.im, a.im * by.re - a.re * by.im}; }

/* exp(2πi count / period), with an exact reduction to an octant for whole numbers or a period of 2. */
INLINE cvec root_of_unity(vec count, vec period) {
    const vec inverse = 1 / period, rounded = 4 * count * inverse + 0x1.8p52;
    const vec angle = (4 * count - (rounded - 0x1.8p52) * period) * inverse * 1.57079632679489661923;
    const vec square = angle * angle;
    double factorial = 355687428096000; /* 17! */
    vec c = splat(17 / factorial), s = splat(1 / factorial);
    UNROLLED for (int n = 15; n > 0; n -= 2) {
        factorial /= (n + 1) * (n + 2);
        c = n / factorial - square * c, s = 1 / factorial - square * s;
    }
    s *= angle;
    const vmask odd = -((vmask)rounded & 1), opposite = -((vmask)rounded >> 1 & 1);
    const cvec turned = {choose(odd, -s, c), choose(odd, c, s)};
    return (cvec){choose(opposite, -turned.re, turned.re), choose(opposite, -turned.im, turned.im)};
}

/* Nearly every ring needs a longer convolution than the last, so a short ladder of lengths saves plans. */
INLINE int convolution_length(int least) {
    for (int unit = 1;; unit *= 2)
        for (const int *rung = (const int[]){16, 18, 20, 24, 30, 0}; *rung; rung++)
            if (*rung * unit >= least) return *rung * unit;
}

typedef struct {
    /* The rings at hand. `south` is -1 on the equator, and `quarter` is 0 past it. */
    int64_t quarter[LANES], north[LANES], south[LANES];
    vec q, shift;
    int longest, reach, length, chirped, smooth_belt; /* -reach <= t < reach */
    /* Tables, kept for as long as the rings look alike. */
    cvec *before, *filter, *chirp, *turn, *work[4];
    int32_t *slot, *position;
    cnum *twiddles;
    fft_plan fft;
} ring_plan;

static void lay_out_rings(ring_plan *p, const sht_plan *plan, char *base, size_t *used) {
    const size_t orders = 2 * (plan->mmax / 4 + 1), length = convolution_length(plan->nside + orders);
    int radix;
    if (!plan->nside) return;
    p->smooth_belt = base && plan->nside > 2 && isfinite(fft_cost(plan->nside, &radix));
    p->before = carve(base, used, orders * sizeof(cvec));
    p->slot = carve(base, used, orders * sizeof(int32_t));
    p->filter = carve(base, used, length * sizeof(cvec));
    p->chirp = carve(base, used, length * sizeof(cvec));
    p->turn = carve(base, used, plan->nside * sizeof(cvec));
    p->twiddles = carve(base, used, length * sizeof(cnum));
    p->position = carve(base, used, plan->nside * sizeof(int32_t));
    for (int r = 0; r < 4; r++) p->work[r] = carve(base, used, length * sizeof(cvec));
}

static void fill_tables(ring_plan *p, int length, int chirped) {
    if (length != p->length || chirped != p->chirped) {
        make_fft(&p->fft, length, p->twiddles);
        for (int t = 0; !chirped && t < length; t++) p->position[t] = fft_position(&p->fft, t);
    }
    p->length = length, p->chirped = chirped;
    for (int j = 0; j < p->longest; j++) p->turn[j] = root_of_unity(2.0 * j + p->shift, 8 * p->q);
    for (int t = -p->reach; t < p->reach; t++) {
        p->before[t + p->reach] = root_of_unity((double)t * ((double)(p->chirped * t) + p->shift), 2 * p->q);
        p->slot[t + p->reach] = chirped ? t + p->reach : p->position[(t % length + length) % length];
    }
    if (!chirped) return;
    for (int j = 0; j < p->longest + p->reach; j++) p->chirp[j] = root_of_unity(splat((double)j * j), 2 * p->q);
    memset(p->filter, 0, length * sizeof(cvec));
    for (int lag = 1 - p->reach; lag < p->longest + p->reach; lag++) {
        const cvec value = p->chirp[abs(lag)];
        p->filter[lag - p->reach + (lag < p->reach ? length : 0)] =
            scaled((cvec){value.re, -value.im}, splat(1.0 / length));
    }
    fft_forward(&p->fft, p->filter, p->filter);
}

/* Returns 0 if the vector lies wholly past the equator. */
static int plan_rings(ring_plan *p, const sht_plan *plan, int vector, int orders) {
    const int64_t nside = plan->nside, first = vector * LANES - plan->nodes + 1;
    if (first > 2 * nside) return 0;
    vec q = splat(0), shift = splat(0);
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t ring = first + lane, quarter = ring < nside ? ring : nside;
        q[lane] = quarter, shift[lane] = (ring - quarter) % 2 == 0;
        p->quarter[lane] = ring <= 2 * nside ? quarter : 0;
        p->north[lane] = 2 * quarter * (quarter - 1) + 4 * nside * (ring - quarter);
        p->south[lane] = ring < 2 * nside ? 12 * nside * nside - p->north[lane] - 4 * quarter : -1;
    }
    /* One set of tables serves every FFT. */
    const int chirped = first < nside || !p->smooth_belt, reach = ((chirped ? orders : plan->mmax + 1) + 3) / 4;
    if (reach == p->reach && !any_lane((vmask)(q != p->q) | (vmask)(shift != p->shift))) return 1;
    p->q = q, p->shift = shift, p->reach = reach, p->longest = q[LANES - 1];
    fill_tables(p, chirped ? convolution_length(p->longest + 2 * reach) : nside, chirped);
    return 1;
}

INLINE void filter_leaves(int radix, cvec *x, int length, const cvec *filter, const int adjoint) {
    for (const cvec *end = x + length; x < end; x += radix, filter += radix) {
        cvec v[MAX_RADIX];
        UNROLLED for (int q = 0; q < radix; q++) v[q] = x[q];
        dft(radix, v);
        UNROLLED for (int q = 0; q < radix; q++)
            v[q] = swapped(adjoint ? unturned(v[q], filter[q]) : multiplied(v[q], filter[q]));
        dft(radix, v);
        UNROLLED for (int q = 0; q < radix; q++) x[q] = swapped(v[q]);
    }
}

/* The FFT or the convolution from this pass down. A long run is finished part by part, in the first cache. */
static void transform_run(const ring_plan *p, const fft_pass *pass, cvec *x, int first, int length, int adjoint) {
    const int radix = pass->radix;
    cvec *run = x + first;
    if (pass == p->fft.passes + p->fft.leaf) {
        if (!p->chirped && adjoint) WITH_RADIX(radix, transform_leaves, run, run, length, 0)
        else if (!p->chirped) WITH_RADIX(radix, transform_leaves, run, run, length, 1)
        else if (adjoint) WITH_RADIX(radix, filter_leaves, run, length, p->filter + first, 1)
        else WITH_RADIX(radix, filter_leaves, run, length, p->filter + first, 0)
        return;
    }
    const int part = length * sizeof(cvec) > 24576 ? pass->stride : length;
    if (p->chirped || adjoint) split(pass, run, run, length);
    for (int start = first; start < first + length; start += part) transform_run(p, pass + 1, x, start, part, adjoint);
    if (p->chirped || !adjoint) merge(pass, run, length);
}

static void transform_parts(ring_plan *p, int adjoint) {
    for (int r = 0; r < 4; r++) transform_run(p, p->fft.passes, p->work[r], 0, p->length, adjoint);
}

/* Turn the four partial sums into the four quadrants of the ring, or the adjoint. */
INLINE void mix_quadrants(ring_plan *p, const int adjoint, const int chirped) {
    cvec *restrict x0 = p->work[0], *restrict x1 = p->work[1], *restrict x2 = p->work[2], *restrict x3 = p->work[3];
    for (int j = 0; j < p->longest; j++) {
        const cvec turn = p->turn[j], phase1 = chirped ? multiplied(p->chirp[j], turn) : turn;
        const cvec phase2 = multiplied(phase1, turn), phase3 = multiplied(phase2, turn);
        cvec y[4];
        if (adjoint) {
            dft4(x0[j], x1[j], x2[j], x3[j], y, 1);
            x0[j] = chirped ? unturned(y[0], p->chirp[j]) : y[0];
            x1[j] = unturned(y[1], phase1), x2[j] = unturned(y[2], phase2), x3[j] = unturned(y[3], phase3);
        } else {
            const cvec first = chirped ? multiplied(x0[j], p->chirp[j]) : x0[j];
            dft4(first, multiplied(x1[j], phase1), multiplied(x2[j], phase2), multiplied(x3[j], phase3), y, 1);
            x0[j] = y[0], x1[j] = y[3], x2[j] = y[2], x3[j] = y[1];
        }
    }
}

typedef float floats __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

INLINE vec read_pixels(const char *from, const int bytes) {
    if (bytes == 8) return load((const double *)from);
    if (bytes == 4) return __builtin_convertvector(*(const floats *)from, vec);
    vmask flags = {0};
    for (int lane = 0; lane < LANES; lane++) flags[lane] = from[lane];
    return choose((vmask)(flags != 0), splat(1), splat(0));
}

INLINE vec seen(vec values) { return choose((vmask)(vabs(values - UNSEEN) <= -1e-5 * UNSEEN), splat(0), values); }

/* One quadrant of LANES rings, each with its own `count` of pixels. `work` takes every second vector. */
INLINE void copy_quadrant(vec *restrict work, char *const pixels[LANES], const int64_t count[LANES], int longest,
                          const int bytes, const int reading, int unseen_is_zero) {
    int64_t shortest = longest, first = 0;
    for (int lane = 0; lane < LANES; lane++) shortest = count[lane] < shortest ? count[lane] : shortest;
    for (; first + LANES <= shortest; first += LANES) {
        vec block[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) {
            __builtin_prefetch(pixels[i] + first * bytes + 512);
            block[i] = reading ? read_pixels(pixels[i] + first * bytes, bytes) : work[2 * (first + i)];
        }
        transpose(block);
        UNROLLED for (int i = 0; i < LANES; i++) {
            if (reading) work[2 * (first + i)] = unseen_is_zero ? seen(block[i]) : block[i];
            else if (bytes == 4) *(floats *)(pixels[i] + first * 4) = __builtin_convertvector(block[i], floats);
            else store((double *)pixels[i] + first, block[i]);
        }
    }
    for (int64_t j = first; reading && j < longest; j++) work[2 * j] = splat(0);
    for (int lane = 0; lane < LANES; lane++)
        for (int64_t j = first; j < count[lane]; j++) {
            double *value = (double *)(work + 2 * j) + lane;
            if (bytes == 1) *value = pixels[lane][j] != 0;
            else if (reading) *value = bytes == 4 ? ((float *)pixels[lane])[j] : ((double *)pixels[lane])[j];
            else if (bytes == 4) ((float *)pixels[lane])[j] = *value;
            else ((double *)pixels[lane])[j] = *value;
        }
    for (int64_t j = first; unseen_is_zero && j < longest; j++) work[2 * j] = seen(work[2 * j]);
}

INLINE void copy_pixels(ring_plan *p, const sht_map *map, const int bytes, const int reading, int unseen_is_zero) {
    for (int quadrant = 0; quadrant < 4; quadrant++)
        for (int south = 0; south < 2; south++) {
            char *pixels[LANES];
            int64_t count[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                const int64_t start = south ? p->south[lane] : p->north[lane];
                count[lane] = start < 0 ? 0 : p->quarter[lane];
                pixels[lane] = (char *)map->pixels + (count[lane] ? start + quadrant * count[lane] : 0) * bytes;
            }
            copy_quadrant((vec *)p->work[quadrant] + south, pixels, count, p->longest, bytes, reading, unseen_is_zero);
        }
}

INLINE cvec *order_slot(const ring_plan *p, int m) { return p->work[m & 3] + p->slot[(m >> 2) + p->reach]; }
INLINE cvec order_phase(const ring_plan *p, int m) { return p->before[(m >> 2) + p->reach]; }

INLINE void put_order(const ring_plan *p, int m, cvec value, const int adding) {
    value = multiplied(value, order_phase(p, m));
    *order_slot(p, m) = adding ? plus(*order_slot(p, m), value) : value;
}

INLINE void put_orders(const ring_plan *p, const ring_sum *sums, int first, int stop, const int adding) {
    for (int m = first; m < stop; m++) {
        const ring_sum s = sums[m];
        put_order(p, m, (cvec){s.north_re - s.south_im, s.south_re + s.north_im}, adding);
        put_order(p, -m, (cvec){s.north_re + s.south_im, s.south_re - s.north_im}, adding);
    }
}

static void synthesise_rings(ring_plan *p, const ring_sum *sums, int orders, const sht_map *map) {
    /* The orders below `apart` have a slot each. Higher ones are aliased onto them. */
    const int apart = orders < 2 * p->length ? orders : 2 * p->length;
    for (int m = apart; m <= 4 * p->length - apart; m++) {
        const int t = m >> 2, slot = p->chirped ? t + p->reach : p->position[t];
        p->work[m & 3][slot < p->length ? slot : slot - p->length] = (cvec){0};
    }
    put_order(p, 0, (cvec){sums->north_re, sums->south_re}, 0);
    put_orders(p, sums, 1, apart, 0);
    put_orders(p, sums, apart, orders, 1);
    transform_parts(p, 0);
    p->chirped ? mix_quadrants(p, 0, 1) : mix_quadrants(p, 0, 0);
    map->item_bytes == 4 ? copy_pixels(p, map, 4, 0, 0) : copy_pixels(p, map, 8, 0, 0);
}

static void analyse_rings(ring_plan *p, ring_sum *sums, int orders, const sht_map *map, vec weight,
                          int unseen_is_zero) {
    if (map->item_bytes == 1) copy_pixels(p, map, 1, 1, 0);
    else if (map->item_bytes == 4) copy_pixels(p, map, 4, 1, unseen_is_zero);
    else copy_pixels(p, map, 8, 1, unseen_is_zero);
    for (int r = 0; r < 4; r++) memset(p->work[r] + p->longest, 0, (p->length - p->longest) * sizeof(cvec));
    p->chirped ? mix_quadrants(p, 1, 1) : mix_quadrants(p, 1, 0);
    transform_parts(p, 1);
    weight *= 0.5;
    for (int m = 0; m < orders; m++) {
        const cvec up = unturned(*order_slot(p, m), order_phase(p, m));
        const cvec down = unturned(*order_slot(p, -m), order_phase(p, -m));
        sums[m] = (ring_sum){weight * (up.re + down.re), weight * (up.im - down.im), weight * (up.im + down.im),
                             weight * (down.re - up.re)};
    }
}

/* Between a group's sums in `slot` and its pixels. The fields share each vector's tables. */
static void fourier(const sht_job *job, ring_plan *p, int group, int slot, int adjoint) {
    const int orders = job->plan->groups[group].stop_order;
    for (int v = 0; v < VECTORS; v++) {
        const int vector = group * VECTORS + v, exists = plan_rings(p, job->plan, vector, orders);
        for (int field = 0; field < job->fields; field++) {
            ring_sum *sums = sums_of(job, slot, v, field);
            if (!exists) memset(sums, 0, orders * sizeof *sums);
            else if (!adjoint) synthesise_rings(p, sums, orders, job->maps + field);
            else analyse_rings(p, sums, orders, job->maps + field, load(job->plan->weight + vector * LANES),
                               job->unseen_is_zero);
        }
    }
}
