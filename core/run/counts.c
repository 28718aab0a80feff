/* A job's counts as JSON. They go by name, since another node may plan the job in another way. */
#include "base/stored.h"
#include "run/checkpoint.h"

/* Only modules and the owners of a sink's cut count anything. */
static const char *key_of(bl_arena *arena, const bl_instance *instance) {
  if (instance->owner != instance || (!instance->listed && !instance->n_counters)) return NULL;
  return bl_arena_printf(arena, "%s %s", instance->listed ? "module" : "sink", instance->name);
}

/* Those without a name are numbered. */
static const char **name_counters(bl_arena *arena, const bl_instance *instance, size_t *count) {
  *count = BL_FIRST_OWN_COUNTER + instance->n_counters;
  const char **names = BL_NEW(arena, const char *, *count);
  for (size_t c = 0, n_unnamed = 0; c < *count; c++) {
    const char *own =
        c < BL_FIRST_OWN_COUNTER ? NULL : instance->counters[c - BL_FIRST_OWN_COUNTER];
    names[c] = own ? own : bl_arena_printf(arena, "#%zu", n_unnamed++);
  }
  return names;
}

json_t *bl_counts_json(const bl_plan *plan, const bl_totals *totals) {
  bl_arena *arena = bl_arena_new();
  json_t *tallies = json_object(), *sinks = json_array();
  for (size_t i = 0; i < plan->n_instances; i++) {
    const char *key = key_of(arena, plan->instances[i]);
    if (!key) continue;
    const bl_tally *tally = &totals->modules[i];
    size_t count = 0;
    const char **names = name_counters(arena, plan->instances[i], &count);
    json_t *counters = json_object();
    for (size_t c = 0; c < count; c++)
      bl_json_put(counters, names[c], json_integer(tally->counters[c]));
    bl_json_put(
        tallies, key,
        json_pack("{so sI sf sf}", "counters", counters, "callbacks", (json_int_t)tally->callbacks,
                  "seconds", tally->seconds, "device_seconds", tally->device_seconds));
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    json_array_append_new(sinks, json_pack("{sI sI}", "events", (json_int_t)sink->n_events, "files",
                                           (json_int_t)sink->n_files));
  }
  bl_arena_free(arena);
  return json_pack("{sI sI sf so so}", "events", (json_int_t)totals->n_events, "batches",
                   (json_int_t)totals->n_batches, "seconds", totals->loop_seconds, "tallies",
                   tallies, "sinks", sinks);
}

void bl_counts_restore(bl_plan *plan, bl_totals *totals, const json_t *counts) {
  totals->n_events = bl_json_int(counts, "events");
  totals->n_batches = bl_json_int(counts, "batches");
  totals->loop_seconds = bl_json_real(counts, "seconds");
  for (size_t i = 0; i < plan->n_instances; i++) {
    const char *key = key_of(plan->arena, plan->instances[i]);
    if (!key) continue;
    const json_t *saved = bl_json_find(json_object_get(counts, "tallies"), key);
    bl_tally *tally = &totals->modules[i];
    size_t count = 0;
    const char **names = name_counters(plan->arena, plan->instances[i], &count);
    for (size_t c = 0; c < count; c++) {
      tally->counters[c] =
          json_integer_value(bl_json_find(json_object_get(saved, "counters"), names[c]));
    }
    tally->callbacks = bl_json_int(saved, "callbacks");
    tally->seconds = bl_json_real(saved, "seconds");
    tally->device_seconds = bl_json_real(saved, "device_seconds");
  }
  for (size_t i = 0; i < plan->n_sinks; i++) {
    const json_t *saved = json_array_get(json_object_get(counts, "sinks"), i);
    plan->sinks[i].n_events = bl_json_int(saved, "events");
    plan->sinks[i].n_files = bl_json_int(saved, "files");
  }
}
