/* The kernels of the planner's parts, which the core looks up by name. */
#include "beamlet/parts/cast.h"
#include "beamlet/parts/groups.h"
#include "beamlet/parts/maps.h"
#include "beamlet/parts/marks.h"
#include "beamlet/parts/pad.h"
#include "beamlet/parts/reduce.h"
#include "beamlet/parts/select.h"
#include "beamlet/parts/take.h"
