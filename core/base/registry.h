/* Finding and loading plugins. */
#ifndef BEAMLET_BASE_REGISTRY_H
#define BEAMLET_BASE_REGISTRY_H

#include <stdbool.h>

#include "beamlet/arena.h"
#include "beamlet/plugin.h"

BL_MUST_USE bl_status bl_registry_load(bl_registry *registry, const char *path, bl_error *error);
/* The names of all offers of a kind, sorted. Loads only plugins that do not list their offers. */
BL_MUST_USE bl_status bl_registry_names(bl_registry *registry, bl_kind kind, const char ***names,
                                        size_t *n_names, bl_error *error);
/* As bl_registry_find, but an unknown name is an error that suggests another. */
BL_MUST_USE bl_status bl_registry_require(bl_registry *registry, bl_kind kind, const char *name,
                                          const void **item, bl_error *error);
/* The plugin that an offer came from, or NULL for one that is built in. */
const char *bl_registry_origin(const bl_registry *registry, const void *item);
/* Whether a plugin is one of Beamlet's own. */
bool bl_registry_is_own(const bl_registry *registry, const char *path);

/* Defined with the built-in modules. */
extern const bl_plugin bl_builtin;

#endif
