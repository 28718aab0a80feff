/* Where the encoded parts of an output lie. With that list they can be copied into another file as
 * they are, even from one that was never finished. */
#ifndef BEAMLET_COMMON_CHUNK_H
#define BEAMLET_COMMON_CHUNK_H

#include <stdint.h>

#include "beamlet/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The `column` of an entry that ends a group of `count` events, and has no bytes. */
enum { BL_GROUP_END = -1 };

/* A column chunk, a record batch, a basket or a page. Checkpoints store these. */
typedef struct bl_chunk {
  int64_t column;
  int64_t position, size;
  int64_t count, facts[2]; /* whatever else the format's footer says of it */
} bl_chunk;

/* Start with `arena` set and the rest zero. */
typedef struct bl_chunks {
  bl_arena *arena;
  bl_chunk *items;
  size_t count;
} bl_chunks;

void bl_chunks_add(bl_chunks *chunks, bl_chunk chunk);
void bl_chunks_end_group(bl_chunks *chunks, int64_t n_events);

/* Why a file cannot be appended. */
#define BL_REWRITTEN "it is not laid out as Beamlet wrote it"

#ifdef __cplusplus
}
#endif

#endif
