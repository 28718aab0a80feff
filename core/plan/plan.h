/* The plan: everything that is decided before the first event. */
#ifndef BEAMLET_PLAN_PLAN_H
#define BEAMLET_PLAN_PLAN_H

#include <jansson.h>

#include "config/description.h"
#include "io/sink.h"
#include "io/source.h"
#include "plan/devices.h"

/* One module of the job. */
typedef struct bl_instance bl_instance;
struct bl_instance {
  const char *name;
  const bl_node *node;
  const bl_module *type;
  void *self;
  /* Itself, or for a conversion that the planner added, the module that it serves. */
  const bl_instance *owner;
  size_t index;
  bl_side side;
  bool side_chosen; /* by the user, so it may not change */
  bool needed;
  bl_column *inputs;
  size_t n_inputs;
  bl_column *required; /* the inputs in which no value may be missing */
  size_t n_required;
  bl_column *outputs;
  size_t n_outputs;
  json_t *notes;
};

typedef enum bl_step_kind {
  BL_STEP_ACQUIRE,  /* `block` on `side` */
  BL_STEP_DROP,     /* `block` on `side` */
  BL_STEP_TRANSFER, /* `column` to `side` */
  BL_STEP_WAIT,     /* for the device */
  BL_STEP_RUN,
  BL_STEP_RESUME
} bl_step_kind;

typedef struct bl_step {
  bl_step_kind kind;
  const bl_instance *instance; /* that it is for; NULL for the sinks */
  bl_side side;
  int block;
  bl_column column;
} bl_step;

/* Columns that should form one tensor. */
typedef struct bl_wish {
  const bl_instance *instance;
  const bl_column *columns;
  size_t n_columns;
  bool inputs;
} bl_wish;

typedef struct bl_shared {
  const char *key;
  void *object;
  void (*release)(void *object);
} bl_shared;

typedef struct bl_plan {
  bl_arena *arena;
  bl_description description;
  bl_registry *registry;
  bl_files files;
  bl_output *report;
  bl_devices devices;
  bl_schema schema;
  bl_source source;
  bl_sink *sinks;
  size_t n_sinks;
  bl_instance **instances;
  size_t n_instances;
  bl_wish *wishes;
  size_t n_wishes;
  bl_shared **shared;
  size_t n_shared;
  bl_step *steps; /* what each batch goes through between the source and the sinks */
  size_t n_steps;
  int threads;
  int n_streams; /* batches in flight */
} bl_plan;

/* Release the plan even if this fails. */
BL_MUST_USE bl_status bl_plan_init(bl_plan *plan, const char *path, const bl_job_options *options,
                                   bl_error *error);
void bl_plan_release(bl_plan *plan);
void bl_plan_print(const bl_plan *plan, FILE *out);
void bl_plan_print_dot(const bl_plan *plan, FILE *out);

/* The stages of bl_plan_init, in order. */
BL_MUST_USE bl_status bl_plan_add_module(bl_plan *plan, const bl_node *node, bl_error *error);
/* Marks the modules and columns that are needed, and puts the columns in blocks. */
BL_MUST_USE bl_status bl_plan_lay_out(bl_plan *plan, bl_error *error);
BL_MUST_USE bl_status bl_plan_prepare(bl_plan *plan, bl_instance *instance, bl_error *error);
void bl_plan_schedule(bl_plan *plan);

/* How many batches are in flight. */
int bl_streams_for(int threads, bool device);
/* The cores that this process has been granted. */
int bl_granted_threads(void);

#endif
