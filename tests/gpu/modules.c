/* Modules that keep things on their device, written as for a job with one GPU. */
#include <stdatomic.h>

#include "beamlet/module.h"

enum { WEIGHT_BYTES = 4444 };

typedef struct held {
  const bl_device *device;
  void *_Atomic data;
} held;

typedef struct hoard {
  bl_column from, to, weight;
  int64_t scratch, per_state, spare, refuse;
  bool misshare;
  held *weights;
  held cache;
  bl_counter rows;
} hoard;

static bl_status hold(held *h, const bl_device *device, int64_t bytes, bl_error *error) {
  void *data = NULL;
  if (bytes) BL_TRY(device->backend->alloc(device, BL_MEMORY_DEVICE, (size_t)bytes, &data, error));
  h->device = device;
  h->data = data;
  return BL_OK;
}

static void let_go(void *object) {
  held *h = object;
  bl_error ignored;
  void *data = atomic_exchange(&h->data, NULL);
  if (data) h->device->backend->free(h->device, BL_MEMORY_DEVICE, data, &ignored);
}

static bl_tensor weight_for(void *data, int64_t rows) {
  return (bl_tensor){data, BL_F32, 1, {rows}, {0}};
}

static bl_status upload(bl_setup *setup, held *weights, bl_error *error) {
  static const float VALUES[WEIGHT_BYTES / sizeof(float)] = {1.5F};
  bl_batch *batch = NULL;
  bl_tensor from = weight_for(NULL, 1);
  BL_TRY(hold(weights, bl_setup_device(setup), WEIGHT_BYTES, error));
  BL_TRY(bl_setup_batch(setup, &batch, error));
  BL_TRY(bl_batch_to_device(batch, VALUES, sizeof VALUES, &from.data, error));
  bl_tensor to = weight_for(weights->data, 1);
  return weights->device->backend->convert(bl_batch_stream(batch), &to, &from, error);
}

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  hoard *h = self;
  const bl_device *device = bl_setup_device(setup);
  if (!device->backend->host && device->index == h->refuse) {
    bl_error_set(error, "it has no code for %s", device->description);
    BL_TRY(bl_setup_leave_device(setup, error));
  }
  h->rows = bl_setup_counter(setup, "rows");
  const char *key = bl_setup_device(setup)->backend->name;
  held **shared =
      (held **)(h->misshare ? bl_setup_shared_host : bl_setup_shared)(setup, key, let_go);
  bool first = !*shared;
  if (first) *shared = BL_NEW(bl_setup_arena(setup), held, 1);
  h->weights = *shared;
  return first ? upload(setup, h->weights, error) : BL_OK;
}

static bl_status prepare(void *self, bl_setup *setup, bl_error *error) {
  hoard *h = self;
  bl_setup_on_shortage(setup, let_go, &h->cache);
  return hold(&h->cache, bl_setup_device(setup), h->spare, error);
}

static void release(void *self) {
  let_go(&((hoard *)self)->cache);
}

static void state_release(const void *self, void *state) {
  (void)self;
  let_go(state);
}

/* The values go through scratch, which lasts until `resume`. */
static bl_status run(const void *self, void *state, bl_batch *batch, bl_error *error) {
  const hoard *h = self;
  const bl_stream *stream = bl_batch_stream(batch);
  const bl_backend *backend = stream->device->backend;
  bl_tensor from = bl_batch_tensor(batch, h->from);
  bl_tensor to = bl_batch_tensor(batch, h->to);
  bl_tensor weight = bl_batch_tensor(batch, h->weight);
  bl_tensor stored = weight_for(h->weights->data, from.shape[0]);
  bl_tensor between = from;
  bl_batch_count(batch, h->rows, from.shape[0]);
  if (!((held *)state)->data) BL_TRY(hold(state, stream->device, h->per_state, error));
  BL_TRY(bl_batch_scratch(batch, (size_t)h->scratch, &between.data, error));
  BL_TRY(backend->convert(stream, &between, &from, error));
  BL_TRY(backend->convert(stream, &to, &between, error));
  return backend->convert(stream, &weight, &stored, error);
}

static bl_status resume(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)self, (void)state, (void)batch, (void)error;
  return BL_OK;
}

static bl_status finish(void *self, bl_setup *setup, bl_error *error) {
  (void)self, (void)setup, (void)error;
  return BL_OK;
}

static const bl_param PARAMS[] = {
    BL_PARAM(hoard, from, INPUT, "the column to read", .dtype = BL_F32),
    BL_PARAM(hoard, to, OUTPUT, "its copy", .dtype = BL_F32),
    BL_PARAM(hoard, weight, OUTPUT, "the first weight, in each row", .dtype = BL_F32),
    BL_PARAM(hoard, scratch, INT, "bytes for each batch, no less than the column's",
             .fallback = "65536"),
    BL_PARAM(hoard, per_state, INT, "bytes that each state keeps", .fallback = "0"),
    BL_PARAM(hoard, spare, INT, "bytes that it can do without", .fallback = "0"),
    BL_PARAM(hoard, refuse, INT, "a device that it cannot use", .fallback = "99"),
    BL_PARAM(hoard, misshare, BOOL, "all devices get the first one's weights", .fallback = "false"),
    {0},
};

#define HOARD                                                                                  \
  .description = "Copies a column, and holds memory", .params = PARAMS, .size = sizeof(hoard), \
  .state_size = sizeof(held), .setup = set_up, .prepare = prepare, .release = release,         \
  .state_release = state_release, .batch = run, .resume = resume

static const bl_module PLAIN = {.name = "hoard", HOARD, .devices = "*"};
static const bl_module FINISHING = {
    .name = "hoard_and_finish", HOARD, .devices = "*", .finish = finish};
static const bl_module EFFECTIVE = {
    .name = "hoard_with_effect", HOARD, .devices = "*", .side_effect = true};
static const bl_module FOREIGN = {.name = "hoard_elsewhere", HOARD, .devices = "other"};

BL_PLUGIN({BL_MODULE, &PLAIN}, {BL_MODULE, &FINISHING}, {BL_MODULE, &EFFECTIVE},
          {BL_MODULE, &FOREIGN});
