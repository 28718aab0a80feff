/* Comparing results: with those that a file has stored, and with each other. */
#ifndef BEAMLET_PYTORCH_REFERENCES_H
#define BEAMLET_PYTORCH_REFERENCES_H

#include "file/model.h"

/* Runs the model from dense host tensors to dense host tensors, which last until its next call. */
typedef bl_status (*bl_reference_runner)(void *context, const bl_tensor *inputs, bl_tensor *outputs,
                                         bl_error *error);

/* Runs the references that the code takes, and compares with what Python gave; loosely if the
 * products are `rounded` to bfloat16. */
BL_MUST_USE bl_status bl_check_references(const bl_model *file, const bl_code *code, bool rounded,
                                          bl_reference_runner run, void *context, bl_error *error);

/* The largest finite magnitude in a dense tensor on the host. */
double bl_largest(const bl_tensor *tensor);
/* Whether two such tensors agree, to within `tolerance` of `scale`. If not, says how. */
bool bl_agree(const bl_tensor *found, const bl_tensor *expected, double tolerance, double scale,
              bl_error *error);

#endif
