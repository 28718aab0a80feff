/* How a module declares its inputs and outputs. */
#include <string.h>

#include "modules/cast.h"
#include "plan/setup.h"

static void add_use(bl_plan *plan, bl_instance *instance, bl_column column, bool nullable) {
  *BL_PUSH(plan->arena, instance->inputs, instance->n_inputs) = column;
  if (!nullable) *BL_PUSH(plan->arena, instance->required, instance->n_required) = column;
}

/* Plans a converted copy of a column, on the side where that is made. */
static bl_column add_cast(bl_setup *setup, bl_column from, bl_dtype dtype) {
  bl_plan *plan = setup->plan;
  bl_schema *schema = &plan->schema;
  bl_column_def copy = schema->columns[from];
  bl_cast *cast = BL_NEW(plan->arena, bl_cast, 1);
  *cast = (bl_cast){.from = from,
                    .to = (bl_column)schema->n_columns,
                    .name = copy.name,
                    .checked = bl_cast_can_overflow(copy.type.dtype, dtype)};
  copy.type.dtype = dtype;
  copy.where = setup->instance->node->where;
  if (cast->checked) copy.made_on = BL_HOST;
  *BL_PUSH(plan->arena, schema->columns, schema->n_columns) = copy;

  bl_instance *instance = BL_NEW(plan->arena, bl_instance, 1);
  *instance = (bl_instance){.name = setup->instance->name,
                            .node = setup->instance->node,
                            .type = &bl_cast_module,
                            .self = cast,
                            .owner = setup->instance,
                            .side = copy.made_on,
                            .outputs = &cast->to,
                            .n_outputs = 1};
  add_use(plan, instance, from, true);
  bl_plan_push(plan, instance);
  return cast->to;
}

bl_status bl_setup_input(bl_setup *setup, const char *name, bl_dtype dtype, bool nullable,
                         bl_column *column, bl_error *error) {
  BL_TRY(bl_schema_require(&setup->plan->schema, name, column, error));
  const bl_column_def *def = &setup->plan->schema.columns[*column];
  for (size_t i = 0; i < setup->instance->n_outputs; i++) {
    if (setup->instance->outputs[i] != *column) continue;
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is both an input and an output", name);
  }
  if (dtype != BL_ANY_DTYPE && dtype != def->type.dtype) {
    if (!bl_cast_exists(def->type.dtype, dtype)) {
      return BL_FAIL(error, BL_ERR_MODULE, "%s is %s, which cannot be converted to %s without loss",
                     name, bl_dtype_name(def->type.dtype), bl_dtype_name(dtype));
    }
    *column = add_cast(setup, *column, dtype);
  }
  add_use(setup->plan, setup->instance, *column, nullable);
  return BL_OK;
}

static bl_status check_new_name(const bl_schema *schema, const char *name, const char *collection,
                                const char *member, bl_error *error) {
  bl_column existing = bl_schema_find(schema, name);
  if (existing != BL_NO_COLUMN) {
    const char *where = schema->columns[existing].where;
    return BL_FAIL(error, BL_ERR_CONFIG, "column %s is defined twice: first %s %s", name,
                   where ? "at" : "in", where ? where : "the input");
  }
  if (!*member || strpbrk(member, ".*?[]() \t\n")) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'%s' is no name for a column, as Jet.score or n_b are",
                   name);
  }
  if (!collection && bl_schema_find_collection(schema, name) >= 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is a collection; a column of it is %s.NAME", name,
                   name);
  }
  if (!collection || bl_schema_find_collection(schema, collection) >= 0) return BL_OK;
  bl_nearest nearest = {.wanted = collection};
  for (size_t i = BL_EVENTS + 1; i < schema->n_collections; i++) {
    bl_nearest_try(&nearest, schema->collections[i]);
  }
  bl_error_set(error, "unknown collection '%s' in %s", collection, name);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

bl_status bl_setup_output(bl_setup *setup, const char *name, const bl_type *type, bool nullable,
                          bl_column *column, bl_error *error) {
  bl_plan *plan = setup->plan;
  const char *dot = strchr(name, '.');
  const char *collection =
      dot ? bl_arena_printf(plan->arena, "%.*s", (int)(dot - name), name) : NULL;
  const char *member = dot ? dot + 1 : name;
  BL_TRY(check_new_name(&plan->schema, name, collection, member, error));
  if (bl_type_size(type) == 0 || type->dtype == BL_BF16) {
    return BL_FAIL(error, BL_ERR_MODULE, "column %s cannot be %s", name, bl_type_label(type).text);
  }
  *column = bl_schema_add(&plan->schema, collection, member, type);
  plan->schema.columns[*column].nullable = nullable;
  plan->schema.columns[*column].where = (setup->at ? setup->at : setup->instance->node)->where;
  *BL_PUSH(plan->arena, setup->instance->outputs, setup->instance->n_outputs) = *column;
  return BL_OK;
}

bl_column_info bl_setup_column(const bl_setup *setup, bl_column column) {
  const bl_schema *schema = &setup->plan->schema;
  const bl_column_def *def = &schema->columns[column];
  return (bl_column_info){def->name, def->collection, schema->collections[def->collection],
                          def->type, def->nullable};
}

void bl_setup_adjacent(bl_setup *setup, const bl_column *columns, size_t n, bool inputs) {
  bl_plan *plan = setup->plan;
  *BL_PUSH(plan->arena, plan->wishes, plan->n_wishes) =
      (bl_wish){setup->instance, columns, n, inputs};
}

size_t bl_setup_adjacent_run(const bl_setup *setup, const bl_column *columns, size_t n) {
  size_t run = 1;
  while (run < n && setup->plan->schema.columns[columns[run - 1]].next == columns[run]) run++;
  return run;
}
