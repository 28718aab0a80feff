/* What the job offers a module while it is set up. */
#include "plan/setup.h"

#include <stdarg.h>
#include <string.h>

bl_arena *bl_setup_arena(bl_setup *setup) {
  return setup->plan->arena;
}

bl_registry *bl_setup_registry(bl_setup *setup) {
  return setup->plan->registry;
}

void bl_setup_at(bl_setup *setup, const bl_node *node) {
  setup->at = node;
}

const bl_node *bl_setup_param(const bl_setup *setup, const char *name) {
  return bl_node_get(setup->instance->node, name);
}

/* NULL on the host. */
static bl_gpu *gpu_of(const bl_setup *setup) {
  return setup->instance->side == BL_HOST ? NULL : setup->plan->devices.gpus[setup->gpu];
}

static const bl_stream *stream_of(const bl_setup *setup) {
  const bl_gpu *gpu = gpu_of(setup);
  return gpu ? &gpu->streams[0] : &setup->plan->devices.host_stream;
}

const bl_device *bl_setup_device(const bl_setup *setup) {
  return stream_of(setup)->device;
}

bl_status bl_setup_leave_device(bl_setup *setup, bl_error *error) {
  if (setup->instance->side == BL_HOST || setup->instance->side_chosen) return BL_ERR_MODULE;
  setup->instance->side = BL_HOST;
  bl_setup_note(setup, "why_cpu", "%s", error->message);
  return BL_OK;
}

bl_status bl_setup_batch(bl_setup *setup, bl_batch **batch, bl_error *error) {
  bl_plan *plan = setup->plan;
  if (!setup->batch) {
    bl_schema_init(&setup->no_columns, plan->arena);
    setup->batch = BL_NEW(plan->arena, bl_batch, 1);
    BL_TRY(bl_batch_init(setup->batch, &setup->no_columns, &plan->devices.host_stream,
                         stream_of(setup), error));
  }
  setup->batch->side = setup->instance->side;
  *batch = setup->batch;
  return BL_OK;
}

int bl_setup_streams(const bl_setup *setup) {
  return bl_devices_lanes(setup->plan->threads, gpu_of(setup) != NULL);
}

void bl_setup_on_shortage(bl_setup *setup, void (*drop)(void *object), void *object) {
  bl_gpu *gpu = gpu_of(setup);
  if (!gpu) return;
  *BL_PUSH(setup->plan->arena, gpu->stock.spares, gpu->stock.n_spares) = (bl_spare){drop, object};
}

bl_status bl_setup_folder(bl_setup *setup, const char **path, bl_error *error) {
  return bl_files_folder(&setup->plan->files, path, error);
}

static void release_nothing(void *object) {
  (void)object;
}

bl_status bl_setup_file(bl_setup *setup, const char *path, const char **sha256, bl_error *error) {
  bl_plan *plan = setup->plan;
  const char **known = (const char **)bl_setup_shared_host(
      setup, bl_arena_printf(plan->arena, "sha256 of %s", path), release_nothing);
  BL_TRY(bl_files_add_input(&plan->files, path, error));
  if (!*known) BL_TRY(bl_file_sha256(plan->arena, path, known, error));
  *sha256 = *known;
  json_t *hashes = json_object_get(setup->instance->notes, "sha256");
  if (!hashes) json_object_set_new(setup->instance->notes, "sha256", hashes = json_object());
  json_object_set_new(hashes, path, json_string(*sha256));
  return BL_OK;
}

void bl_setup_note(bl_setup *setup, const char *key, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  json_object_set_new(setup->instance->notes, key, json_vsprintf(format, arguments));
  va_end(arguments);
}

bl_counter bl_setup_counter(bl_setup *setup, const char *name) {
  bl_instance *owner = setup->instance->owner;
  bl_arena *arena = setup->plan->arena;
  *BL_PUSH(arena, owner->counters, owner->n_counters) =
      name ? bl_arena_printf(arena, "%s", name) : NULL;
  return BL_FIRST_OWN_COUNTER + (bl_counter)owner->n_counters - 1;
}

static void **share(bl_plan *plan, size_t gpu, const char *key, void (*release)(void *object)) {
  for (size_t i = 0; i < plan->n_shared; i++) {
    bl_shared *shared = plan->shared[i];
    if (shared->gpu == gpu && strcmp(shared->key, key) == 0) return &shared->object;
  }
  bl_shared *shared = BL_NEW(plan->arena, bl_shared, 1);
  *shared = (bl_shared){bl_arena_printf(plan->arena, "%s", key), gpu, .release = release};
  *BL_PUSH(plan->arena, plan->shared, plan->n_shared) = shared;
  return &shared->object;
}

void **bl_setup_shared(bl_setup *setup, const char *key, void (*release)(void *object)) {
  return share(setup->plan, setup->gpu, key, release);
}

void **bl_setup_shared_host(bl_setup *setup, const char *key, void (*release)(void *object)) {
  return share(setup->plan, 0, key, release);
}
