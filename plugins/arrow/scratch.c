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

void bl_bits_pack(uint8_t *bits, const uint8_t *bytes, size_t count) {
  const uint64_t low = 0x7f7f7f7f7f7f7f7f;
  for (size_t i = 0; i < count; i += 8) {
    uint64_t word = 0;
    if (count - i >= 8) {
      memcpy(&word, bytes + i, 8);
    } else {
      memcpy(&word, bytes + i, count - i);
    }
    word = (((word & low) + low) | word) & ~low; /* the top bit of each byte that is not zero */
    bits[i / 8] = (uint8_t)((word >> 7) * 0x0102040810204080 >> 56);
  }
}
