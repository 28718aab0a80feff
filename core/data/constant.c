#include "data/constant.h"

#include <math.h>
#include <strings.h>

#include "beamlet/element.h"
#include "beamlet/param.h"

/* A type's binary digits, and the exponent that its values stay below. */
static const struct {
  int digits, range;
  bool has_sign;
} LIMITS[BL_DTYPE_COUNT] = {
    [BL_BOOL] = {1, 1, false},   [BL_I8] = {7, 7, true},     [BL_I16] = {15, 15, true},
    [BL_I32] = {31, 31, true},   [BL_I64] = {63, 63, true},  [BL_U8] = {8, 8, false},
    [BL_U16] = {16, 16, false},  [BL_U32] = {32, 32, false}, [BL_U64] = {64, 64, false},
    [BL_F16] = {11, 16, true},   [BL_BF16] = {8, 128, true}, [BL_F32] = {24, 128, true},
    [BL_F64] = {53, 1024, true},
};

static bool holds(bl_dtype wide, bl_dtype narrow) {
  return LIMITS[wide].digits >= LIMITS[narrow].digits &&
         LIMITS[wide].range >= LIMITS[narrow].range &&
         LIMITS[wide].has_sign >= LIMITS[narrow].has_sign &&
         bl_dtype_is_float(wide) >= bl_dtype_is_float(narrow);
}

bl_dtype bl_dtype_holding(bl_dtype a, bl_dtype b) {
  if (holds(a, b)) return a;
  if (holds(b, a)) return b;
  for (bl_dtype dtype = BL_BOOL; dtype < BL_DTYPE_COUNT; dtype++) {
    if (holds(dtype, a) && holds(dtype, b)) return dtype;
  }
  return BL_ANY_DTYPE;
}

bl_dtype bl_constant_dtype(const char *text) {
  if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) return BL_BOOL;
  if (!strpbrk(text, ".eE") && bl_parse_int(text, &(int64_t){0})) return BL_I64;
  return bl_parse_float(text, &(double){0}) ? BL_F64 : BL_ANY_DTYPE;
}

bool bl_constant_parse(const char *text, bl_dtype dtype, bl_constant *constant) {
  if (bl_constant_dtype(text) == BL_BOOL) text = strcasecmp(text, "true") == 0 ? "1" : "0";
  *constant = (bl_constant){.dtype = dtype};
  if (bl_dtype_is_float(dtype)) {
    double real = 0;
    if (!bl_parse_float(text, &real)) return false;
    bl_convert_value(&constant->bits, dtype, 0, &real, BL_F64, 0);
    return !isfinite(real) || !bl_is_nonfinite(&constant->bits, dtype, 0);
  }
  int64_t whole = 0;
  if (!bl_parse_int(text, &whole)) return false;
  bl_convert_value(&constant->bits, dtype, 0, &whole, BL_I64, 0);
  return bl_load_int(&constant->bits, dtype, 0) == whole && (whole >= 0 || LIMITS[dtype].has_sign);
}

void bl_constant_fill(const bl_constant *constant, void *data, size_t size) {
  size_t width = bl_dtype_size(constant->dtype);
  if (size) memcpy(data, &constant->bits, width);
  for (size_t done = width; done < size; done *= 2) {
    memcpy((char *)data + done, data, done < size - done ? done : size - done);
  }
}
