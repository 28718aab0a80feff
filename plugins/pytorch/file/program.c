/* An exported program: its graph, what the caller gives and gets, and the sizes that it is for. */
#include <string.h>

#include "file/readers.h"

enum { SCHEMA_MAJOR = 8 };

typedef struct reader {
  bl_model *model;
  const json_t *module;
  const json_t *call; /* the signature of forward() */
  json_t *indices;
  bl_error *error;
} reader;

static const json_t *get2(const json_t *object, const char *first, const char *second) {
  return json_object_get(json_object_get(object, first), second);
}

/* The value that {"name": ...} refers to, or -1. */
static int value_of(const reader *r, const json_t *argument) {
  const char *name = json_string_value(json_object_get(argument, "name"));
  const json_t *index = name ? json_object_get(r->indices, name) : NULL;
  return index ? (int)json_integer_value(index) : -1;
}

static bl_status add_port(const reader *r, bool input, const json_t *spec, const char *name) {
  bl_model *model = r->model;
  bl_graph *graph = &model->graph;
  int index = value_of(r, get2(spec, "arg", "as_tensor"));
  if (index < 0 || graph->values[index].kind != BL_VALUE_TENSOR) {
    return BL_FAIL(r->error, BL_ERR_MODULE,
                   "%s %s is not a tensor of numbers or bools with at most %d dimensions",
                   input ? "input" : "output", name ? name : "value", BL_MAX_RANK);
  }
  bl_port port = {.name = name, .value = &graph->values[index]};
  if (input) {
    *BL_PUSH(model->arena, model->inputs, model->n_inputs) = port;
    *BL_PUSH(model->arena, graph->inputs, graph->n_inputs) = index;
  } else {
    *BL_PUSH(model->arena, model->outputs, model->n_outputs) = port;
    *BL_PUSH(model->arena, graph->outputs, graph->n_outputs) = index;
  }
  return BL_OK;
}

static void note_stored(const reader *r, const json_t *spec) {
  static const char *const KINDS[][2] = {{"parameter", "parameter_name"},
                                         {"buffer", "buffer_name"},
                                         {"tensor_constant", "tensor_constant_name"}};
  for (size_t i = 0; i < BL_COUNT(KINDS); i++) {
    const json_t *stored = json_object_get(spec, KINDS[i][0]);
    int index = value_of(r, json_object_get(stored, "arg"));
    if (index < 0) continue;
    r->model->graph.values[index].stored = bl_json_text(r->model->arena, stored, KINDS[i][1]);
  }
}

static bl_status read_inputs(const reader *r) {
  const json_t *specs = get2(r->module, "signature", "input_specs");
  const char **names = NULL;
  size_t n_names = 0;
  size_t leaf = 0;
  BL_TRY(bl_read_leaves(r->model->arena, json_string_value(json_object_get(r->call, "in_spec")),
                        true, json_object_get(r->call, "forward_arg_names"), &names, &n_names,
                        r->error));
  for (size_t i = 0; i < json_array_size(specs); i++) {
    const json_t *spec = json_array_get(specs, i);
    const json_t *given = json_object_get(spec, "user_input");
    note_stored(r, spec);
    if (!given && !json_object_get(spec, "constant_input")) continue;
    if (leaf == n_names) return BL_MALFORMED(r->error, "signature");
    /* An argument that was a constant in the example is part of the graph. */
    if (given && !get2(given, "arg", "as_none")) BL_TRY(add_port(r, true, given, names[leaf]));
    leaf++;
  }
  return BL_OK;
}

static bl_status changes_itself(const char *what, bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE,
                 "the model changes its own %s, so a result would depend on earlier events; if it "
                 "was exported in training mode, call eval() first",
                 what ? what : "state");
}

static bl_status read_outputs(const reader *r) {
  const json_t *specs = get2(r->module, "signature", "output_specs");
  bl_model *model = r->model;
  const char **names = NULL;
  size_t n_names = 0;
  BL_TRY(bl_read_leaves(model->arena, json_string_value(json_object_get(r->call, "out_spec")),
                        false, NULL, &names, &n_names, r->error));
  for (size_t i = 0; i < json_array_size(specs); i++) {
    const json_t *spec = json_array_get(specs, i);
    const json_t *returned = json_object_get(spec, "user_output");
    const char *input = json_string_value(get2(spec, "user_input_mutation", "user_input_name"));
    if (returned) {
      if (model->n_outputs == n_names) return BL_MALFORMED(r->error, "signature");
      BL_TRY(add_port(r, false, returned, names[model->n_outputs]));
    } else if (input) {
      for (bl_port *port = model->inputs; port < model->inputs + model->n_inputs; port++) {
        port->written |= strcmp(port->value->name, input) == 0;
      }
    } else if (!json_object_get(spec, "token")) {
      return changes_itself(json_string_value(get2(spec, "buffer_mutation", "buffer_name")),
                            r->error);
    }
  }
  return BL_OK;
}

static void read_ranges(bl_model *model, const json_t *ranges) {
  for (size_t s = 0; s < model->n_symbols; s++) {
    bl_symbol *symbol = &model->symbols[s];
    const json_t *most = get2(ranges, symbol->name, "max_val");
    bl_symbol_bound(symbol, json_integer_value(get2(ranges, symbol->name, "min_val")),
                    json_is_integer(most) ? json_integer_value(most) : INT64_MAX);
  }
}

static bl_status analyse(bl_model *model, bl_error *error) {
  bl_graph *graph = &model->graph;
  const bl_operation *random = bl_graph_find_random(graph);
  if (random) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "its %s is random, or as in training mode; call eval() before exporting, as "
                   "beamlet.export does",
                   random->op);
  }
  for (size_t i = 0; i < model->n_inputs && i < BL_MAX_PORTS; i++) {
    model->inputs[i].written |= bl_graph_may_write(model->arena, graph, graph->inputs[i]);
  }
  graph->n_symbols = model->n_symbols;
  model->rows = bl_graph_rows(model->arena, graph);
  model->has_graph = true;
  return BL_OK;
}

static bl_status read_parts(const reader *r, const json_t *program) {
  bl_model *model = r->model;
  BL_TRY(bl_read_graph(model, json_object_get(r->module, "graph"), r->indices, r->error));
  BL_TRY(read_inputs(r));
  BL_TRY(read_outputs(r));
  read_ranges(model, json_object_get(program, "range_constraints"));
  BL_TRY(bl_read_guards(model, json_object_get(program, "guards_code"), false, &model->guards,
                        &model->n_guards, r->error));
  return analyse(model, r->error);
}

bl_status bl_read_program(bl_model *model, const json_t *program, bl_error *error) {
  json_int_t major = json_integer_value(get2(program, "schema_version", "major"));
  if (major != SCHEMA_MAJOR) {
    return BL_FAIL(error, BL_ERR_MODULE, "its graph has schema version %lld, and Beamlet reads %d",
                   major, SCHEMA_MAJOR);
  }
  const json_t *module = json_object_get(program, "graph_module");
  const json_t *root = json_array_get(json_object_get(module, "module_call_graph"), 0);
  reader r = {model, module, json_object_get(root, "signature"), json_object(), error};
  bl_status status = read_parts(&r, program);
  json_decref(r.indices);
  return status;
}
