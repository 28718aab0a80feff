#include "file/archive.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bl_status bl_archive_init(bl_archive *archive, bl_arena *arena, const char *path, bl_error *error) {
  int code = 0;
  if (access(path, R_OK) != 0) return BL_FAIL(error, BL_ERR_MODULE, "%s", strerror(errno));
  *archive = (bl_archive){.zip = zip_open(path, ZIP_RDONLY, &code)};
  if (!archive->zip) {
    zip_error_t cause;
    zip_error_init_with_code(&cause, code);
    bl_error_set(error, "it is truncated, or is not a .pt2 file or a TorchScript file (%s)",
                 zip_error_strerror(&cause));
    zip_error_fini(&cause);
    return BL_ERR_MODULE;
  }
  archive->n_names = (size_t)zip_get_num_entries(archive->zip, 0);
  archive->names = BL_NEW(arena, const char *, archive->n_names);
  for (size_t i = 0; i < archive->n_names; i++) {
    const char *name = zip_get_name(archive->zip, i, ZIP_FL_ENC_RAW);
    const char *slash = name ? strchr(name, '/') : NULL;
    archive->names[i] = slash ? slash + 1 : "";
  }
  return BL_OK;
}

void bl_archive_release(bl_archive *archive) {
  if (archive->zip) zip_discard(archive->zip);
  archive->zip = NULL;
}

static size_t index_of(const bl_archive *archive, const char *name) {
  size_t i = 0;
  while (i < archive->n_names && strcmp(archive->names[i], name) != 0) i++;
  return i;
}

bool bl_archive_has(const bl_archive *archive, const char *name) {
  return index_of(archive, name) < archive->n_names;
}

const char *bl_archive_next(const bl_archive *archive, const char *prefix, const char *suffix,
                            size_t *cursor) {
  while (*cursor < archive->n_names) {
    const char *name = archive->names[(*cursor)++];
    size_t length = strlen(name);
    if (length > strlen(prefix) + strlen(suffix) && strncmp(name, prefix, strlen(prefix)) == 0 &&
        strcmp(name + length - strlen(suffix), suffix) == 0) {
      return name;
    }
  }
  return NULL;
}

static bl_status damaged(const char *name, const char *cause, bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE, "its entry %s is damaged: %s", name, cause);
}

static bl_status open_entry(const bl_archive *archive, const char *name, zip_file_t **entry,
                            size_t *size, bl_error *error) {
  size_t index = index_of(archive, name);
  zip_stat_t info;
  if (index == archive->n_names)
    return BL_FAIL(error, BL_ERR_MODULE, "it lacks its entry %s", name);
  if (zip_stat_index(archive->zip, index, 0, &info) != 0 ||
      !(*entry = zip_fopen_index(archive->zip, index, 0))) {
    return damaged(name, zip_strerror(archive->zip), error);
  }
  *size = info.size;
  return BL_OK;
}

/* Closes the entry. Its checksum is compared at its end. */
static bl_status read_all(zip_file_t *entry, const char *name, void *data, size_t size,
                          bl_error *error) {
  char beyond = 0;
  bool good =
      zip_fread(entry, data, size) == (zip_int64_t)size && zip_fread(entry, &beyond, 1) == 0;
  bl_status status = good ? BL_OK : damaged(name, zip_file_strerror(entry), error);
  zip_fclose(entry);
  return status;
}

bl_status bl_archive_read(const bl_archive *archive, const char *name, char **data, size_t *size,
                          bl_error *error) {
  zip_file_t *entry = NULL;
  BL_TRY(open_entry(archive, name, &entry, size, error));
  char *bytes = *size < (size_t)1 << 40 ? calloc(*size + 1, 1) : NULL;
  if (!bytes) {
    zip_fclose(entry);
    return BL_FAIL(error, BL_ERR_MODULE, "its entry %s is too large for this machine", name);
  }
  bl_status status = read_all(entry, name, bytes, *size, error);
  if (status == BL_OK) {
    *data = bytes;
  } else {
    free(bytes);
  }
  return status;
}

bl_status bl_archive_read_into(const bl_archive *archive, const char *name, void *data, size_t size,
                               bool *fits, bl_error *error) {
  zip_file_t *entry = NULL;
  size_t own = 0;
  BL_TRY(open_entry(archive, name, &entry, &own, error));
  *fits = own == size;
  if (*fits) return read_all(entry, name, data, size, error);
  zip_fclose(entry);
  return BL_OK;
}

bl_status bl_archive_json(const bl_archive *archive, const char *name, json_t **json,
                          bl_error *error) {
  char *text = NULL;
  size_t size = 0;
  json_error_t cause;
  BL_TRY(bl_archive_read(archive, name, &text, &size, error));
  *json = json_loadb(text, size, 0, &cause);
  free(text);
  return *json ? BL_OK : damaged(name, cause.text, error);
}

bl_status bl_archive_copy(const bl_archive *archive, const char *name, int file, bl_error *error) {
  zip_file_t *entry = NULL;
  size_t size = 0;
  BL_TRY(open_entry(archive, name, &entry, &size, error));
  bl_status status = BL_OK;
  char bytes[1 << 16];
  for (zip_int64_t n; status == BL_OK && (n = zip_fread(entry, bytes, sizeof bytes)) != 0;) {
    errno = ENOSPC; /* what a short write means */
    if (n < 0) {
      status = damaged(name, zip_file_strerror(entry), error);
    } else if (file >= 0 && write(file, bytes, (size_t)n) != n) {
      status = BL_FAIL(error, BL_ERR_OUTPUT, "cannot unpack %s: %s", name, strerror(errno));
    }
  }
  zip_fclose(entry);
  return status;
}

bl_status bl_archive_verify(const bl_archive *archive, bl_error *error) {
  for (size_t i = 0; i < archive->n_names; i++) {
    BL_TRY(bl_archive_copy(archive, archive->names[i], -1, error));
  }
  return BL_OK;
}
