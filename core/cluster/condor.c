/* HTCondor, on a pool whose nodes share the file system. Only the script is transferred. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/stored.h"
#include "cluster/scheduler.h"

enum { RUNNING = 2, REMOVED = 3, COMPLETED = 4, HELD = 5, TRANSFERRING = 6 };

static const char *description_of(const bl_order *order, const char *script) {
  bl_arena *arena = order->arena;
  const bl_resources *r = &order->resources;
  const char *folder = order->submission->folder;
  const char *name = bl_json_text(order->submission->json, "name");
  const char *text = bl_arena_printf(arena,
                                     "executable = %s\n"
                                     "arguments = $(shard)\n"
                                     "batch_name = %s\n"
                                     "+BeamletSubmission = \"%s\"\n"
                                     "+BeamletShard = $(shard)\n"
                                     "log = %s/logs/condor.log\n"
                                     "error = %s/logs/condor-$(shard).log\n"
                                     "should_transfer_files = YES\n"
                                     "transfer_output_files = \"\"\n"
                                     "checkpoint_exit_code = %d\n"
                                     "want_graceful_removal = true\n"
                                     "request_cpus = %" PRId64 "\n",
                                     script, name, name, folder, folder, BL_ERR_STOPPED, r->cpus);
  if (r->mebibytes) BL_APPEND(arena, text, "request_memory = %" PRId64 "\n", r->mebibytes);
  if (r->gpus) BL_APPEND(arena, text, "request_gpus = %" PRId64 "\n", r->gpus);
  if (r->seconds) {
    BL_APPEND(arena, text, "+MaxRuntime = %" PRId64 "\nallowed_execute_duration = %" PRId64 "\n",
              r->seconds, r->seconds);
  }
  if (r->account) BL_APPEND(arena, text, "accounting_group = %s\n", r->account);
  for (size_t i = 0; i < r->n_lines; i++) BL_APPEND(arena, text, "%s\n", r->lines[i]->text);
  enum { MOST_DIGITS = 8 };
  int64_t n_shards = bl_submission_shards(order->submission);
  char *list = BL_NEW(arena, char, (size_t)n_shards *MOST_DIGITS + 1), *end = list;
  for (int64_t s = 0; s < n_shards; s++) {
    if (order->wanted[s]) end += snprintf(end, MOST_DIGITS + 1, "%d\n", (int)s);
  }
  return BL_APPEND(arena, text, "queue shard from (\n%s)\n", list);
}

static bl_status send(const bl_order *order, bl_error *error) {
  const char *script = NULL, *path = NULL;
  BL_TRY(bl_order_write(order, "run.sh",
                        bl_arena_printf(order->arena, "#!/bin/sh\nshard=$1\n%s", order->commands),
                        &script, error));
  const char *description = description_of(order, script);
  BL_TRY(bl_order_write(order, "condor.sub", description, &path, error));
  if (!order->sends) fputs(description, order->out);
  return bl_order_send(order, (const char *[]){"condor_submit", path, NULL}, error);
}

static bl_status ask(bl_arena *arena, const bl_submission *submission, bl_shard_news *news,
                     bl_error *error) {
  const char *ours =
      bl_arena_printf(arena, "BeamletSubmission == \"%s\"", bl_json_text(submission->json, "name"));
  const char *words[] = {"condor_q",     "-constraint", ours,         "-autoformat",
                         "BeamletShard", "JobStatus",   "HoldReason", NULL};
  char *lines = NULL;
  BL_TRY(bl_command_run(arena, words, &lines, error));
  for (char *line; (line = strsep(&lines, "\n"));) {
    int64_t shard = strtoll(line, &line, 10), status = strtoll(line, &line, 10);
    if (status == 0 || status == REMOVED || status == COMPLETED) continue;
    bl_shard_news task = {.state = status == RUNNING || status == TRANSFERRING ? BL_SHARD_RUNNING
                                                                               : BL_SHARD_QUEUED};
    if (status == HELD) task.reason = bl_arena_printf(arena, "held:%s", line);
    bl_note_task(submission, news, shard, task);
  }
  return BL_OK;
}

const bl_scheduler bl_condor = {"condor", send, ask};
