#include "cluster/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/stored.h"

enum { FORMAT_VERSION = 1, PROGRESS_SECONDS = 10 };

const char *const BL_SHARD_STATE_NAMES[] = {"done",    "running", "queued",
                                            "stopped", "failed",  "missing"};

static const char *path_of(bl_arena *arena, const char *folder, int64_t shard, const char *kind) {
  return bl_arena_printf(arena, "%s/shards/%" PRId64 ".%s", folder, shard, kind);
}

/* Takes over `more`, which may be NULL. */
static void write_record(const bl_record *record, bl_shard_state state, int64_t events,
                         double seconds, json_t *more) {
  json_t *json =
      json_pack("{si ss sI sf}", "format_version", FORMAT_VERSION, "state",
                BL_SHARD_STATE_NAMES[state], "events", (json_int_t)events, "seconds", seconds);
  json_object_update_new(json, more);
  bl_error ignored;
  if (record->path &&
      bl_replace_json(record->path, json, state == BL_SHARD_DONE, &ignored) != BL_OK)
    unlink(record->path);
  json_decref(json);
}

void bl_record_begin(bl_record *record, bl_arena *arena, const char *folder, int64_t shard,
                     bl_status status, const bl_error *error) {
  /* A shard that is requeued just as it ends finds its outputs there, and is still done. */
  if (status != BL_OK && bl_record_read(arena, folder, shard).state == BL_SHARD_DONE) return;
  mkdir(bl_arena_printf(arena, "%s/shards", folder), 0777);
  int lock = open(path_of(arena, folder, shard, "lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock < 0) return;
  bool busy = flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (busy && status != BL_OK) {
    close(lock);
    return;
  }
  *record = (bl_record){.path = path_of(arena, folder, shard, "json"), .lock = lock};
  if (status == BL_OK) {
    write_record(record, BL_SHARD_RUNNING, 0, 0, NULL);
  } else {
    bl_record_failure(record, 0, 0, status, error);
  }
}

void bl_record_progress(bl_record *record, int64_t events, double seconds) {
  if (!record->path || (record->seconds > 0 && seconds < record->seconds + PROGRESS_SECONDS))
    return;
  record->seconds = seconds;
  write_record(record, BL_SHARD_RUNNING, events, seconds, NULL);
}

void bl_record_done(const bl_record *record, const bl_files *files, const json_t *report) {
  if (!record->path) return;
  json_t *outputs = json_array();
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (!output->unused && output->kind != BL_OF_PROCESS)
      json_array_append_new(outputs, json_string(output->path));
  }
  const json_t *skipped = json_object_get(report, "skipped_files");
  json_t *reason = json_sprintf("%zu of its inputs skipped, first %s", json_array_size(skipped),
                                bl_json_text(json_array_get(skipped, 0), "reason"));
  write_record(record, BL_SHARD_DONE, bl_json_int(report, "events_read"),
               bl_json_real(report, "loop_seconds"),
               json_pack("{so sO*}", "outputs", outputs, "reason",
                         json_array_size(skipped) ? reason : NULL));
  json_decref(reason);
}

void bl_record_failure(const bl_record *record, int64_t events, double seconds, bl_status status,
                       const bl_error *error) {
  write_record(record, status == BL_ERR_STOPPED ? BL_SHARD_STOPPED : BL_SHARD_FAILED, events,
               seconds, json_pack("{so}", "reason", bl_json_bytes(error->message)));
}

void bl_record_release(bl_record *record) {
  if (record->path) close(record->lock);
  record->path = NULL;
}

static const char *last_line(bl_arena *arena, const char *path) {
  enum { MOST = 400 };
  FILE *log = fopen(path, "re");
  if (!log) return NULL;
  char *text = BL_NEW(arena, char, MOST + 1);
  fseek(log, -MOST, SEEK_END);
  size_t size = fread(text, 1, MOST, log);
  fclose(log);
  while (size && text[size - 1] == '\n') text[--size] = '\0';
  return !size ? NULL : strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
}

bl_shard_news bl_record_read(bl_arena *arena, const char *folder, int64_t shard) {
  const char *log = bl_arena_printf(arena, "%s/logs/%" PRId64 ".log", folder, shard);
  json_t *json = json_load_file(path_of(arena, folder, shard, "json"), 0, NULL), *output = NULL;
  bl_shard_news news = {.events = bl_json_int(json, "events"),
                        .seconds = bl_json_real(json, "seconds")};
  const char *reason = bl_json_text(json, "reason");
  if (*reason) news.reason = bl_arena_printf(arena, "%s", reason);
  while (news.state < BL_SHARD_MISSING &&
         strcmp(BL_SHARD_STATE_NAMES[news.state], bl_json_text(json, "state")) != 0) {
    news.state++;
  }
  if (bl_json_int(json, "format_version") != FORMAT_VERSION) {
    reason = last_line(arena, log);
    news = (bl_shard_news){.state = reason ? BL_SHARD_FAILED : BL_SHARD_MISSING, .reason = reason};
  }
  if (news.state == BL_SHARD_RUNNING && !bl_is_locked(path_of(arena, folder, shard, "lock"))) {
    news.state = BL_SHARD_FAILED;
  }
  size_t i = 0;
  json_array_foreach(json_object_get(json, "outputs"), i, output) {
    const char *path = json_string_value(output);
    if (!path || access(path, F_OK) == 0) continue;
    news = (bl_shard_news){.state = BL_SHARD_MISSING,
                           .reason = bl_arena_printf(arena, "%s is gone", path)};
    break;
  }
  json_decref(json);
  return news;
}
