/* A TorchScript file records no dtypes and no shapes. So each module makes its own bl_model of it,
 * whose inputs are what the job writes, and whose outputs are what a trial gives. */
#ifndef BEAMLET_PYTORCH_SCRIPT_H
#define BEAMLET_PYTORCH_SCRIPT_H

#include "module/inference.h"
#include "module/trial.h"

/* Loads the file, and replaces the module's `file` and `loaded`. That file has a port without a
 * value for each of the job's inputs. */
BL_MUST_USE bl_status bl_script_name_inputs(bl_inference *m, bl_setup *setup, bl_error *error);
/* The dtype for such a port, feature by feature. `so_far` is BL_ANY_DTYPE for the first. */
bl_dtype bl_script_dtype(const bl_inference *m, const bl_binding *binding, bl_dtype so_far,
                         bl_dtype feature);
/* Gives the port its value: that dtype and shape, with -1 for each size that varies. */
void bl_script_take(const bl_inference *m, const bl_binding *binding, const bl_tensor *shape);
/* Once the inputs are bound: runs the model, and gives the file a port for each result. */
BL_MUST_USE bl_status bl_script_name_outputs(bl_inference *m, bl_setup *setup, bl_error *error);

/* All of that in one, for a started `*loaded` and inputs in order, with -1 for sizes that vary. */
BL_MUST_USE bl_status bl_script_for_tensors(bl_loaded **loaded, bl_setup *setup,
                                            const bl_tensor *inputs, size_t n_inputs,
                                            const bl_shapes *shapes, bl_error *error);

#endif
