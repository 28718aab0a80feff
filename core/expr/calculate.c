/* The part that runs formulas, as one program of the graph runtime. */
#include <string.h>

#include "beamlet/runtime.h"
#include "expr/formula.h"
#include "modules/groups.h"
#include "modules/marks.h"
#include "modules/rows.h"

typedef struct calculation {
  bl_target *targets;
  size_t n_targets;
  size_t n_formulas;
  bl_lowered lowered;
  bl_program *program;
} calculation;

static bl_tensor view(const calculation *c, void *data, const bl_type *type, int64_t rows) {
  int64_t width = bl_width_of(type);
  return (bl_tensor){data, type->dtype, c->lowered.rank, {rows, width}, {width, 1}};
}

/* Without marks, all rows share one that is set, which `*present` keeps for the next input. */
static bl_status view_input(const calculation *c, bl_batch *batch, const bl_formula *leaf,
                            int64_t rows, int64_t **present, bl_tensor *input, bl_error *error) {
  if (leaf && leaf->kind == BL_FORMULA_COLUMN) {
    *input = view(c, BL_VALUES(char, batch, leaf->column), &leaf->type, rows);
    return BL_OK;
  }
  void *valid = leaf ? *bl_part_valid(batch, leaf->column) : NULL;
  if (!valid && !*present) {
    BL_TRY(BL_SCRATCH(batch, *present, 1, error));
    BL_TRY(bl_fill(batch, *present, 1, 0x0101010101010101, error));
  }
  *input = view(c, valid ? valid : *present, &(bl_type){.dtype = BL_BOOL}, rows);
  input->strides[0] = valid != NULL;
  return BL_OK;
}

static bl_status run(const void *self, void *state, bl_batch *batch, bl_error *error) {
  const calculation *c = self;
  const bl_graph *graph = &c->lowered.graph;
  bl_runner **runner = state;
  int64_t rows = bl_batch_rows(batch, c->targets[0].column);
  int64_t *present = NULL;
  bl_tensor *tensors = NULL;
  if (rows == 0) return BL_OK;
  if (!*runner) *runner = bl_runner_new(c->program);
  BL_TRY(bl_batch_host_scratch(batch, (graph->n_inputs + graph->n_outputs) * sizeof *tensors,
                               (void **)&tensors, error));
  bl_tensor *next = tensors;
  for (size_t i = 0; i < graph->n_inputs; i++)
    BL_TRY(view_input(c, batch, c->lowered.leaves[i], rows, &present, next++, error));
  for (const bl_target *t = c->targets; t < c->targets + c->n_targets; t++) {
    *next++ = view(c, BL_VALUES(char, batch, t->column), &t->value->type, rows);
    if (!t->has_flags) continue;
    BL_TRY(bl_part_add_valid(batch, t->column, error));
    *next++ = view(c, *bl_part_valid(batch, t->column), &(bl_type){.dtype = BL_BOOL}, rows);
  }
  bl_runner_begin(*runner, batch, false);
  BL_TRY(bl_runner_run(
      *runner, &(bl_program_call){tensors, &rows, .outputs = tensors + graph->n_inputs}, error));
  for (const bl_target *t = c->targets; t < c->targets + c->n_targets; t++) {
    for (size_t i = 0; i < t->n_follows; i++)
      BL_TRY(bl_inherit_missing(batch, t->column, t->follows[i], error));
    bl_batch_trim_valid(batch, t->column);
  }
  return BL_OK;
}

static bl_status prepare(void *self, bl_setup *setup, bl_error *error) {
  calculation *c = self;
  /* Each device has a copy of `self`, but they share the targets. */
  c->targets = memcpy(BL_NEW(setup->plan->arena, bl_target, c->n_targets), c->targets,
                      c->n_targets * sizeof *c->targets);
  bl_lower_formulas(setup->plan->arena, c->n_formulas, c->targets, c->n_targets, &c->lowered);
  bl_program_spec spec = {.graph = &c->lowered.graph, .device = bl_setup_device(setup)};
  BL_TRY(bl_program_new(&spec, &c->program, error));
  const bl_program_info *info = bl_program_describe(c->program);
  if (info->batching != BL_ROWWISE) {
    return BL_FAIL(error, BL_ERR_MODULE, "the expression cannot be calculated row by row");
  }
  return bl_program_load(c->program, NULL, NULL, error);
}

static void release(void *self) {
  bl_program_free(((calculation *)self)->program);
}

static void release_runner(const void *self, void *state) {
  (void)self;
  bl_runner_free(*(bl_runner **)state);
}

static const bl_module CALCULATE = {.name = "calculate",
                                    .size = sizeof(calculation),
                                    .state_size = sizeof(bl_runner *),
                                    .devices = "*",
                                    .prepare = prepare,
                                    .release = release,
                                    .state_release = release_runner,
                                    .batch = run};

static void use_leaves(bl_setup *part, const bl_formula *formula, bool *seen) {
  if (!formula || seen[formula->id]) return;
  seen[formula->id] = true;
  if (formula->type.rank > 0) ((calculation *)part->instance->self)->lowered.rank = 2;
  if (formula->kind == BL_FORMULA_COLUMN || formula->kind == BL_FORMULA_PRESENT) {
    bl_setup_use(part, formula->column);
  }
  for (size_t i = 0; i < BL_COUNT(formula->operands); i++)
    use_leaves(part, formula->operands[i], seen);
}

void bl_add_calculation(bl_setup *setup, const bl_formulas *table, int collection,
                        const bl_target *targets, const char *const *names, size_t n,
                        bl_column *columns) {
  bl_setup part = bl_part_as(setup, &CALCULATE, BL_CALCULATES);
  calculation *c = part.instance->self;
  bool *seen = BL_NEW(table->arena, bool, table->count);
  *c = (calculation){BL_NEW(table->arena, bl_target, n), n, table->count, .lowered.rank = 1};
  for (size_t i = 0; i < n; i++) {
    c->targets[i] = targets[i];
    use_leaves(&part, targets[i].value, seen);
    use_leaves(&part, targets[i].valid, seen);
    columns[i] = c->targets[i].column =
        bl_setup_make(&part, names[i], collection, &targets[i].value->type);
    bl_setup_def(setup, columns[i])->nullable = targets[i].valid != NULL;
  }
  bl_part_add(&part);
}
