/* A gate lets batches onto one GPU. It is wide open until memory runs out there; then it lets fewer
 * in at once, and widens again slowly. */
#ifndef BEAMLET_RUN_GATE_H
#define BEAMLET_RUN_GATE_H

#include "plan/plan.h"

/* A lane's standing at its gate. Others read it with the gate's lock. */
typedef struct bl_pass {
  bool admitted;     /* or it has failed, so that work may still be enqueued */
  bool alone;        /* no other batch is let in until it leaves */
  int64_t shortages; /* the gate's, when it was admitted */
  /* Frees what the lane keeps on the device between batches. */
  void (*lighten)(void *lane);
  void *lane;
} bl_pass;

/* What the report shows of a GPU. */
typedef struct bl_usage {
  int64_t batches, shortages;
  int least_at_once;
  double copy_seconds[2]; /* by the bl_side copied to */
} bl_usage;

typedef struct bl_gate {
  pthread_mutex_t lock;
  bl_pass **passes;
  size_t n_passes;
  int n_in, most_in;
  int64_t calm; /* batches since `most_in` last changed */
  bl_usage usage;

  /* For timing.c. */
  pthread_mutex_t enqueuing[BL_MAX_DEVICE_STREAMS];
  void *origin; /* while lanes are made: an event, and when it happened */
  double origin_time;
} bl_gate;

typedef enum bl_outcome { BL_THROUGH, BL_TO_REPEAT, BL_FAILED } bl_outcome;

/* Before the threads start. Makes the GPU's gate if need be. */
void bl_gate_join(bl_gpu *gpu, bl_pass *pass, bl_arena *arena);
bool bl_gate_has_room(bl_gate *gate);
/* False if there is no room. */
bool bl_gate_enter(bl_gate *gate, bl_pass *pass);
/* Lightens this lane, and all that are not admitted. */
void bl_gate_lighten(bl_gate *gate, const bl_pass *pass);
/* The batch must have given back its memory, unless it has failed. */
void bl_gate_leave(bl_gate *gate, bl_pass *pass, bl_outcome outcome, bool ran_short,
                   const double copy_seconds[2]);

#endif
