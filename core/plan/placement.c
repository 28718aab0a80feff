/* The side of each instance that has a choice. Work goes to the device if its result is used there,
 * and otherwise stays where its data is, so a column crosses at most once each way. */
#include <string.h>

#include "plan/plan.h"

bool bl_module_runs_on(const bl_module *type, const char *backend) {
  size_t length = strlen(backend);
  for (const char *word = type->devices; word && *word; word += strspn(word, " ")) {
    size_t n = strcspn(word, " ");
    if (*word == '*' || (n == length && strncmp(word, backend, n) == 0)) return true;
    word += n;
  }
  return false;
}

static bool can_go(const bl_instance *instance, const bl_backend *backend) {
  return instance->needed && instance->role != BL_COUNTS &&
         bl_module_runs_on(instance->type, backend->name) &&
         (instance->role != BL_CALCULATES || backend->kernels);
}

/* A `backend` for `define`, `select` or `filter` holds for their parts. Only a column is not sent
 * to the device just to be copied there. */
static bool is_bound(const bl_instance *instance) {
  const bl_instance *owner = instance->owner;
  if (instance == owner) return instance->side_chosen || !instance->type->follows;
  return owner->role && owner->side_chosen &&
         (owner->side == BL_HOST || instance->role != BL_COPIES);
}

static bool feeds(const bl_instance *instance, const bool *used) {
  for (size_t i = 0; i < instance->n_outputs; i++) {
    if (used[instance->outputs[i]]) return true;
  }
  return false;
}

static bool is_fed(const bl_instance *instance, const bool *made) {
  for (size_t i = 0; i < (instance->role == BL_COPIES ? 1 : instance->n_inputs); i++) {
    if (instance->uses[i] == BL_USE_VALUES && made[instance->inputs[i]]) return true;
  }
  return false;
}

void bl_plan_place(bl_plan *plan) {
  const bl_backend *backend = plan->devices.device[BL_DEVICE].backend;
  if (!backend) return;
  bool *used = BL_NEW(plan->arena, bool, plan->schema.n_columns); /* on the device */
  bool *made = BL_NEW(plan->arena, bool, plan->schema.n_columns);
  for (size_t m = plan->n_instances; m-- > 0;) {
    bl_instance *instance = plan->instances[m];
    if (!can_go(instance, backend)) continue;
    if (is_bound(instance) ? instance->owner->side == BL_DEVICE : feeds(instance, used))
      instance->side = BL_DEVICE;
    for (size_t i = 0; instance->side == BL_DEVICE && i < instance->n_inputs; i++)
      used[instance->inputs[i]] |= instance->uses[i] == BL_USE_VALUES;
  }
  for (size_t m = 0; m < plan->n_instances; m++) {
    bl_instance *instance = plan->instances[m];
    if (!can_go(instance, backend)) continue;
    if (!is_bound(instance) && is_fed(instance, made)) instance->side = BL_DEVICE;
    if (instance->side == BL_HOST) continue;
    for (size_t i = 0; i < instance->n_outputs; i++) made[instance->outputs[i]] = true;
    /* A module that is nothing but its parts is reported where they are. */
    if (instance->owner->role && !instance->owner->type->batch) instance->owner->side = BL_DEVICE;
  }
}
