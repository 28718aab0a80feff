#include "scratch.h"

#include <stdlib.h>
#include <string.h>

bl_status bl_scratch_reserve(bl_scratch *buffer, size_t size, bl_status failure, bl_error *error) {
  if (buffer->bytes && size <= buffer->capacity) return BL_OK;
  size_t capacity = buffer->capacity + buffer->capacity / 2 + 64;
  if (capacity < size) capacity = size;
  uint8_t *bytes = realloc(buffer->bytes, capacity);
  if (!bytes) return BL_FAIL(error, failure, "out of memory for %zu bytes", size);
  *buffer = (bl_scratch){bytes, capacity};
  return BL_OK;
}

void bl_scratch_release(bl_scratch *buffer) {
  free(buffer->bytes);
  *buffer = (bl_scratch){0};
}

static uint8_t pack_eight(uint64_t bytes) {
  return (uint8_t)(bytes * 0x0102040810204080 >> 56);
}

void bl_bits_pack(uint8_t *bits, const uint8_t *bytes, size_t count) {
  uint64_t word = 0;
  for (size_t i = 0; i < count / 8; i++) {
    memcpy(&word, bytes + 8 * i, 8);
    bits[i] = pack_eight(word);
  }
  if (count % 8 == 0) return;
  word = 0;
  memcpy(&word, bytes + count / 8 * 8, count % 8);
  bits[count / 8] = pack_eight(word);
}
