#include "elements.h"

#include <stdlib.h>

#include "beamlet/element.h"

/* A transposition goes in tiles of this many rows, so that each cache line is fetched once. */
enum { TILE = 256, SHORT_LINE = 8 };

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

typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

/* to[i * to_pitch + j] = from[j * from_pitch + i], for `m` of i and `n` of j, both at least four.
 * The last block of each overlaps the one before. */
static void transpose(uint32_t *to, int64_t to_pitch, const uint32_t *from, int64_t from_pitch,
                      int64_t m, int64_t n) {
  for (int64_t row = 0; row < m; row += 4) {
    for (int64_t column = 0; column < n; column += 4) {
      int64_t i = row < m - 4 ? row : m - 4;
      int64_t j = column < n - 4 ? column : n - 4;
      quad v[4];
      for (int k = 0; k < 4; k++) v[k] = *(const quad *)(from + (j + k) * from_pitch + i);
      for (int round = 0; round < 2; round++) {
        quad mixed[] = {__builtin_shufflevector(v[0], v[2], 0, 4, 1, 5),
                        __builtin_shufflevector(v[0], v[2], 2, 6, 3, 7),
                        __builtin_shufflevector(v[1], v[3], 0, 4, 1, 5),
                        __builtin_shufflevector(v[1], v[3], 2, 6, 3, 7)};
        memcpy(v, mixed, sizeof v);
      }
      for (int k = 0; k < 4; k++) *(quad *)(to + (i + k) * to_pitch + j) = v[k];
    }
  }
}

static bl_cpu_plane turned(bl_cpu_plane p) {
  bl_cpu_line l = p.line;
  return (bl_cpu_plane){
      {l.to, l.from, p.to_stride, p.from_stride, p.count}, l.to_stride, l.from_stride, l.n};
}

void bl_cpu_convert_plane(bl_cpu_plane p, bl_dtype to, bl_dtype from, bl_cpu_converter *convert) {
  int64_t to_size = (int64_t)bl_dtype_size(to);
  int64_t from_size = (int64_t)bl_dtype_size(from);
  bool in_order = p.line.to_stride == 1 && (uint64_t)p.line.from_stride <= 1;
  if (p.count > p.line.n && (p.line.n < SHORT_LINE || !in_order)) p = turned(p);
  in_order = p.line.to_stride == 1 && (uint64_t)p.line.from_stride <= 1;
  for (int64_t left = p.line.n; left > 0; left -= p.line.n) {
    p.line.n = in_order || left / 2 < TILE ? left : TILE;
    bl_cpu_plane q = p.line.to_stride == 1 ? p : turned(p);
    if (to == from && to_size == sizeof(uint32_t) && q.line.to_stride == 1 && q.from_stride == 1 &&
        !in_order && q.count >= 4 && q.line.n >= 4) {
      transpose((uint32_t *)q.line.to, q.to_stride, (const uint32_t *)q.line.from,
                q.line.from_stride, q.count, q.line.n);
    } else {
      for (int64_t i = 0; i < p.count; i++) {
        bl_cpu_line l = p.line;
        l.to += i * p.to_stride * to_size;
        l.from += i * p.from_stride * from_size;
        convert(l, to, from);
      }
    }
    p.line.to += p.line.n * p.line.to_stride * to_size;
    p.line.from += p.line.n * p.line.from_stride * from_size;
  }
}

typedef struct walk {
  const bl_tensor *to, *from;
  int inner, outer; /* the dimensions of the planes */
} walk;

static void convert_from(const walk *w, bl_cpu_plane p, int dim) {
  while (dim == w->inner || dim == w->outer) dim++;
  if (dim >= w->to->rank) {
    bl_cpu_convert_plane(p, w->to->dtype, w->from->dtype, bl_cpu_convert_line);
    return;
  }
  for (int64_t i = 0; i < w->to->shape[dim]; i++) {
    convert_from(w, p, dim + 1);
    p.line.to += w->to->strides[dim] * (int64_t)bl_dtype_size(w->to->dtype);
    p.line.from += w->from->strides[dim] * (int64_t)bl_dtype_size(w->from->dtype);
  }
}

/* The dimension with the least stride, apart from one; or -1 if no other has two entries. */
static int innermost(const bl_tensor *tensor, int but) {
  int best = -1;
  for (int d = 0; d < tensor->rank; d++) {
    if (d == but || tensor->shape[d] < 2) continue;
    if (best < 0 || llabs(tensor->strides[d]) < llabs(tensor->strides[best])) best = d;
  }
  return best;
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
  walk w = {to, from, innermost(to, -1), 0};
  w.outer = innermost(from, w.inner);
  bl_cpu_plane p = {
      {to->data, from->data, to->strides[w.inner], from->strides[w.inner], to->shape[w.inner]},
      .count = 1};
  if (w.outer >= 0)
    p = (bl_cpu_plane){p.line, to->strides[w.outer], from->strides[w.outer], to->shape[w.outer]};
  convert_from(&w, p, 0);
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
