/* An operation is a chain of stages, each a short loop over a batch of vectors. In one long loop the
 * processor would wait on each vector's chain of dependent steps instead of overlapping several. */
#include "points.h"

#include "simd.h"
#include "points_angles.h"
#include "points_cells.h"

#define BATCH 16

/* What the stages have found so far about one vector of points. */
typedef struct {
    vec theta, phi, share[2], shared;
    direction d, unturned;
    projected at;
    cell c;
    seat s, pair[2];
    vmask doubt;
} point;

typedef struct {
    points_setup setup;
    grid g;
    const double *in[3];
    double *out[8];
    size_t offset;
} context;

typedef void stage(const context *shared, point *points, int count);

/* The local copy of the context cannot alias the outputs, so it stays in registers. */
#define STAGE(name)                                                                       \
    INLINE void name##_once(const context *c, point *p);                                  \
    static void name(const context *shared, point *points, int count) {                   \
        context c = *shared;                                                              \
        for (int i = 0; i < count; i++, c.offset += LANES) name##_once(&c, points + i);   \
    }                                                                                     \
    INLINE void name##_once(const context *c, point *p)

INLINE vec input(const context *c, int row) { return load(c->in[row] + c->offset); }

INLINE void output(const context *c, const point *p, int row, vec value) {
    store(c->out[row] + c->offset, row ? value : (vec)((vmask)value | p->doubt));
}

INLINE vec of_ring(const context *c, int row, vec ring) {
    const double *values = c->setup.rings + row * (4 * c->setup.nside + 1);
    const vbits index = to_bits(ring);
    vec found = ring;
    for (int lane = 0; lane < LANES; lane++) found[lane] = values[index[lane]];
    return found;
}

/* Angles and vectors */

STAGE(read_angles) {
    const vec first = input(c, 0), second = input(c, 1);
    const vec theta = c->setup.degrees ? PI / 2 - second * (PI / 180) : first;
    const vec phi = c->setup.degrees ? first * (PI / 180) : second;
    /* A fused multiply-add leaves latitudes of 90 degrees a rounding error from the pole, on either side. */
    const double slack = c->setup.degrees ? 1e-15 : 0;
    const vmask doubt = below(theta, slack) | above(theta, PI - slack) | above(vabs(phi), 100);
    p->theta = only(~doubt, theta), p->phi = phi, p->doubt = doubt;
}

STAGE(read_vector) { p->d = (direction){input(c, 0), input(c, 1), input(c, 2)}, p->doubt = (vmask){0}; }

STAGE(find_vector) { p->d = direction_of(p->theta, p->phi); }

STAGE(turn) {
    const vec x = p->d.x, y = p->d.y, z = p->d.z;
    p->unturned = (direction){x, y, z};
    p->d = turned(c->setup.matrix, (direction){x, y, z});
}

STAGE(find_longitude) { p->phi = angle_of(p->d.y, p->d.x); }

/* Near a pole the longitude is ill defined, and so is a colatitude that others find from z. */
STAGE(find_colatitude) {
    const vec across = p->d.x * p->d.x + p->d.y * p->d.y;
    p->doubt |= ~(vmask)(across > 1e-8 * p->d.z * p->d.z + 1e-200) | above(across, 1e200);
    p->theta = angle_of(vsqrt(across), p->d.z);
}

STAGE(wrap_longitude) { p->phi += only((vmask)(p->phi < 0), splat(2 * PI)); }

STAGE(doubt_date_line) { p->doubt |= above(vabs(p->phi), PI - 1e-11); }

STAGE(write_angles) {
    output(c, p, 0, c->setup.degrees ? p->phi * (180 / PI) : p->theta);
    output(c, p, 1, c->setup.degrees ? (PI / 2 - p->theta) * (180 / PI) : p->phi);
}

STAGE(write_vector) { output(c, p, 0, p->d.x), output(c, p, 1, p->d.y), output(c, p, 2, p->d.z); }

/* Q + iU turns by twice the angle, seen from the point, between the directions of the two frames' poles. */
STAGE(write_phase) {
    const double *pole = c->setup.matrix + 6;
    const direction d = p->unturned;
    const vec sine = pole[0] * d.y - pole[1] * d.x;
    const vec cosine = pole[2] * (d.x * d.x + d.y * d.y) - d.z * (pole[0] * d.x + pole[1] * d.y);
    const vec scale = 1 / (sine * sine + cosine * cosine + 1e-300);
    output(c, p, 2, (cosine * cosine - sine * sine) * scale);
    output(c, p, 3, 2 * sine * cosine * scale);
}

/* From points to pixels */

STAGE(project_angles) {
    const vec half = small_sine(0.5 * lesser(p->theta, PI - p->theta));
    p->at = project(with_sign(vabs(1 - 2 * half * half), PI / 2 - p->theta), 2.449489742783178 * half, p->phi);
}

STAGE(project_vector) {
    const direction d = p->d;
    const vec across = d.x * d.x + d.y * d.y, square = across + d.z * d.z, length = vsqrt(square);
    const vec sum = length + vabs(d.z), inverse = 1 / (length * sum);
    p->doubt |= above(square, 1e200) | below(square, 1e-200);
    p->at = project(d.z * sum * inverse, vsqrt(3 * across * inverse), p->phi);
}

STAGE(find_cell) { p->c = cell_at(c->g, p->at, c->setup.margin, &p->doubt); }

STAGE(write_pixel) { output(c, p, 0, (vec)number_of(c->g, p->c, c->setup.nested)); }

STAGE(write_other_number) { output(c, p, 0, (vec)number_of(c->g, p->c, !c->setup.nested)); }

/* From pixels */

/* Pixel 0 stands in for any that is off the map. */
STAGE(read_pixel) {
    const vbits given = (vbits)input(c, 0), last = to_bits(12 * c->g.n * c->g.n - 1);
    p->doubt = -(vmask)((given | (last - given)) >> 63);
    const vbits pixel = given & (vbits)~p->doubt;
    if (c->setup.nested) p->c = cell_of_nested(c->g, pixel);
    else p->s = seat_of_number(c->g, from_bits(pixel));
}

STAGE(need_cell) {
    if (!c->setup.nested) p->c = cell_of_seat(c->g, p->s);
}

STAGE(need_seat) {
    if (c->setup.nested) p->s = seat_of_cell(c->g, p->c);
}

/* The factors come in the order that gives healpy's last digit, on which a cut in longitude may depend. */
STAGE(centre_longitude) {
    const double n = (double)c->setup.nside, step = 2 * n * (4 / (12 * n * n));
    const vec place = p->s.place + 0.5 * shift_of(c->g, p->s.ring), quarter = quarter_of(c->g, p->s.ring);
    const vec belt = (c->setup.nested ? place * (0.75 * PI) : place * PI * 0.75) * step;
    p->phi = choose((vmask)(quarter < c->g.n), place * (PI / 2) / quarter, belt);
}

STAGE(write_centre_angles) {
    const vec level = of_ring(c, c->setup.degrees, p->s.ring);
    output(c, p, 0, c->setup.degrees ? p->phi * (180 / PI) : level);
    output(c, p, 1, c->setup.degrees ? level : p->phi);
}

STAGE(centre_vector) {
    const vec radius = of_ring(c, 1, p->s.ring);
    vec x, y;
    sine_cosine(p->phi, &y, &x);
    p->d = (direction){radius * x, radius * y, of_ring(c, 0, p->s.ring)};
}

static const int STEP_X[8] = {-1, -1, 0, 1, 1, 1, 0, -1}, STEP_Y[8] = {0, 1, 1, 1, 0, -1, -1, -1};

INLINE cell step_from(cell own, int i) { return (cell){own.a - (double)STEP_Y[i], own.b + (double)STEP_X[i]}; }

/* Move the coordinate that lies in the bits of `mask` by -1, 0 or 1. */
INLINE vbits stepped(vbits pixel, uint64_t mask, int step) {
    return ((pixel & mask) - (step > 0 ? mask : step < 0)) & mask;
}

STAGE(write_neighbours) {
    const grid g = c->g;
    const cell own = p->c, face = face_of(g, own);
    const vec a = own.a + 0.5 - g.n * (face.a + 0.5), b = own.b + 0.5 - g.n * (face.b + 0.5);
    if (any_lane((vmask)(greater(vabs(a), vabs(b)) > 0.5 * g.n - 1))) {
#pragma GCC unroll 1
        for (int i = 0; i < 8; i++) {
            vmask missing;
            const cell next = across_gaps(g, face, step_from(own, i), &missing);
            output(c, p, i, (vec)(number_of(g, next, c->setup.nested) | (vbits)missing));
        }
    } else if (c->setup.nested) {
        const vbits pixel = (vbits)input(c, 0);
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            output(c, p, i, (vec)(stepped(pixel, EVEN_BITS, STEP_X[i]) | stepped(pixel, ~EVEN_BITS, STEP_Y[i])));
    } else {
        /* Inside a face, the neighbours lie in five rings and share the pixel's quadrant. */
        const vec east = own.a + own.b + 1 - g.n, gaps = gaps_before(g, east), level = p->s.ring;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            const vec ring = level - (double)(STEP_X[i] + STEP_Y[i]);
            const seat next = seat_in_ring(g, ring, east + (double)(STEP_X[i] - STEP_Y[i]), gaps);
            output(c, p, i, (vec)ring_number(g, next));
        }
    }
}

/* Interpolation: linear along the rings above and below the point, and then linear in colatitude. */

/* A pole stands for the mean of its four pixels. It takes the two opposite the pair in its ring. */
STAGE(find_rings) {
    const grid g = c->g;
    /* Others may wrap a longitude just below 0 to a full turn, and so into the next ring. */
    p->doubt |= above(vabs(p->at.longitude - 2), 2 - 1e-11);
    const vec level = floor_or_doubt(2 * g.n * (1 - p->at.height), c->setup.margin, &p->doubt);
    const vec upper = lesser(greater(level, splat(0)), 4 * g.n - 1), start = of_ring(c, 0, upper);
    const vec down = (p->theta - start) / (of_ring(c, 0, upper + 1) - start);
    const vmask north = (vmask)(upper == 0), south = (vmask)(upper == 4 * g.n - 1);
    p->shared = 0.25 * (only(north, 1 - down) + only(south, down));
    p->share[0] = only(~north, 1 - down), p->share[1] = only(~south, down);
    p->pair[0] = (seat){greater(upper, splat(1)), only(north, splat(2))};
    p->pair[1] = (seat){lesser(upper + 1, 4 * g.n - 1), only(south, splat(2))};
}

INLINE void write_pair(const context *c, point *p, int side) {
    const grid g = c->g;
    const vec ring = p->pair[side].ring, quarter = quarter_of(g, ring), share = p->share[side];
    const vec along = p->at.longitude * quarter - 0.5 * shift_of(g, ring);
    const vec before = floor_or_doubt(along, c->setup.margin, &p->doubt);
    const vec first = wrapped(before + p->pair[side].place, 4 * quarter);
    const seat seats[2] = {{ring, first}, {ring, only((vmask)(first + 1 < 4 * quarter), first + 1)}};
    vbits pixels[2];
    for (int i = 0; i < 2; i++)
        pixels[i] = c->setup.nested ? nested_number(g, cell_of_seat(g, seats[i])) : ring_number(g, seats[i]);
    const vec weights[2] = {p->shared + share * (1 - (along - before)), p->shared + share * (along - before)};
    for (int i = 0; i < 2; i++) output(c, p, 2 * side + i, (vec)pixels[i]), output(c, p, 4 + 2 * side + i, weights[i]);
}

STAGE(write_lower_pair) { write_pair(c, p, 1); }

STAGE(write_upper_pair) { write_pair(c, p, 0); }

/* The stage that writes the first output comes after every one that can raise a doubt. */
static stage *const CHAINS[POINTS_OPERATIONS][10] = {
    [ANG2PIX] = {read_angles, project_angles, find_cell, write_pixel},
    [VEC2PIX] = {read_vector, find_longitude, project_vector, find_cell, write_pixel},
    [PIX2ANG] = {read_pixel, need_seat, centre_longitude, write_centre_angles},
    [PIX2VEC] = {read_pixel, need_seat, centre_longitude, centre_vector, write_vector},
    [RENUMBER] = {read_pixel, need_cell, write_other_number},
    [ANG2VEC] = {read_angles, find_vector, write_vector},
    [VEC2ANG] = {read_vector, find_longitude, wrap_longitude, find_colatitude, write_angles},
    [NEIGHBOURS] = {read_pixel, need_cell, write_neighbours},
    [WEIGHTS] = {read_angles, project_angles, find_rings, write_lower_pair, write_upper_pair},
    [TURN_ANGLES] = {read_angles, find_vector, turn, find_longitude, doubt_date_line, find_colatitude, write_angles},
    [TURN_VECTORS] = {read_vector, turn, write_vector},
    [TURN_TO_PIXELS] = {read_angles, find_vector, turn, find_longitude, project_vector, find_cell, write_pixel},
    [TURN_CENTRES] = {read_pixel, need_seat, centre_longitude, centre_vector, turn, find_longitude, find_colatitude,
                      write_angles},
    [TURN_POLARISED] = {read_pixel, need_seat, centre_longitude, centre_vector, turn, find_longitude, find_colatitude,
                        write_angles, write_phase},
};

static int run(const points_setup *setup, const void *const *in, void *const *out, size_t count) {
    const double n = (double)setup->nside;
    context c = {.setup = *setup, .g = {splat(n), splat(1 / n), setup->nside <= 1 << 16}};
    for (int row = 0; row < setup->inputs; row++) c.in[row] = in[row];
    for (int row = 0; row < setup->outputs; row++) c.out[row] = out[row];
    point points[BATCH];
    vmask doubt = {0};
    for (; c.offset < count; c.offset += BATCH * LANES) {
        const size_t left = (count - c.offset + LANES - 1) / LANES;
        const int vectors = left < BATCH ? (int)left : BATCH;
        for (stage *const *next = CHAINS[setup->operation]; *next; next++) (*next)(&c, points, vectors);
        for (int i = 0; i < vectors; i++) doubt |= points[i].doubt;
    }
    return any_lane(doubt);
}

const points_kernels ISW_TABLE(points) = {run};
