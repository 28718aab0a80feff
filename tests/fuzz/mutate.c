/* Changes a graph as JSON, since few changes of its bytes would leave it readable. */
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

typedef struct spot {
  json_t *parent, *value;
  const char *key;
  size_t index;
  unsigned seen;
} spot;

/* Picks one of the values evenly; with `like`, one of those under the same key. */
static void pick(json_t *parent, const spot *like, unsigned *seed, spot *picked) {
  void *entry = json_object_iter(parent);
  for (size_t i = 0; entry || i < json_array_size(parent); i++) {
    const char *key = entry ? json_object_iter_key(entry) : "";
    json_t *value = entry ? json_object_iter_value(entry) : json_array_get(parent, i);
    bool suits =
        !like || (strcmp(key, like->key) == 0 && json_typeof(value) == json_typeof(like->value));
    if (suits && (unsigned)rand_r(seed) % ++picked->seen == 0)
      *picked = (spot){parent, value, key, i, picked->seen};
    pick(value, like, seed, picked);
    if (entry) entry = json_object_iter_next(parent, entry);
  }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
  static const json_int_t NUMBERS[] = {-9, -2, -1, 0,  1,         2,         3,        4,
                                       5,  7,  12, 99, INT32_MAX, INT64_MAX, INT64_MIN};
  json_t *json = seed % 16 ? json_loadb((const char *)data, size, 0, NULL) : NULL;
  spot target = {0};
  spot source = {0};
  pick(json, NULL, &seed, &target);
  if (target.value) pick(json, &target, &seed, &source);
  json_t *fresh =
      json_is_integer(target.value)
          ? json_integer(NUMBERS[(size_t)rand_r(&seed) % (sizeof NUMBERS / sizeof *NUMBERS)])
          : json_deep_copy(source.value);
  if (json_is_object(target.parent)) {
    json_object_set(target.parent, target.key, fresh);
  } else if (rand_r(&seed) % 4) {
    (rand_r(&seed) % 4 ? json_array_set : json_array_insert)(target.parent, target.index, fresh);
  } else {
    json_array_remove(target.parent, target.index);
  }
  size_t needed = json ? json_dumpb(json, NULL, 0, JSON_COMPACT) : 0;
  size = needed && needed <= most ? json_dumpb(json, (char *)data, most, JSON_COMPACT)
                                  : LLVMFuzzerMutate(data, size, most);
  json_decref(fresh);
  json_decref(json);
  return size;
}
