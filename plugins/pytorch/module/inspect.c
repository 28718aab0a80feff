#include "module/inspect.h"

#include <inttypes.h>
#include <jansson.h>

#include "module/loaded.h"

static void print_size(const bl_model *model, const bl_size *size, FILE *out) {
  if (size->op == BL_SIZE_NUMBER) {
    fprintf(out, "%" PRId64, size->value);
  } else {
    fputs(size->op == BL_SIZE_SYMBOL ? model->symbols[size->value].name : "varies", out);
  }
}

static void print_ports(const bl_model *model, const char *heading, const bl_port *ports, size_t n,
                        FILE *out) {
  fprintf(out, "\n%s\n", heading);
  for (const bl_port *port = ports; port < ports + n; port++) {
    fprintf(out, "  %-16s ", port->label);
    if (!port->value) {
      fputs("not recorded\n", out);
      continue;
    }
    fprintf(out, "%s[", bl_dtype_name(port->value->dtype));
    for (int d = 0; d < port->value->rank; d++) {
      fputs(d ? ", " : "", out);
      print_size(model, port->value->shape[d], out);
    }
    fprintf(out, "]%s\n", port->written ? ", which the model overwrites" : "");
  }
}

static void print_limits(const bl_model *model, FILE *out) {
  for (const bl_symbol *s = model->symbols; s < model->symbols + model->n_symbols; s++) {
    if (s->least > 0) fprintf(out, "  only where %s >= %" PRId64 "\n", s->name, s->least);
    if (s->most < INT64_MAX) fprintf(out, "  only where %s <= %" PRId64 "\n", s->name, s->most);
  }
  for (size_t i = 0; i < model->n_guards; i++)
    fprintf(out, "  only where %s\n", model->guards[i].text);
}

static const char *fault_of(const bl_model *model, const bl_code *code) {
  return code->flaw ? code->flaw : bl_cpu_lacks(model->arena, code);
}

static const char *target_of(const bl_code *code) {
  return code->architecture ? code->architecture : code->machine;
}

static void print_code(const bl_model *model, const bl_code *code, FILE *out) {
  const char *fault = fault_of(model, code);
  const char *target = target_of(code);
  fprintf(out, "  %s, %s, PyTorch %s", code->device, target ? target : "any machine",
          code->torch_version ? code->torch_version : "version not recorded");
  if (fault) fprintf(out, "; it %s", fault);
  fputc('\n', out);
}

static void print_model(const bl_model *model, FILE *out) {
  print_ports(model, "inputs", model->inputs, model->n_inputs, out);
  print_limits(model, out);
  print_ports(model, "outputs", model->outputs, model->n_outputs, out);
  if (model->has_graph) {
    fprintf(out, "\ngraph\n  %zu operators; %s%s\n", model->graph.n_operations,
            model->rows.rowwise ? "row-wise" : "not row-wise: ",
            model->rows.rowwise ? "" : model->rows.why_not);
  }
  fprintf(out, "\ncode\n%s", model->n_codes ? "" : "  none\n");
  for (size_t i = 0; i < model->n_codes; i++) print_code(model, &model->codes[i], out);
}

static bl_status inspect(const char *path, FILE *out, bl_error *error) {
  bl_model *model = NULL;
  BL_TRY(bl_model_new(path, NULL, &model, error));
  fprintf(out, "%s: a model from %s\n", path, model->origin);
  if (model->script) {
    fputs("It records no shapes or dtypes; `beamlet check` tries it with a job's inputs.\n", out);
  } else {
    print_model(model, out);
  }
  bl_model_free(model);
  return BL_OK;
}

/* A number, a symbol's name, or null where it varies otherwise. */
static json_t *describe_size(const bl_model *model, const bl_size *size) {
  if (size->op == BL_SIZE_NUMBER) return json_integer(size->value);
  return size->op == BL_SIZE_SYMBOL ? json_string(model->symbols[size->value].name) : json_null();
}

static json_t *describe_ports(const bl_model *model, const bl_port *ports, size_t n) {
  json_t *list = json_array();
  for (const bl_port *port = ports; port < ports + n; port++) {
    const char *dtype = port->value ? bl_dtype_name(port->value->dtype) : NULL;
    json_t *shape = port->value ? json_array() : NULL;
    for (int d = 0; port->value && d < port->value->rank; d++) {
      json_array_append_new(shape, describe_size(model, port->value->shape[d]));
    }
    json_t *one = json_pack("{so? ss? so? sb}", "name", json_string(port->name), "dtype", dtype,
                            "shape", shape, "overwritten", port->written);
    json_array_append_new(list, one);
  }
  return list;
}

static json_t *describe_graph(const bl_model *model) {
  if (!model->has_graph) return NULL;
  const char *why_not = model->rows.rowwise ? NULL : model->rows.why_not;
  return json_pack("{sI sb ss?}", "operators", (json_int_t)model->graph.n_operations, "rowwise",
                   model->rows.rowwise, "why_not_rowwise", why_not);
}

static json_t *describe(const char *path, const bl_model *model) {
  json_t *symbols = json_object(), *guards = json_array(), *codes = json_array();
  for (const bl_symbol *s = model->symbols; s < model->symbols + model->n_symbols; s++) {
    json_t *most = s->most < INT64_MAX ? json_integer(s->most) : NULL;
    json_t *range = json_pack("{sI so?}", "least", (json_int_t)s->least, "most", most);
    json_object_set_new(symbols, s->name, range);
  }
  for (size_t i = 0; i < model->n_guards; i++) {
    json_array_append_new(guards, json_string(model->guards[i].text));
  }
  for (const bl_code *code = model->codes; code < model->codes + model->n_codes; code++) {
    json_t *one = json_pack("{ss? ss? ss? ss?}", "device", code->device, "target", target_of(code),
                            "torch_version", code->torch_version, "fault", fault_of(model, code));
    json_array_append_new(codes, one);
  }
  json_t *inputs = describe_ports(model, model->inputs, model->n_inputs);
  json_t *outputs = describe_ports(model, model->outputs, model->n_outputs);
  return json_pack("{si so? ss so so so so so? so}", "format_version", 1, "file", json_string(path),
                   "origin", model->origin, "inputs", inputs, "outputs", outputs, "symbols",
                   symbols, "guards", guards, "graph", describe_graph(model), "code", codes);
}

static bl_status inspect_json(const char *path, FILE *out, bl_error *error) {
  bl_model *model = NULL;
  BL_TRY(bl_model_new(path, NULL, &model, error));
  json_t *description = describe(path, model);
  json_dumpf(description, out, JSON_INDENT(1));
  fputc('\n', out);
  json_decref(description);
  bl_model_free(model);
  return BL_OK;
}

const bl_format bl_pt2_format = {.name = "pt2", .inspect = inspect, .inspect_json = inspect_json};
const bl_format bl_pt_format = {.name = "pt", .inspect = inspect, .inspect_json = inspect_json};
