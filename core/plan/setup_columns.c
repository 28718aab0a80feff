/* How a module declares its inputs and outputs. */
#include <string.h>

#include "modules/cast.h"
#include "modules/rows.h"

void bl_setup_add_use(bl_setup *setup, bl_column column, bl_use use) {
  bl_arena *arena = setup->plan->arena;
  bl_instance *instance = setup->instance;
  size_t n = instance->n_inputs;
  *BL_PUSH(arena, instance->uses, n) = use;
  *BL_PUSH(arena, instance->inputs, instance->n_inputs) = column;
}

void bl_setup_on_host(bl_setup *setup, bl_column column) {
  const bl_instance *instance = setup->instance;
  for (size_t i = 0; i < instance->n_inputs; i++) {
    if (instance->inputs[i] != column || instance->uses[i] != BL_USE_VALUES) continue;
    instance->uses[i] = BL_USE_ON_HOST;
    return; /* one that is declared twice can be on both sides */
  }
}

bl_column bl_setup_use(bl_setup *setup, bl_column column) {
  column = bl_fetch(setup, column);
  bl_setup_add_use(setup, column, BL_USE_VALUES);
  return column;
}

static bl_column add_cast(bl_setup *setup, bl_column from, bl_dtype dtype) {
  bl_column_def def = *bl_setup_def(setup, from);
  bl_setup part = bl_part_as(setup, bl_cast_module(def.type.dtype, dtype), BL_COPIES);
  bl_cast *cast = part.instance->self;
  def.type.dtype = dtype;
  cast->from = bl_setup_use(&part, from);
  cast->to = bl_setup_make(&part, def.name, def.collection, &def.type);
  bl_column_def *copy = bl_setup_def(setup, cast->to);
  copy->origin = def.origin;
  copy->nullable = def.nullable;
  copy->link = def.link;
  bl_part_add(&part);
  return cast->to;
}

bl_status bl_setup_convert(bl_setup *setup, bl_column *column, bl_dtype dtype, bl_error *error) {
  *column = bl_fetch(setup, *column);
  const bl_column_def *def = bl_setup_def(setup, *column);
  if (dtype == BL_ANY_DTYPE || dtype == def->type.dtype) return BL_OK;
  if (!bl_cast_exists(def->type.dtype, dtype)) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s is %s, which cannot be converted to %s without loss",
                   def->name, bl_dtype_name(def->type.dtype), bl_dtype_name(dtype));
  }
  *column = add_cast(setup, *column, dtype);
  return BL_OK;
}

bl_status bl_setup_use_as(bl_setup *setup, bl_column *column, bl_dtype dtype, bool nullable,
                          bl_error *error) {
  for (size_t i = 0; i < setup->instance->n_outputs; i++) {
    if (setup->instance->outputs[i] != *column) continue;
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is both an input and an output",
                   bl_setup_def(setup, *column)->name);
  }
  BL_TRY(bl_setup_convert(setup, column, dtype, error));
  bl_setup_add_use(setup, *column, BL_USE_VALUES);
  if (!nullable) {
    *BL_PUSH(setup->plan->arena, setup->instance->required, setup->instance->n_required) = *column;
  }
  return BL_OK;
}

bl_status bl_setup_input(bl_setup *setup, const char *name, bl_dtype dtype, bool nullable,
                         bl_column *column, bl_error *error) {
  BL_TRY(bl_schema_require(&setup->plan->schema, name, column, error));
  return bl_setup_use_as(setup, column, dtype, nullable, error);
}

static bool is_name(const char *text) {
  return *text && !strpbrk(text, ".*?[]() \t\n");
}

static const char *place_of(const bl_setup *setup) {
  return (setup->at ? setup->at : setup->instance->node)->where;
}

static bl_status defined_twice(const char *what, const char *name, const char *where,
                               bl_error *error) {
  return BL_FAIL(error, BL_ERR_CONFIG, "%s %s is defined twice: first %s %s", what, name,
                 where ? "at" : "in", where ? where : "the input");
}

bl_status bl_setup_collection(bl_setup *setup, const char *name, bl_error *error) {
  bl_schema *schema = &setup->plan->schema;
  bl_instance *instance = setup->instance;
  int collection = bl_schema_find_collection(schema, name);
  if (collection >= 0) {
    return defined_twice("collection", name, schema->lineages[collection].where, error);
  }
  if (!is_name(name) || bl_schema_find(schema, name) != BL_NO_COLUMN) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'%s' is no name for a new collection, as GoodJet is",
                   name);
  }
  collection = bl_schema_add_collection(schema, name);
  schema->lineages[collection].where = place_of(setup);
  schema->lineages[collection].subset = instance->subset;
  *BL_PUSH(schema->arena, instance->made, instance->n_made) = collection;
  return BL_OK;
}

bool bl_setup_has_collection(const bl_setup *setup, const char *name) {
  return bl_schema_find_collection(&setup->plan->schema, name) >= 0;
}

bl_status bl_setup_collection_of(const bl_setup *setup, const char *name, int *collection,
                                 bl_error *error) {
  const char *dot = strchr(name, '.');
  *collection = BL_EVENTS;
  if (!dot) return BL_OK;
  const char *own = bl_arena_printf(setup->plan->arena, "%.*s", (int)(dot - name), name);
  BL_TRY_IN(bl_schema_require_collection(&setup->plan->schema, own, collection, error), error, "%s",
            name);
  return BL_OK;
}

bl_column bl_setup_make(bl_setup *setup, const char *name, int collection, const bl_type *type) {
  bl_schema *schema = &setup->plan->schema;
  bl_instance *instance = setup->instance;
  bl_type own = *type; /* which may lie among the columns, and move */
  bool sets_rows = bl_instance_makes(instance, collection);
  bl_column rows = sets_rows ? BL_NO_COLUMN : bl_rows_maker(setup, collection);
  bl_column column = bl_schema_add(schema, NULL, name, &own);
  bl_column_def *def = &schema->columns[column];
  def->collection = collection;
  def->subset = instance->subset;
  def->hidden = true;
  def->from_file = false;
  def->where = place_of(setup);
  def->rows = rows;
  if (collection != BL_EVENTS && strchr(def->name, '.')) def->member = strchr(def->name, '.') + 1;
  bl_lineage *lineage = &schema->lineages[collection];
  if (sets_rows && lineage->where && lineage->rows == BL_NO_COLUMN) lineage->rows = column;
  *BL_PUSH(schema->arena, instance->outputs, instance->n_outputs) = column;
  return column;
}

bl_status bl_setup_name(const bl_setup *setup, bl_column column, bl_error *error) {
  const bl_schema *schema = &setup->plan->schema;
  bl_column_def *def = &schema->columns[column];
  bl_column existing = bl_schema_find(schema, def->name);
  if (existing != BL_NO_COLUMN) {
    return defined_twice("column", def->name, schema->columns[existing].where, error);
  }
  if (!is_name(def->member)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'%s' is no name for a column, as Jet.score or n_b are",
                   def->name);
  }
  if (bl_schema_find_collection(schema, def->name) >= 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is a collection; a column of it is %s.NAME", def->name,
                   def->name);
  }
  if (bl_type_size(&def->type) == 0 || def->type.dtype == BL_BF16) {
    return BL_FAIL(error, BL_ERR_MODULE, "column %s cannot be %s", def->name,
                   bl_type_label(&def->type).text);
  }
  def->hidden = false;
  return BL_OK;
}

bl_status bl_setup_output(bl_setup *setup, const char *name, const bl_type *type, bool nullable,
                          bl_column *column, bl_error *error) {
  int collection = BL_EVENTS;
  BL_TRY(bl_setup_collection_of(setup, name, &collection, error));
  *column = bl_setup_make(setup, name, collection, type);
  bl_setup_def(setup, *column)->nullable = nullable;
  return bl_setup_name(setup, *column, error);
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
