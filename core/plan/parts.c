/* Parts: the instances that the planner adds to serve a module or a sink. */
#include <inttypes.h>

#include "plan/setup.h"

void bl_plan_push(bl_plan *plan, bl_instance *instance) {
  instance->index = plan->n_instances;
  *BL_PUSH(plan->arena, plan->instances, plan->n_instances) = instance;
}

void bl_setup_done(bl_setup *setup) {
  if (!setup->done) bl_plan_push(setup->plan, setup->instance);
  setup->done = true;
}

bl_setup bl_setup_aside(bl_plan *plan, const char *name, const bl_node *node) {
  static const bl_module ASIDE = {.name = "aside"};
  bl_instance *instance = BL_NEW(plan->arena, bl_instance, 1);
  *instance = (bl_instance){.name = name, .node = node, .type = &ASIDE, .owner = instance};
  bl_plan_push(plan, instance);
  return (bl_setup){.plan = plan, .instance = instance};
}

bl_setup bl_part_new(const bl_setup *whole, const bl_module *type) {
  bl_plan *plan = whole->plan;
  bl_instance *part = BL_NEW(plan->arena, bl_instance, 1);
  *part = (bl_instance){.name = whole->instance->name,
                        .node = whole->at ? whole->at : whole->instance->node,
                        .type = type,
                        .self = bl_arena_alloc(plan->arena, 1, type->size),
                        .owner = whole->instance->owner,
                        .role = BL_WORKS,
                        .subset = whole->instance->subset};
  return (bl_setup){.plan = plan, .instance = part};
}

bl_setup bl_part_as(const bl_setup *whole, const bl_module *type, bl_role role) {
  bl_setup part = bl_part_new(whole, type);
  part.instance->role = role;
  return part;
}

void bl_part_add(const bl_setup *part) {
  bl_plan_push(part->plan, part->instance);
}

const char *bl_setup_key(const bl_setup *setup, const char *what, int64_t a, int64_t b, int64_t c) {
  return bl_arena_printf(setup->plan->arena, "%s %d %" PRId64 " %" PRId64 " %" PRId64, what,
                         setup->instance->subset, a, b, c);
}

bool bl_setup_recall(const bl_setup *setup, const char *key, bl_column *column) {
  const json_t *known = json_object_get(setup->plan->known, key);
  if (known) *column = (bl_column)json_integer_value(known);
  return known;
}

bl_column bl_setup_remember(const bl_setup *setup, const char *key, bl_column column) {
  json_object_set_new(setup->plan->known, key, json_integer(column));
  return column;
}
