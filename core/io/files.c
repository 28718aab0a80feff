#include "io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static bl_status cannot(const char *verb, const char *path, bl_error *error) {
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s: cannot %s: %s", path, verb, strerror(errno));
}

static bl_status exists(const char *path, bl_error *error) {
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s exists; give --overwrite to replace it", path);
}

bl_status bl_files_add_output(bl_files *files, const char *path, bl_output **output,
                              bl_error *error) {
  bl_arena *arena = files->arena;
  const char *name = basename(bl_arena_printf(arena, "%s", path));
  bl_output *fresh = BL_NEW(arena, bl_output, 1);
  *fresh = (bl_output){.path = path, .parent = dirname(bl_arena_printf(arena, "%s", path))};
  fresh->work = bl_arena_printf(arena, "%s/.%s.beamlet", fresh->parent, name);
  fresh->temporary = bl_arena_printf(arena, "%s/unfinished-%d", fresh->work, (int)getpid());
  if (stat(fresh->parent, &fresh->parent_stat) != 0) return cannot("use its folder", path, error);
  fresh->exists = stat(path, &fresh->stat) == 0;
  if (fresh->exists && !S_ISREG(fresh->stat.st_mode)) {
    return BL_FAIL(error, BL_ERR_OUTPUT, "%s exists, and is not a regular file", path);
  }
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *other = files->outputs[i];
    if (bl_same_file(&other->parent_stat, &fresh->parent_stat) &&
        strcmp(strrchr(other->work, '/'), strrchr(fresh->work, '/')) == 0) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s is written twice", path);
    }
  }
  *output = *BL_PUSH(arena, files->outputs, files->n_outputs) = fresh;
  return BL_OK;
}

bl_status bl_files_add_input(const bl_files *files, const char *path, bl_error *error) {
  struct stat input;
  if (stat(path, &input) != 0) return BL_OK; /* whoever opens it says why not */
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (output->exists && bl_same_file(&output->stat, &input)) {
      return BL_FAIL(error, BL_ERR_OUTPUT, "%s is an input of this job, and is never replaced",
                     output->path);
    }
  }
  return BL_OK;
}

static int remove_entry(const char *path, const struct stat *info, int flag, struct FTW *place) {
  (void)info, (void)flag;
  bool lock = place->level == 1 && strcmp(path + place->base, "lock") == 0;
  if (place->level > 0 && !lock) remove(path);
  return 0;
}

/* Removes everything in a work folder but its lock. */
static void clear_folder(const char *path) {
  nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static const char *lock_path(const bl_files *files, const bl_output *output) {
  return bl_arena_printf(files->arena, "%s/lock", output->work);
}

/* The kernel drops the lock of a process that dies, so what that one left can be cleared. */
static bl_status claim(bl_files *files, bl_output *output, bl_error *error) {
  const char *path = lock_path(files, output);
  struct stat locked;
  struct stat named;
  if (mkdir(output->work, 0777) != 0 && errno != EEXIST)
    return cannot("write", output->path, error);
  int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (lock < 0) return cannot("write", output->path, error);
  /* Where the file system has no locks, each process still writes a file of its own. */
  bool busy = flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (busy || fstat(lock, &locked) != 0 || stat(path, &named) != 0 ||
      !bl_same_file(&locked, &named)) {
    close(lock);
    return BL_FAIL(error, BL_ERR_OUTPUT, "%s is being written by another process", output->path);
  }
  /* A map holds the lock as well as a descriptor does, and a job may have thousands of outputs. */
  void *map = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, lock, 0);
  bl_status status = map == MAP_FAILED ? cannot("lock", output->path, error) : BL_OK;
  close(lock);
  BL_TRY(status);
  output->lock = map;
  clear_folder(output->work);
  return BL_OK;
}

bl_status bl_files_claim(bl_files *files, bl_error *error) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    bl_output *output = files->outputs[i];
    struct stat entry;
    if (!files->overwrite && lstat(output->path, &entry) == 0) return exists(output->path, error);
    BL_TRY(claim(files, output, error));
  }
  return BL_OK;
}

bl_status bl_files_folder(bl_files *files, const char **path, bl_error *error) {
  const char *parent = files->scratch;
  if (files->n_outputs && files->outputs[0]->lock) parent = files->outputs[0]->work;
  if (!parent) {
    const char *root = getenv("TMPDIR");
    char *name =
        bl_arena_printf(files->arena, "%s/beamlet-XXXXXX", root && *root ? root : P_tmpdir);
    if (!mkdtemp(name)) return cannot("make a folder", name, error);
    parent = files->scratch = name;
  }
  *path = bl_arena_printf(files->arena, "%s/%zu", parent, files->n_folders++);
  return mkdir(*path, 0700) == 0 ? BL_OK : cannot("make a folder", *path, error);
}

static bool sync_path(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  int failure = fsync(file) == 0 ? 0 : errno;
  close(file);
  errno = failure;
  return failure == 0;
}

/* Without replacing a file that has appeared since the job began. NFS has only the second way. */
static int rename_new(const char *from, const char *to) {
  if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  return errno == EINVAL || errno == ENOSYS ? link(from, to) : -1;
}

bl_status bl_files_publish(bl_files *files, bl_error *error) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (!output->unused && !sync_path(output->temporary))
      return cannot("write", output->path, error);
  }
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (!output->unused &&
        (files->overwrite ? rename : rename_new)(output->temporary, output->path) != 0) {
      return errno == EEXIST ? exists(output->path, error) : cannot("write", output->path, error);
    }
    bool last = i + 1 == files->n_outputs ||
                !bl_same_file(&output->parent_stat, &files->outputs[i + 1]->parent_stat);
    if (last) sync_path(output->parent); /* some file systems cannot; the data is safe either way */
  }
  return BL_OK;
}

void bl_files_release(bl_files *files) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    bl_output *output = files->outputs[i];
    if (!output->lock) continue;
    clear_folder(output->work);
    unlink(lock_path(files, output));
    munmap(output->lock, 1);
    output->lock = NULL;
    rmdir(output->work);
  }
  if (files->scratch) {
    clear_folder(files->scratch);
    rmdir(files->scratch);
    files->scratch = NULL;
  }
}
