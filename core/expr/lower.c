/* From formulas to the tensor graph. */
#include <string.h>

#include "beamlet/element.h"
#include "expr/formula.h"

enum { NO_VALUE = -1 };

typedef struct lowering {
  bl_arena *arena;
  bl_lowered *lowered;
  bl_graph *graph;
  const bl_size *rows;
  int *values;               /* by formula: one more than its value, or 0 */
  const bl_target **visited; /* by formula: the last target whose validity has come by it */
} lowering;

static int add_value(lowering *l, const bl_type *type, bool has_rows) {
  bl_value *value = BL_PUSH(l->arena, l->graph->values, l->graph->n_values);
  *value =
      (bl_value){.name = "value",
                 .dtype = type->dtype,
                 .rank = has_rows ? l->lowered->rank : 0,
                 .shape = {l->rows, bl_size_leaf(l->arena, BL_SIZE_NUMBER, bl_width_of(type))}};
  return (int)l->graph->n_values - 1;
}

static int add_operation(lowering *l, const char *op, const bl_type *type, bool has_rows) {
  int *result = BL_NEW(l->arena, int, 1);
  *result = add_value(l, type, has_rows);
  *BL_PUSH(l->arena, l->graph->operations, l->graph->n_operations) =
      (bl_operation){.op = op, .overload = "default", .results = result, .n_results = 1};
  return *result;
}

/* For the last operation. */
static void add_argument(lowering *l, const char *name, bl_item item) {
  bl_operation *operation = &l->graph->operations[l->graph->n_operations - 1];
  bl_item *own = BL_NEW(l->arena, bl_item, 1);
  *own = item;
  *BL_PUSH(l->arena, operation->arguments, operation->n_arguments) = (bl_argument){name, own, 1};
}

static int add_applied(lowering *l, const char *op, const bl_type *type, const int *operands,
                       size_t n) {
  static const char *const NAMES[] = {"self", "other", "third"};
  bool has_rows = false;
  for (size_t i = 0; i < n; i++) has_rows |= l->graph->values[operands[i]].rank > 0;
  int result = add_operation(l, op, type, has_rows);
  for (size_t i = 0; i < n; i++)
    add_argument(l, NAMES[i], (bl_item){BL_ITEM_VALUE, .integer = operands[i]});
  return result;
}

static int add_number(lowering *l, bl_number number) {
  int result = add_operation(l, "scalar_tensor", &(bl_type){.dtype = number.dtype}, false);
  add_argument(l, "s",
               (bl_item){bl_dtype_is_float(number.dtype) ? BL_ITEM_FLOAT : BL_ITEM_INT,
                         .integer = number.whole, .real = number.real});
  return result;
}

static int add_input(lowering *l, const bl_formula *leaf) {
  size_t n = l->graph->n_inputs;
  int value = add_value(l, leaf ? &leaf->type : &(bl_type){.dtype = BL_BOOL}, true);
  *BL_PUSH(l->arena, l->lowered->leaves, n) = leaf;
  return *BL_PUSH(l->arena, l->graph->inputs, l->graph->n_inputs) = value;
}

static int add_element(lowering *l, const bl_formula *formula, int array) {
  int64_t width = bl_width_of(&formula->type);
  int result = add_applied(l, "slice", &formula->type, &array, 1);
  add_argument(l, "dim", (bl_item){BL_ITEM_INT, .integer = 1});
  add_argument(l, "start", (bl_item){BL_ITEM_INT, .integer = formula->number.whole * width});
  add_argument(l, "end", (bl_item){BL_ITEM_INT, .integer = (formula->number.whole + 1) * width});
  return result;
}

static int value_of(lowering *l, const bl_formula *formula);

static int lower(lowering *l, const bl_formula *formula) {
  int x[BL_COUNT(formula->operands)] = {0};
  size_t n = 0;
  for (; n < BL_COUNT(x) && formula->operands[n]; n++) x[n] = value_of(l, formula->operands[n]);
  switch (formula->kind) {
  case BL_FORMULA_NUMBER: return add_number(l, formula->number);
  case BL_FORMULA_ELEMENT: return add_element(l, formula, x[0]);
  case BL_FORMULA_APPLY: return add_applied(l, formula->op, &formula->type, x, n);
  default: return add_input(l, formula);
  }
}

static int value_of(lowering *l, const bl_formula *formula) {
  if (!l->values[formula->id]) l->values[formula->id] = lower(l, formula) + 1;
  return l->values[formula->id] - 1;
}

/* A column's own validity costs nothing in a batch where none is missing, so it stays out of the
 * graph wherever it can. Gives the value that holds the rest. */
static int split_validity(lowering *l, const bl_formula *valid, bl_target *target) {
  if (!valid || l->visited[valid->id] == target) return NO_VALUE;
  l->visited[valid->id] = target;
  if (valid->kind == BL_FORMULA_PRESENT) {
    *BL_PUSH(l->arena, target->follows, target->n_follows) = valid->column;
    return NO_VALUE;
  }
  if (valid->kind != BL_FORMULA_APPLY || strcmp(valid->op, "logical_and") != 0)
    return value_of(l, valid);
  int both[2];
  for (size_t i = 0; i < BL_COUNT(both); i++)
    both[i] = split_validity(l, valid->operands[i], target);
  if (both[0] == NO_VALUE || both[1] == NO_VALUE) return both[both[0] == NO_VALUE];
  return add_applied(l, valid->op, &valid->type, both, BL_COUNT(both));
}

static void add_output(lowering *l, int value, const bl_type *type) {
  if (l->graph->values[value].rank == 0) {
    int constant = value;
    value = add_operation(l, "expand", type, true);
    add_argument(l, "self", (bl_item){BL_ITEM_VALUE, .integer = constant});
  }
  value = add_applied(l, "clone", type, &value, 1);
  *BL_PUSH(l->arena, l->graph->outputs, l->graph->n_outputs) = value;
}

void bl_lower_formulas(bl_arena *arena, size_t n_formulas, bl_target *targets, size_t n_targets,
                       bl_lowered *lowered) {
  lowering l = {arena,
                lowered,
                &lowered->graph,
                bl_size_leaf(arena, BL_SIZE_SYMBOL, 0),
                BL_NEW(arena, int, n_formulas),
                BL_NEW(arena, const bl_target *, n_formulas)};
  l.graph->n_symbols = 1;
  for (bl_target *target = targets; target < targets + n_targets; target++) {
    add_output(&l, value_of(&l, target->value), &target->value->type);
    int flags = split_validity(&l, target->valid, target);
    target->has_flags = flags != NO_VALUE;
    if (target->has_flags) add_output(&l, flags, &(bl_type){.dtype = BL_BOOL});
  }
  if (l.graph->n_inputs == 0) add_input(&l, NULL);
}
