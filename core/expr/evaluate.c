/* Walks an expression, and finds its names and functions. */
#include <math.h>
#include <string.h>

#include "expr/quantity.h"
#include "modules/rows.h"

static const struct {
  const char *name;
  bl_number number;
} CONSTANTS[] = {{"True", {BL_BOOL, 1, 1}},  {"true", {BL_BOOL, 1, 1}},
                 {"False", {BL_BOOL, 0, 0}}, {"false", {BL_BOOL, 0, 0}},
                 {"pi", {BL_F64, 0, M_PI}},  {"inf", {BL_F64, 0, INFINITY}},
                 {"nan", {BL_F64, 0, NAN}},  {"None", {BL_BOOL, 0, 0}}};

static bl_status find_name(bl_evaluator *e, const char *name, bl_quantity **result) {
  const bl_schema *schema = &e->setup->plan->schema;
  if (e->bound && !name[1]) {
    *result = e->bound->items[name[0] - 'a'];
    return BL_OK;
  }
  bl_column column = e->bound ? BL_NO_COLUMN : bl_schema_find(schema, name);
  for (size_t i = 0; column == BL_NO_COLUMN && i < BL_COUNT(CONSTANTS); i++) {
    const bl_number *number = &CONSTANTS[i].number;
    if (strcmp(name, CONSTANTS[i].name) != 0) continue;
    **result = bl_number_quantity(e, number->dtype, number->whole, number->real);
    if (strcmp(name, "None") == 0) (*result)->valid = (*result)->value;
    return BL_OK;
  }
  if (column == BL_NO_COLUMN && bl_schema_find_collection(schema, name) >= 0) {
    return BL_FAIL(e->error, BL_ERR_CONFIG,
                   "%1$s is a collection; name a column of it, or count(%1$s)", name);
  }
  BL_TRY(bl_schema_require(schema, name, &column, e->error));
  **result = bl_column_quantity(e, column);
  return BL_OK;
}

static bl_status find_function(const bl_syntax *call, const bl_function **found, bl_error *error) {
  const bl_function *const tables[] = {bl_row_functions, bl_across_functions};
  const bl_function *named = NULL;
  bl_nearest nearest = {.wanted = call->name};
  for (size_t t = 0; t < BL_COUNT(tables); t++) {
    for (*found = tables[t]; (*found)->name; ++*found) {
      const bl_function *f = *found;
      if (strcmp(f->name, call->name) != 0) continue;
      if (call->per && !(f->flags & BL_REDUCES) && f->n_arguments == call->n_arguments) {
        return BL_FAIL(error, BL_ERR_CONFIG, "%s is no reduction, so it has no `per`", f->name);
      }
      if (f->n_arguments == BL_ANY_COUNT ? call->n_arguments > 0
                                         : f->n_arguments == call->n_arguments)
        return BL_OK;
      named = f;
    }
  }
  if (named && named->n_arguments == BL_ANY_COUNT) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s needs arguments", named->name);
  }
  if (named) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s takes %zu argument%s, not %zu", named->name,
                   named->n_arguments, named->n_arguments > 1 ? "s" : "", call->n_arguments);
  }
  for (size_t t = 0; t < BL_COUNT(tables); t++) {
    for (const bl_function *f = tables[t]; f->name; f++) {
      if (*f->name >= 'a' && *f->name <= 'z') bl_nearest_try(&nearest, f->name);
    }
  }
  bl_error_set(error, "unknown function '%s'", call->name);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

static bl_status walk(bl_evaluator *e, bl_syntax *syntax);

/* The argument of `count` names a collection, which stands for a true in each of its rows. */
static bl_status find_counted(bl_evaluator *e, bl_syntax *argument) {
  const bl_schema *schema = &e->setup->plan->schema;
  if (argument->kind != BL_SYNTAX_NAME || bl_schema_find(schema, argument->name) != BL_NO_COLUMN) {
    return BL_FAIL(
        e->error, BL_ERR_CONFIG,
        "count takes a collection, as in count(Jet); sum(Jet.pt > 30) counts rows that pass");
  }
  bl_quantity *rows = argument->meaning = BL_NEW(e->formulas.arena, bl_quantity, 1);
  *rows = bl_number_quantity(e, BL_BOOL, 1, 1);
  rows->text = argument->name;
  return bl_schema_require_collection(schema, argument->name, &rows->collection, e->error);
}

static bl_status call(bl_evaluator *e, const bl_syntax *syntax, bl_quantity *result) {
  const bl_function *function = NULL;
  BL_TRY(find_function(syntax, &function, e->error));
  if (!e->bound && strcmp(syntax->name, "count") == 0)
    BL_TRY(find_counted(e, syntax->arguments[0]));
  bl_arguments arguments = {e->bound ? e->bound->function : syntax->name,
                            BL_NEW(e->formulas.arena, bl_quantity *, syntax->n_arguments),
                            syntax->n_arguments, e->bound ? e->bound->per : NULL};
  for (size_t i = 0; i < syntax->n_arguments; i++) {
    BL_TRY(walk(e, syntax->arguments[i]));
    arguments.items[i] = syntax->arguments[i]->meaning;
  }
  if (syntax->per) {
    BL_TRY(walk(e, syntax->per));
    arguments.per = syntax->per->meaning;
  }
  return function->evaluate(e, function, &arguments, result);
}

static const char *text_of(const bl_evaluator *e, const bl_syntax *syntax) {
  enum { LONGEST = 120 };
  size_t end = syntax->end;
  while (end > syntax->start && strchr(" \t\r\n", e->text[end - 1])) end--;
  if (end - syntax->start > LONGEST) return "a long expression";
  char *text = bl_arena_printf(e->formulas.arena, "%.*s", (int)(end - syntax->start),
                               e->text + syntax->start);
  for (char *c = text; (c = strpbrk(c, "\r\n"));) *c = ' ';
  return text;
}

static bl_status walk(bl_evaluator *e, bl_syntax *syntax) {
  if (syntax->meaning) return BL_OK;
  bl_quantity *own = syntax->meaning = BL_NEW(e->formulas.arena, bl_quantity, 1);
  const bl_number *number = &syntax->number;
  const char *outer = e->about;
  bl_status status = BL_OK;
  if (!e->bound) e->about = text_of(e, syntax);
  switch (syntax->kind) {
  case BL_SYNTAX_NUMBER:
    *own = bl_number_quantity(e, number->dtype, number->whole, number->real);
    break;
  case BL_SYNTAX_NAME: status = find_name(e, syntax->name, &syntax->meaning); break;
  default: status = call(e, syntax, own);
  }
  own->text = e->about;
  e->about = outer;
  if (status != BL_OK && !e->blamed && !e->bound) e->blamed = syntax;
  return status;
}

bl_status bl_evaluate(bl_evaluator *e, const char *text, bl_quantity *result) {
  bl_syntax *syntax = NULL;
  e->text = text;
  e->blamed = NULL;
  if (bl_schema_find(&e->setup->plan->schema, text) != BL_NO_COLUMN) {
    return find_name(e, text, &result); /* however odd its name is */
  }
  BL_TRY(bl_parse_expression(e->formulas.arena, text, &syntax, e->error));
  bl_status status = walk(e, syntax);
  *result = *syntax->meaning;
  if (status != BL_OK && syntax->kind != BL_SYNTAX_NAME) bl_point_at(text, e->blamed->at, e->error);
  return status;
}

bl_status bl_expand_definition(bl_evaluator *e, const char *definition,
                               const bl_arguments *arguments, bl_quantity *result) {
  const bl_arguments *outer = e->bound;
  bl_syntax *syntax = NULL;
  BL_TRY(bl_parse_expression(e->formulas.arena, definition, &syntax, e->error));
  e->bound = arguments;
  bl_status status = walk(e, syntax);
  e->bound = outer;
  *result = *syntax->meaning;
  return status;
}

bl_status bl_by_definition(bl_evaluator *e, const bl_function *function,
                           const bl_arguments *arguments, bl_quantity *result) {
  return bl_expand_definition(e, function->text, arguments, result);
}
