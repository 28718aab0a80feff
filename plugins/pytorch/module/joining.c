/* Whether a module's events are joined into one call, and how large a call may be. */
#include "module/inference.h"

/* Each call of compiled code packs the weights anew, so its chunks are as large as the outer cache
 * allows. The graph engine makes chunks of its own. */
enum { CHUNK_BYTES = 4 << 20, LEAST_CHUNK = 16, MOST_CHUNK = 4096, UNKNOWN_CHUNK = 1024 };
enum { DEVICE_CHUNK_BYTES = 256 << 20, GRAPH_CHUNK = 1 << 20 };

static int symbol_of(const bl_binding *binding) {
  const bl_value *value = binding->port->value;
  bool plain = binding->has_rows && value->shape[0]->op == BL_SIZE_SYMBOL;
  return plain ? (int)value->shape[0]->value : -1;
}

/* A lifted call can also take a fixed shape, as the values of each event. */
static bool is_stackable(const bl_inference *m, const bl_binding *binding) {
  const bl_value *value = binding->port->value;
  return m->lifted && m->axes[binding->axis].collection == BL_EVENTS &&
         (value->rank == 0 || value->shape[0]->op == BL_SIZE_NUMBER);
}

/* The rows of each output must be those of an input, not only in the graph but in the job. */
static const char *why_not_bound(const bl_inference *m) {
  for (size_t i = 0; i < m->file->n_inputs; i++) {
    if (symbol_of(&m->in[i]) < 0 && !is_stackable(m, &m->in[i])) {
      return "dimension 0 of an input is not a number of rows that may vary";
    }
  }
  for (const bl_binding *out = m->out; out < m->out + m->file->n_outputs; out++) {
    bool found = is_stackable(m, out);
    for (const bl_binding *in = m->in; in < m->in + m->file->n_inputs; in++) {
      found |= out->has_rows && in->axis == out->axis &&
               (!m->file->has_graph || (symbol_of(out) >= 0 && symbol_of(in) == symbol_of(out)));
    }
    if (!found) return "an output has other rows than the inputs";
  }
  return NULL;
}

/* Only a row-wise model can be padded or split to fit its range. */
static void bound_axes(bl_inference *m) {
  m->check_events = m->file->n_guards > 0;
  for (const bl_binding *in = m->in; in < m->in + m->file->n_inputs; in++) {
    if (symbol_of(in) < 0) continue;
    const bl_symbol *symbol = &m->file->symbols[symbol_of(in)];
    bl_axis *axis = &m->axes[in->axis];
    for (const bl_binding *other = m->in; other < in; other++) {
      m->check_events |= other->axis != in->axis && symbol_of(other) == symbol_of(in);
    }
    if (m->lifted) {
      m->check_events |= symbol->least > 0 || symbol->most < INT64_MAX;
      continue;
    }
    if (symbol->least > axis->least) axis->least = symbol->least;
    if (symbol->most < axis->most) axis->most = symbol->most;
  }
}

static int64_t chunk_rows(const bl_inference *m, bool host) {
  size_t row_bytes = m->file->rows.row_bytes;
  if (m->loaded->program) return GRAPH_CHUNK;
  if (!row_bytes) return host ? UNKNOWN_CHUNK : 64 * UNKNOWN_CHUNK;
  int64_t rows = (int64_t)((host ? CHUNK_BYTES : DEVICE_CHUNK_BYTES) / row_bytes);
  return rows < LEAST_CHUNK ? LEAST_CHUNK : host && rows > MOST_CHUNK ? MOST_CHUNK : rows;
}

static const char *why_not_joined(const bl_inference *m, const bl_program_info *program,
                                  bool forbidden) {
  const bl_model *file = m->file;
  if (forbidden) return "rowwise is false";
  if (program && program->why_alone) return program->why_alone;
  if (!m->lifted && !file->rows.rowwise && (file->has_graph || !m->rowwise))
    return file->rows.why_not;
  return why_not_bound(m);
}

bl_status bl_plan_calls(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_node *asked = bl_setup_param(setup, "rowwise");
  const bl_program_info *program =
      m->loaded->program ? bl_program_describe(m->loaded->program) : NULL;
  m->lifted = program && program->batching == BL_LIFTED && !m->rowwise;
  const char *why_not =
      why_not_joined(m, program, asked && asked->kind != BL_NODE_NULL && !m->rowwise);
  if (why_not && m->rowwise) {
    bl_setup_at(setup, asked);
    return BL_FAIL(error, BL_ERR_MODULE, "%s cannot be taken as row-wise: %s", m->model, why_not);
  }
  m->joined = !why_not;
  m->lifted &= m->joined;
  if (why_not) {
    bl_setup_note(setup, "batching", "one call for each event, since %s", why_not);
    return BL_OK;
  }
  m->spot_check = !m->file->has_graph;
  m->chunk = chunk_rows(m, bl_setup_device(setup)->backend->host);
  bound_axes(m);
  for (size_t i = 0; i < m->file->n_inputs; i++) m->in[i].stacked = m->lifted;
  for (size_t i = 0; i < m->file->n_outputs; i++) m->out[i].stacked = m->lifted;
  if (m->lifted) {
    bl_setup_note(setup, "batching",
                  "lifted onto the batch, with some steps for each event, since %s",
                  m->file->rows.why_not);
  } else {
    bl_setup_note(setup, "batching", "events are joined, %s",
                  m->spot_check ? "and spot-checked one by one" : "since the graph is row-wise");
  }
  return BL_OK;
}
