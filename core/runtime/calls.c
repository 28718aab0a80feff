/* Running a handler. On a device, its tensors go through pinned memory unless it takes them there.
 */
#include <string.h>

#include "data/batch.h"
#include "runtime/control.h"
#include "runtime/device.h"

/* Learns the symbols that a handler's own result gives, and takes it in. */
static bl_status adopt(bl_runner *runner, const bl_frame *frame, const bl_value *value, bl_ref ref,
                       const bl_tensor *tensor, bl_error *error) {
  const bl_term *term = &runner->program->terms[ref];
  size_t bytes = 0;
  if (!tensor->data || tensor->dtype != term->dtype || tensor->rank != term->shape.rank)
    return bl_misfit(error);
  bool is_size = value->kind == BL_VALUE_SIZE;
  for (int d = 0; d < (is_size ? 1 : value->rank); d++) {
    if (value->shape[d]->op != BL_SIZE_SYMBOL) continue;
    int64_t *symbol = &frame->symbols[value->shape[d]->value];
    if (*symbol < 0) *symbol = is_size ? *(const int64_t *)tensor->data : tensor->shape[d];
  }
  if (!bl_bind_root(frame, ref, &bytes) ||
      memcmp(frame->views[ref].shape, tensor->shape, (size_t)tensor->rank * sizeof(int64_t)) != 0) {
    return bl_misfit(error);
  }
  bl_home *home = bl_home_of(runner, ref);
  *home = (bl_home){tensor->data, 0};
  if (!runner->batch) return BL_OK;
  return bl_batch_to_device(runner->batch, tensor->data, bl_tensor_extent(tensor),
                            (void **)&home->data, error);
}

/* Points dense tensors at pinned memory, and fills in the inputs. */
static bl_status stage(bl_runner *runner, const bl_instruction *in, bl_bound *bound,
                       bl_error *error) {
  const bl_stream *stream = bl_batch_stream(runner->batch);
  for (int i = 0; i < in->n_operands + (in->call->sizes_data ? 0 : in->n_results); i++) {
    bl_tensor *tensor = &bound->tensors[i];
    bl_home *staged = &bound->staged[i];
    size_t bytes = bl_tensor_extent(tensor);
    if (!staged->data || bytes > staged->size) {
      staged->size = bytes + staged->size;
      BL_TRY(bl_batch_keep(runner->batch, BL_PINNED, staged->size, (void **)&staged->data, error));
    }
    if (i < in->n_operands && bytes) {
      BL_TRY(stream->device->backend->copy(stream, BL_TO_HOST, staged->data, tensor->data, bytes,
                                           error));
    }
    tensor->data = staged->data;
  }
  return bl_queue_wait(runner, error);
}

static bl_status unstage(bl_runner *runner, const bl_frame *frame, bl_ref ref,
                         const bl_tensor *result, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(runner->batch);
  size_t bytes = bl_tensor_extent(result);
  if (bytes == 0) return BL_OK;
  return stream->device->backend->copy(
      stream, BL_TO_DEVICE, bl_runner_tensor(runner, frame, ref).data, result->data, bytes, error);
}

bl_status bl_run_call(bl_runner *runner, const bl_frame *frame, size_t place, bl_error *error) {
  const bl_instruction *in = &runner->program->code[place];
  const bl_call *call = in->call;
  bl_bound *bound = &runner->bound[place];
  if (!bound->tensors) {
    size_t n = (size_t)in->n_operands + (size_t)in->n_results;
    bound->tensors = BL_NEW(runner->arena, bl_tensor, n);
    bound->staged = BL_NEW(runner->arena, bl_home, n);
  }
  bl_tensor *outputs = bound->tensors + in->n_operands;
  for (int o = 0; o < in->n_operands; o++)
    bound->tensors[o] = bl_runner_tensor(runner, frame, in->operands[o]);
  for (int r = 0; r < in->n_results; r++) {
    bl_ref ref = in->results[r];
    outputs[r] = call->sizes_data ? (bl_tensor){.dtype = runner->program->terms[ref].dtype}
                                  : bl_runner_tensor(runner, frame, ref);
  }
  if (runner->batch) BL_TRY(bl_queue_flush(runner, error));
  if (runner->batch && call->on_device) {
    return call->handler->enqueue(call->kernel, &bound->state, bl_batch_stream(runner->batch),
                                  bound->tensors, outputs, error);
  }
  if (runner->batch) BL_TRY(stage(runner, in, bound, error));
  BL_TRY(call->control
             ? bl_control_run(call->control, &bound->state, frame->symbols, bound->tensors, outputs,
                              error)
             : call->handler->run(call->kernel, &bound->state, bound->tensors, outputs, error));
  for (int r = 0; runner->batch && !call->sizes_data && r < in->n_results; r++)
    BL_TRY(unstage(runner, frame, in->results[r], &outputs[r], error));
  for (int r = 0; call->sizes_data && r < in->n_results; r++) {
    const bl_value *value = &call->claim.graph->values[call->claim.outputs[r]];
    BL_TRY(adopt(runner, frame, value, in->results[r], &outputs[r], error));
  }
  return BL_OK;
}
