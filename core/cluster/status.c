/* `beamlet status`. */
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/stored.h"
#include "cluster/scheduler.h"
#include "run/checkpoint.h"

enum { FORMAT_VERSION = 1, MOST_REASONS = 20 };

static json_t *describe(const char *name, const bl_shard_news *news, int64_t n_shards) {
  json_t *shards = json_array();
  int64_t events = 0, timed = 0;
  double seconds = 0, now = 0;
  for (const bl_shard_news *n = news; n < news + n_shards; n++) {
    json_array_append_new(
        shards, json_pack("{ss so* sI sf}", "state", BL_SHARD_STATE_NAMES[n->state], "reason",
                          bl_json_bytes(n->reason), "events", (json_int_t)n->events, "seconds",
                          n->seconds));
    events += n->events;
    if (n->seconds <= 0) continue;
    timed += n->events;
    seconds += n->seconds;
    if (n->state == BL_SHARD_RUNNING) now += (double)n->events / n->seconds;
  }
  return json_pack("{so sI sf sf so}", "name", bl_json_bytes(name), "events_done",
                   (json_int_t)events, "events_per_shard_second",
                   seconds > 0 ? (double)timed / seconds : 0.0, "events_per_second", now, "shards",
                   shards);
}

static void add_submission(bl_arena *arena, const bl_submission *submission, json_t *jobs) {
  bl_error error;
  bl_shard_news *news = NULL;
  bool asked = bl_submission_news(arena, submission, &news, &error) == BL_OK;
  json_t *job = describe(submission->folder, news, bl_submission_shards(submission));
  json_t *files = json_array(), *sink = NULL;
  const char *name = NULL;
  json_object_foreach(json_object_get(json_object_get(submission->json, "job"), "sinks"), name,
                      sink) {
    json_array_append(files, json_object_get(sink, "file"));
  }
  json_object_update_new(
      job, json_pack("{sO* sO* so so*}", "to", json_object_get(submission->json, "to"), "events",
                     json_object_get(submission->json, "events"), "files", files, "why_no_queue",
                     bl_json_bytes(asked ? NULL : error.message)));
  json_array_append_new(jobs, job);
}

/* With a job file, only a submission of that one counts. */
static bl_status add_folder(bl_arena *arena, const char *folder, const char *job_file, json_t *jobs,
                            bl_error *error) {
  if (!bl_submission_is_live(arena, folder)) return BL_OK;
  bl_submission submission = {0};
  bl_status status = bl_submission_load(arena, folder, &submission, error);
  char other[PATH_MAX];
  /* If the file that was submitted is gone, it may have been moved here. */
  bool foreign = job_file && realpath(bl_json_text(submission.json, "job_file"), other) &&
                 strcmp(other, job_file) != 0;
  if (status == BL_OK && !foreign) add_submission(arena, &submission, jobs);
  json_decref(submission.json);
  return status;
}

static bl_status add_submissions(bl_arena *arena, const char *path, json_t *jobs, bl_error *error) {
  char job_file[PATH_MAX];
  const char *real = realpath(path, job_file);
  glob_t found = {0};
  glob(bl_arena_printf(arena, "%s/*", bl_submissions_folder(arena, path)), 0, NULL, &found);
  bl_status status = BL_OK;
  for (size_t i = 0; status == BL_OK && i < found.gl_pathc; i++) {
    status = add_folder(arena, found.gl_pathv[i], real, jobs, error);
  }
  globfree(&found);
  return status;
}

/* The rest is about shards that were run by other means, which only their files tell of. */

static const char *literal(bl_arena *arena, const char *text) {
  char *pattern = BL_NEW(arena, char, 2 * strlen(text) + 1), *end = pattern;
  for (; *text; *end++ = *text++) {
    if (strchr("*?[\\", *text)) *end++ = '\\';
  }
  return pattern;
}

/* Notes, as keys, the numbers of shards that occur in the names that match. */
static void find_counts(const char *pattern, json_t *counts) {
  glob_t found = {0};
  glob(pattern, 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *label = NULL;
    for (const char *at = found.gl_pathv[i]; (at = strstr(at, "-of-")); at++) label = at;
    long long count = label ? strtoll(label + strlen("-of-"), NULL, 10) : 0;
    char key[32];
    snprintf(key, sizeof key, "%lld", count);
    if (count > 0 && count <= BL_MAX_SHARDS) json_object_set_new(counts, key, json_integer(count));
  }
  globfree(&found);
}

static bl_shard_news news_of_file(bl_arena *arena, bl_registry *registry, const char *path) {
  const char *work = bl_work_folder(arena, path);
  bl_shard_news news = {.state = BL_SHARD_MISSING};
  if (access(path, F_OK) == 0) {
    const bl_format *format = NULL;
    json_t *provenance = NULL;
    bl_error error;
    if (bl_format_of(arena, registry, path, &format, &error) != BL_OK ||
        bl_format_provenance(format, path, &provenance, &error) != BL_OK) {
      return (bl_shard_news){.state = BL_SHARD_FAILED,
                             .reason = bl_arena_printf(arena, "%s", error.message)};
    }
    news =
        (bl_shard_news){.state = BL_SHARD_DONE, .events = bl_json_int(provenance, "events_read")};
    json_decref(provenance);
    return news;
  }
  json_t *head = bl_checkpoint_peek(bl_arena_printf(arena, "%s/" BL_CHECKPOINT_NAME, work));
  news.events = bl_json_int(json_object_get(head, "counts"), "events");
  news.seconds = bl_json_real(json_object_get(head, "counts"), "seconds");
  if (head) news.state = BL_SHARD_STOPPED;
  if (bl_is_locked(bl_arena_printf(arena, "%s/lock", work))) news.state = BL_SHARD_RUNNING;
  json_decref(head);
  return news;
}

static void add_unsubmitted(bl_arena *arena, const bl_node *sink, json_t *jobs) {
  const bl_node *file = bl_node_get(sink, "file");
  if (!file || !file->text) return;
  const char *pattern = bl_path_labelled(arena, literal(arena, file->text), "[0-9]*-of-[0-9]*");
  json_t *counts = json_object(), *count = NULL;
  find_counts(pattern, counts);
  find_counts(bl_work_folder(arena, pattern), counts);
  bl_registry *registry = bl_registry_new(arena);
  const char *key = NULL;
  json_object_foreach(counts, key, count) {
    int64_t n_shards = json_integer_value(count);
    bl_shard_news *news = BL_NEW(arena, bl_shard_news, (size_t)n_shards);
    for (int64_t s = 0; s < n_shards; s++) {
      news[s] = news_of_file(arena, registry, bl_shard_path(arena, file->text, s, n_shards));
    }
    json_array_append_new(jobs, describe(file->text, news, n_shards));
  }
  json_decref(counts);
}

static bl_status gather(bl_arena *arena, const char *path, const bl_job_options *options,
                        json_t *jobs, bl_error *error) {
  if (access(bl_submission_file(arena, path), F_OK) == 0) {
    BL_TRY(add_folder(arena, path, NULL, jobs, error));
  } else {
    if (options->n_sets == 0) BL_TRY(add_submissions(arena, path, jobs, error));
    if (json_array_size(jobs)) return BL_OK;
    bl_description job;
    BL_TRY(bl_description_read(arena, path, options, &job, error));
    BL_TRY(add_folder(arena, bl_submission_folder(arena, &job), NULL, jobs, error));
    if (!json_array_size(jobs) && job.sinks && job.sinks->n_items)
      add_unsubmitted(arena, job.sinks->items[0], jobs);
  }
  if (json_array_size(jobs)) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "%s has not been submitted from this directory, and no shard of it has run", path);
}

/* The shards of one state, and then those that give each reason. */
static void print_state(bl_arena *arena, const json_t *shards, const char *state, FILE *out) {
  size_t n_shards = json_array_size(shards), count = 0, i = 0, n_reasons = 0;
  bool *chosen = BL_NEW(arena, bool, n_shards);
  json_t *reasons = json_object(), *shard = NULL;
  json_array_foreach(shards, i, shard) {
    count += chosen[i] = strcmp(bl_json_text(shard, "state"), state) == 0;
    if (chosen[i] && json_object_get(shard, "reason"))
      json_object_set_new(reasons, bl_json_text(shard, "reason"), json_null());
  }
  if (count)
    fprintf(out, "  %zu %s: %s\n", count, state, bl_ranges(arena, chosen, (int64_t)n_shards));
  bool *same = BL_NEW(arena, bool, n_shards);
  const char *reason = NULL;
  json_t *unused = NULL;
  json_object_foreach(reasons, reason, unused) {
    if (n_reasons++ == MOST_REASONS) break;
    json_array_foreach(shards, i, shard) same[i] =
        chosen[i] && strcmp(bl_json_text(shard, "reason"), reason) == 0;
    fprintf(out, "      shard %s: %s\n", bl_ranges(arena, same, (int64_t)n_shards), reason);
  }
  if (n_reasons > MOST_REASONS) fputs("      and more, which --json shows\n", out);
  json_decref(reasons);
}

static void print_job(bl_arena *arena, const json_t *job, FILE *out) {
  const json_t *shards = json_object_get(job, "shards");
  json_t *file = NULL;
  size_t i = 0;
  fprintf(out, "%s: %zu shards", bl_json_text(job, "name"), json_array_size(shards));
  if (json_object_get(job, "to")) fprintf(out, " on %s", bl_json_text(job, "to"));
  json_array_foreach(json_object_get(job, "files"), i, file) {
    fprintf(out, "%s %s", i ? "," : ", for", json_string_value(file));
  }
  fputc('\n', out);
  if (json_object_get(job, "why_no_queue"))
    fprintf(out, "  the queue is unknown: %s\n", bl_json_text(job, "why_no_queue"));
  for (size_t s = 0; s < BL_SHARD_STATES; s++)
    print_state(arena, shards, BL_SHARD_STATE_NAMES[s], out);
  fprintf(out, "  %" PRId64, bl_json_int(job, "events_done"));
  if (json_object_get(job, "events")) fprintf(out, " of %" PRId64, bl_json_int(job, "events"));
  fputs(" events", out);
  double each = bl_json_real(job, "events_per_shard_second"),
         now = bl_json_real(job, "events_per_second");
  if (each > 0) fprintf(out, ", %.0f events/s a shard", each);
  if (now > 0) fprintf(out, ", %.0f events/s now", now);
  fputc('\n', out);
}

bl_status bl_print_status(const char *path, const bl_job_options *options, bool json, FILE *out,
                          bl_error *error) {
  bl_arena *arena = bl_arena_new();
  json_t *jobs = json_array(),
         *all = json_pack("{si so}", "format_version", FORMAT_VERSION, "jobs", jobs);
  bl_status status = gather(arena, path, options, jobs, error);
  if (status == BL_OK && json) {
    json_dumpf(all, out, JSON_INDENT(1));
    fputc('\n', out);
  }
  for (size_t i = 0; status == BL_OK && !json && i < json_array_size(jobs); i++) {
    print_job(arena, json_array_get(jobs, i), out);
  }
  json_decref(all);
  bl_arena_free(arena);
  return status;
}
