/* Whether a model takes inputs of some shapes. */
#include <inttypes.h>

#include "file/readers.h"

enum { UNSOLVED = -1 };

void bl_value_shape(const bl_value *value, int64_t *shape) {
  for (int d = 0; d < value->rank; d++) {
    shape[d] = value->shape[d]->op == BL_SIZE_NUMBER ? value->shape[d]->value : -1;
  }
}

static int64_t *unsolved_in(const bl_size *size, int64_t *symbols) {
  if (size->op == BL_SIZE_SYMBOL) {
    return symbols[size->value] == UNSOLVED ? &symbols[size->value] : NULL;
  }
  int64_t *found = size->left ? unsolved_in(size->left, symbols) : NULL;
  return found || !size->right ? found : unsolved_in(size->right, symbols);
}

/* An input's size is a number, or linear in one symbol. */
static bool solve(const bl_size *size, int64_t actual, int64_t *symbols) {
  int64_t *symbol = unsolved_in(size, symbols);
  int64_t value = 0;
  if (symbol) {
    int64_t step = 0;
    *symbol = 0;
    if (!bl_size_eval(size, symbols, &value) || value < 0 || value > actual) return false;
    *symbol = 1;
    if (!bl_size_eval(size, symbols, &step) || step <= value) return false;
    *symbol = (actual - value) / (step - value);
  }
  return bl_size_eval(size, symbols, &value) && value == actual;
}

bool bl_model_solve(const bl_model *model, const bl_tensor *inputs, int64_t *symbols) {
  for (size_t s = 0; s < model->n_symbols; s++) symbols[s] = UNSOLVED;
  /* Plain symbols first, since another size may be less than its symbol. */
  for (int pass = 0; pass < 2; pass++) {
    for (size_t i = 0; i < model->n_inputs; i++) {
      const bl_value *value = model->inputs[i].value;
      if (inputs[i].rank != value->rank) return false;
      for (int d = 0; d < value->rank; d++) {
        if ((value->shape[d]->op == BL_SIZE_SYMBOL) == pass) continue;
        if (!solve(value->shape[d], inputs[i].shape[d], symbols)) return false;
      }
    }
  }
  return true;
}

/* Starts a message with "the model was not exported for x [65, 4], y [3]: ". */
static void begin_refusal(const bl_model *model, const bl_tensor *inputs, bl_error *error) {
  bl_error_set(error, "the model was not exported for");
  for (size_t i = 0; i < model->n_inputs; i++) {
    bl_error_append(error, "%s input %s of shape %s", i ? "," : "", model->inputs[i].label,
                    bl_shape_label(inputs[i].shape, inputs[i].rank).text);
  }
  bl_error_append(error, ": ");
}

static bl_status wrong_shapes(const bl_model *model, const bl_tensor *inputs, bl_error *error) {
  begin_refusal(model, inputs, error);
  bl_error_append(error, "it takes");
  for (size_t i = 0; i < model->n_inputs; i++) {
    int64_t shape[BL_MAX_RANK];
    const bl_value *value = model->inputs[i].value;
    bl_value_shape(value, shape);
    bl_error_append(error, "%s %s", i ? "," : "", bl_shape_label(shape, value->rank).text);
  }
  if (model->n_inputs > 1) bl_error_append(error, ", with sizes that agree as its example's did");
  return BL_ERR_MODULE;
}

static bl_status check_guards(const bl_model *model, const bl_guard *guards, size_t n_guards,
                              const bl_tensor *inputs, const int64_t *symbols, bl_error *error) {
  for (size_t i = 0; i < n_guards; i++) {
    int64_t holds = 0;
    if (bl_size_eval(guards[i].condition, symbols, &holds) && holds) continue;
    begin_refusal(model, inputs, error);
    bl_error_append(error, "it is right only where %s", guards[i].text);
    return BL_ERR_MODULE;
  }
  return BL_OK;
}

bl_status bl_model_admits(const bl_model *model, const bl_code *code, const bl_tensor *inputs,
                          int64_t *symbols, bl_error *error) {
  if (!bl_model_solve(model, inputs, symbols)) return wrong_shapes(model, inputs, error);
  BL_TRY(check_guards(model, model->guards, model->n_guards, inputs, symbols, error));
  if (!code) return BL_OK;
  for (size_t s = 0; s < model->n_symbols; s++) {
    const bl_symbol *symbol = &model->symbols[s];
    bool few = symbols[s] < symbol->least;
    if (symbols[s] == UNSOLVED || (!few && symbols[s] <= symbol->most)) continue;
    begin_refusal(model, inputs, error);
    bl_error_append(error, "the size that is %" PRId64 " must be at %s %" PRId64, symbols[s],
                    few ? "least" : "most", few ? symbol->least : symbol->most);
    return BL_ERR_MODULE;
  }
  return check_guards(model, code->guards, code->n_guards, inputs, symbols, error);
}
