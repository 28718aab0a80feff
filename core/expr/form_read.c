/* Reads how a tensor is spelt. */
#include <string.h>

#include "beamlet/form.h"
#include "config/keys.h"
#include "config/node.h"
#include "config/params.h"

enum { MOST_SLOTS = 1 << 20 };

typedef struct keys {
  const bl_node *features, *shape, *pad, *per;
  const char *dtype;
} keys;

const bl_param BL_FORM_PARAMS[] = {
    BL_PARAM(keys, features, NODE, "a column, or a list of them", .takes = "text|[text]"),
    BL_PARAM(keys, shape, NODE, "such as [Jet, features, C: 50]", .takes = "[text|{integer}]",
             .fallback = ""),
    BL_PARAM(keys, pad, NODE, "a number, or wrap", .takes = "wrap|text", .fallback = ""),
    BL_PARAM(keys, per, NODE, "the link from the padded rows to their parents", .takes = "text",
             .fallback = ""),
    BL_PARAM(keys, dtype, TEXT, "such as float32", .fallback = ""),
    {0},
};

static bool read_dim(const bl_node *item, size_t n_features, bl_form_dim *dim) {
  if (item->kind == BL_NODE_MAP && item->n_items == 1) {
    const bl_node *slots = item->items[0];
    *dim = (bl_form_dim){BL_DIM_SLOTS, slots->key, 0};
    return slots->text && bl_parse_int(slots->text, &dim->size) && dim->size > 0 &&
           dim->size <= MOST_SLOTS;
  }
  if (item->kind != BL_NODE_TEXT) return false;
  if (bl_parse_int(item->text, &dim->size)) return dim->size == 1;
  *dim = strcmp(item->text, "features") == 0
             ? (bl_form_dim){BL_DIM_FEATURES, NULL, (int64_t)n_features}
             : (bl_form_dim){BL_DIM_ROWS, item->text, -1};
  return !strchr(item->text, ':');
}

static bl_status read_shape(const bl_node *shape, bl_form *form, bl_error *error) {
  int counts[BL_DIM_SLOTS + 1] = {0};
  bool good = shape->kind == BL_NODE_LIST && shape->n_items <= BL_MAX_RANK - 2;
  for (; good && form->rank < (int)shape->n_items; form->rank++) {
    good = read_dim(shape->items[form->rank], form->n_features, &form->dims[form->rank]);
    counts[form->dims[form->rank].kind]++;
  }
  if (!good) {
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "'shape' is a list of up to %d of: 1, features, a collection, and a collection "
                   "with up to %d slots, as in `Jet: 10`",
                   BL_MAX_RANK - 2, MOST_SLOTS);
  }
  if (counts[BL_DIM_ROWS] > 1)
    return BL_FAIL(error, BL_ERR_CONFIG, "only one collection in 'shape' can go without slots");
  if (counts[BL_DIM_FEATURES] > 1 || (!counts[BL_DIM_FEATURES] && form->n_features > 1)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'shape' must have `features` once");
  }
  form->shaped = true;
  return BL_OK;
}

bl_status bl_form_read(bl_setup *setup, const bl_node *node, bl_form *form, bl_error *error) {
  keys *k = BL_NEW(bl_setup_arena(setup), keys, 1);
  k->features = node;
  bl_setup_at(setup, node);
  if (node->kind == BL_NODE_MAP)
    BL_TRY(bl_params_parse(BL_FORM_PARAMS, node, NULL, NULL, k, error));
  *form = (bl_form){
      .node = node, .listed = k->features->kind == BL_NODE_LIST, .pad = k->pad, .per = k->per};
  form->features = form->listed ? (const bl_node *const *)k->features->items : &k->features;
  form->n_features = form->listed ? k->features->n_items : 1;
  bool good = form->n_features > 0;
  for (size_t i = 0; i < form->n_features; i++) good &= form->features[i]->kind == BL_NODE_TEXT;
  if (!good) return BL_FAIL(error, BL_ERR_CONFIG, "a tensor takes a column, or a list of columns");
  if (k->dtype && !(form->dtype = bl_dtype_named(k->dtype))) {
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "unknown dtype '%s'; they are named as in float32 and uint8", k->dtype);
  }
  if (k->shape) bl_setup_at(setup, k->shape);
  if (k->shape) BL_TRY(read_shape(k->shape, form, error));
  bool padded = false;
  for (int d = 0; d < form->rank; d++) padded |= form->dims[d].kind == BL_DIM_SLOTS;
  if (padded || (!k->pad && !k->per)) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "'%s' needs a 'shape' with slots, as in [1, Jet: 10, features]",
                 k->pad ? "pad" : "per");
}
