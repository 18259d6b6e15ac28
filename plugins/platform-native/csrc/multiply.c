/* The matrix product. With few rows it runs at the speed of memory, with many at that of the multipliers. */
#include "elementwise.h"
#include "matrix.h"

typedef struct {
    const Matrix *matrix;
    const Rows *rows;
    Merge merge;
    float *result;
    int run; /* Rows in each task. */
} Product;

static void multiply_task(const void *job, int index) {
    const Product *product = job;
    const Matrix *matrix = product->matrix;
    const int panels = matrix->outputs / PANEL, panel = index % panels;
    const int first = index / panels * product->run, count = MIN(product->run, product->rows->count - first);
    _Alignas(CACHE_LINE) float sums[MAX_RUN][PANEL];
    const int halved = product->merge == SWIGLU || product->merge == GEGLU;
    for (int row = first; row < first + count; row++) /* Another core may have these lines. */
        UNROLL for (int side = 0; side < 2; side++)
            __builtin_prefetch(product->result + (((size_t)row * matrix->outputs + panel * PANEL + side * LANES) >> halved), 1, 2);
    multiply_panel(matrix, panel, product->rows, first, count, sums);

    for (int row = 0; row < count; row++) {
        const size_t place = (size_t)(first + row) * matrix->outputs + panel * PANEL;
        Floats left = load(sums[row]), right = load(sums[row] + LANES);
        if (matrix->bias) {
            left += load(matrix->bias + panel * PANEL);
            right += load(matrix->bias + panel * PANEL + LANES);
        }
        if (halved) {
            store(product->result + place / 2, activate(left, product->merge == GEGLU ? GELU : SILU) * right);
            continue;
        }
        if (product->merge == ADD) {
            left += load(product->result + place);
            right += load(product->result + place + LANES);
        }
        store(product->result + place, left);
        store(product->result + place + LANES, right);
    }
}

void multiply(Pool *pool, const Matrix *matrix, const Rows *rows, Merge merge, float *result) {
    const int run = round_up(ceil_div(rows->count, ceil_div(rows->count, MAX_RUN)), RUN_UNIT);
    const int tasks = ceil_div(rows->count, run) * (matrix->outputs / PANEL);
    pool_run(pool, multiply_task, &(Product){matrix, rows, merge, result, run}, tasks);
}
