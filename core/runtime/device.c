/* What is settled once for a program on a device. */
#include "runtime/device.h"

#include <string.h>

#include "beamlet/whole.h"

static const char *why_slow(const bl_program *program) {
  if (program->info.why_alone) return program->info.why_alone;
  for (const bl_instruction *in = program->code; in < program->code + program->n_code; in++) {
    if (in->n_results && !program->terms[in->results[0]].varies) continue;
    if (in->call && !in->call->on_device)
      return bl_arena_printf(program->arena, "%s runs on the host", in->name);
    if (in->per_event && !bl_suits_segments(program, in))
      return bl_arena_printf(program->arena, "%s takes a launch for each event", in->name);
  }
  return NULL;
}

void bl_device_describe(bl_program *program) {
  for (size_t i = 0; i < program->n_calls; i++) {
    bl_call *call = program->calls[i];
    call->on_device = call->handler->suits && !call->sizes_data &&
                      call->handler->suits(&call->claim, program->spec.device);
  }
  program->info.why_slow = why_slow(program);
  for (const bl_instruction *in = program->code; in < program->code + program->n_code; in++) {
    const bl_primitive *p = &in->primitive;
    if (in->action != BL_DO_KERNEL || !program->terms[in->results[0]].varies) continue;
    if (p->kernel == BL_MATMUL || p->kernel == BL_SORT ||
        (p->kernel == BL_DENSE && (p->n_windows || !bl_suits_tiles(program, in)))) {
      program->info.unfused = in->name;
    }
  }
}

static bool is_safe_divisor(const bl_program *program, bl_ref ref) {
  const bl_term *term = &program->terms[ref];
  bool one = !term->varies;
  for (int d = 0; d < term->shape.rank; d++) one &= term->shape.dims[d]->value == 1;
  return one && ((const int64_t *)program->homes[program->terms[term->root].home]
                     .data)[program->constants[ref].offset] != 0;
}

static bool may_fault(const bl_program *program, const bl_instruction *in) {
  bl_op op = (bl_op)in->primitive.op;
  if (in->action != BL_DO_KERNEL) return false;
  switch (in->primitive.kernel) {
  case BL_MAP:
    return bl_op_divides(op) && !bl_dtype_is_float(program->terms[in->results[0]].dtype) &&
           !is_safe_divisor(program, in->operands[1]);
  case BL_REDUCE: return op == BL_MAX || op == BL_MIN;
  case BL_SORT:
  case BL_GATHER:
  case BL_SCATTER:
  case BL_MATMUL: return true;
  default: return false;
  }
}

static void find_segmented_phases(bl_program *program) {
  for (bl_phase *phase = program->phases; phase < program->phases + program->n_phases; phase++) {
    phase->segmented = phase->per_event || phase->tile;
    for (size_t i = phase->first; phase->per_event && i < phase->end; i++)
      phase->segmented &= bl_suits_segments(program, &program->code[i]);
  }
  for (bl_ref ref = 0; (size_t)ref < program->n_terms; ref++)
    program->terms[ref].anchor = program->terms[ref].local ? 0 : ref;
  for (const bl_instruction *in = program->code; in < program->code + program->n_code; in++) {
    if (bl_alias_of(in) && program->terms[in->results[0]].local)
      program->terms[in->results[0]].anchor = program->terms[bl_alias_of(in)].anchor;
  }
}

/* The first failure is the one to tell. */
static bl_status copy_and_wait(const bl_device *device, void *to, const void *pinned, size_t bytes,
                               bl_error *error) {
  const bl_backend *backend = device->backend;
  bl_stream stream = {.device = device};
  bl_error later;
  void *event = NULL;
  BL_TRY(backend->stream_init(&stream, error));
  bl_status status = backend->event_new(device, &event, error);
  if (status == BL_OK) {
    status = backend->copy(&stream, BL_TO_DEVICE, to, pinned, bytes, error);
    if (status == BL_OK) status = backend->event_record(&stream, event, error);
    if (status == BL_OK) status = backend->event_wait(device, event, error);
    backend->event_free(device, event, &later);
  }
  backend->stream_release(&stream, &later);
  return status;
}

/* Every home's size is a multiple of the alignment. */
static bl_status upload(bl_program *program, bl_error *error) {
  const bl_device *device = program->spec.device;
  size_t bytes = 0;
  char *pinned = NULL;
  for (size_t h = 0; h < program->n_homes; h++) bytes += program->homes[h].size;
  if (bytes == 0) return BL_OK;
  void *memory = NULL;
  BL_TRY(device->backend->alloc(device, BL_MEMORY_DEVICE, bytes, &memory, error));
  program->on_device = memory;
  BL_TRY(device->backend->alloc(device, BL_MEMORY_PINNED, bytes, (void **)&pinned, error));
  for (size_t h = 0, start = 0; h < program->n_homes; h++) {
    bl_home *home = &program->homes[h];
    size_t size = home->size;
    if (size == 0) continue;
    memcpy(pinned + start, home->data, size);
    bl_home_release(home);
    home->data = program->on_device + start;
    start += size;
  }
  bl_status status = copy_and_wait(device, memory, pinned, bytes, error);
  bl_error later;
  device->backend->free(device, BL_MEMORY_PINNED, pinned, &later);
  return status;
}

bl_status bl_device_load(bl_program *program, bl_error *error) {
  for (size_t i = 0; i < program->n_code; i++)
    program->info.may_fault |= may_fault(program, &program->code[i]);
  find_segmented_phases(program);
  return upload(program, error);
}

void bl_device_unload(bl_program *program) {
  const bl_device *device = program->spec.device;
  bl_error ignored; /* no result depends on it any more */
  if (program->on_device)
    device->backend->free(device, BL_MEMORY_DEVICE, program->on_device, &ignored);
}
