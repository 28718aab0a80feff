/* The CPU's conversions and integers, and the element functions that a GPU's kernels are made of.
 */
#include <math.h>
#include <stdlib.h>

#include "beamlet/element.h"
#include "beamlet/runtime.h"
#include "check.h"
#include "elements.h"
#include "variants.h"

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

enum { N = 301 };

/* y = op(a, b) on a graph of uint64, which torch.export cannot save. b is a tensor or a number. */
static void run_unsigned(bl_arena *arena, const char *op, bl_tensor y, uint64_t *a, uint64_t *b,
                         bool number) {
  const bl_size *rows = bl_size_leaf(arena, BL_SIZE_SYMBOL, 0);
  bl_value values[] = {{"a", .dtype = BL_U64, .rank = 1, .shape = {rows}},
                       {"b", .dtype = BL_U64, .rank = 1, .shape = {rows}},
                       {"y", .dtype = y.dtype, .rank = 1, .shape = {rows}}};
  bl_item items[] = {{.kind = BL_ITEM_VALUE},
                     {number ? BL_ITEM_INT : BL_ITEM_VALUE, .integer = number ? (int64_t)*b : 1}};
  bl_argument arguments[] = {{"self", items, 1}, {"other", items + 1, 1}};
  bl_operation operation = {op, "Tensor", arguments, 2, (int[]){2}, 1, false};
  bl_graph graph = {values, 3, &operation, 1, (int[]){0, 1}, 2, (int[]){2}, 1, 1};
  bl_device device = {.backend = &(bl_backend){.kernels = bl_cpu_choose_kernels}};
  bl_tensor inputs[] = {{a, BL_U64, 1, {N}, {1}}, {b, BL_U64, 1, {N}, {1}}};
  bl_program_call call = {.inputs = inputs, .symbols = (int64_t[]){N}, .outputs = &y};
  bl_program *program = NULL;
  bl_error error;
  assert_int_equal(
      bl_program_new(&(bl_program_spec){.graph = &graph, .device = &device}, &program, &error),
      BL_OK);
  assert_int_equal(bl_program_load(program, NULL, NULL, &error), BL_OK);
  bl_runner *runner = bl_runner_new(program);
  assert_int_equal(bl_runner_run(runner, &call, &error), BL_OK);
  bl_runner_free(runner);
  bl_program_free(program);
}

static void uint64_is_unsigned(void **state) {
  static const uint64_t NUMBERS[] = {0, 1, 2, 7, 10, 63, 1ULL << 40, 0x7fffffffffffffe7};
  uint64_t a[N], b[N], whole[N];
  double real[N];
  bool truth[N];
  for (size_t n = 0; n < BL_COUNT(NUMBERS); n++) {
    for (int i = 0; i < N; i++) {
      a[i] = 0x9e3779b97f4a7c15 * (uint64_t)i >> draw(2) * draw(64);
      b[i] = n ? NUMBERS[n] : (i % 9 ? ~a[i] >> draw(2) * draw(64) : a[i]) | 1;
    }
#define CHECK(op, y, dtype, expected)                                        \
  run_unsigned(*state, op, (bl_tensor){y, dtype, 1, {N}, {1}}, a, b, n > 0); \
  for (int i = 0; i < N; i++) assert_true((y)[i] == (expected))
    CHECK("remainder", whole, BL_U64, a[i] % b[i]);
    CHECK("floor_divide", whole, BL_U64, a[i] / b[i]);
    CHECK("bitwise_right_shift", whole, BL_U64, b[i] < 64 ? a[i] >> b[i] : 0);
    CHECK("bitwise_xor", whole, BL_U64, a[i] ^ b[i]);
    CHECK("maximum", whole, BL_U64, a[i] > b[i] ? a[i] : b[i]);
    CHECK("lt", truth, BL_BOOL, a[i] < b[i]);
    CHECK("ge", truth, BL_BOOL, a[i] >= b[i]);
    CHECK("div", real, BL_F64, (double)a[i] / (double)b[i]);
#undef CHECK
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {ARENA_TEST(uint64_is_unsigned),
                                     ARENA_TEST(any_layout_and_dtype_converts),
                                     cmocka_unit_test(rounding_is_to_nearest_even),
                                     cmocka_unit_test(nonfinite_values_are_counted)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
