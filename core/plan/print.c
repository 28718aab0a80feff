/* `beamlet check`: the plan as text, and as a Graphviz graph. */
#include <inttypes.h>
#include <string.h>

#include "plan/plan.h"

static const char *backend_of(const bl_plan *plan, bl_side side) {
  return plan->devices.device[side].backend->name;
}

static const char *name_of(const bl_plan *plan, bl_column column) {
  return plan->schema.columns[column].name;
}

static void print_columns(const bl_plan *plan, const char *verb, const bl_column *columns, size_t n,
                          FILE *out) {
  for (size_t i = 0; i < n; i++) {
    if (i == 0) fprintf(out, "  %-10s ", verb);
    fprintf(out, "%s%s", name_of(plan, columns[i]), i + 1 < n ? ", " : "\n");
  }
}

static void print_module(const bl_plan *plan, const bl_instance *instance, FILE *out) {
  const bl_column_def *columns = plan->schema.columns;
  const bl_column *inputs = instance->inputs;
  fprintf(out, "module %s: %s on %s\n", instance->name, instance->type->name,
          backend_of(plan, instance->side));
  print_columns(plan, "reads", inputs, instance->n_inputs, out);
  for (size_t i = 0; i < instance->n_inputs; i++) {
    const bl_column_def *def = &columns[inputs[i]];
    if (def->origin == inputs[i]) continue;
    fprintf(out, "  %-10s %s from %s to %s\n", "converts", def->name,
            bl_dtype_name(columns[def->origin].type.dtype), bl_dtype_name(def->type.dtype));
  }
  print_columns(plan, "makes", instance->outputs, instance->n_outputs, out);
  const char *key = NULL;
  json_t *note = NULL;
  json_object_foreach(instance->notes, key, note) {
    if (json_is_string(note)) fprintf(out, "  %-10s %s\n", key, json_string_value(note));
  }
}

static void print_transfers(const bl_plan *plan, bl_side side, FILE *out) {
  bl_column *columns = NULL;
  size_t n = 0;
  for (const bl_step *step = plan->steps; step < plan->steps + plan->n_steps; step++) {
    if (step->kind == BL_STEP_TRANSFER && step->side == side) {
      *BL_PUSH(plan->arena, columns, n) = step->column;
    }
  }
  if (n && side == BL_DEVICE) {
    const bl_device *device = &plan->devices.device[side];
    fprintf(out, "device %s:%d: %s\n", device->backend->name, device->index, device->description);
  }
  print_columns(plan, side == BL_DEVICE ? "gets" : "returns", columns, n, out);
}

void bl_plan_print(const bl_plan *plan, FILE *out) {
  const bl_source *source = &plan->source;
  fprintf(out, "source: %" PRId64 " events from %s", source->n_events, source->inputs[0].path);
  if (source->n_inputs > 1) fprintf(out, " and %zu more", source->n_inputs - 1);
  fprintf(out, "\n  %-10s up to %" PRId64 " events or %zu MiB\n", "batches", source->batch_events,
          source->batch_bytes >> 20);
  print_columns(plan, "reads", source->columns, source->n_columns, out);
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (instance->owner != instance) continue;
    if (instance->needed) {
      print_module(plan, instance, out);
    } else {
      fprintf(out, "module %s: skipped, since no sink needs it\n", instance->name);
    }
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    fprintf(out, "sink %s: %s\n", sink->name, sink->file);
    print_columns(plan, "writes", sink->columns, sink->n_columns, out);
  }
  print_transfers(plan, BL_DEVICE, out);
  print_transfers(plan, BL_HOST, out);
  fprintf(out, "threads: %d\n", plan->threads);
}

/* Prints the user's text inside a quoted string of the DOT language, and ends its line. */
static void print_label_line(const char *text, FILE *out) {
  for (; *text; text++) {
    if (strchr("\"\\", *text)) fputc('\\', out);
    if (*text == '&') {
      fputs("&amp;", out);
    } else {
      fputc(*text == '\n' ? ' ' : *text, out);
    }
  }
  fputs("\\n", out);
}

/* Node 0 is the source; then come the modules and the sinks. */
static void print_node(const bl_plan *plan, size_t node, const char *name, const char *detail,
                       const bl_column *inputs, size_t n_inputs, const size_t *makers, FILE *out) {
  fprintf(out, "  n%zu [label=\"", node);
  print_label_line(name, out);
  print_label_line(detail, out);
  fputs("\"];\n", out);
  for (size_t maker = 0; maker < node; maker++) {
    bool any = false;
    for (size_t i = 0; i < n_inputs; i++) {
      if (makers[plan->schema.columns[inputs[i]].origin] != maker) continue;
      if (!any) fprintf(out, "  n%zu -> n%zu [label=\"", maker, node);
      print_label_line(name_of(plan, inputs[i]), out);
      any = true;
    }
    if (any) fputs("\"];\n", out);
  }
}

void bl_plan_print_dot(const bl_plan *plan, FILE *out) {
  size_t *makers = BL_NEW(plan->arena, size_t, plan->schema.n_columns);
  size_t node = 0;
  fputs("digraph job {\n  node [shape=box];\n", out);
  print_node(plan, node++, "source", plan->source.inputs[0].path, NULL, 0, makers, out);
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *instance = plan->instances[m];
    if (!instance->needed || instance->owner != instance) continue;
    for (size_t i = 0; i < instance->n_outputs; i++) makers[instance->outputs[i]] = node;
    const char *detail = bl_arena_printf(plan->arena, "%s on %s", instance->type->name,
                                         backend_of(plan, instance->side));
    print_node(plan, node++, instance->name, detail, instance->inputs, instance->n_inputs, makers,
               out);
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    print_node(plan, node++, sink->name, sink->file, sink->columns, sink->n_columns, makers, out);
  }
  fputs("}\n", out);
}
