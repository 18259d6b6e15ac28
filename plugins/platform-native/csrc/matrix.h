/* Matrices and activations in block floating point: GROUP integers share one float32 scale.
 *
 * For each instruction, 16-bit multiply-adds do twice the work of float32 ones, and 8-bit ones four times.
 * The integers are scaled so that every sum of products is exact. shorts.h and bytes.h say how.
 */
#pragma once

#include <stddef.h>

#include "pool.h"
#include "simd.h"

/* Zen 5 reads memory fastest as one stream, fetched into its first cache. An EPYC with AVX2 does better with four
 * at once, fetched into its second. */
#if LANES == 16 && !defined(AMX)
enum { STREAMS = 1, LOCALITY = 3 };
#else
enum { STREAMS = 4, LOCALITY = 2 };
#endif

enum {
    GROUP = 128,
    CHUNK = 32,                        /* Every width is padded to a multiple of it. */
    PANEL = 2 * LANES,                 /* Outputs that are computed together. */
    MAX_RUN = 96,                      /* Rows that meet a panel while it is in cache. */
    LOOKAHEAD = 512 * LANES / STREAMS, /* Bytes in a stream between the weights in use and those being fetched. */
};

/* Rows come best in multiples of RUN_UNIT. Weights are filled with zeros to a multiple of DEPTH inputs.
 * With SPLIT, 16-bit integers are stored as two arrays of bytes: the high, which are signed, and then the low. */
#ifdef AMX
enum { RUN_UNIT = 16, DEPTH = 64, SPLIT = true };
#else
enum { RUN_UNIT = 6, DEPTH = CHUNK, SPLIT = false };
#endif

typedef enum {
    BYTES = 1, /* These two are also the size of a weight. */
    SHORTS = 2,
    CODES, /* A GGUF file's own integers: see codes.h. */
} Format;

typedef struct {
    int32_t bits;  /* In a code: 2 to 6, or 8. */
    int32_t block; /* Codes that share a scale: 16 or 32. */
    int32_t zero;  /* A code stands for itself less this, or if `mapped` for its entry in `map`. */
    bool nested;   /* A block's scale is a byte times its group's. Otherwise it is a float16. */
    bool minima;   /* A nested block has a second byte, for what is taken from each weight. */
    bool mapped;
    int8_t map[16];
} Coding;

/* A slab is DEPTH inputs of a panel, as integers[][PANEL][one lane's worth]. The slabs, panel after panel, are
 * dealt out to STREAMS arrays. After those come float scales[panel][group][PANEL]. */
typedef struct Matrix {
    uint8_t *memory;
    const float *bias;         /* [outputs], or NULL */
    const struct Matrix *rest; /* NULL, or the last outputs, where their coding is another. */
    int32_t inputs, outputs;
    Format format;
    Coding coding;
} Matrix;

typedef union {
    int16_t shorts[GROUP];
    struct {
        int8_t high[GROUP];
        uint8_t low[GROUP];
    };
} ShortGroup;

typedef struct {
    _Alignas(DEPTH) int8_t bytes[GROUP];
    /* The sums start from these, which cancel WEIGHT_ZERO: one for the group, or two int16 for a chunk. */
    int32_t start;
    int16_t chunk_starts[GROUP / CHUNK][2];
} ByteGroup;

/* The input of a product, in the format of its matrix. */
typedef struct {
    void *groups;  /* [group][count] of ShortGroup, or of the smaller ByteGroup or CodeGroup */
    float *scales; /* [group][count] */
    int count;
    Format format;
} Rows;

INLINE ShortGroup *shorts_of(const Rows *rows) { return rows->groups; }
INLINE ByteGroup *bytes_of(const Rows *rows) { return rows->groups; }

INLINE size_t slab_bytes(const Matrix *matrix) { return DEPTH * PANEL * matrix->format; }

INLINE size_t slab_number(const Matrix *matrix, size_t panel, unsigned input) {
    return panel * ceil_div(matrix->inputs, DEPTH) + input / DEPTH;
}

/* An odd number of slabs, so that the streams do not compete for the same sets of a cache. */
INLINE size_t stream_bytes(const Matrix *matrix) {
    return ((slab_number(matrix, matrix->outputs / PANEL, 0) / STREAMS + 1) | 1) * slab_bytes(matrix);
}

INLINE uint8_t *find_slab(const Matrix *matrix, int panel, int input) {
    const size_t slab = slab_number(matrix, panel, input);
    return matrix->memory + slab % STREAMS * stream_bytes(matrix) + slab / STREAMS * slab_bytes(matrix);
}

INLINE float *find_scales(const Matrix *matrix, size_t panel, unsigned input) {
    const size_t group = panel * ceil_div(matrix->inputs, GROUP) + input / GROUP;
    return (float *)(matrix->memory + STREAMS * stream_bytes(matrix)) + group * PANEL;
}

/* The weights to come: a place in the first stream, which stands for that place in each. */
typedef struct {
    const uint8_t *next;
    size_t stride, step;
} Fetch;

/* Begin LOOKAHEAD after the group that starts at `input`. */
INLINE Fetch fetch_from(const Matrix *matrix, int panel, int input, int step) {
    const size_t place = slab_number(matrix, panel, input) * slab_bytes(matrix) / STREAMS;
    __builtin_prefetch(find_scales(matrix, panel, input) + 4 * PANEL);
    return (Fetch){matrix->memory + place + LOOKAHEAD, stream_bytes(matrix), step};
}

INLINE void fetch_ahead(Fetch *fetch) {
    UNROLL for (int stream = 0; stream < STREAMS; stream++)
        __builtin_prefetch(fetch->next + stream * fetch->stride, 0, LOCALITY);
    fetch->next += fetch->step;
}

EXPORT int matrix_panel(void);
EXPORT size_t matrix_bytes(const Matrix *matrix);

/* Store weights[count][inputs] as the outputs from `first` on, in whole panels. The memory starts as zeros. */
EXPORT void matrix_pack(Pool *pool, const Matrix *matrix, const float *weights, int first, int count);

/* Read back the weights of one output. */
void matrix_unpack(const Matrix *matrix, int output, float *weights);

/* Store values[width] as one row. */
void rows_set(const Rows *rows, int row, const float *values, int width);

/* Read back a row of BYTES or SHORTS. */
void rows_get(const Rows *rows, int row, float *values, int width);

/* The panel's outputs, without bias, for up to MAX_RUN rows. A row's result depends on no other row. */
typedef void PanelProduct(const Matrix *matrix, int panel, const Rows *rows, int first, int count,
                          float sums[][PANEL]);
PanelProduct multiply_integers, multiply_codes;

INLINE void multiply_panel(const Matrix *matrix, int panel, const Rows *rows, int first, int count,
                           float sums[][PANEL]) {
    (matrix->format == CODES ? multiply_codes : multiply_integers)(matrix, panel, rows, first, count, sums);
}

typedef enum {
    REPLACE,
    ADD,
    SWIGLU, /* Each panel is LANES gates, then their LANES values, so the result is half as wide. */
    GEGLU,  /* The same, with GELU in its tanh form. */
} Merge;

/* Merge rows x matrix + bias into result[rows][outputs]. */
void multiply(Pool *pool, const Matrix *matrix, const Rows *rows, Merge merge, float *result);
