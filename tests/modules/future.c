/* A plugin from a later version of the interface. */
#include "beamlet/plugin.h"

BL_API const bl_plugin bl_plugin_entry;
const bl_plugin bl_plugin_entry = {.version = 999};
