#include "ipc_column.h"

#include <string.h>

#include "scratch.h"

struct bl_ipc_column {
  const bl_leaf *leaf;
  size_t width;                     /* of a number */
  const struct ArrowArray **arrays; /* one for each step */
  bool has_nulls;                   /* in any of them */

  /* The slots that are wanted of the step at hand, and which of them no null covers. */
  int64_t first, count;
  bool masked; /* else all are valid, whatever `valid` holds */
  bl_scratch valid;

  bool has_void_rows; /* under null lists */
  bl_scratch listed;  /* then, for each event, whether its list is present */
  bl_scratch offsets, data;
};

static bl_status reserve(bl_scratch *buffer, int64_t count, size_t width, bl_error *error) {
  return bl_scratch_reserve(buffer, (size_t)count * width, BL_ERR_INPUT, error);
}

bl_ipc_column *bl_ipc_column_new(const bl_leaf *leaf, bl_arena *arena) {
  bl_ipc_column *c = BL_NEW(arena, bl_ipc_column, 1);
  c->leaf = leaf;
  c->width = bl_dtype_size(leaf->branch->type.dtype);
  c->arrays = BL_NEW(arena, const struct ArrowArray *, leaf->n_steps);
  return c;
}

void bl_ipc_column_release(bl_ipc_column *c) {
  bl_scratch *all[] = {&c->valid, &c->listed, &c->offsets, &c->data};
  for (size_t b = 0; b < BL_COUNT(all); b++) bl_scratch_release(all[b]);
}

double bl_ipc_column_open(bl_ipc_column *c, const struct ArrowArray *array) {
  double bytes = c->leaf->branch->jagged ? (double)array->length * sizeof(int64_t) : 0;
  c->has_nulls = false;
  for (int s = 0; s < c->leaf->n_steps; s++) {
    if (s > 0) array = array->children[c->leaf->steps[s].child];
    c->arrays[s] = array;
    c->has_nulls |= array->null_count != 0;
  }
  return bytes + (double)array->length * (double)c->width;
}

static uint8_t bit(const uint8_t *bits, int64_t index) {
  return bits[index >> 3] >> (index & 7) & 1;
}

/* Clears the wanted slots that are null in a bitmap. Without one, only fills in `valid`. */
static bl_status mask(bl_ipc_column *c, const uint8_t *bits, bl_error *error) {
  BL_TRY(reserve(&c->valid, c->count, 1, error));
  uint8_t *valid = c->valid.bytes;
  int64_t first = c->first, count = c->count;
  if (!c->masked) memset(valid, 1, (size_t)count);
  for (int64_t i = 0; bits && i < count; i++) valid[i] &= bit(bits, first + i);
  c->masked = true;
  return BL_OK;
}

/* Goes from events to rows, with offsets that start at 0. */
static bl_status enter_list(bl_ipc_column *c, const void *stored, bool large, bl_error *error) {
  int64_t count = c->count;
  BL_TRY(reserve(&c->offsets, count + 1, sizeof(int64_t), error));
  int64_t *offsets = (int64_t *)c->offsets.bytes;
  const int64_t *wide = stored;
  const int32_t *narrow = stored;
  int64_t at = c->first, first = large ? wide[at] : narrow[at];
  for (int64_t e = 0; e <= count; e++) offsets[e] = (large ? wide[at + e] : narrow[at + e]) - first;

  for (int64_t e = 0; c->masked && e < count; e++) {
    c->has_void_rows |= !c->valid.bytes[e] && offsets[e] != offsets[e + 1];
  }
  if (c->has_void_rows) {
    BL_TRY(reserve(&c->listed, count, 1, error));
    memcpy(c->listed.bytes, c->valid.bytes, (size_t)count);
  }
  c->masked = false;
  c->first = first;
  c->count = offsets[count];
  return BL_OK;
}

/* Goes from arrays to their elements. */
static bl_status enter_array(bl_ipc_column *c, int64_t size, bl_error *error) {
  if (c->masked) {
    BL_TRY(reserve(&c->valid, c->count, (size_t)size, error));
    for (int64_t i = c->count; i-- > 0;) {
      memset(c->valid.bytes + i * size, c->valid.bytes[i], (size_t)size);
    }
  }
  c->first *= size;
  c->count *= size;
  return BL_OK;
}

static bl_status look_up(bl_ipc_column *c, const struct ArrowArray *indices, bl_error *error) {
  const struct ArrowArray *entries = indices->dictionary;
  size_t index_width = bl_dtype_size(c->leaf->index_dtype);
  BL_TRY(mask(c, NULL, error));
  for (int64_t i = 0; i < c->count; i++) {
    if (!c->valid.bytes[i]) continue;
    int64_t index = 0; /* a valid one is not negative, so it has no sign to extend */
    memcpy(&index, (const uint8_t *)indices->buffers[1] + (c->first + i) * index_width,
           index_width);
    index += entries->offset;
    if (entries->null_count) c->valid.bytes[i] = bit(entries->buffers[0], index);
    if (c->leaf->branch->type.dtype == BL_BOOL) {
      c->data.bytes[i] = bit(entries->buffers[1], index);
    } else {
      memcpy(c->data.bytes + i * c->width, (const uint8_t *)entries->buffers[1] + index * c->width,
             c->width);
    }
  }
  return BL_OK;
}

/* Fills `data` with the wanted slots of the last step. */
static bl_status copy_numbers(bl_ipc_column *c, const struct ArrowArray *array, bl_error *error) {
  BL_TRY(reserve(&c->data, c->count, c->width, error));
  if (c->leaf->index_dtype) return look_up(c, array, error);
  const uint8_t *stored = array->buffers[1];
  uint8_t *data = c->data.bytes;
  int64_t first = c->first, count = c->count;
  if (c->leaf->branch->type.dtype == BL_BOOL) {
    for (int64_t i = 0; i < count; i++) data[i] = bit(stored, first + i);
  } else if (count) {
    memcpy(data, stored + first * c->width, count * c->width);
  }
  return BL_OK;
}

/* Drops the slots that lie under null lists from an array of them, and returns how many remain. */
static int64_t drop_unlisted(const bl_ipc_column *c, int64_t n_events, uint8_t *slots,
                             size_t width) {
  const int64_t *offsets = (const int64_t *)c->offsets.bytes;
  size_t row_size = (size_t)c->leaf->elements * width;
  size_t kept = 0;
  for (int64_t e = 0; e < n_events; e++) {
    size_t first = (size_t)offsets[e], rows = c->listed.bytes[e] ? offsets[e + 1] - first : 0;
    if (kept != first) memmove(slots + kept * row_size, slots + first * row_size, rows * row_size);
    kept += rows;
  }
  return (int64_t)kept * c->leaf->elements;
}

/* A null list may span rows, which mean nothing. */
static void empty_null_lists(bl_ipc_column *c, int64_t n_events) {
  if (c->masked) drop_unlisted(c, n_events, c->valid.bytes, 1);
  c->count = drop_unlisted(c, n_events, c->data.bytes, c->width);
  int64_t *offsets = (int64_t *)c->offsets.bytes;
  for (int64_t e = 0, begin = 0; e < n_events; e++) {
    int64_t end = offsets[e + 1];
    offsets[e + 1] = offsets[e] + (c->listed.bytes[e] ? end - begin : 0);
    begin = end;
  }
}

/* Reduces `valid` from a byte for each number to one for each row, and zeroes the missing rows. */
static bl_status settle_missing(bl_ipc_column *c, bl_error *error) {
  uint8_t *valid = c->valid.bytes;
  c->masked = memchr(valid, 0, (size_t)c->count) != NULL;
  if (!c->masked) return BL_OK;
  if (!c->leaf->branch->nullable) {
    return BL_FAIL(error, BL_ERR_INPUT, "it holds a null, but the schema says that it cannot");
  }
  size_t elements = (size_t)c->leaf->elements, row_size = elements * c->width;
  for (size_t row = 0; row < (size_t)c->count / elements; row++) {
    const uint8_t *own = valid + row * elements;
    if (elements > 1 && memchr(own, !own[0], elements)) return BL_PARTLY_NULL(error);
    valid[row] = own[0];
    if (!valid[row]) memset(c->data.bytes + row * row_size, 0, row_size);
  }
  return BL_OK;
}

bl_status bl_ipc_column_read(bl_ipc_column *c, int64_t first, int64_t n_events, bl_values *values,
                             bl_error *error) {
  const bl_leaf *leaf = c->leaf;
  bool plain = !leaf->index_dtype && leaf->branch->type.dtype != BL_BOOL;
  *values = (bl_values){0};
  c->first = first;
  c->count = n_events;
  c->masked = c->has_void_rows = false;
  for (int s = 0; s < leaf->n_steps; s++) {
    const bl_path_step *step = &leaf->steps[s];
    const struct ArrowArray *array = c->arrays[s];
    c->first += array->offset;
    if (array->null_count) BL_TRY(mask(c, array->buffers[0], error));
    if (step->kind == BL_PATH_ARRAY) BL_TRY(enter_array(c, step->size, error));
    if (step->kind != BL_PATH_LIST) continue;
    bool large = step->size == sizeof(int64_t);
    if (large && plain && !c->has_nulls) { /* nothing is copied, so offsets need not start at 0 */
      values->offsets = (const int64_t *)array->buffers[1] + c->first;
      c->first = 0;
    } else {
      BL_TRY(enter_list(c, array->buffers[1], large, error));
      values->offsets = (const int64_t *)c->offsets.bytes;
    }
  }
  const struct ArrowArray *numbers = c->arrays[leaf->n_steps - 1];
  if (plain && !c->masked && !c->has_void_rows) {
    values->data = (const uint8_t *)numbers->buffers[1] + c->first * c->width;
    return BL_OK;
  }
  BL_TRY(copy_numbers(c, numbers, error));
  if (c->has_void_rows) empty_null_lists(c, n_events);
  if (c->masked) BL_TRY(settle_missing(c, error));
  values->data = c->data.bytes;
  values->valid = c->masked ? c->valid.bytes : NULL;
  return BL_OK;
}
