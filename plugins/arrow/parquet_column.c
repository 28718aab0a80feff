/* Parquet gives each number, and each place where a list is empty or something is null, two levels.
 * The repetition level is the depth of the list that it continues, so 0 begins an event. The
 * definition level counts the nullable fields on its path that are not null, and the lists that are
 * not empty. */
#include "parquet_column.h"

#include <string.h>

#include "infile.h"

enum {
  BLOCK = 2048,          /* its levels and values stay in L1 */
  MAX_EMPTY_PAGES = 1000 /* in a row */
};

#define BAD_LEVELS(error) BL_DAMAGED(error, "its nesting levels do not fit its type")

/* A fixed-size list, which Parquet stores as any other. */
typedef struct array {
  int definition; /* the least at which it has elements */
  int64_t span;   /* the numbers in it */
} array;

struct bl_parquet_column {
  const bl_leaf *leaf;
  size_t width;       /* of a number */
  int row_definition; /* the least at which there is a row */
  int max_definition;
  array *arrays; /* from the outside in */
  int n_arrays;
  bl_scratch pattern; /* the repetition level of each element of a row but the first */

  bl_parquet_chunk *chunk;
  bl_dtype stored;
  int64_t events_left; /* in the row group */
  int64_t levels_left; /* that the footer promises, beyond this block */

  int64_t n_levels, level; /* the block's size, and the next to use */
  int64_t n_values, value;
  int16_t definitions[BLOCK];
  int16_t repetitions[BLOCK];
  uint64_t block[BLOCK];

  /* The result so far. */
  int64_t events, rows, missing;
  int64_t filled; /* elements of the last row, while it is incomplete */
  bl_scratch offsets, data, valid;
};

bl_parquet_column *bl_parquet_column_new(const bl_leaf *leaf, bl_arena *arena) {
  bl_parquet_column *c = BL_NEW(arena, bl_parquet_column, 1);
  c->leaf = leaf;
  c->width = bl_dtype_size(leaf->branch->type.dtype);
  c->stored = bl_parquet_stored(leaf->branch->type.dtype);
  c->arrays = BL_NEW(arena, array, leaf->n_steps);
  int64_t span = leaf->elements;
  for (const bl_path_step *step = leaf->steps; step < leaf->steps + leaf->n_steps; step++) {
    c->max_definition += step->nullable;
    if (step->kind == BL_PATH_LIST) c->row_definition = ++c->max_definition;
    if (step->kind == BL_PATH_ARRAY) {
      c->arrays[c->n_arrays++] = (array){++c->max_definition, span};
      span /= step->size;
    }
  }
  return c;
}

void bl_parquet_column_release(bl_parquet_column *c) {
  bl_parquet_chunk_free(c->chunk);
  bl_scratch_release(&c->pattern);
  bl_scratch_release(&c->offsets);
  bl_scratch_release(&c->data);
  bl_scratch_release(&c->valid);
}

static bl_status make_pattern(bl_parquet_column *c, bl_error *error) {
  BL_TRY(bl_scratch_reserve(&c->pattern, (size_t)c->leaf->elements, BL_ERR_INPUT, error));
  for (int a = c->n_arrays; a-- > 0;) {
    int64_t stride = a + 1 < c->n_arrays ? c->arrays[a + 1].span : 1;
    for (int64_t e = 0; e < c->leaf->elements; e += stride) {
      c->pattern.bytes[e] = (uint8_t)(c->leaf->branch->jagged + a + 1);
    }
  }
  return BL_OK;
}

bl_status bl_parquet_column_open(bl_parquet_column *c, const bl_parquet_file *file, int group,
                                 int64_t n_events, double *bytes, bl_error *error) {
  const bl_leaf *leaf = c->leaf;
  bl_parquet_chunk_free(c->chunk);
  c->chunk = NULL;
  bl_parquet_layout layout;
  BL_TRY(bl_parquet_chunk_new(file, group, (int)leaf->column, &c->chunk, &layout, error));
  if (layout.stored != c->stored || layout.max_definition != c->max_definition ||
      layout.max_repetition != leaf->branch->jagged + c->n_arrays) {
    return BL_DAMAGED(error, "its Parquet and Arrow schemas disagree");
  }
  if (layout.n_levels < n_events) return BL_DAMAGED(error, "it has fewer values than events");
  if (c->n_arrays && !c->pattern.bytes) BL_TRY(make_pattern(c, error));
  c->events_left = n_events;
  c->levels_left = layout.n_levels;
  /* A null array takes one level only, but as much memory as any other. */
  double numbers = (double)layout.n_levels;
  double least = (double)n_events * (leaf->branch->jagged ? 0 : (double)leaf->elements);
  *bytes += (numbers > least ? numbers : least) * (double)c->width;
  if (leaf->branch->jagged) *bytes += (double)n_events * sizeof(int64_t);
  return BL_OK;
}

static bl_status next_block(bl_parquet_column *c, bl_error *error) {
  if (c->value != c->n_values) return BAD_LEVELS(error);
  c->level = c->value = 0;
  /* pyarrow writes an empty page now and then, which the library reports as it does the end. */
  int tries = c->levels_left > 0 ? MAX_EMPTY_PAGES : 1;
  do {
    c->n_levels = BLOCK;
    BL_TRY(bl_parquet_chunk_read(c->chunk, &c->n_levels, c->definitions, c->repetitions,
                                 &c->n_values, c->block, error));
  } while (c->n_levels == 0 && --tries > 0);
  c->levels_left -= c->n_levels;
  if (c->levels_left < 0 || (c->n_levels == 0 && c->levels_left > 0)) {
    return BL_DAMAGED(error, "it does not have as many values as the footer says");
  }
  return BL_OK;
}

static bl_status reserve_rows(bl_parquet_column *c, int64_t rows, bl_error *error) {
  size_t size = (size_t)rows * (size_t)c->leaf->elements * c->width;
  BL_TRY(bl_scratch_reserve(&c->data, size, BL_ERR_INPUT, error));
  return bl_scratch_reserve(&c->valid, (size_t)rows, BL_ERR_INPUT, error);
}

/* Moves the block's next values to `to`, in the branch's own type. */
static bl_status take_values(bl_parquet_column *c, int64_t count, uint8_t *restrict to,
                             bl_error *error) {
  if (count > c->n_values - c->value) return BL_DAMAGED(error, "a page has too few values");
  const int32_t *wide = (const int32_t *)c->block + c->value;
  if (c->stored == BL_F16) {
    const uint8_t *const *halves = (const uint8_t *const *)c->block + c->value;
    for (int64_t i = 0; i < count; i++) memcpy(to + 2 * i, halves[i], 2);
  } else if (c->stored == BL_I32 && c->width == 1) {
    for (int64_t i = 0; i < count; i++) to[i] = (uint8_t)wide[i];
  } else if (c->stored == BL_I32 && c->width == 2) {
    for (int64_t i = 0; i < count; i++) ((uint16_t *)to)[i] = (uint16_t)wide[i];
  } else {
    memcpy(to, (const uint8_t *)c->block + (size_t)c->value * c->width, (size_t)count * c->width);
  }
  c->value += count;
  return BL_OK;
}

/* Moves `present` values that lie together to the valid ones of `count` rows, and zeroes the rest.
 */
static inline __attribute__((always_inline)) void spread(uint8_t *data, const uint8_t *valid,
                                                         int64_t count, int64_t present,
                                                         size_t width) {
  for (int64_t row = count; row-- > present;) {
    uint64_t value = 0;
    present -= valid[row];
    memcpy(&value, data + (size_t)present * width, width);
    value &= -(uint64_t)valid[row];
    memcpy(data + (size_t)row * width, &value, width);
  }
}

/* Fills in the offsets of the events that begin in the block, up to `wanted`, and returns how many
 * levels these events have in it. A bit for each level makes the cost one step for each event. */
static int64_t find_events(bl_parquet_column *c, int64_t wanted) {
  const int16_t *definitions = c->definitions + c->level, *repetitions = c->repetitions + c->level;
  int64_t count = c->n_levels - c->level;
  uint8_t flags[BLOCK] = {0};
  uint64_t starts[BLOCK / 64] = {0};
  for (int64_t i = 0; i < count; i++) flags[i] = repetitions[i] == 0;
  bl_bits_pack((uint8_t *)starts, flags, (size_t)count);

  int64_t *offsets = (int64_t *)c->offsets.bytes;
  int64_t events = c->events, shift = c->rows; /* from a level's place to its row */
  for (int64_t word = 0; word * 64 < count; word++) {
    for (uint64_t bits = starts[word]; bits; bits &= bits - 1) {
      int64_t i = word * 64 + __builtin_ctzll(bits);
      if (events == wanted) {
        c->events = wanted;
        return i;
      }
      offsets[events++] = shift + i;
      shift -= definitions[i] < c->row_definition;
    }
  }
  c->events = events;
  return count;
}

/* Takes the block's levels, or those up to the end of event `wanted`, where a row is one number. */
static bl_status take_numbers(bl_parquet_column *c, int64_t wanted, bl_error *error) {
  int64_t count = c->n_levels - c->level;
  if (c->leaf->branch->jagged) {
    count = find_events(c, wanted);
  } else {
    if (count > wanted - c->events) count = wanted - c->events;
    c->events += count;
  }
  const int16_t *definitions = c->definitions + c->level, *repetitions = c->repetitions + c->level;
  const int16_t row_definition = (int16_t)c->row_definition, full = (int16_t)c->max_definition;
  uint16_t rows = 0, present = 0, bad = 0;
  for (int64_t i = 0; i < count; i++) {
    rows += definitions[i] >= row_definition;
    present += definitions[i] == full;
    bad |= (definitions[i] < row_definition) & (repetitions[i] != 0);
  }
  if (bad) return BAD_LEVELS(error);

  BL_TRY(reserve_rows(c, c->rows + rows + 1, error));
  uint8_t *data = c->data.bytes + (size_t)c->rows * c->width, *valid = c->valid.bytes + c->rows;
  BL_TRY(take_values(c, present, data, error));
  if (present == rows) {
    memset(valid, 1, rows);
  } else {
    for (int64_t i = 0, row = 0; i < count; i++) {
      valid[row] = definitions[i] == full;
      row += definitions[i] >= row_definition;
    }
    switch (c->width) {
    case 1: spread(data, valid, rows, present, 1); break;
    case 2: spread(data, valid, rows, present, 2); break;
    case 4: spread(data, valid, rows, present, 4); break;
    default: spread(data, valid, rows, present, 8);
    }
  }
  c->level += count;
  c->rows += rows;
  c->missing += rows - present;
  return BL_OK;
}

#define BAD_LENGTH(error) BL_DAMAGED(error, "a fixed-size array has another length")

/* Takes levels for the last row: all its present elements in the block, or else one null. */
static bl_status take_elements(bl_parquet_column *c, bl_error *error) {
  const int16_t *definitions = c->definitions + c->level, *repetitions = c->repetitions + c->level;
  const uint8_t *pattern = c->pattern.bytes + c->filled;
  int64_t elements = c->leaf->elements, count = elements - c->filled;
  uint8_t *to = c->data.bytes + (size_t)((c->rows - 1) * elements + c->filled) * c->width;
  if (c->filled && repetitions[0] != pattern[0]) return BAD_LENGTH(error);
  bool present = definitions[0] == c->max_definition;
  if (present != c->valid.bytes[c->rows - 1]) return BL_PARTLY_NULL(error);

  if (present) {
    if (count > c->n_levels - c->level) count = c->n_levels - c->level;
    int misplaced = 0, null = 0;
    for (int64_t i = 1; i < count; i++) {
      misplaced |= repetitions[i] ^ pattern[i];
      null |= definitions[i] ^ definitions[0];
    }
    /* A null inner array is one level, and so shifts those after it. */
    if (null || misplaced) return null ? BL_PARTLY_NULL(error) : BAD_LENGTH(error);
    BL_TRY(take_values(c, count, to, error));
    c->level += count;
  } else {
    int a = 0;
    while (a < c->n_arrays && definitions[0] >= c->arrays[a].definition) a++;
    count = a < c->n_arrays ? c->arrays[a].span : 1;
    bool empty = a < c->n_arrays && definitions[0] == c->arrays[a].definition - 1;
    if (empty || c->filled % count != 0) return BAD_LENGTH(error);
    memset(to, 0, (size_t)count * c->width);
    c->level++;
  }
  c->filled = c->filled + count == elements ? 0 : c->filled + count;
  return BL_OK;
}

/* As take_numbers, where a row is an array. */
static bl_status take_arrays(bl_parquet_column *c, int64_t wanted, bl_error *error) {
  while (c->level < c->n_levels) {
    if (c->filled == 0) {
      int repetition = c->repetitions[c->level], definition = c->definitions[c->level];
      if (repetition > c->leaf->branch->jagged) return BAD_LENGTH(error);
      if (repetition == 0) {
        if (c->events == wanted) break;
        ((int64_t *)c->offsets.bytes)[c->events++] = c->rows;
      }
      if (definition < c->row_definition) {
        if (repetition != 0) return BAD_LEVELS(error);
        c->level++;
        continue;
      }
      BL_TRY(reserve_rows(c, c->rows + 1, error));
      c->valid.bytes[c->rows++] = definition == c->max_definition;
      c->missing += definition != c->max_definition;
    }
    BL_TRY(take_elements(c, error));
  }
  return BL_OK;
}

bl_status bl_parquet_column_read(bl_parquet_column *c, int64_t n_events, bl_values *values,
                                 bl_error *error) {
  bool jagged = c->leaf->branch->jagged;
  c->events = c->rows = c->missing = 0;
  size_t size = jagged || c->n_arrays ? (size_t)(n_events + 1) * sizeof(int64_t) : 0;
  BL_TRY(bl_scratch_reserve(&c->offsets, size, BL_ERR_INPUT, error));
  BL_TRY(reserve_rows(c, jagged ? 0 : n_events, error));

  /* Only the first level of the next event, or the end of the chunk, shows that an event is whole.
   */
  do {
    if (c->level == c->n_levels) BL_TRY(next_block(c, error));
    if (c->n_levels == 0) break;
    if (c->events == 0 && c->repetitions[c->level] != 0) return BAD_LEVELS(error);
    BL_TRY(c->n_arrays ? take_arrays(c, n_events, error) : take_numbers(c, n_events, error));
  } while (c->level == c->n_levels);

  if (c->filled) return BAD_LENGTH(error);
  c->events_left -= n_events;
  if (c->events != n_events || (c->events_left == 0) != (c->n_levels == 0)) {
    return BL_DAMAGED(error, "it does not have as many events as the footer says");
  }
  if (jagged) ((int64_t *)c->offsets.bytes)[n_events] = c->rows;
  *values = (bl_values){jagged ? (const int64_t *)c->offsets.bytes : NULL, c->data.bytes,
                        c->missing ? c->valid.bytes : NULL};
  return BL_OK;
}
