// The `aot` engine, a thin layer over libtorch's runner for AOTInductor code, and the plugin.
#include "engine.h"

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
    auto runner = create(spec->library, static_cast<size_t>(spec->runners), device.str(),
                         spec->folder, false);
    await_weights(device);
    *model = new Model{device, std::move(runner)};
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
  return libtorch_has("cuda") ? nullptr : "this libtorch was built without CUDA";
}

const char *hip_unusable() {
  return libtorch_has("hip") ? nullptr : "this libtorch was built without ROCm";
}

void drop_caches(void *) {
  bl_error ignored;
  guarded(&ignored, [] { at::accelerator::emptyCache(); });
}

constexpr const char *VERSION =
    C10_STRINGIZE(TORCH_VERSION_MAJOR) "." C10_STRINGIZE(TORCH_VERSION_MINOR);

// Code for a GPU clones an input that is not aligned to 16 bytes, with all the gaps between its
// columns.
constexpr bl_engine aot(const char *name, bool gpu, const char *(*unusable)()) {
  return {
      name,   gpu ? "cuda" : "cpu", VERSION, gpu ? 16U : 1U, unusable, load,
      unload, keeps_weights_in,     run,     session_free,   nullptr,  gpu ? drop_caches : nullptr};
}

constexpr bl_engine torchscript(const char *name, bool gpu, const char *(*unusable)()) {
  return {name,        gpu ? "cuda" : "cpu", VERSION,          1,
          unusable,    script::load,         script::unload,   nullptr,
          script::run, session_free,         script::describe, gpu ? drop_caches : nullptr};
}

constexpr bl_engine CPU = aot("aot.cpu", false, cpu_unusable);
constexpr bl_engine CUDA = aot("aot.cuda", true, cuda_unusable);
constexpr bl_engine HIP = aot("aot.hip", true, hip_unusable);
constexpr bl_engine SCRIPT_CPU = torchscript("torchscript.cpu", false, cpu_unusable);
constexpr bl_engine SCRIPT_CUDA = torchscript("torchscript.cuda", true, cuda_unusable);
constexpr bl_engine SCRIPT_HIP = torchscript("torchscript.hip", true, hip_unusable);

} // namespace

// The loader may well find every symbol in a libtorch whose classes have changed.
const char *bl_plugin_flaw() {
  constexpr int MINOR_SHIFT = 48;
  bool same = aoti_torch_abi_version() >> MINOR_SHIFT == TORCH_ABI_VERSION >> MINOR_SHIFT;
  return same ? nullptr : "it has been loaded with another version of libtorch";
}

BL_PLUGIN({BL_ENGINE, &CPU}, {BL_ENGINE, &CUDA}, {BL_ENGINE, &HIP}, {BL_ENGINE, &SCRIPT_CPU},
          {BL_ENGINE, &SCRIPT_CUDA}, {BL_ENGINE, &SCRIPT_HIP}, {BL_HANDLER, &bl_aten_handler});
