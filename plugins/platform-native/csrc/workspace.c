/* Where things lie in memory: each layer's part of the caches, and a decoder's arrays. */
#include "decoder.h"
#include "recurrent.h"

void model_arrange(Model *model) {
    model->page_bytes = model->state_size = model->journal_size = 0;
    for (int index = 0; index < model->layer_count; index++) {
        Layer *layer = &model->layers[index];
        layer->page_offset = layer->source == index ? model->page_bytes : model->layers[layer->source].page_offset;
        layer->state_offset = model->state_size, layer->journal_offset = model->journal_size;
        if (layer->mixer != ATTENTION) {
            model->state_size += tail_size(layer) + (layer->mixer == GATED_DELTA ? delta_matrices_size(layer) : 0);
            model->journal_size += round_up(layer->channels + gate_count(layer), CHUNK);
        } else if (layer->source == index) {
            model->page_bytes += layer->kv_heads * head_page_bytes(layer);
        }
    }
}

/* Take `bytes` from `memory` at `*used`, on a cache line. With no memory yet, only count them. */
static void *take(uint8_t *memory, size_t *used, size_t bytes) {
    void *taken = memory ? memory + *used : NULL;
    *used += (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return taken;
}

static size_t lay_out(Decoder *decoder, uint8_t *memory) {
    const Model *model = decoder->model;
    const int state = model->embedding.inputs;
    int qkv = 0, gates = 0, mixed = 0, gated = 0, heads = 0, addend = 0;
    size_t scratch = 0, used = 0;
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        qkv = MAX(qkv, layer->qkv.outputs), gates = MAX(gates, layer->gates.outputs);
        mixed = MAX(mixed, layer->output.inputs), heads = MAX(heads, layer->heads);
        gated = MAX(gated, MAX(layer->down.inputs, layer->input_gate.outputs));
        addend = layer->output_norm || layer->input_norm ? state : addend;
        scratch = MAX(scratch, layer->mixer == ATTENTION ? attention_bytes(layer) : delta_bytes(layer));
    }
    const size_t rows = model->max_tokens, column = rows * sizeof(float);
    const int groups = ceil_div(MAX(state, MAX(mixed, gated)), GROUP);
    decoder->rows.groups = take(memory, &used, rows * groups * sizeof(ShortGroup));
    decoder->rows.scales = take(memory, &used, column * groups);
    decoder->state = take(memory, &used, column * state);
    decoder->qkv = take(memory, &used, column * qkv);
    decoder->gates = take(memory, &used, column * gates);
    decoder->mixed = take(memory, &used, column * mixed);
    decoder->gated = take(memory, &used, column * gated);
    decoder->addend = take(memory, &used, column * addend);
    decoder->rotations = take(memory, &used, column * 2 * model->rotation_size);
    decoder->layer_inputs = take(memory, &used, column * model->input_projection.outputs);
    decoder->every_token = take(memory, &used, rows * sizeof(int32_t));
    decoder->runs = take(memory, &used, rows * heads * sizeof(QueryRun));
    decoder->scratch = take(memory, &used, pool_threads(decoder->pool) * scratch);
    return used;
}

size_t decoder_bytes(Pool *pool, const Model *model) {
    return round_up(sizeof(Decoder), CACHE_LINE) + lay_out(&(Decoder){.pool = pool, .model = model}, NULL);
}

void decoder_init(Decoder *decoder, Pool *pool, const Model *model) {
    *decoder = (Decoder){.pool = pool, .model = model};
    lay_out(decoder, (uint8_t *)decoder + round_up(sizeof(Decoder), CACHE_LINE));
    for (int row = 0; row < model->max_tokens; row++)
        decoder->every_token[row] = row;
}
