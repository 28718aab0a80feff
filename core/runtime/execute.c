/* One call of a program, in chunks that stay in the cache. */
#include <string.h>

#include "runtime/device.h"

enum { MOST_CHUNK_EVENTS = 240 };

static bl_status run_range(bl_runner *runner, const bl_frame *frame, const bl_phase *phase,
                           bool bind, bl_error *error) {
  const bl_instruction *code = runner->program->code;
  for (size_t i = phase->first; i < phase->end; i++) {
    if (bind) BL_TRY_IN(bl_instruction_bind(runner, frame, i, error), error, "%s", code[i].name);
    if (bl_is_view(&code[i])) continue;
    BL_TRY_IN(bl_instruction_run(runner, frame, i, error), error, "%s", code[i].name);
  }
  return BL_OK;
}

bool bl_event_has_work(const bl_runner *runner) {
  const bl_program *program = runner->program;
  for (size_t i = 0; i < program->spec.graph->n_outputs; i++) {
    const bl_term *term = &program->terms[program->outputs[i]];
    if (term->reach != BL_PER_ROW || runner->event.symbols[term->symbol] > 0) return true;
  }
  return false;
}

static bl_status run_events(bl_runner *runner, const bl_phase *phase, int64_t first,
                            bl_error *error) {
  const bl_program *program = runner->program;
  for (const bl_instruction *in = program->code + phase->first; in < program->code + phase->end;
       in++) {
    if (in->n_results == 0 || in->output || program->terms[in->results[0]].local) continue;
    BL_TRY(bl_bind_buffer(runner, &runner->chunk, in->results[0], error));
  }
  for (int64_t event = 0; event < runner->chunk.n_events; event++) {
    for (size_t s = 0; s < program->spec.graph->n_symbols; s++) {
      const int64_t *offsets = runner->offsets[s] ? runner->offsets[s] + first : NULL;
      runner->before[s] = offsets ? offsets[event] - offsets[0] : 0;
      runner->event.symbols[s] =
          offsets ? offsets[event + 1] - offsets[event] : runner->chunk.symbols[s];
    }
    if (!bl_event_has_work(runner)) continue;
    for (size_t i = 0; i < phase->n_imports; i++) {
      bl_bind_part(&runner->event, &runner->chunk, phase->imports[i], event, runner->before);
    }
    BL_TRY(run_range(runner, &runner->event, phase, true, error));
  }
  return BL_OK;
}

static bl_status run_phases(bl_runner *runner, int64_t first_event, bool bind, bl_error *error) {
  const bl_program *program = runner->program;
  for (const bl_phase *phase = program->phases; phase < program->phases + program->n_phases;
       phase++) {
    BL_TRY(phase->segmented   ? bl_run_segments(runner, phase, first_event, error)
           : phase->per_event ? run_events(runner, phase, first_event, error)
                              : run_range(runner, &runner->chunk, phase, bind, error));
  }
  return BL_OK;
}

/* Points a port at the chunk, which begins at row `before` of each symbol, and at event `first`. */
static void place_port(bl_runner *runner, bl_ref ref, const bl_tensor *tensor, bool many,
                       int64_t first, bool bind) {
  const bl_term *term = &runner->program->terms[ref];
  bl_view *view = &runner->chunk.views[ref];
  bool events = many && term->reach == BL_PER_EVENT;
  int64_t skipped = events ? first : 0;
  if (term->reach == BL_PER_ROW && term->rows_dim == 0) skipped = runner->before[term->symbol];
  runner->homes[term->home].data =
      (char *)tensor->data + skipped * tensor->strides[0] * (int64_t)bl_dtype_size(term->dtype);
  if (!bind) return;
  bl_bind_shape(&runner->chunk, ref);
  memcpy(view->strides, tensor->strides + (tensor->rank - term->shape.rank),
         (size_t)term->shape.rank * sizeof(int64_t));
  view->event_stride = events ? tensor->strides[0] : 0;
}

static bl_status run_chunk(bl_runner *runner, const bl_program_call *call, int64_t first, bool bind,
                           bl_error *error) {
  const bl_program *program = runner->program;
  const bl_graph *graph = program->spec.graph;
  for (size_t i = 0; i < graph->n_inputs; i++) {
    place_port(runner, program->inputs[i], &call->inputs[i], call->n_events, first, bind);
  }
  for (size_t i = 0; program->info.batching != BL_ALONE && i < graph->n_outputs; i++) {
    place_port(runner, program->outputs[i], &call->outputs[i], call->n_events, first, bind);
  }
  return run_phases(runner, first, bind, error);
}

/* Chunks of the same sizes are bound only once. */
static bl_status run_rows(bl_runner *runner, const bl_program_call *call, bl_error *error) {
  const bl_program *program = runner->program;
  for (int64_t first = 0;; first += program->chunk) {
    bool bind = first == 0;
    bool any = false;
    for (size_t s = 0; s < program->spec.graph->n_symbols; s++) {
      int64_t total = call->symbols[s] > 0 ? call->symbols[s] : 0;
      runner->before[s] = first < total ? first : total;
      int64_t rows =
          total - runner->before[s] < program->chunk ? total - runner->before[s] : program->chunk;
      bind |= rows != runner->chunk.symbols[s];
      any |= rows > 0;
      runner->chunk.symbols[s] = rows;
    }
    if (!any) return BL_OK;
    BL_TRY(run_chunk(runner, call, 0, bind, error));
  }
}

/* Sets the chunk to these events, and returns its most rows of any symbol. */
static int64_t span_events(bl_runner *runner, int64_t first, int64_t end) {
  int64_t most = end - first;
  runner->chunk.n_events = end - first;
  for (size_t s = 0; s < runner->program->spec.graph->n_symbols; s++) {
    const int64_t *offsets = runner->offsets[s];
    runner->before[s] = offsets ? offsets[first] - offsets[0] : 0;
    runner->chunk.symbols[s] = offsets ? offsets[end] - offsets[first] : -1;
    if (runner->chunk.symbols[s] > most) most = runner->chunk.symbols[s];
  }
  return most;
}

static bl_status run_many(bl_runner *runner, const bl_program_call *call, bl_error *error) {
  int64_t chunk = runner->program->chunk;
  for (int64_t first = 0, end = 0; first < call->n_events; first = end) {
    if (runner->batch && span_events(runner, first, call->n_events) < chunk)
      end = call->n_events - 1;
    do {
      end++;
    } while (span_events(runner, first, end) < chunk && end < call->n_events &&
             (runner->batch || end - first < MOST_CHUNK_EVENTS));
    BL_TRY(run_chunk(runner, call, first, true, error));
  }
  return BL_OK;
}

/* Gives each output that has no place one of the runner's own, for the whole call. */
static bl_status make_outputs(bl_runner *runner, const bl_program_call *call, bl_error *error) {
  const bl_program *program = runner->program;
  for (size_t i = 0; i < program->spec.graph->n_outputs; i++) {
    const bl_term *term = &program->terms[program->outputs[i]];
    bl_tensor *tensor = &call->outputs[i];
    if (tensor->data) continue;
    bl_bind_shape(&runner->chunk, program->outputs[i]);
    const int64_t *shape = runner->chunk.views[program->outputs[i]].shape;
    bool events = call->n_events && term->reach == BL_PER_EVENT;
    *tensor = (bl_tensor){.dtype = term->dtype, .rank = events, .shape = {call->n_events}};
    for (int d = events && term->shape.rank && shape[0] == 1; d < term->shape.rank; d++) {
      if (tensor->rank == BL_MAX_RANK)
        return BL_FAIL(error, BL_ERR_MODULE, "an output has too many dimensions");
      tensor->shape[tensor->rank++] = shape[d];
    }
    bl_tensor_make_dense(tensor);
    BL_TRY(bl_runner_reserve(runner, &runner->own_outputs[i], bl_tensor_extent(tensor), error));
    tensor->data = runner->own_outputs[i].data;
  }
  return BL_OK;
}

static bl_status run(bl_runner *runner, const bl_program_call *call, bl_error *error) {
  const bl_program *program = runner->program;
  const bl_graph *graph = program->spec.graph;
  bl_batching batching = program->info.batching;
  runner->chunk.n_events = batching == BL_LIFTED;
  runner->n_events = call->n_events;
  for (size_t s = 0; s < graph->n_symbols; s++) {
    runner->offsets[s] = NULL;
    runner->before[s] = 0;
    runner->chunk.symbols[s] = call->n_events ? -1 : call->symbols[s];
  }
  for (size_t i = 0; call->n_events && i < graph->n_inputs; i++) {
    const bl_term *term = &program->terms[program->inputs[i]];
    if (term->reach == BL_PER_ROW) runner->offsets[term->symbol] = call->offsets[i];
  }
  if (call->n_events) span_events(runner, 0, call->n_events);
  if (batching != BL_ALONE) BL_TRY(make_outputs(runner, call, error));
  if (call->n_events) return run_many(runner, call, error);
  if (batching == BL_ROWWISE) return run_rows(runner, call, error);
  BL_TRY(run_chunk(runner, call, 0, true, error));
  for (size_t i = 0; batching == BL_ALONE && i < graph->n_outputs; i++) {
    call->outputs[i] = bl_runner_tensor(runner, &runner->chunk, program->outputs[i]);
  }
  return BL_OK;
}

bl_status bl_runner_run(bl_runner *runner, const bl_program_call *call, bl_error *error) {
  if (!bl_is_on_device(runner->program)) return run(runner, call, error);
  if (!runner->batch) return BL_FAIL(error, BL_ERR_MODULE, "a program on a device needs a batch");
  bl_queue *queue = &runner->queue;
  queue->used = queue->sent; /* a call that failed may have left some */
  memset(queue->offsets, 0, sizeof queue->offsets);
  BL_TRY(run(runner, call, error));
  return bl_queue_finish(runner, error);
}
