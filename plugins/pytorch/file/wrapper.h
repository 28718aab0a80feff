/* What the C++ source in a package from aoti_compile_and_package says about its inputs. Nothing
 * else in such a package does. */
#ifndef BEAMLET_PYTORCH_WRAPPER_H
#define BEAMLET_PYTORCH_WRAPPER_H

#include "beamlet/arena.h"
#include "beamlet/tensor.h"

typedef struct bl_wrapper_dim {
  int64_t size;        /* -1 if it varies */
  int64_t least, most; /* if it varies */
  int64_t stride;      /* -1 if it varies */
  /* Whether the code reads a varying size or stride here. If not, it takes it from another. */
  bool size_read, stride_read;
} bl_wrapper_dim;

typedef struct bl_wrapper_input {
  bl_dtype dtype;
  int rank;
  bl_wrapper_dim dims[BL_MAX_RANK];
} bl_wrapper_input;

typedef struct bl_wrapper {
  bl_wrapper_input *inputs;
  size_t n_inputs;
  const char *in_spec, *out_spec; /* pytrees */
} bl_wrapper;

BL_MUST_USE bl_status bl_wrapper_parse(bl_arena *arena, const char *source, bl_wrapper *wrapper,
                                       bl_error *error);

#endif
