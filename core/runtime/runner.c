#include "runtime/runner.h"

#include <stdlib.h>
#include <string.h>

#include "beamlet/module.h"
#include "runtime/device.h"

bl_runner *bl_runner_new(const bl_program *program) {
  const bl_graph *graph = program->spec.graph;
  bl_arena *arena = bl_arena_new();
  bl_runner *runner = BL_NEW(arena, bl_runner, 1);
  *runner = (bl_runner){.program = program,
                        .arena = arena,
                        .homes = BL_NEW(arena, bl_home, program->n_terms + 1),
                        .bound = BL_NEW(arena, bl_bound, program->n_code),
                        .n_bound = program->n_code,
                        .own_outputs = BL_NEW(arena, bl_home, graph->n_outputs),
                        .offsets = BL_NEW(arena, const int64_t *, graph->n_symbols),
                        .before = BL_NEW(arena, int64_t, graph->n_symbols),
                        .starts = BL_NEW(arena, size_t, program->n_terms)};
  for (bl_frame *frame = &runner->chunk; frame;
       frame = frame == &runner->chunk ? &runner->event : NULL) {
    *frame = (bl_frame){program, BL_NEW(arena, int64_t, graph->n_symbols), 0,
                        BL_NEW(arena, bl_view, program->n_terms), false};
    if (program->constants)
      memcpy(frame->views, program->constants, program->n_terms * sizeof(bl_view));
  }
  for (size_t i = 0; program->homes && i < program->n_homes; i++) {
    runner->homes[i].data = program->homes[i].data;
  }
  return runner;
}

void bl_runner_free(bl_runner *runner) {
  if (!runner) return;
  const bl_program *program = runner->program;
  for (size_t i = 0; i < runner->n_bound; i++) {
    void *state = runner->bound[i].state;
    if (state && program->code[i].call->handler->state_free)
      program->code[i].call->handler->state_free(state);
  }
  for (size_t i = 0; !runner->batch && i < program->n_homes; i++)
    bl_home_release(&runner->homes[i]);
  for (size_t i = 0; !runner->batch && i < program->spec.graph->n_outputs; i++)
    bl_home_release(&runner->own_outputs[i]);
  bl_arena_free(runner->arena);
}

static bl_status reserve(bl_home *home, size_t bytes, bl_error *error) {
  if (home->size > 0 && bytes <= home->size) return BL_OK;
  size_t size = (bytes + home->size / 2) / BL_ALIGNMENT * BL_ALIGNMENT + BL_ALIGNMENT;
  char *data = aligned_alloc(BL_ALIGNMENT, size);
  if (!data) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory: %zu more bytes are needed", size);
  if (home->size) memcpy(data, home->data, home->size);
  bl_home_release(home);
  *home = (bl_home){data, size};
  return BL_OK;
}

void bl_home_release(bl_home *home) {
  if (home->size) free(home->data);
  *home = (bl_home){0};
}

bl_status bl_runner_reserve(bl_runner *runner, bl_home *home, size_t bytes, bl_error *error) {
  if (!runner->batch) return reserve(home, bytes, error);
  if (home->size > 0 && bytes <= home->size) return BL_OK;
  size_t size = bytes + home->size + !bytes;
  BL_TRY(bl_batch_scratch(runner->batch, size, (void **)&home->data, error));
  home->size = size;
  return BL_OK;
}

bl_tensor bl_runner_tensor(const bl_runner *runner, const bl_frame *frame, bl_ref ref) {
  const bl_term *term = &runner->program->terms[ref];
  const bl_view *view = &frame->views[ref];
  bl_tensor tensor = {.dtype = term->dtype, .rank = term->shape.rank};
  tensor.data = bl_home_of(runner, ref)->data + view->offset * (int64_t)bl_dtype_size(term->dtype);
  memcpy(tensor.shape, view->shape, sizeof tensor.shape);
  memcpy(tensor.strides, view->strides, sizeof tensor.strides);
  return tensor;
}

bl_status bl_misfit(bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE, "its tensors' sizes do not fit");
}

bl_status bl_bind_buffer(bl_runner *runner, const bl_frame *frame, bl_ref ref, bl_error *error) {
  size_t bytes = 0;
  if (!bl_bind_root(frame, ref, &bytes)) return bl_misfit(error);
  return bl_runner_reserve(runner, bl_home_of(runner, ref), bytes, error);
}

bl_status bl_bind_results(bl_runner *runner, const bl_frame *frame, const bl_instruction *in,
                          bl_error *error) {
  const bl_program *program = runner->program;
  if (bl_is_view(in)) return bl_bind_view(frame, in) ? BL_OK : bl_misfit(error);
  if (in->in_place) {
    frame->views[in->results[0]] = frame->views[bl_alias_of(in)];
  } else if (in->action != BL_DO_INPUT && !(in->output && program->info.batching != BL_ALONE) &&
             !(in->call && in->call->sizes_data)) {
    for (int r = 0; r < in->n_results; r++) {
      if (frame == &runner->event && !program->terms[in->results[r]].local) continue;
      BL_TRY(bl_bind_buffer(runner, frame, in->results[r], error));
    }
  }
  return BL_OK;
}

bl_status bl_instruction_bind(bl_runner *runner, const bl_frame *frame, size_t place,
                              bl_error *error) {
  const bl_instruction *in = &runner->program->code[place];
  BL_TRY(bl_bind_results(runner, frame, in, error));
  if (in->action != BL_DO_KERNEL) return BL_OK;
  bl_bound *bound = &runner->bound[place];
  if (!bl_bind_launch(frame, in, &bound->launch)) return bl_misfit(error);
  for (int i = 0; i < bound->launch.n_operands; i++) {
    bl_ref ref = bl_operand_of(in, i);
    bound->homes[i] = ref ? bl_home_of(runner, ref) : NULL;
    bound->offsets[i] = frame->views[ref].offset * bound->launch.operands[i].size;
  }
  return BL_OK;
}

static bl_status give_size(bl_runner *runner, size_t place, void *data, int64_t size,
                           bl_error *error) {
  if (!runner->batch) {
    *(int64_t *)data = size;
    return BL_OK;
  }
  bl_launch launch = bl_size_launch(0, size);
  launch.operands[0].data = data;
  return bl_queue_launch(runner, place, &launch, error);
}

bl_status bl_instruction_run(bl_runner *runner, const bl_frame *frame, size_t place,
                             bl_error *error) {
  const bl_instruction *in = &runner->program->code[place];
  bl_bound *bound = &runner->bound[place];
  int64_t size = 0;
  switch (in->action) {
  case BL_DO_KERNEL:
    if (bound->launch.rank == 0) return BL_OK;
    for (int i = 0; i < bound->launch.n_operands; i++) {
      bound->launch.operands[i].data =
          bound->homes[i] ? bound->homes[i]->data + bound->offsets[i] : NULL;
    }
    if (runner->program->kernels->enqueue)
      return bl_queue_launch(runner, place, &bound->launch, error);
    return runner->program->kernels->run[in->primitive.kernel](&bound->launch, error);
  case BL_DO_CALL: return bl_run_call(runner, frame, place, error);
  case BL_DO_SIZE:
    if (!bl_size_eval(in->size, frame->symbols, &size)) return bl_misfit(error);
    return give_size(runner, place, bl_runner_tensor(runner, frame, in->results[0]).data, size,
                     error);
  case BL_DO_CHECK:
    if (bl_size_eval(in->size, frame->symbols, &size) && size) return BL_OK;
    return BL_FAIL(error, BL_ERR_MODULE, "an assertion of the model does not hold");
  default: return BL_OK;
  }
}
