/* Parts that put each parent's rows in a fixed number of slots, and take them out again. */
#ifndef BEAMLET_MODULES_PAD_H
#define BEAMLET_MODULES_PAD_H

#include "modules/reduce.h"

typedef struct bl_padding {
  bl_grouping grouping;
  int64_t slots;
  bool has_features; /* the array has a dimension for them; otherwise there is one */
  bool features_first;
  bool wrap;       /* empty slots repeat the rows */
  uint64_t filler; /* the bytes of what they hold otherwise */
} bl_padding;

/* The parents' array, for features of one type. */
BL_MUST_USE bl_status bl_padded_type(const bl_padding *padding, size_t n_features,
                                     const bl_type *feature, bl_type *padded, bl_error *error);
/* Rows without a parent are left out. A missing value in any other stops the job. */
BL_MUST_USE bl_status bl_pad_rows(bl_setup *setup, const bl_padding *padding,
                                  const bl_column *features, size_t n_features, bl_column *padded,
                                  bl_error *error);
/* Gives hidden columns, which are missing in rows without a parent. */
void bl_unpad_rows(bl_setup *setup, const bl_padding *padding, bl_column padded,
                   const bl_type *feature, const bl_node *const *names, size_t n_features,
                   bl_column *features);

#endif
