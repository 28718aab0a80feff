#include "base/stored.h"

#include <string.h>

#include "base/digest.h"

json_t *bl_json_bytes(const char *text) {
  json_t *json = json_string(text);
  if (json || !text) return json;
  bl_arena *arena = bl_arena_new();
  char *escaped = BL_NEW(arena, char, 4 * strlen(text) + 1), *to = escaped;
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    to += snprintf(to, 5, *c < 0x80 ? "%c" : "\\x%02x", *c);
  }
  json = json_string(escaped);
  bl_arena_free(arena);
  return json;
}

void bl_json_put(json_t *object, const char *key, json_t *value) {
  json_t *name = bl_json_bytes(key);
  json_object_set_new(object, json_string_value(name), value);
  json_decref(name);
}

json_t *bl_json_find(const json_t *object, const char *key) {
  json_t *name = bl_json_bytes(key), *value = json_object_get(object, json_string_value(name));
  json_decref(name);
  return value;
}

json_t *bl_json_of_type(const bl_type *type) {
  json_t *json = json_pack("[s]", bl_dtype_name(type->dtype));
  for (int d = 0; d < type->rank; d++) json_array_append_new(json, json_integer(type->shape[d]));
  return json;
}

bool bl_type_of_json(const json_t *json, bl_type *type) {
  const char *name = json_string_value(json_array_get(json, 0));
  if (!name || json_array_size(json) > BL_MAX_RANK) return false;
  *type = (bl_type){.dtype = bl_dtype_named(name), .rank = (int)json_array_size(json) - 1};
  bool good = type->dtype != BL_ANY_DTYPE;
  for (int d = 0; d < type->rank; d++) {
    type->shape[d] = json_integer_value(json_array_get(json, (size_t)d + 1));
    good &= type->shape[d] > 0;
  }
  return good;
}

const char *bl_json_difference(bl_arena *arena, const json_t *a, const json_t *b) {
  if (!json_is_object(a) || !json_is_object(b)) return a == b || json_equal(a, b) ? NULL : "";
  json_t *left = (json_t *)a, *right = (json_t *)b; /* Jansson's iterators change nothing */
  void *x = json_object_iter(left), *y = json_object_iter(right);
  for (; x && y; x = json_object_iter_next(left, x), y = json_object_iter_next(right, y)) {
    const char *key = json_object_iter_key(x);
    if (strcmp(key, json_object_iter_key(y)) != 0) {
      return json_object_get(b, key) ? json_object_iter_key(y) : key;
    }
    const char *inner =
        bl_json_difference(arena, json_object_iter_value(x), json_object_iter_value(y));
    if (inner) return bl_arena_printf(arena, "%s%s%s", key, *inner ? "." : "", inner);
  }
  return x || y ? json_object_iter_key(x ? x : y) : NULL;
}

const char *bl_json_sha256(bl_arena *arena, const json_t *json) {
  size_t size = json_dumpb(json, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
  char *text = BL_NEW(arena, char, size + 1);
  json_dumpb(json, text, size, JSON_COMPACT | JSON_ENCODE_ANY);
  bl_digest *digest = BL_NEW(arena, bl_digest, 1);
  *digest = bl_bytes_sha256(text, size);
  return digest->text;
}

bl_status bl_json_check_version(const json_t *json, int version, bl_status failure,
                                bl_error *error) {
  long long found = bl_json_int(json, "format_version");
  if (found == version) return BL_OK;
  return BL_FAIL(error, failure, "it has format version %lld, and this Beamlet reads version %d",
                 found, version);
}

bl_status bl_json_load(const char *path, bl_status failure, json_t **json, bl_error *error) {
  json_error_t why;
  *json = json_load_file(path, 0, &why);
  return *json ? BL_OK : BL_FAIL(error, failure, "%s: %s", path, why.text);
}
