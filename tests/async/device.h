/* A device that makes a GPU's mistakes show on a CPU. Its streams are threads that run late, and
 * the host faults if it touches the device's memory. */
#ifndef BEAMLET_TESTS_ASYNC_DEVICE_H
#define BEAMLET_TESTS_ASYNC_DEVICE_H

#include "beamlet/backend.h"

extern const bl_backend async_backend;

/* Runs work(arguments) on the stream, with a copy of the `size` bytes. A failure sticks to the
 * stream, and shows at every later wait. */
typedef bl_status (*async_work)(const bl_device *device, void *arguments, bl_error *error);
void async_enqueue(const bl_stream *stream, async_work work, const void *arguments, size_t size);

/* Fails the call whose number is in BEAMLET_TEST_FAIL_AT, counting from 1. */
bl_status async_may_fail(const char *call, bl_error *error);

void *async_alloc(const bl_device *device, size_t bytes);
/* The host's address for one on the device. Aborts on any other. */
void *async_real(const bl_device *device, const void *address);

bl_status async_stream_init(bl_stream *stream, bl_error *error);
bl_status async_stream_release(bl_stream *stream, bl_error *error);
bl_status async_event_new(const bl_device *device, void **event, bl_error *error);
bl_status async_event_free(const bl_device *device, void *event, bl_error *error);
bl_status async_event_record(const bl_stream *stream, void *event, bl_error *error);
bl_status async_event_wait(const bl_device *device, void *event, bl_error *error);
bl_status async_stream_wait(const bl_stream *stream, void *event, bl_error *error);

#endif
