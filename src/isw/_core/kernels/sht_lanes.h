/* Moves between the lanes of vectors of doubles. */

#if LANES == 2
#define EACH_LANE(f, width) f(0, width), f(1, width)
#elif LANES == 4
#define EACH_LANE(f, width) f(0, width), f(1, width), f(2, width), f(3, width)
#else
#define EACH_LANE(f, width) \
    f(0, width), f(1, width), f(2, width), f(3, width), f(4, width), f(5, width), f(6, width), f(7, width)
#endif
#ifdef __clang__
#define SHUFFLED(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLED(a, b, ...) __builtin_shuffle(a, b, (vmask){__VA_ARGS__})
#endif
#define EVEN_RUN(lane, width) (lane & width ? LANES + lane - width : lane)
#define ODD_RUN(lane, width) (lane & width ? LANES + lane : lane + width)

/* Swap the odd runs of `width` lanes in each vector with the even runs of the one `width` further on. */
#define EXCHANGE(rows, width)                                                \
    UNROLLED for (int i = 0; i < LANES; i++) if (!(i & width)) {             \
        const vec a = rows[i], b = rows[i | width];                          \
        rows[i] = SHUFFLED(a, b, EACH_LANE(EVEN_RUN, width));                \
        rows[i | width] = SHUFFLED(a, b, EACH_LANE(ODD_RUN, width));         \
    }

INLINE void transpose(vec rows[LANES]) {
    EXCHANGE(rows, 1)
    if (LANES > 2) EXCHANGE(rows, 2 % LANES)
    if (LANES > 4) EXCHANGE(rows, 4 % LANES)
}

#define FOLD(rows, width) \
    EXCHANGE(rows, width) \
    UNROLLED for (int i = 0; i < LANES; i++) if (!(i & width)) rows[i] += rows[i | width];

/* Lane i of the result is the sum of rows[i]. The rows are used up. */
INLINE vec lane_sums(vec rows[LANES]) {
    FOLD(rows, 1)
    if (LANES > 2) { FOLD(rows, 2 % LANES) }
    if (LANES > 4) { FOLD(rows, 4 % LANES) }
    return rows[0];
}

INLINE vec lane_numbers(void) {
    vec numbers = {0};
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}
