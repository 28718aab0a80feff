/* A lane carries one batch at a time from the source to the sinks, on one device stream, and holds
 * each module's state for that stream. */
#ifndef BEAMLET_RUN_LANE_H
#define BEAMLET_RUN_LANE_H

#include "run/gate.h"
#include "run/timing.h"

typedef struct bl_tally {
  int64_t *counters;
  int64_t callbacks;
  double seconds;        /* of threads */
  double device_seconds; /* between events */
} bl_tally;

typedef struct bl_lane {
  const bl_plan *plan;
  bl_batch batch;
  bl_place place;
  size_t step;       /* the next of the plan's */
  bool waiting;      /* for the device, or for room on it */
  void **states;     /* by instance */
  bl_tally *tallies; /* by instance */
  double clock;      /* when the last module ended, or 0 */

  /* The rest is for a job with a GPU. */
  bl_gpu *gpu;
  bl_pass pass;
  bl_timing timing;
  double parked_at;
  size_t waited;    /* the step of its last wait */
  bl_tally *before; /* the tallies when the batch began */
  bool repeatable;  /* no module with a side effect has seen it */
  bool last_try;    /* it has run out of memory, with the GPU to itself */
} bl_lane;

/* Release the lane even if this fails. */
BL_MUST_USE bl_status bl_lane_init(bl_lane *lane, const bl_plan *plan, size_t number,
                                   bl_error *error);
BL_MUST_USE bl_status bl_lane_release(bl_lane *lane, bl_error *error);
/* Takes the batch through the plan's steps, to the end or until it sets `waiting`. Called again
 * then, it first sleeps until the device is done. */
BL_MUST_USE bl_status bl_lane_advance(bl_lane *lane, bl_error *error);
/* For a lane that is waiting: the one with the least goes on first. INFINITY if it cannot yet. */
double bl_lane_turn(const bl_lane *lane);
/* Gives a batch that is through to the modules that collect. */
BL_MUST_USE bl_status bl_lane_collect(bl_lane *lane, bl_error *error);

/* One for each instance, zeroed. */
bl_tally *bl_tallies_new(const bl_plan *plan);
/* Adds the parts to the sums, and zeroes them. */
void bl_tallies_move(const bl_plan *plan, bl_tally *sums, bl_tally *parts);

#endif
