#include "run/report.h"

#include <stdlib.h>
#include <string.h>

#include "config/node.h"
#include "plan/totals.h"

/* Of the provenance and of the report. */
enum { FORMAT_VERSION = 1 };

static json_t *describe_module(const bl_plan *plan, const bl_instance *instance) {
  const bl_device *device = &plan->devices.device[instance->side];
  json_t *module =
      json_pack("{ss ss}", "type", instance->type->name, "backend", device->backend->name);
  if (instance->side == BL_DEVICE) {
    json_object_set_new(module, "device", json_integer(device->index));
    json_object_set_new(module, "device_name", json_string(device->description));
  }
  json_object_update_missing(module, instance->notes);
  return module;
}

static void add_tally(json_t *module, const bl_instance *instance, const bl_tally *tally) {
  const int64_t *counters = tally->counters;
  bool is_model = json_object_get(module, "engine");
  for (size_t i = 0; i < instance->n_counters; i++) {
    if (!instance->counters[i]) continue;
    json_object_set_new(module, instance->counters[i],
                        json_integer(counters[BL_FIRST_OWN_COUNTER + i]));
  }
  if (instance->side == BL_DEVICE || tally->device_seconds > 0) {
    json_object_set_new(module, "device_seconds", json_real(tally->device_seconds));
  }
  json_object_update_new(
      module, json_pack("{sf sI sI sI}", "seconds", tally->seconds, "calls",
                        (json_int_t)(is_model ? counters[BL_CALLS] : tally->callbacks),
                        "input_bytes_copied", (json_int_t)counters[BL_INPUT_BYTES_COPIED],
                        "nonfinite_outputs", (json_int_t)counters[BL_NONFINITE_OUTPUTS]));
}

static json_t *describe(const bl_plan *plan, const bl_totals *totals) {
  json_t *modules = json_object();
  json_t *skipped = json_array();
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (!instance->listed) continue;
    if (!instance->needed) {
      json_array_append_new(skipped, json_string(instance->name));
      continue;
    }
    json_t *module = describe_module(plan, instance);
    if (totals) add_tally(module, instance, &totals->modules[i]);
    json_object_set_new(modules, instance->name, module);
  }
  return json_pack("{si ss so so}", "format_version", FORMAT_VERSION, "beamlet_version",
                   bl_version(), "modules", modules, "skipped_modules", skipped);
}

json_t *bl_provenance(const bl_plan *plan) {
  json_t *job = bl_node_json(plan->description.root);
  json_object_del(job, "threads"); /* an output is the same at any thread count */
  json_t *provenance = describe(plan, NULL);
  json_object_set_new(provenance, "job", job);
  return provenance;
}

/* getrusage would also count the program that started this one. */
static json_int_t peak_memory(void) {
  FILE *status = fopen("/proc/self/status", "re");
  char line[256];
  json_int_t kib = 0;
  while (status && fgets(line, sizeof line, status)) {
    if (strncmp(line, "VmHWM:", 6) == 0) kib = strtoll(line + 6, NULL, 10);
  }
  if (status) fclose(status);
  return kib * 1024;
}

json_t *bl_cut_flow(const bl_plan *plan, const bl_totals *totals) {
  json_t *flow = json_array();
  for (size_t i = 0; i < plan->n_cuts; i++) {
    const bl_cut *cut = plan->cuts[i];
    const int64_t *counters = totals->modules[cut->instance->owner->index].counters;
    if (!cut->instance->needed) continue;
    json_array_append_new(
        flow,
        json_pack(
            "{ss ss ss ss sI sI sI}", "name", cut->instance->name, "kind", cut->kind, "condition",
            cut->condition, "of",
            cut->collection == BL_EVENTS ? "events" : plan->schema.collections[cut->collection],
            "seen", (json_int_t)counters[cut->seen], "passed", (json_int_t)counters[cut->passed],
            "missing", (json_int_t)counters[cut->missing]));
  }
  return flow;
}

/* For each column that was read, how many inputs lack it, if any do. */
static json_t *defaults_used(const bl_source *source) {
  json_t *used = json_object();
  for (const bl_column *c = source->columns; c < source->columns + source->n_columns; c++) {
    json_int_t count = (json_int_t)source->origins[*c].n_lacking;
    if (count) json_object_set_new(used, source->schema->columns[*c].name, json_integer(count));
  }
  return used;
}

static json_t *describe_gpu(const bl_gpu *gpu) {
  const bl_device *device = gpu->device;
  if (gpu->why_unused) {
    return json_pack("{si so?}", "device", device->index, "why_unused",
                     json_string(gpu->why_unused));
  }
  bl_usage usage = gpu->gate ? gpu->gate->usage : (bl_usage){0};
  return json_pack("{si ss so? sI sI sf sf sI si}", "device", device->index, "backend",
                   device->backend->name, "name", json_string(device->description), "batches",
                   (json_int_t)usage.batches, "peak_memory_bytes", (json_int_t)gpu->stock.peak,
                   "to_device_seconds", usage.copy_seconds[BL_DEVICE], "to_host_seconds",
                   usage.copy_seconds[BL_HOST], "out_of_memory", (json_int_t)usage.shortages,
                   "batches_at_once", usage.least_at_once);
}

static json_t *describe_gpus(const bl_devices *devices) {
  json_t *gpus = json_array();
  for (size_t i = 0; devices->n_used && i < devices->n_gpus; i++) {
    json_array_append_new(gpus, describe_gpu(devices->gpus[i]));
  }
  return gpus;
}

json_t *bl_report(const bl_plan *plan, const bl_totals *totals, double seconds) {
  json_t *sinks = json_object();
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    json_object_set_new(
        sinks, sink->name,
        json_pack("{so? sI sI}", "file",
                  json_string(sink->per_input ? sink->file : sink->outputs[0]->path),
                  "files_written", (json_int_t)sink->n_files, "events_written",
                  (json_int_t)sink->n_events));
  }
  json_t *report = describe(plan, totals);
  json_object_set_new(report, "devices", describe_gpus(&plan->devices));
  if (bl_trace_cut_after(plan->trace) > 0) {
    json_object_set_new(report, "trace_cut_after", json_real(bl_trace_cut_after(plan->trace)));
  }
  json_object_set_new(report, "cutflow", bl_cut_flow(plan, totals));
  json_object_set_new(report, "totals", bl_totals_json(&plan->source, false));
  json_object_set_new(report, "defaults", defaults_used(&plan->source));
  json_object_update_new(
      report,
      json_pack("{so sI sI si sf sf sf sI}", "sinks", sinks, "events_read",
                (json_int_t)totals->n_events, "batches", (json_int_t)totals->n_batches, "threads",
                plan->threads, "loop_seconds", totals->loop_seconds, "total_seconds", seconds,
                "events_per_second",
                totals->loop_seconds > 0 ? (double)totals->n_events / totals->loop_seconds : 0.0,
                "peak_memory_bytes", peak_memory()));
  return report;
}
