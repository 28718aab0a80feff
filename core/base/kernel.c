/* Launching a plugin's kernels. Its code for each kind of GPU is in a file of its own, so that the
 * plugin loads on a machine without that GPU's libraries. The core's own kernels are in the
 * backend. */
#include "beamlet/kernel.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bl_status load(bl_module_kernel *kernel, const bl_backend *backend, bl_error *error) {
  Dl_info plugin = {.dli_fname = ""};
  Dl_info core = {0};
  char path[PATH_MAX];
  char symbol[256];
  dladdr(kernel, &plugin);
  dladdr(&lock, &core);
  if (plugin.dli_fbase == core.dli_fbase) {
    Dl_info home = {.dli_fname = ""};
    dladdr(backend, &home);
    snprintf(path, sizeof path, "%s", home.dli_fname);
  } else {
    const char *dot = strrchr(plugin.dli_fname, '.');
    snprintf(path, sizeof path, "%.*s.%s.kernels", dot ? (int)(dot - plugin.dli_fname) : 0,
             plugin.dli_fname, backend->name);
  }
  snprintf(symbol, sizeof symbol, "bl_kernel_%s", kernel->name);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return BL_FAIL(error, BL_ERR_MODULE, "%s", dlerror());
  const bl_gpu_kernel *found = dlsym(library, symbol);
  if (!found || found->version != BL_INTERFACE_VERSION ||
      strcmp(found->signature, kernel->signature) != 0) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s is from another build than %s; rebuild the plugin",
                   path, plugin.dli_fname);
  }
  kernel->backend = backend;
  kernel->on_gpu = found;
  return BL_OK;
}

static bl_status launch_on_gpu(bl_module_kernel *kernel, const bl_stream *stream, int64_t n,
                               const void *arguments, bl_error *error) {
  const bl_backend *backend = stream->device->backend;
  pthread_mutex_lock(&lock);
  bl_status status = kernel->backend == backend ? BL_OK : load(kernel, backend, error);
  const bl_gpu_kernel *on_gpu = kernel->on_gpu;
  pthread_mutex_unlock(&lock);
  BL_TRY(status);
  const char *failure = on_gpu->launch(stream, n, arguments);
  return failure ? BL_FAIL(error, BL_ERR_DEVICE, "%s", failure) : BL_OK;
}

bl_status bl_kernel_launch(bl_module_kernel *kernel, const bl_stream *stream, int64_t n,
                           const void *arguments, bl_error *error) {
  const bl_backend *backend = stream->device->backend;
  if (n <= 0) return BL_OK;
  if (backend->host) {
    kernel->on_host(n, arguments);
    return BL_OK;
  }
  BL_TRY_IN(backend->launch ? backend->launch(kernel, stream, n, arguments, error)
                            : launch_on_gpu(kernel, stream, n, arguments, error),
            error, "kernel %s", kernel->name);
  return BL_OK;
}
