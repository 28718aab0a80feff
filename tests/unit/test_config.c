#include <stdlib.h>

#include "check.h"
#include "config/node.h"
#include "config/params.h"
#include "config/yaml.h"

static bl_error error;

static bl_node *parse(void **state, const char *text) {
  bl_node *root = NULL;
  assert_int_equal(bl_yaml_read_text(*state, text, "test", &root, &error), BL_OK);
  return root;
}

static void refuse(void **state, const char *text, const char *message) {
  bl_node *root = NULL;
  assert_int_equal(bl_yaml_read_text(*state, text, "test", &root, &error), BL_ERR_CONFIG);
  assert_contains(error.message, message);
}

static const char *text_at(const bl_node *root, const char *outer, const char *inner) {
  return bl_node_get(bl_node_get(root, outer), inner)->text;
}

static void merge_keys_yield_to_written_ones(void **state) {
  bl_node *root = parse(state, "a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}");
  assert_string_equal(text_at(root, "b", "x"), "1");
  assert_string_equal(text_at(root, "b", "y"), "3");
}

static void set_changes_one_use_of_an_alias(void **state) {
  bl_node *root = parse(state, "a: &base {x: 1}\nb: *base\nlist: [p, q]");
  assert_int_equal(bl_node_set(*state, root, "b.x=run #2: a.pt2", &error), BL_OK);
  assert_int_equal(bl_node_set(*state, root, "list.1=[r]", &error), BL_OK);
  assert_int_equal(bl_node_set(*state, root, "list.2=s", &error), BL_ERR_CONFIG);
  assert_string_equal(text_at(root, "a", "x"), "1");
  assert_string_equal(text_at(root, "b", "x"), "run #2: a.pt2");
  assert_string_equal(bl_node_get(root, "list")->items[1]->items[0]->text, "r");
}

static void variables_stay_text(void **state) {
  setenv("BL_TEST", "x: [${y}]", 1);
  bl_node *root = parse(state, "a:\n  b: <${BL_TEST}>$${BL_TEST}$");
  assert_int_equal(bl_node_expand(*state, root, &error), BL_OK);
  assert_string_equal(text_at(root, "a", "b"), "<x: [${y}]>${BL_TEST}$");
}

static void limits_are_kept(void **state) {
  const char *bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; i++) {
    const char *alias = bl_arena_printf(*state, "*a%d, *a%d, *a%d", i - 1, i - 1, i - 1);
    bomb = bl_arena_printf(*state, "%sa%d: &a%d [%s, %s, %s]\n", bomb, i, i, alias, alias, alias);
  }
  refuse(state, bomb, "more than 500000 values");
  refuse(state, memset(bl_arena_alloc(*state, 1000, 1), '[', 999), "nested more than 32 deep");
  refuse(state, "a: &a [*a]", "no earlier anchor");
  refuse(state, "a: 1\n---\nb: 2", "second YAML document");
}

static void whole_numbers_are_exact(void **state) {
  (void)state;
  static const char *const BAD[] = {"", "1.5", "ten", "1e30", "9223372036854775808", "1 2", ".nan"};
  int64_t value = 0;
  assert_true(bl_parse_int("100_000", &value) && value == 100000);
  assert_true(bl_parse_int("1e5", &value) && value == 100000);
  assert_true(bl_parse_int("9223372036854775807", &value) && value == INT64_MAX);
  for (size_t i = 0; i < BL_COUNT(BAD); i++) assert_false(bl_parse_int(BAD[i], &value));
}

static void the_nearest_name_is_suggested(void **state) {
  (void)state;
  static const char *const NAMES[] = {"MET_pt", "Jet.eta", "Jet.pt", "mode", "model"};
  static const char *const CASES[][2] = {
      {"Jet_pt", "Jet.pt"}, {"jet.PT", "Jet.pt"}, {"mdoel", "model"}};
  for (size_t c = 0; c < BL_COUNT(CASES); c++) {
    bl_nearest nearest = {.wanted = CASES[c][0]};
    for (size_t i = 0; i < BL_COUNT(NAMES); i++) bl_nearest_try(&nearest, NAMES[i]);
    assert_string_equal(nearest.best, CASES[c][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ARENA_TEST(merge_keys_yield_to_written_ones),
      ARENA_TEST(set_changes_one_use_of_an_alias),
      ARENA_TEST(variables_stay_text),
      ARENA_TEST(limits_are_kept),
      ARENA_TEST(whole_numbers_are_exact),
      ARENA_TEST(the_nearest_name_is_suggested),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
