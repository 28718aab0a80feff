#include <stdlib.h>
#include <string.h>

#include "base/stored.h"
#include "cluster/merge.h"
#include "plan/totals.h"

static void add_number(json_t *sum, const json_t *part, const char *key) {
  const json_t *a = json_object_get(sum, key), *b = json_object_get(part, key);
  if (!json_is_number(b)) return;
  json_object_set_new(sum, key,
                      json_is_integer(b)
                          ? json_integer(json_integer_value(a) + json_integer_value(b))
                          : json_real(json_number_value(a) + json_number_value(b)));
}

static double total_of(const json_t *total) {
  return json_is_string(total) ? strtod(json_string_value(total), NULL) : json_number_value(total);
}

/* What a provenance and a report have in common. */
static void add_outcome(json_t *sum, json_t *part) {
  json_t *totals = json_object_get(sum, "totals"), *item = NULL;
  const char *name = NULL;
  size_t i = 0;
  json_object_foreach(json_object_get(part, "totals"), name, item) {
    json_object_set_new(totals, name,
                        bl_total_json(total_of(json_object_get(totals, name)) + total_of(item)));
  }
  json_array_foreach(json_object_get(sum, "cutflow"), i, item) {
    static const char *const COUNTS[] = {"seen", "passed", "missing"};
    for (size_t c = 0; c < BL_COUNT(COUNTS); c++)
      add_number(item, json_array_get(json_object_get(part, "cutflow"), i), COUNTS[c]);
  }
  add_number(sum, part, "events_read");
  json_array_extend(json_object_get(sum, "skipped_files"), json_object_get(part, "skipped_files"));
}

void bl_add_provenance(json_t *sum, json_t *part) {
  add_outcome(sum, part);
  json_t *inputs = json_object_get(sum, "inputs"), *input = NULL;
  size_t i = 0;
  json_array_foreach(json_object_get(part, "inputs"), i, input) {
    json_t *last = json_array_get(inputs, json_array_size(inputs) - 1);
    if (i == 0 && bl_json_int(input, "first_event") > 0 &&
        strcmp(bl_json_text(last, "path"), bl_json_text(input, "path")) == 0) {
      add_number(last, input, "events");
    } else {
      json_array_append(inputs, input);
    }
  }
}

/* Adds the numbers of each module or sink. A drawing of one shard's results is dropped. */
static void add_members(json_t *sums, json_t *parts) {
  json_t *member = NULL, *value = NULL;
  const char *name = NULL, *key = NULL;
  json_object_foreach(parts, name, member) {
    json_t *sum = json_object_get(sums, name);
    json_object_del(sum, "summary");
    json_object_foreach(member, key, value) {
      if (strcmp(key, "device") != 0) add_number(sum, member, key);
    }
  }
}

void bl_add_report(json_t *sum, json_t *part) {
  static const char *const ADDED[] = {"batches", "checkpoints", "loop_seconds", "total_seconds"};
  static const char *const LARGEST[] = {"threads", "peak_memory_bytes"};
  add_outcome(sum, part);
  json_object_del(sum, "devices"); /* they are one node's */
  add_members(json_object_get(sum, "modules"), json_object_get(part, "modules"));
  add_members(json_object_get(sum, "sinks"), json_object_get(part, "sinks"));
  for (size_t i = 0; i < BL_COUNT(ADDED); i++) add_number(sum, part, ADDED[i]);
  for (size_t i = 0; i < BL_COUNT(LARGEST); i++) {
    if (bl_json_int(part, LARGEST[i]) > bl_json_int(sum, LARGEST[i]))
      json_object_set(sum, LARGEST[i], json_object_get(part, LARGEST[i]));
  }
  double seconds = bl_json_real(sum, "loop_seconds");
  json_object_set_new(sum, "events_per_second",
                      json_real(seconds > 0 ? bl_json_real(sum, "events_read") / seconds : 0));
  json_object_set_new(sum, "resumed_from_event", json_integer(0));
}

static bool add_cells(json_t *sum, const json_t *part) {
  if (json_is_real(sum) && json_is_real(part))
    return json_real_set(sum, json_real_value(sum) + json_real_value(part)) == 0;
  bool good = json_is_array(sum) && json_array_size(sum) == json_array_size(part);
  for (size_t i = 0; good && i < json_array_size(sum); i++)
    good = add_cells(json_array_get(sum, i), json_array_get(part, i));
  return good;
}

bl_status bl_add_histogram(json_t *sum, json_t *part, bl_error *error) {
  json_t *ours = json_object_get(sum, "storage"), *theirs = json_object_get(part, "storage");
  if (json_equal(json_object_get(sum, "axes"), json_object_get(part, "axes")) &&
      add_cells(json_object_get(ours, "values"), json_object_get(theirs, "values")) &&
      add_cells(json_object_get(ours, "variances"), json_object_get(theirs, "variances"))) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_INPUT,
                 "its bins are not those of the first shard, or have no finite sum");
}
