/* `beamlet inspect`. */
#include <inttypes.h>

#include "base/registry.h"
#include "beamlet/job.h"
#include "data/naming.h"
#include "io/files.h"

static void print_events(bl_arena *arena, const char *path, const bl_reader *reader, FILE *out) {
  bl_schema schema;
  bl_schema_init(&schema, arena);
  bl_name_branches(&schema, reader->branches, reader->n_branches);
  fprintf(out, "%s: %" PRId64 " events, %zu columns\n", path, reader->n_events, schema.n_columns);
  for (size_t collection = 0; collection < schema.n_collections; collection++) {
    const char *heading = collection == BL_EVENTS ? "per event" : schema.collections[collection];
    for (const bl_column_def *def = schema.columns; def < schema.columns + schema.n_columns;
         def++) {
      if (def->collection != (int)collection) continue;
      if (heading) fprintf(out, "\n%s\n", heading);
      heading = NULL;
      if (def->unreadable) {
        fprintf(out, "  %-36s cannot be read: %s\n", def->name, def->unreadable);
      } else {
        fprintf(out, "  %-36s %s%s\n", def->name, bl_type_label(&def->type).text,
                def->nullable ? ", may be missing" : "");
      }
    }
  }
  if (reader->provenance) fprintf(out, "\nprovenance\n%s\n", reader->provenance);
}

static bl_status inspect(bl_arena *arena, const char *path, FILE *out, bl_error *error) {
  const bl_format *format = NULL;
  bl_reader *reader = NULL;
  if (bl_format_of(arena, bl_registry_new(arena), path, &format, error) != BL_OK) {
    return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", path, error->message);
  }
  if (format->inspect) return format->inspect(path, out, error);
  if (!format->reader_new) {
    return BL_FAIL(error, BL_ERR_INPUT, "%s: .%s files can only be written", path, format->name);
  }
  BL_TRY_IN(format->reader_new(path, &reader, error), error, "%s", path);
  print_events(arena, path, reader, out);
  reader->free(reader);
  return BL_OK;
}

bl_status bl_inspect(const char *path, FILE *out, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_status status = inspect(arena, path, out, error);
  bl_arena_free(arena);
  return status;
}
