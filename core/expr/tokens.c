#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "expr/syntax.h"

#define NO_BREAK_SPACE "\xc2\xa0" /* which comes with text from web pages */

/* Longer ones first. */
static const char *const SYMBOLS[] = {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+",
                                      "-",  "*",  "/",  "%",  "<",  ">",  "&",  "|",  "^",
                                      "~",  "(",  ")",  "[",  "]",  ",",  "=",  ":"};
static const char *const KEYWORDS[] = {"and", "or", "not", "if", "else", "in"};

static const struct {
  const char *text, *advice;
} FOREIGN[] = {{"&&", "write `and`"},
               {"||", "write `or`"},
               {"!", "write `not`"},
               {"?", "write where(condition, a, b)"},
               {".", "a column comes before its index, as in Jet.pt[0]"},
               {"\"", "an odd name goes in backticks, and there is no text"},
               {"'", "an odd name goes in backticks, and there is no text"}};

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool starts_name(const char *text) {
  int lower = *text | 0x20;
  return *text == '_' || *text == '`' || (lower >= 'a' && lower <= 'z') ||
         ((*text & 0x80) && !starts_with(text, NO_BREAK_SPACE));
}

static bool continues_name(const char *text) {
  return is_digit(*text) || starts_name(text);
}

static size_t space_length(const char *text) {
  size_t n = 0;
  while (n += strspn(text + n, " \t\r\n"), starts_with(text + n, NO_BREAK_SPACE))
    n += strlen(NO_BREAK_SPACE);
  return n;
}

static size_t number_length(const char *text) {
  bool hexadecimal = text[0] == '0' && (text[1] | 0x20) == 'x';
  size_t n = 0;
  while (continues_name(text + n) || text[n] == '.' ||
         ((text[n] == '+' || text[n] == '-') && !hexadecimal && (text[n - 1] | 0x20) == 'e')) {
    n++;
  }
  return n;
}

static bl_status read_number(bl_arena *arena, bl_token *token, bl_error *error) {
  char *plain = bl_arena_printf(arena, "%s", token->text);
  size_t n = 0;
  for (const char *c = token->text; *c; c++) {
    if (*c != '_') plain[n++] = *c;
  }
  plain[n] = '\0';
  int letter = plain[0] == '0' ? plain[1] | 0x20 : 0;
  int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  const char *digits = base == 10 ? plain : plain + 2;
  char *end = NULL;
  errno = 0;
  if (base == 10 && strpbrk(plain, ".eE")) {
    token->number = (bl_number){BL_F64, .real = strtod(plain, &end)};
    errno = isinf(token->number.real) ? ERANGE : 0;
  } else {
    uint64_t whole = strtoull(digits, &end, base);
    token->number = (bl_number){whole > INT64_MAX ? BL_U64 : BL_I64, (int64_t)whole, (double)whole};
  }
  if (*end || end == digits) return BL_FAIL(error, BL_ERR_CONFIG, "%s is no number", token->text);
  if (errno) return BL_FAIL(error, BL_ERR_CONFIG, "%s does not fit in 64 bits", token->text);
  return BL_OK;
}

/* Parts are joined by dots, and any part may be in backticks. */
static bl_status read_name(bl_arena *arena, const char *text, bl_token *token, size_t *length,
                           bl_error *error) {
  bool quoted = false;
  size_t n = 0;
  while (text[n] && (quoted || continues_name(text + n + (text[n] == '.')))) {
    quoted ^= text[n++] == '`';
  }
  if (quoted) return BL_FAIL(error, BL_ERR_CONFIG, "this name lacks its closing backtick");
  char *name = bl_arena_alloc(arena, n + 1, 1);
  for (size_t i = 0, kept = 0; i < n; i++) {
    if (text[i] != '`') name[kept++] = text[i];
  }
  *length = n;
  token->kind = BL_TOKEN_NAME;
  token->text = name;
  for (size_t i = 0; i < BL_COUNT(KEYWORDS); i++) {
    if (strlen(name) == n && strcmp(name, KEYWORDS[i]) == 0) token->kind = BL_TOKEN_SYMBOL;
  }
  return BL_OK;
}

static bl_status read_symbol(const char *text, bl_token *token, size_t *length, bl_error *error) {
  for (size_t i = 0; i < BL_COUNT(FOREIGN) && !starts_with(text, "!="); i++) {
    if (!starts_with(text, FOREIGN[i].text)) continue;
    return BL_FAIL(error, BL_ERR_CONFIG, "unexpected %s; %s", FOREIGN[i].text, FOREIGN[i].advice);
  }
  for (size_t i = 0; i < BL_COUNT(SYMBOLS); i++) {
    if (!starts_with(text, SYMBOLS[i])) continue;
    token->kind = BL_TOKEN_SYMBOL;
    token->text = SYMBOLS[i];
    *length = strlen(SYMBOLS[i]);
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "unexpected character");
}

bl_status bl_tokenize(bl_arena *arena, const char *text, bl_token **tokens, size_t *at,
                      bl_error *error) {
  size_t n_tokens = 0;
  *tokens = NULL;
  for (size_t place = 0, length = 0;; place += length) {
    place += space_length(text + place);
    const char *rest = text + place;
    bl_token *token = BL_PUSH(arena, *tokens, n_tokens);
    *token = (bl_token){.text = "", .at = *at = place};
    if (!*rest) return BL_OK;
    if (n_tokens > BL_EXPR_MAX_TOKENS) {
      return BL_FAIL(error, BL_ERR_CONFIG, "an expression may have %d names, numbers and signs",
                     BL_EXPR_MAX_TOKENS);
    }
    if (is_digit(rest[*rest == '.'])) {
      length = number_length(rest);
      token->kind = BL_TOKEN_NUMBER;
      token->text = bl_arena_printf(arena, "%.*s", (int)length, rest);
      BL_TRY(read_number(arena, token, error));
    } else {
      BL_TRY(starts_name(rest) ? read_name(arena, rest, token, &length, error)
                               : read_symbol(rest, token, &length, error));
    }
  }
}

static bool is_continuation(char c) {
  return (c & 0xc0) == 0x80;
}

/* Shows the text around the place on one line, with a mark. */
void bl_point_at(const char *text, size_t at, bl_error *error) {
  enum { CONTEXT = 48 };
  size_t first = at > CONTEXT ? at - CONTEXT : 0;
  size_t end = at + strnlen(text + at, CONTEXT);
  size_t character = 1;
  while (is_continuation(text[first]) && first < at) first++;
  while (is_continuation(text[end]) && end > at) end--;
  for (size_t i = 0; i < at; i++) character += !is_continuation(text[i]);
  bl_error_prefix(error, "at character %zu of `%s%.*s>>>%.*s%s`", character, first ? "..." : "",
                  (int)(at - first), text + first, (int)(end - at), text + at,
                  text[end] ? "..." : "");
  for (char *c = error->message; (c = strpbrk(c, "\r\n"));) *c = ' ';
}
