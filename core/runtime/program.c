#include "runtime/program.h"

#include <string.h>

#include "runtime/control.h"
#include "runtime/device.h"

bl_ref bl_term_new(bl_program *program, bl_dtype dtype, const bl_shape *shape, bool varies) {
  bl_ref ref = (bl_ref)program->n_terms;
  bl_term term = {.dtype = dtype, .shape = *shape, .varies = varies, .root = ref};
  bl_term_classify(&term);
  *BL_PUSH(program->arena, program->terms, program->n_terms) = term;
  return ref;
}

void bl_term_classify(bl_term *term) {
  term->reach = BL_PER_EVENT;
  for (int d = 0; d < term->shape.rank; d++) {
    if (term->shape.dims[d]->op == BL_SIZE_NUMBER) continue;
    bool rows = term->reach == BL_PER_EVENT &&
                bl_size_multiple(term->shape.dims[d], &term->symbol, &term->factor);
    term->reach = rows ? BL_PER_ROW : BL_IRREGULAR;
    term->rows_dim = d;
    term->varies = true;
  }
  if (!term->varies) term->reach = BL_CONSTANT;
}

bl_instruction bl_instruction_new(bl_program *program, bl_action action, int n_operands,
                                  int n_results) {
  bl_ref *refs = BL_NEW(program->arena, bl_ref, (size_t)n_operands + (size_t)n_results);
  return (bl_instruction){action, refs, n_operands, refs + n_operands, .n_results = n_results};
}

void bl_insert_copy(bl_program *program, size_t place, size_t like, bl_ref to, bl_ref from) {
  bl_instruction copy = bl_instruction_new(program, BL_DO_KERNEL, 1, 1);
  copy.primitive.kernel = BL_COPY;
  copy.operands[0] = from;
  copy.results[0] = to;
  copy.origin = program->code[like].origin;
  copy.name = program->code[like].name;
  copy.per_event = program->code[like].per_event;
  (void)BL_PUSH(program->arena, program->code, program->n_code);
  memmove(&program->code[place + 1], &program->code[place],
          (program->n_code - 1 - place) * sizeof copy);
  program->code[place] = copy;
}

void bl_prune(bl_program *program) {
  bool *needed = BL_NEW(program->arena, bool, program->n_terms);
  size_t first = program->n_code;
  for (size_t i = program->n_code; i-- > 0;) {
    const bl_instruction *in = &program->code[i];
    bool keep = in->output || in->action == BL_DO_CHECK || in->action == BL_DO_INPUT ||
                (in->call && (in->call->sizes_data || in->n_results == 0));
    for (int r = 0; r < in->n_results; r++) keep |= needed[in->results[r]];
    if (!keep) continue;
    for (int o = 0; o < in->n_operands; o++) needed[in->operands[o]] = true;
    program->code[--first] = *in;
  }
  program->n_code -= first;
  memmove(program->code, program->code + first, program->n_code * sizeof *program->code);
}

static bl_status compile(bl_program *program, bl_error *error) {
  const bl_device *device = program->spec.device;
  if (!device->backend->kernels) {
    return BL_FAIL(error, BL_ERR_MODULE, "the graph engine has no kernels for %s",
                   device->backend->name);
  }
  BL_TRY(device->backend->kernels(device, &program->kernels, error));
  program->info.instruction_set = program->kernels->name;
  bl_precision wanted = program->spec.precision;
  program->info.bfloat16 = wanted == BL_ROUND_BF16 && program->kernels->bfloat16;
  if (program->info.bfloat16 || program->kernels->tensor_cores >> wanted & 1)
    program->info.precision = wanted;
  program->rows = bl_graph_rows(program->arena, program->spec.graph);
  BL_TRY(bl_lower(program, error));
  bl_prune(program);
  bl_lift(program);
  if (bl_is_on_device(program)) bl_device_describe(program);
  return BL_OK;
}

bl_status bl_program_compile(const bl_program_spec *spec, bool nested, bl_program **program,
                             bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_program *fresh = BL_NEW(arena, bl_program, 1);
  *fresh = (bl_program){.arena = arena, .spec = *spec, .nested = nested};
  bl_status status = compile(fresh, error);
  if (status != BL_OK) bl_program_free(fresh);
  *program = status == BL_OK ? fresh : NULL;
  return status;
}

bl_status bl_program_new(const bl_program_spec *spec, bl_program **program, bl_error *error) {
  return bl_program_compile(spec, false, program, error);
}

const bl_program_info *bl_program_describe(const bl_program *program) {
  return &program->info;
}

bl_status bl_program_load(bl_program *program, bl_weight_reader read, const void *context,
                          bl_error *error) {
  for (size_t i = 0; i < program->n_code; i++) {
    bl_call *call = program->code[i].call;
    if (call && call->control) BL_TRY(bl_control_load(call->control, read, context, error));
    if (!call || !call->handler->kernel_new) continue;
    BL_TRY_IN(call->handler->kernel_new(&call->claim, &call->kernel, error), error, "%s",
              program->code[i].name);
    call->made = true;
  }
  bl_lay_out(program);
  BL_TRY(bl_fold(program, read, context, error));
  if (bl_is_on_device(program)) bl_find_tiles(program);
  bl_plan_memory(program);
  return bl_is_on_device(program) ? bl_device_load(program, error) : BL_OK;
}

void bl_program_free(bl_program *program) {
  if (!program) return;
  for (size_t i = 0; i < program->n_calls; i++) {
    const bl_call *call = program->calls[i];
    bl_control_free(call->control);
    if (call->made && call->handler->kernel_free) call->handler->kernel_free(call->kernel);
  }
  for (size_t i = 0; program->homes && i < program->n_homes; i++)
    bl_home_release(&program->homes[i]);
  bl_device_unload(program);
  bl_arena_free(program->arena);
}
