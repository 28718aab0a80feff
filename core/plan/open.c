/* Finding a job's inputs, claiming its outputs, and narrowing both to its shard. */
#include "base/stored.h"
#include "io/shard.h"
#include "plan/plan.h"

bool bl_plan_keeps_inputs_whole(const bl_plan *plan) {
  return plan->has_input_sinks || plan->source.skips_files;
}

static bl_status add_outputs(bl_plan *plan, const bl_job_options *options, bl_error *error) {
  const bl_node *sinks = plan->description.sinks, *modules = plan->description.modules;
  size_t n_sinks = sinks ? sinks->n_items : 0, n_modules = modules ? modules->n_items : 0;
  plan->sinks = BL_NEW(plan->arena, bl_sink, n_sinks);
  for (size_t i = 0; i < n_sinks; i++) {
    bl_sink *sink = &plan->sinks[plan->n_sinks++];
    BL_TRY(bl_sink_init(sink, sinks->items[i], &plan->source, plan->registry, &plan->files, error));
    plan->has_input_sinks |= sink->per_input;
  }
  plan->module_files = BL_NEW(plan->arena, bl_output **, n_modules);
  for (size_t i = 0; i < n_modules; i++) BL_TRY(bl_plan_module_files(plan, i, error));
  if (options->report) {
    BL_TRY(bl_files_add_output(&plan->files, options->report, BL_OF_PROCESS, &plan->report, error));
  }
  return BL_OK;
}

static void narrow_to_shard(bl_plan *plan, const bl_job_options *options) {
  bl_source *source = &plan->source;
  const bl_border *borders =
      bl_shard_borders(source, options->n_shards, bl_plan_keeps_inputs_whole(plan)) +
      options->shard;
  plan->inputs_digest = bl_inputs_digest(source);
  size_t n_inputs = 0;
  source->inputs = bl_shard_inputs(source, borders, &n_inputs);
  source->n_inputs = n_inputs;
  source->n_events = 0;
  for (size_t i = 0; i < n_inputs; i++)
    source->n_events += source->inputs[i].end - source->inputs[i].first;
  for (bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    if (sink->per_input) sink->outputs += borders->input;
  }
}

static bl_status survey(bl_plan *plan, const bl_job_options *options, bl_error *error) {
  const json_t *frozen = plan->submission.json;
  if (frozen) {
    plan->inputs_digest = bl_json_text(frozen, "inputs_sha256");
    return bl_columns_thaw(&plan->source, json_object_get(frozen, "columns"), error);
  }
  BL_TRY(bl_source_survey(&plan->source, options, plan->threads, error));
  for (size_t i = 0; i < plan->n_sinks; i++) {
    BL_TRY(bl_sink_check_copies(&plan->sinks[i], &plan->source, error));
  }
  if (options->n_shards) narrow_to_shard(plan, options);
  return BL_OK;
}

/* Outputs are claimed before any model is loaded, so that a job that cannot write fails at once.
 * Which of those for single inputs it writes is known only after the survey. */
bl_status bl_plan_open_files(bl_plan *plan, const bl_job_options *options, bl_error *error) {
  bl_source *source = &plan->source;
  bl_files *files = &plan->files;
  *files = (bl_files){.arena = plan->arena,
                      .overwrite = options->overwrite,
                      .shard = options->shard,
                      .n_shards = options->n_shards};
  BL_TRY(bl_source_init(source, &plan->description, &plan->schema, plan->registry, error));
  const json_t *frozen = json_object_get(plan->submission.json, "inputs");
  BL_TRY(frozen ? bl_inputs_thaw(source, json_array_get(frozen, (size_t)options->shard), error)
                : bl_source_find(source, error));
  BL_TRY(add_outputs(plan, options, error));
  bl_output *trace = NULL;
  if (options->trace)
    BL_TRY(bl_files_add_output(files, options->trace, BL_OF_PROCESS, &trace, error));
  BL_TRY(bl_files_add_input(files, plan->description.path, error));
  BL_TRY(bl_source_identify(source, plan->registry, files, error));
  if (!options->check_only && !plan->has_input_sinks) BL_TRY(bl_files_claim(files, error));
  BL_TRY(survey(plan, options, error));
  for (size_t i = 0; i < plan->n_sinks; i++) bl_sink_mark_outputs(&plan->sinks[i], source);
  if (options->check_only) return BL_OK;
  if (plan->has_input_sinks) BL_TRY(bl_files_claim(files, error));
  return trace ? bl_trace_new(plan->arena, trace, &plan->trace, error) : BL_OK;
}
