/* Complex FFTs, one per lane, for convolutions: the spectrum stays in digit-reversed order. */
#ifndef ISW_FFT_H
#define ISW_FFT_H

#include <math.h>

#include "cvec.h"

#define PI 3.14159265358979323846
#define UNROLLED _Pragma("GCC unroll 16")

typedef struct {
    real re, im;
} cnum;

INLINE cvec times(cvec a, cnum w) { return (cvec){a.re * w.re - a.im * w.im, a.im * w.re + a.re * w.im}; }
/* An inverse transform is a forward one between two of these, which cost nothing in registers. */
INLINE cvec swapped(cvec a) { return (cvec){a.im, a.re}; }

static cnum phase(double angle, double size) {
    return (cnum){(real)(size * cos(angle)), (real)(size * sin(angle))};
}

INLINE void dft3(cvec a, cvec b, cvec c, cvec *y0, cvec *y1, cvec *y2) {
    const vec sine = splat((real)0.86602540378443864676);
    const cvec sum = plus(b, c), gap = minus(b, c), middle = plus_scaled(a, sum, splat(-0.5));
    *y0 = plus(a, sum);
    *y1 = (cvec){middle.re + sine * gap.im, middle.im - sine * gap.re};
    *y2 = (cvec){middle.re - sine * gap.im, middle.im + sine * gap.re};
}

INLINE void dft4(cvec a, cvec b, cvec c, cvec d, cvec *y, int stride) {
    const cvec even_sum = plus(a, c), even_gap = minus(a, c), odd_sum = plus(b, d), odd_gap = minus(b, d);
    y[0] = plus(even_sum, odd_sum);
    y[stride] = minus_i(even_gap, odd_gap);
    y[2 * stride] = minus(even_sum, odd_sum);
    y[3 * stride] = plus_i(even_gap, odd_gap);
}

INLINE void dft5(cvec *v) {
    const vec cos1 = splat((real)0.30901699437494742410), cos2 = splat((real)-0.80901699437494742410);
    const vec sin1 = splat((real)0.95105651629515357212), sin2 = splat((real)0.58778525229247312917);
    const cvec sum1 = plus(v[1], v[4]), gap1 = minus(v[1], v[4]), sum2 = plus(v[2], v[3]),
               gap2 = minus(v[2], v[3]);
    const cvec even1 = plus_scaled(plus_scaled(v[0], sum1, cos1), sum2, cos2);
    const cvec even2 = plus_scaled(plus_scaled(v[0], sum1, cos2), sum2, cos1);
    const cvec odd1 = plus_scaled(scaled(gap1, sin1), gap2, sin2);
    const cvec odd2 = plus_scaled(scaled(gap2, -sin1), gap1, sin2);
    v[0] = plus(v[0], plus(sum1, sum2));
    v[1] = minus_i(even1, odd1);
    v[4] = plus_i(even1, odd1);
    v[2] = minus_i(even2, odd2);
    v[3] = plus_i(even2, odd2);
}

/* 2 and 3 are coprime, so reordering takes the place of twiddles (Good 1958). */
INLINE void dft6(cvec *v) {
    const cvec sums[3] = {plus(v[0], v[3]), plus(v[2], v[5]), plus(v[4], v[1])};
    const cvec gaps[3] = {minus(v[0], v[3]), minus(v[2], v[5]), minus(v[4], v[1])};
    dft3(sums[0], sums[1], sums[2], v, v + 4, v + 2);
    dft3(gaps[0], gaps[1], gaps[2], v + 3, v + 1, v + 5);
}

INLINE void dft8(cvec *v) {
    const vec root = splat((real)0.70710678118654752440);
    const cvec gap0 = minus(v[0], v[4]), gap1 = minus(v[1], v[5]), gap2 = minus(v[2], v[6]),
               gap3 = minus(v[3], v[7]);
    dft4(plus(v[0], v[4]), plus(v[1], v[5]), plus(v[2], v[6]), plus(v[3], v[7]), v, 2);
    const cvec even1 = minus_i(gap0, gap2), even3 = plus_i(gap0, gap2);
    const cvec odd1 = minus_i(gap1, gap3), odd3 = plus_i(gap1, gap3);
    const cvec turned1 = minus_i(odd1, odd1), turned3 = plus_i(odd3, odd3);
    v[1] = plus_scaled(even1, turned1, root);
    v[5] = plus_scaled(even1, turned1, -root);
    v[3] = plus_scaled(even3, turned3, -root);
    v[7] = plus_scaled(even3, turned3, root);
}

INLINE void dft(int radix, cvec *v) {
    if (radix == 3) dft3(v[0], v[1], v[2], v, v + 1, v + 2);
    if (radix == 4) dft4(v[0], v[1], v[2], v[3], v, 1);
    if (radix == 5) dft5(v);
    if (radix == 6) dft6(v);
    if (radix == 8) dft8(v);
}

enum { MAX_RADIX = 8, MAX_PASSES = 12 };

/* Calls `function` with `radix` as a constant, so that each radix gets its own unrolled loop. */
#define WITH_RADIX(radix, function, ...)          \
    switch (radix) {                              \
        case 3: function(3, __VA_ARGS__); break;  \
        case 4: function(4, __VA_ARGS__); break;  \
        case 5: function(5, __VA_ARGS__); break;  \
        case 6: function(6, __VA_ARGS__); break;  \
        default: function(8, __VA_ARGS__); break; \
    }

/* Splits each run of `radix * stride` points into `radix` runs of `stride` points. */
typedef struct {
    int radix, stride;
    cnum *twiddles; /* [stride][radix - 1] */
} fft_pass;

/* The last pass, the leaf, has stride 1 and needs no twiddles. */
typedef struct {
    int length, leaf;
    fft_pass passes[MAX_PASSES];
} fft_plan;

INLINE void split_runs(int radix, const cvec *from, cvec *to, int length, ptrdiff_t stride,
                       const cnum *twiddles) {
    for (const cvec *end = from + length; from < end;
         from += (radix - 1) * stride, to += (radix - 1) * stride)
        for (const cnum *w = twiddles; w < twiddles + (radix - 1) * stride; w += radix - 1, from++, to++) {
            cvec v[MAX_RADIX];
            UNROLLED for (int q = 0; q < radix; q++) v[q] = from[q * stride];
            dft(radix, v);
            UNROLLED for (int q = 0; q < radix; q++) to[q * stride] = q ? times(v[q], w[q - 1]) : v[q];
        }
}

INLINE void merge_runs(int radix, cvec *x, int length, ptrdiff_t stride, const cnum *twiddles) {
    for (const cvec *end = x + length; x < end; x += (radix - 1) * stride)
        for (const cnum *w = twiddles; w < twiddles + (radix - 1) * stride; w += radix - 1, x++) {
            cvec v[MAX_RADIX];
            UNROLLED for (int q = 0; q < radix; q++) v[q] =
                q ? times(swapped(x[q * stride]), w[q - 1]) : swapped(*x);
            dft(radix, v);
            UNROLLED for (int q = 0; q < radix; q++) x[q * stride] = swapped(v[q]);
        }
}

INLINE void transform_leaves(int radix, const cvec *from, cvec *to, int length, int inverse) {
    for (const cvec *end = from + length; from < end; from += radix, to += radix) {
        cvec v[MAX_RADIX];
        UNROLLED for (int q = 0; q < radix; q++) v[q] = inverse ? swapped(from[q]) : from[q];
        dft(radix, v);
        UNROLLED for (int q = 0; q < radix; q++) to[q] = inverse ? swapped(v[q]) : v[q];
    }
}

INLINE void weigh_leaves(int radix, cvec *x, int length, const cvec *weights) {
    for (const cvec *end = x + length; x < end; x += radix, weights += radix) {
        cvec v[MAX_RADIX];
        UNROLLED for (int q = 0; q < radix; q++) v[q] = x[q];
        dft(radix, v);
        UNROLLED for (int q = 0; q < radix; q++) v[q] =
            (cvec){v[q].im * weights[q].im, v[q].re * weights[q].re};
        dft(radix, v);
        UNROLLED for (int q = 0; q < radix; q++) x[q] = swapped(v[q]);
    }
}

static void split(const fft_pass *pass, const cvec *from, cvec *to, int length) {
    WITH_RADIX(pass->radix, split_runs, from, to, length, pass->stride, pass->twiddles)
}

static void merge(const fft_pass *pass, cvec *x, int length) {
    WITH_RADIX(pass->radix, merge_runs, x, length, pass->stride, pass->twiddles)
}

static void fft_forward(const fft_plan *fft, const cvec *from, cvec *to) {
    for (int pass = 0; pass < fft->leaf; pass++, from = to) split(fft->passes + pass, from, to, fft->length);
    WITH_RADIX(fft->passes[fft->leaf].radix, transform_leaves, from, to, fft->length, 0)
}

/* Without the factor 1 / length. */
static inline void fft_inverse(const fft_plan *fft, cvec *x) {
    WITH_RADIX(fft->passes[fft->leaf].radix, transform_leaves, x, x, fft->length, 1)
    for (int pass = fft->leaf - 1; pass >= 0; pass--) merge(fft->passes + pass, x, fft->length);
}

/* Transform, multiply the real and the imaginary parts each by its own weights, and transform back. */
static inline void fft_weigh(const fft_plan *fft, cvec *x, const cvec *weights) {
    for (int pass = 0; pass < fft->leaf; pass++) split(fft->passes + pass, x, x, fft->length);
    WITH_RADIX(fft->passes[fft->leaf].radix, weigh_leaves, x, fft->length, weights)
    for (int pass = fft->leaf - 1; pass >= 0; pass--) merge(fft->passes + pass, x, fft->length);
}

/* Where `fft_forward` leaves a frequency. */
static int fft_position(const fft_plan *fft, int frequency) {
    int position = 0;
    for (const fft_pass *pass = fft->passes; pass <= fft->passes + fft->leaf; frequency /= pass++->radix)
        position += frequency % pass->radix * pass->stride;
    return position;
}

/* The cheapest passes for this length, as a cost per point and the first radix; infinite if there are none.
 */
static double fft_cost(int length, int *first_radix) {
    static const double cost_of_radix[MAX_RADIX + 1] = {
        [3] = 2.05, [4] = 2.1, [5] = 2.7, [6] = 2.8, [8] = 3.3};
    double best = length == 1 ? 0 : INFINITY;
    for (int radix = 3, next; radix <= MAX_RADIX; radix++) {
        if (!cost_of_radix[radix] || length % radix) continue;
        const double cost = cost_of_radix[radix] + fft_cost(length / radix, &next);
        if (cost < best - 1e-9) best = cost, *first_radix = radix;
    }
    return best;
}

/* The quickest length of at least `least` that `multiple` divides. `overhead` is other work per point. */
static inline int fft_length(int least, int multiple, double overhead) {
    int best = 0, radix;
    double best_cost = INFINITY;
    for (int length = (least + multiple - 1) / multiple * multiple; !best || length < 1.2 * least;
         length += multiple) {
        const double cost = length * (overhead + fft_cost(length, &radix));
        if (cost < best_cost) best_cost = cost, best = length;
    }
    return best;
}

/* `twiddles` has room for (radix - 1) * stride numbers. */
static fft_pass make_pass(int radix, int stride, cnum *twiddles) {
    for (int j = 0; j < stride; j++)
        for (int q = 1; q < radix; q++)
            twiddles[j * (radix - 1) + q - 1] = phase(-2 * PI * j * q / (radix * stride), 1);
    return (fft_pass){radix, stride, twiddles};
}

/* `length` comes from `fft_length`, and `twiddles` has room for that many numbers. */
static void make_fft(fft_plan *fft, int length, cnum *twiddles) {
    fft->length = length;
    fft->leaf = -1;
    for (int radix = 0; length > 1; twiddles += (radix - 1) * length) {
        fft_cost(length, &radix);
        length /= radix;
        fft->passes[++fft->leaf] = make_pass(radix, length, twiddles);
    }
}

#endif
