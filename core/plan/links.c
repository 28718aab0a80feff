/* The source's `links`: which columns hold row numbers of which collection. */
#include "beamlet/element.h"
#include "plan/plan.h"

static bl_status add_link(bl_schema *schema, const bl_node *entry, bl_error *error) {
  bl_column column = BL_NO_COLUMN;
  BL_TRY(bl_schema_require(schema, entry->key, &column, error));
  bl_column_def *def = &schema->columns[column];
  if (bl_dtype_is_float(def->type.dtype) || def->type.dtype == BL_BOOL || def->type.rank > 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is %s, so it holds no row numbers", def->name,
                   bl_type_label(&def->type).text);
  }
  return bl_schema_require_collection(schema, entry->text ? entry->text : "", &def->link, error);
}

bl_status bl_plan_links(bl_plan *plan, bl_error *error) {
  const bl_node *links = NULL;
  BL_TRY(bl_source_mapping(&plan->source, "links", "{Muon.jetIdx: Jet}", &links, error));
  for (size_t i = 0; links && i < links->n_items; i++) {
    BL_TRY_IN(add_link(&plan->schema, links->items[i], error), error, "%s: links",
              links->items[i]->where);
  }
  return BL_OK;
}
