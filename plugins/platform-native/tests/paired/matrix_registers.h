/* AMX in plain C. Like the CPU, it stops at registers whose shapes do not fit together. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int lines;
    union {
        int8_t s[64];
        uint8_t u[64];
        uint16_t halves[32];
        int32_t ints[16];
        float floats[16];
    } line[16];
} MatrixRegister;

__attribute__((weak)) _Thread_local MatrixRegister matrix_registers[8];

#pragma GCC push_options
#pragma GCC optimize("O3")

static MatrixRegister *shaped(int index) {
    if (!matrix_registers[index].lines)
        abort();
    return &matrix_registers[index];
}

static void set_shapes(const uint8_t *config) {
    memset(matrix_registers, 0, sizeof matrix_registers);
    for (int index = 0; index < 8; index++) {
        if (config[0] != 1 || config[16 + 2 * index] != 64 || config[48 + index] > 16)
            abort();
        matrix_registers[index].lines = config[48 + index];
    }
}

static void load_register(MatrixRegister *to, const uint8_t *from, size_t stride) {
    for (int line = 0; line < to->lines; line++)
        memcpy(&to->line[line], from + line * stride, 64);
}

static void store_register(const MatrixRegister *from, uint8_t *to, size_t stride) {
    for (int line = 0; line < from->lines; line++)
        memcpy(to + line * stride, &from->line[line], 64);
}

#define WIDENED(half) ((union { uint32_t bits; float value; }){(uint32_t)(half) << 16}.value)
#define PRODUCT(name, sum, held, term)                                                                       \
    static void name(MatrixRegister *sums, const MatrixRegister *a, const MatrixRegister *b) {               \
        if (sums->lines != a->lines || b->lines != 16)                                                       \
            abort();                                                                                         \
        for (int row = 0; row < sums->lines; row++) {                                                        \
            __auto_type total = sums->line[row];                                                             \
            for (int step = 0; step < 16; step++)                                                            \
                for (int lane = 0; lane < 16; lane++)                                                        \
                    for (int part = 0; part < held; part++) {                                                \
                        const int i = step * held + part, j = lane * held + part;                            \
                        total.sum[lane] += term;                                                             \
                    }                                                                                        \
            sums->line[row] = total;                                                                         \
        }                                                                                                    \
    }
PRODUCT(add_ss, ints, 4, a->line[row].s[i] * b->line[step].s[j])
PRODUCT(add_su, ints, 4, a->line[row].s[i] * b->line[step].u[j])
PRODUCT(add_us, ints, 4, a->line[row].u[i] * b->line[step].s[j])
PRODUCT(add_uu, ints, 4, a->line[row].u[i] * b->line[step].u[j])
PRODUCT(add_halves, floats, 2, WIDENED(a->line[row].halves[i]) * WIDENED(b->line[step].halves[j]))

#pragma GCC pop_options

#undef _tile_zero
#undef _tile_loadd
#undef _tile_stored
#undef _tile_dpbssd
#undef _tile_dpbsud
#undef _tile_dpbusd
#undef _tile_dpbuud
#undef _tile_dpbf16ps
#define _tile_loadconfig(config) set_shapes((const void *)(config))
#define _tile_zero(to) memset(shaped(to)->line, 0, 16 * 64)
#define _tile_loadd(to, from, stride) load_register(shaped(to), (const void *)(from), stride)
#define _tile_stored(from, to, stride) store_register(shaped(from), (void *)(to), stride)
#define _tile_dpbssd(sums, a, b) add_ss(shaped(sums), shaped(a), shaped(b))
#define _tile_dpbsud(sums, a, b) add_su(shaped(sums), shaped(a), shaped(b))
#define _tile_dpbusd(sums, a, b) add_us(shaped(sums), shaped(a), shaped(b))
#define _tile_dpbuud(sums, a, b) add_uu(shaped(sums), shaped(a), shaped(b))
#define _tile_dpbf16ps(sums, a, b) add_halves(shaped(sums), shaped(a), shaped(b))
