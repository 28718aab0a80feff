/* Memory for event data, which is kept from one use to the next and grows on demand. */
#ifndef BEAMLET_COMMON_SCRATCH_H
#define BEAMLET_COMMON_SCRATCH_H

#include <stddef.h>
#include <stdint.h>

#include "beamlet/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Starts as {0}. */
typedef struct bl_scratch {
  uint8_t *bytes;
  size_t capacity;
} bl_scratch;

/* Makes room for `size` bytes and keeps the contents. `bytes` is then not NULL, even for size 0.
 * Returns `failure` if the system has no such memory. */
BL_MUST_USE bl_status bl_scratch_reserve(bl_scratch *buffer, size_t size, bl_status failure,
                                         bl_error *error);
void bl_scratch_release(bl_scratch *buffer);

/* Turns bytes, each 0 or 1, into (count + 7) / 8 bytes of bits, the lowest first. Unused bits are
 * zero. `bits` may be `bytes`. */
void bl_bits_pack(uint8_t *bits, const uint8_t *bytes, size_t count);

#ifdef __cplusplus
}
#endif

#endif
