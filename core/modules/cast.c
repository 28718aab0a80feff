#include "modules/cast.h"

#include <inttypes.h>

#include "beamlet/parts/cast.h"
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

static bl_status convert(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const bl_cast *cast = self;
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor from = bl_batch_tensor(batch, cast->from);
  bl_tensor to = bl_batch_tensor(batch, cast->to);
  bl_batch_count(batch, BL_INPUT_BYTES_COPIED, (int64_t)bl_tensor_extent(&to));
  return stream->device->backend->convert(stream, &to, &from, error);
}

static bl_status check_and_convert(const void *self, void *state, bl_batch *batch,
                                   bl_error *error) {
  const bl_cast *cast = self;
  bl_tensor from = bl_batch_tensor(batch, cast->from);
  bl_dtype dtype = batch->schema->columns[cast->to].type.dtype;
  bl_fault_sink fault;
  BL_TRY(bl_part_watch(batch, bl_check_of(cast->to, false), &fault, error));
  BL_TRY(find_misfit(bl_batch_stream(batch), bl_tensor_count(&from), from.data, from.dtype,
                     *bl_part_valid(batch, cast->from), from.strides[0], RANGES[dtype].least,
                     RANGES[dtype].most, fault.where, fault.base, error));
  return convert(self, state, batch, error);
}

static bl_status tell_misfit(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const bl_cast *cast = self;
  const bl_column_def *to = &batch->schema->columns[cast->to];
  int64_t i = 0;
  int64_t value = 0;
  if (!bl_part_fault(batch, bl_check_of(cast->to, false), &i)) return BL_OK;
  bl_tensor from = bl_batch_tensor(batch, cast->from);
  BL_TRY(bl_part_peek(batch, from.data, from.dtype, i, &value, error));
  bool negative = bl_is_negative(value, from.dtype);
  bl_batch_blame_row(batch, cast->from, i / from.strides[0]);
  return BL_FAIL(error, BL_ERR_MODULE, "%s is %s%" PRIu64 ", which does not fit in %s", to->name,
                 negative ? "-" : "", negative ? -(uint64_t)value : (uint64_t)value,
                 bl_dtype_name(to->type.dtype));
}

const bl_module *bl_cast_module(bl_dtype from, bl_dtype to) {
  static const bl_module PLAIN = {
      .name = "cast", .size = sizeof(bl_cast), .devices = "*", .batch = convert};
  static const bl_module CHECKED = {.name = "cast",
                                    .size = sizeof(bl_cast),
                                    .devices = "*",
                                    .batch = check_and_convert,
                                    .resume = tell_misfit};
  bool can_overflow = !bl_dtype_is_float(to) && (RANGES[from].least < RANGES[to].least ||
                                                 RANGES[from].most > RANGES[to].most);
  return can_overflow ? &CHECKED : &PLAIN;
}
