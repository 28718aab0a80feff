/* A libFuzzer target for the .pt2 reader and the graph runtime. scripts/fuzz runs it.
 *
 * An input that starts like a ZIP file is a whole archive. One that starts with a brace is a graph,
 * which is also compiled and run. Anything else is the source of a stock package. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "beamlet/runtime.h"
#include "file/readers.h"
#include "file/wrapper.h"
#include "variants.h"

enum { ROWS = 5, MOST_ELEMENTS = 20000 };

static bl_error error;

static bl_status zero_weight(const void *context, const bl_value *value, const bl_tensor *tensor,
                             bl_error *unused) {
  (void)context, (void)value, (void)unused;
  memset(tensor->data, 0, bl_tensor_extent(tensor));
  return BL_OK;
}

/* False if it is too large to try. */
static bool shape_of(const bl_value *value, const int64_t *symbols, bl_tensor *tensor) {
  double count = 1;
  *tensor = (bl_tensor){.dtype = value->dtype, .rank = value->rank};
  for (int d = 0; d < value->rank; d++) {
    if (!bl_size_eval(value->shape[d], symbols, &tensor->shape[d]) || tensor->shape[d] < 0)
      return false;
    count *= (double)tensor->shape[d] + 1;
  }
  return count < MOST_ELEMENTS;
}

static void run(const bl_model *model, bl_program *program) {
  bl_arena *arena = model->arena;
  int64_t *symbols = BL_NEW(arena, int64_t, model->n_symbols);
  bl_tensor *inputs = BL_NEW(arena, bl_tensor, model->n_inputs);
  for (size_t s = 0; s < model->n_symbols; s++) symbols[s] = ROWS;
  for (size_t v = 0; v < model->graph.n_values; v++) {
    if (!shape_of(&model->graph.values[v], symbols, &(bl_tensor){0})) return;
  }
  for (size_t i = 0; i < model->n_inputs; i++) {
    shape_of(model->inputs[i].value, symbols, &inputs[i]);
    bl_tensor_make_dense(&inputs[i]);
    inputs[i].data = bl_arena_alloc(arena, bl_tensor_extent(&inputs[i]), 1);
  }
  if (bl_model_admits(model, NULL, inputs, symbols, &error) ||
      bl_program_load(program, zero_weight, NULL, &error))
    return;
  bl_runner *runner = bl_runner_new(program);
  bl_program_call call = {
      .inputs = inputs, .symbols = symbols, .outputs = BL_NEW(arena, bl_tensor, model->n_outputs)};
  if (bl_runner_run(runner, &call, &error) != BL_OK) error.message[0] = '\0';
  bl_runner_free(runner);
}

static void try_graph(bl_arena *arena, const json_t *json) {
  static const bl_backend CPU = {.name = "cpu", .host = true, .kernels = bl_cpu_choose_kernels};
  static const bl_device HOST = {.backend = &CPU};
  bl_model model = {.arena = arena};
  bl_program *program = NULL;
  if (bl_read_program(&model, json, &error) != BL_OK) return;
  for (size_t i = 0; i < model.n_inputs; i++) model.inputs[i].label = "x";
  bl_program_spec spec = {
      .graph = &model.graph, .device = &HOST, .registry = bl_registry_new(arena)};
  if (bl_program_new(&spec, &program, &error) == BL_OK) run(&model, program);
  bl_program_free(program);
}

static void try_archive(bl_arena *arena, const uint8_t *data, size_t size) {
  bl_model *model = NULL;
  int file = (int)syscall(SYS_memfd_create, "model", 0);
  if (write(file, data, size) == (ssize_t)size &&
      bl_model_new(bl_arena_printf(arena, "/proc/self/fd/%d", file), NULL, &model, &error) ==
          BL_OK) {
    bl_model_free(model);
  }
  close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  bl_arena *arena = bl_arena_new();
  const char *text = memcpy(bl_arena_alloc(arena, size + 1, 1), data, size);
  json_t *json = text[0] == '{' ? json_loads(text, 0, NULL) : NULL;
  if (json) {
    try_graph(arena, json);
  } else if (strncmp(text, "PK", 2) == 0) {
    try_archive(arena, data, size);
  } else if (bl_wrapper_parse(arena, text, &(bl_wrapper){0}, &error) != BL_OK) {
    error.message[0] = '\0';
  }
  json_decref(json);
  bl_arena_free(arena);
  return 0;
}
