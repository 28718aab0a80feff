/* Matrix products and attention. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "lower/rules.h"

/* As torch.matmul, which takes vectors too. */
static bl_ref product(bl_builder *b, bl_ref x, bl_ref y) {
  bool row = bl_rank(b, x) == 1;
  bool column = bl_rank(b, y) == 1;
  bl_ref result = bl_matmul(b, bl_with_rank(b, x, 2), column ? bl_unsqueeze(b, y, 1) : y);
  if (row) result = bl_squeeze(b, result, -2);
  return column ? bl_squeeze(b, result, -1) : result;
}

static bl_ref matmul(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return product(b, bl_nth(b, 0), bl_nth(b, 1));
}

static bl_ref add_product(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref result = bl_map2(b, BL_MUL, product(b, bl_nth(b, 1), bl_nth(b, 2)),
                          bl_named_as(b, "alpha", 1, BL_F32));
  if (bl_double(b, "beta", 1) == 0) return result;
  return bl_map2(b, BL_ADD, result,
                 bl_map2(b, BL_MUL, bl_nth(b, 0), bl_named_as(b, "beta", 1, BL_F32)));
}

static bl_ref linear(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  bl_ref weights = bl_nth(b, 1);
  bl_ref bias = bl_named(b, "bias");
  if (bl_rank(b, weights) == 2 && bl_rank(b, bias) <= 1 && !bl_term_of(b, weights)->varies &&
      !bl_term_of(b, bias)->varies) {
    return bl_linear(b, x, weights, bias);
  }
  bl_ref result = product(b, x, bl_move(b, weights, 0, -1));
  return bias ? bl_map2(b, BL_ADD, result, bias) : result;
}

static bl_ref outer(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return bl_map2(b, BL_MUL, bl_unsqueeze(b, bl_nth(b, 0), 1), bl_nth(b, 1));
}

static bl_ref attention(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref query = bl_nth(b, 0);
  bl_ref key = bl_nth(b, 1);
  bl_ref mask = bl_named(b, "attn_mask");
  int64_t width = bl_fixed(bl_length(b, query, -1));
  double scale = bl_double(b, "scale", 1 / sqrt((double)width));
  if (width < 1 || bl_int(b, "enable_gqa", 0) || b->failed) return bl_fail(b);
  bl_ref scores = bl_matmul(b, query, bl_move(b, key, -2, -1));
  bool allows =
      mask &&
      bl_item_value(b->graph, bl_operation_argument(b->op, "attn_mask")->items)->dtype == BL_BOOL;
  if (bl_int(b, "is_causal", 0)) {
    bl_ref rows = bl_unsqueeze(b, bl_iota(b, bl_length(b, query, -2)), 1);
    mask = bl_cast(b, bl_map2(b, BL_LE, bl_iota(b, bl_length(b, key, -2)), rows), BL_F32);
    allows = true;
  }
  if (allows) mask = bl_map(b, BL_WHERE, mask, bl_real(b, 0), bl_real(b, -INFINITY));
  if (mask || scale <= 0) {
    scores = bl_map2(b, BL_MUL, scores, bl_real(b, scale));
    scale = 1;
  }
  if (mask) scores = bl_map2(b, BL_ADD, scores, mask);
  bl_primitive softmax = {.kernel = BL_SOFTMAX, .op = BL_SAFE_SOFTMAX, .number = (float)scale};
  return bl_matmul(b, bl_along(b, softmax, scores, -1, NULL), bl_nth(b, 2));
}

/* A tensor with a letter for each dimension. */
typedef struct lettered {
  bl_ref x;
  char letters[BL_MAX_RANK + 1];
} lettered;

/* The dimension has size 1. */
static void drop(bl_builder *b, lettered *t, int dim) {
  t->x = bl_squeeze(b, t->x, dim);
  memmove(t->letters + dim, t->letters + dim + 1, strlen(t->letters + dim));
}

/* Sums over the letters that are not among `wanted`, and gives one dimension for each of those, of
 * size 1 where the tensor lacks it. */
static bl_ref arrange(bl_builder *b, lettered t, const char *wanted) {
  for (int d = (int)strlen(t.letters); d-- > 0;) {
    if (strchr(wanted, t.letters[d])) continue;
    t.x = bl_reduce(b, BL_ADD, t.x, d);
    drop(b, &t, d);
  }
  uint8_t order[BL_MAX_RANK] = {0};
  for (int d = 0, n = 0; wanted[d]; d++) {
    const char *own = strchr(t.letters, wanted[d]);
    if (own) order[n++] = (uint8_t)(own - t.letters);
  }
  t.x = bl_permute(b, t.x, order);
  for (int d = 0; wanted[d]; d++) {
    if (!strchr(t.letters, wanted[d])) t.x = bl_unsqueeze(b, t.x, d);
  }
  return t.x;
}

static char last_only_in(const char *own, const char *other, const char *later, char otherwise) {
  for (const char *c = own + strlen(own); c-- > own;) {
    if (!strchr(other, *c) && strchr(later, *c)) return *c;
  }
  return otherwise;
}

/* One matrix product, whose loop has all letters but one of each side's own and the summed ones. */
static lettered contract(bl_builder *b, lettered left, lettered right, const char *later) {
  char m = last_only_in(left.letters, right.letters, later, '0');
  char n = last_only_in(right.letters, left.letters, later, '1');
  char loop[2 * BL_MAX_RANK + 1] = "";
  char summed[BL_MAX_RANK + 1] = "";
  bl_arena *arena = b->program->arena;
  for (const char *c = bl_arena_printf(arena, "%s%s", left.letters, right.letters); *c; c++) {
    char *list = strchr(later, *c)                                       ? loop
                 : strchr(left.letters, *c) && strchr(right.letters, *c) ? summed
                                                                         : NULL;
    if (list && *c != m && *c != n && !strchr(list, *c)) list[strlen(list)] = *c;
  }
  int n_loop = (int)strlen(loop);
  int n_summed = (int)strlen(summed);
  lettered result = {0};
  bl_ref sides[] = {arrange(b, left, bl_arena_printf(arena, "%s%c%s", loop, m, summed)),
                    arrange(b, right, bl_arena_printf(arena, "%s%c%s", loop, n, summed))};
  if (b->failed || n_loop + 2 > BL_MAX_RANK) return bl_fail(b), result;
  for (int i = 0; i < 2; i++) {
    bl_shape shape = bl_shape_of(b, sides[i]);
    const bl_size *k = bl_product(b, &shape, n_loop + 1, shape.rank);
    sides[i] = bl_regroup(b, sides[i], n_loop + 1, n_summed, &k, 1);
  }
  b->failed |= !bl_same_size(bl_length(b, sides[0], -1), bl_length(b, sides[1], -1));
  result.x = bl_matmul(b, sides[0], bl_move(b, sides[1], -2, -1));
  memcpy(result.letters, loop, (size_t)n_loop);
  result.letters[n_loop] = m;
  result.letters[n_loop + 1] = n;
  if (n == '1') drop(b, &result, n_loop + 1);
  if (m == '0') drop(b, &result, n_loop);
  return result;
}

static bool read_letters(const char **text, char *letters, int rank) {
  for (int n = 0; n < rank; n++, ++*text) {
    if (!isalpha((unsigned char)**text) || strchr(letters, **text)) return false;
    letters[n] = **text;
  }
  return strchr(",-", **text);
}

/* For equations with an explicit result, no dots and no letter twice in one tensor. */
static bl_ref einsum(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  size_t n = 0;
  const bl_ref *tensors = bl_tensor_list(b, "tensors", &n);
  char *text = bl_arena_printf(b->program->arena, "%s", bl_text(b, "equation", ""));
  for (char *space; (space = strchr(text, ' '));) memmove(space, space + 1, strlen(space));
  const char *at = text;
  const char *arrow = strstr(text, "->");
  lettered sum = {0};
  for (size_t i = 0; i < n && !b->failed; i++, at++) {
    lettered next = {.x = tensors[i]};
    if (!arrow || at > arrow || !read_letters(&at, next.letters, bl_rank(b, next.x)))
      return bl_fail(b);
    sum = i ? contract(b, sum, next, at) : next;
  }
  char wanted[BL_MAX_RANK + 1] = "";
  if (b->failed || at != arrow + 1) return bl_fail(b);
  at++;
  return read_letters(&at, wanted, bl_result_shape(b, 0).rank) ? arrange(b, sum, wanted)
                                                               : bl_fail(b);
}

const bl_rule bl_product_rules[] = {
    {" linear ", linear, 0, 0, NULL},
    {" matmul mm bmm mv dot ", matmul, 0, 0, NULL},
    {" addmm baddbmm addmv ", add_product, 0, 0, NULL},
    {" outer ", outer, 0, 0, NULL},
    {" scaled_dot_product_attention ", attention, 0, 0, NULL},
    {" einsum ", einsum, BL_MAY_PERMUTE, 0, NULL},
    {0},
};
