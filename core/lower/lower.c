/* The kernel factory: gives each operation of a graph to the first handler that takes it. */
#include <string.h>

#include "base/registry.h"
#include "graph/operators.h"
#include "lower/lowering.h"
#include "runtime/control.h"

typedef struct tally {
  const char *handler, *op;
  size_t count;
} tally;

typedef struct factory {
  bl_lowering l;
  const bl_handler **handlers; /* those that come before Beamlet's own */
  size_t n_handlers;
  tally *tallies;
  size_t n_tallies;
} factory;

static void note_taken(factory *f, const char *handler, const char *op) {
  size_t i = 0;
  while (i < f->n_tallies &&
         (f->tallies[i].handler != handler || strcmp(f->tallies[i].op, op) != 0))
    i++;
  if (i == f->n_tallies)
    *BL_PUSH(f->l.b.program->arena, f->tallies, f->n_tallies) = (tally){handler, op, 0};
  f->tallies[i].count++;
}

/* As in "native: 4 linear, 3 relu; aten: 1 erfinv". */
static const char *list_taken(const factory *f) {
  bl_arena *arena = f->l.b.program->arena;
  const char *text = "";
  if (!f->tallies) return text;
  for (const tally *first = f->tallies; first < f->tallies + f->n_tallies; first++) {
    const tally *earlier = f->tallies;
    while (earlier->handler != first->handler) earlier++;
    for (const tally *t = first; earlier == first && t < f->tallies + f->n_tallies; t++) {
      if (t->handler != first->handler) continue;
      const char *lead =
          t > first ? ", " : bl_arena_printf(arena, "%s%s: ", *text ? "; " : "", t->handler);
      text = bl_arena_printf(arena, "%s%s%zu %s", text, lead, t->count, t->op);
    }
  }
  return *text ? text : "none are needed";
}

static bl_status find_handlers(factory *f, bl_error *error) {
  bl_program *program = f->l.b.program;
  const char **names = NULL;
  size_t n_names = 0;
  if (!program->spec.registry) return BL_OK;
  BL_TRY(bl_registry_names(program->spec.registry, BL_HANDLER, &names, &n_names, error));
  for (size_t i = 0; i < n_names; i++) {
    if (program->spec.last_handler && strcmp(names[i], program->spec.last_handler) == 0) continue;
    const void **handler = (const void **)BL_PUSH(program->arena, f->handlers, f->n_handlers);
    BL_TRY(bl_registry_require(program->spec.registry, BL_HANDLER, names[i], handler, error));
  }
  return BL_OK;
}

static void count_uses(bl_lowering *l) {
  const bl_graph *graph = l->b.graph;
  for (size_t i = 0; i < graph->n_operations; i++) {
    const bl_operation *op = &graph->operations[i];
    if (bl_operator_of(op)->pattern == BL_SIZES && op->n_results &&
        graph->values[op->results[0]].kind == BL_VALUE_SIZE)
      continue;
    for (const bl_argument *argument = op->arguments; argument < op->arguments + op->n_arguments;
         argument++) {
      for (const bl_item *item = argument->items; item < argument->items + argument->n_items;
           item++) {
        if (item->kind != BL_ITEM_VALUE) continue;
        l->uses[item->integer] += strcmp(op->op, "_assert_tensor_metadata") != 0;
        l->last_use[item->integer] = i;
      }
    }
  }
  for (size_t i = 0; i < graph->n_outputs; i++) {
    l->uses[graph->outputs[i]]++;
    l->last_use[graph->outputs[i]] = SIZE_MAX;
  }
}

static void begin(bl_builder *b, size_t origin, const char *name) {
  b->origin = origin;
  b->name = name;
  b->mixes = false;
  b->made = NULL;
  b->n_made = 0;
}

static bl_ref emit_root(bl_builder *b, bl_action action, const bl_value *value) {
  bl_instruction in = bl_instruction_new(b->program, action, 0, 1);
  bl_shape shape = {0};
  in.value = value;
  for (int d = 0; d < value->rank; d++) {
    bl_shape_push(b, &shape, value->shape[d]);
    b->failed |= action == BL_DO_WEIGHT && bl_fixed(value->shape[d]) < 0;
  }
  bl_ref root = bl_emit(b, in, value->dtype, shape);
  if (root) bl_term_of(b, root)->dense = action == BL_DO_WEIGHT;
  return root;
}

/* The inputs come first. All but tables of features are copied, to get a layout that suits. */
static void lower_roots(bl_lowering *l) {
  bl_builder *b = &l->b;
  const bl_graph *graph = b->graph;
  for (size_t i = 0; i < graph->n_inputs; i++) {
    const bl_value *value = &graph->values[graph->inputs[i]];
    begin(b, graph->n_operations + i, value->name);
    bl_ref input = b->program->inputs[i] = emit_root(b, BL_DO_INPUT, value);
    bl_dtype held = bl_held_as(value->dtype);
    bool in_place =
        value->rank <= 2 && bl_term_of(b, input)->reach == BL_PER_ROW && held == value->dtype;
    bl_define(l, graph->inputs[i], in_place ? input : bl_copy(b, input, held));
  }
  for (size_t v = 0; v < graph->n_values; v++) {
    const bl_value *value = &graph->values[v];
    if (!value->stored || value->kind != BL_VALUE_TENSOR || b->refs[v]) continue;
    begin(b, SIZE_MAX, value->stored);
    bl_define(l, (int)v, bl_cast(b, emit_root(b, BL_DO_WEIGHT, value), bl_held_as(value->dtype)));
  }
}

static void lower_outputs(bl_builder *b) {
  const bl_graph *graph = b->graph;
  for (size_t i = 0; i < graph->n_outputs; i++) {
    const bl_value *value = &graph->values[graph->outputs[i]];
    begin(b, graph->n_operations + graph->n_inputs + i, value->name);
    bl_item item = {.kind = BL_ITEM_VALUE, .integer = graph->outputs[i]};
    bl_ref term = bl_unconverted(b, bl_item_term(b, &item));
    bl_instruction in = bl_kernel_on(b, (bl_primitive){.kernel = BL_COPY}, 1, &term, NULL);
    in.output = (int)i + 1;
    b->program->outputs[i] = term ? bl_emit(b, in, value->dtype, bl_shape_of(b, term)) : bl_fail(b);
    if (!b->failed) bl_term_of(b, b->program->outputs[i])->dense = true;
  }
}

/* Sizes need no instructions: the graph has each as an expression. */
static bool lower_sizes(bl_builder *b) {
  const bl_operation *op = b->op;
  if (strcmp(op->op, "_assert_scalar") == 0 && op->n_arguments && op->arguments[0].n_items) {
    const bl_value *value = bl_item_value(b->graph, op->arguments[0].items);
    bl_instruction check = bl_instruction_new(b->program, BL_DO_CHECK, 0, 0);
    check.size = value && value->kind == BL_VALUE_SIZE ? value->shape[0] : NULL;
    if (check.size && check.size->op != BL_SIZE_UNKNOWN && bl_fixed(check.size) != 1)
      bl_append(b, check);
    return true;
  }
  if (strcmp(op->op, "_assert_tensor_metadata") == 0 ||
      strncmp(op->op, "sym_constrain_range", 19) == 0)
    return true;
  const bl_value *result = op->n_results == 1 ? &b->graph->values[op->results[0]] : NULL;
  bool python = !*op->overload || strncmp(op->op, "sym_", 4) == 0;
  return result && result->kind == BL_VALUE_SIZE && python;
}

static bl_status hand_over(factory *f, const bl_handler *handler, size_t count, bl_error *error) {
  const bl_claim *claim = NULL;
  BL_TRY(bl_apply_handler(&f->l, handler, count, &claim, error));
  for (size_t i = 0; i < count; i++) note_taken(f, handler->name, claim->operations[i].op);
  return bl_define_results(&f->l, NULL, claim->outputs, claim->n_outputs, error);
}

/* Lowers the operation at hand, and perhaps some after it. */
static bl_status lower_next(factory *f, size_t *count, bl_error *error) {
  bl_builder *b = &f->l.b;
  bl_program *program = b->program;
  for (size_t h = 0; h < f->n_handlers; h++) {
    *count = f->handlers[h]->match(b->graph, b->origin);
    if (*count > 0 && *count <= b->graph->n_operations - b->origin)
      return hand_over(f, f->handlers[h], *count, error);
  }
  *count = 1;
  if (lower_sizes(b)) return BL_OK;
  if (bl_control_handler.match(b->graph, b->origin))
    return hand_over(f, &bl_control_handler, 1, error);
  const bl_rule *rule = bl_apply_rule(&f->l);
  if (rule) {
    note_taken(f, "native", b->op->op);
    return bl_define_results(&f->l, rule, b->op->results, b->op->n_results, error);
  }
  /* A handler would get a copy, with other strides. */
  if (strncmp(b->op->op, "as_strided", 10) == 0) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "the graph engine cannot tell how the argument of %s lies in memory", b->op->op);
  }
  const bl_handler *last = NULL;
  if (program->spec.registry && program->spec.last_handler) {
    BL_TRY(bl_registry_find(program->spec.registry, BL_HANDLER, program->spec.last_handler,
                            (const void **)&last, error));
  }
  if (!last || !last->match(b->graph, b->origin)) {
    return BL_FAIL(error, BL_ERR_MODULE, "no handler takes its operator %s%s", b->op->op,
                   last || !program->spec.registry ? "" : ", and this build has no libtorch");
  }
  if (!program->info.last_handled) program->info.last_handled = b->op->op;
  return hand_over(f, last, 1, error);
}

bl_status bl_lower(bl_program *program, bl_error *error) {
  const bl_graph *graph = program->spec.graph;
  bl_arena *arena = program->arena;
  factory f = {.l = {.b = {.program = program,
                           .graph = graph,
                           .refs = BL_NEW(arena, bl_ref, graph->n_values),
                           .base = BL_NEW(arena, int, graph->n_values),
                           .entangled = BL_NEW(arena, bool, graph->n_values)},
                     .uses = BL_NEW(arena, int, graph->n_values),
                     .last_use = BL_NEW(arena, size_t, graph->n_values)}};
  bl_builder *b = &f.l.b;
  program->inputs = BL_NEW(arena, bl_ref, graph->n_inputs);
  program->outputs = BL_NEW(arena, bl_ref, graph->n_outputs);
  bl_term_new(program, BL_ANY_DTYPE, &(bl_shape){0}, false);
  for (size_t v = 0; v < graph->n_values; v++) b->base[v] = (int)v;
  count_uses(&f.l);
  BL_TRY(find_handlers(&f, error));
  lower_roots(&f.l);
  for (size_t i = 0, count = 0; !b->failed && i < graph->n_operations; i += count) {
    b->op = &graph->operations[i];
    begin(b, i, b->op->op);
    b->mixes = !program->rows.joinable[i];
    BL_TRY(lower_next(&f, &count, error));
  }
  lower_outputs(b);
  program->info.handlers = list_taken(&f);
  if (!b->failed && graph->n_inputs) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "its graph has a value that the graph engine cannot hold");
}
