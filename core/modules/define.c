#include "expr/columns.h"
#include "modules/builtin.h"

typedef struct define {
  const bl_node *columns;
} define;

static const bl_param PARAMS[] = {
    BL_PARAM(define, columns, NODE,
             "an expression for each new column; later ones may use earlier ones",
             .takes = "{text}"),
    {0}};

/* Each column is a part of its own, so one that nothing needs costs nothing. */
static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  const bl_node *columns = ((const define *)self)->columns;
  setup->instance->role = BL_WORKS;
  bl_setup_at(setup, columns);
  if (columns->kind != BL_NODE_MAP) {
    return BL_FAIL(error, BL_ERR_CONFIG, "'columns' takes a mapping, as in {ht: sum(Jet.pt)}");
  }
  for (size_t i = 0; i < columns->n_items; i++) {
    BL_TRY(bl_define_column(setup, columns->items[i]->key, columns->items[i], error));
  }
  return BL_OK;
}

const bl_module bl_define_module = {
    .name = "define",
    .description = "Calculates new columns",
    .params = PARAMS,
    .size = sizeof(define),
    .devices = "*",
    .setup = set_up,
    .follows = true,
};
