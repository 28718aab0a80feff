#ifndef BEAMLET_SHIM_HANDLER_H
#define BEAMLET_SHIM_HANDLER_H

#include "beamlet/runtime.h"

// The graph engine's last handler, which calls any operator through libtorch's dispatcher.
extern const bl_handler bl_aten_handler;

#endif
