/* The Arrow schema of an output file. */
#ifndef BEAMLET_ARROW_OUTPUT_SCHEMA_H
#define BEAMLET_ARROW_OUTPUT_SCHEMA_H

#include <arrow/c/abi.h>

#include "gather.h"

/* Which field of an array column is null where a row is missing. */
typedef enum bl_null_place { BL_NULL_ARRAY, BL_NULL_ELEMENTS } bl_null_place;

/* The result belongs to the gather's arena. */
const struct ArrowSchema *bl_output_schema(const bl_gather *gather, const char *provenance,
                                           bl_null_place place);

#endif
