/* What needs no plugin. */
#ifndef BEAMLET_MODULES_BUILTIN_H
#define BEAMLET_MODULES_BUILTIN_H

#include "beamlet/format.h"
#include "beamlet/module.h"

extern const bl_module bl_define_module, bl_select_module, bl_filter_module, bl_histogram_module;
extern const bl_generator bl_toy_generator;

#endif
