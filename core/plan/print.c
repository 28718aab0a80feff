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

typedef struct column_list {
  bl_column *columns;
  size_t n;
} column_list;

typedef struct tracer {
  const bl_plan *plan;
  const bl_instance **makers; /* by column; NULL for the source */
  bool *seen;
  column_list found;
} tracer;

/* Finds the named columns behind these, but for those that `reader` makes itself. */
static void trace(tracer *t, const bl_instance *reader, const bl_column *columns, size_t n) {
  for (const bl_column *column = columns; column < columns + n; column++) {
    const bl_instance *maker = t->makers[*column];
    if (t->seen[*column]) continue;
    t->seen[*column] = true;
    if (t->plan->schema.columns[*column].hidden) {
      trace(t, reader, maker->inputs, maker->n_inputs);
    } else if (!maker || maker->owner != reader) {
      *BL_PUSH(t->plan->arena, t->found.columns, t->found.n) = *column;
    }
  }
}

static tracer new_tracer(const bl_plan *plan, const bl_instance **makers) {
  return (tracer){plan, makers, BL_NEW(plan->arena, bool, plan->schema.n_columns), {0}};
}

static column_list reads_of(const bl_plan *plan, const bl_instance **makers,
                            const bl_instance *module) {
  tracer t = new_tracer(plan, makers);
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *part = plan->instances[m];
    if (part->needed && part->owner == module) trace(&t, module, part->inputs, part->n_inputs);
  }
  return t.found;
}

static void print_module(const bl_plan *plan, const bl_instance **makers,
                         const bl_instance *instance, FILE *out) {
  const bl_column_def *columns = plan->schema.columns;
  const bl_column *inputs = instance->inputs;
  column_list reads = reads_of(plan, makers, instance);
  column_list makes = {0};
  fprintf(out, "module %s: %s on %s\n", instance->name, instance->type->name,
          backend_of(plan, instance->side));
  print_columns(plan, "reads", reads.columns, reads.n, out);
  for (size_t i = 0; i < instance->n_inputs; i++) {
    const bl_column_def *def = &columns[inputs[i]];
    if (def->origin == inputs[i]) continue;
    fprintf(out, "  %-10s %s from %s to %s\n", "converts", def->name,
            bl_dtype_name(columns[def->origin].type.dtype), bl_dtype_name(def->type.dtype));
  }
  for (bl_column c = 0; c < (bl_column)plan->schema.n_columns; c++) {
    if (!columns[c].needed || columns[c].hidden || !makers[c] || makers[c]->owner != instance)
      continue;
    *BL_PUSH(plan->arena, makes.columns, makes.n) = c;
  }
  print_columns(plan, "makes", makes.columns, makes.n, out);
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
    if (step->kind != BL_STEP_TRANSFER || step->side != side) continue;
    for (size_t i = 0; i < step->n_columns; i++)
      *BL_PUSH(plan->arena, columns, n) = step->columns[i];
  }
  print_columns(plan, side == BL_DEVICE ? "gets" : "returns", columns, n, out);
}

void bl_plan_print(const bl_plan *plan, FILE *out) {
  const bl_source *source = &plan->source;
  const bl_instance **makers = bl_plan_makers(plan);
  fprintf(out, "source: %" PRId64 " events from %s", source->n_events, source->inputs[0].path);
  if (source->n_inputs > 1) fprintf(out, " and %zu more", source->n_inputs - 1);
  fprintf(out, "\n  %-10s up to %" PRId64 " events or %zu KiB\n", "batches", source->batch_events,
          source->batch_bytes >> 10);
  print_columns(plan, "reads", source->columns, source->n_columns, out);
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (!instance->listed) continue;
    if (instance->needed) {
      print_module(plan, makers, instance, out);
    } else {
      fprintf(out, "module %s: skipped, since no sink needs it\n", instance->name);
    }
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    fprintf(out, "sink %s: %s\n", sink->name, sink->file);
    print_columns(plan, "writes", sink->columns, sink->n_columns, out);
  }
  for (size_t i = 0; i < plan->devices.n_used; i++) {
    const bl_device *device = plan->devices.used[i]->device;
    fprintf(out, "device %s:%d: %s\n", device->backend->name, device->index, device->description);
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

static void print_node(size_t node, const char *name, const char *detail, FILE *out) {
  fprintf(out, "  n%zu [label=\"", node);
  print_label_line(name, out);
  print_label_line(detail, out);
  fputs("\"];\n", out);
}

/* Node 0 is the source; then come the modules and the sinks. */
static void print_edges(const bl_plan *plan, const bl_instance **makers, const size_t *nodes,
                        size_t node, column_list reads, FILE *out) {
  for (size_t from = 0; from < node; from++) {
    bool any = false;
    for (size_t i = 0; i < reads.n; i++) {
      const bl_instance *maker = makers[reads.columns[i]];
      if ((maker ? nodes[maker->owner->index] : 0) != from) continue;
      if (!any) fprintf(out, "  n%zu -> n%zu [label=\"", from, node);
      print_label_line(name_of(plan, reads.columns[i]), out);
      any = true;
    }
    if (any) fputs("\"];\n", out);
  }
}

void bl_plan_print_dot(const bl_plan *plan, FILE *out) {
  const bl_instance **makers = bl_plan_makers(plan);
  size_t *nodes = BL_NEW(plan->arena, size_t, plan->n_instances);
  size_t node = 0;
  fputs("digraph job {\n  node [shape=box];\n", out);
  print_node(node++, "source", plan->source.inputs[0].path, out);
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *instance = plan->instances[m];
    if (!instance->needed || !instance->listed) continue;
    nodes[m] = node;
    print_node(node, instance->name,
               bl_arena_printf(plan->arena, "%s on %s", instance->type->name,
                               backend_of(plan, instance->side)),
               out);
    print_edges(plan, makers, nodes, node++, reads_of(plan, makers, instance), out);
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    tracer t = new_tracer(plan, makers);
    trace(&t, NULL, sink->columns, sink->n_columns);
    print_node(node, sink->name, sink->file, out);
    print_edges(plan, makers, nodes, node++, t.found, out);
  }
  fputs("}\n", out);
}
