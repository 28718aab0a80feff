/* Changing and exporting the tree of a job file. */
#ifndef BEAMLET_CONFIG_NODE_H
#define BEAMLET_CONFIG_NODE_H

#include <jansson.h>

#include "beamlet/arena.h"
#include "beamlet/param.h"

/* Applies "DOTTED.KEY=YAML". Mappings on the way are made; a number picks an item of a list. */
BL_MUST_USE bl_status bl_node_set(bl_arena *arena, bl_node *root, const char *assignment,
                                  bl_error *error);
/* Puts the home folder for the ~ of a text that begins with ~/. */
const char *bl_expand_home(bl_arena *arena, const char *text);
/* Does that in the values, and replaces each ${NAME}, as text. $${ stands for ${. */
BL_MUST_USE bl_status bl_node_expand(bl_arena *arena, bl_node *node, bl_error *error);
/* Gives the texts of a list, or a single text as a list of one. NULL gives none. */
BL_MUST_USE bl_status bl_node_texts(const bl_node *const *node, const bl_node *const **texts,
                                    size_t *n_texts, bl_error *error);
/* A new reference. All scalars are strings. */
json_t *bl_node_json(const bl_node *node);

#endif
