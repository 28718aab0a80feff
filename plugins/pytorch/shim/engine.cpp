// The `aot` engine, a thin layer over libtorch's runner for AOTInductor code, and the plugin.
#include "engine.h"

#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/version.h>

#include "handler.h"
#include "libtorch.h"
#include "script.hpp"

namespace {

struct Model {
  at::Device device;
  std::unique_ptr<torch::inductor::AOTIModelContainerRunner> runner;
};

bl_status load(const bl_engine_spec *spec, void **model, bl_error *error) {
  return guarded(error, [&] {
    at::Device device = device_of(*spec->device);
    auto create =
        torch::inductor::getAOTIModelRunnerRegistry().at(device.is_cpu() ? "cpu" : "cuda");
    *model = new Model{device, create(spec->library, static_cast<size_t>(spec->runners),
                                      device.str(), spec->folder, false)};
  });
}

void unload(void *model) {
  delete static_cast<Model *>(model);
}

bool keeps_weights_in(void *model, const void *start, const void *end) {
  bool inside = false;
  bl_error ignored;
  bl_status status = guarded(&ignored, [&] {
    for (const auto &[name, weight] :
         static_cast<Model *>(model)->runner->extract_constants_map(false)) {
      inside |= weight.data_ptr() >= start && weight.data_ptr() < end;
    }
  });
  return inside || status != BL_OK;
}

bl_status run(void *loaded, void **session, const bl_engine_call *call, bl_error *error) {
  return guarded(error, [&] {
    const Model &model = *static_cast<Model *>(loaded);
    Session &outputs = session_at(session);
    c10::InferenceMode inference;
    StreamGuard guard(model.device, call->stream->handle);
    outputs.clear();
    std::vector<at::Tensor> inputs;
    inputs.reserve(call->n_inputs);
    for (size_t i = 0; i < call->n_inputs; i++) {
      inputs.push_back(tensor_of(call->inputs[i], model.device));
    }
    outputs = model.runner->boxed_run(std::move(inputs), call->stream->handle);
    TORCH_CHECK(outputs.size() == call->n_outputs, "its code has ", outputs.size(),
                " outputs, not ", call->n_outputs);
    for (size_t i = 0; i < outputs.size(); i++)
      call->outputs[i] = view_of(outputs[i], model.device);
  });
}

void session_free(void *session) {
  delete static_cast<Session *>(session);
}

const char *cpu_unusable() {
  return nullptr;
}

const char *cuda_unusable() {
  bool present = torch::inductor::getAOTIModelRunnerRegistry().contains("cuda");
  return present ? nullptr : "this libtorch was built without CUDA";
}

constexpr const char *VERSION =
    C10_STRINGIZE(TORCH_VERSION_MAJOR) "." C10_STRINGIZE(TORCH_VERSION_MINOR);

const bl_engine CPU = {"aot.cpu",        "cpu", VERSION,      1,      cpu_unusable, load, unload,
                       keeps_weights_in, run,   session_free, nullptr};
// The code clones an input that is not aligned to 16 bytes, with all the gaps between its columns.
const bl_engine CUDA = {"aot.cuda", "cuda",           VERSION, 16,           cuda_unusable, load,
                        unload,     keeps_weights_in, run,     session_free, nullptr};
const bl_engine SCRIPT_CPU = {"torchscript.cpu", "cpu",        VERSION,         1,
                              cpu_unusable,      script::load, script::unload,  nullptr,
                              script::run,       session_free, script::describe};
const bl_engine SCRIPT_CUDA = {"torchscript.cuda", "cuda",       VERSION,         1,
                               cuda_unusable,      script::load, script::unload,  nullptr,
                               script::run,        session_free, script::describe};

} // namespace

// The loader may well find every symbol in a libtorch whose classes have changed.
const char *bl_plugin_flaw() {
  constexpr int MINOR_SHIFT = 48;
  bool same = aoti_torch_abi_version() >> MINOR_SHIFT == TORCH_ABI_VERSION >> MINOR_SHIFT;
  return same ? nullptr : "it has been loaded with another version of libtorch";
}

BL_PLUGIN({BL_ENGINE, &CPU}, {BL_ENGINE, &CUDA}, {BL_ENGINE, &SCRIPT_CPU},
          {BL_ENGINE, &SCRIPT_CUDA}, {BL_HANDLER, &bl_aten_handler});
