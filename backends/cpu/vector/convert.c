/* BL_COPY, with loops that the compiler vectorises for the dtypes that programs calculate in. */
#include "loop.h"
#include "wide.h"

/* Few processors convert vectors between floats and 64-bit integers, and few values need it. */
BL_INLINE bool fits_int32(const void *data, bl_dtype dtype, int64_t n) {
  uint64_t high = 0;
  uint32_t beyond = 0;
  for (int64_t i = 0; i < n; i++) {
    if (dtype == BL_F32) {
      beyond |= (((const uint32_t *)data)[i] & 0x7fffffffU) + (0x80000000U - 0x4f000000U);
    } else {
      uint64_t bits = ((const uint64_t *)data)[i];
      high |= dtype == BL_F64   ? ((bits & INT64_MAX) + ((0x8000ULL - 0x41e0) << 48)) >> 63
              : dtype == BL_I64 ? (bits + 0x80000000U) >> 32
                                : bits >> 31;
    }
  }
  return !high && !(beyond >> 31);
}

BL_INLINE void convert_as(void *restrict y, bl_dtype to, const void *restrict x, bl_dtype from,
                          int64_t n) {
  bool from_float = bl_dtype_is_float(from);
  bool wide = from_float || from == BL_I64 || from == BL_U64;
  if (to == BL_BOOL) {
    for (int64_t i = 0; i < n; i++) {
      ((uint8_t *)y)[i] = from == BL_F32   ? ((const float *)x)[i] != 0
                          : from == BL_F64 ? ((const double *)x)[i] != 0
                                           : bl_load_int(x, from, i) != 0;
    }
  } else if (wide && from_float != bl_dtype_is_float(to) && fits_int32(x, from, n)) {
    for (int64_t i = 0; i < n; i++) {
      int32_t value = from == BL_F32   ? (int32_t)((const float *)x)[i]
                      : from == BL_F64 ? (int32_t)((const double *)x)[i]
                                       : (int32_t)bl_load_int(x, from, i);
      if (to == BL_F32) ((float *)y)[i] = (float)value;
      if (to == BL_F64) ((double *)y)[i] = value;
      if (to == BL_I32) ((int32_t *)y)[i] = value;
      if (to == BL_I64) ((int64_t *)y)[i] = value;
    }
  } else {
    for (int64_t i = 0; i < n; i++) bl_convert_value(y, to, i, x, from, i);
  }
}

BL_INLINE bool convert_to(bl_cpu_line l, bl_dtype to, bl_dtype from) {
  switch (from) {
#define CASE(name, type) \
  case name: convert_as(l.to, to, l.from, name, l.n); return true;
    BL_SIGNED_TYPES(CASE)
    BL_UNSIGNED_TYPES(CASE)
    CASE(BL_BOOL, uint8_t)
    CASE(BL_F32, float)
    CASE(BL_F64, double)
#undef CASE
  default: return false;
  }
}

void ISA(bl_cpu_convert_line)(bl_cpu_line l, bl_dtype to, bl_dtype from) {
  if (l.to_stride == 1 && l.from_stride == 0 && bl_dtype_size(to) == sizeof(int64_t)) {
    int64_t value = 0;
    bl_cpu_convert_line((bl_cpu_line){(char *)&value, l.from, 1, 1, 1}, to, from);
    for (int64_t i = 0; i < l.n; i++) ((int64_t *)l.to)[i] = value;
    return;
  }
  bool done = to != from && l.to_stride == 1 && l.from_stride == 1 &&
              ((to == BL_BOOL && convert_to(l, BL_BOOL, from)) ||
               (to == BL_I32 && convert_to(l, BL_I32, from)) ||
               (to == BL_I64 && convert_to(l, BL_I64, from)) ||
               (to == BL_F32 && convert_to(l, BL_F32, from)) ||
               (to == BL_F64 && convert_to(l, BL_F64, from)));
  if (!done) bl_cpu_convert_line(l, to, from);
}

bl_status ISA(bl_cpu_copy)(const bl_launch *launch, bl_error *error) {
  const bl_operand *y = &launch->operands[0];
  const bl_operand *x = &launch->operands[1];
  if (y->dtype == BL_F32 && x->dtype == BL_F32 && y->loop[0] == 1 && (uint64_t)x->loop[0] <= 1 &&
      launch->loop[0] >= LANES)
    return ISA(bl_cpu_map)(launch, error);
  BL_EACH(c, launch, 2) {
    bl_cpu_plane plane = {{c.at[0], c.at[1], y->loop[0], x->loop[0], launch->loop[0]},
                          y->loop[1],
                          x->loop[1],
                          launch->loop[1]};
    bl_cpu_convert_plane(plane, y->dtype, x->dtype, ISA(bl_cpu_convert_line));
  }
  return BL_OK;
}
