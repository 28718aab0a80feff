/* The declarations of a job file's own keys. Each lies beside the code that reads it. */
#ifndef BEAMLET_CONFIG_KEYS_H
#define BEAMLET_CONFIG_KEYS_H

#include "beamlet/param.h"

/* A key that has no member, since its reader looks it up. */
#define BL_KEY(key, ...) {.name = #key, .kind = BL_PARAM_NODE, .description = __VA_ARGS__}

extern const bl_param BL_JOB_PARAMS[], BL_JOB_KEYS[];
extern const bl_param BL_FILES_PARAMS[]; /* of a source without a `type` */
extern const bl_param BL_SOURCE_KEYS[];  /* of every source */
extern const bl_param BL_MODULE_KEYS[];  /* of every module */
extern const bl_param BL_SINK_PARAMS[];
extern const bl_param BL_FORM_PARAMS[];
extern const bl_param BL_RESOURCE_PARAMS[];

/* A job file that names one of these is valid even where the build lacks it. Ends with NULL. */
extern const char *const BL_USUAL_BACKENDS[];

#endif
