/* The conversion that the planner puts before a module whose input has another dtype. */
#ifndef BEAMLET_MODULES_CAST_H
#define BEAMLET_MODULES_CAST_H

#include "beamlet/module.h"

typedef struct bl_cast {
  bl_column from, to;
} bl_cast;

/* One that first looks for values that do not fit, if there can be any. */
const bl_module *bl_cast_module(bl_dtype from, bl_dtype to);

/* Anything converts to a float, but only integers and bools to the others. */
bool bl_cast_exists(bl_dtype from, bl_dtype to);

#endif
