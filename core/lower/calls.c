/* Operations that a plugin's handler takes. It gets dense tensors of the graph's own dtypes. */
#include "graph/operators.h"
#include "lower/lowering.h"
#include "runtime/control.h"

static bool contains(const int *values, size_t n, int value) {
  while (n > 0 && values[n - 1] != value) n--;
  return n > 0;
}

static bl_claim make_claim(const bl_lowering *l, size_t count) {
  const bl_builder *b = &l->b;
  bl_arena *arena = b->program->arena;
  bl_claim claim = {b->graph, b->op, count, NULL, 0, NULL, 0};
  int *inputs = NULL;
  int *outputs = NULL;
  int *inside = NULL;
  size_t n_inside = 0;
  for (const bl_operation *op = b->op; op < b->op + count; op++) {
    for (const bl_argument *argument = op->arguments; argument < op->arguments + op->n_arguments;
         argument++) {
      for (const bl_item *item = argument->items; item < argument->items + argument->n_items;
           item++) {
        int value = (int)item->integer;
        if (item->kind != BL_ITEM_VALUE || contains(inside, n_inside, value) ||
            contains(inputs, claim.n_inputs, value))
          continue;
        *BL_PUSH(arena, inputs, claim.n_inputs) = value;
      }
    }
    for (size_t r = 0; r < op->n_results; r++) {
      int value = *BL_PUSH(arena, inside, n_inside) = op->results[r];
      if (count == 1 || l->last_use[value] >= b->origin + count)
        *BL_PUSH(arena, outputs, claim.n_outputs) = value;
    }
  }
  claim.inputs = inputs;
  claim.outputs = outputs;
  return claim;
}

/* Whether a size has a symbol that nothing has given a value yet. */
static bool is_open(const bl_size *size, const bool *known) {
  if (size->op == BL_SIZE_SYMBOL) return !known[size->value];
  return size->left && (is_open(size->left, known) || is_open(size->right, known));
}

static void note_symbols(const bl_size *size, bool *known) {
  if (size->op == BL_SIZE_SYMBOL) known[size->value] = true;
  if (size->left) note_symbols(size->left, known), note_symbols(size->right, known);
}

static bool gives_sizes(const bl_lowering *l, const bl_claim *claim) {
  const bl_graph *graph = claim->graph;
  bool *known = BL_NEW(l->b.program->arena, bool, graph->n_symbols);
  for (size_t v = 0; v < graph->n_values; v++) {
    for (int d = 0; l->b.refs[v] && d < graph->values[v].rank; d++)
      note_symbols(graph->values[v].shape[d], known);
  }
  for (size_t r = 0; r < claim->n_outputs; r++) {
    const bl_value *value = &graph->values[claim->outputs[r]];
    for (int d = 0; d < (value->kind == BL_VALUE_SIZE ? 1 : value->rank); d++) {
      if (is_open(value->shape[d], known)) return true;
    }
  }
  return false;
}

static bl_dtype outer_dtype(const bl_value *value) {
  return value->kind == BL_VALUE_SIZE   ? BL_I64
         : value->kind == BL_VALUE_REAL ? BL_F64
                                        : value->dtype;
}

bl_status bl_apply_handler(bl_lowering *l, const bl_handler *handler, size_t count,
                           const bl_claim **result, bl_error *error) {
  bl_builder *b = &l->b;
  bl_program *program = b->program;
  bl_call *call = *BL_PUSH(program->arena, program->calls, program->n_calls) =
      BL_NEW(program->arena, bl_call, 1);
  *call = (bl_call){.handler = handler, .claim = make_claim(l, count)};
  const bl_claim *claim = *result = &call->claim;
  call->sizes_data = gives_sizes(l, claim);
  if (handler == &bl_control_handler)
    BL_TRY_IN(bl_control_new(program, call, error), error, "%s", b->name);
  bl_instruction in =
      bl_instruction_new(program, BL_DO_CALL, (int)claim->n_inputs, (int)claim->n_outputs);
  in.call = call;
  bool varies = call->sizes_data || bl_works_in_place(b->op) || claim->n_outputs == 0;
  for (size_t i = 0; i < count; i++) b->mixes |= !program->rows.joinable[b->origin + i];
  b->mixes &= !handler->keeps_rows;
  for (int o = 0; o < in.n_operands; o++) {
    bl_item item = {.kind = BL_ITEM_VALUE, .integer = claim->inputs[o]};
    bl_ref copy = in.operands[o] =
        bl_dense_copy(b, bl_item_term(b, &item), outer_dtype(&b->graph->values[item.integer]));
    if (o == 0 && copy && bl_works_in_place(b->op))
      bl_term_of(b, copy)->varies = true, bl_term_classify(bl_term_of(b, copy));
    varies |= bl_term_of(b, copy)->varies;
  }
  for (int r = 0; r < in.n_results; r++) {
    const bl_value *value = &b->graph->values[claim->outputs[r]];
    bl_shape shape = {0};
    for (int d = 0; d < value->rank; d++) bl_shape_push(b, &shape, value->shape[d]);
    b->failed |= value->kind == BL_VALUE_OTHER;
    in.results[r] = bl_term_new(program, outer_dtype(value), &shape, varies);
    bl_term_of(b, in.results[r])->dense = true;
  }
  bl_append(b, in);
  for (int r = 0; r < in.n_results; r++) {
    const bl_value *value = &b->graph->values[claim->outputs[r]];
    bl_give(
        b, bl_cast(b, in.results[r],
                   value->kind == BL_VALUE_TENSOR ? bl_held_as(value->dtype) : outer_dtype(value)));
  }
  if (!b->failed) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE,
                 "%s has an argument or a result that the graph engine cannot hold", b->name);
}
