/* Small things to do to files. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "io/files.h"

bl_status bl_cannot(const char *verb, const char *path, bl_error *error) {
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s: cannot %s: %s", path, verb, strerror(errno));
}

bl_status bl_refuse_existing(const char *path, bl_error *error) {
  struct stat entry;
  if (lstat(path, &entry) != 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s exists; give --overwrite to replace it", path);
}

bool bl_sync_path(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  int failure = fsync(file) == 0 ? 0 : errno;
  close(file);
  errno = failure;
  return failure == 0;
}

bool bl_is_locked(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  bool locked = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(file);
  return locked;
}

static int remove_entry(const char *path, const struct stat *info, int flag, struct FTW *place) {
  (void)info, (void)flag, (void)place;
  remove(path);
  return 0;
}

void bl_remove_tree(const char *path) {
  if (unlink(path) != 0) nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bl_status bl_replace_text(const char *path, const char *text, bool sync, bl_error *error) {
  char draft[PATH_MAX];
  snprintf(draft, sizeof draft, "%s.%d", path, (int)getpid());
  FILE *file = fopen(draft, "we");
  bool good = file && fputs(text, file) >= 0 && fflush(file) == 0;
  good = good && (!sync || fsync(fileno(file)) == 0);
  if (file && fclose(file) == 0 && good && rename(draft, path) == 0) return BL_OK;
  bl_status status = bl_cannot("write", path, error);
  unlink(draft);
  return status;
}

bl_status bl_replace_json(const char *path, const json_t *json, bool sync, bl_error *error) {
  char *text = json_dumps(json, JSON_COMPACT);
  if (!text) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  bl_status status = bl_replace_text(path, text, sync, error);
  free(text);
  return status;
}
