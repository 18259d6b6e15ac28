/* multiply_codes: each group of a panel is expanded to bytes once, and then meets every row while it is in cache. */
#include "codes.h"

enum { CODE_TILE = 6 }; /* Rows that are computed together. */

#define EACH_TOTAL UNROLL for (int row = 0; row < rows; row++) UNROLL for (int side = 0; side < 2; side++)

/* Add the products of `count` inputs. With `widen`, 16-bit sums are widened at once. */
INLINE void add_codes(Ints sums[][2], const Expanded *weights, const CodeGroup *groups, int input, const int count,
                      const bool widen, const int rows) {
    UNROLL for (int quad = 0; quad < count / 4; quad++) {
        const Ints *codes = weights->codes[input / 4 + quad], columns[2] = {codes[0], codes[1]};
        UNROLL for (int row = 0; row < rows; row++) {
            const Ints bytes = splat_lane(groups[row].bytes + input + 4 * quad);
            UNROLL for (int side = 0; side < 2; side++) {
#ifdef NARROW_QUAD_SUMS
                if (widen) {
                    sums[row][side] += quad_totals(add_quad_products(splat_ints(0), columns[side], bytes));
                    PIN(sums[row][side]);
                    continue;
                }
#endif
                sums[row][side] = add_quad_products(sums[row][side], columns[side], bytes);
            }
        }
    }
}

INLINE void sum_block(Ints sums[][2], const Coding *coding, const Expanded *weights, const CodeGroup *groups,
                      int input, const int block, const int rows) {
    EACH_TOTAL sums[row][side] = splat_ints(0);
#ifdef NARROW_QUAD_SUMS
    if (!fills_byte(coding)) {
        add_codes(sums, weights, groups, input, block, false, rows);
        EACH_TOTAL sums[row][side] = quad_totals(sums[row][side]);
        return;
    }
#endif
    add_codes(sums, weights, groups, input, block, true, rows);
}

INLINE void multiply_tile(const Coding *coding, const Expanded *weights, const CodeGroup *groups, int inputs,
                          float results[][PANEL], const int block, const int rows) {
    const int zero = expanded_zero(coding);
    Floats totals[CODE_TILE][2];
    EACH_TOTAL totals[row][side] = load(results[row] + side * LANES);
    for (int index = 0; index < inputs / block; index++) {
        Ints sums[CODE_TILE][2];
        sum_block(sums, coding, weights, groups, index * block, block, rows);
        if (coding->minima)
            EACH_TOTAL totals[row][side] = fused(weights->offsets[index][side],
                                                 splat(groups[row].totals[first_total(block) + index]), totals[row][side]);
        else
            EACH_TOTAL sums[row][side] -= zero * groups[row].sums[block == CHUNK][index];
        EACH_TOTAL {
            const Floats scales = weights->scales[index][side] * groups[row].scales[index * block / CHUNK];
            totals[row][side] = fused(to_floats(sums[row][side]), scales, totals[row][side]);
        }
    }
    EACH_TOTAL store(results[row] + side * LANES, totals[row][side]);
}

/* One copy of the loop for each shape, so that its sums live in registers. */
typedef void CodeKernel(const Coding *, const Expanded *, const CodeGroup *, int inputs, float results[][PANEL]);
#define CODE_KERNEL(block, height)                                                                           \
    static void codes_##block##_##height(const Coding *coding, const Expanded *weights, const CodeGroup *groups, \
                                         int inputs, float results[][PANEL]) {                               \
        multiply_tile(coding, weights, groups, inputs, results, block, height);                              \
    }
#define CODE_KERNELS(height) CODE_KERNEL(16, height) CODE_KERNEL(32, height)
CODE_KERNELS(1)
CODE_KERNELS(2)
CODE_KERNELS(3)
CODE_KERNELS(4)
CODE_KERNELS(5)
CODE_KERNELS(6)

static CodeKernel *const BY_SHAPE[2][CODE_TILE] = {
    {codes_16_1, codes_16_2, codes_16_3, codes_16_4, codes_16_5, codes_16_6},
    {codes_32_1, codes_32_2, codes_32_3, codes_32_4, codes_32_5, codes_32_6},
};

void multiply_codes(const Matrix *matrix, int panel, const Rows *rows, int first, int count, float sums[][PANEL]) {
    matrix = find_owner(matrix, &panel);
    CodeKernel *const *kernels = BY_SHAPE[matrix->coding.block == CHUNK];
    const int tiles = ceil_div(count, CODE_TILE), least = count / tiles, taller = count % tiles;
    memset(sums, 0, count * sizeof *sums);
    Expanded weights;
    for (int start = 0; start < matrix->inputs; start += GROUP) {
        expand_codes(matrix, panel, start, &weights);
        const CodeGroup *groups = codes_of(rows) + (size_t)(start / GROUP) * rows->count + first;
        for (int tile = 0, row = 0; tile < tiles; tile++) {
            const int height = least + (tile < taller);
            kernels[height - 1](&matrix->coding, &weights, groups + row, MIN(GROUP, matrix->inputs - start), sums + row);
            row += height;
        }
    }
}
