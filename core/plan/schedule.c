/* The steps that every batch goes through: transfers, waits, and the lifetimes of its blocks. */
#include "plan/plan.h"

typedef enum presence { ABSENT, ARRIVING, PRESENT } presence;

typedef struct scheduler {
  bl_plan *plan;
  presence (*columns)[2];  /* by column and side */
  bool (*acquired)[2];     /* by block and side */
  size_t (*last_user)[2];  /* by block and side: an instance's index, or n_instances for a sink */
  const bl_instance *user; /* whose steps are being added */
  bool busy;               /* work has been enqueued since the last wait */
} scheduler;

static void add(scheduler *s, bl_step step) {
  step.instance = s->user;
  *BL_PUSH(s->plan->arena, s->plan->steps, s->plan->n_steps) = step;
}

static void touch(scheduler *s, bl_column column, bl_side side) {
  int block = s->plan->schema.columns[column].block;
  s->last_user[block][side] = s->user ? s->user->index : s->plan->n_instances;
  if (s->acquired[block][side]) return;
  s->acquired[block][side] = true;
  if (s->user && side == s->user->side &&
      bl_instance_makes(s->user, s->plan->schema.columns[column].collection) &&
      s->plan->schema.columns[column].subset == s->user->subset) {
    return;
  }
  add(s, (bl_step){.kind = BL_STEP_ACQUIRE, .block = block, .side = side});
}

static void wait_for_device(scheduler *s) {
  if (!s->busy) return;
  s->busy = false;
  add(s, (bl_step){.kind = BL_STEP_WAIT});
  for (size_t c = 0; c < s->plan->schema.n_columns; c++) {
    if (s->columns[c][BL_HOST] == ARRIVING) s->columns[c][BL_HOST] = PRESENT;
  }
}

/* Returns whether the host has to wait for the column. On the device, stream order is enough. */
static bool bring(scheduler *s, bl_column column, bl_side side) {
  bl_schema *schema = &s->plan->schema;
  touch(s, column, side);
  if (s->columns[column][side] == ABSENT) {
    touch(s, column, !side);
    add(s, (bl_step){.kind = BL_STEP_TRANSFER, .column = column, .side = side});
    schema->blocks[schema->columns[column].block].pinned = true;
    s->columns[column][side] = side == BL_HOST ? ARRIVING : PRESENT;
    s->busy = true;
  }
  return s->columns[column][side] == ARRIVING;
}

static void add_module(scheduler *s, const bl_instance *instance) {
  bool arriving = false;
  s->user = instance;
  for (size_t i = 0; i < instance->n_inputs; i++) {
    arriving |= bring(s, instance->inputs[i], instance->side);
  }
  if (arriving) wait_for_device(s);
  for (size_t i = 0; i < instance->n_outputs; i++) {
    touch(s, instance->outputs[i], instance->side);
    s->columns[instance->outputs[i]][instance->side] = PRESENT;
  }
  add(s, (bl_step){.kind = BL_STEP_RUN});
  s->busy |= instance->side == BL_DEVICE;
  if (!instance->type->resume) return;
  if (instance->side == BL_DEVICE) wait_for_device(s);
  add(s, (bl_step){.kind = BL_STEP_RESUME});
  s->busy |= instance->side == BL_DEVICE;
}

/* Drops each block after its last user, so that later modules reuse the memory. A pinned block
 * stays, since a copy may still be reading it. */
static void add_drops(scheduler *s) {
  bl_plan *plan = s->plan;
  const bl_step *steps = plan->steps;
  size_t n_steps = plan->n_steps;
  bl_step **drops = BL_NEW(plan->arena, bl_step *, plan->n_instances + 1); /* by last user */
  size_t *n_drops = BL_NEW(plan->arena, size_t, plan->n_instances + 1);
  for (int block = 0; block < (int)plan->schema.n_blocks; block++) {
    for (bl_side side = plan->schema.blocks[block].pinned; side <= BL_DEVICE; side++) {
      size_t user = s->last_user[block][side];
      if (!s->acquired[block][side]) continue;
      *BL_PUSH(plan->arena, drops[user], n_drops[user]) =
          (bl_step){.kind = BL_STEP_DROP, .block = block, .side = side};
    }
  }
  plan->steps = NULL;
  plan->n_steps = 0;
  for (size_t i = 0; i < n_steps; i++) {
    s->user = steps[i].instance;
    add(s, steps[i]);
    if (!s->user || (i + 1 < n_steps && steps[i + 1].instance == s->user)) continue;
    for (size_t d = 0; d < n_drops[s->user->index]; d++) add(s, drops[s->user->index][d]);
  }
}

void bl_plan_schedule(bl_plan *plan) {
  const bl_schema *schema = &plan->schema;
  scheduler s = {
      .plan = plan,
      .columns = bl_arena_alloc(plan->arena, schema->n_columns, sizeof *s.columns),
      .acquired = bl_arena_alloc(plan->arena, schema->n_blocks, sizeof *s.acquired),
      .last_user = bl_arena_alloc(plan->arena, schema->n_blocks, sizeof *s.last_user),
  };
  for (size_t i = 0; i < plan->source.n_columns; i++) {
    bl_column column = plan->source.columns[i];
    s.columns[column][BL_HOST] = PRESENT;
    s.acquired[schema->columns[column].block][BL_HOST] = true;
    s.last_user[schema->columns[column].block][BL_HOST] = plan->n_instances;
  }
  for (size_t i = 0; i < plan->n_instances; i++) {
    if (plan->instances[i]->needed) add_module(&s, plan->instances[i]);
  }
  s.user = NULL;
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *instance = plan->instances[m];
    if (!instance->needed || !instance->type->collect) continue;
    *BL_PUSH(plan->arena, plan->collectors, plan->n_collectors) = instance;
    for (size_t i = 0; i < instance->n_inputs; i++) bring(&s, instance->inputs[i], BL_HOST);
    for (size_t i = 0; i < instance->n_outputs; i++) bring(&s, instance->outputs[i], BL_HOST);
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    for (size_t i = 0; i < sink->n_columns; i++) bring(&s, sink->columns[i], BL_HOST);
  }
  wait_for_device(&s);
  add_drops(&s);
}
