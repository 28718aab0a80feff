#include "run/outputs.h"

#include <stdlib.h>

#include "base/stored.h"
#include "plan/identity.h"
#include "plan/totals.h"
#include "run/report.h"

/* The inputs that go into a sink's current file. */
static const bl_input *inputs_of(const bl_outputs *o, const bl_sink *sink, size_t *count) {
  *count = sink->per_input ? 1 : o->plan->source.n_inputs;
  return sink->per_input ? o->input : o->plan->source.inputs;
}

json_t *bl_skipped_json(const bl_input *inputs, size_t n_inputs) {
  json_t *list = json_array();
  for (const bl_input *input = inputs; input < inputs + n_inputs; input++) {
    if (!input->skipped) continue;
    json_array_append_new(list, json_pack("{so so}", "path", bl_json_bytes(input->path), "reason",
                                          bl_json_bytes(input->skipped)));
  }
  return list;
}

/* What is known only at the end, of a file that holds all the job's inputs. */
static void add_outcome(const bl_outputs *o, const bl_sink *sink, json_t *provenance) {
  const bl_plan *plan = o->plan;
  json_object_update_new(
      provenance, json_pack("{sI so}", "events_read", (json_int_t)o->totals->n_events, "cutflow",
                            bl_cut_flow(plan, o->totals)));
  if (plan->source.skips_files) {
    json_object_set_new(provenance, "skipped_files",
                        bl_skipped_json(plan->source.inputs, plan->source.n_inputs));
  }
  json_t *shard = bl_shard_label(plan, sink->name);
  if (!shard) return;
  json_object_update_new(shard, json_pack("{sI sb so}", "events", (json_int_t)sink->n_events,
                                          "copies", sink->spec.n_copied_files > 0, "layout",
                                          bl_sink_layout(sink, &plan->schema)));
  json_object_set_new(provenance, "shard", shard);
}

static bl_status set_provenance(const bl_outputs *o, bl_sink *sink, bool final, bl_error *error) {
  const bl_source *source = &o->plan->source;
  json_t *own = json_copy(o->provenance), *list = json_array();
  size_t count = 0;
  const bl_input *inputs = inputs_of(o, sink, &count);
  for (const bl_input *input = inputs; input < inputs + count; input++) {
    if (input->skipped) continue;
    json_array_append_new(list, json_pack("{so? sI sI}", "path", json_string(input->path),
                                          "first_event", (json_int_t)input->first, "events",
                                          (json_int_t)(input->end - input->first)));
  }
  json_object_set_new(own, "inputs", list);
  if (final && source->n_totals) {
    json_object_set_new(own, "totals", bl_totals_json(source, sink->per_input));
  }
  if (final && !sink->per_input) add_outcome(o, sink, own);
  free(sink->provenance);
  sink->spec.provenance = sink->provenance = json_dumps(own, JSON_INDENT(1));
  json_decref(own);
  return sink->provenance ? BL_OK : BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
}

static bl_status open_files(const bl_outputs *o, bool per_input, bl_error *error) {
  bl_plan *plan = o->plan;
  for (bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    if (sink->per_input != per_input) continue;
    BL_TRY(set_provenance(o, sink, false, error));
    BL_TRY(bl_sink_open(sink, per_input ? (size_t)(o->input - plan->source.inputs) : 0, error));
  }
  return BL_OK;
}

static bl_status close_files(const bl_outputs *o, bool per_input, bl_error *error) {
  for (bl_sink *sink = o->plan->sinks; sink < o->plan->sinks + o->plan->n_sinks; sink++) {
    if (sink->per_input != per_input || !sink->writer) continue;
    size_t count = 0;
    const bl_input *inputs = inputs_of(o, sink, &count);
    bl_sink_copy_from(sink, inputs, count);
    BL_TRY(set_provenance(o, sink, true, error));
    BL_TRY(bl_sink_close(sink, error));
  }
  return BL_OK;
}

/* Inputs that have no events get their files on the way. Those outside the job's range get none. */
static bl_status move_to(bl_outputs *o, const bl_input *input, bl_error *error) {
  const bl_source *source = &o->plan->source;
  while (o->input != input) {
    BL_TRY(close_files(o, true, error));
    for (size_t i = 0; i < source->n_totals; i++) source->totals[i]->share = (bl_sum){0};
    o->input = o->input ? o->input + 1 : source->inputs;
    if (o->input == source->inputs + source->n_inputs) break;
    if (bl_input_used(o->input)) BL_TRY(open_files(o, true, error));
  }
  return BL_OK;
}

bl_status bl_outputs_start(bl_outputs *o, bl_error *error) {
  bl_plan *plan = o->plan;
  o->provenance = bl_provenance(plan);
  for (size_t i = 0; i < plan->n_sinks; i++)
    bl_sink_start(&plan->sinks[i], &plan->schema, o->workers);
  BL_TRY(open_files(o, false, error));
  return o->input ? open_files(o, true, error) : BL_OK;
}

bl_status bl_outputs_write(bl_outputs *o, bl_lane *lane, bl_error *error) {
  BL_TRY(move_to(o, lane->place.input, error));
  BL_TRY(bl_lane_collect(lane, error));
  for (size_t i = 0; i < o->plan->n_sinks; i++) {
    BL_TRY(bl_sink_write(&o->plan->sinks[i], &lane->batch, &lane->place, error));
  }
  o->next = lane->place;
  o->next.event += lane->batch.n_events;
  o->totals->n_events += lane->batch.n_events;
  o->totals->n_batches++;
  bl_tallies_move(o->plan, o->totals->modules, lane->tallies);
  return BL_OK;
}

bl_status bl_outputs_finish(bl_outputs *o, bl_error *error) {
  BL_TRY(bl_plan_finish(o->plan, error));
  BL_TRY(move_to(o, o->plan->source.inputs + o->plan->source.n_inputs, error));
  for (size_t i = 0; i < o->plan->n_sinks; i++)
    bl_sink_mark_outputs(&o->plan->sinks[i], &o->plan->source);
  return close_files(o, false, error);
}

void bl_outputs_release(bl_outputs *o) {
  for (size_t i = 0; i < o->plan->n_sinks; i++) bl_sink_release(&o->plan->sinks[i]);
  json_decref(o->provenance);
}
