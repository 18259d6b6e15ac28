/* Runs a random model through the kernels, and prints its logits and greedy picks. Its argument is a Format.
 * It needs no Python, so it can be built for another architecture and run under an emulator. */
#include <stdio.h>
#include <stdlib.h>

#include "attention.c"
#include "block_simd.c"
#include "codes.c"
#include "decoder.c"
#include "delta.c"
#include "draw.c"
#include "head.c"
#include "matrix.c"
#include "multiply.c"
#include "panel_codes.c"
#include "pool.c"
#include "recurrent.c"
#include "workspace.c"
#define Tile ProductTile
#include "panel_simd.c"

enum { WIDTH = 160, GATES = 288, HEADS = 4, HEAD = 40, VOCABULARY = 1001, OUTPUTS = 1024, TOKENS = 150, ROWS = 13 };
enum { LAYERS = 4 };

static void *zeros(size_t bytes) { return memset(aligned_alloc(CACHE_LINE, round_up(bytes, CACHE_LINE)), 0, bytes); }

static float *randoms(size_t count, float middle, float spread) {
    static uint32_t state = 1;
    float *values = zeros(count * sizeof(float));
    for (size_t index = 0; index < count; index++)
        values[index] = middle + spread * ((int32_t)(state = state * 1664525 + 1013904223) * 0x1p-31f);
    return values;
}

/* Each takes the next coding. Its codes are the low bits of `weights`, and its scales are small. */
static Matrix coded(Pool *pool, const float *weights, Matrix matrix) {
    static const Coding codings[] = {{4, 32, 8}, {8, 32}, {6, 16, 32, true}, {5, 32, 0, true, true}, {3, 16, 4, true},
                                     {4, 32, .mapped = true, .map = {-127, -60, -9, 0, 1, 8, 70, 113}}};
    static int next;
    matrix.coding = codings[next++ % (sizeof codings / sizeof *codings)];
    matrix.memory = zeros(matrix_bytes(&matrix));
    const int count = matrix.outputs * matrix.inputs, bits = matrix.coding.mapped ? 8 : matrix.coding.bits;
    const uint16_t unit = (15 - 2 - bits) << 10; /* 2^(-2 - bits), as a float16 */
    uint8_t *codes = zeros(count);
    uint16_t *scales = zeros(2 * count);
    int32_t *factors = zeros(4 * count);
    for (int index = 0; index < count; index++) {
        codes[index] = ((const Lane *)weights)[index] >> 8;
        scales[index] = matrix.coding.nested ? 15 << 8 | 1 : unit, factors[index] = unit << 16 | unit;
    }
    matrix_pack_codes(pool, &matrix, codes, scales, factors, 0, matrix.outputs);
    return matrix;
}

static Matrix packed(Pool *pool, const float *weights, int outputs, int inputs, Format format) {
    Matrix matrix = {.inputs = inputs, .outputs = outputs, .format = format};
    if (format == CODES)
        return coded(pool, weights, matrix);
    matrix.memory = zeros(matrix_bytes(&matrix));
    matrix_pack(pool, &matrix, weights, 0, outputs);
    return matrix;
}

int main(int count, char **arguments) {
    const int format = atoi(arguments[count - 1]), qkv = (HEADS + 4) * HEAD;
    Pool *pool = pool_new(2);
    Layer layers[LAYERS] = {{.mixer = GATED_DELTA, .width = 4, .channels = qkv},
                            {.mixer = SHORT_CONVOLUTION, .width = 3, .channels = WIDTH}};
    for (Layer *layer = layers; layer < layers + LAYERS; layer++) {
        layer->heads = HEADS, layer->kv_heads = 2, layer->head_size = layer->value_size = HEAD;
        layer->source = layer - layers, layer->attention_scale = 0.2f;
        layer->convolution = randoms(4 * qkv, 0, 0.2f), layer->delta_norm = randoms(HEAD, 1, 0.5f);
        layer->decay_rate = randoms(HEADS, -0.2f, 0.1f), layer->decay_shift = randoms(HEADS, 0, 1);
        if (layer->mixer == GATED_DELTA)
            layer->gates = packed(pool, randoms(CHUNK * WIDTH, 0, 0.1f), CHUNK, WIDTH, format);
        layer->attention_norm = layer->mlp_norm = randoms(WIDTH, 1, 0.5f);
        layer->qkv = packed(pool, randoms(3 * WIDTH * WIDTH, 0, layer->width ? 0.1f : 0.3f), 3 * WIDTH, WIDTH, format);
        layer->output = packed(pool, randoms(WIDTH * WIDTH, 0, 0.05f), WIDTH, WIDTH, format);
        float *given = randoms(2 * GATES * WIDTH, 0, 0.1f), *interleaved = zeros(2 * GATES * WIDTH * sizeof(float));
        for (int row = 0; row < 2 * GATES; row++) {
            const int place = row % GATES / LANES * PANEL + row / GATES * LANES + row % LANES;
            memcpy(interleaved + place * WIDTH, given + row * WIDTH, WIDTH * sizeof(float));
        }
        layer->gate_up = packed(pool, interleaved, 2 * GATES, WIDTH, format);
        layer->down = packed(pool, randoms(WIDTH * GATES, 0, 0.1f), WIDTH, GATES, format);
        layer->window = layer == layers + 2 ? 50 : TOKENS;
    }
    const float *table = randoms(OUTPUTS * WIDTH, 0, 0.5f);
    Model model = {
        .embedding = packed(pool, table, OUTPUTS, WIDTH, 2), .layers = layers, .norm = randoms(WIDTH, 1, 0.5f),
        .rotations = randoms(HEAD, 0.6f, 0.5f), .cache = zeros(1 << 20), .layer_count = LAYERS, .hidden_size = WIDTH,
        .context = TOKENS, .max_tokens = TOKENS, .rotation_size = HEAD / 2, .norm_eps = 1e-5f, .embedding_scale = 1,
    };
    model_arrange(&model);
    Decoder *decoder = zeros(decoder_bytes(pool, &model));
    decoder_init(decoder, pool, &model);
    int32_t tokens[TOKENS], numbers[TOKENS], nowhere[TOKENS], picks[ROWS];
    for (int index = 0; index < TOKENS; index++)
        tokens[index] = index * 37 % VOCABULARY, numbers[index] = index, nowhere[index] = -1;
    float hidden[ROWS * WIDTH], *logits = zeros(ROWS * OUTPUTS * sizeof(float));
    decoder_start(decoder, &(Step){.tokens = tokens, .positions = numbers, .slots = numbers, .page_tables = numbers,
                                   .query_offsets = (int32_t[]){0, TOKENS}, .logit_rows = numbers + TOKENS - ROWS,
                                   .token_count = TOKENS, .table_width = TOKENS, .logit_count = ROWS, .hidden = hidden,
                                   .sequence_count = 1, .runs = &(Run){-1, -1}, .journal_rows = nowhere});
    pool_finish(pool);

    const Head head = {model.embedding, packed(pool, table, OUTPUTS, WIDTH, 1), zeros(1 << 16), VOCABULARY};
    const Question question = {hidden, NULL, zeros(1 << 16), zeros(1 << 16), ROWS};
    head_measure(pool, &head);
    RowDraw draws[ROWS];
    for (int row = 0; row < ROWS; row++)
        draws[row] = (RowDraw){.penalty = 1, .logprobs = VOCABULARY, .token = -1};
    const DrawScratch scratch = {logits, zeros(1 << 20), zeros(1 << 16), zeros(1 << 16), zeros(1 << 16)};
    head_draw(pool, &head, &question, &scratch, draws);
    head_argmax(pool, &head, &question, zeros(1 << 16), picks);
    for (int row = 0; row < ROWS; row++) {
        for (int token = 0; token < VOCABULARY; token++)
            printf("%g ", logits[row * OUTPUTS + token]);
        printf("%d\n", picks[row]);
    }
}
