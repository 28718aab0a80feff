/* `beamlet completion`. */
#ifndef BEAMLET_CLI_COMPLETION_H
#define BEAMLET_CLI_COMPLETION_H

#include "cli/arguments.h"

/* Prints a shell's script. That calls `beamlet completion words -- WORD...` with the command line
 * up to the cursor, which prints what the last word may be, or ":files". */
BL_MUST_USE bl_status bl_complete(bl_arena *arena, const bl_arguments *arguments, bl_error *error);

#endif
