/* The files that a job touches. Outputs are written in a work folder beside their final name, and
 * appear there only when complete. Inputs are never replaced.
 *
 * A lock in the work folder keeps other processes out. Not every shared file system has locks that
 * other nodes see, so each process also writes files of its own alone, and gives up when it finds
 * that a later one has put its mark in the lock. */
#ifndef BEAMLET_IO_FILES_H
#define BEAMLET_IO_FILES_H

#include <jansson.h>
#include <limits.h>
#include <sys/stat.h>

#include "beamlet/arena.h"
#include "beamlet/format.h"

typedef enum bl_output_kind {
  BL_OF_JOB,    /* each shard writes one of its own */
  BL_OF_INPUT,  /* it is named after an input */
  BL_OF_PROCESS /* such as the report; no checkpoint holds it */
} bl_output_kind;

typedef struct bl_output {
  const char *path;
  bl_output_kind kind;
  const char *parent;    /* the folder that it goes in */
  const char *work;      /* its work folder */
  const char *temporary; /* where to write it */
  void *lock;            /* NULL until it is claimed */
  bool unused;           /* the job has nothing to write there, so it does not appear */
  bool closed;           /* its writer has finished */
  bool published;
} bl_output;

/* Start with `arena`, `overwrite` and the shard set, and the rest zero. */
typedef struct bl_files {
  bl_arena *arena;
  bool overwrite;
  int64_t shard, n_shards;
  const char *mark; /* in the names of all that this process makes */
  bl_output **outputs;
  size_t n_outputs;
  json_t *places; /* the outputs' paths, by their folder and name, and by the file that is there */
  /* The output that has the checkpoint: where an earlier run has left one, or else the first that
   * is not the process's. It may be NULL. */
  const bl_output *home;
  json_t *kept; /* the paths in work folders that outlive this process, as keys */
  bool published;
  const char *scratch; /* a temporary folder, for a job that has claimed no output */
  size_t n_folders;
} bl_files;

/* What the home's work folder holds of a job that is under way, and of one that is done but for
 * the names of its outputs. */
#define BL_CHECKPOINT_NAME "checkpoint"
#define BL_FINISHED_NAME "finished"

/* All outputs are added before any input. Nothing is written yet. */
BL_MUST_USE bl_status bl_files_add_output(bl_files *files, const char *path, bl_output_kind kind,
                                          bl_output **output, bl_error *error);
/* Refuses an input that is also an output. */
BL_MUST_USE bl_status bl_files_add_input(const bl_files *files, const char *path, bl_error *error);
/* Makes the work folders of the outputs in use, and refuses those that another process is writing.
 * Unless the job has finished before, also those that exist. */
BL_MUST_USE bl_status bl_files_claim(bl_files *files, bl_error *error);
BL_MUST_USE bl_status bl_files_refuse_existing(const bl_files *files, bl_error *error);
/* Fails if another process has claimed the output since. On any thread. */
BL_MUST_USE bl_status bl_files_check_claim(const bl_files *files, const bl_output *output,
                                           bl_error *error);
/* The path of something in the home's work folder. */
const char *bl_files_at_home(const bl_files *files, const char *name);
/* Removes what earlier processes have left in the work folders, but for what is kept. */
void bl_files_sweep(const bl_files *files);
/* Makes an empty folder that lasts until bl_files_release. */
BL_MUST_USE bl_status bl_files_folder(bl_files *files, const char **path, bl_error *error);
/* Syncs every output, which comes before publishing. */
BL_MUST_USE bl_status bl_files_sync(const bl_files *files, bl_error *error);
/* Gives each output its final name. */
BL_MUST_USE bl_status bl_files_publish(bl_files *files, bl_error *error);
/* Removes what this process has made, but for what is kept. After publishing, removes all. */
void bl_files_release(bl_files *files);

/* Sets errno if it fails. */
bool bl_sync_path(const char *path);
/* Whether a live process holds the lock on this file. */
bool bl_is_locked(const char *path);
/* Removes a file, or a folder with all in it. */
void bl_remove_tree(const char *path);
/* Replaces a file at once, by way of one beside it. */
BL_MUST_USE bl_status bl_replace_text(const char *path, const char *text, bool sync,
                                      bl_error *error);
BL_MUST_USE bl_status bl_replace_json(const char *path, const json_t *json, bool sync,
                                      bl_error *error);
/* "PATH: cannot VERB: ", and what errno says. */
BL_MUST_USE bl_status bl_cannot(const char *verb, const char *path, bl_error *error);
BL_MUST_USE bl_status bl_refuse_existing(const char *path, bl_error *error);

/* A path itself, or that of a file:// URL. NULL for any other URL. */
const char *bl_local_path(bl_arena *arena, const char *path);
/* A file's name without its folders and its extension. */
char *bl_path_stem(bl_arena *arena, const char *path, char **extension);
/* With a label before its extension, as in scores.3-of-8.parquet. */
const char *bl_path_labelled(bl_arena *arena, const char *path, const char *label);
const char *bl_shard_path(bl_arena *arena, const char *path, int64_t shard, int64_t n_shards);
const char *bl_work_folder(bl_arena *arena, const char *path);
/* The format that a path's extension picks. */
BL_MUST_USE bl_status bl_format_of(bl_arena *arena, bl_registry *registry, const char *path,
                                   const bl_format **format, bl_error *error);
/* Opens a file of events. `tree` may be NULL, and means nothing to a format without trees. */
BL_MUST_USE bl_status bl_format_open(const bl_format *format, const char *path, const char *tree,
                                     bl_reader **reader, bl_trees *trees, bl_error *error);
/* A new reference, or NULL for a file that has none. */
BL_MUST_USE bl_status bl_format_provenance(const bl_format *format, const char *path, json_t **json,
                                           bl_error *error);
/* 64 hexadecimal digits. */
BL_MUST_USE bl_status bl_file_sha256(bl_arena *arena, const char *path, const char **digest,
                                     bl_error *error);
/* A checksum of a file's size and of samples from its start, middle and end, which a copy shares.
 * "" for one that cannot be read here. */
const char *bl_file_fingerprint(bl_arena *arena, const char *path);
/* What changes whenever a file is written: its size and its time. */
bl_label bl_file_stamp(const struct stat *info);
/* What is the same under all of a file's paths. */
bl_label bl_file_number(const struct stat *info);

#endif
