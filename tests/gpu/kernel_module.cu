// A module with a CUDA kernel of its own, which also watches for device-wide synchronisation.
//
// Over a stretch of batches it keeps a kernel spinning on a stream of its own, which only a later
// batch releases. A device-wide wait in between cannot end until that kernel gives up, and says so.
#include <cuda_runtime_api.h>

#include "beamlet/module.h"

namespace {

// Before these, buffers are allocated and kernels loaded, which may synchronise.
constexpr int FIRST_WATCHED = 12;
constexpr int LAST_WATCHED = 24;
constexpr long long PATIENCE = 10'000'000'000; // clock cycles

struct Watch {
  volatile int released, gave_up;
  int batches;
  cudaStream_t stream;
};

struct Doubler {
  bl_column from, to;
  Watch *watch;
};

__global__ void twice(const float *from, float *to, int64_t n) {
  int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) to[i] = 2 * from[i];
}

__global__ void spin(Watch *watch, long long cycles) {
  long long start = clock64();
  while (!watch->released && clock64() - start < cycles) continue;
  watch->gave_up = !watch->released;
}

bl_status checked(cudaError_t result, bl_error *error) {
  return result == cudaSuccess ? BL_OK
                               : BL_FAIL(error, BL_ERR_DEVICE, "%s", cudaGetErrorString(result));
}

bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  auto *d = static_cast<Doubler *>(self);
  bl_type number = {BL_F32, 0, {}};
  BL_TRY(bl_setup_input(setup, "Jet.pt", BL_F32, false, &d->from, error));
  BL_TRY(bl_setup_output(setup, "Jet.twice", &number, false, &d->to, error));
  BL_TRY(checked(cudaSetDevice(bl_setup_device(setup)->index), error));
  BL_TRY(checked(cudaHostAlloc(&d->watch, sizeof(Watch), cudaHostAllocMapped), error));
  d->watch->released = 0;
  d->watch->batches = 0;
  BL_TRY(checked(cudaStreamCreateWithFlags(&d->watch->stream, cudaStreamNonBlocking), error));
  spin<<<1, 1, 0, d->watch->stream>>>(d->watch, 0); // loads it
  return checked(cudaStreamSynchronize(d->watch->stream), error);
}

// For one thread only.
bl_status watch_for_waits(Watch *watch, bl_error *error) {
  if (++watch->batches == FIRST_WATCHED) spin<<<1, 1, 0, watch->stream>>>(watch, PATIENCE);
  if (watch->batches != LAST_WATCHED) return BL_OK;
  watch->released = 1;
  BL_TRY(checked(cudaStreamSynchronize(watch->stream), error));
  return watch->gave_up ? BL_FAIL(error, BL_ERR_MODULE, "the whole device was synchronised")
                        : BL_OK;
}

bl_status run(const void *self, void *, bl_batch *batch, bl_error *error) {
  const auto *d = static_cast<const Doubler *>(self);
  auto stream = static_cast<cudaStream_t>(bl_batch_stream(batch)->handle);
  unsigned flags = 0;
  BL_TRY(checked(cudaStreamGetFlags(stream, &flags), error));
  if (!stream || flags != cudaStreamNonBlocking) {
    return BL_FAIL(error, BL_ERR_MODULE, "the batch's stream waits for the default one");
  }
  bl_tensor from = bl_batch_tensor(batch, d->from);
  bl_tensor to = bl_batch_tensor(batch, d->to);
  twice<<<static_cast<unsigned>(from.shape[0] / 256 + 1), 256, 0, stream>>>(
      static_cast<const float *>(from.data), static_cast<float *>(to.data), from.shape[0]);
  BL_TRY(watch_for_waits(d->watch, error));
  return checked(cudaGetLastError(), error);
}

void release(void *self) {
  Watch *watch = static_cast<Doubler *>(self)->watch;
  if (!watch) return;
  watch->released = 1;
  cudaStreamSynchronize(watch->stream);
  cudaStreamDestroy(watch->stream);
  cudaFreeHost(watch);
}

const bl_module DOUBLER = {"doubler", "Doubles Jet.pt on a GPU",
                           nullptr,   sizeof(Doubler),
                           0,         false,
                           "cuda",    set_up,
                           nullptr,   release,
                           nullptr,   nullptr,
                           run,       nullptr};

} // namespace

BL_PLUGIN({BL_MODULE, &DOUBLER});
