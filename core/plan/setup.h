/* What a module's `setup` and `prepare` work on. */
#ifndef BEAMLET_PLAN_SETUP_H
#define BEAMLET_PLAN_SETUP_H

#include "plan/plan.h"

struct bl_setup {
  bl_plan *plan;
  bl_instance *instance;
  const bl_node *at; /* what a message is about */
  bl_schema no_columns;
  bl_batch *batch; /* made on request */
};

/* Adds an instance to the end of the plan. */
void bl_plan_push(bl_plan *plan, bl_instance *instance);

#endif
