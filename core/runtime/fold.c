/* Runs, once, all that depends on no input: reading the weights, and folding and packing them. */
#include <string.h>

#include "beamlet/element.h"
#include "runtime/runner.h"

typedef struct folder {
  bl_program *program;
  bl_runner *runner;
  bl_weight_reader read;
  const void *context;
  size_t *last_use; /* by root */
} folder;

static bl_status fold_one(const folder *f, size_t place, bl_error *error) {
  const bl_instruction *in = &f->program->code[place];
  const bl_frame *frame = &f->runner->chunk;
  BL_TRY(bl_instruction_bind(f->runner, frame, place, error));
  bl_tensor result = bl_runner_tensor(f->runner, frame, in->results[0]);
  if (in->action == BL_DO_WEIGHT) return f->read(f->context, in->value, &result, error);
  if (in->action != BL_DO_LITERAL) return bl_instruction_run(f->runner, frame, place, error);
  bool real = bl_dtype_is_float(result.dtype);
  bl_convert_value(result.data, result.dtype, 0, real ? (const void *)&in->real : &in->whole,
                   real ? BL_F64 : BL_I64, 0);
  return BL_OK;
}

/* Frees each constant after its last use, so that a large model is not held twice. */
static bl_status fold_all(const folder *f, size_t n_constant, bl_error *error) {
  bl_program *program = f->program;
  for (size_t i = 0; i < n_constant; i++) {
    const bl_instruction *in = &program->code[i];
    for (int r = 0; !bl_alias_of(in) && r < in->n_results; r++) {
      program->terms[in->results[r]].home = (int)program->n_homes++;
    }
    BL_TRY_IN(fold_one(f, i, error), error, "%s", in->name);
    for (int o = 0; o < in->n_operands; o++) {
      bl_ref root = program->terms[in->operands[o]].root;
      if (root && f->last_use[root] == i)
        bl_home_release(&f->runner->homes[program->terms[root].home]);
    }
  }
  return BL_OK;
}

static void drop_idle(bl_program *program) {
  bl_ref *instead = BL_NEW(program->arena, bl_ref, program->n_terms);
  size_t kept = 0;
  for (size_t i = 0; i < program->n_code; i++) {
    bl_instruction in = program->code[i];
    if (in.n_operands && instead[in.operands[0]]) in.operands[0] = instead[in.operands[0]];
    bool idle = in.may_be_idle && !in.per_event;
    for (int64_t j = 0; idle && j < program->constants[in.operands[1]].shape[0]; j++)
      idle = ((const float *)program->homes[program->terms[in.operands[1]].home].data)[j] == 0;
    if (idle) instead[in.results[0]] = in.operands[0];
    if (!idle) program->code[kept++] = in;
  }
  program->n_code = kept;
}

bl_status bl_fold(bl_program *program, bl_weight_reader read, const void *context,
                  bl_error *error) {
  folder f = {program, bl_runner_new(program), read, context,
              BL_NEW(program->arena, size_t, program->n_terms)};
  size_t n_constant = 0;
  while (program->code[n_constant].action != BL_DO_INPUT) n_constant++;
  for (size_t i = 0; i < program->n_code; i++) {
    const bl_instruction *in = &program->code[i];
    for (int o = 0; o < in->n_operands; o++) f.last_use[program->terms[in->operands[o]].root] = i;
  }
  program->n_homes = 1; /* home 0 is none */
  bl_status status = fold_all(&f, n_constant, error);

  size_t n_homes = program->n_terms + 1;
  program->constants = memcpy(BL_NEW(program->arena, bl_view, program->n_terms),
                              f.runner->chunk.views, program->n_terms * sizeof(bl_view));
  program->homes =
      memcpy(BL_NEW(program->arena, bl_home, n_homes), f.runner->homes, n_homes * sizeof(bl_home));
  memset(f.runner->homes, 0, n_homes * sizeof(bl_home));
  bl_runner_free(f.runner);
  program->code += n_constant;
  program->n_code -= n_constant;
  if (status == BL_OK) drop_idle(program);
  return status;
}
