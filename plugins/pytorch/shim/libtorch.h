// Tensors across the C boundary, and calls of libtorch that throw nothing and start no threads.
#ifndef BEAMLET_SHIM_LIBTORCH_H
#define BEAMLET_SHIM_LIBTORCH_H

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>

#include <algorithm>
#include <array>

#include "allocator.h"
#include "beamlet/backend.h"
#include "stderr_capture.h"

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

// Whatever libtorch was built with is among this library's dependencies, so no header is needed.
template <typename Function>
Function *lookup(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

// The job's threads are all that it has. A package may have a thread count compiled in, which only
// the limit on active levels overrides.
inline void confine_thread() {
  thread_local bool confined = false;
  if (confined) return;
  [[maybe_unused]] static bool configured = [] {
    use_malloc_for_tensors();
    at::set_num_threads(1);
    at::globalContext().setAllowTF32CuDNN(false);
    at::globalContext().setAllowTF32CuBLAS(false);
    return true;
  }();
  at::init_num_threads();
  if (auto *limit = lookup<void(int)>("omp_set_max_active_levels")) limit(0);
  confined = true;
}

inline at::Tensor tensor_of(const bl_tensor &view, const at::Device &device) {
  auto rank = static_cast<size_t>(view.rank);
  return at::for_blob(view.data, {view.shape, rank})
      .strides(at::IntArrayRef(view.strides, rank))
      .options(at::TensorOptions(SCALAR_TYPES[view.dtype]).device(device))
      .target_device(device)
      .make_tensor();
}

inline bl_tensor view_of(const at::Tensor &tensor, const at::Device &device) {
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

// Loading copies and folds weights on the default stream, for which the job's streams do not wait.
inline void await_weights(const at::Device &device) {
  if (device.is_cuda()) at::accelerator::synchronizeDevice(device.index());
}

// An engine's session keeps the outputs of its last call.
using Session = std::vector<at::Tensor>;

inline Session &session_at(void **session) {
  if (!*session) *session = new Session;
  return *static_cast<Session *>(*session);
}

// A libtorch for ROCm calls its devices "cuda" too.
inline bool libtorch_has(std::string_view backend) {
  bool gpus = torch::inductor::getAOTIModelRunnerRegistry().contains("cuda");
  return gpus && backend == (at::Context::hasROCM() ? "hip" : "cuda");
}

inline at::Device device_of(const bl_device &device) {
  return device.backend->host ? at::Device(at::kCPU)
                              : at::Device(at::kCUDA, static_cast<at::DeviceIndex>(device.index));
}

// The line that gives the cause: the last of the TorchScript interpreter's traceback, or the first.
inline std::string cause_in(const std::string &text) {
  size_t start = text.find_first_not_of('\n');
  if (text.starts_with("The following operation failed")) {
    start = text.find('\n', text.find("Error: ", text.rfind("<--- HERE")));
    start = text.rfind('\n', start - 1) + 1;
  }
  return start == text.npos ? text : text.substr(start, text.find('\n', start) - start);
}

template <typename Work>
bl_status guarded(bl_error *error, Work work) noexcept {
  StderrCapture capture;
  try {
    confine_thread();
    work();
    return BL_OK;
  } catch (const std::exception &thrown) {
    bool printed = !capture.text.empty() && capture.text.find("Warning: ") == capture.text.npos;
    std::string text = printed ? capture.text : thrown.what();
    std::string all = capture.text + thrown.what();
    auto says = [&](const char *words) { return all.find(words) != all.npos; };
    if (says("CUDA out of") || says("HIP out of") || says("BLAS_STATUS_ALLOC_FAILED"))
      return BL_FAIL(error, BL_ERR_DEVICE, BL_OUT_OF_MEMORY " in libtorch: %s",
                     cause_in(text).c_str());
    bool device = says("CUDA error") || says("HIP error");
    return BL_FAIL(error, device ? BL_ERR_DEVICE : BL_ERR_MODULE, "%s", cause_in(text).c_str());
  } catch (...) {
    return BL_FAIL(error, BL_ERR_MODULE, "libtorch has failed");
  }
}

#endif
