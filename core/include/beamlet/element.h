/* What a kernel does to one element. The same code compiles for the host and for a GPU. */
#ifndef BEAMLET_ELEMENT_H
#define BEAMLET_ELEMENT_H

#include <string.h>

#include "beamlet/portable.h"
#include "beamlet/tensor.h"

#ifdef BL_GPU_COMPILER
typedef __half bl_half;
#else
typedef _Float16 bl_half;
#endif

#define BL_SIGNED_TYPES(X) X(BL_I8, int8_t) X(BL_I16, int16_t) X(BL_I32, int32_t) X(BL_I64, int64_t)
#define BL_UNSIGNED_TYPES(X) \
  X(BL_U8, uint8_t) X(BL_U16, uint16_t) X(BL_U32, uint32_t) X(BL_U64, uint64_t)

BL_INLINE bool bl_dtype_is_float(bl_dtype dtype) {
  return dtype >= BL_F16;
}

/* For bool and the integers. A uint64 above INT64_MAX comes out negative. */
BL_INLINE int64_t bl_load_int(const void *data, bl_dtype dtype, int64_t i) {
  switch (dtype) {
#define BL_CASE(name, type) \
  case name: return (int64_t)((const type *)data)[i];
    BL_SIGNED_TYPES(BL_CASE)
    BL_UNSIGNED_TYPES(BL_CASE)
#undef BL_CASE
  default: return ((const uint8_t *)data)[i];
  }
}

BL_INLINE double bl_load_double(const void *data, bl_dtype dtype, int64_t i) {
  switch (dtype) {
  case BL_F64: return ((const double *)data)[i];
  case BL_F32: return ((const float *)data)[i];
  case BL_F16: return (float)((const bl_half *)data)[i];
  case BL_BF16: {
    uint32_t bits = (uint32_t)((const uint16_t *)data)[i] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  case BL_U64: return (double)((const uint64_t *)data)[i];
  default: return (double)bl_load_int(data, dtype, i);
  }
}

/* A 64-bit integer that went through double would be rounded twice. */
BL_INLINE float bl_load_float(const void *data, bl_dtype dtype, int64_t i) {
  if (dtype == BL_I64) return (float)((const int64_t *)data)[i];
  if (dtype == BL_U64) return (float)((const uint64_t *)data)[i];
  return (float)bl_load_double(data, dtype, i);
}

/* A float is cut towards zero. One that int64 cannot hold gives its least value. */
BL_INLINE int64_t bl_load_whole(const void *data, bl_dtype dtype, int64_t i) {
  if (!bl_dtype_is_float(dtype)) return bl_load_int(data, dtype, i);
  double value = bl_load_double(data, dtype, i);
  return value > -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* Rounds to nearest, ties to even. */
BL_INLINE uint16_t bl_bfloat16_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fc0;
  return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

/* to[i] = from[j], as Tensor.to() converts. */
BL_INLINE void bl_convert_value(void *to, bl_dtype to_dtype, int64_t i, const void *from,
                                bl_dtype from_dtype, int64_t j) {
  switch (to_dtype) {
  case BL_F64: ((double *)to)[i] = bl_load_double(from, from_dtype, j); break;
  case BL_F32: ((float *)to)[i] = bl_load_float(from, from_dtype, j); break;
  case BL_F16: ((bl_half *)to)[i] = (bl_half)bl_load_float(from, from_dtype, j); break;
  case BL_BF16: ((uint16_t *)to)[i] = bl_bfloat16_bits(bl_load_float(from, from_dtype, j)); break;
#define BL_CASE(name, type) \
  case name: ((type *)to)[i] = (type)bl_load_whole(from, from_dtype, j); break;
    BL_SIGNED_TYPES(BL_CASE)
    BL_UNSIGNED_TYPES(BL_CASE)
#undef BL_CASE
  default: ((uint8_t *)to)[i] = bl_load_double(from, from_dtype, j) != 0;
  }
}

/* Converts element `n` of a tensor, counting with the first dimension fastest, which is the order
 * in which columns lie. */
BL_INLINE void bl_convert_element(const bl_tensor *to, const bl_tensor *from, int64_t n) {
  int64_t i = 0;
  int64_t j = 0;
  for (int d = 0; d < to->rank; d++) {
    int64_t index = n % to->shape[d];
    n /= to->shape[d];
    i += index * to->strides[d];
    j += index * from->strides[d];
  }
  bl_convert_value(to->data, to->dtype, i, from->data, from->dtype, j);
}

/* to[i] = from[j], for elements of 1, 2, 4 or 8 bytes. */
BL_INLINE void bl_move_value(void *to, int64_t i, const void *from, int64_t j, int size) {
  switch (size) {
  case 1: ((uint8_t *)to)[i] = ((const uint8_t *)from)[j]; break;
  case 2: ((uint16_t *)to)[i] = ((const uint16_t *)from)[j]; break;
  case 4: ((uint32_t *)to)[i] = ((const uint32_t *)from)[j]; break;
  default: ((uint64_t *)to)[i] = ((const uint64_t *)from)[j];
  }
}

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

/* Whether a value is NaN or infinite, which is when all its exponent bits are set. */
BL_INLINE bool bl_is_nonfinite(const void *data, bl_dtype dtype, int64_t i) {
  switch (dtype) {
  case BL_F64: return (~((const uint64_t *)data)[i] & 0x7ff0000000000000U) == 0;
  case BL_F32: return (~((const uint32_t *)data)[i] & 0x7f800000U) == 0;
  case BL_F16: return (((const uint16_t *)data)[i] & 0x7c00U) == 0x7c00U;
  case BL_BF16: return (((const uint16_t *)data)[i] & 0x7f80U) == 0x7f80U;
  default: return false;
  }
}

/* For element `n` of a matrix whose dimension 0 has no gaps. */
BL_INLINE bool bl_element_is_nonfinite(const bl_tensor *values, int64_t n) {
  int64_t place = n % values->shape[0] + n / values->shape[0] * values->strides[1];
  return bl_is_nonfinite(values->data, values->dtype, place);
}

#endif
