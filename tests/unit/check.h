/* cmocka, with what it needs before it. */
#ifndef BEAMLET_TESTS_CHECK_H
#define BEAMLET_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "beamlet/arena.h"

#define assert_contains(text, part) \
  if (!strstr(text, part)) fail_msg("'%s' is not in '%s'", part, text)

/* Gives a test an arena as its state. */
static inline int arena_up(void **state) {
  *state = bl_arena_new();
  return 0;
}

static inline int arena_down(void **state) {
  bl_arena_free(*state);
  return 0;
}

#define ARENA_TEST(test) cmocka_unit_test_setup_teardown(test, arena_up, arena_down)

#endif
