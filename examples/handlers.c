/* Kernels of your own for the graph engine. List this plugin under `plugins` in a job. */
#include <beamlet/plugin.h>
#include <beamlet/runtime.h>
#include <math.h>
#include <string.h>

static bool is_float_op(const bl_graph *graph, size_t place, const char *name) {
  const bl_operation *op = &graph->operations[place];
  return place < graph->n_operations && strcmp(op->op, name) == 0 && op->n_results == 1 &&
         graph->values[op->results[0]].dtype == BL_F32;
}

/* One operator: torch.library.custom_op("physics::wrap_phi"), which only Python knows. */
static size_t match_wrap_phi(const bl_graph *graph, size_t first) {
  return is_float_op(graph, first, "physics.wrap_phi");
}

static bl_status wrap_phi(const void *kernel, void **state, const bl_tensor *inputs,
                          bl_tensor *outputs, bl_error *error) {
  (void)kernel, (void)state, (void)error;
  const float *phi = inputs[0].data;
  float *wrapped = outputs[0].data;
  for (int64_t i = 0; i < bl_tensor_count(inputs); i++)
    wrapped[i] = remainderf(phi[i], 2 * (float)M_PI);
  return BL_OK;
}

/* A sub-graph, in place of Beamlet's own kernels: log(cosh(x)), which overflows as it is written.
 */
static size_t match_log_cosh(const bl_graph *graph, size_t first) {
  if (!is_float_op(graph, first, "cosh") || !is_float_op(graph, first + 1, "log")) return 0;
  const bl_operation *ops = &graph->operations[first];
  bool chained = ops[1].arguments[0].items[0].integer == ops[0].results[0];
  return chained && bl_item_value(graph, ops[0].arguments[0].items)->dtype == BL_F32 ? 2 : 0;
}

/* The claim has the cosh as an output too if something else uses it. */
static bl_status check_claim(const bl_claim *claim, void **kernel, bl_error *error) {
  (void)kernel;
  return claim->n_outputs == 1 ? BL_OK
                               : BL_FAIL(error, BL_ERR_MODULE, "the cosh is used elsewhere");
}

static bl_status log_cosh(const void *kernel, void **state, const bl_tensor *inputs,
                          bl_tensor *outputs, bl_error *error) {
  (void)kernel, (void)state, (void)error;
  const float *x = inputs[0].data;
  float *y = outputs[0].data;
  for (int64_t i = 0; i < bl_tensor_count(inputs); i++)
    y[i] = fabsf(x[i]) + log1pf(expf(-2 * fabsf(x[i]))) - (float)M_LN2;
  return BL_OK;
}

static const bl_handler WRAP_PHI = {
    .name = "wrap_phi", .keeps_rows = true, .match = match_wrap_phi, .run = wrap_phi};
static const bl_handler LOG_COSH = {
    .name = "log_cosh", .match = match_log_cosh, .kernel_new = check_claim, .run = log_cosh};

BL_PLUGIN({BL_HANDLER, &WRAP_PHI}, {BL_HANDLER, &LOG_COSH});
