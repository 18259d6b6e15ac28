/* Matrices and activations in block floating point: GROUP integers share one float32 scale.
 *
 * For each instruction, 16-bit multiply-adds do twice the work of float32 ones, and 8-bit ones four times.
 * The integers are scaled so that every sum of products is exact. shorts.h and bytes.h say how.
 */
#pragma once

#include <stddef.h>

#include "pool.h"
#include "simd.h"

enum {
    GROUP = 128,
    CHUNK = 32,        /* Every width is padded to a multiple of it. */
    PANEL = 2 * LANES, /* Outputs that are computed together. */
    MAX_RUN = 96,      /* Rows that meet a panel while it is in cache. */
    LOOKAHEAD = 8192,  /* Bytes between the weights in use and those being fetched. */
};

/* Rows come best in multiples of RUN_UNIT. A group of weights is filled with zeros to a multiple of DEPTH.
 * With SPLIT, 16-bit integers are stored as two arrays of bytes: the high, which are signed, and then the low. */
#ifdef AMX
enum { RUN_UNIT = 16, DEPTH = 64, SPLIT = true };
#else
enum { RUN_UNIT = 6, DEPTH = CHUNK, SPLIT = false };
#endif

/* A panel is its groups in turn. A group is float scales[PANEL], then integers[][PANEL][one lane's worth]. */
typedef struct {
    uint8_t *panels;
    const float *bias; /* [outputs], or NULL */
    int32_t inputs, outputs;
    int32_t weight_bytes; /* 2 or 1 */
} Matrix;

typedef union {
    int16_t shorts[GROUP];
    struct {
        int8_t high[GROUP];
        uint8_t low[GROUP];
    };
    struct {
        int8_t bytes[GROUP];
        /* The sums start from these, which cancel WEIGHT_ZERO: one for the group, or two int16 for a chunk. */
        int32_t start;
        int16_t chunk_starts[GROUP / CHUNK][2];
    };
} RowGroup;

/* The input of a product, in the format of its matrix. */
typedef struct {
    RowGroup *groups; /* [group][count] */
    float *scales;    /* [group][count] */
    int count;
    int weight_bytes;
} Rows;

INLINE int stored_inputs(int inputs) { return round_up(inputs, DEPTH); }

INLINE size_t group_bytes(const Matrix *matrix, int inputs) {
    return PANEL * (sizeof(float) + (size_t)inputs * matrix->weight_bytes);
}

INLINE size_t panel_bytes(const Matrix *matrix) {
    const size_t scales = ceil_div(matrix->inputs, GROUP) * sizeof(float);
    return PANEL * (scales + (size_t)stored_inputs(matrix->inputs) * matrix->weight_bytes);
}

EXPORT int matrix_panel(void);
EXPORT size_t matrix_bytes(const Matrix *matrix);

/* Fill `matrix->panels`, which are zeros, from weights[outputs][inputs]. */
EXPORT void matrix_pack(Pool *pool, const Matrix *matrix, const float *weights);

/* Read back the weights of one output. */
void matrix_unpack(const Matrix *matrix, int output, float *weights);

/* Store values[width] as one row. */
void rows_set(const Rows *rows, int row, const float *values, int width);

/* Read a row back. */
void rows_get(const Rows *rows, int row, float *values, int width);

/* The panel's outputs, without bias, for up to MAX_RUN rows. A row's result depends on no other row. */
void multiply_panel(const Matrix *matrix, int panel, const Rows *rows, int first, int count,
                    float sums[][PANEL]);

typedef enum {
    REPLACE,
    ADD,
    SWIGLU, /* Each panel is LANES gates, then their LANES values, so the result is half as wide. */
    GEGLU,  /* The same, with GELU in its tanh form. */
} Merge;

/* Merge rows x matrix + bias into result[rows][outputs]. */
void multiply(Pool *pool, const Matrix *matrix, const Rows *rows, Merge merge, float *result);
