/* The job's source: a list of files or a generator, cut into batches. */
#ifndef BEAMLET_IO_SOURCE_H
#define BEAMLET_IO_SOURCE_H

#include "data/batch.h"
#include "io/files.h"

typedef struct bl_input {
  const char *path;        /* for a generator, its name */
  const bl_format *format; /* NULL for a generator */
  int64_t n_events;
  int64_t first, end; /* the events to read */
} bl_input;

/* Where a batch begins. */
typedef struct bl_place {
  const bl_input *input;
  int64_t event;
} bl_place;

typedef struct bl_source {
  bl_schema *schema;
  const bl_generator *generator;
  void *params; /* the generator's */
  bl_input *inputs;
  size_t n_inputs;

  /* Set by bl_source_plan. */
  bl_column *columns; /* those to read */
  size_t n_columns;
  size_t *leaders;   /* by collection: the first of `columns` in it */
  size_t *row_bytes; /* by collection: of all its needed columns */
  int64_t n_events;  /* to read, in all */
  int64_t batch_events;
  size_t batch_bytes;

  /* Reading. */
  size_t next_input;
  bl_place place;
  bl_reader *reader;
  size_t *picked;            /* by column: its branch in the open input */
  bl_values *values;         /* by column */
  int64_t n_decoded, n_used; /* of the events in `values` */
} bl_source;

/* Finds the inputs, and adds the columns of the first to the empty schema. */
BL_MUST_USE bl_status bl_source_init(bl_source *source, const bl_node *node, bl_schema *schema,
                                     bl_registry *registry, const bl_files *files, bl_error *error);
/* Once the schema says which columns are needed: checks that every input has them, and counts the
 * events. `most` is INT64_MAX for no limit, and `batch_events` 0 for auto. */
BL_MUST_USE bl_status bl_source_plan(bl_source *source, int64_t skip, int64_t most,
                                     int64_t batch_events, bool device, bl_error *error);
/* Fills an empty batch with the next events, of which there must be some. */
BL_MUST_USE bl_status bl_source_read(bl_source *source, bl_batch *batch, bl_workers *workers,
                                     bl_place *place, bl_error *error);
void bl_source_release(bl_source *source);

/* Makes `reader` read an input, and fills in `picked`. */
BL_MUST_USE bl_status bl_source_open(bl_source *source, const bl_input *input, bl_error *error);

#endif
