/* Adding up the JSON of shards: their provenance, histograms and reports. */
#ifndef BEAMLET_CLUSTER_MERGE_H
#define BEAMLET_CLUSTER_MERGE_H

#include <jansson.h>

#include "beamlet/status.h"

/* Each adds the next shard's to a sum, which begins as the first shard's. */
void bl_add_provenance(json_t *sum, json_t *part);
void bl_add_report(json_t *sum, json_t *part);
BL_MUST_USE bl_status bl_add_histogram(json_t *sum, json_t *part, bl_error *error);

#endif
