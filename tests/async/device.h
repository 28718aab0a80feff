/* A device that makes a GPU's mistakes show on a CPU. Its streams are threads that run late, and
 * the host faults if it touches the device's memory. It aborts if one device is given what is
 * another's, or if anything is left at exit. The environment can set:
 *
 *   BEAMLET_TEST_DEVICES   how many devices there are, by default 1
 *   BEAMLET_TEST_MEMORY    the bytes that each has
 *   BEAMLET_TEST_FAIL_AT   which of a job's calls and enqueued tasks fails, counting from 1
 *   BEAMLET_TEST_COPIES    a file that gets a line for each copy
 *   BEAMLET_TEST_LAUNCHES  the same for each launch of the graph runtime's kernel */
#ifndef BEAMLET_TESTS_ASYNC_DEVICE_H
#define BEAMLET_TESTS_ASYNC_DEVICE_H

#include "beamlet/backend.h"

extern const bl_backend async_backend;
extern const struct bl_handler async_sinc;

/* Runs work(arguments) on the stream, with a copy of the `size` bytes. A failure sticks to the
 * stream, and shows at every later wait. */
typedef bl_status (*async_work)(const bl_device *device, void *arguments, bl_error *error);
void async_enqueue(const bl_stream *stream, async_work work, const void *arguments, size_t size);

/* In checks.c. */
void async_require(bool condition, const char *mistake);
long async_setting(const char *variable, long fallback);
void async_begin_job(void);
/* Every call into the device makes this one, which may inject a failure. */
bl_status async_may_fail(const char *call, bl_error *error);
/* Counts the buffers, streams and events that are made and freed. */
void async_hold(int change);
void async_range(const char *name);
/* For a program that runs many jobs: whether the last has met its failure, and what it has left. */
BL_API bool async_has_failed(void);
BL_API long async_held(void);

void *async_alloc(const bl_device *device, size_t bytes);
/* The host's address for one on the device. Aborts on any other. */
void *async_real(const bl_device *device, const void *address);

bl_status async_graph_kernels(const bl_device *device, const bl_kernels **kernels, bl_error *error);
bl_status async_stream_init(bl_stream *stream, bl_error *error);
bl_status async_stream_release(bl_stream *stream, bl_error *error);
bl_status async_event_new(const bl_device *device, void **event, bl_error *error);
bl_status async_event_free(const bl_device *device, void *event, bl_error *error);
bl_status async_event_record(const bl_stream *stream, void *event, bl_error *error);
bl_status async_event_wait(const bl_device *device, void *event, bl_error *error);
bl_status async_elapsed(const bl_device *device, void *from, void *to, double *seconds,
                        bl_error *error);
bl_status async_stream_wait(const bl_stream *stream, void *event, bl_error *error);

#endif
