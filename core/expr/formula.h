/* Formulas: arithmetic on the same row of some columns, with every dtype settled. */
#ifndef BEAMLET_EXPR_FORMULA_H
#define BEAMLET_EXPR_FORMULA_H

#include "beamlet/graph.h"
#include "expr/syntax.h"
#include "plan/setup.h"

typedef enum bl_formula_kind {
  BL_FORMULA_NUMBER,
  BL_FORMULA_COLUMN,
  BL_FORMULA_PRESENT, /* whether the column's value is not missing */
  BL_FORMULA_ELEMENT, /* entry `number` of the first dimension of an array */
  BL_FORMULA_APPLY
} bl_formula_kind;

typedef struct bl_formula bl_formula;
struct bl_formula {
  bl_formula_kind kind;
  bl_type type;
  bl_number number;
  bl_column column;
  const char *op; /* ATen's name */
  bl_formula *operands[3];
  int id; /* counts the formulas of a table */
};

/* Makes each formula once, so that equal ones are calculated once. */
typedef struct bl_formulas {
  bl_arena *arena;
  json_t *known;
  bl_formula **all;
  size_t count;
} bl_formulas;

/* The numbers in one row. */
static inline int64_t bl_width_of(const bl_type *type) {
  return (int64_t)(bl_type_size(type) / bl_dtype_size(type->dtype));
}

bl_formula *bl_formula_new(bl_formulas *table, bl_formula formula);
bl_formula *bl_formula_number(bl_formulas *table, bl_number number);
/* The result has the shape of any operand that is an array. */
bl_formula *bl_formula_apply(bl_formulas *table, const char *op, bl_dtype dtype, bl_formula *a,
                             bl_formula *b, bl_formula *c);
bl_formula *bl_formula_cast(bl_formulas *table, bl_formula *x, bl_dtype dtype);
/* NULL stands for true, here and wherever a formula says where a value is present. */
bl_formula *bl_formula_both(bl_formulas *table, bl_formula *a, bl_formula *b);

/* ---- lower.c ---- */

/* A column that formulas give. It is missing where `valid` is false. */
typedef struct bl_target {
  bl_formula *value, *valid;
  bl_column column;
  /* Set by bl_lower_formulas: it is missing where any of these is, and where the graph says so. */
  bl_column *follows;
  size_t n_follows;
  bool has_flags;
} bl_target;

/* A row-wise graph. Each target has an output, and then another if it `has_flags`. */
typedef struct bl_lowered {
  bl_graph graph;
  const bl_formula **leaves; /* by input; NULL for one that only gives the number of rows */
  int rank;                  /* 2 with arrays, which are flat; a number is then [rows, 1] */
} bl_lowered;

/* `lowered` has its rank, and is otherwise zero. */
void bl_lower_formulas(bl_arena *arena, size_t n_formulas, bl_target *targets, size_t n_targets,
                       bl_lowered *lowered);

/* ---- calculate.c ---- */

/* Adds a part that fills hidden columns with these names. */
void bl_add_calculation(bl_setup *setup, const bl_formulas *table, int collection,
                        const bl_target *targets, const char *const *names, size_t n,
                        bl_column *columns);

#endif
