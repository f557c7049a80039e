/* Spherical harmonic transforms, with the vector lanes across pairs of mirrored rings.
 *
 * A transform is a list of stages, which hand each other `sums`: the Fourier coefficients of each ring.
 * Threads share the tasks of a stage. No two tasks add to one number, so a sky's result is the same to the
 * last bit on any number of threads and in any stack. */
#ifndef ISW_SHT_H
#define ISW_SHT_H

#include <stddef.h>
#include <stdint.h>

#include "paths.h"

enum { SHT_GROUP = 16, SHT_MOST_FIELDS = 16, SHT_ORDERS_PER_TASK = 16 };

/* SHT_GROUP neighbouring northern rings. Each stands for its southern mirror image too. */
typedef struct {
    int32_t first_order, stop_order;
    int32_t slot;                  /* where its sums are kept, for as long as they are needed */
    int32_t first_near, stop_near; /* the rings of the other grid that interpolation ties it to */
} sht_group;

enum {
    SHT_FROM_ALM,    /* Legendre sums */
    SHT_TO_PIXELS,   /* interpolation, if there are nodes, and Fourier sums */
    SHT_FROM_PIXELS, /* the adjoint of the Fourier sums, with weights */
    SHT_SPREAD,      /* the adjoint of the interpolation, from the groups of the stage before */
    SHT_ALIAS,       /* sums <- weight * sums + aliased * (the other orders that the pixels confuse with each) */
    SHT_TO_ALM,      /* the adjoint of the Legendre sums, which adds to its output */
};

typedef struct {
    int32_t kind, first, stop; /* the groups */
    int32_t stop_task;         /* counted from the first stage */
} sht_stage;

/* The rings are `nodes` equally spaced ones, which may be none, and then the map's. */
typedef struct {
    int lmax, mmax, spin, nodes;
    int widest, most_near; /* the most groups in a Legendre stage, and rings near a group in any stage */
    int64_t nside;
    double reach, sharpness;     /* of the interpolation: half its width in nodes, and log(1 / its error) */
    const double *cosine, *sine; /* of the colatitude */
    const double *position;      /* the colatitude, on a scale that puts the nodes at 0, 1, 2 … */
    const double *weight, *aliased;
    const double *length; /* in pixels; negative if the first pixel is half a step from longitude 0 */
    const sht_group *groups;
    const sht_stage *stages;
} sht_plan;

typedef struct {
    void *pixels;
    int item_bytes; /* 8 for double, 4 for float, and 1 for a mask, which can only be read */
} sht_map;

/* Spin 0 has one field for each sky, and other spins have two. a_lm are in healpy's layout. */
typedef struct {
    const sht_plan *plan;
    int fields, unseen_is_zero;
    int slots; /* one for each thread follows these, where there are nodes */
    double *input[SHT_MOST_FIELDS], *output[SHT_MOST_FIELDS];
    sht_map maps[SHT_MOST_FIELDS];
    void *sums;
    int32_t (*taken)[2]; /* for each stage, the groups taken from either end; zero at first */
    char gap[64];
    int64_t claimed, finished; /* tasks */
} sht_job;

typedef struct {
    size_t (*slot_bytes)(const sht_job *job);
    size_t (*scratch_bytes)(const sht_job *job);
    /* Take tasks until none is left below `end`. Memory is aligned to 64 bytes. */
    void (*run)(sht_job *job, int thread, int64_t end, void *scratch);
    /* Turn the degrees first <= l < stop of `fields` sets with mmax = lmax, in place, by Y = a quarter turn
     * about y: a <- phase[2] Y phase[1] Y phase[0] a. Each phase has lmax + 1 complex entries.
     * Returns 0, or -1 if memory ran out. */
    int (*rotate)(double *alm, int fields, int lmax, const double *phases, int first, int stop);
} sht_kernels;

ISW_TABLES(sht, 64)

#endif
