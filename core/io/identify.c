/* What a file is: its name, its format, and its checksums. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/registry.h"
#include "io/files.h"

bool bl_is_url(const char *path) {
  size_t length = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789");
  return length > 0 && strncmp(path + length, "://", 3) == 0;
}

const char *bl_local_path(bl_arena *arena, const char *path) {
  static const char SCHEME[] = "file://";
  if (!bl_is_url(path)) return path;
  if (strncmp(path, SCHEME, strlen(SCHEME)) != 0) return NULL;
  path += strlen(SCHEME);
  path += strcspn(path, "/");
  return bl_arena_printf(arena, "%.*s", (int)strcspn(path, "?#"), path);
}

char *bl_path_stem(bl_arena *arena, const char *path, char **extension) {
  char *name = bl_arena_printf(arena, "%s", path);
  if (bl_is_url(path)) name[strcspn(name, "?#")] = '\0';
  if (strchr(name, '/')) name = strrchr(name, '/') + 1;
  char *dot = strrchr(name, '.');
  /* The grid numbers its attempts, as in DAOD.pool.root.1. */
  if (dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")]) {
    *dot = '\0';
    dot = strrchr(name, '.');
  }
  *extension = dot ? dot + 1 : name + strlen(name);
  if (dot) *dot = '\0';
  return name;
}

const char *bl_path_labelled(bl_arena *arena, const char *path, const char *label) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  const char *rest = name + strlen(bl_path_stem(arena, name, &(char *){NULL}));
  return bl_arena_printf(arena, "%.*s.%s%s", (int)(rest - path), path, label, rest);
}

const char *bl_shard_path(bl_arena *arena, const char *path, int64_t shard, int64_t n_shards) {
  return bl_path_labelled(arena, path,
                          bl_arena_printf(arena, "%" PRId64 "-of-%" PRId64, shard, n_shards));
}

const char *bl_work_folder(bl_arena *arena, const char *path) {
  return bl_arena_printf(arena, "%s/.%s.beamlet", dirname(bl_arena_printf(arena, "%s", path)),
                         basename(bl_arena_printf(arena, "%s", path)));
}

bl_status bl_format_of(bl_arena *arena, bl_registry *registry, const char *path,
                       const bl_format **format, bl_error *error) {
  char *extension = NULL;
  bl_path_stem(arena, path, &extension);
  for (char *c = extension; *c; c++) *c = (char)tolower((unsigned char)*c);
  BL_TRY(bl_registry_find(registry, BL_FORMAT, extension, (const void **)format, error));
  if (*format) return BL_OK;
  const char **names = NULL;
  size_t n_names = 0;
  BL_TRY(bl_registry_names(registry, BL_FORMAT, &names, &n_names, error));
  bl_error_set(error, "the extension picks the format, and this build knows");
  for (size_t i = 0; i < n_names; i++) bl_error_append(error, "%s .%s", i ? "," : "", names[i]);
  if (n_names == 0) bl_error_append(error, " none");
  return BL_ERR_CONFIG;
}

bl_status bl_format_open(const bl_format *format, const char *path, const char *tree,
                         bl_reader **reader, bl_trees *trees, bl_error *error) {
  *trees = (bl_trees){0};
  if (format->tree_reader_new) return format->tree_reader_new(path, tree, reader, trees, error);
  if (bl_is_url(path))
    return BL_FAIL(error, BL_ERR_INPUT, "a .%s file cannot be read from a URL", format->name);
  if (format->reader_new) return format->reader_new(path, reader, error);
  return BL_FAIL(error, BL_ERR_INPUT, "not a file of events");
}

bl_status bl_format_provenance(const bl_format *format, const char *path, json_t **json,
                               bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_reader *reader = NULL;
  const char *text = NULL;
  bl_status status = format->read_provenance
                         ? format->read_provenance(path, arena, &text, error)
                         : bl_format_open(format, path, NULL, &reader, &(bl_trees){0}, error);
  if (reader) text = reader->provenance;
  *json = text ? json_loads(text, 0, NULL) : NULL;
  if (reader) reader->free(reader);
  bl_arena_free(arena);
  return status;
}

bl_status bl_reader_open(bl_registry *registry, const char *path, bl_reader **reader,
                         bl_error *error) {
  bl_arena *arena = bl_arena_new();
  const bl_format *format = NULL;
  bl_status status = bl_format_of(arena, registry, path, &format, error);
  bl_arena_free(arena);
  BL_TRY(status);
  return bl_format_open(format, path, NULL, reader, &(bl_trees){0}, error);
}

bl_status bl_file_sha256(bl_arena *arena, const char *path, const char **digest, bl_error *error) {
  FILE *file = fopen(path, "rbe");
  if (!file) return BL_FAIL(error, BL_ERR_MODULE, "%s: %s", path, strerror(errno));
  bl_digest *sum = BL_NEW(arena, bl_digest, 1);
  bool good = bl_stream_sha256(file, INT64_MAX, sum);
  const char *cause = ferror(file) ? strerror(errno) : "cannot compute its SHA-256";
  fclose(file);
  *digest = sum->text;
  return good ? BL_OK : BL_FAIL(error, BL_ERR_MODULE, "%s: %s", path, cause);
}

const char *bl_file_fingerprint(bl_arena *arena, const char *path) {
  enum { SAMPLES = 3, SAMPLE_BYTES = 8 << 10, DIGITS = 32 };
  struct {
    int64_t size;
    char samples[SAMPLES][SAMPLE_BYTES];
  } seen = {0};
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return "";
  seen.size = lseek(file, 0, SEEK_END);
  int64_t last = seen.size > SAMPLE_BYTES ? seen.size - SAMPLE_BYTES : 0;
  bool good = true;
  for (int s = 0; s < SAMPLES; s++)
    good &= pread(file, seen.samples[s], SAMPLE_BYTES, last * s / (SAMPLES - 1)) >= 0;
  close(file);
  return good ? bl_arena_printf(arena, "%.*s", DIGITS, bl_bytes_sha256(&seen, sizeof seen).text)
              : "";
}

bl_label bl_file_stamp(const struct stat *info) {
  bl_label stamp;
  snprintf(stamp.text, sizeof stamp.text, "%jd bytes at %jd.%09ld", (intmax_t)info->st_size,
           (intmax_t)info->st_mtim.tv_sec, info->st_mtim.tv_nsec);
  return stamp;
}

bl_label bl_file_number(const struct stat *info) {
  bl_label number;
  snprintf(number.text, sizeof number.text, "%ju:%ju", (uintmax_t)info->st_dev,
           (uintmax_t)info->st_ino);
  return number;
}
