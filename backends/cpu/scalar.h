/* The kernels that are the same for every instruction set. */
#ifndef BEAMLET_CPU_SCALAR_H
#define BEAMLET_CPU_SCALAR_H

#include "beamlet/primitive.h"

bl_status bl_cpu_iota(const bl_launch *launch, bl_error *error);
/* BL_SCAN, and BL_REDUCE for integers. */
bl_status bl_cpu_scan(const bl_launch *launch, bl_error *error);
bl_status bl_cpu_sort(const bl_launch *launch, bl_error *error);
bl_status bl_cpu_gather(const bl_launch *launch, bl_error *error);
bl_status bl_cpu_scatter(const bl_launch *launch, bl_error *error);

/* Fails for the greatest or least of no values. */
bl_status bl_cpu_check_reduce(const bl_launch *launch, bl_error *error);

#endif
