/* What needs no plugin. */
#ifndef BEAMLET_MODULES_BUILTIN_H
#define BEAMLET_MODULES_BUILTIN_H

#include "beamlet/format.h"
#include "beamlet/module.h"

extern const bl_module bl_define_module, bl_select_module, bl_filter_module, bl_histogram_module;
extern const bl_generator bl_toy_generator;

/* What a module type and a source type both have. */
typedef struct bl_entry {
  const char *name, *description;
  const bl_param *params;
} bl_entry;

bl_entry bl_catalogue_entry(bl_kind kind, const void *item);

#endif
