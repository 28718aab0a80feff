#include "ipc_column.h"

#include <string.h>

struct bl_ipc_column {
  const bl_leaf *leaf;
  size_t width; /* of a number */
  const bl_ipc_batch *batch;
  bl_ipc_node *nodes; /* one for each step */

  /* The slots that are wanted of the step at hand, and which of them no null covers. */
  int64_t first, count;
  bool masked; /* else all are valid, whatever `valid` holds */
  bl_scratch valid;

  bool has_null_lists;
  bl_scratch listed; /* then, for each event, whether its list is present */
  bl_scratch offsets, data, bits, indices;

  int64_t n_entries; /* of the dictionary */
  bl_scratch entries, valid_entries;
};

static bl_status reserve(bl_scratch *buffer, int64_t count, size_t width, bl_error *error) {
  return bl_scratch_reserve(buffer, (size_t)count * width, BL_ERR_INPUT, error);
}

bl_ipc_column *bl_ipc_column_new(const bl_leaf *leaf, bl_arena *arena) {
  bl_ipc_column *c = BL_NEW(arena, bl_ipc_column, 1);
  c->leaf = leaf;
  c->width = bl_dtype_size(leaf->branch->type.dtype);
  c->nodes = BL_NEW(arena, bl_ipc_node, leaf->n_steps);
  return c;
}

void bl_ipc_column_release(bl_ipc_column *c) {
  bl_scratch *all[] = {&c->valid, &c->listed,  &c->offsets, &c->data,
                       &c->bits,  &c->indices, &c->entries, &c->valid_entries};
  for (size_t b = 0; b < BL_COUNT(all); b++) bl_scratch_release(all[b]);
}

bl_status bl_ipc_column_open(bl_ipc_column *c, bl_ipc_batch *batch, double *bytes,
                             bl_error *error) {
  c->batch = batch;
  int64_t least = batch->message.length;
  for (int s = 0; s < c->leaf->n_steps; s++) {
    const bl_path_step *step = &c->leaf->steps[s];
    BL_TRY(bl_ipc_batch_find(batch, step, &c->nodes[s], error));
    int64_t length = c->nodes[s].length;
    if (length < least || (s == 0 && length != least) ||
        __builtin_mul_overflow(length, step->kind == BL_PATH_ARRAY ? step->size : 1, &least)) {
      return BL_DAMAGED(error, "its length does not match that of its record batch");
    }
    if (step->kind == BL_PATH_LIST) {
      *bytes += (double)length * sizeof(int64_t);
      least = 0;
    }
  }
  *bytes += (double)least * (double)c->width;
  return BL_OK;
}

/* This bounds every length on the path by the size of real data, before memory is taken for it. */
static bl_status check_size(const bl_ipc_node *node, bl_dtype dtype, bl_error *error) {
  int64_t size = node->data->size;
  int64_t room = dtype == BL_BOOL ? size * 8 : size / (int64_t)bl_dtype_size(dtype);
  return node->length > room ? BL_DAMAGED(error, "a buffer is too short") : BL_OK;
}

/* Sets a byte for each wanted slot to its bit, or with `combine` clears those whose bit is 0. */
static bl_status read_bits(bl_ipc_column *c, const bl_ipc_span *span, bool combine,
                           uint8_t *restrict to, bl_error *error) {
  int64_t count = c->count, skip = c->first % 8, size = (skip + count + 7) / 8;
  BL_TRY(reserve(&c->bits, size, 1, error));
  BL_TRY(bl_ipc_batch_read(c->batch, span, c->first / 8, size, c->bits.bytes, error));
  const uint8_t *bits = c->bits.bytes;
  if (!combine) memset(to, 1, (size_t)count);
  for (int64_t i = 0; i < count; i++) to[i] &= bits[(skip + i) >> 3] >> ((skip + i) & 7);
  return BL_OK;
}

static bl_status read_validity(bl_ipc_column *c, const bl_ipc_node *node, bl_error *error) {
  if (!node->validity) return BL_OK;
  BL_TRY(reserve(&c->valid, c->count, 1, error));
  BL_TRY(read_bits(c, node->validity, c->masked, c->valid.bytes, error));
  c->masked = true;
  return BL_OK;
}

static bl_status read_numbers(bl_ipc_column *c, const bl_ipc_node *node, bl_dtype dtype,
                              bl_scratch *to, bl_error *error) {
  int64_t width = (int64_t)bl_dtype_size(dtype);
  BL_TRY(reserve(to, c->count, (size_t)width, error));
  if (dtype == BL_BOOL) return read_bits(c, node->data, false, to->bytes, error);
  return bl_ipc_batch_read(c->batch, node->data, c->first * width, c->count * width, to->bytes,
                           error);
}

/* Goes from events to rows. */
static bl_status enter_list(bl_ipc_column *c, const bl_ipc_node *node, int64_t width,
                            bl_error *error) {
  int64_t count = c->count;
  BL_TRY(reserve(&c->offsets, count + 1, sizeof(int64_t), error));
  int64_t *offsets = (int64_t *)c->offsets.bytes;
  if (c->first > node->data->size) return BL_DAMAGED(error, "a buffer is too short");
  BL_TRY(bl_ipc_batch_read(c->batch, node->data, c->first * width, (count + 1) * width, offsets,
                           error));
  if (width == sizeof(int32_t)) {
    for (int64_t e = count; e >= 0; e--) offsets[e] = ((const int32_t *)offsets)[e];
  }
  int64_t first = offsets[0];
  bool bad = first < 0 || offsets[count] > node[1].length;
  for (int64_t e = 0; e < count; e++) bad |= offsets[e] > offsets[e + 1];
  if (bad) return BL_DAMAGED(error, "its list offsets are not valid");
  for (int64_t e = 0; e <= count; e++) offsets[e] -= first;

  c->has_null_lists = c->masked;
  if (c->masked) {
    bl_scratch spare = c->listed;
    c->listed = c->valid;
    c->valid = spare;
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
static void empty_null_lists(bl_ipc_column *c, int64_t n_events, uint8_t *numbers, size_t width) {
  if (c->masked) drop_unlisted(c, n_events, c->valid.bytes, 1);
  c->count = drop_unlisted(c, n_events, numbers, width);
  int64_t *offsets = (int64_t *)c->offsets.bytes;
  for (int64_t e = 0, begin = 0; e < n_events; e++) {
    int64_t end = offsets[e + 1];
    offsets[e + 1] = offsets[e] + (c->listed.bytes[e] ? end - begin : 0);
    begin = end;
  }
}

static bl_status look_up(bl_ipc_column *c, bl_error *error) {
  size_t index_width = bl_dtype_size(c->leaf->index_dtype);
  uint64_t sign = c->leaf->index_dtype <= BL_I64 ? (uint64_t)1 << (8 * index_width - 1) : 0;
  BL_TRY(reserve(&c->data, c->count, c->width, error));
  BL_TRY(reserve(&c->valid, c->count, 1, error));
  for (size_t i = 0; i < (size_t)c->count; i++) {
    if (c->masked && !c->valid.bytes[i]) continue;
    uint64_t index = 0;
    memcpy(&index, c->indices.bytes + i * index_width, index_width);
    if ((index & sign) || index >= (uint64_t)c->n_entries) {
      return BL_DAMAGED(error, "an index lies outside its dictionary");
    }
    memcpy(c->data.bytes + i * c->width, c->entries.bytes + index * c->width, c->width);
    c->valid.bytes[i] = c->valid_entries.bytes[index];
  }
  c->masked = true;
  return BL_OK;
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
  const bl_ipc_node *last = &c->nodes[leaf->n_steps - 1];
  bl_dtype stored = leaf->index_dtype ? leaf->index_dtype : leaf->branch->type.dtype;
  BL_TRY(check_size(last, stored, error));
  c->first = first;
  c->count = n_events;
  c->masked = false;
  for (int s = 0; s < leaf->n_steps; s++) {
    const bl_path_step *step = &leaf->steps[s];
    BL_TRY(read_validity(c, &c->nodes[s], error));
    if (step->kind == BL_PATH_LIST) BL_TRY(enter_list(c, &c->nodes[s], step->size, error));
    if (step->kind == BL_PATH_ARRAY) BL_TRY(enter_array(c, step->size, error));
  }
  const int64_t *offsets = (const int64_t *)c->offsets.bytes;
  bool as_stored = !c->masked && !c->has_null_lists && !leaf->index_dtype && stored != BL_BOOL;
  if (as_stored && last->data->in_memory) {
    *values = (bl_values){offsets, last->data->memory.bytes + (size_t)c->first * c->width, NULL};
    return BL_OK;
  }
  bl_scratch *numbers = leaf->index_dtype ? &c->indices : &c->data;
  BL_TRY(read_numbers(c, last, stored, numbers, error));
  if (c->has_null_lists) empty_null_lists(c, n_events, numbers->bytes, bl_dtype_size(stored));
  if (leaf->index_dtype) BL_TRY(look_up(c, error));
  if (c->masked) BL_TRY(settle_missing(c, error));
  *values = (bl_values){offsets, c->data.bytes, c->masked ? c->valid.bytes : NULL};
  return BL_OK;
}

bl_status bl_ipc_column_learn(bl_ipc_column *c, bl_ipc_batch *dictionary, bl_error *error) {
  bl_dtype dtype = c->leaf->branch->type.dtype;
  bl_ipc_node node;
  BL_TRY(bl_ipc_batch_find(dictionary, &(bl_path_step){.kind = BL_PATH_NUMBER}, &node, error));
  BL_TRY(bl_ipc_batch_load(dictionary, NULL, error));
  BL_TRY(check_size(&node, dtype, error));
  c->batch = dictionary;
  c->first = 0;
  c->count = node.length;
  BL_TRY(read_numbers(c, &node, dtype, &c->data, error));

  int64_t kept = dictionary->message.is_delta ? c->n_entries : 0;
  c->n_entries = kept + c->count;
  BL_TRY(reserve(&c->entries, c->n_entries, c->width, error));
  BL_TRY(reserve(&c->valid_entries, c->n_entries, 1, error));
  memcpy(c->entries.bytes + (size_t)kept * c->width, c->data.bytes, (size_t)c->count * c->width);
  uint8_t *valid = memset(c->valid_entries.bytes + kept, 1, (size_t)c->count);
  return node.validity ? read_bits(c, node.validity, true, valid, error) : BL_OK;
}
