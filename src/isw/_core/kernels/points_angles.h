/* Rounding, sines and arctangents of vectors. Whole numbers are held as doubles, which every path can multiply. */

#define PI 3.14159265358979323846
/* Adding this rounds to a whole number, which then lies in the lowest bits. */
#define ROUNDER 0x1.8p52

typedef uint64_t vbits __attribute__((vector_size(ISW_VECTOR_BYTES)));
typedef struct {
    vec x, y, z;
} direction;

INLINE vec nearest(vec a) { return (a + ROUNDER) - ROUNDER; }
INLINE vbits to_bits(vec whole) { return (vbits)(whole + ROUNDER) - (vbits)splat(ROUNDER); }
INLINE vec from_bits(vbits whole) { return (vec)(whole + (vbits)splat(ROUNDER)) - ROUNDER; }
INLINE vec only(vmask where, vec a) { return (vec)(where & (vmask)a); }
INLINE vec with_sign(vec positive, vec sign) { return (vec)((vbits)positive | ((vbits)sign & (vbits)splat(-0.0))); }

#ifdef __SSE2__
#include <immintrin.h>
#endif
/* One instruction each on x86, where the compiler would compare and then blend. */
#if defined(__AVX512F__) && ISW_VECTOR_BYTES == 64
#define lesser _mm512_min_pd
#define greater _mm512_max_pd
#elif defined(__AVX__) && ISW_VECTOR_BYTES == 32
#define lesser _mm256_min_pd
#define greater _mm256_max_pd
#elif defined(__SSE2__) && ISW_VECTOR_BYTES == 16
#define lesser _mm_min_pd
#define greater _mm_max_pd
#else
#define lesser vmin
#define greater vmax
#endif

/* These hold for NaN too. */
INLINE vmask above(vec a, double most) { return ~(vmask)(a <= most); }
INLINE vmask below(vec a, double least) { return ~(vmask)(a >= least); }

/* floor(whole / d), given 1 / d. */
INLINE vec quotient(vec whole, vec inverse) { return nearest((whole + 0.5) * inverse - 0.5); }

/* Taylor series, within 45 degrees of zero. */
INLINE vec small_sine(vec x) {
    const vec s = x * x;
    vec sum = 1 / 355687428096000.0 * s - 1 / 1307674368000.0;
    sum = ((sum * s + 1 / 6227020800.0) * s - 1 / 39916800.0) * s + 1 / 362880.0;
    sum = ((sum * s - 1 / 5040.0) * s + 1 / 120.0) * s - 1 / 6.0;
    return x + x * s * sum;
}

INLINE vec small_cosine(vec x) {
    const vec s = x * x;
    vec sum = 1 / 20922789888000.0 * s - 1 / 87178291200.0;
    sum = ((sum * s + 1 / 479001600.0) * s - 1 / 3628800.0) * s + 1 / 40320.0;
    sum = ((sum * s - 1 / 720.0) * s + 1 / 24.0) * s - 0.5;
    return 1 + s * sum;
}

/* A right angle is taken off in three parts, so that results near zero keep their sign and their digits. */
INLINE void sine_cosine(vec angle, vec *sine, vec *cosine) {
    const vec shifted = angle * (2 / PI) + ROUNDER, turns = shifted - ROUNDER;
    const vec x = angle - turns * 0x1.921fb544p0 - turns * 0x1.0b4611a6p-34 - turns * 0x1.3198a2e037073p-69;
    const vec odd = small_sine(x), even = small_cosine(x);
    const vmask swap = -((vmask)shifted & 1);
    const vbits opposite = (vbits)shifted >> 1 << 63;
    *sine = (vec)((vbits)choose(swap, even, odd) ^ opposite);
    *cosine = (vec)((vbits)choose(swap, -odd, even) ^ opposite);
}

/* atan2, from a Chebyshev fit within 22.5 degrees of an axis or a diagonal. */
INLINE vec angle_of(vec y, vec x) {
    const vmask steep = (vmask)(vabs(y) > vabs(x));
    const vec low = lesser(vabs(x), vabs(y)), high = greater(vabs(x), vabs(y)) + 1e-300;
    const vmask diagonal = (vmask)(low > 0.41421356237 * high);
    const vec t = (low - only(diagonal, high)) / (high + only(diagonal, low)), s = t * t, s2 = s * s;
    vec even = -0.01917070039374299 * s2 - 0.050852748016420944, odd = 0.03922660551087136 * s2 + 0.05858115476299884;
    even = (even * s2 - 0.06664507597561675) * s2 - 0.09090904566354399;
    even = (even * s2 - 0.1428571428466294) * s2 - 0.3333333333333333;
    odd = ((odd * s2 + 0.07692182917461161) * s2 + 0.1111111101496664) * s2 + 0.19999999999995505;
    vec angle = t + t * s * (even + s * odd) + only(diagonal, splat(PI / 4));
    angle = choose(steep, PI / 2 - angle, angle);
    return with_sign(choose((vmask)(x < 0), PI - angle, angle), y);
}

INLINE direction direction_of(vec theta, vec phi) {
    vec radius, x, y, z;
    sine_cosine(theta, &radius, &z);
    sine_cosine(phi, &y, &x);
    return (direction){radius * x, radius * y, z};
}

INLINE direction turned(const double *m, direction d) {
    return (direction){m[0] * d.x + m[1] * d.y + m[2] * d.z, m[3] * d.x + m[4] * d.y + m[5] * d.z,
                       m[6] * d.x + m[7] * d.y + m[8] * d.z};
}
