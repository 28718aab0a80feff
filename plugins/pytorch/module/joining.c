/* Whether a module's events are joined into one call, and how large a call may be. */
#include "module/inference.h"

/* A call costs about as much as a hundred rows of a small network, and beyond a few hundred the
 * values between the layers leave the cache. */
enum { CHUNK_BYTES = 512 << 10, LEAST_CHUNK = 16, MOST_CHUNK = 4096, UNKNOWN_CHUNK = 1024 };
enum { DEVICE_CHUNK_BYTES = 256 << 20 };

static int symbol_of(const bl_binding *binding) {
  const bl_value *value = binding->port->value;
  bool plain = binding->has_rows && value->shape[0]->op == BL_SIZE_SYMBOL;
  return plain ? (int)value->shape[0]->value : -1;
}

/* The rows of each output must be those of an input, not only in the graph but in the job. */
static const char *why_not_bound(const bl_inference *m) {
  for (size_t i = 0; i < m->file->n_inputs; i++) {
    if (symbol_of(&m->in[i]) < 0)
      return "dimension 0 of an input is not a number of rows that may vary";
  }
  for (const bl_binding *out = m->out; out < m->out + m->file->n_outputs; out++) {
    bool found = false;
    for (const bl_binding *in = m->in; in < m->in + m->file->n_inputs; in++) {
      found |= out->has_rows && in->axis == out->axis &&
               (!m->file->has_graph || symbol_of(in) == symbol_of(out));
    }
    if (!found) return "an output has other rows than the inputs";
  }
  return NULL;
}

static void bound_axes(bl_inference *m) {
  m->check_events = m->file->n_guards > 0;
  for (const bl_binding *in = m->in; in < m->in + m->file->n_inputs; in++) {
    const bl_symbol *symbol = &m->file->symbols[symbol_of(in)];
    bl_axis *axis = &m->axes[in->axis];
    if (symbol->least > axis->least) axis->least = symbol->least;
    if (symbol->most < axis->most) axis->most = symbol->most;
    for (const bl_binding *other = m->in; other < in; other++) {
      m->check_events |= other->axis != in->axis && symbol_of(other) == symbol_of(in);
    }
  }
}

static int64_t chunk_rows(const bl_inference *m, bool host) {
  size_t row_bytes = m->file->rows.row_bytes;
  if (!row_bytes) return host ? UNKNOWN_CHUNK : 64 * UNKNOWN_CHUNK;
  int64_t rows = (int64_t)((host ? CHUNK_BYTES : DEVICE_CHUNK_BYTES) / row_bytes);
  return rows < LEAST_CHUNK ? LEAST_CHUNK : host && rows > MOST_CHUNK ? MOST_CHUNK : rows;
}

bl_status bl_plan_calls(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_node *asked = bl_setup_param(setup, "rowwise");
  const bl_model *file = m->file;
  const char *why_not = NULL;
  if (asked && asked->kind != BL_NODE_NULL && !m->rowwise) {
    why_not = "rowwise is false";
  } else if (!file->rows.rowwise && (file->has_graph || !m->rowwise)) {
    why_not = file->rows.why_not;
  } else {
    why_not = why_not_bound(m);
  }
  if (why_not && m->rowwise) {
    bl_setup_at(setup, asked);
    return BL_FAIL(error, BL_ERR_MODULE, "%s cannot be taken as row-wise: %s", m->model, why_not);
  }
  if (why_not) {
    bl_setup_note(setup, "batching", "one call for each event, since %s", why_not);
    return BL_OK;
  }
  m->joined = true;
  m->spot_check = !file->has_graph;
  m->chunk = chunk_rows(m, bl_setup_device(setup)->backend->host);
  bound_axes(m);
  bl_setup_note(setup, "batching", "events are joined, %s",
                m->spot_check ? "and spot-checked one by one" : "since the graph is row-wise");
  return BL_OK;
}
