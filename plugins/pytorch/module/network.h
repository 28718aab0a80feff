/* The service behind beamlet/network.h. */
#ifndef BEAMLET_PYTORCH_NETWORK_H
#define BEAMLET_PYTORCH_NETWORK_H

#include "beamlet/network.h"

extern const bl_network_service bl_pytorch_networks;

#endif
