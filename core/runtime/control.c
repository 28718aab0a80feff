#include "runtime/control.h"

#include <string.h>

#include "beamlet/element.h"

typedef enum kind { COND, WHILE_LOOP, SCAN, MAP, KINDS } kind;

/* Where the sub-graphs stand among the arguments. Their operands follow, as lists: those that are
 * carried from step to step, those of which each step gets one entry, and the others. */
static const struct {
  const char *op;
  size_t first_graph, n_graphs;
  bool carries, slices;
} FORMS[] = {[COND] = {"higher_order.cond", 1, 2, false, false},
             [WHILE_LOOP] = {"higher_order.while_loop", 0, 2, true, false},
             [SCAN] = {"higher_order.scan", 0, 1, true, true},
             [MAP] = {"higher_order.map_impl", 0, 1, false, true}};

typedef struct body {
  bl_graph graph;
  bl_program *program;
  size_t *operands; /* by its input */
} body;

struct bl_control {
  kind kind;
  const bl_claim *claim;
  body bodies[2];
  size_t *places; /* by operand: among the claim's inputs */
  size_t n_operands, n_carried, n_sliced;
};

typedef struct session {
  bl_arena *arena;
  bl_runner *runners[2];
  bl_tensor *operands, *inputs, *results;
} session;

static kind kind_of(const bl_operation *op) {
  kind k = 0;
  while (k < KINDS && strcmp(op->op, FORMS[k].op) != 0) k++;
  return k;
}

static size_t match(const bl_graph *graph, size_t first) {
  const bl_operation *op = &graph->operations[first];
  kind k = kind_of(op);
  if (k == KINDS || op->n_arguments <= FORMS[k].first_graph + FORMS[k].n_graphs + FORMS[k].carries +
                                           FORMS[k].slices)
    return 0;
  for (size_t a = 0; a < op->n_arguments; a++) {
    const bl_argument *argument = &op->arguments[a];
    bool is_graph = a - FORMS[k].first_graph < FORMS[k].n_graphs;
    if (a < FORMS[k].first_graph + FORMS[k].n_graphs && argument->n_items != 1) return 0;
    for (size_t i = 0; i < argument->n_items; i++) {
      if (argument->items[i].kind != (is_graph ? BL_ITEM_GRAPH : BL_ITEM_VALUE)) return 0;
    }
  }
  return 1;
}

static bl_status misfit(bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE, "its sub-graph does not fit its arguments or its results");
}

/* Weights become the body's own, so that it can pack them, and sizes come with the symbols. */
static bl_status compile_body(bl_program *program, const bl_control *c, const bl_graph *graph,
                              size_t n_results, body *made, bl_error *error) {
  bl_arena *arena = program->arena;
  bl_graph *own = &made->graph;
  if (graph->n_inputs != c->n_operands || graph->n_outputs != n_results) return misfit(error);
  *own = *graph;
  own->values = BL_NEW(arena, bl_value, graph->n_values + 1);
  for (size_t v = 0; v < graph->n_values; v++) own->values[v] = graph->values[v];
  own->n_symbols = c->claim->graph->n_symbols;
  own->inputs = BL_NEW(arena, int, graph->n_inputs + 1);
  own->n_inputs = 0;
  made->operands = BL_NEW(arena, size_t, graph->n_inputs + 1);
  for (size_t i = 0; i < graph->n_inputs; i++) {
    bl_value *value = &own->values[graph->inputs[i]];
    bool fixed = i >= c->n_carried + c->n_sliced;
    if (fixed) value->stored = c->claim->graph->values[c->claim->inputs[c->places[i]]].stored;
    if (fixed && (value->stored || value->kind == BL_VALUE_SIZE)) continue;
    made->operands[own->n_inputs] = i;
    own->inputs[own->n_inputs++] = graph->inputs[i];
  }
  if (own->n_inputs == 0) { /* a program needs one */
    own->values[own->n_values] = (bl_value){.name = "nothing", .dtype = BL_F32};
    made->operands[0] = c->n_operands;
    own->inputs[own->n_inputs++] = (int)own->n_values++;
  }
  bl_program_spec spec = program->spec;
  spec.graph = own;
  BL_TRY(bl_program_compile(&spec, true, &made->program, error));
  if (!program->info.last_handled) program->info.last_handled = made->program->info.last_handled;
  return BL_OK;
}

static size_t place_of(const bl_claim *claim, const bl_item *item) {
  size_t place = 0;
  while (claim->inputs[place] != item->integer) place++;
  return place;
}

bl_status bl_control_new(bl_program *program, bl_call *call, bl_error *error) {
  const bl_operation *op = call->claim.operations;
  bl_control *c = call->control = BL_NEW(program->arena, bl_control, 1);
  *c = (bl_control){.kind = kind_of(op), .claim = &call->claim};
  const bl_argument *graphs = op->arguments + FORMS[c->kind].first_graph;
  const bl_argument *lists = graphs + FORMS[c->kind].n_graphs;
  if (FORMS[c->kind].carries) c->n_carried = lists->n_items;
  if (FORMS[c->kind].slices) c->n_sliced = lists[FORMS[c->kind].carries].n_items;
  for (const bl_argument *list = lists; list < op->arguments + op->n_arguments; list++) {
    for (size_t i = 0; i < list->n_items; i++)
      *BL_PUSH(program->arena, c->places, c->n_operands) = place_of(c->claim, &list->items[i]);
  }
  if (op->n_results < c->n_carried || (c->kind == WHILE_LOOP && op->n_results > c->n_carried) ||
      (FORMS[c->kind].slices && c->n_sliced == 0) || (call->sizes_data && c->kind != COND)) {
    return misfit(error);
  }
  for (size_t g = 0; g < FORMS[c->kind].n_graphs; g++) {
    size_t n_results = c->kind == WHILE_LOOP && g == 0 ? 1 : op->n_results;
    BL_TRY(compile_body(program, c, graphs[g].items->graph, n_results, &c->bodies[g], error));
  }
  return BL_OK;
}

bl_status bl_control_load(const bl_control *control, bl_weight_reader read, const void *context,
                          bl_error *error) {
  for (size_t g = 0; g < FORMS[control->kind].n_graphs; g++)
    BL_TRY(bl_program_load(control->bodies[g].program, read, context, error));
  return BL_OK;
}

void bl_control_free(bl_control *control) {
  for (size_t g = 0; control && g < BL_COUNT(control->bodies); g++)
    bl_program_free(control->bodies[g].program);
}

static session *session_new(const bl_control *c) {
  bl_arena *arena = bl_arena_new();
  session *s = BL_NEW(arena, session, 1);
  *s = (session){.arena = arena,
                 .operands = BL_NEW(arena, bl_tensor, c->n_operands + 1),
                 .inputs = BL_NEW(arena, bl_tensor, c->n_operands + 1),
                 .results = BL_NEW(arena, bl_tensor, c->claim->n_outputs + 1)};
  s->operands[c->n_operands] = (bl_tensor){.data = BL_NEW(arena, float, 1), .dtype = BL_F32};
  for (size_t g = 0; g < FORMS[c->kind].n_graphs; g++)
    s->runners[g] = bl_runner_new(c->bodies[g].program);
  return s;
}

static void session_free(void *state) {
  session *s = state;
  for (size_t g = 0; g < BL_COUNT(s->runners); g++) bl_runner_free(s->runners[g]);
  bl_arena_free(s->arena);
}

static bool has_type(const bl_tensor *tensor, const bl_value *value, const int64_t *symbols) {
  bool same = tensor->dtype == value->dtype && tensor->rank == value->rank;
  for (int d = 0; same && d < value->rank; d++) {
    int64_t size = 0;
    same =
        bl_size_eval(value->shape[d], symbols, &size) && (size > 0 ? size : 0) == tensor->shape[d];
  }
  return same;
}

/* From the session's operands to its results. */
static bl_status run_body(const bl_control *c, session *s, size_t g, const int64_t *symbols,
                          bl_error *error) {
  const bl_graph *graph = &c->bodies[g].graph;
  for (size_t i = 0; i < graph->n_inputs; i++) {
    s->inputs[i] = s->operands[c->bodies[g].operands[i]];
    if (!has_type(&s->inputs[i], &graph->values[graph->inputs[i]], symbols)) return misfit(error);
  }
  bl_program_call call = {.inputs = s->inputs, .symbols = symbols, .outputs = s->results};
  return bl_runner_run(s->runners[g], &call, error);
}

/* Both are dense. */
static bl_status assign(bl_tensor to, const bl_tensor *from, bl_error *error) {
  if (to.dtype != from->dtype || bl_tensor_count(&to) != bl_tensor_count(from))
    return misfit(error);
  memcpy(to.data, from->data, (size_t)bl_tensor_count(&to) * bl_dtype_size(to.dtype));
  return BL_OK;
}

static bl_tensor entry_of(const bl_tensor *tensor, int64_t step) {
  bl_tensor entry = bl_tensor_slice(tensor, 0, step, 1);
  entry.rank--;
  memmove(entry.shape, entry.shape + 1, (size_t)entry.rank * sizeof(int64_t));
  memmove(entry.strides, entry.strides + 1, (size_t)entry.rank * sizeof(int64_t));
  return entry;
}

static bl_status truth_of(const bl_tensor *tensor, bool *truth, bl_error *error) {
  if (bl_tensor_count(tensor) != 1) return misfit(error);
  *truth = bl_load_double(tensor->data, tensor->dtype, 0) != 0;
  return BL_OK;
}

static bl_status run_cond(const bl_control *c, session *s, const int64_t *symbols,
                          const bl_tensor *condition, bl_tensor *outputs, bl_error *error) {
  bool truth = false;
  BL_TRY(truth_of(condition, &truth, error));
  BL_TRY(run_body(c, s, !truth, symbols, error));
  for (size_t r = 0; r < c->claim->n_outputs; r++) {
    if (outputs[r].data) BL_TRY(assign(outputs[r], &s->results[r], error));
    if (!outputs[r].data) outputs[r] = s->results[r];
  }
  return BL_OK;
}

/* Sets the operands for a step, and says whether there is one. */
static bl_status begin_step(const bl_control *c, session *s, const int64_t *symbols,
                            const bl_tensor *inputs, int64_t step, bool *more, bl_error *error) {
  if (c->kind == WHILE_LOOP) {
    BL_TRY(run_body(c, s, 0, symbols, error));
    return truth_of(s->results, more, error);
  }
  int64_t length = inputs[c->places[c->n_carried]].shape[0];
  *more = step < length;
  for (size_t i = c->n_carried; i < c->n_carried + c->n_sliced; i++) {
    const bl_tensor *whole = &inputs[c->places[i]];
    if (whole->rank == 0 || whole->shape[0] != length) return misfit(error);
    if (*more) s->operands[i] = entry_of(whole, step);
  }
  return BL_OK;
}

/* What is carried lies in the outputs meanwhile. */
static bl_status run_loop(const bl_control *c, session *s, const int64_t *symbols,
                          const bl_tensor *inputs, const bl_tensor *outputs, bl_error *error) {
  for (size_t r = 0; r < c->n_carried; r++) {
    BL_TRY(assign(outputs[r], &s->operands[r], error));
    s->operands[r] = outputs[r];
  }
  for (int64_t step = 0;; step++) {
    bool more = false;
    BL_TRY(begin_step(c, s, symbols, inputs, step, &more, error));
    if (!more) return BL_OK;
    BL_TRY(run_body(c, s, c->kind == WHILE_LOOP, symbols, error));
    for (size_t r = 0; r < c->claim->n_outputs; r++) {
      bool stacked = r >= c->n_carried;
      if (stacked && (outputs[r].rank == 0 || outputs[r].shape[0] <= step)) return misfit(error);
      BL_TRY(assign(stacked ? entry_of(&outputs[r], step) : outputs[r], &s->results[r], error));
    }
  }
}

bl_status bl_control_run(const bl_control *control, void **state, const int64_t *symbols,
                         const bl_tensor *inputs, bl_tensor *outputs, bl_error *error) {
  if (!*state) *state = session_new(control);
  session *s = *state;
  for (size_t i = 0; i < control->n_operands; i++) s->operands[i] = inputs[control->places[i]];
  return control->kind == COND ? run_cond(control, s, symbols, inputs, outputs, error)
                               : run_loop(control, s, symbols, inputs, outputs, error);
}

const bl_handler bl_control_handler = {
    .name = "control", .match = match, .state_free = session_free};
