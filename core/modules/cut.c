#include "modules/cut.h"

#include "expr/columns.h"
#include "modules/builtin.h"

const bl_cut *bl_cut_new(bl_setup *part, const char *kind, const char *condition, int collection) {
  bl_plan *plan = part->plan;
  bl_cut *cut = BL_NEW(plan->arena, bl_cut, 1);
  *cut = (bl_cut){part->instance, kind, condition, .collection = collection};
  cut->seen = bl_setup_counter(part, NULL);
  cut->passed = bl_setup_counter(part, NULL);
  cut->missing = bl_setup_counter(part, NULL);
  *BL_PUSH(plan->arena, plan->cuts, plan->n_cuts) = cut;
  return cut;
}

/* Makes a subset from a wider one. Events that the cut does not run on stay. */
typedef struct event_cut {
  const bl_cut *line;
  bl_column condition;
  int subset;
} event_cut;

static bl_status cut_events(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const event_cut *cut = self;
  const bl_subset *own = &batch->subsets[batch->subset];
  const bl_subset *wider = &batch->subsets[batch->schema->wider[cut->subset]];
  const uint8_t *passes = BL_VALUES(uint8_t, batch, cut->condition);
  const uint8_t *valid = bl_batch_valid(batch, cut->condition);
  int64_t *events = NULL;
  int64_t kept = 0;
  int64_t missing = 0;
  BL_TRY(bl_batch_add_subset(batch, cut->subset, &events, error));
  for (int64_t e = 0, i = 0; e < wider->n_events; e++) {
    events[kept] = wider->events[e];
    if (i == own->n_events || own->events[i] != wider->events[e]) {
      kept++;
      continue;
    }
    int present = valid ? valid[i] : 1;
    missing += !present;
    kept += passes[i++] & present;
  }
  batch->subsets[cut->subset].n_events = kept;
  bl_batch_count(batch, cut->line->seen, wider->n_events);
  bl_batch_count(batch, cut->line->passed, kept);
  bl_batch_count(batch, cut->line->missing, missing);
  return BL_OK;
}

static bl_status add_cut(bl_setup *setup, const char *kind, const bl_node *condition, int *subset,
                         bl_error *error) {
  static const bl_module CUT = {.name = "cut", .size = sizeof(event_cut), .batch = cut_events};
  bl_plan *plan = setup->plan;
  bl_column column = BL_NO_COLUMN;
  BL_TRY(bl_condition_column(setup, condition, BL_EVENTS, &column, error));
  bl_setup part = bl_part_new(setup, &CUT);
  event_cut *cut = part.instance->self;
  size_t n_subsets = plan->schema.n_subsets;
  *cut = (event_cut){bl_cut_new(&part, kind, condition->text, BL_EVENTS),
                     bl_setup_use(&part, column), (int)n_subsets};
  size_t n_cuts = n_subsets - 1;
  *BL_PUSH(plan->arena, plan->subset_cuts, n_cuts) = part.instance;
  *BL_PUSH(plan->arena, plan->schema.wider, plan->schema.n_subsets) = *subset;
  bl_part_add(&part);
  *subset = cut->subset;
  return BL_OK;
}

bl_status bl_narrow(bl_setup *setup, const bl_node *when, bl_error *error) {
  if (!when || when->kind == BL_NODE_NULL) return BL_OK;
  BL_TRY(add_cut(setup, "when", when, &setup->instance->subset, error));
  bl_setup_at(setup, NULL);
  return BL_OK;
}

typedef struct filter {
  const bl_node *where;
} filter;

static const bl_param PARAMS[] = {
    BL_PARAM(filter, where, NODE, "the condition that an event must pass", .takes = "text"), {0}};

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  bl_plan *plan = setup->plan;
  setup->instance->role = BL_WORKS;
  BL_TRY(add_cut(setup, "filter", ((const filter *)self)->where, &plan->subset, error));
  plan->subset_cuts[plan->subset - 1]->needed = true; /* for the cut-flow */
  return BL_OK;
}

const bl_module bl_filter_module = {
    .name = "filter",
    .description = "Drops events for all later modules and all sinks",
    .params = PARAMS,
    .size = sizeof(filter),
    .side_effect = true,
    .devices = "*",
    .setup = set_up,
    .follows = true,
};
