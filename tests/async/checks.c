/* The test device's settings, injected failures, and count of what is left. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

static atomic_long calls, fail_at, held;

void async_require(bool condition, const char *mistake) {
  if (condition) return;
  fprintf(stderr, "the test device was given %s\n", mistake);
  abort();
}

long async_setting(const char *variable, long fallback) {
  const char *text = getenv(variable);
  return text ? strtol(text, NULL, 10) : fallback;
}

void async_begin_job(void) {
  calls = 0;
  fail_at = async_setting("BEAMLET_TEST_FAIL_AT", 0);
}

bl_status async_may_fail(const char *call, bl_error *error) {
  if (!fail_at || ++calls != fail_at) return BL_OK;
  return BL_FAIL(error, BL_ERR_DEVICE, "%s: injected failure", call);
}

bool async_has_failed(void) {
  return calls >= fail_at;
}

void async_hold(int change) {
  held += change;
}

long async_held(void) {
  return held;
}

void async_range(const char *name) {
  static _Thread_local bool open;
  async_require(open == !name, "ranges that do not pair up");
  open = name;
  held += name ? 1 : -1;
}

__attribute__((destructor)) static void check_at_exit(void) {
  async_require(held == 0, "buffers, streams, events or ranges that were never ended");
}
