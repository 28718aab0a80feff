/* The `graph` engine: the core's graph runtime, behind the interface of an engine. */
#include "module/loaded.h"

static bl_status run(void *program, void **session, const bl_engine_call *call, bl_error *error) {
  (void)program;
  bl_program_call own = {call->inputs, call->symbols, call->outputs, call->n_events, call->offsets};
  return bl_runner_run(*session, &own, error);
}

static void session_free(void *session) {
  bl_runner_free(session);
}

static const bl_engine GRAPH = {
    .name = "graph", .alignment = 1, .run = run, .session_free = session_free};

void bl_loaded_begin(const bl_loaded *loaded, void **session, bl_batch *batch, bool deferred) {
  if (!loaded->program) return;
  if (!*session) *session = bl_runner_new(loaded->program);
  bl_runner_begin(*session, batch, deferred);
}

bl_status bl_loaded_check(const bl_loaded *loaded, const void *session, bl_error *error) {
  return loaded->program ? bl_runner_check(session, error) : BL_OK;
}

bl_status bl_choose_graph(bl_setup *setup, bl_precision precision, bl_loaded *loaded,
                          bl_error *error) {
  const bl_model *file = loaded->file;
  BL_TRY(bl_model_new_program(file, bl_setup_device(setup), bl_setup_registry(setup), precision,
                              &loaded->program, error));
  bl_code *code = BL_NEW(bl_setup_arena(setup), bl_code, 1);
  code->layouts = BL_NEW(bl_setup_arena(setup), bl_layout, file->n_inputs);
  for (size_t i = 0; i < file->n_inputs; i++) {
    for (int d = 0; d < BL_MAX_RANK; d++) code->layouts[i].strides[d] = BL_STRIDE_ANY;
  }
  loaded->code = code;
  loaded->engine = &GRAPH;
  return BL_OK;
}
