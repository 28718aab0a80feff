/* What a job says about itself: the provenance in its outputs, the report and the summary. */
#ifndef BEAMLET_RUN_REPORT_H
#define BEAMLET_RUN_REPORT_H

#include "run/outputs.h"

/* Each returns a new reference. The provenance lacks what differs between outputs. */
json_t *bl_provenance(const bl_plan *plan);
json_t *bl_report(const bl_plan *plan, const bl_totals *totals, double seconds);
json_t *bl_cut_flow(const bl_plan *plan, const bl_totals *totals);

void bl_print_summary(const json_t *report, FILE *out);
/* The part of that which a provenance has too. */
void bl_print_outcome(const json_t *report, FILE *out);

#endif
