/* `beamlet new`. */
#ifndef BEAMLET_CLI_NEW_H
#define BEAMLET_CLI_NEW_H

#include "beamlet/arena.h"

/* Makes a folder with a module that is named like it. If that fails, nothing is left. */
BL_MUST_USE bl_status bl_new_module(bl_arena *arena, const char *folder, bl_error *error);

#endif
