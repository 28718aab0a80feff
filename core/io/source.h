/* The job's source: a list of files or a generator, cut into batches. */
#ifndef BEAMLET_IO_SOURCE_H
#define BEAMLET_IO_SOURCE_H

#include "beamlet/job.h"
#include "config/description.h"
#include "data/batch.h"
#include "data/constant.h"
#include "data/rename.h"
#include "io/files.h"

typedef struct bl_input {
  const char *path;        /* for a generator, its name */
  const bl_format *format; /* NULL for a generator */
  const char **trees;
  size_t n_trees;
  int64_t n_events;
  int64_t first, end; /* the events to read */
  /* The job's range holds the place where it begins. Of jobs that divide the events between them,
   * this is true in exactly one, even if it has no events. */
  bool begun_here;
  const char *skipped; /* why it cannot be read, with `on_error: skip_file`; else NULL */
  const char *stamp;   /* of a local file */

  /* Where the job may be divided. */
  const char *fingerprint; /* of a local file */
  const int64_t *group_starts;
  size_t n_groups;
} bl_input;

/* Whether the job reads its events, or would if it had any. */
static inline bool bl_input_used(const bl_input *input) {
  return !input->skipped && (input->begun_here || input->first < input->end);
}

/* What the inputs have of one column. The files named here are paths. */
typedef struct bl_origin {
  const char *first;   /* that has it */
  const char *lacking; /* the first with events that does not */
  size_t n_lacking;
  const bl_input *last;    /* that has it, so far */
  const char *conflict;    /* a message, if it cannot be read from them all */
  const bl_node *fallback; /* its entry in `defaults` */
  bl_constant value;       /* of that */
} bl_origin;

/* Where a batch begins. */
typedef struct bl_place {
  const bl_input *input;
  int64_t event;
  int64_t decoded_from; /* the first of the events that were decoded together with it */
} bl_place;

/* A compensated sum. */
typedef struct bl_sum {
  double sum, lost;
} bl_sum;

/* One of the source's `totals`. */
typedef struct bl_total {
  const char *name;
  bl_column column;
  bl_sum all;
  bl_sum share; /* of the input being written */
} bl_total;

typedef struct bl_source {
  bl_schema *schema;
  const bl_node *node;
  const bl_node *files;
  const char *files_from, *tree;
  const bl_node *defaults;
  bool skips_files;
  bl_arena *reasons; /* for those, since the reader's thread cannot use the job's arena */
  bl_renames renames;
  const bl_generator *generator;
  void *params; /* the generator's */
  bl_input *inputs;
  size_t n_inputs;
  bl_total **totals;
  size_t n_totals;

  /* Set by bl_source_survey. */
  bl_origin *origins; /* by column; the source's come first */
  size_t n_origins;
  int64_t n_events; /* to read, in all */

  /* Set by bl_source_plan. */
  bl_column *columns; /* those to read */
  size_t n_columns;
  const bl_stretch *stretches; /* of those */
  size_t *row_bytes;           /* by collection: of all its needed columns */
  int64_t batch_events;
  size_t batch_bytes;

  /* Reading. */
  size_t next_input;
  bl_place place;
  bl_place resumed; /* where an earlier run has stopped; without `input` if there was none */
  bl_reader *reader;
  size_t *picked;    /* branches of the open input */
  bl_values *values; /* of those */
  size_t n_picked;
  int *slots;       /* for each of `columns`, its place among those; -1 if the input lacks it */
  int *leaders;     /* likewise by collection: one that gives its rows */
  bl_dtype *stored; /* for each of `columns`, the dtype in the input */
  int64_t n_decoded, n_used; /* of the events in `values` */
} bl_source;

/* Reads the source's keys. */
BL_MUST_USE bl_status bl_source_init(bl_source *source, const bl_description *description,
                                     bl_schema *schema, bl_registry *registry, bl_error *error);
/* Lists the inputs. */
BL_MUST_USE bl_status bl_source_find(bl_source *source, bl_error *error);
/* Once the job's outputs are known: finds the inputs' formats, and refuses one that is an output.
 */
BL_MUST_USE bl_status bl_source_identify(bl_source *source, bl_registry *registry,
                                         const bl_files *files, bl_error *error);
/* Opens the inputs, counts their events, and adds their columns to the empty schema. Unless the job
 * is to be checked or divided, it stops at the end of the job's range. */
BL_MUST_USE bl_status bl_source_survey(bl_source *source, const bl_job_options *options,
                                       int threads, bl_error *error);
/* Once the schema says which columns are needed: checks that every input can give them.
 * `batch_events` is 0 for auto. */
BL_MUST_USE bl_status bl_source_plan(bl_source *source, int64_t batch_events, bool device,
                                     bl_error *error);
/* Before any read: goes on from a place that an earlier run has reached, with the same batches. */
void bl_source_resume(bl_source *source, bl_place place);
/* Fills an empty batch with the next events. If all inputs that are left get skipped, the place has
 * no input. */
BL_MUST_USE bl_status bl_source_read(bl_source *source, bl_batch *batch, bl_workers *workers,
                                     bl_place *place, bl_error *error);
void bl_source_release(bl_source *source);

/* Takes an input's events out of the job. */
void bl_source_skip(bl_source *source, bl_input *input, const char *why);
/* Returns `status`, unless that is a fault of the input and the job skips such files. */
BL_MUST_USE bl_status bl_source_excuse(bl_source *source, bl_input *input, bl_status status,
                                       const bl_error *error);

/* The mapping under one of the source's keys, or NULL. */
BL_MUST_USE bl_status bl_source_mapping(const bl_source *source, const char *key,
                                        const char *example, const bl_node **map, bl_error *error);
/* On any thread. */
BL_MUST_USE bl_status bl_source_open(const bl_source *source, const bl_input *input,
                                     bl_reader **reader, bl_trees *trees, bl_error *error);
/* Names a reader's branches in `theirs`, whose arena the caller frees. */
void bl_source_name(const bl_source *source, const bl_reader *reader, bl_schema *theirs);
/* Opens an input, and fills in `picked`, `slots` and `leaders`. */
BL_MUST_USE bl_status bl_source_pick(bl_source *source, const bl_input *input, bl_error *error);

/* Of a mapping from patterns to values, which may be NULL: the entry for a column, or NULL. */
const bl_node *bl_pattern_entry(const bl_node *map, const char *name);

#endif
