/* Element-wise kernels on values of eight bytes. */
#ifndef BEAMLET_CPU_WIDE_H
#define BEAMLET_CPU_WIDE_H

#include "elements.h"
#include "vector.h"

enum { DOUBLES = LANES / 2 };

/* The result and three operands, each `n` values without gaps, in whole vectors of memory. The
 * result may be one of the operands. */
typedef struct bl_block {
  void *at[4];
  int64_t n;
} bl_block;

void ISA(bl_cpu_map_doubles)(bl_op op, const bl_block *block);
/* BL_MAP for int64, uint64 and float64, and for float32 by way of float64. */
bl_status ISA(bl_cpu_map_wide)(const bl_launch *launch, bl_error *error);
/* As bl_cpu_convert_line, with vectors for the usual conversions. */
void ISA(bl_cpu_convert_line)(bl_cpu_line l, bl_dtype to, bl_dtype from);

#endif
