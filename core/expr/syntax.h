/* The syntax of expressions, which is Python's. */
#ifndef BEAMLET_EXPR_SYNTAX_H
#define BEAMLET_EXPR_SYNTAX_H

#include "beamlet/arena.h"
#include "beamlet/tensor.h"

enum { BL_EXPR_MAX_DEPTH = 64, BL_EXPR_MAX_TOKENS = 2000 };

typedef enum bl_token_kind {
  BL_TOKEN_END,
  BL_TOKEN_NUMBER,
  BL_TOKEN_NAME,
  BL_TOKEN_SYMBOL /* an operator, a bracket or a keyword */
} bl_token_kind;

/* A literal. Its dtype is bool, int64, float64, or uint64 for one that only that can hold. */
typedef struct bl_number {
  bl_dtype dtype;
  int64_t whole;
  double real;
} bl_number;

typedef struct bl_token {
  bl_token_kind kind;
  const char *text; /* without backticks */
  size_t at;        /* in bytes */
  bl_number number;
} bl_token;

typedef enum bl_syntax_kind {
  BL_SYNTAX_NUMBER,
  BL_SYNTAX_NAME,
  BL_SYNTAX_CALL /* also an operator, under its symbol; "[]" is x[i], and "[:]" is x[:, i] */
} bl_syntax_kind;

/* A chain of comparisons shares its operands, so this is no strict tree. */
typedef struct bl_syntax bl_syntax;
struct bl_syntax {
  bl_syntax_kind kind;
  const char *name;
  bl_number number;
  bl_syntax **arguments;
  size_t n_arguments;
  bl_syntax *per;
  size_t at;         /* of what a message should point at */
  size_t start, end; /* of its text */
  bool bracketed;
  struct bl_quantity *meaning; /* for the evaluator */
};

/* The last token is BL_TOKEN_END. On failure, `*at` is the place. */
BL_MUST_USE bl_status bl_tokenize(bl_arena *arena, const char *text, bl_token **tokens, size_t *at,
                                  bl_error *error);
BL_MUST_USE bl_status bl_parse_expression(bl_arena *arena, const char *text, bl_syntax **syntax,
                                          bl_error *error);
/* Puts a place in an expression before the message. */
void bl_point_at(const char *text, size_t at, bl_error *error);

#endif
