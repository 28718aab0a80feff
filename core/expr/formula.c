#include "expr/formula.h"

#include <inttypes.h>

#include "beamlet/element.h"

bl_formula *bl_formula_new(bl_formulas *table, bl_formula formula) {
  int ids[BL_COUNT(formula.operands)];
  char key[192];
  for (size_t i = 0; i < BL_COUNT(ids); i++)
    ids[i] = formula.operands[i] ? formula.operands[i]->id : -1;
  snprintf(key, sizeof key, "%d %d %" PRId64 " %a %d %.32s %d %d %d", formula.kind,
           formula.type.dtype, formula.number.whole, formula.number.real, formula.column,
           formula.op ? formula.op : "", ids[0], ids[1], ids[2]);
  const json_t *known = json_object_get(table->known, key);
  if (known) return table->all[json_integer_value(known)];
  bl_formula *fresh = BL_NEW(table->arena, bl_formula, 1);
  *fresh = formula;
  fresh->id = (int)table->count;
  json_object_set_new(table->known, key, json_integer(fresh->id));
  return *BL_PUSH(table->arena, table->all, table->count) = fresh;
}

bl_formula *bl_formula_number(bl_formulas *table, bl_number number) {
  return bl_formula_new(table,
                        (bl_formula){BL_FORMULA_NUMBER, {.dtype = number.dtype}, .number = number});
}

bl_formula *bl_formula_apply(bl_formulas *table, const char *op, bl_dtype dtype, bl_formula *a,
                             bl_formula *b, bl_formula *c) {
  bl_formula formula = {BL_FORMULA_APPLY, .op = op, .operands = {a, b, c}};
  for (size_t i = 0; i < BL_COUNT(formula.operands); i++) {
    if (formula.operands[i] && formula.operands[i]->type.rank)
      formula.type = formula.operands[i]->type;
  }
  formula.type.dtype = dtype;
  return bl_formula_new(table, formula);
}

bl_formula *bl_formula_cast(bl_formulas *table, bl_formula *x, bl_dtype dtype) {
  if (x->type.dtype == dtype) return x;
  bool widens = dtype == BL_F32 || dtype == BL_F64 ||
                ((dtype == BL_I64 || dtype == BL_U64) && !bl_dtype_is_float(x->type.dtype));
  if (x->kind != BL_FORMULA_NUMBER || !widens) {
    return bl_formula_apply(table, "_to_copy", dtype, x, NULL, NULL);
  }
  double real = dtype == BL_F32 ? (float)x->number.real : x->number.real;
  return bl_formula_number(table, (bl_number){dtype, x->number.whole, real});
}

bl_formula *bl_formula_both(bl_formulas *table, bl_formula *a, bl_formula *b) {
  if (!a || !b || a == b) return a ? a : b;
  return bl_formula_apply(table, "logical_and", BL_BOOL, a, b, NULL);
}
