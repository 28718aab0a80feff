/* The files that a job touches. Outputs are written in a work folder beside their final name, and
 * appear there only when complete. Inputs are never replaced. */
#ifndef BEAMLET_IO_FILES_H
#define BEAMLET_IO_FILES_H

#include <sys/stat.h>

#include "beamlet/arena.h"
#include "beamlet/format.h"

typedef struct bl_output {
  const char *path;
  const char *parent;    /* the folder that it goes in */
  const char *work;      /* its work folder */
  const char *temporary; /* where to write it */
  struct stat parent_stat;
  bool exists;
  struct stat stat; /* if it exists */
  void *lock;       /* NULL until it is claimed */
  bool unused;      /* the job has nothing to write there, so it does not appear */
} bl_output;

/* Start with `arena` and `overwrite` set and the rest zero. */
typedef struct bl_files {
  bl_arena *arena;
  bool overwrite;
  bl_output **outputs;
  size_t n_outputs;
  const char *scratch; /* a temporary folder, for a job that has claimed no output */
  size_t n_folders;
} bl_files;

/* All outputs are added before any input. Nothing is written yet. */
BL_MUST_USE bl_status bl_files_add_output(bl_files *files, const char *path, bl_output **output,
                                          bl_error *error);
/* Refuses an input that is also an output. */
BL_MUST_USE bl_status bl_files_add_input(const bl_files *files, const char *path, bl_error *error);
/* Refuses outputs that exist or that another process is writing, and makes the work folders. */
BL_MUST_USE bl_status bl_files_claim(bl_files *files, bl_error *error);
/* Makes an empty folder that lasts until bl_files_release. */
BL_MUST_USE bl_status bl_files_folder(bl_files *files, const char **path, bl_error *error);
/* Syncs every output, and then gives each its final name. */
BL_MUST_USE bl_status bl_files_publish(bl_files *files, bl_error *error);
/* Removes the work folders. */
void bl_files_release(bl_files *files);

/* A path itself, or that of a file:// URL. NULL for any other URL. */
const char *bl_local_path(bl_arena *arena, const char *path);
/* A file's name without its folders and its extension. */
char *bl_path_stem(bl_arena *arena, const char *path, char **extension);
/* The format that a path's extension picks. */
BL_MUST_USE bl_status bl_format_of(bl_arena *arena, bl_registry *registry, const char *path,
                                   const bl_format **format, bl_error *error);
/* Opens a file of events. `tree` may be NULL, and means nothing to a format without trees. */
BL_MUST_USE bl_status bl_format_open(const bl_format *format, const char *path, const char *tree,
                                     bl_reader **reader, bl_trees *trees, bl_error *error);
/* 64 hexadecimal digits. */
BL_MUST_USE bl_status bl_file_sha256(bl_arena *arena, const char *path, const char **digest,
                                     bl_error *error);

static inline bool bl_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

#endif
