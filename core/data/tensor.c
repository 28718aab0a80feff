#include "beamlet/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
  const char *name;
  size_t size;
} DTYPES[BL_DTYPE_COUNT] = {
    [BL_ANY_DTYPE] = {"any", 0}, [BL_BOOL] = {"bool", 1},   [BL_I8] = {"int8", 1},
    [BL_I16] = {"int16", 2},     [BL_I32] = {"int32", 4},   [BL_I64] = {"int64", 8},
    [BL_U8] = {"uint8", 1},      [BL_U16] = {"uint16", 2},  [BL_U32] = {"uint32", 4},
    [BL_U64] = {"uint64", 8},    [BL_F16] = {"float16", 2}, [BL_BF16] = {"bfloat16", 2},
    [BL_F32] = {"float32", 4},   [BL_F64] = {"float64", 8},
};

const char *bl_dtype_name(bl_dtype dtype) {
  return DTYPES[dtype].name;
}

bl_dtype bl_dtype_named(const char *name) {
  for (bl_dtype dtype = BL_BOOL; dtype < BL_DTYPE_COUNT; dtype++) {
    if (strcmp(name, DTYPES[dtype].name) == 0) return dtype;
  }
  return BL_ANY_DTYPE;
}

size_t bl_dtype_size(bl_dtype dtype) {
  return DTYPES[dtype].size;
}

size_t bl_type_size(const bl_type *type) {
  size_t size = bl_dtype_size(type->dtype);
  for (int d = 0; d < type->rank; d++) size *= (size_t)type->shape[d];
  return size;
}

bool bl_type_equal(const bl_type *a, const bl_type *b) {
  return a->dtype == b->dtype && a->rank == b->rank &&
         memcmp(a->shape, b->shape, (size_t)a->rank * sizeof a->shape[0]) == 0;
}

bl_label bl_shape_label(const int64_t *shape, int rank) {
  bl_label label = {"["};
  size_t used = 1;
  for (int d = 0; d < rank; d++) {
    char size[24] = "n";
    if (shape[d] >= 0) snprintf(size, sizeof size, "%" PRId64, shape[d]);
    used += (size_t)snprintf(label.text + used, sizeof label.text - used, d ? ", %s" : "%s", size);
  }
  label.text[used] = ']';
  return label;
}

bl_label bl_type_label(const bl_type *type) {
  bl_label label;
  snprintf(label.text, sizeof label.text, "%s%.170s", bl_dtype_name(type->dtype),
           type->rank ? bl_shape_label(type->shape, type->rank).text : "");
  return label;
}

int64_t bl_tensor_count(const bl_tensor *tensor) {
  int64_t count = 1;
  for (int d = 0; d < tensor->rank; d++) count *= tensor->shape[d];
  return count;
}

size_t bl_tensor_extent(const bl_tensor *tensor) {
  if (bl_tensor_count(tensor) == 0) return 0;
  int64_t last = 0;
  for (int d = 0; d < tensor->rank; d++) last += (tensor->shape[d] - 1) * tensor->strides[d];
  return (size_t)(last + 1) * bl_dtype_size(tensor->dtype);
}

void bl_tensor_make_dense(bl_tensor *tensor) {
  int64_t stride = 1;
  for (int d = tensor->rank; d-- > 0;) {
    tensor->strides[d] = stride;
    if (tensor->shape[d] > 1) stride *= tensor->shape[d];
  }
}

bl_tensor bl_tensor_slice(const bl_tensor *tensor, int dim, int64_t first, int64_t count) {
  bl_tensor slice = *tensor;
  slice.data = (char *)slice.data + first * slice.strides[dim] * (int64_t)DTYPES[slice.dtype].size;
  slice.shape[dim] = count;
  return slice;
}
