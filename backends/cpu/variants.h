#ifndef BEAMLET_CPU_VARIANTS_H
#define BEAMLET_CPU_VARIANTS_H

#include "beamlet/backend.h"

/* The kernels for the widest instruction set that the processor has, or for BEAMLET_CPU_ISA. */
bl_status bl_cpu_choose_kernels(const bl_device *device, const bl_kernels **kernels,
                                bl_error *error);

#endif
