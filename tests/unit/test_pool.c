#include <stdlib.h>

#include "check.h"
#include "data/pool.h"

static bl_error error;
static int n_allocs, n_frees;

static bl_status alloc(const bl_device *device, bl_memory memory, size_t bytes, void **data,
                       bl_error *failure) {
  (void)device, (void)memory;
  if (bytes > 1U << 30) return BL_FAIL(failure, BL_ERR_DEVICE, "too much");
  n_allocs++;
  *data = malloc(bytes);
  return BL_OK;
}

static bl_status release(const bl_device *device, bl_memory memory, void *data, bl_error *failure) {
  (void)device, (void)memory, (void)failure;
  n_frees++;
  free(data);
  return BL_OK;
}

static const bl_backend BACKEND = {.alloc = alloc, .free = release};
static const bl_device DEVICE = {.backend = &BACKEND};

static void run_batch(bl_pool *pool, size_t bytes) {
  bl_buffer *a = NULL;
  bl_buffer *b = NULL;
  assert_int_equal(bl_pool_take(pool, bytes, &a, &error), BL_OK);
  assert_int_equal(bl_pool_take(pool, bytes, &b, &error), BL_OK);
  assert_ptr_not_equal(a->data, b->data);
  assert_true((size_t)1 << a->size_class >= bytes);
  bl_pool_give(pool, a);
  bl_pool_give(pool, b);
  assert_int_equal(bl_pool_trim(pool, &error), BL_OK);
}

static void a_warm_pool_allocates_nothing(void **state) {
  (void)state;
  bl_pool pool = {.device = &DEVICE};
  n_allocs = n_frees = 0;
  for (size_t i = 0; i < 1000; i++) run_batch(&pool, 4000 + i * 37 % 200);
  assert_int_equal(n_allocs, 4); /* two buffers, on either side of 4096 */
  assert_int_equal(bl_pool_release(&pool, &error), BL_OK);
  assert_int_equal(n_frees, 4);
}

static void a_huge_batch_does_not_keep_its_memory(void **state) {
  (void)state;
  bl_pool pool = {.device = &DEVICE};
  bl_buffer *buffer = NULL;
  run_batch(&pool, 100 << 20);
  assert_true(pool.held >= 200 << 20);
  run_batch(&pool, 1000);
  assert_true(pool.held < 1 << 20);
  assert_int_equal(bl_pool_take(&pool, (size_t)1 << 40, &buffer, &error), BL_ERR_DEVICE);
  assert_int_equal(bl_pool_take(&pool, SIZE_MAX, &buffer, &error), BL_ERR_DEVICE);
  assert_int_equal(bl_pool_release(&pool, &error), BL_OK);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_warm_pool_allocates_nothing),
                                     cmocka_unit_test(a_huge_batch_does_not_keep_its_memory)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
