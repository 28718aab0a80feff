/* The steps that every batch goes through: transfers, waits, and the lifetimes of its blocks. */
#include "modules/marks.h"
#include "plan/lots.h"

typedef struct column_list {
  bl_column *columns;
  size_t n;
} column_list;

typedef struct scheduler {
  bl_plan *plan;
  const bl_instance **makers; /* by column; NULL for the source */
  bool (*values)[2];          /* by column and side: they are there, or on their way */
  bool (*marks)[2];           /* likewise */
  column_list values_due[2];  /* by side: what the next transfer there takes */
  column_list marks_due[2];
  bool (*acquired)[2];    /* by block and side */
  size_t (*last_turn)[2]; /* likewise: the last to use it */
  size_t *turn_ends;      /* a turn is the steps that one instance brings about */
  size_t n_turns;
  bl_timing timing;
  const bl_instance *user;    /* whose steps are being added */
  const bl_instance **checks; /* parts whose second phase is put off until the next wait */
  size_t n_checks;
  bool busy; /* work has been enqueued since the last wait that is sure to happen */
} scheduler;

static void add(scheduler *s, bl_step step) {
  if (!step.instance) step.instance = s->user;
  *BL_PUSH(s->plan->arena, s->plan->steps, s->plan->n_steps) = step;
}

/* An instance that sets a collection's rows acquires its blocks itself. */
static void touch(scheduler *s, bl_column column, bl_side side, bool acquire) {
  int block = s->plan->schema.columns[column].block;
  s->last_turn[block][side] = s->n_turns;
  if (s->acquired[block][side]) return;
  if (!s->acquired[block][!side]) s->timing.first_use[block] = s->plan->n_steps;
  s->acquired[block][side] = true;
  if (acquire) add(s, (bl_step){.kind = BL_STEP_ACQUIRE, .block = block, .side = side});
}

static void wait_for_device(scheduler *s, bool optional) {
  add(s, (bl_step){.kind = BL_STEP_WAIT, .optional = optional});
  s->busy &= optional;
}

/* After a wait. */
static void conclude_checks(scheduler *s) {
  for (size_t c = 0; c < s->n_checks; c++) {
    const bl_instance *check = s->checks[c];
    add(s, (bl_step){.kind = BL_STEP_RESUME, .instance = check});
    for (size_t i = 0; check->role == BL_COPIES && i < check->n_inputs; i++) {
      if (check->uses[i] == BL_USE_VALUES) touch(s, check->inputs[i], BL_DEVICE, true);
    }
  }
  s->checks = NULL;
  s->n_checks = 0;
}

static void run(scheduler *s, const bl_instance *instance) {
  const bl_column_def *columns = s->plan->schema.columns;
  bool enqueues = instance->side == BL_DEVICE && instance->type->batch;
  for (const bl_column *c = instance->outputs; c < instance->outputs + instance->n_outputs; c++) {
    touch(s, *c, instance->side, !bl_instance_makes(instance, columns[*c].collection));
    s->values[*c][instance->side] = true;
    s->marks[*c][instance->role ? instance->side : BL_HOST] = true;
  }
  add(s, (bl_step){.kind = BL_STEP_RUN, .instance = instance});
  s->busy |= enqueues;
  if (!instance->type->resume) return;
  if (enqueues && instance->owner != instance) {
    *BL_PUSH(s->plan->arena, s->checks, s->n_checks) = instance;
    return;
  }
  if (enqueues) wait_for_device(s, false);
  add(s, (bl_step){.kind = BL_STEP_RESUME, .instance = instance});
  if (enqueues) conclude_checks(s); /* not before, since their end takes back the scratch */
  s->busy |= enqueues;
}

static void order_values(scheduler *s, bl_column column, bl_side side) {
  const bl_instance *maker = s->makers[column];
  column_list *due = &s->values_due[side];
  if (!s->values[column][side] && maker && maker->role == BL_COUNTS) {
    bl_instance *here = BL_NEW(s->plan->arena, bl_instance, 1);
    *here = *maker;
    here->side = side;
    run(s, here);
  } else if (!s->values[column][side]) {
    s->values[column][side] = true;
    touch(s, column, !side, true);
    *BL_PUSH(s->plan->arena, due->columns, due->n) = column;
  }
  touch(s, column, side, true);
}

static void order_marks(scheduler *s, bl_column column, bl_side side) {
  bl_column origin = s->plan->schema.columns[column].origin;
  column_list *due = &s->marks_due[side];
  if (!s->plan->schema.columns[origin].nullable || s->marks[origin][side]) return;
  s->marks[origin][side] = true;
  *BL_PUSH(s->plan->arena, due->columns, due->n) = origin;
}

/* Enqueues what has been ordered, and returns whether there was any. */
static bool ship(scheduler *s, bl_side side) {
  column_list values = s->values_due[side];
  column_list marks = s->marks_due[side];
  if (values.n)
    add(s, (bl_step){BL_STEP_TRANSFER, .side = side, .columns = values.columns,
                     .n_columns = values.n});
  if (marks.n)
    add(s, (bl_step){BL_STEP_MARKS, .side = side, .columns = marks.columns, .n_columns = marks.n});
  s->values_due[side] = s->marks_due[side] = (column_list){0};
  s->busy |= values.n || marks.n;
  return values.n || marks.n;
}

static bool is_required(const bl_instance *instance, bl_column column) {
  for (size_t i = 0; i < instance->n_required; i++) {
    if (instance->required[i] == column) return true;
  }
  return false;
}

/* A module's marks are on the host. Where none may be missing, the device looks for itself. */
static void order_inputs(scheduler *s, const bl_instance *instance) {
  const bl_column_def *columns = s->plan->schema.columns;
  column_list unseen = {0};
  for (size_t i = 0; i < instance->n_inputs; i++) {
    bl_column column = instance->inputs[i];
    bl_side side = instance->uses[i] == BL_USE_VALUES ? instance->side : BL_HOST;
    if (instance->uses[i] == BL_USE_ROWS) continue;
    order_values(s, column, side);
    if (side == BL_HOST || !is_required(instance, column)) {
      order_marks(s, column, instance->role ? side : BL_HOST);
    } else if (columns[column].nullable && !s->marks[columns[column].origin][BL_HOST]) {
      *BL_PUSH(s->plan->arena, unseen.columns, unseen.n) = column;
    }
  }
  if (unseen.n) run(s, bl_missing_check(s->plan->arena, instance, unseen.columns, unseen.n));
}

static void note_rows(scheduler *s, const bl_instance *instance) {
  const bl_schema *schema = &s->plan->schema;
  size_t *known = s->timing.rows_known;
  for (size_t i = 0; i < instance->n_made; i++) {
    known[(size_t)instance->subset * schema->n_collections + (size_t)instance->made[i]] =
        s->plan->n_steps;
  }
  for (size_t subset = 1; subset < schema->n_subsets; subset++) {
    if (s->plan->subset_cuts[subset - 1] == instance)
      known[subset * schema->n_collections + BL_EVENTS] = s->plan->n_steps;
  }
}

/* A module never gets what has failed a check. */
static void add_instance(scheduler *s, const bl_instance *instance) {
  s->user = instance;
  order_inputs(s, instance);
  ship(s, BL_DEVICE);
  if (ship(s, BL_HOST) || (s->n_checks && !instance->role)) {
    wait_for_device(s, true);
    conclude_checks(s);
  }
  run(s, instance);
  note_rows(s, instance);
  *BL_PUSH(s->plan->arena, s->turn_ends, s->n_turns) = s->plan->n_steps;
}

/* All that the device needs of the source goes there first, and together. */
static void send_source(scheduler *s) {
  const bl_plan *plan = s->plan;
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *instance = plan->instances[m];
    if (!instance->needed || instance->side == BL_HOST) continue;
    if (!s->user) s->user = instance;
    for (size_t i = 0; i < instance->n_inputs; i++) {
      if (instance->uses[i] == BL_USE_VALUES && !s->makers[instance->inputs[i]])
        order_values(s, instance->inputs[i], BL_DEVICE);
    }
  }
  ship(s, BL_DEVICE);
}

static void order_for_host(scheduler *s, const bl_column *columns, size_t n) {
  for (size_t i = 0; i < n; i++) {
    order_values(s, columns[i], BL_HOST);
    order_marks(s, columns[i], BL_HOST);
  }
}

static void fetch_results(scheduler *s) {
  bl_plan *plan = s->plan;
  s->user = NULL;
  for (size_t m = 0; m < plan->n_instances; m++) {
    const bl_instance *instance = plan->instances[m];
    if (!instance->needed || !instance->type->collect) continue;
    *BL_PUSH(plan->arena, plan->collectors, plan->n_collectors) = instance;
    order_for_host(s, instance->inputs, instance->n_inputs);
    order_for_host(s, instance->outputs, instance->n_outputs);
  }
  for (const bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    order_for_host(s, sink->columns, sink->n_columns);
  }
  ship(s, BL_HOST);
  if (s->busy) wait_for_device(s, false);
  conclude_checks(s);
}

/* Drops each block after its last user, so that later modules reuse the memory. A lot stays, since
 * a copy may still be reading it, and so does the input of a batch that may have to be rewound. */
static void add_drops(scheduler *s, bool device) {
  bl_plan *plan = s->plan;
  const bl_step *steps = plan->steps;
  size_t n_steps = plan->n_steps;
  bl_step **drops = BL_NEW(plan->arena, bl_step *, s->n_turns + 1);
  size_t *n_drops = BL_NEW(plan->arena, size_t, s->n_turns + 1);
  for (size_t i = 0; device && i < plan->source.n_columns; i++)
    touch(s, plan->source.columns[i], BL_HOST, false);
  for (int block = 0; block < (int)plan->schema.n_blocks; block++) {
    for (bl_side side = BL_HOST; side <= BL_DEVICE; side++) {
      size_t turn = s->last_turn[block][side];
      if (!s->acquired[block][side] || plan->schema.blocks[block].lot != BL_NO_BLOCK) continue;
      *BL_PUSH(plan->arena, drops[turn], n_drops[turn]) =
          (bl_step){.kind = BL_STEP_DROP, .block = block, .side = side};
    }
  }
  plan->steps = NULL;
  plan->n_steps = 0;
  for (size_t i = 0, turn = 0; i < n_steps; i++) {
    s->user = steps[i].instance;
    add(s, steps[i]);
    if (turn == s->n_turns || s->turn_ends[turn] != i + 1) continue;
    for (size_t d = 0; d < n_drops[turn]; d++) add(s, drops[turn][d]);
    turn++;
  }
}

void bl_plan_schedule(bl_plan *plan) {
  const bl_schema *schema = &plan->schema;
  scheduler s = {
      .plan = plan,
      .makers = bl_plan_makers(plan),
      .values = bl_arena_alloc(plan->arena, schema->n_columns, sizeof *s.values),
      .marks = bl_arena_alloc(plan->arena, schema->n_columns, sizeof *s.marks),
      .acquired = bl_arena_alloc(plan->arena, schema->n_blocks, sizeof *s.acquired),
      .last_turn = bl_arena_alloc(plan->arena, schema->n_blocks, sizeof *s.last_turn),
      .timing = {BL_NEW(plan->arena, size_t, schema->n_blocks),
                 BL_NEW(plan->arena, size_t, schema->n_subsets * schema->n_collections)},
  };
  for (size_t i = 0; i < plan->source.n_columns; i++) {
    bl_column column = plan->source.columns[i];
    s.values[column][BL_HOST] = s.marks[column][BL_HOST] = true;
    touch(&s, column, BL_HOST, false);
  }
  send_source(&s);
  bool device = s.user;
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    bool idle = instance->owner != instance && !instance->type->batch && !instance->n_inputs;
    if (instance->needed && instance->role != BL_COUNTS && !idle) add_instance(&s, instance);
  }
  fetch_results(&s);
  bl_plan_lots(plan, &s.timing);
  add_drops(&s, device);
  bl_plan_copies(plan);
}
