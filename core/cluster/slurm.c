/* Slurm. The site limits an array's indices, so shards go in as many arrays as that takes. Each
 * gets the number of its index 0 as the script's argument, and as its comment for the queue to
 * show. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/stored.h"
#include "cluster/scheduler.h"

enum { USUAL_ARRAY_SIZE = 1001, WARNING_SECONDS = 60 };

static int64_t setting(const char *config, const char *key, int64_t otherwise) {
  const char *found = strstr(config, key);
  if (!found) return otherwise;
  found += strlen(key);
  return strtoll(found + strspn(found, " ="), NULL, 10);
}

/* A dry run works on a machine without Slurm too. */
static bl_status array_limit(bl_arena *arena, int64_t *limit, bl_error *error) {
  char *config = NULL;
  *limit = USUAL_ARRAY_SIZE;
  if (bl_command_run(arena, (const char *[]){"scontrol", "show", "config", NULL}, &config, error) !=
      BL_OK)
    return BL_OK;
  *limit = setting(config, "MaxArraySize", *limit);
  int64_t tasks = setting(config, "max_array_tasks", *limit);
  if (tasks < *limit) *limit = tasks;
  return *limit > 0 ? BL_OK : BL_FAIL(error, BL_ERR_CONFIG, "this Slurm allows no job arrays");
}

static const char *script_of(const bl_order *order) {
  bl_arena *arena = order->arena;
  const bl_resources *r = &order->resources;
  const char *text = bl_arena_printf(arena,
                                     "#!/bin/sh\n"
                                     "#SBATCH --output=%s/logs/slurm-%%A.log\n"
                                     "#SBATCH --open-mode=append\n"
                                     "#SBATCH --requeue\n"
                                     "#SBATCH --cpus-per-task=%" PRId64 "\n",
                                     order->submission->folder, r->cpus);
  if (r->mebibytes) BL_APPEND(arena, text, "#SBATCH --mem=%" PRId64 "M\n", r->mebibytes);
  if (r->gpus) BL_APPEND(arena, text, "#SBATCH --gres=gpu:%" PRId64 "\n", r->gpus);
  if (r->seconds) {
    BL_APPEND(arena, text, "#SBATCH --time=%02" PRId64 ":%02d:%02d\n", r->seconds / 3600,
              (int)(r->seconds / 60 % 60), (int)(r->seconds % 60));
  }
  /* Slurm may send the warning a minute early, which would leave a short job no time. */
  if (!r->seconds || r->seconds / WARNING_SECONDS >= 5)
    BL_APPEND(arena, text, "#SBATCH --signal=B:USR1@%d\n", WARNING_SECONDS);
  if (r->partition) BL_APPEND(arena, text, "#SBATCH --partition=%s\n", r->partition);
  if (r->account) BL_APPEND(arena, text, "#SBATCH --account=%s\n", r->account);
  for (size_t i = 0; i < r->n_lines; i++) BL_APPEND(arena, text, "#SBATCH %s\n", r->lines[i]->text);
  return BL_APPEND(arena, text, "shard=$((${1:-0} + SLURM_ARRAY_TASK_ID))\n%s", order->commands);
}

static bl_status send(const bl_order *order, bl_error *error) {
  bl_arena *arena = order->arena;
  int64_t limit = 0, n_shards = bl_submission_shards(order->submission);
  BL_TRY(array_limit(arena, &limit, error));
  const char *script = script_of(order), *path = NULL;
  BL_TRY(bl_order_write(order, "run.sh", script, &path, error));
  if (!order->sends) fputs(script, order->out);
  for (int64_t first = 0; first < n_shards; first += limit) {
    const char *indices = bl_ranges(arena, order->wanted + first,
                                    n_shards - first < limit ? n_shards - first : limit);
    const char *words[] = {
        "sbatch",
        bl_arena_printf(arena, "--array=%s", indices),
        bl_arena_printf(arena, "--job-name=%s", bl_json_text(order->submission->json, "name")),
        bl_arena_printf(arena, "--comment=%" PRId64, first),
        path,
        bl_arena_printf(arena, "%" PRId64, first),
        NULL};
    if (*indices) BL_TRY(bl_order_send(order, words, error));
  }
  return BL_OK;
}

static bl_status ask(bl_arena *arena, const bl_submission *submission, bl_shard_news *news,
                     bl_error *error) {
  static const char ENDED[] =
      " BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT ";
  const char *words[] = {
      "squeue",
      "--noheader",
      "--array",
      "--all",
      "--states=all",
      bl_arena_printf(arena, "--name=%s", bl_json_text(submission->json, "name")),
      "--sort=i",
      "--format=%k %K %T %r",
      NULL};
  char *lines = NULL;
  BL_TRY(bl_command_run(arena, words, &lines, error));
  for (char *line; (line = strsep(&lines, "\n"));) {
    int64_t first = strtoll(line, &line, 10), index = strtoll(line, &line, 10);
    line += strspn(line, " ");
    const char *state = strsep(&line, " ");
    if (!line) continue;
    bl_shard_news task = {.state = BL_SHARD_QUEUED, .reason = strcmp(line, "None") ? line : NULL};
    if (strcmp(state, "RUNNING") == 0 || strcmp(state, "COMPLETING") == 0) {
      task = (bl_shard_news){.state = BL_SHARD_RUNNING};
    } else if (strstr(ENDED, bl_arena_printf(arena, " %s ", state))) {
      task = (bl_shard_news){.state = BL_SHARD_MISSING,
                             .reason = bl_arena_printf(arena, "Slurm says %s", state)};
    }
    bl_note_task(submission, news, first + index, task);
  }
  return BL_OK;
}

const bl_scheduler bl_slurm = {"slurm", send, ask};
