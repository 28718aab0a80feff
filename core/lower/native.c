/* Finding and applying the rule for an operation. */
#include <stdio.h>
#include <string.h>

#include "graph/operators.h"
#include "lower/lowering.h"

static const bl_rule *rule_named(const char *word) {
  const bl_rule *const tables[] = {bl_product_rules,   bl_pointwise_rules, bl_shape_rules,
                                   bl_layer_rules,     bl_reduction_rules, bl_making_rules,
                                   bl_index_rules,     bl_strided_rules,   bl_recurrent_rules,
                                   bl_resampling_rules};
  for (size_t t = 0; t < BL_COUNT(tables); t++) {
    for (const bl_rule *rule = tables[t]; rule->names; rule++) {
      if (strstr(rule->names, word)) return rule;
    }
  }
  return NULL;
}

static const bl_rule *find_rule(const bl_builder *b) {
  const bl_operation *op = b->op;
  const char *variant = bl_text(b, "rounding_mode", bl_text(b, "approximate", "none"));
  int length = (int)strnlen(op->op, 64);
  if (op->opaque || strchr(op->op, ' ') || bl_operation_argument(op, "out")) return NULL;
  if (bl_works_in_place(op) && op->op[0] != '_') length--;
  char word[160];
  snprintf(word, sizeof word, " %.*s:%.32s ", length, op->op, variant);
  if (strcmp(variant, "none") != 0) return rule_named(word);
  snprintf(word, sizeof word, " %.*s.%.32s ", length, op->op, op->overload);
  const bl_rule *rule = rule_named(word);
  snprintf(word, sizeof word, " %.*s ", length, op->op);
  return rule ? rule : rule_named(word);
}

static bool is_calculable(const bl_rule *rule, const bl_value *value) {
  bl_dtype held = bl_held_as(value->dtype);
  bool wide = (rule->flags & BL_WIDE) && (held == BL_F64 || held == BL_U64);
  return value->kind != BL_VALUE_OTHER &&
         (value->kind != BL_VALUE_TENSOR || held == BL_F32 || held == BL_I64 || wide);
}

static bool dtypes_suit(const bl_builder *b, const bl_rule *rule) {
  const bl_operation *op = b->op;
  for (size_t r = 0; r < op->n_results; r++) {
    if (!is_calculable(rule, &b->graph->values[op->results[r]])) return false;
  }
  for (const bl_argument *argument = op->arguments; argument < op->arguments + op->n_arguments;
       argument++) {
    for (size_t i = 0; i < argument->n_items; i++) {
      const bl_value *value = bl_item_value(b->graph, &argument->items[i]);
      /* A float64 scalar does not widen a float32 tensor. */
      bool scalar = value && value->rank == 0 && value->dtype == BL_F64 &&
                    b->graph->values[op->results[0]].dtype == BL_F32;
      if (value && !scalar && !is_calculable(rule, value)) return false;
    }
  }
  return true;
}

/* A rule that has missed a case usually shows it in the shape. */
static bool has_recorded_shape(bl_builder *b, bl_ref term, const bl_value *value) {
  bl_shape shape = bl_shape_of(b, term);
  bool same = term && shape.rank == value->rank;
  for (int d = 0; same && d < shape.rank; d++) {
    if (bl_same_size(shape.dims[d], value->shape[d])) continue;
    /* Only numbers can be compared for sure, since guards may make different sizes equal. */
    same = bl_fixed(shape.dims[d]) < 0 || bl_fixed(value->shape[d]) < 0;
  }
  return same;
}

/* Converts to the result's dtype, and gives it the graph's own, simpler, expressions for its sizes.
 */
static bl_ref settled(bl_builder *b, const bl_rule *rule, bl_ref term, size_t result) {
  const bl_value *value = bl_result_value(b, result);
  if (!has_recorded_shape(b, term, value)) return bl_fail(b);
  if (!(rule->flags & BL_MOVES_ONLY)) term = bl_cast(b, term, value->dtype);
  return bl_term_of(b, term)->dtype == bl_held_as(value->dtype)
             ? bl_reshape(b, term, bl_result_shape(b, result))
             : bl_fail(b);
}

const bl_rule *bl_apply_rule(bl_lowering *l) {
  bl_builder *b = &l->b;
  const bl_rule *rule = b->op->n_results ? find_rule(b) : NULL;
  if (!rule || (!(rule->flags & BL_MOVES_ONLY) && !dtypes_suit(b, rule))) return NULL;
  bl_ref only = rule->lower(b, rule);
  if (b->n_made == 0) bl_give(b, only);
  for (size_t r = 0; r < b->op->n_results; r++) {
    if (r < b->n_made) {
      b->made[r] = settled(b, rule, b->made[r], r);
    } else { /* such as a pool's indices, which the rule does not make */
      b->failed |= l->uses[b->op->results[r]] > 0;
      bl_give(b, 0);
    }
  }
  bool failed = b->failed;
  b->failed = false;
  if (failed) b->n_made = 0;
  return failed ? NULL : rule;
}
