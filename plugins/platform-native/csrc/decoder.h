/* The working memory of a forward pass, which workspace.c lays out and decoder.c uses. */
#pragma once

#include "attention.h"

typedef struct {
    Pool *pool;
    const Model *model;
    Step step;
    const Layer *layer;
    Rows rows;             /* The input of the next product. Its count is that of the rows still being computed. */
    const int32_t *tokens; /* Each of those rows' place in the step. */
    float *state, *qkv, *gates, *mixed, *gated; /* [row][the padded width of each] */
    float *addend;                              /* Like `state`: a result that is normalised before it is added. */
    const float *addend_norm;
    float *rotations;     /* [token][cosines, sines][rotation_size] */
    float *layer_inputs;  /* [token][input_projection.outputs] */
    int32_t *every_token; /* 0, 1, 2... */
    QueryRun *runs;
    void *scratch; /* For each thread, as the layer's mixer wants it. */
} Decoder;

EXPORT size_t decoder_bytes(Pool *pool, const Model *model);

/* Set a decoder up in `decoder_bytes` of zeros. */
EXPORT void decoder_init(Decoder *decoder, Pool *pool, const Model *model);

/* Begin a step. Its arrays must stay as they are until `pool_finish` returns. */
EXPORT void decoder_start(Decoder *decoder, const Step *step);
