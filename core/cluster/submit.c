/* `beamlet submit`. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/stored.h"
#include "cluster/scheduler.h"
#include "config/node.h"
#include "io/shard.h"
#include "plan/identity.h"

typedef struct submitter {
  bl_arena *arena;
  const bl_job_options *options;
  bl_submit_options how;
  bl_description description;
  const char *folder;
  int lock;
  bl_submission earlier, fresh;
  int64_t counts[BL_SHARD_STATES]; /* of the earlier one's shards */
} submitter;

/* The machine that submits need not have the devices of those that run. */
static bl_job_options options_for_check(const submitter *s) {
  const bl_node *modules = s->description.modules;
  bl_job_options options = *s->options;
  const char **sets = NULL;
  size_t n = 0;
  for (size_t i = 0; i < options.n_sets; i++) *BL_PUSH(s->arena, sets, n) = options.sets[i];
  if (strcmp(s->description.backend, "cpu") != 0) *BL_PUSH(s->arena, sets, n) = "backend=auto";
  *BL_PUSH(s->arena, sets, n) = "devices=null";
  for (size_t i = 0; modules && i < modules->n_items; i++) {
    const bl_node *module = modules->items[i], *backend = bl_node_get(module, "backend");
    if (!backend || !backend->text || strcmp(backend->text, "cpu") == 0 || strchr(module->key, '.'))
      continue;
    *BL_PUSH(s->arena, sets, n) = bl_arena_printf(s->arena, "modules.%s.backend=auto", module->key);
  }
  options.sets = sets;
  options.n_sets = n;
  options.check_only = true;
  return options;
}

static bl_status refuse_existing(const submitter *s, const bl_files *files, bl_error *error) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (output->kind == BL_OF_INPUT && !output->unused)
      BL_TRY(bl_refuse_existing(output->path, error));
    for (int64_t k = 0; output->kind == BL_OF_JOB && k < s->how.n_shards; k++) {
      BL_TRY(bl_refuse_existing(bl_shard_path(s->arena, output->path, k, s->how.n_shards), error));
    }
  }
  return BL_OK;
}

static json_t *divide(const submitter *s, const bl_plan *plan) {
  const bl_border *borders =
      bl_shard_borders(&plan->source, s->how.n_shards, bl_plan_keeps_inputs_whole(plan));
  json_t *shards = json_array();
  for (int64_t k = 0; k < s->how.n_shards; k++) {
    size_t n_inputs = 0;
    const bl_input *inputs = bl_shard_inputs(&plan->source, borders + k, &n_inputs);
    if (json_array_append_new(shards, bl_inputs_freeze(inputs, n_inputs)) == 0) continue;
    json_decref(shards);
    return NULL;
  }
  return shards;
}

static bool is_text(const bl_node *node) {
  json_t *text = json_pack("[s? s?]", node->key, node->text);
  bool good = text;
  json_decref(text);
  for (size_t i = 0; good && i < node->n_items; i++) good = is_text(node->items[i]);
  return good;
}

static bl_status freeze(submitter *s, const bl_plan *plan, bl_error *error) {
  if (!s->options->overwrite) BL_TRY(refuse_existing(s, &plan->files, error));
  char directory[PATH_MAX], job_file[PATH_MAX];
  if (!getcwd(directory, sizeof directory) || !realpath(s->description.path, job_file))
    return bl_cannot("find its folder", s->description.path, error);
  json_t *place = json_pack("[o s]", bl_json_bytes(directory), s->folder);
  const char *name = bl_arena_printf(s->arena, "%.*s-%.10s", (int)strcspn(s->folder, "."),
                                     s->folder, bl_json_sha256(s->arena, place));
  json_decref(place);
  s->fresh.folder = s->folder;
  s->fresh.json = json_pack(
      "{si ss ss ss so so sb so sO sI ss so so}", "format_version", BL_SUBMISSION_VERSION, "to",
      s->how.to, "name", name, "folder", s->folder, "directory", bl_json_bytes(directory),
      "job_file", bl_json_bytes(job_file), "overwrite", s->options->overwrite, "job",
      bl_node_json(s->description.root), "identity", plan->identity, "events",
      (json_int_t)plan->source.n_events, "inputs_sha256", bl_inputs_digest(&plan->source),
      "columns", bl_columns_freeze(&plan->source), "inputs", divide(s, plan));
  if (s->fresh.json && is_text(s->description.root)) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "a name of a file or a column, or a value, is not UTF-8, so it cannot be frozen");
}

static bl_status check_and_freeze(submitter *s, bl_error *error) {
  if (s->how.n_shards < 1 || s->how.n_shards > BL_MAX_SHARDS)
    return BL_FAIL(error, BL_ERR_CONFIG, "give --shards, with a number from 1 to %d",
                   BL_MAX_SHARDS);
  bl_job_options options = options_for_check(s);
  bl_plan plan;
  bl_status status = bl_plan_init(&plan, s->description.path, &options, error);
  if (status == BL_OK) status = freeze(s, &plan, error);
  bl_plan_release(&plan);
  return status;
}

/* Without loading the models or opening the inputs again. */
static bl_status compare_with_earlier(const submitter *s, bl_error *error) {
  const json_t *frozen = s->earlier.json;
  if (s->how.n_shards != bl_submission_shards(&s->earlier)) {
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "the job was submitted in %" PRId64 " shards; give --overwrite to start afresh",
                   bl_submission_shards(&s->earlier));
  }
  json_t *models = json_object(), *digest = NULL;
  json_t *now =
      json_pack("{so so}", "job", bl_job_identity(&s->description, s->options), "models", models);
  const char *path = NULL;
  json_object_foreach(json_object_get(json_object_get(frozen, "identity"), "models"), path,
                      digest) {
    const char *found = NULL;
    if (bl_file_sha256(s->arena, path, &found, error) != BL_OK) found = "";
    json_object_set_new(models, path, json_string(found));
  }
  bl_status status = bl_submission_compare(s->arena, &s->earlier, now, error);
  json_decref(now);
  return status;
}

/* With --overwrite, as in a run, work that is under way goes on unless the job has changed. */
static bl_status choose(submitter *s, bl_submission **chosen, bl_error *error) {
  *chosen = &s->earlier;
  if (s->earlier.json && !s->options->overwrite) return compare_with_earlier(s, error);
  BL_TRY(check_and_freeze(s, error));
  static const char *const SAME[] = {"to", "identity", "inputs"};
  bool goes_on = s->earlier.json && s->counts[BL_SHARD_DONE] < s->how.n_shards;
  for (size_t i = 0; goes_on && i < BL_COUNT(SAME); i++) {
    goes_on = !bl_json_difference(s->arena, json_object_get(s->earlier.json, SAME[i]),
                                  json_object_get(s->fresh.json, SAME[i]));
  }
  if (goes_on) return BL_OK;
  *chosen = &s->fresh;
  if (s->counts[BL_SHARD_RUNNING] + s->counts[BL_SHARD_QUEUED] == 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "shards of the earlier job, %s, are in the queue; cancel them first",
                 bl_json_text(s->earlier.json, "name"));
}

static const char *quoted(bl_arena *arena, const char *text) {
  char *word = BL_NEW(arena, char, 4 * strlen(text) + 3), *end = stpcpy(word, "'");
  for (; *text; text++) end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
  *end = '\'';
  return word;
}

/* Signals go to the script's own process, so the program takes its place. */
static bl_status commands_of(const submitter *s, const bl_submission *submission, const char **text,
                             bl_error *error) {
  static const char *const CARRIED[] = {"BEAMLET_PLUGIN_PATH", "LD_LIBRARY_PATH"};
  bl_arena *arena = s->arena;
  const bl_job_options *options = s->options;
  char directory[PATH_MAX];
  if (!getcwd(directory, sizeof directory))
    return bl_cannot("find it", "the working directory", error);
  *text = bl_arena_printf(arena, "cd %s || exit\n", quoted(arena, directory));
  for (size_t i = 0; i < BL_COUNT(CARRIED); i++) {
    const char *value = getenv(CARRIED[i]);
    if (value) BL_APPEND(arena, *text, "export %s=%s\n", CARRIED[i], quoted(arena, value));
  }
  BL_APPEND(arena, *text, "exec %s run %s --shard \"$shard/%" PRId64 "\"",
            quoted(arena, s->how.program), s->folder, s->how.n_shards);
  if (options->skip_events)
    BL_APPEND(arena, *text, " --skip-events %" PRId64, options->skip_events);
  if (options->limited) BL_APPEND(arena, *text, " --max-events %" PRId64, options->max_events);
  if (options->overwrite || bl_json_flag(submission->json, "overwrite"))
    BL_APPEND(arena, *text, " --overwrite");
  BL_APPEND(arena, *text, " --report %s/reports/\"$shard\".json >>%s/logs/\"$shard\".log 2>&1\n",
            s->folder, s->folder);
  return BL_OK;
}

static const char *inside(const submitter *s, const char *name) {
  return bl_arena_printf(s->arena, "%s/%s", s->folder, name);
}

static bl_status make_folder(const char *path, bl_error *error) {
  return mkdir(path, 0777) == 0 || errno == EEXIST ? BL_OK
                                                   : bl_cannot("make a folder", path, error);
}

/* The records go first, so that they never speak for another job. */
static bl_status clear(const submitter *s, bl_error *error) {
  static const char *const PARTS[] = {"shards", "logs", "reports"};
  for (size_t i = 0; i < BL_COUNT(PARTS); i++) {
    bl_remove_tree(inside(s, PARTS[i]));
    if (i > 0) BL_TRY(make_folder(inside(s, PARTS[i]), error));
  }
  return BL_OK;
}

/* The job is stored again each time, since how it runs may have changed. */
static bl_status store(const submitter *s, const bl_submission *chosen, bl_error *error) {
  if (chosen == &s->fresh) BL_TRY(clear(s, error));
  json_object_set_new(chosen->json, "job", bl_node_json(s->description.root));
  return bl_replace_json(bl_submission_file(s->arena, s->folder), chosen->json, true, error);
}

static bl_status count_cpus(bl_description *job, bl_error *error) {
  if (!job->cluster.cpus) job->cluster.cpus = job->threads ? job->threads : 1;
  if (job->threads <= job->cluster.cpus) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "%s: the job has %" PRId64 " threads, but asks for %" PRId64 " cpus",
                 bl_node_get(job->root, "threads")->where, job->threads, job->cluster.cpus);
}

static bl_status take_lock(submitter *s, bl_error *error) {
  BL_TRY(make_folder(bl_submissions_folder(s->arena, s->description.path), error));
  BL_TRY(make_folder(s->folder, error));
  s->lock = open(inside(s, "lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (s->lock < 0) return bl_cannot("write", s->folder, error);
  if (flock(s->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return BL_OK;
  close(s->lock);
  s->lock = -1;
  return BL_FAIL(error, BL_ERR_OUTPUT, "another process is submitting this job");
}

static bl_status look_at_earlier(submitter *s, bl_shard_news **news, bl_error *error) {
  BL_TRY(bl_submission_load(s->arena, s->folder, &s->earlier, error));
  BL_TRY_IN(bl_submission_news(s->arena, &s->earlier, news, error), error,
            "cannot tell which shards are queued");
  for (int64_t k = 0; k < bl_submission_shards(&s->earlier); k++) s->counts[(*news)[k].state]++;
  const char *to = bl_json_text(s->earlier.json, "to");
  if (!s->how.to) s->how.to = to;
  if (!s->how.n_shards) s->how.n_shards = bl_submission_shards(&s->earlier);
  if (strcmp(to, s->how.to) == 0 || s->options->overwrite) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "the job was submitted to %s; give --overwrite to start afresh", to);
}

static bl_status submit(submitter *s, const char *path, FILE *out, bl_error *error) {
  const bl_scheduler *scheduler = NULL;
  bl_shard_news *news = NULL;
  bl_submission *chosen = NULL;
  BL_TRY(bl_description_read(s->arena, path, s->options, &s->description, error));
  BL_TRY(count_cpus(&s->description, error));
  s->folder = bl_submission_folder(s->arena, &s->description);
  BL_TRY(take_lock(s, error));
  if (bl_submission_is_live(s->arena, s->folder)) BL_TRY(look_at_earlier(s, &news, error));
  BL_TRY(bl_scheduler_named(s->how.to, &scheduler, error));
  BL_TRY(choose(s, &chosen, error));
  bool *wanted = BL_NEW(s->arena, bool, (size_t)s->how.n_shards);
  int64_t n_wanted = 0;
  for (int64_t k = 0; k < s->how.n_shards; k++)
    n_wanted += wanted[k] = chosen == &s->fresh || (news && news[k].state > BL_SHARD_QUEUED);
  bl_order order = {s->arena,
                    chosen,
                    s->description.cluster,
                    .wanted = wanted,
                    .writes = !s->how.dry_run || !s->earlier.json,
                    .sends = !s->how.dry_run,
                    .out = out};
  BL_TRY(commands_of(s, chosen, &order.commands, error));
  if (order.writes) BL_TRY(store(s, chosen, error));
  if (order.sends) BL_TRY(make_folder(inside(s, "shards"), error));
  for (int64_t k = 0; order.sends && k < s->how.n_shards; k++) {
    if (wanted[k]) unlink(bl_arena_printf(s->arena, "%s/reports/%" PRId64 ".json", s->folder, k));
  }
  if (n_wanted) BL_TRY(scheduler->send(&order, error));
  fprintf(out, "%s %" PRId64 " of %" PRId64 " shards of %s",
          order.sends ? "submitted" : "# would submit", n_wanted, s->how.n_shards, s->folder);
  if (n_wanted < s->how.n_shards) {
    fprintf(out, "; %" PRId64 " done, %" PRId64 " queued or running", s->counts[BL_SHARD_DONE],
            s->counts[BL_SHARD_RUNNING] + s->counts[BL_SHARD_QUEUED]);
  }
  fputc('\n', out);
  return BL_OK;
}

bl_status bl_submit(const char *path, const bl_job_options *options, const bl_submit_options *how,
                    FILE *out, bl_error *error) {
  submitter s = {.arena = bl_arena_new(), .options = options, .how = *how, .lock = -1};
  bl_status status = submit(&s, path, out, error);
  /* A job that fails its check leaves nothing. */
  if (s.lock >= 0 && access(bl_submission_file(s.arena, s.folder), F_OK) != 0) {
    bl_remove_tree(s.folder);
    rmdir(bl_submissions_folder(s.arena, path));
  }
  if (s.lock >= 0) close(s.lock);
  json_decref(s.earlier.json);
  json_decref(s.fresh.json);
  bl_arena_free(s.arena);
  return status;
}
