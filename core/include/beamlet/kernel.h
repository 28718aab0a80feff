/* Kernels: loops that are written once, and run on the CPU, with CUDA and with HIP.
 *
 *   BL_KERNEL(scale, i, (const float *, from), (float *, to), (float, factor)) {
 *     to[i] = factor * from[i];
 *   }
 *
 * defines a function that enqueues the body on a stream, for each i from 0 to n - 1 in any order:
 *
 *   static bl_status scale(const bl_stream *stream, int64_t n,
 *                          const float *from, float *to, float factor, bl_error *error);
 *
 * It takes 1 to 12 arguments, which are copied: numbers, structs of numbers, and pointers to the
 * device's memory. Its name must be unique within the plugin.
 *
 * For a GPU the file is compiled again, as C++, with BL_GPU_COMPILER defined. So a body, and the
 * BL_INLINE functions that it calls, must be valid in both languages, and the rest of the file goes
 * within `#ifndef BL_GPU_COMPILER`. */
#ifndef BEAMLET_KERNEL_H
#define BEAMLET_KERNEL_H

#include <math.h>

#include "beamlet/module.h"
#include "beamlet/portable.h"

/* For a module's `devices`: those that beamlet_plugin, in CMake, has compiled kernels for, and the
 * simulated device, which runs the host's. */
#if defined(BL_KERNELS_FOR_CUDA) && defined(BL_KERNELS_FOR_HIP)
#define BL_KERNEL_DEVICES "cuda hip test"
#elif defined(BL_KERNELS_FOR_CUDA)
#define BL_KERNEL_DEVICES "cuda test"
#elif defined(BL_KERNELS_FOR_HIP)
#define BL_KERNEL_DEVICES "hip test"
#else
#define BL_KERNEL_DEVICES "test"
#endif

/* ---- The rest is what BL_KERNEL expands to ---- */

/* What the file PLUGIN.BACKEND.kernels, beside PLUGIN.so, exports as bl_kernel_NAME. */
typedef struct bl_gpu_kernel {
  uint32_t version;
  const char *signature;
  /* Returns NULL, or why it failed. */
  const char *(*launch)(const bl_stream *stream, int64_t n, const void *arguments);
} bl_gpu_kernel;

struct bl_module_kernel {
  const char *name;
  const char *signature;
  void (*on_host)(int64_t n, const void *arguments);
  size_t size;          /* of the arguments */
  const long *pointers; /* for each argument, its offset if it is a pointer, or -1 */
  size_t n_arguments;
  const bl_backend *backend; /* that `on_gpu` has been loaded for */
  const bl_gpu_kernel *on_gpu;
};

BL_API BL_MUST_USE bl_status bl_kernel_launch(bl_module_kernel *kernel, const bl_stream *stream,
                                              int64_t n, const void *arguments, bl_error *error);

/* Applies f(type, name) to each pair. */
#define BL_EACH_1(f, a) f a
#define BL_EACH_2(f, a, ...) f a BL_EACH_1(f, __VA_ARGS__)
#define BL_EACH_3(f, a, ...) f a BL_EACH_2(f, __VA_ARGS__)
#define BL_EACH_4(f, a, ...) f a BL_EACH_3(f, __VA_ARGS__)
#define BL_EACH_5(f, a, ...) f a BL_EACH_4(f, __VA_ARGS__)
#define BL_EACH_6(f, a, ...) f a BL_EACH_5(f, __VA_ARGS__)
#define BL_EACH_7(f, a, ...) f a BL_EACH_6(f, __VA_ARGS__)
#define BL_EACH_8(f, a, ...) f a BL_EACH_7(f, __VA_ARGS__)
#define BL_EACH_9(f, a, ...) f a BL_EACH_8(f, __VA_ARGS__)
#define BL_EACH_10(f, a, ...) f a BL_EACH_9(f, __VA_ARGS__)
#define BL_EACH_11(f, a, ...) f a BL_EACH_10(f, __VA_ARGS__)
#define BL_EACH_12(f, a, ...) f a BL_EACH_11(f, __VA_ARGS__)
#define BL_EACH_OF(a, b, c, d, e, f, g, h, i, j, k, l, n, ...) BL_EACH_##n
#define BL_EACH(f, ...) \
  BL_EACH_OF(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define BL_AS_MEMBER(type, name) type name;
#define BL_AS_PARAMETER(type, name) , type name
#define BL_AS_ARGUMENT(type, name) , bl_a.name
#define BL_AS_VALUE(type, name) name,
#define BL_AS_OFFSET(type, name)                                      \
  __builtin_classify_type(name) == __builtin_classify_type((void *)0) \
      ? (long)offsetof(__typeof__(bl_a), name)                        \
      : -1,

#define BL_KERNEL_BODY(name, i, ...) \
  BL_INLINE void name##_body(int64_t i BL_EACH(BL_AS_PARAMETER, __VA_ARGS__))

#define BL_KERNEL(name, i, ...)                       \
  typedef struct {                                    \
    BL_EACH(BL_AS_MEMBER, __VA_ARGS__)                \
  } name##_arguments;                                 \
  BL_KERNEL_BODY(name, i, __VA_ARGS__);               \
  BL_KERNEL_LAUNCHER(name, #__VA_ARGS__, __VA_ARGS__) \
  BL_KERNEL_BODY(name, i, __VA_ARGS__)

#ifdef BL_GPU_COMPILER
#define BL_KERNEL_LAUNCHER(name, text, ...)                                                      \
  static __global__ void name##_on_gpu(int64_t n, name##_arguments bl_a) {                       \
    BL_GPU_LOOP(i, n) name##_body(i BL_EACH(BL_AS_ARGUMENT, __VA_ARGS__));                       \
  }                                                                                              \
  static const char *name##_launch(const bl_stream *stream, int64_t n, const void *arguments) {  \
    void *both[] = {&n, const_cast<void *>(arguments)};                                          \
    cudaError_t result = cudaSetDevice(stream->device->index);                                   \
    if (result == cudaSuccess) {                                                                 \
      result = bl_gpu_launch(name##_on_gpu, static_cast<cudaStream_t>(stream->handle), n, both); \
    }                                                                                            \
    return result == cudaSuccess ? nullptr : cudaGetErrorString(result);                         \
  }                                                                                              \
  BL_API bl_gpu_kernel bl_kernel_##name;                                                         \
  bl_gpu_kernel bl_kernel_##name = {BL_INTERFACE_VERSION, text, name##_launch};
#else
#define BL_KERNEL_LAUNCHER(name, text, ...)                                                        \
  static void name##_on_host(int64_t n, const void *arguments) {                                   \
    name##_arguments bl_a = *(const name##_arguments *)arguments;                                  \
    for (int64_t i = 0; i < n; i++) name##_body(i BL_EACH(BL_AS_ARGUMENT, __VA_ARGS__));           \
  }                                                                                                \
  static BL_MUST_USE bl_status name(const bl_stream *bl_on,                                        \
                                    int64_t bl_n BL_EACH(BL_AS_PARAMETER, __VA_ARGS__),            \
                                    bl_error *bl_why) {                                            \
    name##_arguments bl_a = {BL_EACH(BL_AS_VALUE, __VA_ARGS__)};                                   \
    static const long bl_pointers[] = {BL_EACH(BL_AS_OFFSET, __VA_ARGS__)};                        \
    static bl_module_kernel bl_own = {                                                             \
        #name, text, name##_on_host, sizeof bl_a, bl_pointers, BL_COUNT(bl_pointers), NULL, NULL}; \
    return bl_kernel_launch(&bl_own, bl_on, bl_n, &bl_a, bl_why);                                  \
  }
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
