/* Intel's matrix registers. Each holds up to 16 lines of 64 bytes.
 *
 * A product adds lines x columns to LANES sums for each line. Line i of the columns has a lane for each sum, with
 * that sum's factors for lane i of a line. So they are laid out as for VNNI.
 */
#pragma once

#include "simd.h"

enum { AMX_LINES = 16, AMX_BYTES = 64 };

/* The instructions take their registers as literals. */
#define UPPER_LEFT 0
#define UPPER_RIGHT 1
#define LOWER_LEFT 2
#define LOWER_RIGHT 3
#define UPPER 4
#define LOWER 5
#define LEFT 6
#define RIGHT 7

/* GCC does not know that these instructions read memory. */
#define AFTER_STORES(memory) __asm__ volatile("" : : "r"(memory) : "memory")

/* Give the sums, UPPER and LOWER this many lines. Every task does, as torch may use the same thread. */
INLINE void amx_shape(int lines) {
    _Alignas(AMX_BYTES) struct {
        uint8_t palette, reserved[15];
        uint16_t bytes[16];
        uint8_t lines[16];
    } shape = {.palette = 1};
    for (int index = 0; index <= RIGHT; index++)
        shape.bytes[index] = AMX_BYTES, shape.lines[index] = index < LEFT ? lines : AMX_LINES;
    AFTER_STORES(&shape);
    _tile_loadconfig(&shape);
}

/* With `both`, the lower sums too. */
INLINE void amx_clear(bool both) {
    _tile_zero(UPPER_LEFT);
    _tile_zero(UPPER_RIGHT);
    if (both) {
        _tile_zero(LOWER_LEFT);
        _tile_zero(LOWER_RIGHT);
    }
}

/* The lower sums go AMX_LINES lines after the upper ones. */
INLINE void amx_store(void *sums, size_t stride, bool both) {
    uint8_t *upper = sums, *lower = upper + AMX_LINES * stride;
    _tile_stored(UPPER_LEFT, upper, stride);
    _tile_stored(UPPER_RIGHT, upper + AMX_BYTES, stride);
    if (both) {
        _tile_stored(LOWER_LEFT, lower, stride);
        _tile_stored(LOWER_RIGHT, lower + AMX_BYTES, stride);
    }
}

INLINE void amx_load(const void *sums, size_t stride, bool both) {
    const uint8_t *upper = sums, *lower = upper + AMX_LINES * stride;
    _tile_loadd(UPPER_LEFT, upper, stride);
    _tile_loadd(UPPER_RIGHT, upper + AMX_BYTES, stride);
    if (both) {
        _tile_loadd(LOWER_LEFT, lower, stride);
        _tile_loadd(LOWER_RIGHT, lower + AMX_BYTES, stride);
    }
}
