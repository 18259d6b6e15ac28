/* What Python hands over: a model, whose memory it owns, and each step's batch.
 *
 * The toolkit's shape.py says what each kind of layer computes, and its states.py how recurrent state is kept.
 */
#pragma once

#include "matrix.h"

enum {
    PAGE = 16,   /* Tokens in one page of the KV cache. */
    STRIDE = 16, /* A recurrent state has seen a multiple of so many tokens. */
};

/* One layer's and KV head's part of a page. A token's key is 16-bit integers with one scale, as is its value.
 * A lane holds two integers that are summed over: two dimensions of a key, or a dimension of two values. */
typedef struct {
    float key_scales[PAGE], value_scales[PAGE];
    /* keys[size / 2][PAGE][2], then values[PAGE / 2][size][2], where size is head_size padded to CHUNK. */
    int16_t shorts[];
} Page;

typedef enum { ATTENTION, SHORT_CONVOLUTION, GATED_DELTA } Mixer;

/* A weight that the layer lacks is NULL, or a matrix with no outputs. */
typedef struct {
    const float *attention_norm, *mlp_norm, *q_norm, *k_norm, *output_norm, *down_norm, *input_norm, *scale;
    const float *convolution; /* [width][channels] */
    const float *decay_rate, *decay_shift, *delta_norm;
    Matrix qkv, output, gate_up, down, gates, input_gate, input_up;
    Mixer mixer;
    int32_t heads, kv_heads, head_size; /* Under GATED_DELTA, the value heads, the key heads and a key's size. */
    int32_t value_size, channels, width;
    int32_t window;   /* Positions that a token sees, its own included. */
    int32_t rotation; /* The first of its head_size / 2 places in the model's `rotations`. */
    int32_t source;   /* The layer whose keys and values it reads. Most read their own. */
    bool output_gate, value_norm;
    bool tiled; /* Value head h reads key head h % kv_heads. */
    float attention_scale;
    /* Where its part begins: in bytes of a page, and in floats of a state and of a journal row. */
    size_t page_offset, state_offset, journal_offset;
} Layer;

typedef struct {
    Matrix embedding, input_embedding, input_projection;
    Layer *layers;
    const float *norm, *input_projection_norm;
    const float *rotations; /* [frequencies, scales][rotation_size] */
    uint8_t *cache;         /* [page][layer][kv_head] of Page */
    float *states, *journal;
    size_t page_bytes, state_size, journal_size; /* Of one entry, for all layers. See `model_arrange`. */
    int32_t layer_count, hidden_size, layer_input_size, rotation_size;
    int32_t context, max_tokens;
    int32_t gelu; /* In place of SiLU. */
    float norm_eps, embedding_scale;
} Model;

/* `Run` of states.py. An index that is absent is negative. */
typedef struct {
    int32_t source, target, save_after;
    int32_t first_replay, replay_count; /* In the step's `replays`. */
} Run;

/* `socore.platform.Batch`, in pages. */
typedef struct {
    const int32_t *tokens, *positions, *slots, *query_offsets, *page_tables, *logit_rows;
    int32_t token_count, table_width, logit_count, sequence_count;
    const float *const *embeddings; /* NULL, or for each token NULL or what stands in for its embedding. */
    float *hidden; /* The result: [logit_count][embedding.inputs], after the final norm. */
    /* For a model with recurrent layers: each sequence's run, and each token's journal row. */
    const Run *runs;
    const int32_t *replays, *journal_rows;
} Step;

/* Give each layer its part of a page, a state and a journal row, and fill in the sizes of those. */
EXPORT void model_arrange(Model *model);

INLINE size_t head_page_bytes(const Layer *layer) {
    return sizeof(Page) + 2 * PAGE * round_up(layer->head_size, CHUNK) * sizeof(int16_t);
}

INLINE Page *find_page(const Model *model, int page, const Layer *layer, int kv_head) {
    return (Page *)(model->cache + page * model->page_bytes + layer->page_offset + kv_head * head_page_bytes(layer));
}

/* Places in a page's `shorts`. */
INLINE unsigned find_key(unsigned token, unsigned dim) { return (dim / 2 * PAGE + token) * 2 + dim % 2; }

INLINE unsigned find_value(unsigned token, unsigned dim, unsigned padded) {
    return PAGE * padded + (token / 2 * padded + dim) * 2 + token % 2;
}
