/* HEALPix's plane projection (Górski et al. 2005, section 4.4), turned by 45 degrees, makes every pixel a
 * unit square. Both orderings, and the search for a point's pixel, go through those squares. */

typedef struct {
    vec n, inverse;
    int narrow; /* both coordinates in a face fit in 16 bits, so their bits can be moved together */
} grid;

/* A square: `a` grows to the south-east and `b` to the north-east. Faces are the blocks of n x n squares. */
typedef struct {
    vec a, b;
} cell;

/* Rings count from 1 in the north, and places from 0 at longitude 0. */
typedef struct {
    vec ring, place;
} seat;

/* A point's longitude in right angles, from 0 to 4; its height, from -1 to 1 between the poles; and the
 * width of a face there, which falls from 1 to 0 in the caps. */
typedef struct {
    vec longitude, height, width;
} projected;

INLINE vec right_angles(vec phi) {
    const vec turns = phi * (2 / PI);
    return turns - 4 * nearest(0.25 * turns - 0.5);
}

/* `width` is sqrt(3 (1 - |z|)), which the caller finds without cancellation. */
INLINE projected project(vec z, vec width, vec phi) {
    const vmask cap = (vmask)(width < 1);
    return (projected){right_angles(phi), choose(cap, with_sign(1 - 0.5 * width, z), 0.75 * z),
                       lesser(width, splat(1))};
}

INLINE vec floor_or_doubt(vec a, double margin, vmask *doubt) {
    const vec centred = a - 0.5, whole = nearest(centred);
    *doubt |= above(vabs(centred - whole), 0.5 - margin);
    return whole;
}

INLINE cell cell_at(grid g, projected p, double margin, vmask *doubt) {
    const vec middle = nearest(p.longitude - 0.5) + 0.5;
    const vec east = middle + 0.5 + (p.longitude - middle) * p.width;
    return (cell){floor_or_doubt(g.n * (east - p.height), margin, doubt),
                  floor_or_doubt(g.n * (east + p.height), margin, doubt)};
}

/* A quarter of the ring's pixels. */
INLINE vec quarter_of(grid g, vec ring) { return lesser(lesser(ring, 4 * g.n - ring), g.n); }

/* 1 where the ring's first centre lies half a pixel from longitude 0, and else 0. */
INLINE vec shift_of(grid g, vec ring) {
    const vec odd = ring - g.n - 2 * quotient(ring - g.n, splat(0.5));
    return 1 - only((vmask)(quarter_of(g, ring) == g.n), odd);
}

INLINE vec wrapped(vec place, vec length) {
    return place + only((vmask)(place < 0), length) - only((vmask)(place >= length), length);
}

/* `east` is a centre's longitude in the plane, in half pixels. This counts the half gaps between polar faces. */
INLINE vec gaps_before(grid g, vec east) { return 2 * quotient(east, 0.5 * g.inverse) + 1; }

INLINE seat seat_in_ring(grid g, vec ring, vec east, vec gaps) {
    const vec quarter = quarter_of(g, ring);
    return (seat){ring, wrapped(nearest(0.5 * (east - gaps * (g.n - quarter)) - 0.25), 4 * quarter)};
}

INLINE seat seat_of_cell(grid g, cell c) {
    const vec east = c.a + c.b + 1 - g.n;
    return seat_in_ring(g, 2 * g.n + c.a - c.b, east, gaps_before(g, east));
}

INLINE cell cell_of_seat(grid g, seat s) {
    const vec quarter = quarter_of(g, s.ring);
    const vec gaps = 2 * nearest((s.place + 0.5) / quarter - 0.5) + 1;
    /* In the belt, a place's centre lies half a pixel on in every other ring, which the rounding finds. */
    const vec a = nearest(s.place + 0.5 * (gaps * (g.n - quarter) + s.ring - g.n) - 0.25);
    return (cell){a, a + 2 * g.n - s.ring};
}

INLINE vec ring_start(grid g, vec ring) {
    const vec q = quarter_of(g, ring);
    return choose((vmask)(ring > 3 * g.n), 12 * g.n * g.n - 2 * q * (q + 1), 2 * q * (2 * ring - q - 1));
}

INLINE seat seat_of_number(grid g, vec pixel) {
    const vec cap = 2 * g.n * (g.n - 1), from_end = 12 * g.n * g.n - 1 - pixel;
    const vec polar = nearest(vsqrt(0.5 * lesser(pixel, from_end) + 0.5));
    const vec belt = g.n + quotient(pixel - cap, 0.25 * g.inverse);
    const vec ring = choose((vmask)(pixel < cap), polar, choose((vmask)(from_end < cap), 4 * g.n - polar, belt));
    return (seat){ring, pixel - ring_start(g, ring)};
}

#define EVEN_BITS UINT64_C(0x5555555555555555)

/* Move the 16 bits in each half of a word to its even positions, and back. */
INLINE vbits spread(vbits v) {
    v = (v | v << 8) & 0x00ff00ff00ff00ff;
    v = (v | v << 4) & 0x0f0f0f0f0f0f0f0f;
    v = (v | v << 2) & 0x3333333333333333;
    return (v | v << 1) & EVEN_BITS;
}

INLINE vbits even_bits(vbits v) {
    v &= EVEN_BITS;
    v = (v | v >> 1) & 0x3333333333333333;
    v = (v | v >> 2) & 0x0f0f0f0f0f0f0f0f;
    v = (v | v >> 4) & 0x00ff00ff00ff00ff;
    return (v | v >> 8) & 0x0000ffff0000ffff;
}

/* For coordinates of 16 bits. */
INLINE vbits interleaved(vbits x, vbits y) {
    const vbits both = spread(x | y << 32);
    return (both | both >> 31) & 0xffffffff;
}

/* The inverse, for 32 bits, with x in the lower half of the word and y in the upper. */
INLINE vbits separated(vbits v) { return even_bits(v | v >> 1 << 32); }

/* The block that holds a cell. */
INLINE cell face_of(grid g, cell c) { return (cell){quotient(c.a, g.inverse), quotient(c.b, g.inverse)}; }

INLINE vbits nested_number(grid g, cell c) {
    const cell f = face_of(g, c);
    const vec face = 4 * (1 + f.a - f.b) + from_bits(to_bits(lesser(f.a, f.b)) & 3);
    const vbits x = to_bits(c.b - g.n * f.b), y = to_bits(g.n * (f.a + 1) - 1 - c.a);
    const vbits within = g.narrow ? interleaved(x, y)
                                  : interleaved(x & 0xffff, y & 0xffff) | interleaved(x >> 16, y >> 16) << 32;
    return to_bits(face * (g.n * g.n)) | within;
}

INLINE cell cell_of_nested(grid g, vbits pixel) {
    const vbits within = pixel & to_bits(g.n * g.n - 1);
    const vec face = from_bits(pixel - within) * (g.inverse * g.inverse), column = from_bits(to_bits(face) & 3);
    const vbits both = g.narrow ? separated(within) : separated(within & 0xffffffff) | separated(within >> 32) << 16;
    return (cell){g.n * column + (g.n - 1) + only((vmask)(face > 7), g.n) - from_bits(both >> 32),
                  g.n * column + only((vmask)(face < 4), g.n) + from_bits(both & 0xffffffff)};
}

INLINE vbits ring_number(grid g, seat s) { return to_bits(ring_start(g, s.ring) + s.place); }

INLINE vbits number_of(grid g, cell c, int nested) {
    return nested ? nested_number(g, c) : ring_number(g, seat_of_cell(g, c));
}

/* A step from face `f` to cell `c` may fall in the gap between two polar faces, which the sphere closes.
 * Where three faces meet, the diagonal step finds no pixel. */
INLINE cell across_gaps(grid g, cell f, cell c, vmask *missing) {
    const vec x = c.b - g.n * f.b, y = g.n * (f.a + 1) - 1 - c.a, side = f.b - f.a;
    const vec edge = only((vmask)(side > 0), g.n - 1);
    const vmask polar = (vmask)(side != 0);
    const vmask over_x = polar & (vmask)(x == edge + side), over_y = polar & (vmask)(y == edge + side);
    const vmask corner = ((vmask)(x < 0) | (vmask)(x >= g.n)) & ((vmask)(y < 0) | (vmask)(y >= g.n));
    *missing = corner & ((over_x ^ over_y) | (~polar & (vmask)(x == y)));
    const vec turn = choose(over_x & over_y, splat(2), only(over_x, side) - only(over_y, side));
    const vec new_x = choose(over_y, edge, y), new_y = choose(over_x, edge, x);
    return (cell){choose(over_x | over_y, g.n * (f.a + turn + 1) - 1 - new_y, c.a),
                  choose(over_x | over_y, g.n * (f.b + turn) + new_x, c.b)};
}
