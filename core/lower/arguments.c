/* Reading the arguments and results of the operation at hand. */
#include <math.h>

#include "lower/rules.h"

bl_ref bl_give(bl_builder *b, bl_ref result) {
  *BL_PUSH(b->program->arena, b->made, b->n_made) = result;
  return 0;
}

const bl_value *bl_result_value(bl_builder *b, size_t result) {
  static const bl_value NONE = {.dtype = BL_F32};
  if (result < b->op->n_results) return &b->graph->values[b->op->results[result]];
  bl_fail(b);
  return &NONE;
}

bl_shape bl_result_shape(bl_builder *b, size_t result) {
  const bl_value *value = bl_result_value(b, result);
  bl_shape shape = {0};
  for (int d = 0; d < value->rank; d++) bl_shape_push(b, &shape, value->shape[d]);
  return shape;
}

bl_ref bl_item_term(bl_builder *b, const bl_item *item) {
  const bl_value *value = bl_item_value(b->graph, item);
  if (value && b->refs[item->integer]) return b->refs[item->integer];
  if (value && value->kind == BL_VALUE_SIZE) return bl_size_value(b, value->shape[0]);
  if (item->kind == BL_ITEM_INT) return bl_whole(b, item->integer);
  return item->kind == BL_ITEM_FLOAT ? bl_real(b, item->real) : bl_fail(b);
}

static bl_ref term_of(bl_builder *b, const bl_argument *argument) {
  return argument->n_items == 1 ? bl_item_term(b, argument->items) : bl_fail(b);
}

bl_ref bl_nth(bl_builder *b, size_t place) {
  return place < b->op->n_arguments ? term_of(b, &b->op->arguments[place]) : bl_fail(b);
}

bl_ref bl_nth_as_result(bl_builder *b, size_t place) {
  bl_ref x = bl_nth(b, place);
  const bl_value *from = x ? bl_item_value(b->graph, b->op->arguments[place].items) : NULL;
  bl_dtype dtype = bl_result_value(b, 0)->dtype;
  return from && from->dtype == dtype ? x : bl_cast(b, x, dtype);
}

bl_ref bl_named(bl_builder *b, const char *name) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  return argument ? term_of(b, argument) : 0;
}

bl_ref bl_named_as(bl_builder *b, const char *name, double fallback, bl_dtype dtype) {
  bl_ref x = bl_named(b, name);
  if (x) return bl_cast(b, x, dtype);
  if (dtype == BL_U64) { /* -1 is all bits, and the infinities are its ends */
    int64_t bits = isinf(fallback) ? -(fallback > 0) : (int64_t)fallback;
    return bl_cast(b, bl_whole(b, bits), dtype);
  }
  if (bl_held_as(dtype) != BL_I64) return bl_cast(b, bl_real(b, fallback), dtype);
  return bl_whole(b, fallback <= -0x1p63  ? INT64_MIN
                     : fallback >= 0x1p63 ? INT64_MAX
                                          : (int64_t)fallback);
}

const bl_size *bl_item_size(bl_builder *b, const bl_item *item) {
  const bl_value *value = bl_item_value(b->graph, item);
  if (value && value->kind == BL_VALUE_SIZE) return value->shape[0];
  b->failed |= item->kind != BL_ITEM_INT;
  return bl_count(b, item->integer);
}

int64_t bl_int_at(bl_builder *b, const char *name, size_t i, int64_t fallback) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  if (!argument || argument->n_items == 0) return fallback;
  const bl_size *size = bl_item_size(b, &argument->items[i < argument->n_items ? i : 0]);
  b->failed |= size->op != BL_SIZE_NUMBER || size->value > INT32_MAX || size->value < INT32_MIN;
  return b->failed ? 0 : size->value;
}

double bl_double(bl_builder *b, const char *name, double fallback) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  if (!argument || argument->n_items != 1) return fallback;
  return argument->items[0].kind == BL_ITEM_FLOAT ? argument->items[0].real
                                                  : (double)bl_int(b, name, 0);
}

const char *bl_text(const bl_builder *b, const char *name, const char *fallback) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  return argument && argument->n_items == 1 && argument->items[0].kind == BL_ITEM_TEXT
             ? argument->items[0].text
             : fallback;
}

const bl_size *bl_size_named(bl_builder *b, const char *name, const bl_size *fallback) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  return argument && argument->n_items == 1 ? bl_item_size(b, argument->items) : fallback;
}

unsigned bl_dims_named(bl_builder *b, bl_ref x, const char *name) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  if (!argument || argument->n_items == 0 || bl_rank(b, x) == 0) return (1U << bl_rank(b, x)) - 1;
  unsigned dims = 0;
  for (size_t i = 0; i < argument->n_items; i++)
    dims |= 1U << bl_dim(b, x, bl_int_at(b, name, i, 0));
  return dims;
}

bl_ref *bl_tensor_list(bl_builder *b, const char *name, size_t *n) {
  const bl_argument *argument = bl_operation_argument(b->op, name);
  bl_dtype held = bl_held_as(bl_result_value(b, 0)->dtype);
  *n = argument ? argument->n_items : 0;
  b->failed |= *n == 0;
  bl_ref *terms = BL_NEW(b->program->arena, bl_ref, *n + 1);
  for (size_t i = 0; i < *n; i++) terms[i] = bl_cast(b, bl_item_term(b, &argument->items[i]), held);
  return terms;
}
