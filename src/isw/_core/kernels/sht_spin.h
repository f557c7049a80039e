/* One order of a spin transform, with HEALPix's signs: Q ± iU = -Σ (E ± iB) Y(±2). See sht_legendre.h. */

INLINE duo times_i(duo a) { return (duo){-a[1], a[0]}; }

/* How the degree l = m + i of E or B feeds the degrees l - 2 … l + 2 of the two scalar fields. */
static void fill_spin_two(order *o, int length) {
    const double m = o->m, *restrict epsilon = o->steps.epsilon;
    double *restrict down2 = o->feeds[0], *restrict down = o->feeds[1], *restrict same = o->feeds[2];
    double *restrict up = o->feeds[3], *restrict up2 = o->feeds[4];
    for (int i = 0; i < length; i++) {
        const double l = m + i;
        same[i] = -1 / sqrt(fabs(l - 1) * l * (l + 1) * (l + 2) + (l < 2));
    }
    down2[0] = 0;
    for (int i = 1; i < length; i++) down2[i] = same[i] * (m + i + 1) * (m + i + 2) * epsilon[i] * epsilon[i - 1];
    for (int i = 0; i < length; i++) {
        const double l = m + i, norm = same[i], below = epsilon[i], above = epsilon[i + 1];
        down[i] = norm * -2 * m * (l + 2) * below;
        up[i] = norm * 2 * m * (l - 1) * above;
        up2[i] = norm * l * (l - 1) * above * epsilon[i + 2];
        same[i] = norm * (m * m - l * (l + 4) * above * above - (l + 1) * (l - 3) * below * below);
    }
}

/* The same for spin 1, a gradient: sin θ d/dθ reaches l - 1 and l + 1, and d/dφ stays at l. */
static void fill_spin_one(order *o, int length) {
    const double m = o->m, *restrict epsilon = o->steps.epsilon;
    double *restrict down = o->feeds[1], *restrict same = o->feeds[2], *restrict up = o->feeds[3];
    for (int i = 0; i < length; i++) {
        const double l = m + i, norm = 1 / sqrt(l * (l + 1) + (l < 1));
        down[i] = -norm * (l + 1) * epsilon[i];
        same[i] = norm * m;
        up[i] = norm * l * epsilon[i + 1];
    }
}

static void spin_as_scalars(order *o) {
    const int length = o->band.lmax - o->m + 1, count = start_scalar_walks(o, o->band.lmax + 2);
    const int spin = o->band.spin, first = o->m < spin ? spin - o->m : 0;
    spin == 1 ? fill_spin_one(o, length) : fill_spin_two(o, length);
    if (o->adjoint) analyse_scalars(o, count);
    for (int field = 0; field < o->job->fields; field++) {
        duo *scalar = o->column + 2, *restrict own = o->alm[field], *restrict other = o->alm[field ^ 1];
        memset(scalar - 2, 0, (length + 4) * sizeof(duo));
        if (o->adjoint) unpack_double_steps(&o->steps, field, field + 1, &scalar, length + 2);
        /* Shifts of the spin's parity take E to Q and B to U; others take B to Q times -i, and E to U times i. */
        const double turn = field % 2 ? 1 : -1;
        for (int shift = -spin; shift <= spin; shift++) {
            const int crosses = (shift + spin) % 2;
            const double *restrict weight = o->feeds[shift + 2];
            duo *restrict to = scalar + shift;
            if (o->adjoint && crosses)
                for (int i = first; i < length; i++) other[i] -= turn * weight[i] * times_i(to[i]);
            else if (o->adjoint)
                for (int i = first; i < length; i++) own[i] += weight[i] * to[i];
            else if (crosses)
                for (int i = first; i < length; i++) to[i] += turn * weight[i] * times_i(other[i]);
            else
                for (int i = first; i < length; i++) to[i] += weight[i] * own[i];
        }
        if (!o->adjoint) pack_double_steps(&o->steps, field, field + 1, &scalar, length + 2, count);
    }
    if (!o->adjoint) synthesise_scalars(o, count);
}

/* Set up the steps from degree `least`, and walks at x and -x for each chosen group. */
static int start_spin_walks(order *o, int least) {
    const int count = (o->band.lmax - least + 2) / 2 * 2, shared = o->m + o->band.spin - least;
    const double m = o->m, spin = o->band.spin;
    vec l = lane_numbers() + (least + 1.0);
    for (int k = 0; k <= count + LEAP + LANES; k += LANES, l += LANES) {
        store(o->steps.coupling + k, vsqrt((l * l - m * m) * (l * l - spin * spin) / ((4 * l * l - 1) * l * l)));
        store(o->steps.diagonal + k, m * spin / (l * (l - 1)));
    }
    fill_steps(&o->steps, count);
    for (int i = 0; i < 2 * o->chosen_count; i++) {
        const int group = o->chosen[i / 2], south = i % 2, polar = is_polar(&o->band, group);
        walk *w = o->walks + i;
        w->sums = o->sums + i * (o->job->fields / 2 | 1);
        w->origin = !polar ? FROM_ZERO : south ? FROM_MINUS_ONE : FROM_ONE;
        for (int v = 0; v < VECTORS; v++) {
            const vec x = load(o->band.cosine + group * SHT_GROUP + v * LANES);
            const vec s = load(o->band.sine + group * SHT_GROUP + v * LANES), drop = s * s / (1 + x);
            w->u[v] = (south ? -1.0 : 1.0) * (polar ? -drop : x);
            /* The first harmonic is sin^|m - spin| θ ((1 ± x) / 2)^shared. */
            vec value = o->spin_norm * o->powers[group].value[v];
            const vec factor = (south ? drop : 1 + x) / (2 * s);
            for (int power = 0; power < shared; power++) value *= factor;
            for (int power = o->m; power < least; power++) value *= s;
            w->current[v] = value;
        }
        w->depth = o->powers[group].depth;
    }
    skip_negligible(o->walks, 2 * o->chosen_count, &o->steps, count);
    return count;
}

/* The walk at x sums Q - iU in the north and Q + iU in the south; the walk at -x sums the other two. */
INLINE void exchange_spin_sums(ring_sum *q, ring_sum *u, vec *at_x, vec *at_minus_x, int adjoint) {
    for (int south = 0; south < 2; south++) {
        vec *minus = south ? at_minus_x : at_x, *plus = (south ? at_x : at_minus_x) + 2;
        vec *q_part = (vec *)q + 2 * south, *u_part = (vec *)u + 2 * south;
        if (adjoint) {
            plus[0] = q_part[0] - u_part[1], plus[1] = q_part[1] + u_part[0];
            minus[0] = q_part[0] + u_part[1], minus[1] = q_part[1] - u_part[0];
        } else {
            q_part[0] = plus[0] + minus[0], q_part[1] = plus[1] + minus[1];
            u_part[0] = plus[1] - minus[1], u_part[1] = minus[0] - plus[0];
        }
    }
}

/* Between one sky's E and B and its series, whose halves are for the walks at x and -x. */
static void exchange_spin_series(order *o, int sky, int least, int count) {
    const double first_sign = (o->band.spin + least + o->m) % 2 ? -1 : 1;
    duo *series = (duo *)o->steps.series[sky];
    duo *e = o->alm[2 * sky] + least - o->m, *b = o->alm[2 * sky + 1] + least - o->m;
    if (!o->adjoint) memset(o->steps.series[sky][count - 1], 0, 2 * sizeof(duo));
    for (int k = 0; k <= o->band.lmax - least; k++) {
        const double minus = -0.5 * o->steps.gain[k], plus = minus * (k % 2 ? -first_sign : first_sign);
        if (o->adjoint) {
            e[k] += minus * series[2 * k] + plus * series[2 * k + 1];
            b[k] += times_i(minus * series[2 * k] - plus * series[2 * k + 1]);
        } else
            series[2 * k] = minus * (e[k] - times_i(b[k])), series[2 * k + 1] = plus * (e[k] + times_i(b[k]));
    }
}

static void spin_order(order *o) {
    const int least = o->m > o->band.spin ? o->m : o->band.spin, skies = o->job->fields / 2;
    const int count = start_spin_walks(o, least);
    for (int sky = 0; !o->adjoint && sky < skies; sky++) exchange_spin_series(o, sky, least, count);
    for (int i = 0; i < o->chosen_count; i++) {
        walk *walks = o->walks + 2 * i;
        for (int south = 0; !o->adjoint && south < 2; south++) evaluate_series(walks + south, &o->steps, count, skies);
        for (int sky = 0; sky < skies; sky++)
            for (int v = 0; v < VECTORS; v++)
                exchange_spin_sums(ring_of(o, o->chosen[i], v, 2 * sky), ring_of(o, o->chosen[i], v, 2 * sky + 1),
                                   walks[0].sums[sky][v], walks[1].sums[sky][v], o->adjoint);
    }
    if (!o->adjoint) return;
    project_walks(o->walks, 2 * o->chosen_count, &o->steps, count, skies, o->leaps, o->alm, 0);
    for (int sky = 0; sky < skies; sky++) exchange_spin_series(o, sky, least, count);
}
