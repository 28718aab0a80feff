/* The records of a ROOT file: their headers, their compressed blocks and their big-endian numbers.
 * ROOT's own code for baskets keeps to one thread, and takes their entries one by one. */
#ifndef BEAMLET_ROOT_BLOCKS_H
#define BEAMLET_ROOT_BLOCKS_H

#include <stdbool.h>

#include "scratch.h"
#include "shim/root.h"

/* In ROOT's notation: zstd, at level 1. */
enum { BL_ROOT_COMPRESSION = 501 };

typedef struct bl_key_header {
  int32_t size;          /* of the record in the file; negative for a gap */
  int32_t unpacked_size; /* of what follows the key */
  int32_t key_size;
  int64_t position;
} bl_key_header;

/* A basket's key ends with its number of entries, the end of its data, and a flag. */
enum { BL_KEY_HEADER_SIZE = 26, BL_KEY_TAIL = 9 };

static inline uint64_t bl_big_endian(const uint8_t *bytes, size_t size) {
  uint64_t value = 0;
  for (size_t i = 0; i < size; i++) value = value << 8 | bytes[i];
  return value;
}

bl_key_header bl_key_header_of(const uint8_t *bytes);
/* The contents of a basket's record, which was read from that place. */
BL_MUST_USE bl_status bl_basket_of(const uint8_t *record, int64_t position, int64_t size,
                                   bl_tpacked *basket, bl_error *error);
/* Copies `count` numbers of `width` bytes to or from a file's order. Neither need be aligned. */
void bl_swap_numbers(void *restrict to, const void *restrict from, size_t count, size_t width);

/* Decompresses to exactly `unpacked_size` bytes, and checks what checksums there are. */
BL_MUST_USE bl_status bl_blocks_unpack(const uint8_t *packed, size_t size, uint8_t *unpacked,
                                       size_t unpacked_size, bl_error *error);
/* Compresses, with checksums, into room for `size` bytes. Gives the size of the result, or 0 if
 * that would be no smaller. */
size_t bl_blocks_pack(const uint8_t *unpacked, size_t size, uint8_t *packed);

#endif
