/* What a module's `setup` and `prepare` work on. */
#ifndef BEAMLET_PLAN_SETUP_H
#define BEAMLET_PLAN_SETUP_H

#include "plan/plan.h"

struct bl_setup {
  bl_plan *plan;
  bl_instance *instance;
  size_t gpu;        /* the number of the one that it is for; not 0 only for a twin */
  const bl_node *at; /* what a message is about */
  bl_schema no_columns;
  bl_batch *batch; /* made on request */
  bool done;
};

/* Adds an instance to the end of the plan. */
void bl_plan_push(bl_plan *plan, bl_instance *instance);
/* Puts the module in the plan, with the columns declared so far. Later parts run after it. */
void bl_setup_done(bl_setup *setup);
/* For parts that serve no module, but a sink or the source. They run on all events. */
bl_setup bl_setup_aside(bl_plan *plan, const char *name, const bl_node *node);
/* Ends a set-up, and puts the place and the module before the message of a failure. */
BL_MUST_USE bl_status bl_setup_conclude(bl_setup *setup, bl_status status, bl_error *error);

/* ---- Parts. They see to the validity of their outputs themselves. ---- */

/* Begins a part, with a zeroed `self`, for the events of `whole`. */
bl_setup bl_part_new(const bl_setup *whole, const bl_module *type);
/* The same, with another role than BL_WORKS. */
bl_setup bl_part_as(const bl_setup *whole, const bl_module *type, bl_role role);
/* Puts it in the plan, once its columns are declared. */
void bl_part_add(const bl_setup *part);

/* Declares an input as it is, of any subset. It may have missing values. */
void bl_setup_add_use(bl_setup *setup, bl_column column, bl_use use);
/* Declares an input that may have missing values, and gives its copy for the instance's events. */
bl_column bl_setup_use(bl_setup *setup, bl_column column);
/* bl_setup_input, for a column that has been found. */
BL_MUST_USE bl_status bl_setup_use_as(bl_setup *setup, bl_column *column, bl_dtype dtype,
                                      bool nullable, bl_error *error);
/* Gives the column for the instance's events and in another dtype, without declaring it. */
BL_MUST_USE bl_status bl_setup_convert(bl_setup *setup, bl_column *column, bl_dtype dtype,
                                       bl_error *error);
/* Declares a hidden output. */
bl_column bl_setup_make(bl_setup *setup, const char *name, int collection, const bl_type *type);
/* Makes the name of a hidden output known to the job. */
BL_MUST_USE bl_status bl_setup_name(const bl_setup *setup, bl_column column, bl_error *error);
/* The collection of a name such as Jet.score, which must exist. */
BL_MUST_USE bl_status bl_setup_collection_of(const bl_setup *setup, const char *name,
                                             int *collection, bl_error *error);

/* Parts that would make the same column are made once. `key` says what it holds. */
const char *bl_setup_key(const bl_setup *setup, const char *what, int64_t a, int64_t b, int64_t c);
bool bl_setup_recall(const bl_setup *setup, const char *key, bl_column *column);
bl_column bl_setup_remember(const bl_setup *setup, const char *key, bl_column column);

static inline bl_column_def *bl_setup_def(const bl_setup *setup, bl_column column) {
  return &setup->plan->schema.columns[column];
}

#endif
