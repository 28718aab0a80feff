/* Kernels that find or follow indices. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "beamlet/element.h"
#include "beamlet/whole.h"
#include "elements.h"
#include "loop.h"
#include "scalar.h"

typedef struct ranked {
  int64_t key, place;
} ranked;

static int compare_ranked(const void *left, const void *right) {
  const ranked *a = left;
  const ranked *b = right;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                          : (a->place > b->place) - (a->place < b->place);
}

/* A short result is kept sorted as the values go by; a long one is sorted at the end. */
bl_status bl_cpu_sort(const bl_launch *launch, bl_error *error) {
  enum { SHORT = 64 };
  const bl_operand *y = &launch->operands[0];
  const bl_operand *x = &launch->operands[1];
  int64_t k = y->shape[0];
  int64_t n = x->shape[0];
  int64_t flip = launch->primitive->op == BL_MAX ? -1 : 0;
  if (k > n)
    return BL_FAIL(error, BL_ERR_MODULE, "it cannot pick %" PRId64 " of %" PRId64 " values", k, n);
  if (k == 0) return BL_OK;
  ranked few[SHORT] = {{0}};
  ranked *best = k <= SHORT ? few : malloc((size_t)n * sizeof *best);
  if (!best) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  BL_EACH(c, launch, 0) {
    for (int64_t i = 0; i < n; i++) {
      int64_t at = i * x->strides[0];
      int64_t key =
          x->dtype == BL_I64 ? bl_sort_key(c.at[1], BL_I64, at) : bl_sort_key(c.at[1], BL_F32, at);
      ranked next = {key ^ flip, i};
      int64_t place = i;
      if (k <= SHORT && i >= k) {
        if (next.key >= best[k - 1].key) continue;
        place = k - 1;
      }
      for (; k <= SHORT && place > 0 && best[place - 1].key > next.key; place--)
        best[place] = best[place - 1];
      best[place] = next;
    }
    if (k > SHORT) qsort(best, (size_t)n, sizeof *best, compare_ranked);
    for (int64_t i = 0; i < k; i++) ((int64_t *)c.at[0])[i * y->strides[0]] = best[i].place;
  }
  if (best != few) free(best);
  return BL_OK;
}

BL_INLINE bool in_range(int64_t *index, int64_t size, bool wrap) {
  if (wrap && *index < 0 && *index >= -size) *index += size;
  return (uint64_t)*index < (uint64_t)size;
}

static bl_status out_of_range(int64_t index, int64_t size, bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE, "index out of bounds: %" PRId64 " for a size of %" PRId64,
                 index, size);
}

/* Takes a whole line of the loop for each index where that shares it and lies in order. */
bl_status bl_cpu_gather(const bl_launch *launch, bl_error *error) {
  const bl_operand *y = &launch->operands[0];
  const bl_operand *x = &launch->operands[1];
  const bl_operand *index = &launch->operands[2];
  bool wrap = launch->primitive->wrap;
  bool lines = index->loop[0] == 0 && y->loop[0] == 1 && launch->loop[0] >= 8;
  /* Where the core is one index, the innermost dimension that is left stands in for the core. */
  bool along_loop = y->shape[0] == 1;
  int64_t count = along_loop ? launch->loop[lines] : y->shape[0];
  int64_t y_step = along_loop ? y->loop[lines] : y->strides[0];
  int64_t x_step = along_loop ? x->loop[lines] : 0;
  int64_t index_step = along_loop ? index->loop[lines] : index->strides[0];
  BL_EACH(c, launch, lines + along_loop) {
    for (int64_t i = 0; i < count; i++) {
      int64_t place = ((int64_t *)c.at[2])[i * index_step];
      if (!in_range(&place, x->shape[0], wrap)) return out_of_range(place, x->shape[0], error);
      char *to = c.at[0] + i * y_step * y->size;
      const char *from = c.at[1] + (i * x_step + place * x->strides[0]) * x->size;
      if (lines && x->loop[0] == 1) {
        memcpy(to, from, (size_t)(launch->loop[0] * x->size));
      } else if (lines) {
        bl_cpu_convert_line((bl_cpu_line){to, from, 1, x->loop[0], launch->loop[0]}, y->dtype,
                            x->dtype);
      } else if (x->size == sizeof(float)) {
        memcpy(to, from, sizeof(float));
      } else {
        memcpy(to, from, (size_t)x->size);
      }
    }
  }
  return BL_OK;
}

static float combine(bl_op op, float old, float value) {
  if (op == BL_ADD) return old + value;
  if (op == BL_SET) return value;
  if (op == BL_MUL) return old * value;
  return isnan(old) || (op == BL_MAX ? old > value : old < value) ? old : value;
}

BL_INLINE void add(float *restrict to, const float *restrict from, int64_t n) {
  for (int64_t i = 0; i < n; i++) to[i] += from[i];
}

/* The usual scatter sums short lines of floats without gaps, in blocks that need no set-up. */
BL_INLINE void add_line(float *to, const float *from, int64_t n) {
  enum { BLOCK = 16 };
  for (; n >= BLOCK; n -= BLOCK, to += BLOCK, from += BLOCK) add(to, from, BLOCK);
  add(to, from, n);
}

/* With one index for a whole line of the loop, it is checked once. */
BL_INLINE bl_status scatter(const bl_launch *launch, bool usual, bl_error *error) {
  const bl_operand y = launch->operands[0];
  const bl_operand index = launch->operands[1];
  const bl_operand x = launch->operands[2];
  bl_op op = (bl_op)launch->primitive->op;
  bool wrap = launch->primitive->wrap;
  bool lines = index.loop[0] == 0;
  int64_t width = lines ? launch->loop[0] : 1;
  BL_EACH(c, launch, lines) {
    for (int64_t i = 0; i < index.shape[0]; i++) {
      int64_t place = ((int64_t *)c.at[1])[i * index.strides[0]];
      if (!in_range(&place, y.shape[0], wrap)) return out_of_range(place, y.shape[0], error);
      int64_t to = place * y.strides[0];
      int64_t from = i * x.strides[0];
      if (usual) add_line((float *)c.at[0] + to, (float *)c.at[2] + from, width);
      for (int64_t j = 0; !usual && j < width; j++, to += y.loop[0], from += x.loop[0]) {
        if (op == BL_SET && y.dtype != BL_F32) {
          memcpy(c.at[0] + to * y.size, c.at[2] + from * y.size, (size_t)y.size);
        } else if (y.dtype == BL_I64) {
          int64_t *old = (int64_t *)c.at[0] + to;
          *old = bl_whole_op(op, true, ((int64_t *)c.at[2])[from], *old, 0);
        } else {
          float *old = (float *)c.at[0] + to;
          *old = combine(op, *old, ((float *)c.at[2])[from]);
        }
      }
    }
  }
  return BL_OK;
}

bl_status bl_cpu_scatter(const bl_launch *launch, bl_error *error) {
  const bl_operand *o = launch->operands;
  if (o[1].shape[0] != o[2].shape[0])
    return BL_FAIL(error, BL_ERR_MODULE, "its index and its values differ in length");
  bool usual = launch->primitive->op == BL_ADD && o[0].dtype == BL_F32 && o[0].loop[0] == 1 &&
               o[1].loop[0] == 0 && o[2].loop[0] == 1;
  return usual ? scatter(launch, true, error) : scatter(launch, false, error);
}
