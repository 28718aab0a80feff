#include "modules/sort.h"

enum { LANES = 4, FEW_NARROW = 64, FEW_WIDE = 40 };

typedef int32_t lanes __attribute__((vector_size(LANES * sizeof(int32_t))));

/* How many keys are less than each. Only their high halves are compared. */
static void rank_narrow(const bl_keyed *items, int64_t n, int32_t *ranks) {
  int32_t keys[FEW_NARROW + 2 * LANES];
  for (int64_t i = 0; i < n; i++) keys[i] = (int32_t)(items[i].key >> 32);
  memset(keys + n, 0, 2 * sizeof(lanes));
  for (int64_t first = 0; first < n; first += 2L * LANES) {
    lanes own[2];
    lanes less[2] = {{0}, {0}};
    memcpy(own, keys + first, sizeof own);
    for (int64_t j = 0; j < n; j++) {
      less[0] -= keys[j] < own[0];
      less[1] -= keys[j] < own[1];
    }
    memcpy(ranks + first, less, sizeof less);
  }
}

/* An item's place follows from how many are less. Counting them takes no branch to mispredict. */
static void sort_few(const bl_keyed *from, int64_t n, bool narrow, bl_keyed *to) {
  int32_t ranks[FEW_NARROW];
  uint8_t ties[FEW_NARROW] = {0};
  if (narrow) rank_narrow(from, n, ranks);
  for (int64_t i = 0; !narrow && i < n; i++) {
    ranks[i] = 0;
    for (int64_t j = 0; j < n; j++) ranks[i] += from[j].key < from[i].key;
  }
  for (int64_t i = 0; i < n; i++) to[ranks[i] + ties[ranks[i]]++] = from[i];
}

enum { DIGITS = 256 };

static size_t digit_of(int64_t key, int place) {
  return (uint64_t)(key ^ INT64_MIN) >> (8 * place) & (DIGITS - 1);
}

/* A radix sort, which gives whichever of the two arrays holds the result. */
static const bl_keyed *sort_many(bl_keyed *items, int64_t n, bool narrow, bl_keyed *spare) {
  for (int place = narrow ? 4 : 0; place < 8; place++) {
    int64_t next[DIGITS + 1] = {0};
    for (int64_t i = 0; i < n; i++) next[digit_of(items[i].key, place) + 1]++;
    if (next[digit_of(items->key, place) + 1] == n) continue;
    for (size_t d = 1; d < DIGITS; d++) next[d] += next[d - 1];
    for (int64_t i = 0; i < n; i++) spare[next[digit_of(items[i].key, place)]++] = items[i];
    bl_keyed *sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}

static const bl_keyed *sort(bl_keyed *items, int64_t n, bool narrow, bl_keyed *spare) {
  if (n > (narrow ? FEW_NARROW : FEW_WIDE)) return sort_many(items, n, narrow, spare);
  sort_few(items, n, narrow, spare);
  return spare;
}

/* Moves the rows with a missing value to the end, and gives the number of the others. */
static int64_t set_missing_aside(const uint8_t *valid, int64_t *rows, int64_t n, bl_keyed *room) {
  int64_t present = 0;
  for (int64_t i = 0; i < n; i++) {
    room[i - present].row = rows[i];
    rows[present] = rows[i];
    present += valid[rows[i]];
  }
  for (int64_t i = present; i < n; i++) rows[i] = room[i - present].row;
  return present;
}

/* Gives whether they are in order already. */
BL_INLINE bool load_keys(const void *data, bl_dtype dtype, const int64_t *rows, int64_t n,
                         bl_keyed *items) {
  bool sorted = true;
  for (int64_t i = 0, last = INT64_MIN; i < n; i++) {
    int64_t key = bl_sort_key(data, dtype, rows[i]);
    items[i] = (bl_keyed){key, rows[i]};
    sorted &= last <= key;
    last = key;
  }
  return sorted;
}

void bl_sort_groups(const bl_tensor *values, const uint8_t *valid, const int64_t *starts,
                    int64_t n_groups, int64_t *rows, bl_keyed *room) {
  bool narrow = bl_dtype_size(values->dtype) <= sizeof(int32_t);
  for (int64_t g = 0; g < n_groups; g++) {
    int64_t *own = rows + starts[g];
    int64_t n = starts[g + 1] - starts[g];
    if (valid) n = set_missing_aside(valid, own, n, room);
    if (values->dtype == BL_F32 ? load_keys(values->data, BL_F32, own, n, room)
                                : load_keys(values->data, values->dtype, own, n, room)) {
      continue;
    }
    const bl_keyed *result = sort(room, n, narrow, room + n);
    for (int64_t i = 0; i < n; i++) own[i] = result[i].row;
  }
}
