#include "elements.h"

#include "beamlet/element.h"

/* A transposition goes in tiles of this many rows, so that each cache line is fetched once. */
enum { TILE = 256 };

/* Inlined with constant dtypes, this becomes a plain loop. */
BL_INLINE void convert_as(bl_cpu_line l, bl_dtype to, bl_dtype from) {
  if (l.to_stride == 1 && l.from_stride == 1) {
    for (int64_t i = 0; i < l.n; i++) bl_convert_value(l.to, to, i, l.from, from, i);
    return;
  }
  for (int64_t i = 0; i < l.n; i++) {
    bl_convert_value(l.to, to, i * l.to_stride, l.from, from, i * l.from_stride);
  }
}

void bl_cpu_convert_line(bl_cpu_line l, bl_dtype to, bl_dtype from) {
  if (to == from && l.to_stride == 1 && l.from_stride == 1) {
    memcpy(l.to, l.from, (size_t)l.n * bl_dtype_size(to));
    return;
  }
  /* A copy is made as integers, which keeps every bit of a NaN. */
  switch (to == from ? bl_dtype_size(to) : 0) {
  case 1: convert_as(l, BL_U8, BL_U8); return;
  case 2: convert_as(l, BL_U16, BL_U16); return;
  case 4: convert_as(l, BL_U32, BL_U32); return;
  case 8: convert_as(l, BL_U64, BL_U64); return;
  default: break;
  }
  switch (to == BL_F32 ? from : BL_ANY_DTYPE) {
#define CASE(name, type) \
  case name: convert_as(l, BL_F32, name); return;
    BL_SIGNED_TYPES(CASE)
    BL_UNSIGNED_TYPES(CASE)
    CASE(BL_BOOL, uint8_t)
    CASE(BL_F64, double)
#undef CASE
  default: convert_as(l, to, from);
  }
}

typedef struct walk {
  const bl_tensor *to, *from;
  int64_t to_size, from_size;
  int inner; /* the dimension that lines run along */
} walk;

static void convert_from(const walk *w, bl_cpu_line l, int dim) {
  if (dim == w->inner) dim++;
  if (dim >= w->to->rank) {
    bl_cpu_convert_line(l, w->to->dtype, w->from->dtype);
    return;
  }
  for (int64_t i = 0; i < w->to->shape[dim]; i++) {
    convert_from(w, l, dim + 1);
    l.to += w->to->strides[dim] * w->to_size;
    l.from += w->from->strides[dim] * w->from_size;
  }
}

static bool is_dense(const bl_tensor *tensor) {
  int64_t stride = 1;
  for (int d = tensor->rank; d-- > 0; stride *= tensor->shape[d]) {
    if (tensor->shape[d] > 1 && tensor->strides[d] != stride) return false;
  }
  return true;
}

void bl_cpu_convert(const bl_tensor *to, const bl_tensor *from) {
  int64_t count = bl_tensor_count(to);
  if (count == 0) return;
  if (is_dense(to) && is_dense(from)) {
    bl_cpu_convert_line((bl_cpu_line){to->data, from->data, 1, 1, count}, to->dtype, from->dtype);
    return;
  }
  walk w = {to, from, (int64_t)bl_dtype_size(to->dtype), (int64_t)bl_dtype_size(from->dtype), 0};
  for (int d = 1; d < to->rank; d++) {
    if (to->shape[d] > to->shape[w.inner]) w.inner = d;
  }
  bl_cpu_line l = {to->data, from->data, to->strides[w.inner], from->strides[w.inner], 0};
  for (int64_t left = to->shape[w.inner]; left > 0; left -= TILE) {
    l.n = left < TILE ? left : TILE;
    convert_from(&w, l, 0);
    l.to += TILE * l.to_stride * w.to_size;
    l.from += TILE * l.from_stride * w.from_size;
  }
}

/* Nearly every column has none, which is quicker to see than a count. */
static bool any_nonfinite(const uint32_t *bits, int64_t n) {
  uint32_t carries = 0;
  for (int64_t i = 0; i < n; i++) carries |= (bits[i] & 0x7f800000U) + 0x00800000U;
  return carries >> 31;
}

int64_t bl_cpu_count_nonfinite(const bl_tensor *values) {
  int64_t count = 0;
  int64_t n = values->shape[0];
  for (int64_t j = 0; j < values->shape[1]; j++) {
    int64_t first = j * values->strides[1];
    if (values->dtype == BL_F32 && !any_nonfinite((const uint32_t *)values->data + first, n))
      continue;
    for (int64_t i = 0; i < n; i++)
      count += bl_is_nonfinite(values->data, values->dtype, first + i);
  }
  return count;
}
