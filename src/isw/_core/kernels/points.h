/* Points on the sphere: angles, vectors and HEALPix pixels (Górski et al. 2005). */
#include <stddef.h>
#include <stdint.h>

#include "paths.h"

/* A kernel may read and write up to the next multiple of this many points. */
#define POINTS_PADDING 8
/* The bits of a point's first output where it is invalid, or where rounding could change the answer. */
#define POINTS_DOUBT ((int64_t)-1)

/* What each operation takes and gives. Pixels are int64 and all else is double. */
typedef enum {
    ANG2PIX,        /* 2 angles -> pixel */
    VEC2PIX,        /* x, y, z -> pixel */
    PIX2ANG,        /* pixel -> 2 angles */
    PIX2VEC,        /* pixel -> x, y, z */
    RENUMBER,       /* pixel -> its number in the other ordering */
    ANG2VEC,        /* 2 angles -> x, y, z */
    VEC2ANG,        /* x, y, z -> 2 angles */
    NEIGHBOURS,     /* pixel -> 8 pixels, clockwise from the south-west; -1 where there is none */
    WEIGHTS,        /* 2 angles -> 4 pixels and their 4 weights in bilinear interpolation */
    TURN_ANGLES,    /* 2 angles -> 2 angles, with the longitude between -pi and pi */
    TURN_VECTORS,   /* x, y, z -> x, y, z */
    TURN_TO_PIXELS, /* 2 angles -> pixel */
    TURN_CENTRES,   /* pixel -> 2 angles */
    TURN_POLARISED, /* the same, and the cosine and sine that turn Q + iU there back to the pixel */
    POINTS_OPERATIONS
} points_operation;

typedef struct {
    int operation, inputs, outputs;
    int64_t nside;
    int nested;
    int degrees;          /* angles are longitude and latitude, rather than colatitude and longitude in radians */
    double margin;        /* points this close to a boundary, in pixels, are in doubt */
    double matrix[9];
    /* Two rows of 4 nside + 1 values, for the north pole, each ring and the south pole. Kernels that give
     * or turn centres take z and sin(theta); PIX2ANG and WEIGHTS take colatitudes in radians and latitudes. */
    const double *rings;
} points_setup;

typedef struct {
    /* Returns whether any point is in doubt. */
    int (*run)(const points_setup *setup, const void *const *in, void *const *out, size_t count);
} points_kernels;

ISW_TABLES(points, 64)
