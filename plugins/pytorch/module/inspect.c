#include "module/inspect.h"

#include <inttypes.h>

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

static void print_code(const bl_model *model, const bl_code *code, FILE *out) {
  const char *fault = code->flaw ? code->flaw : bl_cpu_lacks(model->arena, code);
  const char *target = code->architecture ? code->architecture : code->machine;
  fprintf(out, "  %s, %s, PyTorch %s", code->device, target ? target : "any machine",
          code->torch_version ? code->torch_version : "version not recorded");
  if (fault) fprintf(out, "; it %s", fault);
  fputc('\n', out);
}

static bl_status inspect(const char *path, FILE *out, bl_error *error) {
  bl_model *model = NULL;
  BL_TRY(bl_model_new(path, NULL, &model, error));
  fprintf(out, "%s: a model from %s\n", path, model->origin);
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
  bl_model_free(model);
  return BL_OK;
}

const bl_format bl_pt2_format = {.name = "pt2", .inspect = inspect};
