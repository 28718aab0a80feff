/* `beamlet merge`. Events are copied as they are encoded. */
#include "cluster/merge.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/stored.h"
#include "cluster/scheduler.h"
#include "modules/histogram.h"
#include "plan/identity.h"
#include "run/report.h"

typedef struct shard {
  const char *path;
  json_t *json;  /* its provenance, or all of it */
  json_t *label; /* as from bl_shard_label */
} shard;

typedef struct merger {
  bl_arena *arena;
  bl_registry *registry;
  bl_files files;
  bl_output *output;
  const bl_format *format; /* NULL for JSON */
  shard *given;
  size_t n_given;
  shard **ordered;
  bl_writer_spec spec;
  bl_writer *writer;
  char *text; /* of the sum */
} merger;

/* NULL for what is no file of events. */
static bl_status event_format(const merger *m, const char *path, const bl_format **format,
                              bl_error *error) {
  bl_status status = bl_format_of(m->arena, m->registry, path, format, error);
  if (status == BL_ERR_CONFIG) *format = NULL;
  return status == BL_ERR_CONFIG ? BL_OK : status;
}

static bool is_histogram(const json_t *json) {
  return json_object_get(json, "uhi_schema");
}

static bl_status read_shard(const merger *m, shard *s, bl_error *error) {
  const bl_format *format = NULL;
  BL_TRY(event_format(m, s->path, &format, error));
  if (!format != !m->format || (format && format->writer_new != m->format->writer_new)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "it is not of the format of %s", m->output->path);
  }
  if (format) {
    BL_TRY(bl_format_provenance(format, s->path, &s->json, error));
  } else {
    json_error_t why;
    s->json = json_load_file(s->path, 0, &why);
    if (!s->json) {
      return BL_FAIL(error, BL_ERR_INPUT, "it is no file of events, histogram or report: %s",
                     why.text);
    }
  }
  s->label = is_histogram(s->json) ? bl_histogram_shard(s->json)
                                   : json_incref(json_object_get(s->json, "shard"));
  if (!s->label) {
    return BL_FAIL(error, BL_ERR_INPUT,
                   "it is not a shard: only what `beamlet run --shard` names I-of-N can be merged");
  }
  return bl_json_check_version(s->label, BL_SHARD_VERSION, BL_ERR_INPUT, error);
}

static bl_status check_kin(const merger *m, const shard *s, bl_error *error) {
  const shard *first = m->given;
  const json_t *a = first->label, *b = s->label;
  const char *what =
      bl_json_difference(m->arena, json_object_get(a, "sha256"), json_object_get(b, "sha256"));
  if (what) {
    bl_error_set(error, "it is a shard of another job than %s: they differ in their %s",
                 first->path, what);
    const char *key = bl_json_difference(m->arena, json_object_get(first->json, "job"),
                                         json_object_get(s->json, "job"));
    if (key && strcmp(what, "job") == 0) bl_error_append(error, ", at %s", key);
    return BL_ERR_INPUT;
  }
  if (bl_json_int(a, "count") != bl_json_int(b, "count")) {
    return BL_FAIL(error, BL_ERR_INPUT,
                   "it is one of %" PRId64 " shards, but %s is one of %" PRId64,
                   bl_json_int(b, "count"), first->path, bl_json_int(a, "count"));
  }
  if (strcmp(bl_json_text(a, "output"), bl_json_text(b, "output")) != 0) {
    return BL_FAIL(error, BL_ERR_INPUT, "it is written by %s, but %s by %s",
                   bl_json_text(b, "output"), first->path, bl_json_text(a, "output"));
  }
  what = bl_json_difference(m->arena, json_object_get(a, "layout"), json_object_get(b, "layout"));
  return what ? BL_FAIL(error, BL_ERR_INPUT, "it differs from %s in its %s", first->path, what)
              : BL_OK;
}

static bl_status put_in_order(merger *m, bl_error *error) {
  int64_t count = bl_json_int(m->given->label, "count");
  if (count < 1 || count > BL_MAX_SHARDS) count = 0;
  m->ordered = BL_NEW(m->arena, shard *, (size_t)count);
  for (shard *s = m->given; s < m->given + m->n_given; s++) {
    int64_t index = bl_json_int(s->label, "index");
    if (index < 0 || index >= count)
      return BL_FAIL(error, BL_ERR_INPUT, "%s: its number is damaged", s->path);
    if (m->ordered[index]) {
      return BL_FAIL(error, BL_ERR_INPUT, "shard %" PRId64 " is repeated: it is both %s and %s",
                     index, m->ordered[index]->path, s->path);
    }
    m->ordered[index] = s;
  }
  if (count == (int64_t)m->n_given) return BL_OK;
  bool *missing = BL_NEW(m->arena, bool, (size_t)count);
  for (int64_t i = 0; i < count; i++) missing[i] = !m->ordered[i];
  return BL_FAIL(error, BL_ERR_INPUT, "%" PRId64 " of the %" PRId64 " shards missing: shard %s",
                 count - (int64_t)m->n_given, count, bl_ranges(m->arena, missing, count));
}

static bl_status add_up(merger *m, bl_error *error) {
  json_t *sum = m->ordered[0]->json;
  for (size_t i = 1; i < m->n_given; i++) {
    shard *s = m->ordered[i];
    if (is_histogram(sum)) {
      BL_TRY_IN(bl_add_histogram(sum, s->json, error), error, "%s", s->path);
    } else {
      (m->format ? bl_add_provenance : bl_add_report)(sum, s->json);
    }
  }
  if (is_histogram(sum)) {
    bl_histogram_set_shard(sum, NULL);
  } else {
    json_object_del(sum, "shard");
    json_object_set_new(sum, "merged_shards", json_integer((json_int_t)m->n_given));
  }
  m->text = json_dumps(sum, is_histogram(sum) ? JSON_COMPACT : JSON_INDENT(m->format ? 1 : 2));
  return m->text ? BL_OK : BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
}

static bl_status copy_events(merger *m, bl_error *error) {
  if (!bl_spec_of_layout(m->arena, json_object_get(m->given->label, "layout"), &m->spec))
    return BL_FAIL(error, BL_ERR_INPUT, "%s: its provenance is damaged", m->given->path);
  const char **copied = BL_NEW(m->arena, const char *, m->n_given);
  for (size_t i = 0; i < m->n_given; i++) {
    if (bl_json_flag(m->ordered[i]->label, "copies"))
      copied[m->spec.n_copied_files++] = m->ordered[i]->path;
  }
  m->spec.copied_files = copied;
  m->spec.path = m->output->temporary;
  m->spec.provenance = m->text;
  BL_TRY_IN(m->format->writer_new(&m->spec, &m->writer, error), error, "%s", m->output->path);
  for (size_t i = 0; i < m->n_given; i++) {
    const char *path = m->ordered[i]->path;
    int64_t found = 0, written = bl_json_int(m->ordered[i]->label, "events");
    bl_status status = m->format->append(m->writer, path, &found, error);
    if (status == BL_OK && found != written) {
      status = BL_FAIL(error, BL_ERR_INPUT,
                       "it has %" PRId64 " events, but was written with %" PRId64, found, written);
    }
    BL_TRY_IN(status, error, "%s", status == BL_ERR_INPUT ? path : m->output->path);
  }
  BL_TRY_IN(m->writer->finish(m->writer, error), error, "%s", m->output->path);
  return BL_OK;
}

static bl_status merge(merger *m, const char *output, FILE *out, bl_error *error) {
  BL_TRY(event_format(m, output, &m->format, error));
  if (m->format && !m->format->append)
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: .%s files cannot be merged", output, m->format->name);
  BL_TRY(bl_files_add_output(&m->files, output, BL_OF_PROCESS, &m->output, error));
  for (shard *s = m->given; s < m->given + m->n_given; s++)
    BL_TRY(bl_files_add_input(&m->files, s->path, error));
  BL_TRY(bl_files_claim(&m->files, error));
  for (shard *s = m->given; s < m->given + m->n_given; s++) {
    BL_TRY_IN(read_shard(m, s, error), error, "%s", s->path);
    BL_TRY_IN(check_kin(m, s, error), error, "%s", s->path);
    if (s == m->given) continue;
    /* These are the same in all, and may list thousands of files and columns. */
    json_object_del(s->json, "job");
    json_object_del(s->label, "layout");
  }
  BL_TRY(put_in_order(m, error));
  if (m->format)
    json_object_set(m->ordered[0]->json, "job", json_object_get(m->given->json, "job"));
  BL_TRY(add_up(m, error));
  BL_TRY(m->format ? copy_events(m, error)
                   : bl_replace_text(m->output->temporary, m->text, false, error));
  BL_TRY(bl_files_sync(&m->files, error));
  BL_TRY(bl_files_publish(&m->files, error));
  int64_t n_events = 0;
  for (size_t i = 0; i < m->n_given; i++) n_events += bl_json_int(m->given[i].label, "events");
  fprintf(out, "merged %zu shards", m->n_given);
  if (m->format) fprintf(out, " with %" PRId64 " events", n_events);
  fprintf(out, " into %s\n", output);
  bl_print_outcome(m->ordered[0]->json, out);
  return BL_OK;
}

bl_status bl_merge(const char *output, const char *const *paths, size_t n_paths, bool overwrite,
                   FILE *out, bl_error *error) {
  if (n_paths == 0)
    return BL_FAIL(error, BL_ERR_CONFIG, "merge needs an output, and then the shards");
  bl_arena *arena = bl_arena_new();
  merger m = {.arena = arena,
              .registry = bl_registry_new(arena),
              .files = {.arena = arena, .overwrite = overwrite},
              .given = BL_NEW(arena, shard, n_paths),
              .n_given = n_paths};
  for (size_t i = 0; i < n_paths; i++) m.given[i].path = paths[i];
  bl_status status = merge(&m, output, out, error);
  if (m.writer) m.writer->free(m.writer);
  for (size_t i = 0; i < n_paths; i++) {
    json_decref(m.given[i].json);
    json_decref(m.given[i].label);
  }
  free(m.text);
  bl_files_release(&m.files);
  bl_arena_free(arena);
  return status;
}
