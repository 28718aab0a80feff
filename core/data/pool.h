/* The caching allocator. Each batch has its own pools, so they need no lock, and device memory is
 * reused only in the order of that batch's stream. Between batches, it is in the device's stock. */
#ifndef BEAMLET_DATA_POOL_H
#define BEAMLET_DATA_POOL_H

#include <pthread.h>

#include "beamlet/backend.h"

typedef struct bl_buffer bl_buffer;
struct bl_buffer {
  void *data;
  int size_class;  /* it holds 2^size_class bytes */
  bl_buffer *next; /* free for the holder's use while the buffer is taken */
};

/* Memory that a module keeps on a device, but can do without. */
typedef struct bl_spare {
  void (*drop)(void *object);
  void *object;
} bl_spare;

/* A device's buffers that no enqueued work uses. Start with `device` and `lock` set. */
typedef struct bl_stock {
  const bl_device *device;
  bl_spare *spares;
  size_t n_spares;
  pthread_mutex_t lock;
  bl_buffer *idle[64];
  size_t held, peak; /* bytes, here and in the pools that draw on it */
} bl_stock;

/* Start with `device` and `memory` set and the rest zero. */
typedef struct bl_pool {
  const bl_device *device;
  bl_memory memory;
  bl_buffer *idle[64];
  size_t held;  /* bytes that the backend has given */
  size_t taken; /* of those, in use */
  size_t peak;  /* of `taken`, since the last trim */
  /* Optional, together: where it looks first, and the stream whose work uses its buffers. */
  bl_stock *stock;
  const bl_stream *stream;
  bool ran_short; /* the device has run out of memory */
} bl_pool;

BL_MUST_USE bl_status bl_pool_take(bl_pool *pool, size_t bytes, bl_buffer **buffer,
                                   bl_error *error);
void bl_pool_give(bl_pool *pool, bl_buffer *buffer);
/* Frees the idle buffers if the pool holds far more than was lately needed, so that one huge event
 * does not keep its memory. No enqueued work may use them. */
BL_MUST_USE bl_status bl_pool_trim(bl_pool *pool, bl_error *error);
/* Frees the idle buffers, and those of the stock. */
BL_MUST_USE bl_status bl_pool_release(bl_pool *pool, bl_error *error);
/* Moves the idle buffers to the stock. No enqueued work may use them. */
void bl_pool_return(bl_pool *pool);
/* bl_pool_release, and has the modules drop what they can spare. */
BL_MUST_USE bl_status bl_pool_drop_caches(bl_pool *pool, bl_error *error);

bool bl_is_shortage(bl_status status, const bl_error *error);

#endif
