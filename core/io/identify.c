/* What a file is: its format, and its checksum. */
#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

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
  unsigned char bytes[1 << 16];
  unsigned length = 0;
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  bool good = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
  while (good && !feof(file) && !ferror(file)) {
    good = EVP_DigestUpdate(context, bytes, fread(bytes, 1, sizeof bytes, file));
  }
  const char *cause = ferror(file) ? strerror(errno) : "cannot compute its SHA-256";
  good = good && !ferror(file) && EVP_DigestFinal_ex(context, bytes, &length);
  EVP_MD_CTX_free(context);
  fclose(file);
  if (!good) return BL_FAIL(error, BL_ERR_MODULE, "%s: %s", path, cause);
  char *text = BL_NEW(arena, char, 2 * length + 1);
  for (size_t i = 0; i < length; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
  *digest = text;
  return BL_OK;
}
