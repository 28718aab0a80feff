#include "plan/twins.h"

#include <string.h>

struct bl_twins {
  /* A module with a `setup` may have put anything in `self`, so that runs again, on a copy of the
   * plan as the module first found it. Any other `self` is copied. */
  bl_plan *before;
  bl_instance fresh, set_up, unprepared;
  void **selves; /* by the GPU's number; NULL for the first, and where `self` serves all */
  size_t n_selves;
};

/* The copy can grow by BL_PUSH. */
static void *copy_array(bl_arena *arena, const void *items, size_t count, size_t size) {
  return count ? memcpy(bl_arena_alloc(arena, 2 * count, size), items, count * size) : NULL;
}

#define DETACH(arena, items, count)                                             \
  ((items) = (__typeof__(items))copy_array(arena, (const void *)(items), count, \
                                           sizeof(__typeof__(*(items)))))

/* Gives a copy of a plan its own of all that a set-up adds to. */
static void detach(bl_plan *plan) {
  bl_arena *arena = plan->arena;
  bl_schema *schema = &plan->schema;
  DETACH(arena, schema->collections, schema->n_collections);
  DETACH(arena, schema->lineages, schema->n_collections);
  DETACH(arena, schema->wider, schema->n_subsets);
  DETACH(arena, schema->columns, schema->n_columns);
  DETACH(arena, plan->instances, plan->n_instances);
  DETACH(arena, plan->subset_cuts, schema->n_subsets - 1);
  DETACH(arena, plan->cuts, plan->n_cuts);
  DETACH(arena, plan->wishes, plan->n_wishes);
  plan->known = json_copy(plan->known);
}

/* A module that follows its data may get onto GPUs that a later one opens, and learns so in
 * `prepare`. */
static bool may_get_twins(const bl_devices *devices, const bl_instance *instance) {
  if (devices->n_gpus || instance->side_chosen) return devices->n_gpus > 1;
  return instance->type->follows && instance->type->prepare;
}

void bl_twins_before_setup(bl_plan *plan, bl_instance *instance) {
  const bl_module *type = instance->type;
  if (!type->devices || !type->setup || !type->batch) return;
  if (!may_get_twins(&plan->devices, instance)) return;
  bl_twins *twins = instance->twins = BL_NEW(plan->arena, bl_twins, 1);
  twins->fresh = *instance;
  twins->before = BL_NEW(plan->arena, bl_plan, 1);
  *twins->before = *plan;
  detach(twins->before);
}

void bl_twins_after_setup(bl_instance *instance) {
  if (!instance->twins) return;
  instance->twins->set_up = *instance;
  if (!instance->role) return;
  bl_twins_release(instance); /* it has turned out to be like a part */
  instance->twins = NULL;
}

void bl_twins_before_prepare(bl_plan *plan, bl_instance *instance) {
  if (plan->devices.n_gpus < 2 || instance->side == BL_HOST || !instance->type->batch) return;
  if (!instance->twins && !instance->type->prepare) return;
  if (!instance->twins) instance->twins = BL_NEW(plan->arena, bl_twins, 1);
  bl_instance *unprepared = &instance->twins->unprepared;
  *unprepared = *instance;
  unprepared->self = copy_array(plan->arena, instance->self, 1, instance->type->size);
}

static bool same_columns(const bl_column *a, size_t n_a, const bl_column *b, size_t n_b) {
  return n_a == n_b && (n_a == 0 || memcmp(a, b, n_a * sizeof *a) == 0);
}

static bl_status check_alike(const bl_instance *twin, const bl_instance *first, bl_error *error) {
  if (twin->side == first->side && twin->n_counters == first->n_counters &&
      same_columns(twin->inputs, twin->n_inputs, first->inputs, first->n_inputs) &&
      same_columns(twin->outputs, twin->n_outputs, first->outputs, first->n_outputs)) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_MODULE, "%s: it has other columns than on the first device",
                 first->name);
}

static bl_status set_up_again(bl_plan *plan, const bl_twins *twins, size_t gpu, void **self,
                              bl_error *error) {
  bl_instance *twin = BL_NEW(plan->arena, bl_instance, 1);
  bl_plan real = *plan;
  size_t place = 0;
  while (plan->description.modules->items[place] != twins->fresh.node) place++;
  *twin = twins->fresh;
  twin->owner = twin;
  *plan = *twins->before;
  detach(plan);
  plan->devices = real.devices;
  plan->files = real.files;
  plan->shared = real.shared;
  plan->n_shared = real.n_shared;
  bl_status status =
      bl_setup_module(&(bl_setup){.plan = plan, .instance = twin, .gpu = gpu}, place, error);
  real.files = plan->files;
  real.shared = plan->shared;
  real.n_shared = plan->n_shared;
  json_decref(plan->known);
  json_decref(twin->notes);
  *plan = real;
  *self = twin->self;
  return status == BL_OK ? check_alike(twin, &twins->set_up, error) : status;
}

static bl_status make_twin(bl_plan *plan, bl_twins *twins, size_t gpu, bl_error *error) {
  bl_instance *twin = BL_NEW(plan->arena, bl_instance, 1);
  *twin = twins->unprepared;
  if (!twins->selves) {
    twins->n_selves = plan->devices.n_gpus;
    twins->selves = BL_NEW(plan->arena, void *, twins->n_selves);
  }
  if (twins->before) {
    BL_TRY(set_up_again(plan, twins, gpu, &twins->selves[gpu], error));
  } else {
    twins->selves[gpu] = copy_array(plan->arena, twin->self, 1, twin->type->size);
  }
  twin->self = twins->selves[gpu];
  twin->side_chosen = true;
  if (twin->listed) twin->owner = twin;
  if (!twin->type->prepare) return BL_OK;
  twin->notes = json_object();
  bl_setup setup = {.plan = plan, .instance = twin, .gpu = gpu};
  bl_status status = twin->type->prepare(twin->self, &setup, error);
  json_decref(twin->notes);
  return bl_setup_conclude(&setup, status, error);
}

static bool on_device(const bl_instance *instance) {
  return instance->needed && instance->side == BL_DEVICE;
}

static bl_status use_gpu(bl_plan *plan, bl_gpu *gpu, bl_error *error) {
  BL_TRY(bl_gpu_open(gpu, error));
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (!on_device(instance) || !instance->twins) continue;
    BL_TRY(make_twin(plan, instance->twins, gpu->number, error));
  }
  return BL_OK;
}

/* What such a module's twins have added up, or written, would be lost. */
static bool has_own_results(const bl_module *type) {
  for (const bl_param *param = type->params; param && param->name; param++) {
    if (param->kind == BL_PARAM_NEW_FILE) return true;
  }
  return type->finish;
}

bl_status bl_twins_make(bl_plan *plan, bl_error *error) {
  bl_devices *devices = &plan->devices;
  const char *why_one = NULL;
  bool any = false;
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    any |= on_device(instance);
    if (!on_device(instance) || !has_own_results(instance->type)) continue;
    why_one = bl_arena_printf(plan->arena, "%s keeps results of its own, so it needs one device",
                              instance->name);
  }
  for (size_t i = 0; any && i < devices->n_gpus; i++) {
    bl_gpu *gpu = devices->gpus[i];
    gpu->why_unused = i ? why_one : NULL;
    bl_status status = i && !why_one ? use_gpu(plan, gpu, error) : BL_OK;
    if (devices->n_indices) BL_TRY_IN(status, error, "device %d", gpu->device->index);
    if (status != BL_OK) gpu->why_unused = bl_arena_printf(plan->arena, "%s", error->message);
    if (!gpu->why_unused) *BL_PUSH(plan->arena, devices->used, devices->n_used) = gpu;
  }
  return BL_OK;
}

void bl_twins_release(bl_instance *instance) {
  const bl_twins *twins = instance->twins;
  if (!twins) return;
  if (twins->before) json_decref(twins->before->known);
  for (size_t i = twins->n_selves; instance->type->release && i-- > 0;) {
    if (twins->selves[i]) instance->type->release(twins->selves[i]);
  }
}

void *bl_twin_self(const bl_plan *plan, const bl_instance *instance, const bl_gpu *gpu) {
  const bl_twins *twins = instance->twins;
  bool own =
      gpu && gpu->number && twins && twins->selves && instance == plan->instances[instance->index];
  return own ? twins->selves[gpu->number] : instance->self;
}
