#include "cluster/scheduler.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/stored.h"

bl_status bl_scheduler_named(const char *name, const bl_scheduler **scheduler, bl_error *error) {
  static const bl_scheduler *const ALL[] = {&bl_slurm, &bl_condor};
  for (size_t i = 0; name && i < BL_COUNT(ALL); i++) {
    *scheduler = ALL[i];
    if (strcmp(name, ALL[i]->name) == 0) return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "give --to slurm or --to condor");
}

bl_status bl_submission_news(bl_arena *arena, const bl_submission *submission, bl_shard_news **news,
                             bl_error *error) {
  int64_t n_shards = bl_submission_shards(submission);
  const bl_scheduler *scheduler = NULL;
  /* First, or a shard that ends between the two would seem to be in neither. */
  bl_shard_news *queue = *news = BL_NEW(arena, bl_shard_news, (size_t)n_shards);
  for (int64_t s = 0; s < n_shards; s++) queue[s].state = BL_SHARD_MISSING;
  bl_status status = bl_scheduler_named(bl_json_text(submission->json, "to"), &scheduler, error);
  if (status == BL_OK) status = scheduler->ask(arena, submission, queue, error);
  for (int64_t s = 0; s < n_shards; s++) {
    bl_shard_news own = bl_record_read(arena, submission->folder, s);
    if (own.state != BL_SHARD_DONE && queue[s].state != BL_SHARD_MISSING) {
      own.state = queue[s].state;
      own.reason = queue[s].reason;
    }
    if (!own.reason && own.state >= BL_SHARD_FAILED) own.reason = queue[s].reason;
    if (!own.reason && own.state == BL_SHARD_FAILED)
      own.reason = "it was killed, or its node was lost";
    queue[s] = own;
  }
  return status;
}

void bl_note_task(const bl_submission *submission, bl_shard_news *news, int64_t shard,
                  bl_shard_news task) {
  if (shard >= 0 && shard < bl_submission_shards(submission) && task.state <= news[shard].state)
    news[shard] = task;
}

static char *read_all(bl_arena *arena, int descriptor) {
  FILE *stream = fdopen(descriptor, "r");
  char *text = NULL;
  bool any = stream && getdelim(&text, &(size_t){0}, '\0', stream) > 0;
  char *kept = bl_arena_printf(arena, "%s", any ? text : "");
  free(text);
  if (stream) fclose(stream);
  return kept;
}

bl_status bl_command_run(bl_arena *arena, const char *const *words, char **output,
                         bl_error *error) {
  int ends[2], ending = 0;
  pid_t child = 0;
  if (pipe2(ends, O_CLOEXEC) != 0) return bl_cannot("run it", words[0], error);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  int failure = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  *output = read_all(arena, ends[0]);
  if (!failure && waitpid(child, &ending, 0) < 0) failure = errno;
  /* Older C libraries tell of an absent program only by this code. */
  if (!failure && WIFEXITED(ending) && WEXITSTATUS(ending) == 127) failure = ENOENT;
  if (failure)
    return BL_FAIL(error, BL_ERR_CONFIG, "cannot run %s: %s", words[0], strerror(failure));
  return ending == 0 ? BL_OK : BL_FAIL(error, BL_ERR_CONFIG, "%s has failed", words[0]);
}

bl_status bl_order_write(const bl_order *order, const char *name, const char *text,
                         const char **path, bl_error *error) {
  *path = bl_arena_printf(order->arena, "%s/%s", order->submission->folder, name);
  if (!order->writes) return BL_OK;
  BL_TRY(bl_replace_text(*path, text, true, error));
  struct stat info;
  if (strncmp(text, "#!", 2) != 0 ||
      (stat(*path, &info) == 0 && chmod(*path, info.st_mode | S_IXUSR) == 0))
    return BL_OK;
  return bl_cannot("write", *path, error);
}

bl_status bl_order_send(const bl_order *order, const char *const *words, bl_error *error) {
  if (!order->sends) {
    fputc('#', order->out);
    while (*words) fprintf(order->out, " %s", *words++);
    fputc('\n', order->out);
    return BL_OK;
  }
  char *said = NULL;
  BL_TRY(bl_command_run(order->arena, words, &said, error));
  if (said) fputs(said, order->out);
  return BL_OK;
}

const char *bl_ranges(bl_arena *arena, const bool *chosen, int64_t count) {
  enum { MOST_DIGITS = 20 };
  char *text = BL_NEW(arena, char, (size_t)count *(MOST_DIGITS + 1) + 1), *end = text;
  for (int64_t i = 0; i < count; i++) {
    bool continues = i > 0 && chosen[i - 1];
    if (!chosen[i] || (continues && i + 1 < count && chosen[i + 1])) continue;
    end += snprintf(end, MOST_DIGITS + 2, "%s%" PRId64, continues ? "-" : end > text ? "," : "", i);
  }
  return text;
}
