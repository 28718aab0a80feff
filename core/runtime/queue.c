/* Work on its way to the device. It is written to pinned memory, and a call's work crosses in one
 * copy. Faults come back the same way. */
#include <inttypes.h>
#include <string.h>

#include "data/batch.h"
#include "runtime/device.h"

enum { LEAST_BYTES = 16 << 10, MOST_BYTES = 1 << 20, MOST_BLOCKS = 4096 };

void bl_runner_begin(bl_runner *runner, bl_batch *batch, bool deferred) {
  const bl_program *program = runner->program;
  if (!bl_is_on_device(program)) return;
  runner->batch = batch;
  runner->queue = (bl_queue){.deferred = deferred};
  runner->locals = (bl_home){0};
  for (size_t i = 0; i < program->n_homes; i++)
    runner->homes[i] = (bl_home){program->homes[i].data, 0};
  for (size_t i = 0; i < runner->n_bound; i++) {
    const bl_instruction *in = &program->code[i];
    bl_home *staged = runner->bound[i].staged;
    if (staged)
      memset(staged, 0, ((size_t)in->n_operands + (size_t)in->n_results) * sizeof *staged);
  }
  memset(runner->own_outputs, 0, program->spec.graph->n_outputs * sizeof(bl_home));
}

static bl_status describe(const bl_fault *fault, bl_error *error) {
  const int64_t *n = fault->numbers;
  switch (fault->kind) {
  case BL_BAD_INDEX:
    return BL_FAIL(error, BL_ERR_MODULE, "index out of bounds: %" PRId64 " for a size of %" PRId64,
                   n[0], n[1]);
  case BL_ZERO_DIVISOR: return BL_FAIL(error, BL_ERR_MODULE, "an integer is divided by zero");
  case BL_NO_VALUES:
    return BL_FAIL(error, BL_ERR_MODULE, "there is no %s of no values",
                   n[0] == BL_MAX ? "greatest" : "least");
  case BL_FEW_VALUES:
    return BL_FAIL(error, BL_ERR_MODULE, "it cannot pick %" PRId64 " of %" PRId64 " values", n[0],
                   n[1]);
  default: return bl_misfit(error);
  }
}

bl_status bl_runner_check(const bl_runner *runner, bl_error *error) {
  const bl_fault *fault = runner->queue.fault_seen;
  if (!fault || fault->count == 0) return BL_OK;
  BL_TRY_IN(describe(fault, error), error, "%s", runner->program->code[fault->place].name);
  return BL_OK;
}

bl_status bl_queue_flush(bl_runner *runner, bl_error *error) {
  bl_queue *q = &runner->queue;
  const bl_stream *stream = bl_batch_stream(runner->batch);
  size_t start = q->sent;
  if (start == q->used) return BL_OK;
  q->sent = q->used;
  BL_TRY(stream->device->backend->copy(stream, BL_TO_DEVICE, q->on_device + start,
                                       q->pinned + start, q->used - start, error));
  while (start < q->used) {
    const bl_work *work = (const bl_work *)(q->pinned + start);
    BL_TRY(runner->program->kernels->enqueue(stream, work, (const bl_work *)(q->on_device + start),
                                             error));
    start += bl_work_bytes(work->n_tasks);
  }
  return BL_OK;
}

static bl_status fetch_fault(bl_runner *runner, bl_error *error) {
  bl_queue *q = &runner->queue;
  const bl_stream *stream = bl_batch_stream(runner->batch);
  BL_TRY(bl_queue_flush(runner, error));
  if (!q->fault) return BL_OK;
  return stream->device->backend->copy(stream, BL_TO_HOST, q->fault_seen, q->fault,
                                       sizeof(bl_fault), error);
}

static bl_status wait_for_stream(bl_runner *runner, bl_error *error) {
  BL_TRY(fetch_fault(runner, error));
  BL_TRY(bl_batch_mark(runner->batch, error));
  return bl_batch_await(runner->batch, error);
}

bl_status bl_queue_wait(bl_runner *runner, bl_error *error) {
  BL_TRY(wait_for_stream(runner, error));
  return bl_runner_check(runner, error);
}

bl_status bl_queue_finish(bl_runner *runner, bl_error *error) {
  const bl_queue *q = &runner->queue;
  return q->fault && !q->deferred ? bl_queue_wait(runner, error) : fetch_fault(runner, error);
}

/* A batch with a great many launches waits now and then, and starts over in the same memory. */
static bl_status make_room(bl_runner *runner, size_t bytes, bl_error *error) {
  bl_queue *q = &runner->queue;
  bool grows = q->size < MOST_BYTES || q->size < bytes;
  BL_TRY(grows ? bl_queue_flush(runner, error) : wait_for_stream(runner, error));
  q->used = q->sent = 0;
  if (!grows) return BL_OK;
  size_t size = q->size ? 4 * q->size : LEAST_BYTES;
  while (size < bytes) size *= 2;
  q->size = 0;
  BL_TRY(bl_batch_keep(runner->batch, BL_PINNED, size, (void **)&q->pinned, error));
  BL_TRY(bl_batch_scratch(runner->batch, size, (void **)&q->on_device, error));
  q->size = size;
  return BL_OK;
}

bl_status bl_queue_reserve(bl_runner *runner, int n_tasks, bl_work **work, bl_error *error) {
  bl_queue *q = &runner->queue;
  const bl_program_info *info = &runner->program->info;
  if (info->may_fault && !q->fault) {
    BL_TRY(
        bl_batch_keep(runner->batch, BL_PINNED, sizeof(bl_fault), (void **)&q->fault_seen, error));
    BL_TRY(bl_batch_to_device(runner->batch, &(bl_fault){0}, sizeof(bl_fault), (void **)&q->fault,
                              error));
  }
  if (q->used + bl_work_bytes(n_tasks) > q->size)
    BL_TRY(make_room(runner, bl_work_bytes(n_tasks), error));
  *work = (bl_work *)(q->pinned + q->used);
  **work = (bl_work){.precision = info->precision, .fault = q->fault};
  return BL_OK;
}

void bl_queue_add(bl_runner *runner, bl_work *work) {
  if (work->n_tasks && work->n_blocks > 0) runner->queue.used += bl_work_bytes(work->n_tasks);
}

/* A thread for each element of the result is enough for any kernel. */
static int blocks_for(const bl_instruction *in, const bl_launch *launch) {
  double threads = in->primitive.kernel == BL_DENSE && !in->primitive.depthwise ? 0.25 : 1;
  for (int d = 0; d < launch->rank; d++) threads *= (double)launch->loop[d];
  for (int d = 0; d < in->core[0]; d++) threads *= (double)launch->operands[0].shape[d];
  return threads < MOST_BLOCKS * BL_BLOCK_THREADS ? (int)(threads / BL_BLOCK_THREADS) + 1
                                                  : MOST_BLOCKS;
}

bl_status bl_queue_launch(bl_runner *runner, size_t place, const bl_launch *launch,
                          bl_error *error) {
  const bl_instruction *in = &runner->program->code[place];
  bl_fault fault = {0};
  struct {
    bl_work work;
    bl_task task;
  } own = {.work.fault = &fault};
  bl_work *work = (bl_work *)&own;
  if (runner->batch) BL_TRY(bl_queue_reserve(runner, 1, &work, error));
  work->n_tasks = 1;
  work->n_segments = 1;
  work->n_blocks = runner->batch ? blocks_for(in, launch) : 1;
  *bl_tasks_of(work) = (bl_task){in->primitive, *launch, .place = (int64_t)place};
  if (in->action == BL_DO_SIZE) bl_tasks_of(work)->primitive.kernel = BL_GIVE_SIZE;
  if (runner->batch) {
    bl_queue_add(runner, work);
    return BL_OK;
  }
  bl_work_run_on_host(work, 1);
  return fault.count ? describe(&fault, error) : BL_OK;
}
