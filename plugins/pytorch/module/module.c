#include "module/batch.h"
#include "module/inspect.h"
#include "module/network.h"
#include "module/script.h"

static const char *const ENGINES[] = {"auto", "aot", "graph", "torchscript",
                                      NULL}; /* by bl_engine_choice */

static const bl_param PARAMS[] = {
    BL_PARAM(bl_inference, model, TEXT, "a .pt2 or TorchScript file"),
    BL_PARAM(bl_inference, model_name, TEXT, "which of the file's models, if it has several",
             .fallback = ""),
    BL_PARAM(bl_inference, inputs, NODE,
             "an expression, a list of them or a `shape` for each argument, by name or in order",
             .takes = "text|[tensor]|{tensor}"),
    BL_PARAM(bl_inference, outputs, NODE,
             "a name, a list of names or a `shape` for each result, in order or by key",
             .takes = "text|[tensor|null]|{tensor|null}"),
    BL_PARAM(bl_inference, engine, CHOICE, "what runs the model", .fallback = "auto",
             .choices = ENGINES),
    BL_PARAM(bl_inference, precision, CHOICE,
             "what the graph engine may round the factors of its products to", .fallback = "fp32",
             .choices = bl_precisions),
    BL_PARAM(bl_inference, rowwise, BOOL,
             "true lets a file without a graph take many events in one call; false forbids that",
             .fallback = ""),
    BL_PARAM(bl_inference, max_rows, INT,
             "the most rows in a call, for a model that treats each row alone", .fallback = "",
             .least = 1),
    {0},
};

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  bl_inference *m = self;
  if (m->precision && m->engine != BL_AUTO_ENGINE && m->engine != BL_GRAPH_ENGINE) {
    bl_setup_at(setup, bl_setup_param(setup, "precision"));
    return BL_FAIL(error, BL_ERR_CONFIG, "only the graph engine can change a model's precision");
  }
  bl_setup_at(setup, bl_setup_param(setup, "model"));
  BL_TRY(bl_loaded_file(setup, m->model, m->model_name, &m->file, error));
  bl_engine_choice choice = m->precision ? BL_GRAPH_ENGINE : (bl_engine_choice)m->engine;
  BL_TRY(bl_loaded_choose(setup, m->model, m->file, choice, (bl_precision)m->precision, &m->loaded,
                          error));
  if (m->file->script) BL_TRY(bl_script_name_inputs(m, setup, error));
  BL_TRY(bl_bind_inputs(m, setup, error));
  if (m->file->script) BL_TRY(bl_script_name_outputs(m, setup, error));
  BL_TRY(bl_bind_outputs(m, setup, error));
  return bl_plan_calls(m, setup, error);
}

static bl_status prepare(void *self, bl_setup *setup, bl_error *error) {
  bl_inference *m = self;
  bl_setup_at(setup, bl_setup_param(setup, "model"));
  bl_plan_views(m, setup);
  BL_TRY_IN(bl_loaded_start(m->loaded, setup, error), error, "%s", m->model);
  return BL_OK;
}

static void state_release(const void *self, void *state) {
  (void)self;
  bl_caller_release(&((bl_inference_state *)state)->caller);
}

static const bl_module PYTORCH = {
    .name = "pytorch",
    .description = "Runs a PyTorch model on each event",
    .params = PARAMS,
    .size = sizeof(bl_inference),
    .state_size = sizeof(bl_inference_state),
    .devices = "*",
    .setup = set_up,
    .prepare = prepare,
    .state_release = state_release,
    .batch = bl_inference_batch,
    .resume = bl_inference_resume,
};

BL_PLUGIN({BL_MODULE, &PYTORCH}, {BL_SERVICE, &bl_pytorch_networks}, {BL_FORMAT, &bl_pt2_format},
          {BL_FORMAT, &bl_pt_format});
