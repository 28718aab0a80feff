#include "modules/cast.h"

#include <inttypes.h>

#include "beamlet/element.h"
#include "data/batch.h"

static const struct {
  int64_t least;
  uint64_t most;
} RANGES[BL_DTYPE_COUNT] = {
    [BL_BOOL] = {0, 1},
    [BL_I8] = {INT8_MIN, INT8_MAX},
    [BL_I16] = {INT16_MIN, INT16_MAX},
    [BL_I32] = {INT32_MIN, INT32_MAX},
    [BL_I64] = {INT64_MIN, INT64_MAX},
    [BL_U8] = {0, UINT8_MAX},
    [BL_U16] = {0, UINT16_MAX},
    [BL_U32] = {0, UINT32_MAX},
    [BL_U64] = {0, UINT64_MAX},
};

bool bl_cast_exists(bl_dtype from, bl_dtype to) {
  return bl_dtype_is_float(to) || !bl_dtype_is_float(from);
}

bool bl_cast_can_overflow(bl_dtype from, bl_dtype to) {
  return !bl_dtype_is_float(to) &&
         (RANGES[from].least < RANGES[to].least || RANGES[from].most > RANGES[to].most);
}

static bl_status check_range(const bl_cast *cast, bl_batch *batch, const bl_tensor *from,
                             bl_dtype dtype, bl_error *error) {
  const uint8_t *valid = bl_batch_valid(batch, cast->from);
  int64_t count = bl_tensor_count(from);
  for (int64_t i = 0; i < count; i++) {
    int64_t value = bl_load_int(from->data, from->dtype, i);
    bool negative = value < 0 && from->dtype != BL_U64;
    if (negative ? value >= RANGES[dtype].least : (uint64_t)value <= RANGES[dtype].most) continue;
    int64_t row = i / from->strides[0];
    if (valid && !valid[row]) continue;
    bl_batch_blame_row(batch, cast->from, row);
    return BL_FAIL(error, BL_ERR_MODULE, "%s is %s%" PRIu64 ", which does not fit in %s",
                   cast->name, negative ? "-" : "", negative ? -(uint64_t)value : (uint64_t)value,
                   bl_dtype_name(dtype));
  }
  return BL_OK;
}

static bl_status convert(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const bl_cast *cast = self;
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor from = bl_batch_tensor(batch, cast->from);
  bl_tensor to = bl_batch_tensor(batch, cast->to);
  if (cast->checked) BL_TRY(check_range(cast, batch, &from, to.dtype, error));
  bl_batch_count(batch, BL_INPUT_BYTES_COPIED, (int64_t)bl_tensor_extent(&to));
  return stream->device->backend->convert(stream, &to, &from, error);
}

const bl_module bl_cast_module = {
    .name = "cast", .size = sizeof(bl_cast), .devices = "*", .batch = convert};
