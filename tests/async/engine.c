/* The engines of the test device. Each runs its CPU counterpart late, on the stream's thread, and
 * is as strict as CUDA's: a finite number of runners, and aligned inputs in the device's memory. */
#include "engine.h"

#include <semaphore.h>
#include <stdlib.h>

#include "beamlet/element.h"
#include "device.h"

enum { ALIGNMENT = 16, MOST_TENSORS = 16 };

static const bl_backend HOST_BACKEND = {.name = "cpu", .host = true};
static const bl_device HOST = {.backend = &HOST_BACKEND};
static const bl_stream HOST_STREAM = {.device = &HOST};

typedef struct model {
  const bl_engine *cpu;
  void *inner;
  sem_t runners;
  int n_runners;
} model;

/* A session is the outputs of its last call. */
typedef struct call {
  model *model;
  bl_stream stream;
  bl_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
  size_t n_inputs, n_outputs;
  const bl_slot *slots;
} call;

static bl_status load(const char *name, const bl_engine_spec *spec, void **loaded,
                      bl_error *error) {
  const bl_engine *cpu = NULL;
  BL_TRY(bl_registry_find(spec->registry, BL_ENGINE, name, (const void **)&cpu, error));
  bl_engine_spec on_host = *spec;
  void *inner = NULL;
  on_host.device = &HOST;
  BL_TRY(cpu->load(&on_host, &inner, error));
  model *m = *loaded = calloc(1, sizeof *m);
  *m = (model){.cpu = cpu, .inner = inner, .n_runners = spec->runners};
  sem_init(&m->runners, 0, (unsigned)spec->runners);
  return BL_OK;
}

static bl_status load_aot(const bl_engine_spec *spec, void **loaded, bl_error *error) {
  return load("aot.cpu", spec, loaded, error);
}

static bl_status load_script(const bl_engine_spec *spec, void **loaded, bl_error *error) {
  return load("torchscript.cpu", spec, loaded, error);
}

static const bl_script_info *describe(void *loaded) {
  const model *m = loaded;
  return m->cpu->describe(m->inner);
}

static void unload(void *loaded) {
  model *m = loaded;
  for (int i = 0; i < m->n_runners; i++) sem_wait(&m->runners);
  m->cpu->unload(m->inner);
  free(m);
}

static bool keeps_weights_in(void *loaded, const void *start, const void *end) {
  const model *m = loaded;
  return m->cpu->keeps_weights_in(m->inner, start, end);
}

static bl_status run_late(const bl_device *device, void *arguments, bl_error *error) {
  call *c = arguments;
  const bl_engine *cpu = c->model->cpu;
  bl_tensor results[MOST_TENSORS];
  void *session = NULL;
  for (size_t i = 0; i < c->n_inputs; i++)
    c->inputs[i].data = async_real(device, c->inputs[i].data);
  bl_engine_call inner = {&HOST_STREAM, c->inputs,    c->n_inputs,
                          results,      c->n_outputs, .slots = c->slots};
  bl_status status = cpu->run(c->model->inner, &session, &inner, error);
  for (size_t i = 0; status == BL_OK && i < c->n_outputs; i++) {
    bl_tensor *output = &c->outputs[i];
    output->data = async_real(device, output->data);
    if (bl_tensor_count(output) != bl_tensor_count(&results[i])) abort();
    for (int64_t n = bl_tensor_count(output); n-- > 0;) bl_convert_element(output, &results[i], n);
  }
  cpu->session_free(session);
  sem_post(&c->model->runners);
  return status == BL_OK ? BL_OK : BL_ERR_DEVICE; /* as an assertion in a kernel is */
}

/* A GPU's host code knows the outputs' shapes at once. A run on zeros stands in for it. */
static bl_status find_shapes(call *c, bl_results *results, bl_error *error) {
  const bl_engine *cpu = c->model->cpu;
  bl_tensor zeros[MOST_TENSORS];
  void *session = NULL;
  for (size_t i = 0; i < c->n_inputs; i++) {
    zeros[i] = c->inputs[i];
    zeros[i].data = calloc(bl_tensor_extent(&zeros[i]) + 1, 1);
  }
  bl_engine_call inner = {&HOST_STREAM,      zeros,        c->n_inputs,
                          c->outputs,        c->n_outputs, .slots = c->slots,
                          .results = results};
  bl_status status = cpu->run(c->model->inner, &session, &inner, error);
  cpu->session_free(session);
  for (size_t i = 0; i < c->n_inputs; i++) free(zeros[i].data);
  if (results && results->count < c->n_outputs) c->n_outputs = results->count;
  return status;
}

static bl_status free_outputs(const bl_device *device, void *arguments, bl_error *error) {
  (void)error;
  const call *c = arguments;
  for (size_t i = 0; i < c->n_outputs; i++) free(async_real(device, c->outputs[i].data));
  return BL_OK;
}

static void session_free(void *session) {
  call *c = session;
  if (c) async_enqueue(&c->stream, free_outputs, c, sizeof *c);
  free(c);
}

static bl_status run(void *loaded, void **session, const bl_engine_call *given, bl_error *error) {
  call c = {loaded, *given->stream, .n_inputs = given->n_inputs, .n_outputs = given->n_outputs,
            .slots = given->slots};
  if (c.n_inputs > MOST_TENSORS || c.n_outputs > MOST_TENSORS) abort();
  for (size_t i = 0; i < c.n_inputs; i++) {
    c.inputs[i] = given->inputs[i];
    if ((uintptr_t)c.inputs[i].data % ALIGNMENT)
      return BL_FAIL(error, BL_ERR_DEVICE, "misaligned address");
  }
  session_free(*session);
  *session = NULL;
  BL_TRY(async_may_fail("run", error));
  BL_TRY(find_shapes(&c, given->results, error));
  for (size_t i = 0; i < c.n_outputs; i++) {
    c.outputs[i].data = async_alloc(c.stream.device, bl_tensor_extent(&c.outputs[i]));
    given->outputs[i] = c.outputs[i];
  }
  sem_wait(&c.model->runners);
  async_enqueue(&c.stream, run_late, &c, sizeof c);
  *session = malloc(sizeof c);
  *(call *)*session = c;
  return BL_OK;
}

static const char *unusable(void) {
  return NULL;
}

static const bl_engine AOT = {
    .name = "aot.test",
    .runs = "cpu",
    .version = BL_TORCH_VERSION,
    .alignment = ALIGNMENT,
    .unusable = unusable,
    .load = load_aot,
    .unload = unload,
    .keeps_weights_in = keeps_weights_in,
    .run = run,
    .session_free = session_free,
};

static const bl_engine SCRIPT = {
    .name = "torchscript.test",
    .version = BL_TORCH_VERSION,
    .alignment = ALIGNMENT,
    .unusable = unusable,
    .load = load_script,
    .unload = unload,
    .run = run,
    .session_free = session_free,
    .describe = describe,
};

BL_PLUGIN({BL_BACKEND, &async_backend}, {BL_ENGINE, &AOT}, {BL_ENGINE, &SCRIPT},
          {BL_HANDLER, &async_sinc});
