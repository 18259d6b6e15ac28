/* What Python hands over: a model, whose memory it owns, and each step's batch. */
#pragma once

#include "matrix.h"

/* Tokens in one page of the KV cache. For each layer and KV head, a page holds the float16 arrays
 * keys[head_size][PAGE] and values[PAGE][head_size], with head_size padded to a multiple of CHUNK. */
enum { PAGE = 16 };

typedef struct {
    const float *attention_norm, *mlp_norm;
    const float *q_norm, *k_norm; /* or NULL */
    const float *output_norm, *down_norm; /* or NULL */
    Matrix qkv, output, gate_up, down;
    int32_t window; /* Positions that a token sees, its own included. */
    int32_t rotation;
} Layer;

typedef struct {
    Matrix embedding;
    const Layer *layers;
    const float *norm;
    const float *rotations; /* [rotation][frequencies, scales][head_size / 2] */
    Half *cache;            /* [page][layer][kv_head][keys, values] */
    int32_t layer_count, hidden_size, heads, kv_heads, head_size;
    int32_t context, max_tokens, rotation_count;
    int32_t gelu; /* In place of SiLU. */
    float norm_eps, embedding_scale, attention_scale;
} Model;

/* `socore.platform.Batch`, in pages. */
typedef struct {
    const int32_t *tokens, *positions, *slots, *query_offsets, *page_tables, *logit_rows;
    int32_t token_count, table_width, logit_count;
    const float *const *embeddings; /* NULL, or for each token NULL or what stands in for its embedding. */
    float *hidden; /* The result: [logit_count][embedding.inputs], after the final norm. */
} Step;

INLINE size_t page_halves(const Model *model) { return (size_t)PAGE * round_up(model->head_size, CHUNK); }

/* The values follow `page_halves` later. */
INLINE Half *find_keys(const Model *model, int page, int layer, int kv_head) {
    const size_t index = ((size_t)page * model->layer_count + layer) * model->kv_heads + kv_head;
    return model->cache + index * 2 * page_halves(model);
}
