#include "blocks.h"

#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

#include "infile.h"

/* A block begins with two letters for its codec, a version, and its two sizes in three bytes each.
 */
enum { BLOCK_HEADER = 9, MOST_BLOCK = 0xffffff, LEAST_BLOCK = 8, WIDE_KEY_VERSION = 1000 };

bl_key_header bl_key_header_of(const uint8_t *bytes) {
  bool wide = bl_big_endian(bytes + 4, 2) > WIDE_KEY_VERSION;
  return (bl_key_header){.size = (int32_t)bl_big_endian(bytes, 4),
                         .unpacked_size = (int32_t)bl_big_endian(bytes + 6, 4),
                         .key_size = (int32_t)bl_big_endian(bytes + 14, 2),
                         .position = (int64_t)bl_big_endian(bytes + 18, wide ? 8 : 4)};
}

bl_status bl_basket_of(const uint8_t *record, int64_t position, int64_t size, bl_tpacked *basket,
                       bl_error *error) {
  enum { LEAST = BL_KEY_HEADER_SIZE + BL_KEY_TAIL };
  bl_key_header key = size < LEAST ? (bl_key_header){0} : bl_key_header_of(record);
  if (key.size != size || key.position != position || key.key_size > key.size ||
      key.key_size < LEAST || key.unpacked_size < 0) {
    return BL_DAMAGED(error, "a basket's header is wrong");
  }
  const uint8_t *packed = record + key.key_size, *tail = packed - BL_KEY_TAIL;
  *basket = (bl_tpacked){packed, key.size - key.key_size, key.unpacked_size,
                         (int32_t)(bl_big_endian(tail + 4, 4) - (uint64_t)key.key_size),
                         (int32_t)bl_big_endian(tail, 4)};
  return BL_OK;
}

/* In words of two bytes, which the compiler can vectorise for any processor. */
static inline void swap_all(char *restrict to, const char *restrict from, size_t count,
                            size_t words) {
  for (size_t i = 0; i < count; i++) {
    for (size_t w = 0; w < words; w++) {
      uint16_t word;
      memcpy(&word, from + 2 * (i * words + w), 2);
      word = (uint16_t)(word << 8 | word >> 8);
      memcpy(to + 2 * (i * words + words - 1 - w), &word, 2);
    }
  }
}

void bl_swap_numbers(void *restrict to, const void *restrict from, size_t count, size_t width) {
  switch (width) {
  case 2: swap_all(to, from, count, 1); break;
  case 4: swap_all(to, from, count, 2); break;
  case 8: swap_all(to, from, count, 4); break;
  default: memcpy(to, from, count);
  }
}

/* libdeflate is twice as fast as the zlib that ROOT calls. */
static bool unpack_block(const uint8_t *block, size_t size, uint8_t *to, size_t to_size) {
  const uint8_t *from = block + BLOCK_HEADER;
  if (memcmp(block, "ZS", 2) == 0) return ZSTD_decompress(to, to_size, from, size) == to_size;
  if (memcmp(block, "ZL", 2) != 0) return bl_root_unzip(block, BLOCK_HEADER + size, to, to_size);
  struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
  bool good = state && libdeflate_zlib_decompress(state, from, size, to, to_size, NULL) == 0;
  libdeflate_free_decompressor(state);
  return good;
}

static size_t get_size(const uint8_t *bytes) {
  return bytes[0] | (size_t)bytes[1] << 8 | (size_t)bytes[2] << 16;
}

bl_status bl_blocks_unpack(const uint8_t *packed, size_t size, uint8_t *unpacked,
                           size_t unpacked_size, bl_error *error) {
  size_t read = 0, written = 0;
  while (written < unpacked_size && size - read >= BLOCK_HEADER) {
    const uint8_t *block = packed + read;
    size_t from = get_size(block + 3), to = get_size(block + 6);
    if (from < LEAST_BLOCK || from > size - read - BLOCK_HEADER) break;
    if (to > unpacked_size - written || !unpack_block(block, from, unpacked + written, to)) break;
    read += BLOCK_HEADER + from;
    written += to;
  }
  return written == unpacked_size ? BL_OK : BL_DAMAGED(error, "a basket cannot be decompressed");
}

size_t bl_blocks_pack(const uint8_t *unpacked, size_t size, uint8_t *packed) {
  ZSTD_CCtx *state = ZSTD_createCCtx();
  if (!state) return 0;
  ZSTD_CCtx_setParameter(state, ZSTD_c_compressionLevel, BL_ROOT_COMPRESSION % 100);
  ZSTD_CCtx_setParameter(state, ZSTD_c_checksumFlag, 1);
  size_t read = 0, written = 0;
  while (read < size && written + BLOCK_HEADER < size) {
    uint8_t *block = packed + written;
    size_t from = size - read < MOST_BLOCK ? size - read : MOST_BLOCK;
    size_t room = size - written - BLOCK_HEADER - 1;
    size_t to = ZSTD_compress2(state, block + BLOCK_HEADER, room < MOST_BLOCK ? room : MOST_BLOCK,
                               unpacked + read, from);
    if (ZSTD_isError(to)) break;
    block[0] = 'Z', block[1] = 'S', block[2] = 1;
    memcpy(block + 3, &to, 3);
    memcpy(block + 6, &from, 3);
    read += from;
    written += BLOCK_HEADER + to;
  }
  ZSTD_freeCCtx(state);
  return read == size ? written : 0;
}
