/* Sizes and guards. SymPy's srepr and a guard are both Python expressions, so one parser reads
 * both. What it cannot read is BL_SIZE_UNKNOWN. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "file/readers.h"

enum { MAX_TERMS = 256 };

typedef struct parser {
  bl_model *model;
  const char *at;
  bool flat;
  int terms; /* bounds the depth of the tree */
  bool failed;
} parser;

typedef struct binary {
  const char *text;
  int precedence;
  bl_size_op op;
  bool swapped;
} binary;

enum { NOT_PRECEDENCE = 3, COMPARISON = 4, SIGN_PRECEDENCE = 7 };

/* Longer spellings first. */
static const binary BINARIES[] = {
    {"or ", 1, BL_SIZE_OR, false},       {"and ", 2, BL_SIZE_AND, false},
    {"==", 4, BL_SIZE_EQ, false},        {"!=", 4, BL_SIZE_NE, false},
    {"<=", 4, BL_SIZE_LE, false},        {">=", 4, BL_SIZE_LE, true},
    {"<", 4, BL_SIZE_LT, false},         {">", 4, BL_SIZE_LT, true},
    {"+", 5, BL_SIZE_ADD, false},        {"-", 5, BL_SIZE_SUB, false},
    {"**", 8, BL_SIZE_POW, false},       {"*", 6, BL_SIZE_MUL, false},
    {"//", 6, BL_SIZE_FLOOR_DIV, false}, {"%", 6, BL_SIZE_MOD, false},
};

/* Each folds its arguments from the left. */
static const binary FUNCTIONS[] = {
    {"Add(", 0, BL_SIZE_ADD, false},
    {"Mul(", 0, BL_SIZE_MUL, false},
    {"Pow(", 0, BL_SIZE_POW, false},
    {"PowByNatural(", 0, BL_SIZE_POW, false},
    {"FloorDiv(", 0, BL_SIZE_FLOOR_DIV, false},
    {"CleanDiv(", 0, BL_SIZE_FLOOR_DIV, false},
    {"Mod(", 0, BL_SIZE_MOD, false},
    {"PythonMod(", 0, BL_SIZE_MOD, false},
    {"Min(", 0, BL_SIZE_MIN, false},
    {"min(", 0, BL_SIZE_MIN, false},
    {"Max(", 0, BL_SIZE_MAX, false},
    {"max(", 0, BL_SIZE_MAX, false},
    {"Equality(", 0, BL_SIZE_EQ, false},
    {"Unequality(", 0, BL_SIZE_NE, false},
    {"LessThan(", 0, BL_SIZE_LE, false},
    {"GreaterThan(", 0, BL_SIZE_LE, true},
    {"StrictLessThan(", 0, BL_SIZE_LT, false},
    {"StrictGreaterThan(", 0, BL_SIZE_LT, true},
    {"And(", 0, BL_SIZE_AND, false},
    {"Or(", 0, BL_SIZE_OR, false},
    {"Integer(", 0, BL_SIZE_ADD, false},
    {"(", 0, BL_SIZE_UNKNOWN, false},
};

int bl_symbol_named(bl_model *model, const char *name) {
  for (size_t i = 0; i < model->n_symbols; i++) {
    if (strcmp(model->symbols[i].name, name) == 0) return (int)i;
  }
  if (model->n_symbols == BL_MAX_SYMBOLS) return -1;
  *BL_PUSH(model->arena, model->symbols, model->n_symbols) = (bl_symbol){name, 0, INT64_MAX};
  return (int)model->n_symbols - 1;
}

/* PyTorch writes a least size of 2 where it takes 0 and 1 to be like the rest. */
void bl_symbol_bound(bl_symbol *symbol, int64_t least, int64_t most) {
  symbol->least = least > 2 ? least : 0;
  symbol->most = most;
}

static bool take(parser *p, const char *text) {
  p->at += strspn(p->at, " ");
  if (strncmp(p->at, text, strlen(text)) != 0) return false;
  p->at += strlen(text);
  return true;
}

static const bl_size *leaf(parser *p, bl_size_op op, int64_t value) {
  return bl_size_leaf(p->model->arena, op, value);
}

static const bl_size *fail(parser *p) {
  p->failed = true;
  return leaf(p, BL_SIZE_UNKNOWN, 0);
}

static const bl_size *apply(parser *p, const binary *how, const bl_size *a, const bl_size *b) {
  if (how->op == BL_SIZE_UNKNOWN) return fail(p);
  return bl_size_apply(p->model->arena, how->op, how->swapped ? b : a, how->swapped ? a : b);
}

/* The text up to one of `ends`. */
static const char *until(parser *p, const char *ends) {
  int length = (int)strcspn(p->at, ends);
  p->at += length;
  return bl_arena_printf(p->model->arena, "%.*s", length, p->at - length);
}

/* After "Symbol('". Those that start with s are the inputs' sizes; the others depend on data, and
 * have a value only once the graph runs. */
static const bl_size *parse_symbol(parser *p) {
  const char *name = until(p, "'");
  until(p, ")");
  int symbol = bl_symbol_named(p->model, name);
  return take(p, ")") && symbol >= 0 ? leaf(p, BL_SIZE_SYMBOL, symbol) : fail(p);
}

/* The export calls the items of *args "args_0" and so on, where a guard says args[0]. */
static bool same_path(const char *name, const char *path) {
  for (; *name && (*name == *path || (*name == '_' && *path == '.')); name++) path++;
  return *name == *path;
}

static const bl_value *input_at(const parser *p, const char *path) {
  const bl_model *model = p->model;
  for (size_t i = 0; i < model->n_inputs; i++) {
    const char *name =
        p->flat ? bl_arena_printf(model->arena, "args.%zu", i) : model->inputs[i].name;
    if (name && same_path(name, path)) return model->inputs[i].value;
  }
  /* One of **kwargs goes by its key alone. */
  return strchr(path, '.') && !p->flat ? input_at(p, strchr(path, '.') + 1) : NULL;
}

/* After "L": ['pair'][0].size()[1], or a field of a named tuple. */
static const bl_size *parse_input_size(parser *p) {
  const char *path = "";
  while (!take(p, ".size()[")) {
    const char *key = NULL;
    if (take(p, "['")) {
      key = until(p, "'");
      p->failed |= !take(p, "']");
    } else if (take(p, "[")) {
      key = until(p, "]");
      p->failed |= !take(p, "]");
    } else if (take(p, ".")) {
      key = until(p, ".[( ");
    }
    if (!key || p->failed || ++p->terms > MAX_TERMS) return fail(p);
    path = bl_arena_printf(p->model->arena, "%s%s%s", path, *path ? "." : "", key);
  }
  const bl_value *input = input_at(p, path);
  long dim = strtol(until(p, "]"), NULL, 10);
  return take(p, "]") && input && dim >= 0 && dim < input->rank ? input->shape[dim] : fail(p);
}

static const bl_size *parse(parser *p, int precedence);

static const bl_size *parse_term(parser *p) {
  if (p->failed || ++p->terms > MAX_TERMS) return fail(p);
  const bl_size *zero = leaf(p, BL_SIZE_NUMBER, 0);
  bl_arena *arena = p->model->arena;
  if (take(p, "not ")) return bl_size_apply(arena, BL_SIZE_EQ, parse(p, NOT_PRECEDENCE), zero);
  if (take(p, "-")) return bl_size_apply(arena, BL_SIZE_SUB, zero, parse(p, SIGN_PRECEDENCE));
  if (take(p, "True") || take(p, "true")) return leaf(p, BL_SIZE_NUMBER, 1);
  if (take(p, "False") || take(p, "false")) return zero;
  if (take(p, "Symbol('")) return parse_symbol(p);
  for (const binary *function = FUNCTIONS; function < FUNCTIONS + BL_COUNT(FUNCTIONS); function++) {
    if (!take(p, function->text)) continue;
    const bl_size *result = parse(p, 0);
    while (!p->failed && take(p, ",")) result = apply(p, function, result, parse(p, 0));
    return take(p, ")") ? result : fail(p);
  }
  if (take(p, "L")) return parse_input_size(p);
  if (!isdigit((unsigned char)*p->at)) return fail(p);
  errno = 0;
  int64_t number = strtoll(p->at, (char **)&p->at, 10);
  return errno ? fail(p) : leaf(p, BL_SIZE_NUMBER, number);
}

static const bl_size *parse(parser *p, int precedence) {
  const bl_size *left = parse_term(p);
  for (bool compared = false; !p->failed;) {
    const char *before = p->at;
    const binary *how = BINARIES;
    while (how < BINARIES + BL_COUNT(BINARIES) && !take(p, how->text)) how++;
    if (how == BINARIES + BL_COUNT(BINARIES) || how->precedence < precedence) {
      p->at = before;
      break;
    }
    if (compared && how->precedence == COMPARISON) return fail(p); /* a < b < c */
    compared = how->precedence == COMPARISON;
    left = apply(p, how, left, parse(p, how->precedence + (how->op != BL_SIZE_POW)));
  }
  return left;
}

static const bl_size *parse_all(parser *p) {
  const bl_size *size = parse(p, 0);
  return p->failed || p->at[strspn(p->at, " ")] ? fail(p) : size;
}

const bl_size *bl_parse_size(bl_model *model, const char *text) {
  return parse_all(&(parser){.model = model, .at = text});
}

/* The guard as a user would write it: x.size(0) for L['x'].size()[0]. */
static const char *readable(const bl_model *model, const char *text, bool flat) {
  const char *result = "";
  for (const char *start, *end;
       (start = strstr(text, "L[")) && (end = strstr(start, ".size()["));) {
    const char *name = bl_arena_printf(model->arena, "%.*s", (int)(end - start), start);
    size_t index = flat && strlen(name) > 10 ? strtoul(name + 10, NULL, 10) : SIZE_MAX;
    const char *quote = strstr(name, "']");
    if (index < model->n_inputs && model->inputs[index].name) {
      name = model->inputs[index].name;
    } else if (quote && quote > name + 3) {
      name = bl_arena_printf(model->arena, "%.*s%s", (int)(quote - name - 3), name + 3, quote + 2);
    }
    result =
        bl_arena_printf(model->arena, "%s%.*s%s.shape[", result, (int)(start - text), text, name);
    text = end + strlen(".size()[");
  }
  return bl_arena_printf(model->arena, "%s%s", result, text);
}

bl_status bl_read_guards(bl_model *model, const json_t *list, bool flat, bl_guard **guards,
                         size_t *n_guards, bl_error *error) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    const char *text = json_string_value(json_array_get(list, i));
    if (!text) return BL_MALFORMED(error, "list of guards");
    /* The others are about constants, which are fixed, and memory, which the layouts cover. */
    if (!strstr(text, ".size()") || strstr(text, ".stride()") || strstr(text, "._base")) continue;
    const bl_size *condition = parse_all(&(parser){.model = model, .at = text, .flat = flat});
    if (condition->op == BL_SIZE_UNKNOWN) {
      return BL_FAIL(error, BL_ERR_MODULE, "it has a condition that Beamlet cannot check: %s",
                     text);
    }
    bool same = condition->op == BL_SIZE_EQ && condition->left->op == BL_SIZE_SYMBOL &&
                condition->right->op == BL_SIZE_SYMBOL &&
                condition->left->value == condition->right->value;
    if (same) continue; /* the inputs' shapes say so already */
    *BL_PUSH(model->arena, *guards, *n_guards) = (bl_guard){condition, readable(model, text, flat)};
  }
  return BL_OK;
}
