/* Going on from what an earlier run has left. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/stored.h"
#include "plan/identity.h"
#include "run/checkpoint.h"

static const char *why_none(const bl_plan *plan) {
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    bool safe = !instance->needed || !(instance->type->collect || instance->type->finish);
    for (size_t k = 0; k < plan->n_kept; k++) safe |= plan->kept[k].instance == instance;
    if (safe) continue;
    return bl_arena_printf(
        plan->arena, "module %s collects results, and does not call bl_setup_keep", instance->name);
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    if (!sink->format->save)
      return bl_arena_printf(plan->arena, "a .%s file cannot be resumed", sink->format->name);
  }
  return plan->files.home ? NULL : "the job has no output to keep one beside";
}

static json_t *read_head(FILE *file) {
  char *line = NULL;
  json_t *head = getline(&line, &(size_t){0}, file) > 0 ? json_loads(line, 0, NULL) : NULL;
  free(line);
  return head;
}

json_t *bl_checkpoint_peek(const char *path) {
  FILE *file = fopen(path, "re");
  json_t *head = file ? read_head(file) : NULL;
  if (file) fclose(file);
  return head;
}

static bool is_sealed(FILE *file) {
  bl_digest found, stored = {""};
  long size = fseek(file, -BL_DIGEST_LENGTH, SEEK_END) == 0 ? ftell(file) : -1;
  return size >= 0 && fread(stored.text, BL_DIGEST_LENGTH, 1, file) &&
         fseek(file, 0, SEEK_SET) == 0 && bl_stream_sha256(file, size, &found) &&
         strcmp(found.text, stored.text) == 0 && fseek(file, 0, SEEK_SET) == 0;
}

static const json_t *entry_of(const json_t *head, const bl_output *output) {
  return bl_json_find(json_object_get(head, "files"), output->path);
}

/* Where a checkpoint has an output, or NULL. */
static const char *saved_path(const bl_checkpoints *c, const json_t *head,
                              const bl_output *output) {
  const char *name = bl_json_text(entry_of(head, output), "file");
  if (!*name || strchr(name, '/')) return NULL;
  return bl_arena_printf(c->plan->arena, "%s/%s", output->work, name);
}

static bl_status check_identity(const bl_checkpoints *c, const json_t *head, bl_error *error) {
  BL_TRY(bl_json_check_version(head, BL_CHECKPOINT_VERSION, BL_ERR_CONFIG, error));
  const char *change =
      bl_identity_change(c->plan->arena, json_object_get(head, "identity"), c->identity);
  return change ? BL_FAIL(error, BL_ERR_CONFIG, "%s", change) : BL_OK;
}

static bl_status load(bl_checkpoints *c, bl_error *error) {
  bl_plan *plan = c->plan;
  bl_files *files = &plan->files;
  if (!(c->state = fopen(c->path, "re")))
    return BL_FAIL(error, BL_ERR_OUTPUT, "%s", strerror(errno));
  if (!is_sealed(c->state) || !(c->loaded = read_head(c->state)))
    return BL_FAIL(error, BL_ERR_OUTPUT, "it is damaged");
  BL_TRY(check_identity(c, c->loaded, error));
  const json_t *sizes = json_object_get(c->loaded, "kept");
  bool same = !c->why_none && json_array_size(sizes) == plan->n_kept;
  for (size_t i = 0; same && i < plan->n_kept; i++)
    same = json_integer_value(json_array_get(sizes, i)) == (json_int_t)plan->kept[i].bytes;
  if (!same) return BL_FAIL(error, BL_ERR_CONFIG, "what the modules keep has changed");
  json_object_set_new_nocheck(files->kept = json_object(), c->path, json_false());
  for (size_t i = 0; i < files->n_outputs; i++) {
    const char *path = saved_path(c, c->loaded, files->outputs[i]);
    if (!path) continue;
    if (access(path, R_OK) != 0)
      return BL_FAIL(error, BL_ERR_OUTPUT, "%s: %s", path, strerror(errno));
    json_object_set_new_nocheck(files->kept, path, json_false());
  }
  c->saved_events = c->resumed_from = bl_json_int(json_object_get(c->loaded, "counts"), "events");
  c->notice = bl_arena_printf(plan->arena, "resuming from event %" PRId64, c->resumed_from);
  return BL_OK;
}

static bool has_stamp(const char *path, const json_t *entry) {
  struct stat info;
  return path && stat(path, &info) == 0 &&
         strcmp(bl_file_stamp(&info).text, bl_json_text(entry, "stamp")) == 0;
}

/* Takes over the outputs of a run that died while it named them, if all are still there. */
static void adopt_finished(bl_checkpoints *c, const json_t *note) {
  bl_files *files = &c->plan->files;
  bl_error ignored;
  if (check_identity(c, note, &ignored) != BL_OK) return;
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    const json_t *entry = entry_of(note, output);
    if (!entry || output->kind == BL_OF_PROCESS || has_stamp(output->path, entry)) continue;
    if (!has_stamp(saved_path(c, note, output), entry)) return;
  }
  for (size_t i = 0; i < files->n_outputs; i++) {
    bl_output *output = files->outputs[i];
    const json_t *entry = entry_of(note, output);
    if (output->kind == BL_OF_PROCESS) {
      if (has_stamp(output->path, entry)) unlink(output->path); /* it is written again */
      continue;
    }
    output->unused = !entry;
    output->published = has_stamp(output->path, entry);
    if (entry) output->temporary = saved_path(c, note, output);
  }
  c->report = json_incref(json_object_get(note, "report"));
  c->resumed_from = bl_json_int(c->report, "events_read");
}

bl_status bl_checkpoints_init(bl_checkpoints *c, bl_plan *plan, bl_error *error) {
  bl_files *files = &plan->files;
  *c = (bl_checkpoints){.plan = plan, .why_none = why_none(plan)};
  if (!files->home) return BL_OK;
  c->identity = bl_run_identity(plan);
  c->path = bl_files_at_home(files, BL_CHECKPOINT_NAME);
  c->draft = bl_arena_printf(plan->arena, "%s-%s", c->path, files->mark);
  json_t *note = json_load_file(bl_files_at_home(files, BL_FINISHED_NAME), 0, NULL);
  if (note) adopt_finished(c, note);
  json_decref(note);
  BL_TRY(bl_files_refuse_existing(files, error));
  if (c->report) return BL_OK;
  bl_status status = access(c->path, F_OK) == 0 ? load(c, error) : BL_OK;
  if (status != BL_OK && !files->overwrite) {
    bl_error_prefix(error, "%s: cannot resume from its checkpoint", files->home->path);
    bl_error_append(error, "; give --overwrite to start afresh");
    return status;
  }
  if (status != BL_OK) {
    c->notice =
        bl_arena_printf(plan->arena, "not resuming from the checkpoint: %s", error->message);
    json_decref(c->loaded);
    json_decref(files->kept);
    c->loaded = files->kept = NULL;
  }
  bl_files_sweep(files);
  return BL_OK;
}

static void restore_source(const bl_checkpoints *c, bl_outputs *outputs) {
  bl_source *source = &c->plan->source;
  const json_t *skipped = json_object_get(c->loaded, "skipped");
  for (bl_input *input = source->inputs; input < source->inputs + source->n_inputs; input++) {
    const char *why = json_string_value(bl_json_find(skipped, input->path));
    if (why) bl_source_skip(source, input, why);
  }
  outputs->input = source->inputs + bl_json_int(c->loaded, "input");
  outputs->next = (bl_place){outputs->input, bl_json_int(c->loaded, "event"),
                             bl_json_int(c->loaded, "decoded_from")};
  bl_source_resume(source, outputs->next);
}

static bl_status restore_files(const bl_checkpoints *c, bl_error *error) {
  const bl_plan *plan = c->plan;
  for (size_t i = 0; i < plan->files.n_outputs; i++) {
    bl_output *output = plan->files.outputs[i];
    output->closed = bl_json_flag(entry_of(c->loaded, output), "closed");
    if (output->closed) output->temporary = saved_path(c, c->loaded, output);
  }
  for (const bl_kept *kept = plan->kept; kept < plan->kept + plan->n_kept; kept++) {
    if (kept->bytes && !fread(kept->data, kept->bytes, 1, c->state))
      return bl_cannot("read", c->path, error);
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    const char *path = saved_path(c, c->loaded, sink->output);
    if (sink->format->restore(sink->writer, path, c->state, error) == BL_OK) continue;
    bl_error_prefix(error, "%s: cannot resume from %s", sink->output->path, path);
    return BL_ERR_OUTPUT;
  }
  return BL_OK;
}

bl_status bl_checkpoints_resume(bl_checkpoints *c, bl_outputs *outputs, bl_error *error) {
  bl_plan *plan = c->plan;
  if (c->loaded) restore_source(c, outputs);
  BL_TRY(bl_outputs_start(outputs, error));
  if (!c->loaded) return BL_OK;
  bl_counts_restore(plan, outputs->totals, json_object_get(c->loaded, "counts"));
  return restore_files(c, error);
}
