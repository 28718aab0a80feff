/* A file's graph and weights as a program of the graph runtime. */
#ifndef BEAMLET_PYTORCH_COMPILE_H
#define BEAMLET_PYTORCH_COMPILE_H

#include "beamlet/runtime.h"
#include "file/model.h"

/* Also checks that the file has every weight, in a form that can be read. */
BL_MUST_USE bl_status bl_model_new_program(const bl_model *model, const bl_device *device,
                                           bl_registry *registry, bl_precision precision,
                                           bl_program **program, bl_error *error);
BL_MUST_USE bl_status bl_model_load_program(const bl_model *model, bl_program *program,
                                            bl_error *error);

#endif
