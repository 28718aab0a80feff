#include "tree_column.h"

#include <inttypes.h>

#include "beamlet/element.h"
#include "blocks.h"

enum { DEFAULT_BITS = 12 };

static bl_status reserve(bl_scratch *scratch, size_t size, bl_error *error) {
  return bl_scratch_reserve(scratch, size, BL_ERR_INPUT, error);
}

static int64_t end_of(const bl_tree_column *c, int index) {
  return index < c->baskets.n_written ? c->baskets.places[index + 1].first : c->baskets.n_entries;
}

bl_status bl_tree_column_start(bl_tree_column *c, const bl_root_input *input, int64_t n_entries,
                               int64_t first, bl_error *error) {
  c->baskets = bl_tbranch_baskets(c->layout->leaf->branch, input->arena);
  if (c->baskets.n_entries != n_entries) {
    return BL_FAIL(error, BL_ERR_INPUT, "it has %" PRId64 " entries, but its tree has %" PRId64,
                   c->baskets.n_entries, n_entries);
  }
  /* ROOT's offsets would be wrong for these. */
  if (c->baskets.omits_offsets && c->branch->jagged &&
      (c->branch->type.rank || c->layout->coding)) {
    return BL_FAIL(error, BL_ERR_INPUT, "its type cannot be read with kGenerateOffsetMap");
  }
  const bl_tplace *places = c->baskets.places;
  bool bad = places[0].first != 0;
  for (int i = 0; i <= c->baskets.n_written; i++) bad |= end_of(c, i) < places[i].first;
  if (bad) return BL_DAMAGED(error, "its baskets are out of order");
  c->wanted = BL_NEW(input->arena, bl_wanted, (size_t)c->baskets.n_written + 1);
  for (c->index = -1; end_of(c, c->index + 1) <= first;) c->index++;
  return BL_OK;
}

/* Stores what ROOT has read in the way that a file would. */
static bl_status load(bl_tree_column *c, bl_wanted *wanted, bl_error *error) {
  bl_tbasket from;
  BL_TRY(bl_tbranch_load(c->layout->leaf->branch, wanted->index, &from, error));
  if (from.start < 0 || from.end < from.start || from.n_entries < 0) {
    return BL_DAMAGED(error, "a basket's sizes are wrong");
  }
  size_t size = (size_t)(from.end - from.start), n_offsets = from.offsets ? from.n_entries : 0;
  wanted->basket = (bl_basket){NULL, size + 4 + 4 * n_offsets, size, from.start, from.n_entries};
  BL_TRY(reserve(&c->fetched, wanted->at + wanted->basket.size, error));
  uint8_t *to = mempcpy(c->fetched.bytes + wanted->at, from.buffer + from.start, size);
  bl_swap_numbers(to + 4, from.offsets, n_offsets, 4);
  return BL_OK;
}

bl_status bl_tree_column_plan(bl_tree_column *c, const bl_root_input *input, int64_t end,
                              bl_error *error) {
  size_t at = 0;
  c->n_wanted = 0;
  for (int i = c->index + 1; i <= c->baskets.n_written && c->baskets.places[i].first < end; i++) {
    const bl_tplace *place = &c->baskets.places[i];
    if (end_of(c, i) == place->first) continue;
    bl_wanted *wanted = &c->wanted[c->n_wanted++];
    bool by_root = c->baskets.omits_offsets && c->branch->jagged;
    *wanted = (bl_wanted){i, by_root || i == c->baskets.n_written || !place->position, .at = at};
    if (wanted->loaded) {
      BL_TRY_IN(load(c, wanted, error), error, "basket %d", i);
      at += wanted->basket.size;
    } else if (place->position < 0 || place->size < BL_KEY_HEADER_SIZE + BL_KEY_TAIL ||
               place->position > input->size - place->size) {
      return BL_DAMAGED(error, "basket %d lies outside it", i);
    } else if (input->local.descriptor < 0) {
      at += (size_t)place->size;
    }
  }
  return reserve(&c->fetched, at, error);
}

static bl_status unpack(bl_tree_column *c, const bl_tplace *place, const uint8_t *record,
                        bl_error *error) {
  bl_tpacked stored;
  BL_TRY(bl_basket_of(record, place->position, place->size, &stored, error));
  const uint8_t *packed = stored.bytes;
  size_t size = (size_t)stored.size, unpacked_size = (size_t)stored.unpacked_size;
  BL_TRY(reserve(&c->unpacked, unpacked_size, error));
  c->basket = (bl_basket){c->unpacked.bytes, unpacked_size, (size_t)stored.data_size,
                          place->size - stored.size, stored.n_entries};
  if (size != unpacked_size) {
    return bl_blocks_unpack(packed, size, c->unpacked.bytes, unpacked_size, error);
  }
  memcpy(c->unpacked.bytes, packed, size);
  return BL_OK;
}

static bl_status check_sizes(const bl_tree_column *c, bl_error *error) {
  const bl_basket *b = &c->basket;
  size_t n = (size_t)b->n_entries;
  bool good = b->n_entries == end_of(c, c->index) - c->baskets.places[c->index].first &&
              b->data_size <= b->size &&
              (c->branch->jagged ? b->size - b->data_size >= 4 + 4 * n
                                 : b->data_size == n * c->layout->entry_size);
  return good ? BL_OK : BL_DAMAGED(error, "a basket's sizes do not fit its branch");
}

static bl_status open_basket(bl_tree_column *c, const bl_root_input *input, const bl_wanted *wanted,
                             bl_error *error) {
  const bl_tplace *place = &c->baskets.places[c->index = wanted->index];
  if (wanted->loaded) {
    c->basket = wanted->basket;
    BL_TRY(reserve(&c->unpacked, c->basket.size, error));
    c->basket.bytes = memcpy(c->unpacked.bytes, c->fetched.bytes + wanted->at, c->basket.size);
  } else if (input->local.descriptor < 0) {
    BL_TRY(unpack(c, place, c->fetched.bytes + wanted->at, error));
  } else {
    bl_scratch record = {0};
    BL_TRY(reserve(&record, (size_t)place->size, error));
    bl_status status =
        bl_infile_read(&input->local, place->position, (size_t)place->size, record.bytes, error);
    if (status == BL_OK) status = unpack(c, place, record.bytes, error);
    bl_scratch_release(&record);
    BL_TRY(status);
  }
  return check_sizes(c, error);
}

/* As TBufferFile reads a Float16_t or a Double32_t. */
static double widen(const bl_leaf_layout *layout, const uint8_t *from) {
  const bl_tleaf *leaf = layout->leaf;
  uint32_t bits = (uint32_t)bl_big_endian(from, layout->width);
  if (layout->coding == BL_CODED_RANGE) return bits / leaf->factor + leaf->low;
  if (layout->coding == BL_CODED_BITS) {
    int kept = leaf->low >= 1 && leaf->low <= 22 ? (int)leaf->low : DEFAULT_BITS;
    uint32_t low = bits & 0xffff, sign = low >> (kept + 1) & 1;
    bits = sign << 31 | bits >> 16 << 23 | (low & ((2U << kept) - 1)) << (23 - kept);
  }
  return bl_load_double(&bits, BL_F32, 0);
}

static void convert(const bl_tree_column *c, uint8_t *to, const uint8_t *from, size_t count) {
  const bl_leaf_layout *layout = c->layout;
  bl_dtype dtype = c->branch->type.dtype;
  if (dtype == BL_BOOL) {
    for (size_t i = 0; i < count; i++) to[i] = from[i] != 0;
  } else if (layout->coding == BL_CODED_PLAIN) {
    bl_swap_numbers(to, from, count, layout->width);
  } else {
    for (size_t i = 0; i < count; i++) {
      double value = widen(layout, from + i * layout->width);
      bl_convert_value(to, dtype, (int64_t)i, &value, BL_F64, 0);
    }
  }
}

/* Where an entry of a jagged basket begins, which is unchecked. */
static size_t offset_of(const bl_basket *b, size_t entry) {
  if (entry == (size_t)b->n_entries) return b->data_size;
  uint32_t offset;
  memcpy(&offset, b->bytes + b->data_size + 4 + 4 * entry, sizeof offset);
  return __builtin_bswap32(offset) - (uint32_t)b->key_size;
}

/* Fills in offsets[1] to offsets[count], for the basket's entries from `first` on. */
static bl_status count_rows(const bl_tree_column *c, size_t first, size_t count, int64_t *offsets,
                            bl_error *error) {
  const bl_basket b = c->basket;
  const size_t header = c->layout->header, row_size = c->layout->row_size;
  const bool sized = c->layout->sized, is_power = (row_size & (row_size - 1)) == 0;
  const int shift = __builtin_ctzll(row_size);
  size_t begin = offset_of(&b, first);
  int64_t total = offsets[0];
  for (size_t e = 0, end; e < count; e++, begin = end) {
    end = offset_of(&b, first + e + 1);
    size_t size = end - begin - header, rows = is_power ? size >> shift : size / row_size;
    if (end > b.data_size || end < begin + header || rows * row_size != size ||
        (sized && bl_big_endian(b.bytes + begin + header - 4, 4) != rows)) {
      return BL_DAMAGED(error, "an entry's size does not fit its branch");
    }
    offsets[e + 1] = total += (int64_t)rows;
  }
  return BL_OK;
}

/* Appends `count` of the basket's entries, from `first` on, to the `done` of the range. */
static bl_status decode(bl_tree_column *c, size_t first, size_t count, size_t done,
                        bl_error *error) {
  const bl_leaf_layout *layout = c->layout;
  const bl_basket *b = &c->basket;
  size_t size = bl_type_size(&c->branch->type), numbers = layout->row_size / layout->width;
  if (!c->branch->jagged) {
    BL_TRY(reserve(&c->data, (done + count) * size, error));
    const uint8_t *from = b->bytes + first * layout->entry_size + layout->header;
    size_t run = layout->entry_size == layout->row_size ? count : 1;
    for (size_t e = 0; e < count; e += run) {
      convert(c, c->data.bytes + (done + e) * size, from + e * layout->entry_size, run * numbers);
    }
    return BL_OK;
  }
  int64_t *offsets = (int64_t *)c->offsets.bytes + done;
  BL_TRY(count_rows(c, first, count, offsets, error));
  BL_TRY(reserve(&c->data, (size_t)offsets[count] * size, error));
  const uint8_t *from = b->bytes + offset_of(b, first);
  for (size_t e = 0, run = layout->header ? 1 : count; e < count; e += run) {
    size_t rows = (size_t)(offsets[e + run] - offsets[e]);
    convert(c, c->data.bytes + (size_t)offsets[e] * size, from + layout->header, rows * numbers);
    from += layout->header + rows * layout->row_size;
  }
  return BL_OK;
}

bl_status bl_tree_column_read(bl_tree_column *c, const bl_root_input *input, int64_t first,
                              int64_t end, bl_values *values, bl_error *error) {
  if (c->branch->jagged) {
    BL_TRY(reserve(&c->offsets, (size_t)(end - first + 1) * sizeof(int64_t), error));
    *(int64_t *)c->offsets.bytes = 0;
  }
  const bl_wanted *wanted = c->wanted;
  for (int64_t at = first, stop; at < end; at = stop) {
    if (at >= end_of(c, c->index)) {
      BL_TRY_IN(open_basket(c, input, wanted++, error), error, "entry %" PRId64, at);
    }
    stop = end < end_of(c, c->index) ? end : end_of(c, c->index);
    size_t within = (size_t)(at - c->baskets.places[c->index].first);
    BL_TRY_IN(decode(c, within, (size_t)(stop - at), (size_t)(at - first), error), error,
              "entry %" PRId64, at);
  }
  *values = (bl_values){.offsets = (const int64_t *)c->offsets.bytes, .data = c->data.bytes};
  return BL_OK;
}

void bl_tree_column_release(bl_tree_column *c) {
  bl_scratch_release(&c->fetched);
  bl_scratch_release(&c->unpacked);
  bl_scratch_release(&c->offsets);
  bl_scratch_release(&c->data);
}
