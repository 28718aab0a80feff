#ifndef BEAMLET_PYTORCH_INSPECT_H
#define BEAMLET_PYTORCH_INSPECT_H

#include "beamlet/format.h"

/* `beamlet inspect MODEL.pt2`, or `MODEL.pt`. It runs none of the file's code. */
extern const bl_format bl_pt2_format, bl_pt_format;

#endif
