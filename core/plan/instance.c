/* From an entry under `modules` to an instance that is set up. */
#include <string.h>

#include "base/registry.h"
#include "config/params.h"
#include "plan/setup.h"

static const char *const COMMON_KEYS[] = {"type", "backend", NULL};

static bool can_run_on(const bl_module *type, const char *backend) {
  size_t length = strlen(backend);
  for (const char *word = type->devices; word && *word; word += strspn(word, " ")) {
    size_t n = strcspn(word, " ");
    if (*word == '*' || (n == length && strncmp(word, backend, n) == 0)) return true;
    word += n;
  }
  return false;
}

/* The job's `backend` applies to the modules that can use it; a module's own is a demand. */
static bl_status choose_side(bl_setup *setup, bl_error *error) {
  bl_devices *devices = &setup->plan->devices;
  bl_instance *instance = setup->instance;
  const bl_node *own = setup->at = bl_node_get(instance->node, "backend");
  const char *wanted = !own ? setup->plan->description.backend : own->text ? own->text : "";
  BL_TRY(bl_devices_open(devices, wanted, error));
  instance->side_chosen = strcmp(wanted, "auto") != 0;
  if (strcmp(wanted, devices->device[BL_HOST].backend->name) == 0) return BL_OK;
  if (!instance->side_chosen && instance->type->devices) BL_TRY(bl_devices_search(devices, error));
  const bl_backend *backend = devices->device[BL_DEVICE].backend;
  if (backend && can_run_on(instance->type, backend->name)) {
    instance->side = BL_DEVICE;
  } else if (own && instance->side_chosen) {
    return BL_FAIL(error, BL_ERR_CONFIG, "a %s module cannot run on %s", instance->type->name,
                   wanted);
  } else if (!backend && instance->type->devices && devices->why_none) {
    bl_setup_note(setup, "why_cpu", "%s", devices->why_none);
  }
  return BL_OK;
}

static bl_status bind_column(bl_setup *setup, const bl_param *param, const char *name,
                             bl_column *column, bl_error *error) {
  bl_type number = {.dtype = param->dtype};
  BL_TRY(param->kind == BL_PARAM_INPUT
             ? bl_setup_input(setup, name, param->dtype, param->nullable, column, error)
             : bl_setup_output(setup, name, &number, param->nullable, column, error));
  bl_column_info info = bl_setup_column(setup, *column);
  if (info.type.rank > 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'%s' takes numbers, but %s is %s", param->name, name,
                   bl_type_label(&info.type).text);
  }
  if (param->per_event && info.collection != BL_EVENTS) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'%s' takes one value per event, but %s has rows of %s",
                   param->name, name, info.collection_name);
  }
  return BL_OK;
}

static bl_status bind_columns(bl_setup *setup, bl_error *error) {
  const bl_instance *instance = setup->instance;
  bl_column_info first = {0};
  for (const bl_param *param = instance->type->params; param && param->name; param++) {
    if (param->kind != BL_PARAM_INPUT && param->kind != BL_PARAM_OUTPUT) continue;
    bl_column *column = (bl_column *)((char *)instance->self + param->offset);
    const char *name = bl_param_text(param, instance->node);
    *column = BL_NO_COLUMN;
    if (!name) continue;
    setup->at = bl_setup_param(setup, param->name);
    BL_TRY(bind_column(setup, param, name, column, error));
    if (param->per_event) continue;
    bl_column_info info = bl_setup_column(setup, *column);
    if (!first.name) first = info;
    if (info.collection != first.collection) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s and %s must belong to one collection", first.name,
                     name);
    }
  }
  return BL_OK;
}

static bl_status set_up(bl_setup *setup, bl_error *error) {
  const bl_instance *instance = setup->instance;
  BL_TRY(choose_side(setup, error));
  BL_TRY(bind_columns(setup, error));
  setup->at = NULL;
  return instance->type->setup ? instance->type->setup(instance->self, setup, error) : BL_OK;
}

static bl_status conclude(bl_setup *setup, bl_status status, bl_error *error) {
  bl_error later;
  if (setup->batch) {
    bl_status released = bl_batch_release(setup->batch, status == BL_OK ? error : &later);
    if (status == BL_OK) status = released;
  }
  const bl_node *at = setup->at ? setup->at : setup->instance->node;
  BL_TRY_IN(status, error, "%s: %s", at->where, setup->instance->name);
  return BL_OK;
}

void bl_plan_push(bl_plan *plan, bl_instance *instance) {
  instance->index = plan->n_instances;
  *BL_PUSH(plan->arena, plan->instances, plan->n_instances) = instance;
}

static bl_status find_type(bl_plan *plan, const bl_node *node, const bl_module **type,
                           bl_error *error) {
  const bl_node *name = bl_node_get(node, "type");
  if (!name || !name->text) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: 'type' is required; `beamlet modules` lists them",
                   node->where, node->key);
  }
  BL_TRY_IN(bl_registry_require(plan->registry, BL_MODULE, name->text, (const void **)type, error),
            error, "%s: %s", name->where, node->key);
  const char *plugin = bl_registry_origin(plan->registry, *type);
  if (!(*type)->event == !(*type)->batch || ((*type)->event && (*type)->devices)) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "%s: module type %s must have either `batch`, or `event` and no `devices`",
                   plugin, name->text);
  }
  return plugin ? bl_files_add_input(&plan->files, plugin, error) : BL_OK;
}

bl_status bl_plan_add_module(bl_plan *plan, const bl_node *node, bl_error *error) {
  bl_instance *instance = BL_NEW(plan->arena, bl_instance, 1);
  *instance = (bl_instance){.name = node->key, .node = node, .owner = instance};
  BL_TRY(find_type(plan, node, &instance->type, error));
  instance->self = bl_arena_alloc(plan->arena, 1, instance->type->size);
  BL_TRY(bl_params_parse(instance->type->params, node, COMMON_KEYS, instance->name, instance->self,
                         error));
  instance->notes = json_object();
  bl_setup setup = {.plan = plan, .instance = instance};
  bl_status status = set_up(&setup, error);
  bl_plan_push(plan, instance); /* after its conversions, and even to be released only */
  for (size_t i = 0; i < instance->n_outputs; i++) {
    plan->schema.columns[instance->outputs[i]].made_on = instance->side;
  }
  return conclude(&setup, status, error);
}

bl_status bl_plan_prepare(bl_plan *plan, bl_instance *instance, bl_error *error) {
  if (!instance->type->prepare) return BL_OK;
  bl_setup setup = {.plan = plan, .instance = instance};
  return conclude(&setup, instance->type->prepare(instance->self, &setup, error), error);
}
