#include "plan/lots.h"

static bool same_rows(const bl_block *a, const bl_block *b) {
  return a->subset == b->subset && a->collection == b->collection;
}

static bool known_at(const bl_schema *schema, const bl_timing *timing, int block, int other) {
  const bl_block *def = &schema->blocks[block];
  return same_rows(def, &schema->blocks[other]) ||
         timing->rows_known[(size_t)def->subset * schema->n_collections +
                            (size_t)def->collection] <= timing->first_use[other];
}

/* A lot is acquired with the first of its blocks to be used, so all their sizes must be known by
 * then. Adds the block at the end if that holds. */
static bool join(bl_schema *schema, const bl_timing *timing, int lot, int block) {
  int last = lot;
  for (int b = lot; b != BL_NO_BLOCK; last = b, b = schema->blocks[b].next) {
    if (!known_at(schema, timing, b, block) || !known_at(schema, timing, block, b)) return false;
  }
  schema->blocks[last].next = block;
  schema->blocks[block].lot = lot;
  return true;
}

void bl_plan_lots(bl_plan *plan, const bl_timing *timing) {
  bl_schema *schema = &plan->schema;
  for (const bl_step *step = plan->steps; step < plan->steps + plan->n_steps; step++) {
    int *lots = NULL;
    size_t n_lots = 0;
    for (size_t i = 0; step->kind == BL_STEP_TRANSFER && i < step->n_columns; i++) {
      int block = schema->columns[step->columns[i]].block;
      bool placed = schema->blocks[block].lot != BL_NO_BLOCK;
      for (size_t l = 0; !placed && l < n_lots; l++) placed = join(schema, timing, lots[l], block);
      if (!placed) *BL_PUSH(plan->arena, lots, n_lots) = schema->blocks[block].lot = block;
    }
  }
}

/* Goes through a lot's columns as they lie, and makes a step of each run of those that are due. */
static void add_copies(bl_plan *plan, bl_step step, int lot, const bl_column *firsts, bool *due) {
  const bl_schema *schema = &plan->schema;
  bl_column *run = NULL;
  size_t n = 0;
  for (int block = lot; block != BL_NO_BLOCK; block = schema->blocks[block].next) {
    for (bl_column c = firsts[block]; c != BL_NO_COLUMN; c = schema->columns[c].next) {
      if (!due[c]) {
        run = NULL;
        n = 0;
        continue;
      }
      due[c] = false;
      if (n == 0) *BL_PUSH(plan->arena, plan->steps, plan->n_steps) = step;
      *BL_PUSH(plan->arena, run, n) = c;
      plan->steps[plan->n_steps - 1].columns = run;
      plan->steps[plan->n_steps - 1].n_columns = n;
    }
  }
}

void bl_plan_copies(bl_plan *plan) {
  const bl_schema *schema = &plan->schema;
  const bl_step *steps = plan->steps;
  size_t n_steps = plan->n_steps;
  bl_column *firsts = BL_NEW(plan->arena, bl_column, schema->n_blocks);
  bool *due = BL_NEW(plan->arena, bool, schema->n_columns);
  for (bl_column c = 0; c < (bl_column)schema->n_columns; c++) {
    if (schema->columns[c].needed && schema->columns[c].slot == 0)
      firsts[schema->columns[c].block] = c;
  }
  plan->steps = NULL;
  plan->n_steps = 0;
  for (const bl_step *step = steps; step < steps + n_steps; step++) {
    if (step->kind != BL_STEP_TRANSFER) {
      *BL_PUSH(plan->arena, plan->steps, plan->n_steps) = *step;
      continue;
    }
    for (size_t i = 0; i < step->n_columns; i++) due[step->columns[i]] = true;
    for (const bl_column *c = step->columns; c < step->columns + step->n_columns; c++) {
      if (due[*c])
        add_copies(plan, *step, schema->blocks[schema->columns[*c].block].lot, firsts, due);
    }
  }
}
