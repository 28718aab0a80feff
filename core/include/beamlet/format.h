/* File formats and event generators. They exchange plain arrays with the core, which names the
 * columns, cuts the batches and makes outputs atomic. The core also puts the file's name before
 * every message. One thread at a time calls a reader or a writer, but not always the same one;
 * several may be opening files at once. */
#ifndef BEAMLET_FORMAT_H
#define BEAMLET_FORMAT_H

#include <stdio.h>

#include "beamlet/param.h"
#include "beamlet/plugin.h"
#include "beamlet/tensor.h"

/* One column as a file holds it. */
typedef struct bl_branch {
  /* Set where the file itself groups the branch, as `Jet: list<struct>` does. For other jagged
   * branches the core finds the collection from the name, as in `Jet_pt`. */
  const char *collection;
  const char *name;
  bool jagged; /* any number of rows in each event, not exactly one */
  bool nullable;
  bl_type type;
  const char *unreadable; /* the file's name for a type that Beamlet cannot hold, else NULL */
} bl_branch;

/* A branch's values for a run of events. */
typedef struct bl_values {
  /* Jagged branches only: event i has rows offsets[i] to offsets[i + 1] of `data` and `valid`.
   * They never decrease. A reader's need not start at 0; those that a writer gets do. */
  const int64_t *offsets;
  const void *data;
  /* One byte a row, 0 where the value is missing. NULL if none is. */
  const uint8_t *valid;
} bl_values;

/* The job's threads. A reader or writer starts none of its own, and borrows idle ones instead. */
typedef struct bl_workers bl_workers;
typedef bl_status (*bl_task)(void *context, size_t index, bl_error *error);

/* Runs task(context, 0) to task(context, count - 1), on this thread and on any that are idle, and
 * waits for them. Returns the failure with the lowest index. A task must not call this itself.
 * With NULL for `workers`, all run on this thread. */
BL_API BL_MUST_USE bl_status bl_parallel(bl_workers *workers, size_t count, bl_task task,
                                         void *context, bl_error *error);

/* An implementation puts this first in a struct of its own. */
typedef struct bl_reader bl_reader;
struct bl_reader {
  int64_t n_events;
  size_t n_branches;
  const bl_branch *branches;
  const char *provenance; /* what a writer was given, if Beamlet wrote this file; else NULL */

  /* Called at most once: picks at least one readable branch, each once and in any order, and the
   * event to begin at, which is below n_events. */
  bl_status (*start)(bl_reader *reader, const size_t *picked, size_t n_picked, int64_t first_event,
                     bl_workers *workers, bl_error *error);
  /* Decodes some more events, a few MiB of them, and fills one bl_values for each picked branch.
   * They stay valid until the next call. How many events is a matter of the file and the
   * arguments of `start` alone. 0 means the end. */
  bl_status (*next)(bl_reader *reader, int64_t *n_events, bl_values *values, bl_error *error);
  void (*free)(bl_reader *reader);
};

/* The named tables of a file, in a format that has several. The reader owns the names. */
typedef struct bl_trees {
  const char *const *names;
  size_t count;
  const char *chosen; /* the one being read */
} bl_trees;

typedef struct bl_writer bl_writer;
struct bl_writer {
  /* Appends events, with one bl_values for each branch. They are valid during the call only. */
  bl_status (*write)(bl_writer *writer, int64_t n_events, const bl_values *values, bl_error *error);
  /* Completes and closes the file. */
  bl_status (*finish)(bl_writer *writer, bl_error *error);
  /* Also abandons a file that is not finished. */
  void (*free)(bl_writer *writer);
};

/* All of this outlives the writer. */
typedef struct bl_writer_spec {
  const char *path;
  /* At least one. Every jagged branch has its `collection`, and those of one are neighbours. */
  const bl_branch *branches;
  size_t n_branches;
  /* JSON to store with the events. The core may replace it, to add totals, before `finish`. */
  const char *provenance;
  bl_workers *workers;

  /* For a format that has trees. */
  const char *tree; /* the name of the one to write */
  bool rntuple;
  /* Each of these trees is to hold its entries from each of these files, which are of the same
   * format. They are copied at the end. */
  const char *const *copied_trees, *const *copied_files;
  size_t n_copied_trees, n_copied_files;
} bl_writer_spec;

/* Whether a path is like root://host/file. */
BL_API bool bl_is_url(const char *path);

/* Reading fails with BL_ERR_INPUT, and writing with BL_ERR_OUTPUT. */
typedef struct bl_format {
  const char *name; /* the file extension, in lower case and without its dot */
  bl_status (*reader_new)(const char *path, bl_reader **reader, bl_error *error);
  bl_status (*writer_new)(const bl_writer_spec *spec, bl_writer **writer, bl_error *error);
  /* In place of those two, for a file that holds no events, such as a model: describes it. */
  bl_status (*inspect)(const char *path, FILE *out, bl_error *error);
  bl_status (*inspect_json)(const char *path, FILE *out, bl_error *error);
  /* In place of reader_new, in a format that has trees. With NULL for `tree` it reads the usual
   * one. `path` may be a URL. */
  bl_status (*tree_reader_new)(const char *path, const char *tree, bl_reader **reader,
                               bl_trees *trees, bl_error *error);
  bool needs_fill; /* it cannot hold a missing value, so its writer is given none */
  /* Optional. The events at which a reader's row groups or clusters begin, in rising order. */
  size_t (*group_starts)(bl_reader *reader, bl_arena *arena, const int64_t **starts);

  /* Optional, for checkpoints. Writes to `state` what `restore` needs, beside the file as it is
   * now, and goes on. Those bytes of the file never change, and the core syncs them. */
  bl_status (*save)(bl_writer *writer, FILE *state, bl_error *error);
  /* Before any events: takes over those of an unfinished file with the same branches, which stays
   * as it is. It reads from `state` exactly what `save` wrote. */
  bl_status (*restore)(bl_writer *writer, const char *path, FILE *state, bl_error *error);
  /* Optional, for merging. Appends and counts the events of a file of the same spec. */
  bl_status (*append)(bl_writer *writer, const char *path, int64_t *n_events, bl_error *error);
  /* With that, in a format that has trees: a file's provenance or NULL, without opening any. */
  bl_status (*read_provenance)(const char *path, bl_arena *arena, const char **text,
                               bl_error *error);
} bl_format;

/* For a module that reads a file of its own: opens it in the format that its extension picks. */
BL_API BL_MUST_USE bl_status bl_reader_open(bl_registry *registry, const char *path,
                                            bl_reader **reader, bl_error *error);

/* A source that needs no file: `source: {type: NAME, ...}`. */
typedef struct bl_generator {
  const char *name;
  const char *description;
  const bl_param *params;
  size_t size; /* of the struct that the parameters are parsed into */
  bl_status (*reader_new)(const void *params, bl_reader **reader, bl_error *error);
} bl_generator;

#endif
