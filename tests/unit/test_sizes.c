/* Sizes and guards, as a .pt2 file spells them. The expected values are Python's. */
#include "check.h"
#include "file/readers.h"

#define S "Symbol('s7', positive=True, integer=True)"

static bl_error error;

/* One input, d['pt'], of shape [s7, 4]. */
static bl_model new_model(bl_arena *arena) {
  bl_model model = {.arena = arena, .inputs = BL_NEW(arena, bl_port, 1), .n_inputs = 1};
  bl_value *value = BL_NEW(arena, bl_value, 1);
  *value = (bl_value){.rank = 2, .shape = {bl_parse_size(&model, S), bl_parse_size(&model, "4")}};
  model.inputs[0] = (bl_port){.name = "d.pt", .label = "d.pt", .value = value};
  return model;
}

static void expressions_have_pythons_values(void **state) {
  static const struct {
    const char *text;
    int64_t value; /* where s7 is 11 */
  } CASES[] = {
      {"Add(Mul(Integer(3), " S "), Integer(-1))", 32},
      {"FloorDiv(Mul(Integer(-1), " S "), Integer(4))", -3},
      {"Max(Integer(1), " S ", Integer(5))", 11},
      {"-L['d']['pt'].size()[0] % 4", 1},
      {"2 + 3*L['d']['pt'].size()[1] - 1 - 1", 12},
      {"-2**2", -4},
      {"2**3**2", 512},
      {"not 1 == 2 and 3 >= 4 or 5 > 4", 1},
      {"not (1 == 1 and L['d'].pt.size()[0] > 1)", 0},
      {"0 and L['d']['pt'].size()[0] // 0", 0},
  };
  bl_model model = new_model(*state);
  for (size_t i = 0; i < BL_COUNT(CASES); i++) {
    int64_t value = 0;
    assert_true(bl_size_eval(bl_parse_size(&model, CASES[i].text), (int64_t[]){11}, &value));
    assert_int_equal(value, CASES[i].value);
  }
}

static void what_cannot_be_read_has_no_value(void **state) {
  const char *cases[] = {"",
                         "1 < 2 < 3",
                         "1 / 2",
                         "Symbol('u0', integer=True)",
                         "L['y'].size()[0]",
                         "L['d']['pt'].size()[2]",
                         "(1, 2)",
                         "Add(1",
                         "2**63",
                         "1 // 0",
                         memset(bl_arena_alloc(*state, 100000, 1), '(', 99999)};
  bl_model model = new_model(*state);
  const int64_t symbols[] = {11, -1}; /* u0 depends on data */
  for (size_t i = 0; i < BL_COUNT(cases); i++) {
    assert_false(bl_size_eval(bl_parse_size(&model, cases[i]), symbols, &(int64_t){0}));
  }
}

static bl_status admits(const bl_model *model, int64_t rows, int64_t columns) {
  bl_tensor input = {.rank = 2, .shape = {rows, columns}};
  return bl_model_admits(model, &(bl_code){0}, &input, &(int64_t){0}, &error);
}

static void shapes_ranges_and_guards_are_all_checked(void **state) {
  bl_model model = new_model(*state);
  json_t *guards = json_pack("[ss]", "(L['d']['pt'].size()[0] % 2) != 0", "L['flag'] == True");
  assert_int_equal(bl_read_guards(&model, guards, false, &model.guards, &model.n_guards, &error),
                   BL_OK);
  json_decref(guards);
  bl_symbol_bound(&model.symbols[0], 2, 9);
  assert_int_equal(admits(&model, 1, 4), BL_OK);
  assert_int_equal(admits(&model, 9, 4), BL_OK);
  assert_int_equal(admits(&model, 9, 5), BL_ERR_MODULE);
  assert_int_equal(admits(&model, 11, 4), BL_ERR_MODULE);
  assert_contains(error.message, "at most 9");
  assert_int_equal(admits(&model, 8, 4), BL_ERR_MODULE);
  assert_contains(error.message, "(d['pt'].shape[0] % 2) != 0");

  model.inputs[0].value->shape[0] =
      bl_parse_size(&model, "Add(Mul(Integer(3), " S "), Integer(1))");
  model.n_guards = 0;
  assert_int_equal(admits(&model, 28, 4), BL_OK);
  assert_int_equal(admits(&model, 27, 4), BL_ERR_MODULE);
  assert_int_equal(admits(&model, 31, 4), BL_ERR_MODULE);
}

int main(void) {
  const struct CMUnitTest tests[] = {ARENA_TEST(expressions_have_pythons_values),
                                     ARENA_TEST(what_cannot_be_read_has_no_value),
                                     ARENA_TEST(shapes_ranges_and_guards_are_all_checked)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
