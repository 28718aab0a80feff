/* The strides that a model's code expects of its inputs. */
#include "module/loaded.h"

/* Whether no two elements share a place: each stride must clear all smaller ones. */
static bool is_disjoint(const bl_tensor *tensor) {
  for (int d = 0; d < tensor->rank; d++) {
    int64_t below = 0;
    for (int other = 0; other < tensor->rank; other++) {
      if (other == d || tensor->shape[other] < 2 || tensor->strides[other] > tensor->strides[d])
        continue;
      below += (tensor->shape[other] - 1) * tensor->strides[other];
    }
    if (tensor->shape[d] > 1 && tensor->strides[d] <= below) return false;
  }
  return true;
}

bool bl_layout_apply(const bl_layout *layout, bl_tensor *tensor, bool keep) {
  enum { PITCH_UNIT = 16 };
  int64_t dense = 1;
  int64_t extent = 1; /* of the dimensions whose strides are set */
  bool fixed = false;
  for (int d = tensor->rank; d-- > 0;) {
    int64_t rule = layout->strides[d];
    int64_t size = tensor->shape[d] > 1 ? tensor->shape[d] : 1;
    if (rule != BL_STRIDE_ANY) {
      int64_t rows = tensor->shape[0] > 1 ? tensor->shape[0] : 1;
      tensor->strides[d] = rule == BL_STRIDE_DENSE ? dense : rule == BL_STRIDE_ROWS ? rows : rule;
      extent += (size - 1) * tensor->strides[d];
      fixed |= rule > 1;
    }
    dense *= size;
  }
  for (int d = tensor->rank; !keep && d-- > 0;) {
    if (layout->strides[d] != BL_STRIDE_ANY) continue;
    tensor->strides[d] = extent == 1 ? 1 : (extent / PITCH_UNIT + 1) * PITCH_UNIT;
    if (tensor->shape[d] > 1) extent += (tensor->shape[d] - 1) * tensor->strides[d];
  }
  return !fixed || is_disjoint(tensor);
}

bl_status bl_layout_copy(const bl_layout *layout, bl_batch *batch, const bl_tensor *from,
                         bl_tensor *to, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  if (!bl_layout_apply(layout, to, false)) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "an input of shape %s does not fit its code's fixed strides",
                   bl_shape_label(to->shape, to->rank).text);
  }
  BL_TRY(bl_batch_scratch(batch, bl_tensor_extent(to), &to->data, error));
  return stream->device->backend->convert(stream, to, from, error);
}

/* The graph engine never writes to a value that exists. */
bool bl_loaded_writes(const bl_loaded *loaded, size_t input) {
  return !loaded->program && (loaded->file->inputs[input].written || loaded->code->writes_inputs);
}

bool bl_loaded_reads(const bl_loaded *loaded, size_t input, const bl_tensor *tensor) {
  if (bl_loaded_writes(loaded, input) || (uintptr_t)tensor->data % loaded->engine->alignment != 0) {
    return false;
  }
  bl_tensor expected = *tensor;
  bl_layout_apply(&loaded->code->layouts[input], &expected, true);
  for (int d = 0; d < tensor->rank; d++) {
    if (tensor->shape[d] > 1 && tensor->strides[d] != expected.strides[d]) return false;
  }
  return true;
}
