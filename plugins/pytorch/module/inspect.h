#ifndef BEAMLET_PYTORCH_INSPECT_H
#define BEAMLET_PYTORCH_INSPECT_H

#include "beamlet/format.h"

/* `beamlet inspect MODEL.pt2`. It runs none of the file's code. */
extern const bl_format bl_pt2_format;

#endif
