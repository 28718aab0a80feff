/* A phase as one launch. It is bound once for all its segments: local terms get the strides of the
 * largest, and sizes that follow the rows are left for the device to work out. */
#include "beamlet/module.h"
#include "runtime/device.h"

/* Each block has room of its own for an event's local terms, and takes events in turn. */
enum { MOST_BLOCKS = 2048, MOST_LOCAL_BYTES = 128 << 20 };

typedef struct binder {
  bl_runner *runner;
  const bl_phase *phase;
  bl_work *work;
  size_t local_bytes; /* of one event */
} binder;

static int64_t size_for_task(const bl_size *size) {
  bl_linear_size line;
  bl_size_linear(size, &line);
  return line.factor ? bl_size_by_rows(line.factor, line.symbol, line.extra) : line.extra;
}

/* Sizes are known on the host, so their assertions are checked here, and slices of the rows. */
static bool needs_check(const bl_program *program, const bl_instruction *in) {
  if (in->action != BL_DO_SLICE) return in->action == BL_DO_CHECK;
  return program->terms[in->operands[0]].shape.dims[in->dim]->op != BL_SIZE_NUMBER ||
         program->terms[in->results[0]].shape.dims[in->dim]->op != BL_SIZE_NUMBER;
}

static bl_status check_event(bl_runner *runner, size_t place, bl_error *error) {
  const bl_instruction *in = &runner->program->code[place];
  if (in->action == BL_DO_CHECK) return bl_instruction_run(runner, &runner->event, place, error);
  bool fits = bl_bind_shape(&runner->event, in->operands[0]) && bl_bind_view(&runner->event, in);
  return fits ? BL_OK : bl_misfit(error);
}

/* Checks each event that has work, and gives the event's frame the most rows of any. */
static bl_status measure_events(const binder *b, int64_t first, bool *any, bl_error *error) {
  bl_runner *runner = b->runner;
  const bl_program *program = runner->program;
  size_t n_symbols = program->spec.graph->n_symbols;
  size_t first_check = b->phase->first;
  int64_t *most = runner->before; /* which is free until it is zeroed below */
  while (first_check < b->phase->end && !needs_check(program, &program->code[first_check]))
    first_check++;
  for (size_t s = 0; s < n_symbols; s++) most[s] = -1;
  for (int64_t event = first; event < first + runner->chunk.n_events; event++) {
    for (size_t s = 0; s < n_symbols; s++) {
      const int64_t *offsets = runner->offsets[s];
      runner->event.symbols[s] =
          offsets ? offsets[event + 1] - offsets[event] : runner->chunk.symbols[s];
    }
    if (!bl_event_has_work(runner)) continue;
    *any = true;
    for (size_t s = 0; s < n_symbols; s++) {
      if (runner->event.symbols[s] > most[s]) most[s] = runner->event.symbols[s];
    }
    for (size_t i = first_check; i < b->phase->end; i++) {
      if (needs_check(program, &program->code[i]))
        BL_TRY_IN(check_event(runner, i, error), error, "%s", program->code[i].name);
    }
  }
  for (size_t s = 0; s < n_symbols; s++) {
    runner->event.symbols[s] = most[s];
    runner->before[s] = 0;
  }
  return BL_OK;
}

/* The offsets of a call go to the device once. */
static bl_status frame_events(const binder *b, int64_t first, bl_error *error) {
  bl_runner *runner = b->runner;
  const bl_program *program = runner->program;
  for (size_t s = 0; s < program->spec.graph->n_symbols; s++) {
    int64_t **uploaded = &runner->queue.offsets[s];
    int64_t alone[] = {0, runner->chunk.symbols[s]};
    if (alone[1] < 0) continue;
    const int64_t *offsets = runner->offsets[s] ? runner->offsets[s] : alone;
    size_t bytes = (size_t)(runner->offsets[s] ? runner->n_events + 1 : 2) * sizeof(int64_t);
    if (!*uploaded)
      BL_TRY(bl_batch_to_device(runner->batch, offsets, bytes, (void **)uploaded, error));
    b->work->offsets[s] = *uploaded + first;
  }
  bool always = false;
  for (size_t i = 0; i < program->spec.graph->n_outputs; i++) {
    const bl_term *term = &program->terms[program->outputs[i]];
    always |= term->reach != BL_PER_ROW;
    if (!always) b->work->needs |= 1U << term->symbol;
  }
  if (always) b->work->needs = 0;
  return BL_OK;
}

/* What outlasts a segment is bound for the whole chunk. */
static bl_status bind_shared(const binder *b, bl_error *error) {
  const bl_program *program = b->runner->program;
  for (size_t i = b->phase->first; i < b->phase->end; i++) {
    const bl_instruction *in = &program->code[i];
    if (in->n_results == 0 || program->terms[in->results[0]].local) continue;
    BL_TRY_IN(bl_bind_results(b->runner, &b->runner->chunk, in, error), error, "%s", in->name);
  }
  return BL_OK;
}

static bl_status bind_local(binder *b, const bl_instruction *in, bl_error *error) {
  bl_runner *runner = b->runner;
  size_t bytes = 0;
  if (in->n_results == 0 || !runner->program->terms[in->results[0]].local) return BL_OK;
  if (bl_alias_of(in)) return bl_bind_results(runner, &runner->event, in, error);
  if (!bl_bind_root(&runner->event, in->results[0], &bytes)) return bl_misfit(error);
  runner->starts[in->results[0]] =
      b->phase->tile ? runner->program->terms[in->results[0]].start : b->local_bytes;
  if (!b->phase->tile) b->local_bytes += (bytes + BL_ALIGNMENT - 1) / BL_ALIGNMENT * BL_ALIGNMENT;
  return BL_OK;
}

static void place_operand(const binder *b, bl_ref ref, bl_operand *operand, bl_origin *origin) {
  const bl_runner *runner = b->runner;
  const bl_term *terms = runner->program->terms;
  bl_ref anchor = terms[ref].anchor;
  int64_t offset = runner->event.views[ref].offset * operand->size;
  if (!anchor) {
    offset += (int64_t)runner->starts[terms[ref].root];
    *origin = b->phase->tile ? (bl_origin){BL_ON_CHIP, .bytes = offset}
                             : (bl_origin){BL_AFTER_BLOCKS, .bytes = (int64_t)b->local_bytes};
    if (!b->phase->tile) operand->data = runner->locals.data + offset;
    return;
  }
  const bl_term *whole = &terms[anchor];
  const bl_view *view = &runner->chunk.views[anchor];
  bool rows = whole->reach == BL_PER_ROW;
  int64_t step = rows ? whole->factor * view->strides[whole->rows_dim] : view->event_stride;
  operand->data = bl_home_of(runner, anchor)->data + offset;
  *origin = (bl_origin){rows || b->phase->tile ? BL_AFTER_ROWS : BL_AFTER_SEGMENTS,
                        rows ? whole->symbol : 0, step * operand->size};
}

/* The kernels expect a tile's rows to be the innermost dimension of the loop. */
static void put_rows_first(bl_launch *launch) {
  for (int d = 1; d < launch->rank; d++) {
    if (launch->loop[d] >= 0) continue;
    for (int i = -1; i < launch->n_operands; i++) {
      int64_t *loop = i < 0 ? launch->loop : launch->operands[i].loop;
      int64_t rows = loop[d];
      loop[d] = loop[0];
      loop[0] = rows;
    }
  }
}

static bl_status add_task(const binder *b, size_t place, bl_error *error) {
  bl_runner *runner = b->runner;
  const bl_instruction *in = &runner->program->code[place];
  bl_task *task = bl_tasks_of(b->work) + b->work->n_tasks;
  bl_launch *launch = &task->launch;
  *task = (bl_task){in->primitive, .place = (int64_t)place};
  if (in->action == BL_DO_SIZE) {
    task->primitive.kernel = BL_GIVE_SIZE;
    bl_linear_size line;
    bl_size_linear(in->size, &line);
    *launch =
        bl_size_launch(line.factor ? bl_size_by_rows(line.factor, line.symbol, 0) : 0, line.extra);
    place_operand(b, in->results[0], launch->operands, task->origins);
    b->work->n_tasks++;
    return BL_OK;
  }
  for (int i = 0; i < bl_kernel_operands(in); i++) {
    bl_ref ref = bl_operand_of(in, i);
    const bl_shape *shape = &runner->program->terms[ref].shape;
    for (int d = 0; d < shape->rank; d++)
      runner->event.views[ref].shape[d] = size_for_task(shape->dims[d]);
  }
  if (!bl_bind_launch(&runner->event, in, launch)) return bl_misfit(error);
  if (b->phase->tile) put_rows_first(launch);
  for (int i = 0; i < launch->n_operands; i++) {
    if (bl_operand_of(in, i))
      place_operand(b, bl_operand_of(in, i), &launch->operands[i], &task->origins[i]);
  }
  b->work->n_tasks += launch->rank > 0;
  return BL_OK;
}

static void frame_tiles(const binder *b) {
  const bl_tile *tile = b->phase->tile;
  bl_work *work = b->work;
  work->tile = tile->rows;
  work->rows =
      tile->symbol < 0 ? b->runner->chunk.n_events : b->runner->chunk.symbols[tile->symbol];
  work->n_segments = (work->rows + tile->rows - 1) / tile->rows;
  work->chip_bytes = tile->bytes;
  bl_frame_tile(&b->runner->event, tile->rows);
}

static bl_status bind_views(binder *b, bl_error *error) {
  bl_runner *runner = b->runner;
  const bl_instruction *code = runner->program->code;
  for (const bl_ref *ref = b->phase->imports; ref < b->phase->imports + b->phase->n_imports;
       ref++) {
    runner->event.views[*ref] = runner->chunk.views[*ref];
    /* The tensors of a call with one event have no stride for events, and would get no loop. */
    if (b->phase->tile && b->phase->tile->symbol < 0 && runner->chunk.n_events == 1)
      runner->event.views[*ref].event_stride = 1;
    if (!b->phase->tile) bl_bind_part(&runner->event, &runner->chunk, *ref, 0, runner->before);
  }
  for (size_t i = b->phase->first; i < b->phase->end; i++)
    BL_TRY_IN(bind_local(b, &code[i], error), error, "%s", code[i].name);
  return BL_OK;
}

bl_status bl_run_segments(bl_runner *runner, const bl_phase *phase, int64_t first,
                          bl_error *error) {
  const bl_instruction *code = runner->program->code;
  binder b = {runner, phase, NULL, 0};
  runner->event.n_events = 0;
  bool any = phase->tile;
  BL_TRY(bind_shared(&b, error));
  if (!phase->tile) BL_TRY(measure_events(&b, first, &any, error));
  if (!any) return BL_OK;
  BL_TRY(bl_queue_reserve(runner, (int)(phase->end - phase->first), &b.work, error));
  bl_work *work = b.work;
  work->division = phase->tile ? BL_BY_TILE : BL_BY_EVENT;
  work->n_segments = runner->chunk.n_events;
  if (phase->tile) frame_tiles(&b);
  if (!phase->tile) BL_TRY(frame_events(&b, first, error));
  BL_TRY(bind_views(&b, error));

  int64_t blocks = b.local_bytes ? (int64_t)(MOST_LOCAL_BYTES / b.local_bytes) + 1 : MOST_BLOCKS;
  if (blocks > MOST_BLOCKS) blocks = MOST_BLOCKS;
  work->n_blocks = (int)(work->n_segments < blocks ? work->n_segments : blocks);
  if (b.local_bytes)
    BL_TRY(
        bl_runner_reserve(runner, &runner->locals, b.local_bytes * (size_t)work->n_blocks, error));
  runner->event.n_events = phase->tile ? bl_size_by_rows(1, 0, 0) : 0;
  for (size_t i = phase->first; i < phase->end; i++) {
    if (code[i].action == BL_DO_KERNEL || code[i].action == BL_DO_SIZE)
      BL_TRY_IN(add_task(&b, i, error), error, "%s", code[i].name);
  }
  runner->event.n_events = 0;
  bl_queue_add(runner, work);
  return BL_OK;
}
