/* The most arithmetic that the cores can do, with nothing to load: cc -O2 -march=native -fopenmp peak.c -lm */
#include <omp.h>
#include <stdio.h>

#define LANES (__BIGGEST_ALIGNMENT__ / 4)
#if defined(__AVX512VNNI__)
#define VNNI
#endif
#include "../plugins/platform-native/csrc/simd.h"

enum { SUMS = 12, TURNS = 20000000 };

#define MEASURE(title, Sum, Operand, add, products)                                                          \
    {                                                                                                        \
        double best = 0;                                                                                     \
        for (int round = 0; round < 5; round++) {                                                            \
            const double start = omp_get_wtime();                                                            \
            _Pragma("omp parallel") {                                                                        \
                Sum sums[SUMS] = {0};                                                                        \
                Operand a = {0}, b = {0};                                                                    \
                PIN(b); /* Or the compiler drops the products with a zero. */                                \
                for (int turn = 0; turn < TURNS; turn++)                                                     \
                    UNROLL for (int index = 0; index < SUMS; index++) {                                      \
                        PIN(a);                                                                              \
                        sums[index] = add;                                                                   \
                    }                                                                                        \
                volatile Sum kept[SUMS];                                                                     \
                UNROLL for (int index = 0; index < SUMS; index++) kept[index] = sums[index];                 \
            }                                                                                                \
            const double operations = 2.0 * products * LANES * SUMS * TURNS * omp_get_max_threads();         \
            best = fmax(best, operations / (omp_get_wtime() - start));                                       \
        }                                                                                                    \
        printf("%s: %.0f billion operations a second\n", title, best / 1e9);                                 \
    }

int main(void) {
    MEASURE("float32", Floats, Floats, fused(a, b, sums[index]), 1)
    MEASURE("16-bit", PairSums, Ints, add_pair_products(sums[index], a, b), 2)
    MEASURE("8-bit", Ints, Ints, add_quad_products(sums[index], a, b), 4)
}
