/* Precedence climbing, over Python's table. */
#include <string.h>

#include "expr/syntax.h"

enum {
  CONDITIONAL,
  OR,
  AND,
  NOT,
  COMPARE,
  BIT_OR,
  BIT_XOR,
  BIT_AND,
  SHIFT,
  SUM,
  PRODUCT,
  SIGN,
  POWER
};

static const struct {
  const char *symbol;
  int level;
} INFIX[] = {{"if", CONDITIONAL}, {"or", OR},      {"and", AND},     {"<", COMPARE},
             {"<=", COMPARE},     {">", COMPARE},  {">=", COMPARE},  {"==", COMPARE},
             {"!=", COMPARE},     {"in", COMPARE}, {"not", COMPARE}, {"|", BIT_OR},
             {"^", BIT_XOR},      {"&", BIT_AND},  {"<<", SHIFT},    {">>", SHIFT},
             {"+", SUM},          {"-", SUM},      {"*", PRODUCT},   {"/", PRODUCT},
             {"//", PRODUCT},     {"%", PRODUCT},  {"**", POWER}};

typedef struct parser {
  bl_arena *arena;
  const bl_token *next; /* also the place of a failure */
  int depth;
  bl_error *error;
} parser;

static bool sees(const parser *p, const char *symbol) {
  return p->next->kind == BL_TOKEN_SYMBOL && strcmp(p->next->text, symbol) == 0;
}

static bool takes(parser *p, const char *symbol) {
  bool found = sees(p, symbol);
  p->next += found;
  return found;
}

static bl_status unexpected(const parser *p, const char *wanted) {
  if (sees(p, "=")) return BL_FAIL(p->error, BL_ERR_CONFIG, "unexpected =; equality is ==");
  return BL_FAIL(p->error, BL_ERR_CONFIG, "expected %s, but found %s", wanted,
                 p->next->kind == BL_TOKEN_END ? "the end" : p->next->text);
}

static bl_status expect(parser *p, const char *symbol) {
  return takes(p, symbol) ? BL_OK : unexpected(p, symbol);
}

static int level_of_next(const parser *p) {
  for (size_t i = 0; i < BL_COUNT(INFIX); i++) {
    if (sees(p, INFIX[i].symbol)) return INFIX[i].level;
  }
  return -1;
}

static void add_argument(const parser *p, bl_syntax *call, bl_syntax *argument) {
  *BL_PUSH(p->arena, call->arguments, call->n_arguments) = argument;
  if (argument->start < call->start) call->start = argument->start;
}

/* Its text reaches to the next token. */
static bl_syntax *node(const parser *p, bl_syntax_kind kind, const char *name, size_t at) {
  bl_syntax *syntax = BL_NEW(p->arena, bl_syntax, 1);
  *syntax = (bl_syntax){.kind = kind, .name = name, .at = at, .start = at, .end = p->next->at};
  return syntax;
}

static bl_syntax *apply(const parser *p, const char *name, size_t at, bl_syntax *a, bl_syntax *b) {
  bl_syntax *call = node(p, BL_SYNTAX_CALL, name, at);
  add_argument(p, call, a);
  if (b) add_argument(p, call, b);
  return call;
}

static bl_status parse(parser *p, int least, bl_syntax **result);

static bl_status parse_arguments(parser *p, const char *closing, bl_syntax *call) {
  while (!takes(p, closing)) {
    bool named = p->next->kind == BL_TOKEN_NAME && p->next[1].kind == BL_TOKEN_SYMBOL &&
                 strcmp(p->next[1].text, "=") == 0 && strcmp(p->next->text, "per") == 0 &&
                 !call->per;
    bl_syntax *argument = NULL;
    p->next += named ? 2 : 0;
    BL_TRY(parse(p, CONDITIONAL, named ? &call->per : &argument));
    if (argument) add_argument(p, call, argument);
    if (!sees(p, closing) && !takes(p, ",")) return unexpected(p, closing);
  }
  call->end = p->next->at;
  return BL_OK;
}

static bl_status parse_atom(parser *p, bl_syntax **result) {
  const bl_token *token = p->next;
  if (takes(p, "(")) {
    BL_TRY(parse(p, CONDITIONAL, result));
    BL_TRY(expect(p, ")"));
    (*result)->bracketed = true;
    (*result)->start = token->at;
    (*result)->end = p->next->at;
    return BL_OK;
  }
  if (token->kind != BL_TOKEN_NAME && token->kind != BL_TOKEN_NUMBER)
    return unexpected(p, "a value");
  p->next++;
  *result = node(p, token->kind == BL_TOKEN_NAME ? BL_SYNTAX_NAME : BL_SYNTAX_NUMBER, token->text,
                 token->at);
  (*result)->number = token->number;
  if (token->kind == BL_TOKEN_NUMBER || !takes(p, "(")) return BL_OK;
  (*result)->kind = BL_SYNTAX_CALL;
  return parse_arguments(p, ")", *result);
}

static bl_status parse_indexed(parser *p, bl_syntax **result) {
  BL_TRY(parse_atom(p, result));
  for (size_t at = p->next->at; takes(p, "["); at = p->next->at) {
    bl_syntax *index = NULL;
    bool element = takes(p, ":");
    if (!element || takes(p, ",")) BL_TRY(parse(p, CONDITIONAL, &index));
    if (!index || sees(p, ":")) {
      return BL_FAIL(p->error, BL_ERR_CONFIG, "there are no slices; a select has `limit`");
    }
    *result = apply(p, element ? "[:]" : "[]", at, *result, index);
    while (element && takes(p, ",")) {
      BL_TRY(parse(p, CONDITIONAL, &index));
      *result = apply(p, "[:]", at, *result, index);
    }
    BL_TRY(expect(p, "]"));
    (*result)->end = p->next->at;
  }
  return BL_OK;
}

static bl_status parse_prefixed(parser *p, int least, bl_syntax **result) {
  const bl_token *token = p->next;
  bool negates = least <= NOT && takes(p, "not");
  if (!negates && !takes(p, "-") && !takes(p, "+") && !takes(p, "~"))
    return parse_indexed(p, result);
  BL_TRY(parse(p, negates ? NOT : SIGN, result));
  bl_syntax *operand = *result;
  bl_number *number = &operand->number;
  if (*token->text == '-' && operand->kind == BL_SYNTAX_NUMBER &&
      (number->dtype == BL_U64) == (number->whole == INT64_MIN)) {
    *number = (bl_number){number->dtype == BL_F64 ? BL_F64 : BL_I64,
                          (int64_t)(0 - (uint64_t)number->whole), -number->real};
    operand->start = operand->at = token->at;
  } else if (*token->text != '+') {
    *result = apply(p, *token->text == '-' ? "negative" : token->text, token->at, operand, NULL);
  }
  return BL_OK;
}

/* `x in (a, b)` is `x == a or x == b`. */
static bl_status parse_membership(parser *p, size_t at, bl_syntax *left, bl_syntax **result) {
  bl_syntax list = {0};
  const char *closing = sees(p, "[") ? "]" : ")";
  if (!takes(p, "[")) BL_TRY(expect(p, "("));
  BL_TRY(parse_arguments(p, closing, &list));
  if (list.n_arguments == 0 || list.per)
    return BL_FAIL(p->error, BL_ERR_CONFIG, "`in` takes a list of values");
  for (size_t i = 0; i < list.n_arguments; i++) {
    bl_syntax *equal = apply(p, "==", at, left, list.arguments[i]);
    *result = i ? apply(p, "|", at, *result, equal) : equal;
  }
  return BL_OK;
}

static bool is_bare_bitwise(const bl_syntax *syntax) {
  return syntax->kind == BL_SYNTAX_CALL && !syntax->bracketed &&
         (strcmp(syntax->name, "&") == 0 || strcmp(syntax->name, "|") == 0);
}

/* `a < b < c` is `a < b and b < c`. */
static bl_status parse_comparisons(parser *p, bl_syntax **result) {
  bl_syntax *left = *result;
  for (bool first = true; level_of_next(p) == COMPARE; first = false) {
    const bl_token *token = p->next;
    bl_syntax *test = NULL;
    if (!first && is_bare_bitwise(left)) {
      return BL_FAIL(p->error, BL_ERR_CONFIG,
                     "%s binds more tightly than a comparison; write `%s`, or use brackets",
                     left->name, *left->name == '&' ? "and" : "or");
    }
    bool negated = takes(p, "not");
    if (negated || sees(p, "in")) {
      BL_TRY(expect(p, "in"));
      BL_TRY(parse_membership(p, token->at, left, &test));
      if (negated) test = apply(p, "not", token->at, test, NULL);
      if (level_of_next(p) == COMPARE) return unexpected(p, "`and` or `or`");
    } else {
      bl_syntax *right = NULL;
      p->next++;
      BL_TRY(parse(p, COMPARE + 1, &right));
      test = apply(p, token->text, token->at, left, right);
      left = right;
    }
    *result = first ? test : apply(p, "and", token->at, *result, test);
  }
  return BL_OK;
}

static bl_status parse_infix(parser *p, int level, bl_syntax **result) {
  if (level == COMPARE) return parse_comparisons(p, result);
  const bl_token *token = p->next++;
  bl_syntax *right = NULL;
  BL_TRY(parse(p, level == POWER ? SIGN : level + 1, &right));
  if (level != CONDITIONAL) {
    *result = apply(p, token->text, token->at, *result, right);
    return BL_OK;
  }
  bl_syntax *otherwise = NULL;
  BL_TRY(expect(p, "else"));
  BL_TRY(parse(p, CONDITIONAL, &otherwise));
  *result = apply(p, "where", token->at, right, *result);
  add_argument(p, *result, otherwise);
  return BL_OK;
}

/* Reads an expression whose operators bind at least as tightly as `least`. */
static bl_status parse(parser *p, int least, bl_syntax **result) {
  if (++p->depth > BL_EXPR_MAX_DEPTH) {
    return BL_FAIL(p->error, BL_ERR_CONFIG, "an expression may nest %d deep", BL_EXPR_MAX_DEPTH);
  }
  BL_TRY(parse_prefixed(p, least, result));
  for (int level; (level = level_of_next(p)) >= least;) BL_TRY(parse_infix(p, level, result));
  p->depth--;
  return BL_OK;
}

bl_status bl_parse_expression(bl_arena *arena, const char *text, bl_syntax **syntax,
                              bl_error *error) {
  bl_token *tokens = NULL;
  size_t at = 0;
  bl_status status = bl_tokenize(arena, text, &tokens, &at, error);
  if (status == BL_OK) {
    parser p = {arena, tokens, 0, error};
    status = parse(&p, CONDITIONAL, syntax);
    if (status == BL_OK && p.next->kind != BL_TOKEN_END) status = unexpected(&p, "an operator");
    at = p.next->at;
  }
  if (status != BL_OK) bl_point_at(text, at, error);
  return status;
}
