/* The CPU's kernels for moving and checking values. */
#ifndef BEAMLET_CPU_ELEMENTS_H
#define BEAMLET_CPU_ELEMENTS_H

#include "beamlet/tensor.h"

/* Strides count elements. */
typedef struct bl_cpu_line {
  char *to;
  const char *from;
  int64_t to_stride, from_stride;
  int64_t n;
} bl_cpu_line;

/* `count` such lines, so many elements apart. */
typedef struct bl_cpu_plane {
  bl_cpu_line line;
  int64_t to_stride, from_stride;
  int64_t count;
} bl_cpu_plane;

typedef void bl_cpu_converter(bl_cpu_line l, bl_dtype to, bl_dtype from);

void bl_cpu_convert_line(bl_cpu_line l, bl_dtype to, bl_dtype from);
/* In whichever order suits the strides. */
void bl_cpu_convert_plane(bl_cpu_plane p, bl_dtype to, bl_dtype from, bl_cpu_converter *convert);
/* to = from, for tensors of one shape with any strides and dtypes. */
void bl_cpu_convert(const bl_tensor *to, const bl_tensor *from);
int64_t bl_cpu_count_nonfinite(const bl_tensor *values);

#endif
