/* A version 1 data page is a header, and then, compressed together, the repetition levels, the
 * definition levels and the values that are present. parquet_column.c says what levels mean. */
#include "parquet_page.h"

#include <string.h>

#include "shim/arrow.h"

enum {
  PAGE_BYTES = 1 << 19,
  MAX_PAGE_BYTES = 1 << 30, /* the format's sizes are int32 */
  HEADER_ROOM = 64,
  LONG_RUN = 8,    /* groups of 8 equal levels that are worth a run of their own */
  MAX_PACKED = 63, /* groups in a bit-packed run whose header is one byte */
  LEAST_PART = 2048
};

/* What a page needs only while it is encoded. */
typedef struct encoder {
  bl_parquet_page *page;
  const bl_branch *branch;
  size_t first_row, rows;
  size_t elements; /* in a row */
  bl_scratch levels, present, widened, plain;
  size_t used; /* of `plain` */
  /* Stretches of `plain` that differ in kind, and compress better and faster apart. */
  size_t parts[1 + sizeof(double)];
  size_t n_parts;
} encoder;

bl_parquet_encoding bl_parquet_encoding_of(bl_dtype dtype) {
  if (dtype == BL_BOOL) return BL_PARQUET_PLAIN;
  return dtype >= BL_F16 ? BL_PARQUET_SPLIT : BL_PARQUET_DELTA;
}

static size_t row_of(const bl_parquet_page *page, int64_t event) {
  return (size_t)(page->offsets ? page->offsets[event] : event);
}

void bl_parquet_page_cut(bl_parquet_page *page, int64_t end) {
  /* Small numbers grow to four bytes on their way, and so does an event without rows. */
  size_t width = bl_dtype_size(page->column->branch->type.dtype);
  size_t row_size = page->column->row_size * (width < 4 ? 4 / width : 1);
  size_t limit = row_of(page, page->first) + PAGE_BYTES / row_size;
  int64_t fits = 1, most = end - page->first < PAGE_BYTES / 4 ? end - page->first : PAGE_BYTES / 4;
  while (fits < most) {
    int64_t middle = most - (most - fits) / 2;
    if (row_of(page, page->first + middle) <= limit) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  page->n_events = fits;
}

static bl_status reserve(bl_scratch *buffer, size_t size, bl_error *error) {
  return bl_scratch_reserve(buffer, size, BL_ERR_OUTPUT, error);
}

static uint8_t *put_varint(uint8_t *to, uint32_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = (uint8_t)(value | 0x80);
  *to++ = (uint8_t)value;
  return to;
}

/* How many groups from the first on, up to `most`, hold one level throughout. */
static size_t run_length(const uint64_t *groups, size_t most) {
  uint64_t same = (groups[0] & 0xff) * 0x0101010101010101;
  size_t count = 0;
  while (count < most && groups[count] == same) count++;
  return count;
}

/* Squeezes eight levels, one to a byte, into `width` bytes. */
static uint64_t squeeze(uint64_t group, int width) {
  group = (group | group >> (8 - width)) & ((1U << 2 * width) - 1) * 0x0001000100010001;
  group = (group | group >> (16 - 2 * width)) & ((1U << 4 * width) - 1) * 0x0000000100000001;
  return (group | group >> (32 - 4 * width)) & 0xffffffff;
}

/* Appends `levels`, none above `max`, as their size and a mix of repeated and bit-packed runs. */
static bl_status put_levels(encoder *e, int max, bl_error *error) {
  size_t count = (size_t)e->page->n_levels, whole = count / 8, n_groups = (count + 7) / 8;
  BL_TRY(reserve(&e->plain, e->used + 5 * n_groups + 16, error));
  memset(e->levels.bytes + count, 0, 8 * n_groups - count);
  const uint64_t *groups = (const uint64_t *)e->levels.bytes;
  int width = 32 - __builtin_clz((unsigned)max);
  uint8_t *start = e->plain.bytes + e->used + sizeof(uint32_t), *to = start;
  for (size_t g = 0; g < n_groups;) {
    size_t run = run_length(groups + g, whole - g);
    if (run >= LONG_RUN) {
      to = put_varint(to, (uint32_t)(8 * run) << 1);
      *to++ = (uint8_t)groups[g];
      g += run;
      continue;
    }
    uint8_t *header = to++;
    unsigned packed = 0;
    do {
      uint64_t bits = squeeze(groups[g++], width);
      memcpy(to, &bits, sizeof(uint32_t));
      to += width;
    } while (++packed < MAX_PACKED && g < n_groups &&
             (g + LONG_RUN > whole || run_length(groups + g, LONG_RUN) < LONG_RUN));
    *header = (uint8_t)(packed << 1 | 1);
  }
  memcpy(start - sizeof(uint32_t), &(uint32_t){(uint32_t)(to - start)}, sizeof(uint32_t));
  e->used = (size_t)(to - e->plain.bytes);
  return BL_OK;
}

/* An event has a level for each of its numbers, or one if it has no rows. The page comes by value,
 * or each store of a byte would make the compiler read it again. */
static void make_repetitions(bl_parquet_page page, size_t elements, int max, uint8_t *levels) {
  const bl_branch *branch = page.column->branch;
  const int rank = branch->type.rank;
  memset(levels, max, (size_t)page.n_levels);
  for (int64_t event = page.first; event < page.first + page.n_events; event++) {
    size_t count = (row_of(&page, event + 1) - row_of(&page, event)) * elements, stride = 1;
    for (int d = rank; d-- > 0;) {
      stride *= (size_t)branch->type.shape[d];
      for (size_t i = stride; i < count; i += stride) levels[i] = (uint8_t)(branch->jagged + d);
    }
    *levels = 0;
    levels += count + (count == 0);
  }
}

static void make_definitions(bl_parquet_page page, size_t elements, int max, uint8_t *levels) {
  const uint8_t *valid = page.column->missing ? page.column->valid.bytes : NULL;
  size_t numbers =
      (row_of(&page, page.first + page.n_events) - row_of(&page, page.first)) * elements;
  memset(levels, max, (size_t)page.n_levels);
  if (!valid && numbers == (size_t)page.n_levels) return;
  for (int64_t event = page.first; event < page.first + page.n_events; event++) {
    size_t first = row_of(&page, event), rows = row_of(&page, event + 1) - first;
    *levels = rows ? (uint8_t)max : 0;
    for (size_t row = 0; valid && row < rows; row++) {
      uint8_t level = (uint8_t)(max - 1 + valid[first + row]);
      levels[row * elements] = level;
      if (elements > 1) memset(levels + row * elements, level, elements);
    }
    levels += rows * elements + (rows == 0);
  }
}

static inline __attribute__((always_inline)) size_t keep_valid(uint8_t *to, const uint8_t *from,
                                                               const uint8_t *valid, size_t rows,
                                                               size_t row_size) {
  size_t kept = 0;
  for (size_t row = 0; row < rows; row++) {
    memcpy(to + kept * row_size, from + row * row_size, row_size);
    kept += valid[row];
  }
  return kept;
}

/* Puts the first bytes of all numbers first, then their second bytes, and so on. */
static inline __attribute__((always_inline)) void split(uint8_t *restrict to,
                                                        const uint8_t *restrict from, size_t count,
                                                        size_t width) {
  enum { TILE = 64 }; /* in a local tile, the compiler knows that the planes do not overlap */
  size_t i = 0;
  for (; i + TILE <= count; i += TILE) {
    uint8_t tile[sizeof(double)][TILE];
    for (size_t t = 0; t < TILE; t++) {
      for (size_t b = 0; b < width; b++) tile[b][t] = from[(i + t) * width + b];
    }
    for (size_t b = 0; b < width; b++) memcpy(to + b * count + i, tile[b], TILE);
  }
  for (; i < count; i++) {
    for (size_t b = 0; b < width; b++) to[b * count + i] = from[i * width + b];
  }
}

static bl_status put_integers(encoder *e, const void *values, size_t count, bl_error *error) {
  bl_dtype dtype = e->branch->type.dtype;
  size_t width = bl_dtype_size(dtype);
  if (width < sizeof(int32_t)) {
    BL_TRY(reserve(&e->widened, count * sizeof(int32_t), error));
    int32_t *wide = (int32_t *)e->widened.bytes;
    /* Flipping the sign bit and taking it off again extends it. */
    int32_t sign = dtype <= BL_I64 ? 1 << (8 * width - 1) : 0;
    for (size_t i = 0; i < count; i++) {
      int32_t bits = width == 1 ? ((const uint8_t *)values)[i] : ((const uint16_t *)values)[i];
      wide[i] = (bits ^ sign) - sign;
    }
    values = wide;
  }
  return bl_parquet_delta(width == 8, values, (int)count, &e->plain, &e->used, error);
}

static bl_status put_values(encoder *e, bl_error *error) {
  const bl_gathered *column = e->page->column;
  size_t size = column->row_size, rows = e->rows;
  const uint8_t *values = column->data.bytes + e->first_row * size;
  if (column->missing) {
    BL_TRY(reserve(&e->present, rows * size, error));
    const uint8_t *valid = column->valid.bytes + e->first_row;
    rows = size == 4 ? keep_valid(e->present.bytes, values, valid, rows, 4)
                     : keep_valid(e->present.bytes, values, valid, rows, size);
    values = e->present.bytes;
  }
  size_t count = rows * e->elements, width = size / e->elements, before = e->used, planes = 1;
  bl_parquet_encoding encoding = bl_parquet_encoding_of(e->branch->type.dtype);
  if (encoding == BL_PARQUET_DELTA) {
    BL_TRY(put_integers(e, values, count, error));
  } else {
    e->used += encoding == BL_PARQUET_PLAIN ? (count + 7) / 8 : count * width;
    BL_TRY(reserve(&e->plain, e->used, error));
    uint8_t *to = e->plain.bytes + before;
    switch (width) {
    case 1: bl_bits_pack(to, values, count); break;
    case 2: split(to, values, count, 2); break;
    case 4: split(to, values, count, 4); break;
    default: split(to, values, count, 8);
    }
    planes = width;
  }
  size_t plane_size = (e->used - before) / planes;
  if (plane_size < LEAST_PART) {
    e->parts[e->n_parts++] = e->used;
  } else {
    if (before) e->parts[e->n_parts++] = before;
    while (planes--) e->parts[e->n_parts++] = plane_size;
  }
  return BL_OK;
}

/* Appends the next int32 fields of a struct in Thrift's compact protocol. */
static uint8_t *put_fields(uint8_t *to, const int32_t *values, size_t count) {
  for (size_t f = 0; f < count; f++) {
    *to++ = 0x15;
    to = put_varint(to, (uint32_t)values[f] << 1 ^ (uint32_t)(values[f] >> 31));
  }
  return to;
}

static bl_status seal(encoder *e, bl_error *error) {
  bl_parquet_page *page = e->page;
  size_t size = e->used + e->used / 128 + 512; /* what zstd makes of noise */
  BL_TRY(reserve(&page->memory, HEADER_ROOM + size, error));
  uint8_t *body = page->memory.bytes + HEADER_ROOM;
  BL_TRY(bl_arrow_compress(e->plain.bytes, e->parts, e->n_parts, body, &size, error));

  /* PageHeader {DATA_PAGE, sizes, checksum, DataPageHeader {count, encodings}} */
  int32_t outer[] = {0, (int32_t)e->used, (int32_t)size, (int32_t)bl_arrow_crc32(body, size)};
  int32_t inner[] = {(int32_t)page->n_levels, bl_parquet_encoding_of(e->branch->type.dtype),
                     BL_PARQUET_RLE, BL_PARQUET_RLE};
  uint8_t header[HEADER_ROOM] = {0};
  uint8_t *end = put_fields(header, outer, BL_COUNT(outer));
  *end++ = 0x1c;
  end = put_fields(end, inner, BL_COUNT(inner)) + 2; /* a zero ends each struct */
  size_t header_size = (size_t)(end - header);
  page->bytes = memcpy(body - header_size, header, header_size);
  page->size = header_size + size;
  page->plain_size = header_size + e->used;
  return BL_OK;
}

static bl_status encode(encoder *e, bl_error *error) {
  bl_parquet_page *page = e->page;
  size_t width = page->column->row_size / e->elements;
  if (e->rows * e->elements > MAX_PAGE_BYTES / (width < 4 ? 4 : width)) {
    return BL_FAIL(error, BL_ERR_OUTPUT, "one event has over 1 GiB of it, too much for Parquet");
  }
  size_t count = e->rows * e->elements;
  for (int64_t i = page->first; page->offsets && i < page->first + page->n_events; i++) {
    count += page->offsets[i] == page->offsets[i + 1];
  }
  page->n_levels = (int64_t)count;

  int lists = e->branch->jagged + e->branch->type.rank, full = lists + e->branch->nullable;
  BL_TRY(reserve(&e->levels, full ? count + 8 : 0, error));
  if (lists) {
    make_repetitions(*page, e->elements, lists, e->levels.bytes);
    BL_TRY(put_levels(e, lists, error));
  }
  if (full) {
    make_definitions(*page, e->elements, full, e->levels.bytes);
    BL_TRY(put_levels(e, full, error));
  }
  BL_TRY(put_values(e, error));
  return seal(e, error);
}

bl_status bl_parquet_page_encode(bl_parquet_page *page, bl_error *error) {
  const bl_branch *branch = page->column->branch;
  encoder e = {.page = page,
               .branch = branch,
               .first_row = row_of(page, page->first),
               .rows = row_of(page, page->first + page->n_events) - row_of(page, page->first),
               .elements = page->column->row_size / bl_dtype_size(branch->type.dtype)};
  bl_status status = encode(&e, error);
  bl_scratch_release(&e.levels);
  bl_scratch_release(&e.present);
  bl_scratch_release(&e.widened);
  bl_scratch_release(&e.plain);
  return status;
}
