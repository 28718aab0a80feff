#include "modules/marks.h"

#include "beamlet/parts/marks.h"

bl_status bl_inherit_missing(bl_batch *batch, bl_column column, bl_column from, bl_error *error) {
  uint8_t **valid = bl_part_valid(batch, column);
  uint8_t *own = *valid;
  uint8_t *theirs = *bl_part_valid(batch, from);
  if (!own) *valid = theirs;
  if (!own || !theirs || own == theirs) return BL_OK;
  BL_TRY(bl_part_add_valid(batch, column, error)); /* since `own` may be another's too */
  return mark_both(bl_batch_stream(batch), bl_batch_rows(batch, column), *valid, own, theirs,
                   error);
}

bl_status bl_refuse_missing(const bl_batch *batch, bl_column column, bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE, "a value of %s is missing",
                 batch->schema->columns[column].name);
}

typedef struct check {
  const bl_column *columns;
  size_t n;
} check;

static bl_status look(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const check *c = self;
  for (const bl_column *column = c->columns; column < c->columns + c->n; column++) {
    const uint8_t *valid = *bl_part_valid(batch, *column);
    bl_fault_sink fault;
    if (!valid) continue;
    BL_TRY(bl_part_watch(batch, bl_check_of(*column, true), &fault, error));
    BL_TRY(find_missing(bl_batch_stream(batch), bl_batch_rows(batch, *column), valid, fault.where,
                        fault.base, error));
  }
  return BL_OK;
}

static bl_status tell(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const check *c = self;
  for (const bl_column *column = c->columns; column < c->columns + c->n; column++) {
    int64_t row = 0;
    if (!bl_part_fault(batch, bl_check_of(*column, true), &row)) continue;
    bl_batch_blame_row(batch, *column, row);
    return bl_refuse_missing(batch, *column, error);
  }
  return BL_OK;
}

const bl_instance *bl_missing_check(bl_arena *arena, const bl_instance *module,
                                    const bl_column *columns, size_t n) {
  static const bl_module CHECK = {.name = "check", .batch = look, .resume = tell};
  check *self = BL_NEW(arena, check, 1);
  bl_instance *part = BL_NEW(arena, bl_instance, 1);
  *self = (check){columns, n};
  *part = (bl_instance){.name = module->name,
                        .node = module->node,
                        .type = &CHECK,
                        .self = self,
                        .owner = module->owner,
                        .subset = module->subset,
                        .index = module->index,
                        .side = BL_DEVICE,
                        .role = BL_WORKS};
  return part;
}
