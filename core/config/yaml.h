/* YAML text to a tree of bl_node. */
#ifndef BEAMLET_CONFIG_YAML_H
#define BEAMLET_CONFIG_YAML_H

#include "beamlet/arena.h"
#include "beamlet/param.h"

/* Limits, counted after aliases are expanded. */
enum { BL_YAML_MAX_DEPTH = 32, BL_YAML_MAX_NODES = 500000 };

/* Aliases become copies, and merge keys are applied. A duplicate key is an error. */
BL_MUST_USE bl_status bl_yaml_read_file(bl_arena *arena, const char *path, bl_node **root,
                                        bl_error *error);
/* Every node, and every message, gets `where` as its place. */
BL_MUST_USE bl_status bl_yaml_read_text(bl_arena *arena, const char *text, const char *where,
                                        bl_node **root, bl_error *error);

#endif
