/* The JSON that Beamlet stores and reads back: checkpoints, submissions and provenance. */
#ifndef BEAMLET_BASE_STORED_H
#define BEAMLET_BASE_STORED_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "beamlet/arena.h"
#include "beamlet/tensor.h"

/* 0, 0, false and "" for a member that is absent or of another type. */
static inline int64_t bl_json_int(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

static inline double bl_json_real(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static inline bool bl_json_flag(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
}

static inline const char *bl_json_text(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

/* A new string. If the text is not UTF-8, its bytes beyond ASCII are written as in \xe9. */
json_t *bl_json_bytes(const char *text);
/* Takes over `value`. The key is any text, as for bl_json_bytes. */
void bl_json_put(json_t *object, const char *key, json_t *value);
json_t *bl_json_find(const json_t *object, const char *key);

json_t *bl_json_of_type(const bl_type *type);
/* False if it is no type. */
bool bl_type_of_json(const json_t *json, bl_type *type);

/* NULL if the two are equal, with their keys in the same order. Otherwise the dotted keys of the
 * first difference, as many as lead through objects. */
const char *bl_json_difference(bl_arena *arena, const json_t *a, const json_t *b);
/* 64 hexadecimal digits. */
const char *bl_json_sha256(bl_arena *arena, const json_t *json);

/* Refuses an object whose "format_version" is another. */
BL_MUST_USE bl_status bl_json_check_version(const json_t *json, int version, bl_status failure,
                                            bl_error *error);
BL_MUST_USE bl_status bl_json_load(const char *path, bl_status failure, json_t **json,
                                   bl_error *error);

#endif
