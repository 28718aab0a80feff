/* The conversion that the planner puts before a module whose input has another dtype. */
#ifndef BEAMLET_MODULES_CAST_H
#define BEAMLET_MODULES_CAST_H

#include "beamlet/module.h"

typedef struct bl_cast {
  bl_column from, to;
  const char *name;
  bool checked; /* for values that do not fit, which is done on the host */
} bl_cast;

extern const bl_module bl_cast_module;

/* Anything converts to a float, but only integers and bools to the others. */
bool bl_cast_exists(bl_dtype from, bl_dtype to);
bool bl_cast_can_overflow(bl_dtype from, bl_dtype to);

#endif
