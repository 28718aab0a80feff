/* Which modules and columns a job needs, and which columns lie next to each other. */
#include "plan/plan.h"

const bl_instance **bl_plan_makers(const bl_plan *plan) {
  const bl_instance **makers = BL_NEW(plan->arena, const bl_instance *, plan->schema.n_columns);
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *instance = plan->instances[m];
    for (size_t i = 0; i < instance->n_outputs; i++) makers[instance->outputs[i]] = instance;
  }
  return makers;
}

static void mark_needed(bl_plan *plan) {
  bl_column_def *columns = plan->schema.columns;
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    for (size_t i = 0; i < sink->n_columns; i++) columns[sink->columns[i]].needed = true;
  }
  for (size_t m = plan->n_instances; m-- > 0;) {
    bl_instance *instance = plan->instances[m];
    instance->needed |= instance->type->side_effect;
    for (size_t i = 0; i < instance->n_outputs; i++) {
      const bl_column_def *def = &columns[instance->outputs[i]];
      instance->needed |= def->needed;
      instance->owner->needed |= def->needed && !def->hidden;
    }
    if (!instance->needed) continue;
    if (instance->subset) plan->subset_cuts[instance->subset - 1]->needed = true;
    for (size_t i = 0; i < instance->n_outputs; i++) {
      bl_column_def *def = &columns[instance->outputs[i]];
      def->needed = true;
      if (def->rows != BL_NO_COLUMN) columns[def->rows].needed = true;
    }
    for (size_t i = 0; i < instance->n_inputs; i++) columns[instance->inputs[i]].needed = true;
  }
}

/* A collection's row counts come with its columns, so at least one of them must be read. */
static bl_status need_offsets(bl_schema *schema, int collection, bl_error *error) {
  bl_column_def *readable = NULL;
  bool needed = false;
  if (schema->lineages[collection].where) return BL_OK;
  for (bl_column_def *def = schema->columns; def < schema->columns + schema->n_columns; def++) {
    if (def->collection != collection) continue;
    if (def->needed && !def->where) return BL_OK;
    needed |= def->needed;
    if (!readable && !def->where && !def->unreadable) readable = def;
  }
  if (!needed) return BL_OK;
  if (!readable) {
    return BL_FAIL(error, BL_ERR_INPUT, "no column of %s can be read, so its rows are unknown",
                   schema->collections[collection]);
  }
  readable->needed = true;
  return BL_OK;
}

static bool can_link(const bl_column_def *columns, bl_column left, bl_column right) {
  if (columns[left].next != BL_NO_COLUMN || columns[right].previous != BL_NO_COLUMN ||
      columns[left].collection != columns[right].collection ||
      columns[left].subset != columns[right].subset ||
      !bl_type_equal(&columns[left].type, &columns[right].type)) {
    return false;
  }
  for (bl_column c = right; c != BL_NO_COLUMN; c = columns[c].next) {
    if (c == left) return false;
  }
  return true;
}

/* Links each pair that it can, so a wish that conflicts with an earlier one is met in part. */
static void grant_wishes(bl_plan *plan, bool inputs) {
  bl_column_def *columns = plan->schema.columns;
  for (size_t w = 0; w < plan->n_wishes; w++) {
    const bl_wish *wish = &plan->wishes[w];
    if (wish->inputs != inputs || !wish->instance->needed) continue;
    for (size_t i = 1; i < wish->n_columns; i++) {
      bl_column left = wish->columns[i - 1];
      bl_column right = wish->columns[i];
      if (!can_link(columns, left, right)) continue;
      columns[left].next = right;
      columns[right].previous = left;
    }
  }
}

static void make_blocks(bl_schema *schema) {
  for (bl_column first = 0; first < (bl_column)schema->n_columns; first++) {
    const bl_column_def *def = &schema->columns[first];
    if (!def->needed || def->previous != BL_NO_COLUMN) continue;
    bl_block *block = BL_PUSH(schema->arena, schema->blocks, schema->n_blocks);
    *block = (bl_block){.collection = def->collection,
                        .subset = def->subset,
                        .row_bytes = bl_type_size(&def->type),
                        .lot = BL_NO_BLOCK,
                        .next = BL_NO_BLOCK};
    for (bl_column c = first; c != BL_NO_COLUMN; c = schema->columns[c].next) {
      schema->columns[c].block = (int)schema->n_blocks - 1;
      schema->columns[c].slot = block->n_columns++;
    }
  }
}

bl_status bl_plan_lay_out(bl_plan *plan, bl_error *error) {
  mark_needed(plan);
  for (size_t collection = BL_EVENTS + 1; collection < plan->schema.n_collections; collection++) {
    BL_TRY(need_offsets(&plan->schema, (int)collection, error));
  }
  bl_plan_place(plan);
  grant_wishes(plan, true);
  grant_wishes(plan, false);
  make_blocks(&plan->schema);
  return BL_OK;
}
