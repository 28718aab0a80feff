/* A sink: the columns that go to one output file. */
#ifndef BEAMLET_IO_SINK_H
#define BEAMLET_IO_SINK_H

#include "data/batch.h"
#include "io/files.h"

typedef struct bl_sink {
  const char *name;
  const char *where;
  const bl_node *node;
  const char *file;
  const bl_node *keep, *drop, *when;
  bool friend;
  const bl_format *format;
  bl_output *output;
  bl_column *columns; /* all of one subset; those of one collection are neighbours */
  size_t n_columns;

  bl_writer_spec spec;
  bl_writer *writer;
  bl_values *values;
  int64_t n_events; /* written */
} bl_sink;

/* Reads the sink's keys, and adds its file to the job's outputs. */
BL_MUST_USE bl_status bl_sink_init(bl_sink *sink, const bl_node *node, bl_registry *registry,
                                   bl_files *files, bl_error *error);
/* Matches `keep` and `drop` against the job's columns. */
BL_MUST_USE bl_status bl_sink_select(bl_sink *sink, const bl_schema *schema, bl_error *error);

BL_MUST_USE bl_status bl_sink_start(bl_sink *sink, const bl_schema *schema, const char *provenance,
                                    bl_workers *workers, bl_error *error);
BL_MUST_USE bl_status bl_sink_write(bl_sink *sink, const bl_batch *batch, bl_error *error);
BL_MUST_USE bl_status bl_sink_finish(bl_sink *sink, bl_error *error);
void bl_sink_release(bl_sink *sink);

#endif
