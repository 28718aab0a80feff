/* Beamlet's own handlers: rules that lower one ATen operator each. */
#ifndef BEAMLET_LOWER_RULES_H
#define BEAMLET_LOWER_RULES_H

#include "lower/build.h"

typedef struct bl_rule bl_rule;

enum {
  BL_MOVES_ONLY = 1,  /* it calculates nothing, so it takes any dtype */
  BL_VIEWS = 2,       /* its results share the first argument's memory */
  BL_MAY_VIEW = 4,    /* they do where the strides allow */
  BL_WIDE = 8,        /* it also calculates in float64 and uint64 */
  BL_MAY_PERMUTE = 16 /* its result is a view of its only tensor, if their ranks are equal */
};

struct bl_rule {
  /* Between spaces. "max.dim" is one overload, and "div:floor" has that text as an argument. */
  const char *names;
  /* Gives the only result, or returns 0 after bl_give for each. */
  bl_ref (*lower)(bl_builder *b, const bl_rule *rule);
  unsigned flags;
  int option;
  const char *formula;
};

/* Each ends with {0}. */
extern const bl_rule bl_pointwise_rules[], bl_shape_rules[], bl_making_rules[],
    bl_reduction_rules[], bl_index_rules[], bl_product_rules[], bl_layer_rules[],
    bl_strided_rules[], bl_recurrent_rules[], bl_resampling_rules[];

/* The new state of `owner`, after `term` is written to its view. */
bl_ref bl_written(bl_builder *b, bl_ref owner, bl_ref view, bl_ref term);
/* The same view of another owner. */
bl_ref bl_viewed_again(bl_builder *b, bl_ref view, bl_ref owner, bl_ref new_owner);

bl_ref bl_give(bl_builder *b, bl_ref result);
const bl_value *bl_result_value(bl_builder *b, size_t result);
bl_shape bl_result_shape(bl_builder *b, size_t result);

/* An item as a term: a tensor, or a scalar. */
bl_ref bl_item_term(bl_builder *b, const bl_item *item);
/* An item that is an integer, which may depend on sizes. */
const bl_size *bl_item_size(bl_builder *b, const bl_item *item);
/* An argument by its place, or by its name. By name, it is 0 if absent. */
bl_ref bl_nth(bl_builder *b, size_t place);
bl_ref bl_named(bl_builder *b, const char *name);
/* An argument by its place, converted to the first result's dtype. */
bl_ref bl_nth_as_result(bl_builder *b, size_t place);
/* An argument that is a number, as the graph's `dtype`. */
bl_ref bl_named_as(bl_builder *b, const char *name, double fallback, bl_dtype dtype);
/* Entry `i` of a list of fixed integers, where one entry stands for all. */
int64_t bl_int_at(bl_builder *b, const char *name, size_t i, int64_t fallback);
static inline int64_t bl_int(bl_builder *b, const char *name, int64_t fallback) {
  return bl_int_at(b, name, 0, fallback);
}
double bl_double(bl_builder *b, const char *name, double fallback);
const char *bl_text(const bl_builder *b, const char *name, const char *fallback);
/* An integer that may depend on sizes, or `fallback`. */
const bl_size *bl_size_named(bl_builder *b, const char *name, const bl_size *fallback);
/* The dimensions that an argument lists, as bits; all where it is absent or empty. */
unsigned bl_dims_named(bl_builder *b, bl_ref x, const char *name);
/* A list of tensors, in the dtype that holds the first result. */
bl_ref *bl_tensor_list(bl_builder *b, const char *name, size_t *n);

#endif
