#include "plan/identity.h"

#include <string.h>

#include "base/registry.h"
#include "base/stored.h"
#include "config/node.h"

json_t *bl_job_identity(const bl_description *description, const bl_job_options *options) {
  static const char *const HOW[] = {"threads", "batch_events",       "backend",
                                    "devices", "checkpoint_seconds", "cluster"};
  json_t *job = bl_node_json(description->root), *module = NULL;
  const char *name = NULL;
  for (size_t i = 0; i < BL_COUNT(HOW); i++) json_object_del(job, HOW[i]);
  json_object_foreach(json_object_get(job, "modules"), name, module) {
    json_object_del(module, "backend");
  }
  json_object_set_new(job, "--skip-events", json_integer(options->skip_events));
  json_object_set_new(job, "--max-events",
                      json_integer(options->limited ? options->max_events : -1));
  return job;
}

/* By its name alone, since nodes may have it in different folders. */
static bl_status add_plugin(bl_plan *plan, json_t *plugins, const char *path, bl_error *error) {
  if (!path || bl_registry_is_own(plan->registry, path)) return BL_OK;
  const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *digest = NULL;
  const char *key = bl_arena_printf(plan->arena, "plugin %s", path);
  if (bl_json_find(plan->known, key)) return BL_OK;
  bl_json_put(plan->known, key, json_null());
  BL_TRY(bl_file_sha256(plan->arena, path, &digest, error));
  while (bl_json_find(plugins, name)) name = bl_arena_printf(plan->arena, "%s'", name);
  bl_json_put(plugins, name, json_string(digest));
  return BL_OK;
}

bl_status bl_plan_identify(bl_plan *plan, const bl_job_options *options, bl_error *error) {
  json_t *models = json_object(), *plugins = json_object();
  plan->identity = json_pack("{so so so}", "job", bl_job_identity(&plan->description, options),
                             "models", models, "plugins", plugins);
  const bl_node *const *listed = NULL;
  size_t n_listed = 0;
  BL_TRY(bl_node_texts(&plan->description.plugins, &listed, &n_listed, error));
  for (size_t i = 0; i < n_listed; i++) BL_TRY(add_plugin(plan, plugins, listed[i]->text, error));
  if (plan->source.generator) {
    BL_TRY(add_plugin(plan, plugins, bl_registry_origin(plan->registry, plan->source.generator),
                      error));
  }
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (!instance->listed || !instance->needed) continue;
    json_object_update(models, json_object_get(instance->notes, "sha256"));
    BL_TRY(add_plugin(plan, plugins, bl_registry_origin(plan->registry, instance->type), error));
  }
  return BL_OK;
}

json_t *bl_run_identity(const bl_plan *plan) {
  const bl_source *source = &plan->source;
  json_t *identity = json_copy(plan->identity), *inputs = json_object(), *sinks = json_object();
  for (const bl_input *input = source->inputs; input < source->inputs + source->n_inputs; input++) {
    bl_json_put(inputs, input->path,
                json_pack("[s? I I I]", input->stamp, (json_int_t)input->n_events,
                          (json_int_t)input->first, (json_int_t)input->end));
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    json_t *layout = bl_sink_layout(sink, &plan->schema);
    bl_json_put(sinks, sink->name, json_string(bl_json_sha256(plan->arena, layout)));
    json_decref(layout);
  }
  json_object_update_new(
      identity, json_pack("{so so s{ss} s{ss*}}", "inputs", inputs, "sinks", sinks, "program",
                          "version", bl_version(), "others", "input", plan->inputs_digest));
  return identity;
}

json_t *bl_shard_label(const bl_plan *plan, const char *output) {
  if (!plan->files.n_shards) return NULL;
  json_t *digests = json_object(), *part = NULL;
  const char *key = NULL;
  bl_arena *arena = bl_arena_new(); /* it may be called on any thread */
  json_object_foreach(plan->identity, key, part) {
    json_object_set_new(digests, key, json_string(bl_json_sha256(arena, part)));
  }
  bl_arena_free(arena);
  json_object_set_new(digests, "inputs", json_string(plan->inputs_digest));
  return json_pack("{si sI sI so so}", "format_version", BL_SHARD_VERSION, "index",
                   (json_int_t)plan->files.shard, "count", (json_int_t)plan->files.n_shards,
                   "output", bl_json_bytes(output), "sha256", digests);
}

const char *bl_identity_change(bl_arena *arena, const json_t *before, const json_t *now) {
  static const char *const PARTS[][2] = {
      {"job", "the job's key"},         {"models", "the model or table"}, {"plugins", "the plugin"},
      {"inputs", "the input"},          {"others", "another shard's"},    {"program", "Beamlet's"},
      {"sinks", "a column of the sink"}};
  for (size_t i = 0; i < BL_COUNT(PARTS); i++) {
    const json_t *part = json_object_get(now, PARTS[i][0]);
    const char *what =
        part ? bl_json_difference(arena, json_object_get(before, PARTS[i][0]), part) : NULL;
    if (what) return bl_arena_printf(arena, "%s %s has changed", PARTS[i][1], what);
  }
  return NULL;
}
