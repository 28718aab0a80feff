/* A sink: the columns that go to one output file, or to one for each input. */
#ifndef BEAMLET_IO_SINK_H
#define BEAMLET_IO_SINK_H

#include "io/source.h"

#define BL_INPUT_MARK "{input}"

typedef struct bl_sink {
  const char *name;
  const char *where;
  const bl_node *node;
  const char *file;
  const bl_node *keep, *drop, *when, *fill, *copy;
  const char *tree;
  int layout;
  bool friend;
  const bl_format *format;
  bool per_input;
  bl_output **outputs; /* one, or one for each input */
  bl_column *columns;  /* all of one subset; those of one collection are neighbours */
  size_t n_columns;

  /* Of the file being written. */
  bl_output *output;
  bl_writer_spec spec;
  char *provenance; /* the spec's, which is freed with the writer */
  const char **copied_files;
  bl_writer *writer;
  bl_values *values;
  const bl_stretch *stretches; /* of `columns` */

  int64_t n_events, n_files; /* written */
} bl_sink;

/* Reads the sink's keys, and adds its files to the job's outputs. */
BL_MUST_USE bl_status bl_sink_init(bl_sink *sink, const bl_node *node, const bl_source *source,
                                   bl_registry *registry, bl_files *files, bl_error *error);
/* Says which of the outputs for single inputs are in use. */
void bl_sink_mark_outputs(const bl_sink *sink, const bl_source *source);
/* After the source's survey: checks that the inputs have the trees in `copy`. */
BL_MUST_USE bl_status bl_sink_check_copies(const bl_sink *sink, const bl_source *source,
                                           bl_error *error);
/* Matches `keep` and `drop` against the job's columns. */
BL_MUST_USE bl_status bl_sink_select(bl_sink *sink, const bl_schema *schema, bl_error *error);

void bl_sink_start(bl_sink *sink, const bl_schema *schema, bl_workers *workers);
/* Begins the file for an input, which only matters with {input}. */
BL_MUST_USE bl_status bl_sink_open(bl_sink *sink, size_t input, bl_error *error);
BL_MUST_USE bl_status bl_sink_write(bl_sink *sink, bl_batch *batch, const bl_place *place,
                                    bl_error *error);
/* Before closing: names the inputs that have gone into the file, for `copy`. */
void bl_sink_copy_from(bl_sink *sink, const bl_input *inputs, size_t n_inputs);
BL_MUST_USE bl_status bl_sink_close(bl_sink *sink, bl_error *error);
/* Abandons the file, if one is open. */
void bl_sink_release(bl_sink *sink);

/* What a sink's files are made of, as a new object, and back: all of a spec but its paths, its
 * provenance and its workers. The spec then refers to the JSON. False if that is damaged. */
json_t *bl_sink_layout(const bl_sink *sink, const bl_schema *schema);
bool bl_spec_of_layout(bl_arena *arena, const json_t *layout, bl_writer_spec *spec);

#endif
