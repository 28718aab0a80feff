/* The plan: everything that is decided before the first event. */
#ifndef BEAMLET_PLAN_PLAN_H
#define BEAMLET_PLAN_PLAN_H

#include <jansson.h>

#include "cluster/submission.h"
#include "config/description.h"
#include "io/sink.h"
#include "io/source.h"
#include "io/trace.h"
#include "plan/devices.h"

/* What decides an instance's side; see placement.c. All but the first see to the marks of missing
 * values themselves, on that side. */
typedef enum bl_role {
  BL_AS_MODULE,
  BL_WORKS,      /* a part, or a built-in module that is like one */
  BL_CALCULATES, /* the same, with the graph runtime */
  BL_COPIES,     /* its first input to its output, more or less */
  BL_COUNTS      /* it reads only offsets, so it runs on each side that needs its one output */
} bl_role;

typedef enum bl_use { BL_USE_VALUES, BL_USE_ON_HOST, BL_USE_ROWS } bl_use;
typedef struct bl_twins bl_twins;

/* One module of the job, or a *part* that the planner has added for one, such as a conversion. */
typedef struct bl_instance bl_instance;
struct bl_instance {
  const char *name;
  const bl_node *node;
  const bl_module *type;
  void *self;
  bl_instance *owner; /* itself, or for a part, the module that it serves */
  bool listed;        /* it is one of the job file's modules */
  int subset;
  size_t index;
  bl_side side;
  bool side_chosen; /* by the user, so it may not change */
  bl_role role;
  bool needed;
  bl_column *inputs;
  bl_use *uses; /* by input */
  size_t n_inputs;
  bl_column *required; /* the inputs in which no value may be missing */
  size_t n_required;
  bl_column *outputs;
  size_t n_outputs;
  int *made; /* the collections whose rows it sets, and whose blocks it acquires itself */
  size_t n_made;
  const char **counters; /* the names of its own; NULL for those of the cut-flow */
  size_t n_counters;
  json_t *notes;
  bl_twins *twins; /* for further GPUs, or NULL */
};

typedef enum bl_step_kind {
  BL_STEP_ACQUIRE,  /* `block` on `side` */
  BL_STEP_DROP,     /* `block` on `side` */
  BL_STEP_TRANSFER, /* `columns` to `side`, in one copy */
  BL_STEP_MARKS,    /* those of `columns` to `side` */
  BL_STEP_WAIT,     /* for the device */
  BL_STEP_RUN,
  BL_STEP_RESUME,
  BL_STEP_COLLECT /* is not among the steps, since it waits for the batch's turn */
} bl_step_kind;

typedef struct bl_step {
  bl_step_kind kind;
  const bl_instance *instance; /* that it is for; NULL for the sinks */
  bl_side side;
  int block;
  const bl_column *columns;
  size_t n_columns;
  bool optional; /* a wait that is left out if nothing is to come from the device */
} bl_step;

/* Columns that should form one tensor. */
typedef struct bl_wish {
  const bl_instance *instance;
  const bl_column *columns;
  size_t n_columns;
  bool inputs;
} bl_wish;

/* A line of the cut-flow. */
typedef struct bl_cut {
  const bl_instance *instance; /* that applies it, and counts for its owner */
  const char *kind;            /* "filter", "when" or "select" */
  const char *condition;
  int collection;
  bl_counter seen, passed, missing;
} bl_cut;

typedef struct bl_shared {
  const char *key;
  size_t gpu; /* whose modules share it */
  void *object;
  void (*release)(void *object);
} bl_shared;

/* Memory of a module's that checkpoints hold. */
typedef struct bl_kept {
  const bl_instance *instance;
  void *data;
  size_t bytes;
} bl_kept;

typedef struct bl_plan {
  bl_arena *arena;
  bl_description description;
  bl_submission submission; /* without `json`, unless the job is a shard of one */
  json_t *identity;
  const char *inputs_digest; /* for a shard: of the inputs of all shards */
  bl_registry *registry;
  bl_files files;
  bl_output *report;
  bl_trace *trace; /* NULL unless it is wanted */
  bl_devices devices;
  bl_schema schema;
  bl_source source;
  bl_sink *sinks;
  size_t n_sinks;
  bool has_input_sinks; /* with a file for each input */
  bl_instance **instances;
  size_t n_instances;
  int subset;                /* that the filters so far leave */
  bl_instance **subset_cuts; /* for each subset but the first, the part that makes it */
  bl_cut **cuts;
  size_t n_cuts;
  json_t *known;             /* columns that parts have made, by a key that says what they hold */
  bl_output ***module_files; /* by module and parameter */
  bl_wish *wishes;
  size_t n_wishes;
  bl_shared **shared;
  size_t n_shared;
  bl_step *steps; /* what each batch goes through between the source and the sinks */
  size_t n_steps;
  const bl_instance **collectors;
  size_t n_collectors;
  bl_kept *kept;
  size_t n_kept;
  int threads;
  int n_streams; /* batches in flight */
} bl_plan;

/* Release the plan even if this fails. */
BL_MUST_USE bl_status bl_plan_init(bl_plan *plan, const char *path, const bl_job_options *options,
                                   bl_error *error);
void bl_plan_release(bl_plan *plan);
void bl_plan_print(const bl_plan *plan, FILE *out);
void bl_plan_print_dot(const bl_plan *plan, FILE *out);

/* Whether a shard has to have each of its inputs to itself. */
bool bl_plan_keeps_inputs_whole(const bl_plan *plan);

/* The stages of bl_plan_init, in order. */
BL_MUST_USE bl_status bl_plan_open_files(bl_plan *plan, const bl_job_options *options,
                                         bl_error *error);
/* Adds the files that module number `place` writes to the job's outputs. */
BL_MUST_USE bl_status bl_plan_module_files(bl_plan *plan, size_t place, bl_error *error);
BL_MUST_USE bl_status bl_plan_links(bl_plan *plan, bl_error *error);
BL_MUST_USE bl_status bl_plan_add_module(bl_plan *plan, size_t place, bl_error *error);
/* Picks the sinks' columns, and brings them to the events that each is to write. */
BL_MUST_USE bl_status bl_plan_add_sinks(bl_plan *plan, bl_error *error);
/* Marks the modules and columns that are needed, and puts the columns in blocks. */
BL_MUST_USE bl_status bl_plan_lay_out(bl_plan *plan, bl_error *error);
/* For that: settles the sides of the parts, and of the modules that follow their data. */
void bl_plan_place(bl_plan *plan);
BL_MUST_USE bl_status bl_plan_prepare(bl_plan *plan, bl_instance *instance, bl_error *error);
/* In a job that uses a GPU, notes why each module on the host is there. */
void bl_plan_explain_sides(bl_plan *plan);
void bl_plan_schedule(bl_plan *plan);
/* After the last batch. */
BL_MUST_USE bl_status bl_plan_finish(bl_plan *plan, bl_error *error);

static inline bool bl_instance_makes(const bl_instance *instance, int collection) {
  for (size_t i = 0; i < instance->n_made; i++) {
    if (instance->made[i] == collection) return true;
  }
  return false;
}

/* By column; NULL for the source's. */
const bl_instance **bl_plan_makers(const bl_plan *plan);
bool bl_module_runs_on(const bl_module *type, const char *backend);
/* The cores that this process has been granted. */
int bl_granted_threads(void);

#endif
