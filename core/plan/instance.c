/* From an entry under `modules` to an instance that is set up. */
#include <string.h>

#include "base/registry.h"
#include "config/keys.h"
#include "config/params.h"
#include "modules/cut.h"
#include "plan/twins.h"

const bl_param BL_MODULE_KEYS[] = {
    BL_KEY(type, "what the module is; `beamlet modules` lists the types",
           .takes = "module_type|text"),
    BL_KEY(backend, "where it must run, instead of the job's choice", .takes = "backend",
           .fallback = ""),
    BL_KEY(when, "a condition on events, outside which its outputs are missing", .takes = "text",
           .fallback = ""),
    {0},
};

static const char *backend_for(const bl_plan *plan, const bl_instance *instance) {
  const bl_node *own = bl_node_get(instance->node, "backend");
  return !own ? plan->description.backend : own->text ? own->text : "";
}

/* The job's `backend` applies to the modules that can use it; a module's own is a demand. */
static bl_status choose_side(bl_setup *setup, bl_error *error) {
  bl_devices *devices = &setup->plan->devices;
  bl_instance *instance = setup->instance;
  const bl_node *own = setup->at = bl_node_get(instance->node, "backend");
  const char *wanted = backend_for(setup->plan, instance);
  BL_TRY(bl_devices_open(devices, wanted, error));
  instance->side_chosen = strcmp(wanted, "auto") != 0;
  if (strcmp(wanted, devices->device[BL_HOST].backend->name) == 0) return BL_OK;
  if (!instance->side_chosen && instance->type->follows) return BL_OK;
  if (!instance->side_chosen && instance->type->devices) BL_TRY(bl_devices_search(devices, error));
  const bl_backend *backend = devices->device[BL_DEVICE].backend;
  if (backend && bl_module_runs_on(instance->type, backend->name)) {
    instance->side = BL_DEVICE;
  } else if (own && instance->side_chosen) {
    return BL_FAIL(error, BL_ERR_CONFIG, "a %s module cannot run on %s", instance->type->name,
                   wanted);
  } else if (backend && instance->type->devices) {
    bl_setup_note(setup, "why_cpu", "its plugin has no code for %s", backend->name);
  } else if (instance->type->devices && devices->why_none) {
    bl_setup_note(setup, "why_cpu", "%s", devices->why_none);
  }
  return BL_OK;
}

void bl_plan_explain_sides(bl_plan *plan) {
  const char *host = plan->devices.device[BL_HOST].backend->name;
  for (size_t i = 0; plan->devices.n_used && i < plan->n_instances; i++) {
    bl_instance *instance = plan->instances[i];
    if (!instance->listed || instance->side == BL_DEVICE ||
        json_object_get(instance->notes, "why_cpu") ||
        strcmp(backend_for(plan, instance), host) == 0) {
      continue;
    }
    bl_setup_note(
        &(bl_setup){.plan = plan, .instance = instance}, "why_cpu",
        instance->type->devices ? "that is where its data is" : "it has code for nothing else");
  }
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
  bl_instance *instance = setup->instance;
  BL_TRY(choose_side(setup, error));
  if (setup->gpu == 0) bl_twins_before_setup(setup->plan, instance);
  instance->side_chosen |= setup->gpu > 0; /* a twin stays where the first is */
  BL_TRY(bl_narrow(setup, bl_setup_param(setup, "when"), error));
  BL_TRY(bind_columns(setup, error));
  setup->at = NULL;
  return instance->type->setup ? instance->type->setup(instance->self, setup, error) : BL_OK;
}

bl_status bl_setup_conclude(bl_setup *setup, bl_status status, bl_error *error) {
  bl_error later;
  if (setup->batch) {
    bl_status released = bl_batch_release(setup->batch, status == BL_OK ? error : &later);
    if (status == BL_OK) status = released;
  }
  const bl_node *at = setup->at ? setup->at : setup->instance->node;
  BL_TRY_IN(status, error, "%s: %s", at->where, setup->instance->name);
  return BL_OK;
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
  return BL_OK;
}

static bl_status check_type(bl_plan *plan, const bl_module *type, bl_error *error) {
  const char *plugin = bl_registry_origin(plan->registry, type);
  if (!plugin) return BL_OK;
  if (type->event ? type->batch || type->devices : !type->batch && !type->collect) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "%s: module type %s must have either `batch`, or `event` and no `devices`",
                   plugin, type->name);
  }
  return bl_files_add_input(&plan->files, plugin, error);
}

bl_status bl_plan_module_files(bl_plan *plan, size_t place, bl_error *error) {
  const bl_node *node = plan->description.modules->items[place];
  const bl_module *type = NULL;
  size_t n = 0;
  BL_TRY(find_type(plan, node, &type, error));
  for (const bl_param *param = type->params; param && param->name; param++) {
    bl_output **output = BL_PUSH(plan->arena, plan->module_files[place], n);
    const char *path = param->kind == BL_PARAM_NEW_FILE ? bl_param_text(param, node) : NULL;
    if (!path) continue;
    BL_TRY_IN(bl_files_add_output(&plan->files, path, BL_OF_JOB, output, error), error, "%s: %s",
              node->where, node->key);
  }
  return BL_OK;
}

bl_status bl_setup_module(bl_setup *setup, size_t place, bl_error *error) {
  bl_plan *plan = setup->plan;
  bl_instance *instance = setup->instance;
  const bl_param *params = instance->type->params;
  void *self = bl_arena_alloc(plan->arena, 1, instance->type->size);
  BL_TRY(bl_params_parse(params, instance->node, BL_MODULE_KEYS, instance->name, self, error));
  for (size_t i = 0; params && params[i].name; i++) {
    const bl_output *output = plan->module_files[place][i];
    if (output) *(const char **)((char *)self + params[i].offset) = output->temporary;
  }
  instance->self = self;
  instance->notes = json_object();
  bl_status status = set_up(setup, error);
  bl_setup_done(setup); /* even to be released only */
  return bl_setup_conclude(setup, status, error);
}

bl_status bl_plan_add_module(bl_plan *plan, size_t place, bl_error *error) {
  const bl_node *node = plan->description.modules->items[place];
  bl_instance *instance = BL_NEW(plan->arena, bl_instance, 1);
  *instance = (bl_instance){
      .name = node->key, .node = node, .owner = instance, .listed = true, .subset = plan->subset};
  BL_TRY(find_type(plan, node, &instance->type, error));
  BL_TRY(check_type(plan, instance->type, error));
  bl_status status = bl_setup_module(&(bl_setup){.plan = plan, .instance = instance}, place, error);
  bl_twins_after_setup(instance);
  return status;
}

bl_status bl_plan_prepare(bl_plan *plan, bl_instance *instance, bl_error *error) {
  bl_twins_before_prepare(plan, instance);
  if (!instance->type->prepare) return BL_OK;
  bl_setup setup = {.plan = plan, .instance = instance};
  return bl_setup_conclude(&setup, instance->type->prepare(instance->self, &setup, error), error);
}

bl_status bl_plan_finish(bl_plan *plan, bl_error *error) {
  for (size_t i = 0; i < plan->n_instances; i++) {
    bl_instance *instance = plan->instances[i];
    if (!instance->needed || !instance->type->finish) continue;
    bl_setup setup = {.plan = plan, .instance = instance};
    BL_TRY(bl_setup_conclude(&setup, instance->type->finish(instance->self, &setup, error), error));
  }
  return BL_OK;
}
