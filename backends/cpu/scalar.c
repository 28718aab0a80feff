/* Arithmetic on one element at a time. */
#include "scalar.h"

#include "beamlet/whole.h"
#include "loop.h"

bl_status bl_cpu_iota(const bl_launch *launch, bl_error *error) {
  (void)error;
  const bl_operand *y = launch->operands;
  BL_EACH(c, launch, 0) {
    for (int64_t i = 0; i < y->shape[0]; i++) ((int64_t *)c.at[0])[i * y->strides[0]] = i;
  }
  return BL_OK;
}

bl_status bl_cpu_check_reduce(const bl_launch *launch, bl_error *error) {
  bl_op op = (bl_op)launch->primitive->op;
  if (launch->operands[1].shape[0] > 0 || op == BL_ADD || op == BL_MUL) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "there is no %s of no values",
                 op == BL_MAX ? "greatest" : "least");
}

/* Reals accumulate in double, as in PyTorch. */
bl_status bl_cpu_scan(const bl_launch *launch, bl_error *error) {
  bl_op op = (bl_op)launch->primitive->op;
  const bl_operand *y = &launch->operands[0];
  const bl_operand *x = &launch->operands[1];
  bool reduces = launch->primitive->kernel == BL_REDUCE;
  int64_t step = reduces ? 0 : y->strides[0];
  BL_TRY(bl_cpu_check_reduce(launch, error));
  BL_EACH(c, launch, 0) {
    double real = op == BL_MUL;
    int64_t whole = op == BL_MAX ? INT64_MIN : op == BL_MIN ? INT64_MAX : op == BL_MUL;
    if (reduces) *(int64_t *)c.at[0] = whole;
    for (int64_t i = 0; i < x->shape[0]; i++) {
      if (x->dtype == BL_I64) {
        whole = bl_whole_op(op, true, whole, ((int64_t *)c.at[1])[i * x->strides[0]], 0);
        ((int64_t *)c.at[0])[i * step] = whole;
      } else {
        double value = ((float *)c.at[1])[i * x->strides[0]];
        real = op == BL_MUL ? real * value : real + value;
        ((float *)c.at[0])[i * step] = (float)real;
      }
    }
  }
  return BL_OK;
}
