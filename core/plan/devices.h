/* The host, and the devices of the one backend that a job may use beside it. */
#ifndef BEAMLET_PLAN_DEVICES_H
#define BEAMLET_PLAN_DEVICES_H

#include "data/pool.h"
#include "data/schema.h"

/* Libraries keep a large workspace for each stream, so batches share a few. */
enum { BL_MAX_DEVICE_STREAMS = 4 };

/* What the job has on one device. */
typedef struct bl_gpu {
  bl_device *device;
  size_t number;          /* its place among the job's */
  const char *why_unused; /* NULL if batches go there */
  bl_stream streams[BL_MAX_DEVICE_STREAMS];
  size_t n_streams;
  bl_stock stock;
  struct bl_gate *gate; /* made with its first lane */
} bl_gpu;

typedef struct bl_devices {
  bl_arena *arena;
  bl_registry *registry;
  int *indices; /* those that the job names; without any, it takes all that it can use */
  size_t n_indices;
  bl_device device[2]; /* by bl_side: the host, and the first GPU, with no backend until then */
  bl_stream host_stream;
  bl_gpu **gpus; /* the first is open; the others are tried by bl_gpu_open */
  size_t n_gpus;
  bl_gpu **used; /* those that batches go to */
  size_t n_used;
  bool searched;
  const char *why_none; /* why the search found no device */
} bl_devices;

/* `wanted` is the job's `devices`, or NULL. */
BL_MUST_USE bl_status bl_devices_init(bl_devices *devices, bl_arena *arena, bl_registry *registry,
                                      const bl_node *wanted, bl_error *error);
void bl_devices_release(bl_devices *devices);
/* Opens what a `backend` key names. "auto" and "cpu" open nothing. */
BL_MUST_USE bl_status bl_devices_open(bl_devices *devices, const char *backend, bl_error *error);
/* Opens the first backend that has a usable device, unless one is open. Finding none is no error.
 */
BL_MUST_USE bl_status bl_devices_search(bl_devices *devices, bl_error *error);
BL_MUST_USE bl_status bl_gpu_open(bl_gpu *gpu, bl_error *error);

/* How many batches are in flight, with that many GPUs in use. */
int bl_devices_lanes(int threads, size_t n_gpus);

#endif
