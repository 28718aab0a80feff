/* Operators that read or write by index. Every index is checked. */
#include <math.h>
#include <string.h>

#include "lower/rules.h"

/* gather and scatter use only as much of a tensor as their index covers. */
static bl_ref cut_to(bl_builder *b, bl_ref x, bl_ref index, int except) {
  for (int d = 0; d < bl_rank(b, x); d++) {
    if (d != except) x = bl_slice(b, x, d, bl_count(b, 0), bl_length(b, index, d), 1);
  }
  return x;
}

static bl_ref gather(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_ref index = bl_named(b, rule->formula);
  if (!bl_operation_argument(b->op, "dim")) return bl_fail(b);
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  return bl_gather(b, rule->option ? x : cut_to(b, x, index, dim), dim, index, rule->option);
}

static bl_ref take(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_ref taken =
      bl_take(b, x, bl_dim(b, x, bl_int(b, "dim", 0)), bl_named(b, rule->formula), false);
  return bl_reshape(b, taken, bl_result_shape(b, 0));
}

static bl_ref scalar_like(bl_builder *b, bl_ref x, double value) {
  return bl_named_as(b, "", value, bl_term_of(b, x)->dtype);
}

static bl_ref scatter_by(bl_builder *b, const char *how, bl_ref x, int dim, bl_ref index,
                         bl_ref source) {
  static const struct {
    const char *names;
    bl_op op;
    double neutral;
  } WAYS[] = {{" set ", BL_SET, 0},
              {" add sum mean ", BL_ADD, 0},
              {" multiply prod ", BL_MUL, 1},
              {" amax ", BL_MAX, -INFINITY},
              {" amin ", BL_MIN, INFINITY}};
  size_t way = 0;
  const char *word = bl_arena_printf(b->program->arena, " %s ", how);
  while (way < BL_COUNT(WAYS) && !strstr(WAYS[way].names, word)) way++;
  if (way == BL_COUNT(WAYS)) return bl_fail(b);
  bool own = bl_int(b, "include_self", 1);
  bl_shape shape = bl_shape_of(b, source);
  if (!own)
    x = bl_scatter(b, BL_SET, x, dim, index,
                   bl_expand(b, scalar_like(b, x, WAYS[way].neutral), shape), false);
  bl_ref result = bl_scatter(b, WAYS[way].op, x, dim, index, source, false);
  if (strcmp(how, "mean") != 0) return result;
  bl_ref counts = bl_scatter(b, BL_ADD, bl_expand(b, scalar_like(b, x, own), bl_shape_of(b, x)),
                             dim, index, bl_expand(b, scalar_like(b, x, 1), shape), false);
  bl_op divide = bl_term_of(b, x)->dtype == BL_F32 ? BL_DIV : BL_FLOOR_DIV;
  result = bl_cast(b, result, bl_result_value(b, 0)->dtype); /* a narrow sum wraps first */
  return bl_map2(b, divide, result, bl_map2(b, BL_MAX, counts, scalar_like(b, x, 1)));
}

static bl_ref scatter(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_ref index = bl_named(b, "index");
  bl_ref source = bl_named(b, "src");
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  for (int d = 0; d < bl_rank(b, x); d++) {
    b->failed |= d != dim && !bl_same_size(bl_length(b, x, d), bl_length(b, index, d));
  }
  source = source ? cut_to(b, source, index, -1)
                  : bl_expand(b, bl_named_as(b, "value", 0, bl_term_of(b, x)->dtype),
                              bl_shape_of(b, index));
  return scatter_by(b, bl_text(b, "reduce", rule->formula), x, dim, index, source);
}

static bl_ref index_scatter(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  bl_ref index = bl_move(b, bl_with_rank(b, bl_named(b, "index"), bl_rank(b, x)), -1, dim);
  bl_ref source = bl_map2(b, BL_MUL, bl_named(b, "source"),
                          bl_named_as(b, "alpha", 1, bl_term_of(b, x)->dtype));
  return scatter_by(b, bl_text(b, "reduce", rule->formula), x, dim, index, source);
}

/* Python's x[i, :, j], as one index into one dimension. */
typedef struct indexed {
  bl_ref table; /* x, with the indexed dimensions merged at `dim` */
  bl_ref index;
  int dim;
  bl_shape moved;             /* x, with those dimensions moved together */
  uint8_t order[BL_MAX_RANK]; /* that moved them */
} indexed;

static indexed merge_indices(bl_builder *b, bl_ref x, const bl_argument *indices) {
  indexed result = {0};
  int rank = bl_rank(b, x);
  unsigned used = 0;
  int n_used = 0;
  b->failed |= !indices || indices->n_items > (size_t)rank;
  for (int d = 0; !b->failed && d < (int)indices->n_items; d++) {
    const bl_value *value = bl_item_value(b->graph, &indices->items[d]);
    if (!value) continue;
    b->failed |= value->dtype == BL_BOOL || value->dtype == BL_U8;
    const bl_size *length = bl_length(b, x, d);
    bl_ref own = bl_item_term(b, &indices->items[d]);
    if (n_used == 1)
      result.index =
          bl_take(b, bl_iota(b, bl_length(b, x, __builtin_ctz(used))), 0, result.index, true);
    if (n_used++) { /* looking each up checks it, and wraps it */
      own = bl_map2(b, BL_ADD, bl_map2(b, BL_MUL, result.index, bl_size_value(b, length)),
                    bl_take(b, bl_iota(b, length), 0, own, true));
    }
    result.index = own;
    used |= 1U << d;
  }
  if (b->failed || !used) return bl_fail(b), result;
  /* Indices that are not neighbours put their dimensions first. */
  bool neighbours = (used >> __builtin_ctz(used)) == (1U << n_used) - 1;
  result.dim = neighbours ? __builtin_ctz(used) : 0;
  for (int d = 0, first = 0, rest = n_used; d < rank; d++) {
    result.order[neighbours ? d : used >> d & 1 ? first++ : rest++] = (uint8_t)d;
  }
  x = bl_permute(b, x, result.order);
  result.moved = bl_shape_of(b, x);
  if (b->failed) return result;
  const bl_size *merged = bl_product(b, &result.moved, result.dim, result.dim + n_used);
  result.table = bl_regroup(b, x, result.dim, n_used, &merged, 1);
  return result;
}

static bl_ref index_get(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  indexed i = merge_indices(b, bl_nth(b, 0), bl_operation_argument(b->op, "indices"));
  return bl_take(b, i.table, i.dim, i.index, true);
}

/* x[:, mask] = one value. */
static bl_ref put_by_mask(bl_builder *b, bl_ref x, const bl_argument *indices, bl_ref value) {
  size_t last = indices->n_items - 1;
  bl_ref mask = bl_cast(b, bl_item_term(b, &indices->items[last]), bl_term_of(b, x)->dtype);
  for (size_t i = 0; i < last; i++) b->failed |= indices->items[i].kind != BL_ITEM_NONE;
  while (!b->failed && bl_rank(b, mask) + (int)last < bl_rank(b, x))
    mask = bl_unsqueeze(b, mask, -1);
  value = bl_reshape(b, value, (bl_shape){0});
  return bl_map(b, BL_WHERE, mask,
                bl_int(b, "accumulate", 0) ? bl_map2(b, BL_ADD, x, value) : value, x);
}

static bl_ref index_put(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  const bl_argument *indices = bl_operation_argument(b->op, "indices");
  bl_ref values = bl_cast(b, bl_named(b, "values"), bl_term_of(b, x)->dtype);
  bl_shape shape = bl_shape_of(b, values);
  const bl_value *last = indices && indices->n_items
                             ? bl_item_value(b->graph, &indices->items[indices->n_items - 1])
                             : NULL;
  if (last && last->dtype == BL_BOOL && bl_fixed(bl_product(b, &shape, 0, shape.rank)) == 1) {
    return put_by_mask(b, x, indices, values);
  }
  indexed i = merge_indices(b, x, indices);
  values = bl_expand(b, values, bl_shape_of(b, bl_take(b, i.table, i.dim, i.index, true)));
  bl_ref index = bl_flatten(b, i.index);
  const bl_size *count = bl_length(b, index, 0);
  values = bl_regroup(b, values, i.dim, bl_rank(b, i.index), &count, 1);
  index = bl_move(b, bl_with_rank(b, index, bl_rank(b, i.table)), -1, i.dim);
  bl_ref put = bl_scatter(b, bl_int(b, "accumulate", 0) ? BL_ADD : BL_SET, i.table, i.dim, index,
                          values, true);
  return bl_unpermute(b, bl_reshape(b, put, i.moved), i.order);
}

const bl_rule bl_index_rules[] = {
    {" gather ", gather, BL_MOVES_ONLY, false, "index"},
    {" take_along_dim ", gather, BL_MOVES_ONLY, true, "indices"},
    {" index_select ", take, BL_MOVES_ONLY, 0, "index"},
    {" embedding ", take, BL_MOVES_ONLY, 0, "indices"},
    {" index ", index_get, BL_MOVES_ONLY, 0, NULL},
    {" index_put ", index_put, 0, 0, NULL},
    {" scatter scatter_reduce ", scatter, 0, 0, "set"},
    {" scatter_add ", scatter, 0, 0, "add"},
    {" index_add ", index_scatter, 0, 0, "add"},
    {" index_copy index_reduce ", index_scatter, 0, 0, "set"},
    {0},
};
