#include "plan/plan.h"

#include "base/registry.h"
#include "config/node.h"
#include "plan/identity.h"
#include "plan/totals.h"
#include "plan/twins.h"

static size_t count_entries(const bl_node *map) {
  return map ? map->n_items : 0;
}

static bl_status load_plugins(bl_plan *plan, bl_error *error) {
  const bl_node *const *paths = NULL;
  size_t n_paths = 0;
  BL_TRY(bl_node_texts(&plan->description.plugins, &paths, &n_paths, error));
  for (size_t i = 0; i < n_paths; i++) {
    BL_TRY_IN(bl_registry_load(plan->registry, paths[i]->text, error), error, "%s",
              paths[i]->where);
  }
  return BL_OK;
}

static bl_status open_devices(bl_plan *plan, bl_error *error) {
  const bl_description *description = &plan->description;
  const bl_node *backend = bl_node_get(description->root, "backend");
  BL_TRY(bl_devices_init(&plan->devices, plan->arena, plan->registry,
                         bl_node_get(description->root, "devices"), error));
  bl_status status = bl_devices_open(&plan->devices, description->backend, error);
  if (status == BL_ERR_CONFIG) bl_error_prefix(error, "%s", backend->where);
  return status;
}

static bl_status prepare_modules(bl_plan *plan, bl_error *error) {
  bool any = plan->n_sinks > 0;
  for (size_t i = 0; i < plan->n_instances; i++) {
    bl_instance *instance = plan->instances[i];
    if (!instance->needed) continue;
    BL_TRY(bl_plan_prepare(plan, instance, error));
    any = true;
  }
  if (any) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: the job has no sinks, so it would do nothing",
                 plan->description.path);
}

bl_status bl_plan_init(bl_plan *plan, const char *path, const bl_job_options *options,
                       bl_error *error) {
  *plan = (bl_plan){.arena = bl_arena_new(), .known = json_object()};
  const bl_description *description = &plan->description;
  bl_schema_init(&plan->schema, plan->arena);
  BL_TRY(bl_submission_describe(plan->arena, path, options, &plan->description, &plan->submission,
                                error));
  plan->threads = description->threads ? (int)description->threads : bl_granted_threads();
  plan->registry = bl_registry_new(plan->arena);
  BL_TRY(load_plugins(plan, error));
  BL_TRY(open_devices(plan, error));
  BL_TRY(bl_plan_open_files(plan, options, error));
  BL_TRY(bl_plan_links(plan, error));
  BL_TRY(bl_plan_totals(plan, error));
  for (size_t i = 0; i < count_entries(description->modules); i++) {
    BL_TRY(bl_plan_add_module(plan, i, error));
  }
  BL_TRY(bl_plan_add_sinks(plan, error));
  BL_TRY(bl_plan_lay_out(plan, error));
  bool device = false;
  for (size_t i = 0; i < plan->n_instances; i++)
    device |= plan->instances[i]->needed && plan->instances[i]->side == BL_DEVICE;
  BL_TRY(bl_source_plan(&plan->source, description->batch_events, device, error));
  BL_TRY(prepare_modules(plan, error));
  BL_TRY(bl_twins_make(plan, error));
  bl_plan_explain_sides(plan);
  plan->n_streams = bl_devices_lanes(plan->threads, plan->devices.n_used);
  bl_plan_schedule(plan);
  BL_TRY(bl_plan_identify(plan, options, error));
  return plan->submission.json
             ? bl_submission_compare(plan->arena, &plan->submission, plan->identity, error)
             : BL_OK;
}

void bl_plan_release(bl_plan *plan) {
  for (size_t i = 0; i < plan->n_sinks; i++) bl_sink_release(&plan->sinks[i]);
  bl_source_release(&plan->source);
  for (size_t i = plan->n_instances; i-- > 0;) {
    bl_instance *instance = plan->instances[i];
    bl_twins_release(instance);
    if (instance->type->release) instance->type->release(instance->self);
    json_decref(instance->notes);
  }
  for (size_t i = plan->n_shared; i-- > 0;) {
    if (plan->shared[i]->object) plan->shared[i]->release(plan->shared[i]->object);
  }
  json_decref(plan->known);
  json_decref(plan->identity);
  json_decref(plan->submission.json);
  bl_arena_free(plan->source.reasons);
  bl_devices_release(&plan->devices);
  bl_trace_release(plan->trace);
  bl_files_release(&plan->files);
  bl_arena_free(plan->arena);
}
