/* Numbers that a job file gives for a column's values. */
#ifndef BEAMLET_DATA_CONSTANT_H
#define BEAMLET_DATA_CONSTANT_H

#include "beamlet/tensor.h"

typedef struct bl_constant {
  bl_dtype dtype;
  uint64_t bits;
} bl_constant;

/* The type that the text has by itself: bool, int64 or float64. BL_ANY_DTYPE if it is no number. */
bl_dtype bl_constant_dtype(const char *text);
/* False if the type has no such value. A float may round it. */
bool bl_constant_parse(const char *text, bl_dtype dtype, bl_constant *constant);
/* Sets `size` bytes of values. */
void bl_constant_fill(const bl_constant *constant, void *data, size_t size);

/* The narrowest type that holds all values of both exactly, or BL_ANY_DTYPE. */
bl_dtype bl_dtype_holding(bl_dtype a, bl_dtype b);

#endif
