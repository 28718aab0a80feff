/* Element types, and strided views of memory that someone else owns. */
#ifndef BEAMLET_TENSOR_H
#define BEAMLET_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "beamlet/status.h"

/* A bool is one byte, 0 or 1. */
typedef enum bl_dtype {
  BL_ANY_DTYPE,
  BL_BOOL,
  BL_I8,
  BL_I16,
  BL_I32,
  BL_I64,
  BL_U8,
  BL_U16,
  BL_U32,
  BL_U64,
  BL_F16,
  BL_BF16,
  BL_F32,
  BL_F64,
  BL_DTYPE_COUNT
} bl_dtype;

enum { BL_MAX_RANK = 8 };

/* What one row of a column holds: a number (rank 0) or a row-major array of a fixed shape. */
typedef struct bl_type {
  bl_dtype dtype;
  int rank;
  int64_t shape[BL_MAX_RANK - 1];
} bl_type;

/* Strides count elements. */
typedef struct bl_tensor {
  void *data;
  bl_dtype dtype;
  int rank;
  int64_t shape[BL_MAX_RANK];
  int64_t strides[BL_MAX_RANK];
} bl_tensor;

/* Short text, returned by value for use in messages. */
typedef struct bl_label {
  char text[192];
} bl_label;

/* NumPy's name, such as "float32". */
BL_API const char *bl_dtype_name(bl_dtype dtype);
/* BL_ANY_DTYPE for an unknown name. */
BL_API bl_dtype bl_dtype_named(const char *name);
BL_API size_t bl_dtype_size(bl_dtype dtype);

BL_API size_t bl_type_size(const bl_type *type);
BL_API bool bl_type_equal(const bl_type *a, const bl_type *b);
/* "float32" or "float32[3, 9, 9]". */
BL_API bl_label bl_type_label(const bl_type *type);
/* "[35, 4]". A negative size shows as "n". */
BL_API bl_label bl_shape_label(const int64_t *shape, int rank);

BL_API int64_t bl_tensor_count(const bl_tensor *tensor);
/* The bytes from the first element to the end of the last. */
BL_API size_t bl_tensor_extent(const bl_tensor *tensor);
/* Gives the tensor row-major strides without gaps. */
BL_API void bl_tensor_make_dense(bl_tensor *tensor);
/* `count` entries of dimension `dim`, from `first` on. */
BL_API bl_tensor bl_tensor_slice(const bl_tensor *tensor, int dim, int64_t first, int64_t count);

#endif
