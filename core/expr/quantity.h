/* What an expression means: formulas for its value and its presence, and whose rows it has.
 * Whatever crosses rows, such as an index or a sum, becomes a part of the plan, and the formula
 * then goes on from that part's column. */
#ifndef BEAMLET_EXPR_QUANTITY_H
#define BEAMLET_EXPR_QUANTITY_H

#include "expr/formula.h"

enum { BL_ANY_ROWS = -1 }; /* the collection of a constant */

typedef struct bl_quantity {
  bl_formula *value, *valid;
  int collection;
  int link;       /* as for a column */
  bool from_file; /* likewise */
  bool guards;    /* it tests with has(), so it can stand guard in `and` and `or` */
  const char *text;
} bl_quantity;

/* A call's arguments, once they are evaluated. */
typedef struct bl_arguments {
  const char *function;
  bl_quantity **items;
  size_t count;
  bl_quantity *per;
} bl_arguments;

typedef struct bl_evaluator {
  bl_setup *setup;
  bl_formulas formulas;
  const char *text;
  const char *about; /* the text of the innermost call, which names what it makes */
  const bl_syntax *blamed;
  const bl_arguments *bound; /* while a function's definition is evaluated */
  bl_error *error;
} bl_evaluator;

/* ---- quantity.c ---- */

bl_quantity bl_column_quantity(bl_evaluator *e, bl_column column);
bl_quantity bl_number_quantity(bl_evaluator *e, bl_dtype dtype, int64_t whole, double real);
/* Gives hidden columns for quantities of one collection. With `names`, all are new; without, a
 * quantity that is a column stays that. */
void bl_store(bl_evaluator *e, bl_quantity *const *quantities, size_t n, int collection,
              const char *const *names, bl_column *columns);
bl_column bl_store_one(bl_evaluator *e, bl_quantity *quantity);
/* Repeats an event's value over the rows of a collection. Other rows are refused. */
BL_MUST_USE bl_status bl_spread(bl_evaluator *e, bl_quantity *quantity, int collection);
/* Replaces the quantities by copies that all have the same rows, or are constant. */
BL_MUST_USE bl_status bl_align(bl_evaluator *e, bl_quantity **quantities, size_t n,
                               int *collection);
/* A uint64 that int64 cannot hold stops the job. */
BL_MUST_USE bl_status bl_convert(bl_evaluator *e, bl_quantity *quantity, bl_dtype dtype);

static inline bl_dtype bl_dtype_of(const bl_quantity *quantity) {
  return quantity->value->type.dtype;
}

static inline bool bl_is_literal(const bl_quantity *quantity) {
  return quantity->value->kind == BL_FORMULA_NUMBER && !quantity->valid;
}

/* ---- evaluate.c ---- */

/* The text must last as long as the evaluator. */
BL_MUST_USE bl_status bl_evaluate(bl_evaluator *e, const char *text, bl_quantity *result);
/* Evaluates text in which a, b, c... are the arguments, and reductions have their `per`. */
BL_MUST_USE bl_status bl_expand_definition(bl_evaluator *e, const char *definition,
                                           const bl_arguments *arguments, bl_quantity *result);

/* ---- Functions and operators ---- */

typedef struct bl_function bl_function;
struct bl_function {
  const char *name;
  size_t n_arguments; /* or BL_ANY_COUNT. Several rows may have one name. */
  bl_status (*evaluate)(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                        bl_quantity *result);
  const char *text; /* ATen's operator, or a definition */
  unsigned flags;
};

enum { BL_ANY_COUNT = 0 };
enum { BL_REDUCES = 1 << 15 }; /* the flag of one that takes `per` */

/* Each ends with {0}. */
extern const bl_function bl_row_functions[];    /* arithmetic.c */
extern const bl_function bl_across_functions[]; /* across.c */

BL_MUST_USE bl_status bl_by_definition(bl_evaluator *e, const bl_function *function,
                                       const bl_arguments *arguments, bl_quantity *result);

#endif
