/* parquet_column.c says what levels mean. */
#include "parquet_page.h"

#include <string.h>

#include "shim/arrow.h"

enum {
  PAGE_NUMBERS = 1 << 17,
  MAX_PAGE_BYTES = 1 << 30, /* the format's sizes are int32 */
  LEAST_PLANE = 2048        /* that is worth a zstd block of its own */
};

static bl_status reserve(bl_scratch *buffer, size_t size, bl_error *error) {
  return bl_scratch_reserve(buffer, size, BL_ERR_OUTPUT, error);
}

static size_t row_of(const bl_parquet_page *page, int64_t event) {
  return (size_t)(page->offsets ? page->offsets[event] : event);
}

static size_t rows_of(const bl_parquet_page *page) {
  return row_of(page, page->first + page->n_events) - row_of(page, page->first);
}

static size_t elements_of(const bl_parquet_page *page) {
  return page->column->row_size / bl_dtype_size(page->column->branch->type.dtype);
}

bl_status bl_parquet_page_cut(bl_parquet_page *page, int64_t end, bl_error *error) {
  size_t limit = row_of(page, page->first) + PAGE_NUMBERS / elements_of(page);
  int64_t fits = 1, most = end - page->first < PAGE_NUMBERS ? end - page->first : PAGE_NUMBERS;
  while (fits < most) {
    int64_t middle = most - (most - fits) / 2;
    if (row_of(page, page->first + middle) <= limit) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  page->n_events = fits;
  size_t width = bl_dtype_size(page->column->branch->type.dtype);
  if (rows_of(page) * elements_of(page) > MAX_PAGE_BYTES / (width < 4 ? 4 : width)) {
    return BL_FAIL(error, BL_ERR_OUTPUT, "one event has over 1 GiB of it, too much for Parquet");
  }
  return BL_OK;
}

/* An event has a level for each of its numbers, or one if it has no rows. */
static size_t count_levels(const bl_parquet_page *page) {
  size_t count = rows_of(page) * elements_of(page);
  for (int64_t e = page->first; page->offsets && e < page->first + page->n_events; e++) {
    count += page->offsets[e] == page->offsets[e + 1];
  }
  return count;
}

static void fill(int16_t *levels, size_t count, int level) {
  for (size_t i = 0; i < count; i++) levels[i] = (int16_t)level;
}

/* `levels` come filled with their maximum. */
static void mark_repetitions(const bl_parquet_page *page, int16_t *levels) {
  const bl_branch *branch = page->column->branch;
  size_t elements = elements_of(page);
  for (int64_t event = page->first; event < page->first + page->n_events; event++) {
    size_t count = (row_of(page, event + 1) - row_of(page, event)) * elements, stride = 1;
    for (int d = branch->type.rank; d-- > 0;) {
      stride *= (size_t)branch->type.shape[d];
      for (size_t i = stride; i < count; i += stride) levels[i] = (int16_t)(branch->jagged + d);
    }
    *levels = 0;
    levels += count + (count == 0);
  }
}

static void mark_definitions(const bl_parquet_page *page, int max, int16_t *levels) {
  const uint8_t *valid = page->column->missing ? page->column->valid.bytes : NULL;
  size_t elements = elements_of(page);
  if (!valid && !page->offsets) return;
  for (int64_t event = page->first; event < page->first + page->n_events; event++) {
    size_t first = row_of(page, event), rows = row_of(page, event + 1) - first;
    if (rows == 0) *levels++ = 0;
    for (size_t row = 0; valid && row < rows; row++) {
      if (!valid[first + row]) fill(levels + row * elements, elements, max - 1);
    }
    levels += rows * elements;
  }
}

static bl_status encode_levels(bl_parquet_page *page, bl_scratch *work, bl_error *error) {
  const bl_branch *branch = page->column->branch;
  size_t count = count_levels(page);
  page->body->n_levels = (int)count;
  for (int kind = 0; kind < BL_LEVEL_KINDS; kind++) {
    bl_parquet_levels *own = &page->levels[kind];
    int max = branch->jagged + branch->type.rank + (kind == BL_DEFINITIONS && branch->nullable);
    if (max == 0 || own->pages_back) continue;
    BL_TRY(reserve(work, count * sizeof(int16_t), error));
    int16_t *levels = (int16_t *)work->bytes;
    fill(levels, count, max);
    if (kind == BL_REPETITIONS) mark_repetitions(page, levels);
    if (kind == BL_DEFINITIONS) mark_definitions(page, max, levels);
    BL_TRY(bl_parquet_encode_levels(levels, (int)count, max, &own->memory, &own->size, error));
  }
  return BL_OK;
}

bl_status bl_parquet_page_encode_levels(bl_parquet_page *page, bl_error *error) {
  bl_scratch work = {0};
  bl_status status = encode_levels(page, &work, error);
  bl_scratch_release(&work);
  return status;
}

/* What a body needs only while it is made. */
typedef struct workspace {
  bl_scratch present, converted, plain;
} workspace;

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

/* Gives one- and two-byte numbers the form in which the library takes them. */
static bl_status convert(bl_dtype dtype, const uint8_t *values, size_t count, bl_scratch *to,
                         bl_error *error) {
  BL_TRY(reserve(to, count * (dtype == BL_F16 ? sizeof values : sizeof(int32_t)), error));
  if (dtype == BL_F16) {
    for (size_t i = 0; i < count; i++) ((const uint8_t **)to->bytes)[i] = values + 2 * i;
    return BL_OK;
  }
  size_t width = bl_dtype_size(dtype);
  int32_t *wide = (int32_t *)to->bytes;
  /* Flipping the sign bit and taking it off again extends it. */
  int32_t sign = dtype <= BL_I64 ? 1 << (8 * width - 1) : 0;
  for (size_t i = 0; i < count; i++) {
    int32_t bits = width == 1 ? values[i] : ((const uint16_t *)values)[i];
    wide[i] = (bits ^ sign) - sign;
  }
  return BL_OK;
}

/* Appends the values that are present to `plain`. */
static bl_status put_values(const bl_parquet_page *page, workspace *w, bl_error *error) {
  const bl_gathered *column = page->column;
  size_t size = column->row_size, first = row_of(page, page->first), rows = rows_of(page);
  const uint8_t *values = column->data.bytes + first * size;
  if (column->missing) {
    BL_TRY(reserve(&w->present, rows * size, error));
    const uint8_t *valid = column->valid.bytes + first;
    rows = size == 4 ? keep_valid(w->present.bytes, values, valid, rows, 4)
                     : keep_valid(w->present.bytes, values, valid, rows, size);
    values = w->present.bytes;
  }
  size_t count = rows * elements_of(page);
  bl_dtype dtype = column->branch->type.dtype;
  if (dtype != BL_BOOL && bl_dtype_size(dtype) < sizeof(int32_t)) {
    BL_TRY(convert(dtype, values, count, &w->converted, error));
    values = w->converted.bytes;
  }
  return bl_parquet_encode_values(bl_parquet_stored(dtype), values, (int)count, &w->plain,
                                  &page->body->plain_size, error);
}

static bl_status encode_body(const bl_parquet_page *page, workspace *w, bl_error *error) {
  bl_parquet_body *body = page->body;
  for (int kind = 0; kind < BL_LEVEL_KINDS; kind++) {
    const bl_parquet_levels *levels = &(page - page->levels[kind].pages_back)->levels[kind];
    if (levels->size == 0) continue;
    BL_TRY(reserve(&w->plain, body->plain_size + levels->size, error));
    memcpy(w->plain.bytes + body->plain_size, levels->memory.bytes, levels->size);
    body->plain_size += levels->size;
  }
  size_t levels_size = body->plain_size;
  BL_TRY(put_values(page, w, error));

  /* Levels and each plane of a float's bytes differ in kind, and compress better and faster apart.
   */
  bl_dtype dtype = page->column->branch->type.dtype;
  size_t planes = dtype >= BL_F16 ? bl_dtype_size(dtype) : 1;
  size_t plane_size = (body->plain_size - levels_size) / planes;
  size_t parts[1 + sizeof(double)] = {body->plain_size}, n_parts = 1;
  if (plane_size >= LEAST_PLANE) {
    parts[0] = levels_size;
    while (planes--) parts[n_parts++] = plane_size;
  }
  body->size = body->plain_size + body->plain_size / 128 + 512; /* what zstd makes of noise */
  BL_TRY(reserve(&body->memory, body->size, error));
  return bl_arrow_compress(w->plain.bytes, parts, n_parts, body->memory.bytes, &body->size, error);
}

bl_status bl_parquet_page_encode_body(const bl_parquet_page *page, bl_error *error) {
  workspace w = {0};
  bl_status status = encode_body(page, &w, error);
  bl_scratch_release(&w.present);
  bl_scratch_release(&w.converted);
  bl_scratch_release(&w.plain);
  return status;
}

void bl_parquet_page_release(bl_parquet_page *page) {
  for (int kind = 0; kind < BL_LEVEL_KINDS; kind++) bl_scratch_release(&page->levels[kind].memory);
}
