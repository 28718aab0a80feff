#include "expr/quantity.h"

#include "modules/rows.h"

static bl_formula *presence_of(bl_evaluator *e, bl_column column) {
  if (!bl_setup_def(e->setup, column)->nullable) return NULL;
  return bl_formula_new(&e->formulas,
                        (bl_formula){BL_FORMULA_PRESENT, {.dtype = BL_BOOL}, .column = column});
}

bl_quantity bl_column_quantity(bl_evaluator *e, bl_column column) {
  column = bl_fetch(e->setup, column);
  const bl_column_def *def = bl_setup_def(e->setup, column);
  return (bl_quantity){
      .value = bl_formula_new(&e->formulas,
                              (bl_formula){BL_FORMULA_COLUMN, def->type, .column = column}),
      .valid = presence_of(e, column),
      .collection = def->collection,
      .link = def->link,
      .from_file = def->from_file,
      .text = def->name};
}

bl_quantity bl_number_quantity(bl_evaluator *e, bl_dtype dtype, int64_t whole, double real) {
  return (bl_quantity){.value = bl_formula_number(&e->formulas, (bl_number){dtype, whole, real}),
                       .collection = BL_ANY_ROWS,
                       .text = "a number"};
}

static bool is_column(bl_evaluator *e, const bl_quantity *q) {
  return q->value->kind == BL_FORMULA_COLUMN && q->valid == presence_of(e, q->value->column) &&
         q->link == bl_setup_def(e->setup, q->value->column)->link;
}

void bl_store(bl_evaluator *e, bl_quantity *const *quantities, size_t n, int collection,
              const char *const *names, bl_column *columns) {
  bl_arena *arena = e->formulas.arena;
  bl_target *targets = BL_NEW(arena, bl_target, n);
  const char **texts = BL_NEW(arena, const char *, n);
  bl_column *made = BL_NEW(arena, bl_column, n);
  size_t n_made = 0;
  for (size_t i = 0; i < n; i++) {
    const bl_quantity *q = quantities[i];
    columns[i] = !names && is_column(e, q) ? q->value->column : BL_NO_COLUMN;
    if (columns[i] != BL_NO_COLUMN) continue;
    texts[n_made] = names ? names[i] : q->text;
    targets[n_made++] = (bl_target){.value = q->value, .valid = q->valid};
  }
  if (n_made) bl_add_calculation(e->setup, &e->formulas, collection, targets, texts, n_made, made);
  for (size_t i = 0; i < n; i++) {
    if (columns[i] != BL_NO_COLUMN) continue;
    columns[i] = *made++;
    bl_setup_def(e->setup, columns[i])->link = quantities[i]->link;
    bl_setup_def(e->setup, columns[i])->from_file = quantities[i]->from_file;
  }
}

/* Keeps what only the expression knows about it. */
static void become(bl_evaluator *e, bl_quantity *quantity, bl_column column) {
  bl_quantity stored = bl_column_quantity(e, column);
  quantity->value = stored.value;
  quantity->valid = stored.valid;
  quantity->collection = stored.collection;
}

bl_column bl_store_one(bl_evaluator *e, bl_quantity *quantity) {
  bl_column column = BL_NO_COLUMN;
  bl_store(e, &quantity, 1, quantity->collection == BL_ANY_ROWS ? BL_EVENTS : quantity->collection,
           NULL, &column);
  become(e, quantity, column);
  return column;
}

bl_status bl_spread(bl_evaluator *e, bl_quantity *quantity, int collection) {
  const bl_schema *schema = &e->setup->plan->schema;
  int own = quantity->collection;
  if (own == BL_ANY_ROWS || own == collection) return BL_OK;
  if (own == BL_EVENTS) {
    bl_column values = bl_store_one(e, quantity);
    become(e, quantity,
           bl_take_rows(e->setup, quantity->text, values, bl_map_to_events(e->setup, collection)));
    return BL_OK;
  }
  bl_error_set(e->error, "%s has rows of %s, but ", quantity->text, schema->collections[own]);
  if (collection == BL_EVENTS) {
    bl_error_append(
        e->error, "one value per event is needed; take [0], or a reduction such as any() or sum()");
  } else if (schema->lineages[collection].selected_from == own) {
    bl_error_append(e->error, "rows of %1$s are needed; index it with [%1$s.index]",
                    schema->collections[collection]);
  } else {
    bl_error_append(e->error, "rows of %s are needed; collections mix only through an index",
                    schema->collections[collection]);
  }
  return BL_ERR_CONFIG;
}

bl_status bl_align(bl_evaluator *e, bl_quantity **quantities, size_t n, int *collection) {
  *collection = BL_ANY_ROWS;
  for (size_t i = 0; i < n; i++) {
    if (quantities[i]->collection > *collection) *collection = quantities[i]->collection;
  }
  for (size_t i = 0; i < n; i++) {
    bl_quantity *copy = BL_NEW(e->formulas.arena, bl_quantity, 1);
    if (quantities[i]->collection == BL_EVENTS && *collection != BL_EVENTS)
      bl_store_one(e, quantities[i]);
    *copy = *quantities[i];
    quantities[i] = copy;
    BL_TRY(bl_spread(e, copy, *collection));
  }
  return BL_OK;
}

bl_status bl_convert(bl_evaluator *e, bl_quantity *quantity, bl_dtype dtype) {
  if (bl_dtype_of(quantity) != BL_U64 || dtype != BL_I64) {
    quantity->value = bl_formula_cast(&e->formulas, quantity->value, dtype);
    return BL_OK;
  }
  if (quantity->collection == BL_ANY_ROWS) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "%s does not fit in int64", quantity->text);
  }
  bl_column column = bl_store_one(e, quantity);
  BL_TRY(bl_setup_convert(e->setup, &column, dtype, e->error));
  become(e, quantity, column);
  return BL_OK;
}
