#include "io/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const char *new_mark(bl_arena *arena) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return bl_arena_printf(arena, "%08x%08lx%08x", (unsigned)now.tv_sec, now.tv_nsec, getpid());
}

bl_status bl_files_add_output(bl_files *files, const char *path, bl_output_kind kind,
                              bl_output **output, bl_error *error) {
  bl_arena *arena = files->arena;
  if (!files->places) {
    files->places = json_object();
    files->mark = new_mark(arena);
  }
  if (kind == BL_OF_JOB && files->n_shards)
    path = bl_shard_path(arena, path, files->shard, files->n_shards);
  bl_output *fresh = BL_NEW(arena, bl_output, 1);
  *fresh = (bl_output){.path = path,
                       .kind = kind,
                       .parent = dirname(bl_arena_printf(arena, "%s", path)),
                       .work = bl_work_folder(arena, path)};
  fresh->temporary = bl_arena_printf(arena, "%s/unfinished-%s", fresh->work, files->mark);
  struct stat info;
  if (stat(fresh->parent, &info) != 0) return bl_cannot("use its folder", path, error);
  const char *place =
      bl_arena_printf(arena, "%s%s", bl_file_number(&info).text, strrchr(fresh->work, '/'));
  if (json_object_get(files->places, place)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is written twice", path);
  }
  json_object_set_new_nocheck(files->places, place, json_string_nocheck(path));
  if (stat(path, &info) == 0) {
    if (!S_ISREG(info.st_mode))
      return BL_FAIL(error, BL_ERR_OUTPUT, "%s exists, and is not a regular file", path);
    json_object_set_new(files->places, bl_file_number(&info).text, json_string_nocheck(path));
  }
  *output = *BL_PUSH(arena, files->outputs, files->n_outputs) = fresh;
  return BL_OK;
}

bl_status bl_files_add_input(const bl_files *files, const char *path, bl_error *error) {
  struct stat input;
  if (stat(path, &input) != 0) return BL_OK; /* whoever opens it says why not */
  const json_t *output = json_object_get(files->places, bl_file_number(&input).text);
  if (!output) return BL_OK;
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s is an input of this job, and is never replaced",
                 json_string_value(output));
}

const char *bl_files_at_home(const bl_files *files, const char *name) {
  return bl_arena_printf(files->arena, "%s/%s", files->home->work, name);
}

bl_status bl_files_check_claim(const bl_files *files, const bl_output *output, bl_error *error) {
  char path[PATH_MAX], mark[64] = "";
  snprintf(path, sizeof path, "%s/lock", output->work);
  FILE *lock = fopen(path, "re");
  bool ours = lock && fgets(mark, sizeof mark, lock) && strcmp(mark, files->mark) == 0;
  if (lock) fclose(lock);
  if (ours) return BL_OK;
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s has been taken over by another process", output->path);
}

/* The kernel drops the lock of a process that dies. */
static bl_status claim(bl_files *files, bl_output *output, bl_error *error) {
  const char *path = bl_arena_printf(files->arena, "%s/lock", output->work);
  struct stat locked, named;
  if (mkdir(output->work, 0777) != 0 && errno != EEXIST)
    return bl_cannot("write", output->path, error);
  int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (lock < 0) return bl_cannot("write", output->path, error);
  bool busy = flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (busy || fstat(lock, &locked) != 0 || stat(path, &named) != 0 ||
      locked.st_ino != named.st_ino) {
    close(lock);
    return BL_FAIL(error, BL_ERR_OUTPUT, "%s is being written by another process", output->path);
  }
  /* A map holds the lock as well as a descriptor does, and a job may have thousands of outputs. */
  bool marked = dprintf(lock, "%s", files->mark) > 0;
  void *map = marked ? mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, lock, 0) : MAP_FAILED;
  bl_status status = map == MAP_FAILED ? bl_cannot("write", output->path, error) : BL_OK;
  if (status == BL_OK) {
    output->lock = map;
  } else {
    unlink(path);
  }
  close(lock);
  if (status != BL_OK) rmdir(output->work);
  return status;
}

bl_status bl_files_refuse_existing(const bl_files *files, bl_error *error) {
  for (size_t i = 0; !files->overwrite && i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (output->unused || output->published) continue;
    BL_TRY(bl_refuse_existing(output->path, error));
  }
  return BL_OK;
}

static bool holds(const bl_files *files, const bl_output *output, const char *name) {
  return access(bl_arena_printf(files->arena, "%s/%s", output->work, name), F_OK) == 0;
}

bl_status bl_files_claim(bl_files *files, bl_error *error) {
  bool finished = false, saved = false;
  for (size_t i = 0; i < files->n_outputs; i++) {
    bl_output *output = files->outputs[i];
    if (output->unused) continue;
    BL_TRY(claim(files, output, error));
    if (saved || output->kind == BL_OF_PROCESS) continue;
    finished = holds(files, output, BL_FINISHED_NAME);
    saved = finished || holds(files, output, BL_CHECKPOINT_NAME);
    if (saved || !files->home) files->home = output;
  }
  if (!saved) bl_files_sweep(files);
  return finished ? BL_OK : bl_files_refuse_existing(files, error);
}

/* Removes from a work folder what this process has made, or what others have. */
static void clear(const bl_files *files, const bl_output *output, bool own) {
  DIR *folder = opendir(output->work);
  for (const struct dirent *entry; folder && (entry = readdir(folder));) {
    const char *name = entry->d_name;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", output->work, name);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "lock") == 0) continue;
    if (own == !strstr(name, files->mark) || json_object_get(files->kept, path)) continue;
    bl_remove_tree(path);
  }
  if (folder) closedir(folder);
}

void bl_files_sweep(const bl_files *files) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    if (files->outputs[i]->lock) clear(files, files->outputs[i], false);
  }
}

bl_status bl_files_folder(bl_files *files, const char **path, bl_error *error) {
  const char *parent = files->scratch;
  for (size_t i = 0; !parent && i < files->n_outputs; i++) {
    if (files->outputs[i]->lock) parent = files->outputs[i]->work;
  }
  if (!parent) {
    const char *root = getenv("TMPDIR");
    char *name =
        bl_arena_printf(files->arena, "%s/beamlet-XXXXXX", root && *root ? root : P_tmpdir);
    if (!mkdtemp(name)) return bl_cannot("make a folder", name, error);
    parent = files->scratch = name;
  }
  *path = bl_arena_printf(files->arena, "%s/%zu-%s", parent, files->n_folders++,
                          files->mark ? files->mark : "");
  return mkdir(*path, 0700) == 0 ? BL_OK : bl_cannot("make a folder", *path, error);
}

bl_status bl_files_sync(const bl_files *files, bl_error *error) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    const bl_output *output = files->outputs[i];
    if (output->unused || output->published) continue;
    BL_TRY(bl_files_check_claim(files, output, error));
    if (!bl_sync_path(output->temporary)) return bl_cannot("write", output->path, error);
  }
  return BL_OK;
}

/* Without replacing a file that has appeared since the job began. NFS has only the second way. */
static int rename_new(const char *from, const char *to) {
  if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  return errno == EINVAL || errno == ENOSYS ? link(from, to) : -1;
}

bl_status bl_files_publish(bl_files *files, bl_error *error) {
  for (size_t i = 0; i < files->n_outputs; i++) {
    bl_output *output = files->outputs[i];
    if (!output->unused && !output->published &&
        (files->overwrite ? rename : rename_new)(output->temporary, output->path) != 0) {
      if (errno == EEXIST) BL_TRY(bl_refuse_existing(output->path, error));
      return bl_cannot("write", output->path, error);
    }
    bool last =
        i + 1 == files->n_outputs || strcmp(output->parent, files->outputs[i + 1]->parent) != 0;
    if (last) bl_sync_path(output->parent); /* some file systems cannot; the data is safe anyway */
  }
  files->published = true;
  return BL_OK;
}

static void release_output(bl_files *files, bl_output *output) {
  bl_error ignored;
  bool ours = bl_files_check_claim(files, output, &ignored) == BL_OK;
  clear(files, output, true);
  if (ours && files->published) clear(files, output, false);
  if (ours && files->published && output == files->home)
    unlink(bl_files_at_home(files, BL_FINISHED_NAME));
  if (ours) unlink(bl_arena_printf(files->arena, "%s/lock", output->work));
  munmap(output->lock, 1);
  output->lock = NULL;
  rmdir(output->work);
}

void bl_files_release(bl_files *files) {
  /* The note that the job has finished goes last, so that a rerun can clear up until then. */
  if (files->published && files->home) {
    json_decref(files->kept);
    json_object_set_new_nocheck(files->kept = json_object(),
                                bl_files_at_home(files, BL_FINISHED_NAME), json_null());
  }
  for (size_t i = files->n_outputs; i-- > 0;) {
    if (files->outputs[i]->lock) release_output(files, files->outputs[i]);
  }
  if (files->scratch) bl_remove_tree(files->scratch);
  json_decref(files->places);
  json_decref(files->kept);
  *files = (bl_files){0};
}
