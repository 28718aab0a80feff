#include "modules/sort.h"

#include "beamlet/element.h"

static const uint64_t SIGN = 1ULL << 63;

/* An integer in the order of the values, with both zeros equal. */
BL_INLINE uint64_t key_of(const void *data, bl_dtype dtype, int64_t row) {
  if (!bl_dtype_is_float(dtype))
    return (uint64_t)bl_load_int(data, dtype, row) ^ (dtype == BL_U64 ? 0 : SIGN);
  double value = bl_load_double(data, dtype, row) + 0.0;
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return value != value ? UINT64_MAX : bits ^ (SIGN | -(bits >> 63));
}

/* An item's place is how many belong before it. Counting them takes no branch. */
static void sort_few(const bl_keyed *from, int64_t n, bl_keyed *to) {
  for (int64_t i = 0; i < n; i++) {
    int64_t place = 0;
    for (int64_t j = 0; j < i; j++) place += from[j].key <= from[i].key;
    for (int64_t j = i + 1; j < n; j++) place += from[j].key < from[i].key;
    to[place] = from[i];
  }
}

static void merge(const bl_keyed *left, const bl_keyed *right, const bl_keyed *end, bl_keyed *to) {
  const bl_keyed *middle = right;
  while (left < middle && right < end) {
    bool later = right->key < left->key;
    *to++ = *(later ? right : left);
    right += later;
    left += !later;
  }
  while (left < middle) *to++ = *left++;
  while (right < end) *to++ = *right++;
}

/* Gives whichever of the two arrays holds the result. */
static const bl_keyed *sort(bl_keyed *items, int64_t n, bl_keyed *spare) {
  enum { FEW = 8 };
  for (int64_t first = 0; first < n; first += FEW) {
    sort_few(items + first, n - first < FEW ? n - first : FEW, spare + first);
  }
  for (int64_t width = FEW; width < n; width *= 2) {
    bl_keyed *from = spare;
    spare = items;
    items = from;
    for (int64_t first = 0; first < n; first += 2 * width) {
      int64_t middle = first + width < n ? first + width : n;
      merge(from + first, from + middle, from + (middle + width < n ? middle + width : n),
            spare + first);
    }
  }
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

void bl_sort_groups(const bl_tensor *values, const uint8_t *valid, const int64_t *starts,
                    int64_t n_groups, int64_t *rows, bl_keyed *room) {
  for (int64_t g = 0; g < n_groups; g++) {
    int64_t *own = rows + starts[g];
    int64_t n = starts[g + 1] - starts[g];
    bool sorted = true;
    if (valid) n = set_missing_aside(valid, own, n, room);
    for (int64_t i = 0; i < n; i++) {
      room[i] = (bl_keyed){values->dtype == BL_F32 ? key_of(values->data, BL_F32, own[i])
                                                   : key_of(values->data, values->dtype, own[i]),
                           own[i]};
      sorted &= room[i - (i > 0)].key <= room[i].key;
    }
    if (sorted) continue;
    const bl_keyed *result = sort(room, n, room + n);
    for (int64_t i = 0; i < n; i++) own[i] = result[i].row;
  }
}
