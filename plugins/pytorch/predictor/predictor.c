#include "beamlet/predictor.h"

#include <string.h>

#include "file/compile.h"
#include "file/references.h"

struct bl_predictor {
  bl_arena *arena;
  bl_model *file;
  bl_device host;
  bl_program *program;
  bl_signature signature;
};

struct bl_session {
  bl_arena *arena;
  const bl_predictor *predictor;
  bl_runner *runner;
  bl_tensor *inputs, *outputs;
  int64_t *symbols;
};

/* The graph engine has no guards of its own, but keeps to the graph's ranges. */
static const bl_code NO_LIMITS;

static const bl_port_info *describe_ports(bl_arena *arena, const bl_port *ports, size_t n) {
  bl_port_info *infos = BL_NEW(arena, bl_port_info, n);
  for (size_t i = 0; i < n; i++) {
    infos[i] = (bl_port_info){ports[i].name, ports[i].value->dtype, .rank = ports[i].value->rank};
    bl_value_shape(ports[i].value, infos[i].shape);
  }
  return infos;
}

static bl_status run_reference(void *context, const bl_tensor *inputs, bl_tensor *outputs,
                               bl_error *error) {
  bl_session *session = context;
  const bl_model *file = session->predictor->file;
  const bl_tensor *results = NULL;
  BL_TRY(bl_session_run(session, NULL, inputs, file->n_inputs, &results, error));
  memcpy(outputs, results, file->n_outputs * sizeof *outputs);
  return BL_OK;
}

static bl_status load(bl_predictor *p, const bl_predictor_options *options, bl_error *error) {
  bl_registry *registry = bl_registry_new(p->arena);
  const bl_model *file = p->file;
  if (file->script) return BL_FAIL(error, BL_ERR_MODULE, "a TorchScript file runs only in a job");
  BL_TRY(bl_registry_find(registry, BL_BACKEND, "cpu", (const void **)&p->host.backend, error));
  if (!p->host.backend) return BL_FAIL(error, BL_ERR_DEVICE, "the cpu backend is not installed");
  BL_TRY(p->host.backend->open(&p->host, error));
  BL_TRY(bl_model_new_program(file, &p->host, registry, options->bfloat16 ? BL_ROUND_BF16 : BL_FP32,
                              &p->program, error));
  BL_TRY(bl_model_load_program(file, p->program, error));
  p->signature =
      (bl_signature){describe_ports(p->arena, file->inputs, file->n_inputs),
                     describe_ports(p->arena, file->outputs, file->n_outputs), file->n_inputs,
                     file->n_outputs, file->rows.rowwise && file->n_guards == 0};
  bl_session *session = bl_session_new(p);
  bl_status status = bl_check_references(
      file, &NO_LIMITS, bl_program_describe(p->program)->bfloat16, run_reference, session, error);
  bl_session_free(session);
  return status;
}

bl_status bl_predictor_new(const char *path, const bl_predictor_options *options,
                           bl_predictor **predictor, bl_error *error) {
  static const bl_predictor_options DEFAULTS;
  bl_model *file = NULL;
  if (!options) options = &DEFAULTS;
  *predictor = NULL;
  BL_TRY(bl_model_new(path, options->model_name, &file, error));
  bl_arena *arena = bl_arena_new();
  bl_predictor *fresh = BL_NEW(arena, bl_predictor, 1);
  *fresh = (bl_predictor){.arena = arena, .file = file};
  bl_status status = load(fresh, options, error);
  if (status != BL_OK) bl_predictor_free(fresh);
  BL_TRY_IN(status, error, "%s", path);
  *predictor = fresh;
  return BL_OK;
}

const bl_signature *bl_predictor_describe(const bl_predictor *predictor) {
  return &predictor->signature;
}

void bl_predictor_free(bl_predictor *predictor) {
  if (!predictor) return;
  bl_program_free(predictor->program);
  bl_model_free(predictor->file);
  bl_arena_free(predictor->arena);
}

bl_session *bl_session_new(const bl_predictor *predictor) {
  const bl_model *file = predictor->file;
  bl_arena *arena = bl_arena_new();
  bl_session *session = BL_NEW(arena, bl_session, 1);
  *session = (bl_session){arena,
                          predictor,
                          bl_runner_new(predictor->program),
                          BL_NEW(arena, bl_tensor, file->n_inputs),
                          BL_NEW(arena, bl_tensor, file->n_outputs),
                          BL_NEW(arena, int64_t, file->n_symbols)};
  return session;
}

static bl_status take_input(bl_session *session, size_t i, const char *const *names,
                            const bl_tensor *inputs, bl_error *error) {
  const bl_model *file = session->predictor->file;
  const bl_port *port = &file->inputs[i];
  size_t place = names ? 0 : i;
  while (names && place < file->n_inputs && strcmp(names[place], port->label) != 0) place++;
  if (place == file->n_inputs)
    return BL_FAIL(error, BL_ERR_MODULE, "input %s is not given", port->label);
  const bl_tensor *input = &inputs[place];
  bool sound = input->dtype == port->value->dtype && input->rank == port->value->rank;
  for (int d = 0; sound && d < input->rank; d++) sound = input->shape[d] >= 0;
  session->inputs[i] = *input;
  if (sound) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "input %s must be %s, with %d dimensions", port->label,
                 bl_dtype_name(port->value->dtype), port->value->rank);
}

bl_status bl_session_run(bl_session *session, const char *const *names, const bl_tensor *inputs,
                         size_t n_inputs, const bl_tensor **outputs, bl_error *error) {
  const bl_model *file = session->predictor->file;
  if (n_inputs != file->n_inputs) {
    return BL_FAIL(error, BL_ERR_MODULE, "the model has %zu inputs, not %zu", file->n_inputs,
                   n_inputs);
  }
  for (size_t i = 0; i < n_inputs; i++) BL_TRY(take_input(session, i, names, inputs, error));
  BL_TRY(bl_model_admits(file, &NO_LIMITS, session->inputs, session->symbols, error));
  for (size_t i = 0; i < file->n_outputs; i++) session->outputs[i].data = NULL;
  *outputs = session->outputs;
  bl_program_call call = {
      .inputs = session->inputs, .symbols = session->symbols, .outputs = session->outputs};
  return bl_runner_run(session->runner, &call, error);
}

void bl_session_free(bl_session *session) {
  if (!session) return;
  bl_runner_free(session->runner);
  bl_arena_free(session->arena);
}
