#include "cluster/submission.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/stored.h"
#include "config/node.h"
#include "plan/identity.h"

enum { KEY_DIGITS = 8 };

const char *bl_submissions_folder(bl_arena *arena, const char *job_file) {
  char *stem = bl_path_stem(arena, job_file, &(char *){NULL});
  for (char *c = stem; *(c += strspn(c, BL_PLAIN_CHARACTERS));) *c = '_';
  if (*stem == '-') *stem = '_';
  return bl_arena_printf(arena, "%s.submitted", stem);
}

const char *bl_submission_folder(bl_arena *arena, const bl_description *description) {
  const bl_node *const writers[] = {description->sinks, description->modules};
  json_t *names = json_array();
  bool follow_inputs = false;
  for (size_t w = 0; w < BL_COUNT(writers) && json_array_size(names) == 0; w++) {
    for (size_t i = 0; writers[w] && i < writers[w]->n_items; i++) {
      const bl_node *file = bl_node_get(writers[w]->items[i], "file");
      if (!file || !file->text) continue;
      json_array_append_new(names, bl_json_bytes(file->text));
      follow_inputs |= strstr(file->text, BL_INPUT_MARK) != NULL;
    }
  }
  static const char *const INPUTS[] = {"files", "files_from"};
  for (size_t i = 0; follow_inputs && i < BL_COUNT(INPUTS); i++) {
    const bl_node *inputs = bl_node_get(description->source, INPUTS[i]);
    if (inputs) json_array_append_new(names, bl_node_json(inputs));
  }
  const char *key = bl_json_sha256(arena, names);
  json_decref(names);
  return bl_arena_printf(arena, "%s/%.*s", bl_submissions_folder(arena, description->path),
                         KEY_DIGITS, key);
}

const char *bl_submission_file(bl_arena *arena, const char *folder) {
  return bl_arena_printf(arena, "%s/submission.json", folder);
}

bool bl_submission_is_live(bl_arena *arena, const char *folder) {
  return access(bl_arena_printf(arena, "%s/shards", folder), F_OK) == 0;
}

bl_status bl_submission_load(bl_arena *arena, const char *folder, bl_submission *submission,
                             bl_error *error) {
  const char *path = bl_submission_file(arena, folder);
  BL_TRY(bl_json_load(path, BL_ERR_CONFIG, &submission->json, error));
  BL_TRY_IN(bl_json_check_version(submission->json, BL_SUBMISSION_VERSION, BL_ERR_CONFIG, error),
            error, "%s", path);
  submission->folder = bl_json_text(submission->json, "folder");
  struct stat given, stored;
  if (stat(folder, &given) == 0 && stat(submission->folder, &stored) == 0 &&
      given.st_ino == stored.st_ino) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: its paths are relative to %s, so use it from there",
                 folder, bl_json_text(submission->json, "directory"));
}

/* The nodes refer to the JSON. */
static bl_node *node_of(bl_arena *arena, json_t *json, const char *where) {
  bl_node *node = BL_NEW(arena, bl_node, 1);
  *node = (bl_node){.where = where, .text = json_string_value(json)};
  node->kind = json_is_object(json)  ? BL_NODE_MAP
               : json_is_array(json) ? BL_NODE_LIST
               : node->text          ? BL_NODE_TEXT
                                     : BL_NODE_NULL;
  const char *key = NULL;
  json_t *item = NULL;
  size_t i = 0;
  json_array_foreach(json, i, item) {
    *BL_PUSH(arena, node->items, node->n_items) = node_of(arena, item, where);
  }
  json_object_foreach(json, key, item) {
    bl_node *entry = *BL_PUSH(arena, node->items, node->n_items) = node_of(arena, item, where);
    entry->key = key;
  }
  return node;
}

int64_t bl_submission_shards(const bl_submission *submission) {
  return (int64_t)json_array_size(json_object_get(submission->json, "inputs"));
}

static bl_status thaw(bl_arena *arena, const char *folder, const bl_job_options *options,
                      bl_description *description, bl_submission *submission, bl_error *error) {
  BL_TRY(bl_submission_load(arena, folder, submission, error));
  if (options->n_shards != bl_submission_shards(submission)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: give one of its shards, as in --shard 0/%" PRId64,
                   folder, bl_submission_shards(submission));
  }
  const char *path = bl_submission_file(arena, folder);
  bl_node *root = node_of(arena, json_object_get(submission->json, "job"), path);
  return bl_description_of(arena, path, root, options, description, error);
}

bl_status bl_submission_describe(bl_arena *arena, const char *path, const bl_job_options *options,
                                 bl_description *description, bl_submission *submission,
                                 bl_error *error) {
  if (access(bl_submission_file(arena, path), F_OK) == 0)
    return thaw(arena, path, options, description, submission, error);
  BL_TRY(bl_description_read(arena, path, options, description, error));
  const char *folder = options->n_shards ? bl_submission_folder(arena, description) : NULL;
  if (!folder || !bl_submission_is_live(arena, folder)) return BL_OK;
  BL_TRY(bl_submission_load(arena, folder, submission, error));
  json_t *identity = json_pack("{so}", "job", bl_job_identity(description, options));
  if (options->n_shards != bl_submission_shards(submission) ||
      bl_identity_change(arena, json_object_get(submission->json, "identity"), identity)) {
    json_decref(submission->json);
    submission->json = NULL;
  }
  json_decref(identity);
  return BL_OK;
}

bl_status bl_submission_compare(bl_arena *arena, const bl_submission *submission,
                                const json_t *identity, bl_error *error) {
  const char *change =
      bl_identity_change(arena, json_object_get(submission->json, "identity"), identity);
  if (!change) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "%s since the job was submitted; undo that, or submit with --overwrite to start "
                 "afresh",
                 change);
}
