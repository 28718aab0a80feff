/* Whether a module's events are joined into one call, and how large a call may be. */
#include <inttypes.h>

#include "module/inference.h"

/* Each call of compiled code packs the weights anew, so its chunks are as large as the outer cache
 * allows. The graph engine makes chunks of its own. */
enum { CHUNK_BYTES = 4 << 20, LEAST_CHUNK = 16, MOST_CHUNK = 4096, UNKNOWN_CHUNK = 1024 };
enum { DEVICE_CHUNK_BYTES = 256 << 20, GRAPH_CHUNK = 1 << 20 };

static bool has_rows_first(const bl_binding *binding) {
  return bl_rows_dim(binding) == 0;
}

static int symbol_of(const bl_binding *binding) {
  const bl_value *value = binding->port->value;
  bool plain = has_rows_first(binding) && value->shape[0]->op == BL_SIZE_SYMBOL;
  return plain ? (int)value->shape[0]->value : -1;
}

/* A lifted call can also take a fixed shape, as the values of each event. They replace a first size
 * of 1, which must then be the event's. */
static bool is_stackable(const bl_inference *m, const bl_binding *binding) {
  const bl_value *value = binding->port->value;
  return m->lifted && binding->form.collection == BL_EVENTS &&
         (value->rank == 0 || (value->shape[0]->op == BL_SIZE_NUMBER &&
                               (value->shape[0]->value == 1) == has_rows_first(binding)));
}

/* The number of a collection's rows that a model was exported for, if it takes no other. */
static int64_t fixed_rows(const bl_inference *m, const bl_binding *binding) {
  const int64_t *tried = m->file->trial_rows;
  if (binding->form.collection == BL_EVENTS) return 0;
  if (m->file->script) return tried[0] == tried[1] ? tried[0] : 0;
  const bl_size *size = binding->port->value->shape[bl_rows_dim(binding)];
  return size->op == BL_SIZE_NUMBER ? size->value : 0;
}

/* The rows of each output must be those of an input, not only in the graph but in the job. */
static const char *why_not_bound(const bl_inference *m) {
  if (m->makes_rows) return "it makes a collection";
  for (size_t i = 0; i < m->file->n_inputs; i++) {
    if (symbol_of(&m->in[i]) < 0 && !is_stackable(m, &m->in[i])) {
      return "dimension 0 of an input is not a number of rows that may vary";
    }
  }
  for (const bl_binding *out = m->out; out < m->out + m->file->n_outputs; out++) {
    bool found = is_stackable(m, out);
    for (const bl_binding *in = m->in; in < m->in + m->file->n_inputs; in++) {
      found |= has_rows_first(out) && in->axis == out->axis &&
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

/* `max_rows` without a proof is the user's word that a row's result depends on no other row. */
static bl_status plan_trusted_chunks(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_model *file = m->file;
  bl_axis *axis = &m->axes[m->out[0].axis];
  bool per_event = false;
  bool alike = axis->collection != BL_EVENTS && !axis->made;
  for (size_t i = 0; i < file->n_outputs; i++) alike &= m->out[i].axis == m->out[0].axis;
  for (const bl_binding *in = m->in; in < m->in + file->n_inputs; in++) {
    per_event |= in->form.collection == BL_EVENTS;
    alike &= in->form.collection == BL_EVENTS || in->axis == m->out[0].axis;
    if (fixed_rows(m, in)) axis->least = axis->most = fixed_rows(m, in);
  }
  bool unsure = !file->has_graph || axis->least || per_event || !has_rows_first(m->out);
  bl_setup_at(setup, bl_setup_param(setup, "max_rows"));
  if (!alike || (!unsure && !file->rows.rowwise)) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s cannot take an event's rows in chunks: %s", m->model,
                   alike ? file->rows.why_not : "its inputs and outputs have different rows");
  }
  if (axis->least > m->max_rows) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s takes exactly %" PRId64 " rows", m->model,
                   axis->least);
  }
  if (!axis->least) bound_axes(m);
  m->joined = m->rowwise && !per_event;
  m->spot_check = true;
  m->chunk = m->max_rows;
  bl_setup_note(setup, "batching", "%s in chunks, and spot-checked",
                m->joined ? "events are joined" : "each event goes");
  return BL_OK;
}

bl_status bl_plan_calls(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_node *asked = bl_setup_param(setup, "rowwise");
  const bl_program_info *program =
      m->loaded->program ? bl_program_describe(m->loaded->program) : NULL;
  m->lifted = program && program->batching == BL_LIFTED && !m->rowwise && !m->max_rows;
  const char *why_not =
      why_not_joined(m, program, asked && asked->kind != BL_NODE_NULL && !m->rowwise);
  if (m->max_rows && (why_not || !m->file->has_graph)) return plan_trusted_chunks(m, setup, error);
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
