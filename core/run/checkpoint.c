/* Taking checkpoints, and publishing. */
#include "run/checkpoint.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/stored.h"
#include "plan/setup.h"

void bl_setup_keep(bl_setup *setup, void *data, size_t bytes) {
  bl_plan *plan = setup->plan;
  if (setup->gpu > 0) return; /* only the first `self` collects */
  *BL_PUSH(plan->arena, plan->kept, plan->n_kept) = (bl_kept){setup->instance, data, bytes};
}

static const char *name_of(const char *path) {
  return strrchr(path, '/') + 1;
}

/* The outputs of sinks that have been begun, by their final names. */
static json_t *list_files(bl_checkpoints *c) {
  const bl_plan *plan = c->plan;
  json_t *list = json_object();
  json_object_set_new_nocheck(c->needed = json_object(), c->path, json_false());
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    for (size_t i = 0; i < (sink->per_input ? plan->source.n_inputs : 1); i++) {
      const bl_output *output = sink->outputs[i];
      if (!output->closed && !(sink->writer && output == sink->output)) continue;
      bl_json_put(
          list, output->path,
          json_pack("{ss sb}", "file", name_of(output->temporary), "closed", output->closed));
      const json_t *before = json_object_get(plan->files.kept, output->temporary);
      json_object_set_new_nocheck(c->needed, output->temporary, json_boolean(!output->closed));
      if (!json_is_false(before))
        json_array_append_new(c->unsynced, json_string_nocheck(output->temporary));
    }
  }
  return list;
}

static json_t *describe(bl_checkpoints *c, const bl_outputs *outputs) {
  const bl_plan *plan = c->plan;
  const bl_place *next = &outputs->next;
  json_t *skipped = json_object(), *kept = json_array();
  for (const bl_input *input = plan->source.inputs; input < next->input; input++) {
    if (input->skipped) bl_json_put(skipped, input->path, bl_json_bytes(input->skipped));
  }
  for (size_t i = 0; i < plan->n_kept; i++)
    json_array_append_new(kept, json_integer((json_int_t)plan->kept[i].bytes));
  return json_pack("{si sO so sI sI sI so so so}", "format_version", BL_CHECKPOINT_VERSION,
                   "identity", c->identity, "counts", bl_counts_json(plan, outputs->totals),
                   "input", (json_int_t)(next->input - plan->source.inputs), "event",
                   (json_int_t)next->event, "decoded_from", (json_int_t)next->decoded_from,
                   "skipped", skipped, "kept", kept, "files", list_files(c));
}

static bl_status write_draft(bl_checkpoints *c, const bl_outputs *outputs, FILE *file,
                             bl_error *error) {
  const bl_plan *plan = c->plan;
  json_t *head = describe(c, outputs);
  bool good = json_dumpf(head, file, JSON_COMPACT) == 0 && fputc('\n', file) != EOF;
  json_decref(head);
  for (const bl_kept *kept = plan->kept; good && kept < plan->kept + plan->n_kept; kept++) {
    good = kept->bytes == 0 || fwrite(kept->data, kept->bytes, 1, file);
  }
  if (!good) return bl_cannot("write a checkpoint", plan->files.home->path, error);
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    if (!sink->writer) continue;
    BL_TRY_IN(sink->format->save(sink->writer, file, error), error, "%s", sink->output->path);
  }
  return BL_OK;
}

/* With the folders that lead to it. Some file systems cannot sync those, and need not. */
static bool sync_entry(const char *path) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s", path);
  if (!bl_sync_path(path)) return false;
  bl_sync_path(dirname(folder));
  bl_sync_path(dirname(folder));
  return true;
}

static bool seal(FILE *file) {
  bl_digest digest;
  return fflush(file) == 0 && fseek(file, 0, SEEK_SET) == 0 &&
         bl_stream_sha256(file, INT64_MAX, &digest) && fseek(file, 0, SEEK_END) == 0 &&
         fputs(digest.text, file) >= 0 && fflush(file) == 0 && fsync(fileno(file)) == 0;
}

static bl_status commit(bl_checkpoints *c, bl_error *error) {
  bl_files *files = &c->plan->files;
  BL_TRY(bl_files_check_claim(files, files->home, error));
  const char *path = NULL;
  json_t *item = NULL;
  size_t i = 0;
  bool good = seal(c->file);
  json_array_foreach(c->unsynced, i, item) good = good && sync_entry(json_string_value(item));
  if (!good || rename(c->draft, c->path) != 0)
    return bl_cannot("write a checkpoint", files->home->path, error);
  bl_sync_path(files->home->work);
  json_object_foreach(files->kept, path, item) {
    if (!json_object_get(c->needed, path)) unlink(path);
  }
  json_decref(files->kept);
  files->kept = json_incref(c->needed);
  atomic_store(&c->advanced, true);
  return BL_OK;
}

static void *save(void *context) {
  bl_checkpoints *c = context;
  if (c->status == BL_OK) c->status = commit(c, &c->error);
  if (c->file) fclose(c->file);
  json_decref(c->needed);
  json_decref(c->unsynced);
  c->needed = NULL;
  atomic_store(&c->busy, false);
  return NULL;
}

bl_status bl_checkpoint_await(bl_checkpoints *c, bl_error *error) {
  if (c->has_saver) pthread_join(c->saver, NULL);
  c->has_saver = false;
  if (c->status != BL_OK) *error = c->error;
  return c->status;
}

bl_status bl_checkpoint_begin(bl_checkpoints *c, bl_outputs *outputs, bl_error *error) {
  BL_TRY(bl_checkpoint_await(c, error));
  if (c->why_none || outputs->totals->n_events == c->saved_events) return BL_OK;
  c->saved_events = outputs->totals->n_events;
  atomic_store(&c->busy, true);
  c->count++;
  c->unsynced = json_array();
  c->file = fopen(c->draft, "w+e");
  c->status = c->file ? write_draft(c, outputs, c->file, &c->error)
                      : bl_cannot("write a checkpoint", c->plan->files.home->path, &c->error);
  c->has_saver = c->status == BL_OK && pthread_create(&c->saver, NULL, save, c) == 0;
  if (c->has_saver) return BL_OK;
  save(c);
  return bl_checkpoint_await(c, error);
}

/* Renaming keeps a file's stamp, so the next run can tell which outputs have their names. */
static bl_status note_finished(bl_checkpoints *c, json_t *report, bl_error *error) {
  bl_files *files = &c->plan->files;
  const char *path = bl_files_at_home(files, BL_FINISHED_NAME);
  json_t *list = json_object();
  size_t n_results = 0;
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    struct stat info;
    if (output->unused || stat(output->published ? output->path : output->temporary, &info) != 0)
      continue;
    n_results += output->kind != BL_OF_PROCESS;
    bl_json_put(list, output->path,
                json_pack("{ss ss}", "file", name_of(output->temporary), "stamp",
                          bl_file_stamp(&info).text));
  }
  json_t *note = json_pack("{si sO so sO}", "format_version", BL_CHECKPOINT_VERSION, "identity",
                           c->identity, "files", list, "report", report);
  /* One output alone is either there or not, even after a power cut. */
  bl_status status = bl_replace_json(path, note, n_results > 1, error);
  json_decref(note);
  BL_TRY(status);
  if (n_results > 1) bl_sync_path(files->home->work);
  if (!files->kept) files->kept = json_object();
  json_object_set_new_nocheck(files->kept, path, json_false());
  for (size_t i = 0; i < files->n_outputs; i++) {
    if (files->outputs[i]->kind == BL_OF_PROCESS) continue;
    json_object_set_new_nocheck(files->kept, files->outputs[i]->temporary, json_false());
  }
  return BL_OK;
}

bl_status bl_checkpoints_publish(bl_checkpoints *c, json_t *report, bl_error *error) {
  bl_files *files = &c->plan->files;
  BL_TRY(bl_checkpoint_await(c, error));
  atomic_store(&c->busy, true);
  BL_TRY(bl_files_sync(files, error));
  if (files->home) BL_TRY(note_finished(c, report, error));
  return bl_files_publish(files, error);
}

void bl_checkpoints_release(bl_checkpoints *c) {
  if (c->has_saver) pthread_join(c->saver, NULL);
  if (c->state) fclose(c->state);
  json_decref(c->identity);
  json_decref(c->loaded);
  json_decref(c->report);
}
