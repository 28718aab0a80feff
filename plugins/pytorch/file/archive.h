/* The ZIP container of a .pt2 file. Names are those below its root folder, which is arbitrary. */
#ifndef BEAMLET_PYTORCH_ARCHIVE_H
#define BEAMLET_PYTORCH_ARCHIVE_H

#include <jansson.h>
#include <stdbool.h>
#include <zip.h>

#include "beamlet/arena.h"

typedef struct bl_archive {
  zip_t *zip;
  const char **names; /* by index in the ZIP */
  size_t n_names;
} bl_archive;

BL_MUST_USE bl_status bl_archive_init(bl_archive *archive, bl_arena *arena, const char *path,
                                      bl_error *error);
void bl_archive_release(bl_archive *archive);

bool bl_archive_has(const bl_archive *archive, const char *name);
/* The next name with that beginning and ending, or NULL. Start with `*cursor` 0. */
const char *bl_archive_next(const bl_archive *archive, const char *prefix, const char *suffix,
                            size_t *cursor);

/* Checks the checksum of every entry, which libtorch does not. */
BL_MUST_USE bl_status bl_archive_verify(const bl_archive *archive, bl_error *error);

/* Each checks the entry's checksum. */
/* The caller frees `*data`, which has a NUL after its `*size` bytes. */
BL_MUST_USE bl_status bl_archive_read(const bl_archive *archive, const char *name, char **data,
                                      size_t *size, bl_error *error);
/* Reads an entry if it has exactly that size, and otherwise sets `*fits` to false. */
BL_MUST_USE bl_status bl_archive_read_into(const bl_archive *archive, const char *name, void *data,
                                           size_t size, bool *fits, bl_error *error);
/* Gives a new reference. */
BL_MUST_USE bl_status bl_archive_json(const bl_archive *archive, const char *name, json_t **json,
                                      bl_error *error);
/* With `file` -1, to nowhere. */
BL_MUST_USE bl_status bl_archive_copy(const bl_archive *archive, const char *name, int file,
                                      bl_error *error);

#endif
