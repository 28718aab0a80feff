/* The host, and the one device that a job may use beside it. */
#ifndef BEAMLET_PLAN_DEVICES_H
#define BEAMLET_PLAN_DEVICES_H

#include "data/schema.h"

/* Libraries keep a large workspace for each stream, so batches share a few. */
enum { BL_MAX_DEVICE_STREAMS = 4 };

typedef struct bl_devices {
  bl_arena *arena;
  bl_registry *registry;
  int index;
  bl_device device[2]; /* by bl_side; the second has no backend until one is opened */
  bl_stream host_stream;
  bl_stream streams[BL_MAX_DEVICE_STREAMS];
  size_t n_streams;
  bool searched;
  const char *why_none; /* why the search found no device */
} bl_devices;

BL_MUST_USE bl_status bl_devices_init(bl_devices *devices, bl_arena *arena, bl_registry *registry,
                                      int index, bl_error *error);
void bl_devices_release(bl_devices *devices);
/* Opens what a `backend` key names. "auto" and "cpu" open nothing. */
BL_MUST_USE bl_status bl_devices_open(bl_devices *devices, const char *backend, bl_error *error);
/* Opens the first backend that has a usable device, unless one is open. Finding none is no error.
 */
BL_MUST_USE bl_status bl_devices_search(bl_devices *devices, bl_error *error);
/* The stream for batch number `n` of those in flight. */
const bl_stream *bl_devices_stream(const bl_devices *devices, bl_side side, size_t n);

#endif
