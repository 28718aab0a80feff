// The `aot` engine: a thin layer over libtorch's runner for AOTInductor code.
#include "engine.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>
#include <torch/version.h>

#include <algorithm>
#include <array>

#include "stderr_capture.h"

namespace {

// By bl_dtype.
constexpr std::array<at::ScalarType, BL_DTYPE_COUNT> SCALAR_TYPES = {at::ScalarType::Undefined,
                                                                     at::kBool,
                                                                     at::kChar,
                                                                     at::kShort,
                                                                     at::kInt,
                                                                     at::kLong,
                                                                     at::kByte,
                                                                     at::kUInt16,
                                                                     at::kUInt32,
                                                                     at::kUInt64,
                                                                     at::kHalf,
                                                                     at::kBFloat16,
                                                                     at::kFloat,
                                                                     at::kDouble};

struct Model {
  at::Device device;
  std::unique_ptr<torch::inductor::AOTIModelContainerRunner> runner;
};

struct Session {
  std::vector<at::Tensor> outputs;
};

// Whatever libtorch was built with is among this library's dependencies, so no header is needed.
template <typename Function>
Function *lookup(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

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

// The job's threads are all that it has. A package may have a thread count compiled in, which only
// the limit on active levels overrides.
void confine_thread() {
  thread_local bool confined = false;
  if (confined) return;
  at::init_num_threads();
  if (auto *limit = lookup<void(int)>("omp_set_max_active_levels")) limit(0);
  confined = true;
}

void configure_libtorch() {
  at::set_num_threads(1);
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setAllowTF32CuBLAS(false);
}

at::Tensor tensor_of(const bl_tensor &view, const at::Device &device) {
  auto rank = static_cast<size_t>(view.rank);
  return at::for_blob(view.data, {view.shape, rank})
      .strides(at::IntArrayRef(view.strides, rank))
      .options(at::TensorOptions(SCALAR_TYPES[view.dtype]).device(device))
      .target_device(device)
      .make_tensor();
}

bl_tensor view_of(const at::Tensor &tensor, const at::Device &device) {
  TORCH_CHECK(tensor.defined(), "an output is not a tensor");
  const auto *type = std::ranges::find(SCALAR_TYPES, tensor.scalar_type());
  TORCH_CHECK(type != SCALAR_TYPES.end() && tensor.dim() <= BL_MAX_RANK,
              "no column can hold an output of ", tensor.scalar_type(), tensor.sizes());
  TORCH_CHECK(tensor.device() == device, "an output is on ", tensor.device(), ", not ", device);
  bl_tensor view = {tensor.data_ptr(),
                    static_cast<bl_dtype>(type - SCALAR_TYPES.begin()),
                    static_cast<int>(tensor.dim()),
                    {},
                    {}};
  std::ranges::copy(tensor.sizes(), view.shape);
  std::ranges::copy(tensor.strides(), view.strides);
  return view;
}

template <typename Work>
bl_status guarded(bl_error *error, Work work) noexcept {
  StderrCapture capture;
  try {
    confine_thread();
    work();
    return BL_OK;
  } catch (const std::exception &thrown) {
    std::string text = capture.text.empty() ? thrown.what() : capture.text;
    bool device = text.find("CUDA error") != text.npos || text.find("CUDA out of") != text.npos;
    return BL_FAIL(error, device ? BL_ERR_DEVICE : BL_ERR_MODULE, "%s",
                   text.substr(0, text.find('\n')).c_str());
  } catch (...) {
    return BL_FAIL(error, BL_ERR_MODULE, "libtorch has failed");
  }
}

bl_status load(const bl_engine_spec *spec, void **model, bl_error *error) {
  return guarded(error, [&] {
    configure_libtorch();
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

BL_PLUGIN({BL_ENGINE, &CPU}, {BL_ENGINE, &CUDA});
