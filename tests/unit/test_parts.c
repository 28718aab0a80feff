/* The way from the core's kernels to their code in the CUDA backend, which needs no GPU to test. */
#include <dlfcn.h>

#include "check.h"
#include "modules/groups.h"

static void a_launch_reaches_the_runtime(void **state) {
  (void)state;
  void *library = dlopen(CUDA_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  assert_non_null(library);
  const bl_plugin *plugin = dlsym(library, "bl_plugin_entry");
  bl_device absent = {.backend = plugin->offers[0].item, .index = 9999};
  bl_batch batch = {.side = BL_DEVICE, .streams[BL_DEVICE].device = &absent};
  bl_error error;
  /* A kernel that is not found, or has other arguments there, gives BL_ERR_MODULE. */
  assert_int_equal(bl_fill(&batch, NULL, 1, 0, &error), BL_ERR_DEVICE);
  assert_contains(error.message, "kernel fill_numbers: ");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_launch_reaches_the_runtime)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
