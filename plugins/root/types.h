/* ROOT's names for numbers. */
#ifndef BEAMLET_ROOT_TYPES_H
#define BEAMLET_ROOT_TYPES_H

#include "beamlet/tensor.h"

typedef struct bl_root_type {
  const char *field; /* in an RNTuple */
  char letter;       /* in a TTree's list of leaves */
  const char *others;
} bl_root_type;

/* By dtype. ROOT has no 16-bit floats, so theirs are empty. */
extern const bl_root_type BL_ROOT_TYPES[BL_DTYPE_COUNT];

/* The number that the first `length` characters name, or BL_ANY_DTYPE. */
bl_dtype bl_root_dtype(const char *name, size_t length);
/* Adds an innermost dimension, unless that makes an array that a column cannot hold. */
bool bl_type_add_dimension(bl_type *type, uint64_t size);

#endif
