/* Stable sorting of some rows of a column. */
#ifndef BEAMLET_MODULES_SORT_H
#define BEAMLET_MODULES_SORT_H

#include "beamlet/element.h"

/* An integer in the order of the values, with both zeros equal and NaN greatest. For a dtype of up
 * to four bytes, its high half says all. */
BL_INLINE int64_t bl_sort_key(const void *data, bl_dtype dtype, int64_t row) {
  if (dtype == BL_F64) {
    double value = ((const double *)data)[row] + 0.0;
    int64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? INT64_MAX : bits ^ ((bits >> 63) & INT64_MAX);
  }
  if (bl_dtype_is_float(dtype)) {
    float value =
        (dtype == BL_F32 ? ((const float *)data)[row] : bl_load_float(data, dtype, row)) + 0.0F;
    int32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? INT64_MAX : (int64_t)(bits ^ ((bits >> 31) & INT32_MAX)) * (1LL << 32);
  }
  int64_t whole = bl_load_int(data, dtype, row);
  if (dtype == BL_I64 || dtype == BL_U64) return dtype == BL_U64 ? whole ^ INT64_MIN : whole;
  return (dtype == BL_U32 ? whole + INT32_MIN : whole) * (1LL << 32);
}

typedef struct bl_keyed {
  int64_t key;
  int64_t row;
} bl_keyed;

/* Sorts each group of rows by its values, rising, with NaN and then missing values last. Group g is
 * rows[starts[g]] to rows[starts[g + 1]]. `room` is for twice the rows. */
void bl_sort_groups(const bl_tensor *values, const uint8_t *valid, const int64_t *starts,
                    int64_t n_groups, int64_t *rows, bl_keyed *room);

#endif
