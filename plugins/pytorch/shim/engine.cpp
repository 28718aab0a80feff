// The `aot` engine: a thin layer over libtorch's runner for AOTInductor code.
#include "engine.h"

#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>
#include <torch/version.h>

#include "handler.h"
#include "libtorch.h"

namespace {

struct Model {
  at::Device device;
  std::unique_ptr<torch::inductor::AOTIModelContainerRunner> runner;
};

struct Session {
  std::vector<at::Tensor> outputs;
};

// The stream that a model is given covers its own kernels. ATen's follow this guard.
class StreamGuard {
 public:
  StreamGuard(const at::Device &device, void *stream) {
    static auto *create =
        lookup<int32_t(void *, int32_t, void **)>("aoti_torch_create_cuda_stream_guard");
    if (!device.is_cuda()) return;
    TORCH_CHECK(create && create(stream, device.index(), &guard_) == 0,
                "cannot use the CUDA stream");
  }
  ~StreamGuard() {
    static auto *destroy = lookup<int32_t(void *)>("aoti_torch_delete_cuda_stream_guard");
    if (guard_) destroy(guard_);
  }
  StreamGuard(const StreamGuard &) = delete;
  StreamGuard &operator=(const StreamGuard &) = delete;

 private:
  void *guard_ = nullptr;
};

bl_status load(const bl_engine_spec *spec, void **model, bl_error *error) {
  return guarded(error, [&] {
    bool host = spec->device->backend->host;
    at::Device device =
        host ? at::Device(at::kCPU)
             : at::Device(at::kCUDA, static_cast<at::DeviceIndex>(spec->device->index));
    auto create = torch::inductor::getAOTIModelRunnerRegistry().at(host ? "cpu" : "cuda");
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
    if (!*session) *session = new Session;
    std::vector<at::Tensor> &outputs = static_cast<Session *>(*session)->outputs;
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

const bl_engine CPU = {"aot.cpu", "cpu",  VERSION,          1,   cpu_unusable,
                       load,      unload, keeps_weights_in, run, session_free};
// The code clones an input that is not aligned to 16 bytes, with all the gaps between its columns.
const bl_engine CUDA = {"aot.cuda", "cuda", VERSION,          16,  cuda_unusable,
                        load,       unload, keeps_weights_in, run, session_free};

} // namespace

BL_PLUGIN({BL_ENGINE, &CPU}, {BL_ENGINE, &CUDA}, {BL_HANDLER, &bl_aten_handler});
