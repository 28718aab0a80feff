/* The CPU's conversions, and the element functions that a GPU's kernels are made of. */
#include <math.h>
#include <stdlib.h>

#include "beamlet/element.h"
#include "check.h"
#include "elements.h"

static unsigned seed = 1;

static int draw(int below) {
  return rand_r(&seed) % below;
}

/* Strides in a random order of the dimensions, with gaps. */
static bl_tensor scattered(bl_arena *arena, bl_tensor shape, bl_dtype dtype) {
  int64_t stride = 1;
  int start = draw(3);
  shape.dtype = dtype;
  for (int i = 0; i < shape.rank; i++) {
    int d = (start + i) % shape.rank;
    shape.strides[d] = stride;
    stride = stride * shape.shape[d] + draw(2);
  }
  shape.data = bl_arena_alloc(arena, bl_tensor_extent(&shape), 1);
  return shape;
}

static int64_t offset_of(const bl_tensor *t, int64_t n) {
  int64_t offset = 0;
  for (int d = t->rank; d-- > 0; n /= t->shape[d]) offset += n % t->shape[d] * t->strides[d];
  return offset;
}

static void any_layout_and_dtype_converts(void **state) {
  for (int round = 0; round < 2000; round++) {
    bl_tensor shape = {.rank = draw(4),
                       .shape = {draw(round % 10 ? 5 : 600), 1 + draw(4), 1 + draw(3)}};
    bl_dtype from_dtype = (bl_dtype)(1 + draw(BL_DTYPE_COUNT - 1));
    bl_dtype to_dtype = (bl_dtype)(1 + draw(BL_DTYPE_COUNT - 1));
    if (bl_dtype_is_float(from_dtype) && !bl_dtype_is_float(to_dtype)) to_dtype = from_dtype;
    int limit = from_dtype == BL_BOOL || to_dtype == BL_BOOL ? 2 : 100;
    bl_tensor from = scattered(*state, shape, from_dtype);
    bl_tensor by_cpu = scattered(*state, shape, to_dtype);
    bl_tensor by_kernel = scattered(*state, shape, to_dtype);
    int64_t count = bl_tensor_count(&from);
    for (int64_t n = 0; n < count; n++) {
      int64_t value = n * 7 % limit;
      bl_convert_value(from.data, from_dtype, offset_of(&from, n), &value, BL_I64, 0);
    }
    bl_cpu_convert(&by_cpu, &from);
    for (int64_t n = 0; n < count; n++) bl_convert_element(&by_kernel, &from, n);
    for (int64_t n = 0; n < count; n++) {
      assert_int_equal(bl_load_double(by_cpu.data, to_dtype, offset_of(&by_cpu, n)), n * 7 % limit);
      assert_int_equal(bl_load_double(by_kernel.data, to_dtype, offset_of(&by_kernel, n)),
                       n * 7 % limit);
    }
  }
}

static void rounding_is_to_nearest_even(void **state) {
  (void)state;
  int64_t large = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1; /* a tie only after double */
  assert_true(bl_load_float(&large, BL_I64, 0) == 0x1.000002p60F);
  assert_int_equal(bl_bfloat16_bits(0x1.01p0F), 0x3f80);
  assert_int_equal(bl_bfloat16_bits(0x1.03p0F), 0x3f82);
  assert_int_equal(bl_bfloat16_bits(NAN), 0x7fc0);
}

static void nonfinite_values_are_counted(void **state) {
  (void)state;
  double values[] = {0, -INFINITY, 60000, NAN, 1e-30, INFINITY};
  for (bl_dtype dtype = BL_F16; dtype <= BL_F64; dtype++) {
    double converted[BL_COUNT(values)];
    for (int i = 0; i < 6; i++) bl_convert_value(converted, dtype, i, values, BL_F64, i);
    assert_int_equal(bl_cpu_count_nonfinite(&(bl_tensor){converted, dtype, 2, {6, 1}, {1, 6}}), 3);
    assert_int_equal(bl_cpu_count_nonfinite(&(bl_tensor){converted, dtype, 2, {1, 3}, {1, 2}}), 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {ARENA_TEST(any_layout_and_dtype_converts),
                                     cmocka_unit_test(rounding_is_to_nearest_even),
                                     cmocka_unit_test(nonfinite_values_are_counted)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
