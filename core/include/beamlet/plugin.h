/* Plugins: shared objects that offer modules, file formats, generators, backends, engines,
 * handlers of a graph's operators, and services. */
#ifndef BEAMLET_PLUGIN_H
#define BEAMLET_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#include "beamlet/arena.h"

/* Rises whenever a public struct or function changes. A plugin with another number is refused. */
#define BL_INTERFACE_VERSION 3

typedef enum bl_kind {
  BL_MODULE,
  BL_FORMAT,
  BL_GENERATOR,
  BL_BACKEND,
  BL_ENGINE,
  BL_HANDLER,
  BL_SERVICE /* functions for other plugins, which a header of its own declares */
} bl_kind;

/* `item` is the struct of that kind, such as a bl_module. Each begins with its name. */
typedef struct bl_offer {
  bl_kind kind;
  const void *item;
} bl_offer;

/* `version` stays the first member in every version of this interface. */
typedef struct bl_plugin {
  uint32_t version;
  size_t n_offers;
  const bl_offer *offers;
} bl_plugin;

/* Once in each plugin: `BL_PLUGIN({BL_MODULE, &scale}, {BL_MODULE, &shift});` */
#define BL_PLUGIN(...)                                \
  static const bl_offer bl_offers_[] = {__VA_ARGS__}; \
  BL_API const bl_plugin bl_plugin_entry;             \
  const bl_plugin bl_plugin_entry = {BL_INTERFACE_VERSION, BL_COUNT(bl_offers_), bl_offers_}

/* A plugin may also export this, to look at the libraries that it was loaded with. It returns NULL,
 * or why the plugin must not be used. */
BL_API const char *bl_plugin_flaw(void);

/* The plugins that one job can see. Used on the thread that opens the job. */
typedef struct bl_registry bl_registry;

/* Sees the built-in offers, Beamlet's own plugins and the folders of BEAMLET_PLUGIN_PATH. */
BL_API bl_registry *bl_registry_new(bl_arena *arena);
/* Finds an offer, loading its plugin if need be. `*item` is NULL if nothing has that name.
 * Plugins stay loaded until the process ends. */
BL_API BL_MUST_USE bl_status bl_registry_find(bl_registry *registry, bl_kind kind, const char *name,
                                              const void **item, bl_error *error);

#endif
