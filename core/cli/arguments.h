/* The command line. */
#ifndef BEAMLET_CLI_ARGUMENTS_H
#define BEAMLET_CLI_ARGUMENTS_H

#include "beamlet/arena.h"
#include "beamlet/job.h"

typedef enum bl_command {
  BL_RUN,
  BL_CHECK,
  BL_SUBMIT,
  BL_STATUS,
  BL_MERGE,
  BL_INSPECT,
  BL_MODULES,
  BL_NEW_MODULE,
  BL_SCHEMA,
  BL_COMPLETION,
  BL_HELP,
  BL_SHOW_VERSION
} bl_command;

typedef struct bl_arguments {
  bl_command command;
  const char *operand;
  const char *const *more; /* operands */
  size_t n_more;
  bl_job_options options;
  bl_submit_options submit;
  bool dot;
  bl_inspect_options inspect;
} bl_arguments;

extern const char BL_USAGE[];

BL_MUST_USE bl_status bl_arguments_parse(bl_arena *arena, int argc, char **argv,
                                         bl_arguments *arguments, bl_error *error);

#endif
