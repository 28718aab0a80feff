/* PyTorch records an LSTM's final states as [layers, 1, batch, features], though they run without
 * that 1, and so it misrecords all that follows from them. Since `dim` arguments count the real
 * dimensions, going by the record would give wrong numbers. */
#include <stdio.h>
#include <string.h>

#include "file/readers.h"

enum { AFTER = 2 }; /* the dimensions that follow the extra one */

/* Whatever their `dim`, these keep all but the last of their arguments' sizes. */
static const char KEEPERS[] =
    " linear relu gelu silu elu selu leaky_relu softplus tanh sigmoid exp log add sub mul div neg "
    "softmax _softmax log_softmax _log_softmax layer_norm dropout clone contiguous detach alias to "
    "_to_copy _assert_tensor_metadata ";
/* These give their result's shape in full. */
static const char RESHAPERS[] = " view reshape _unsafe_view ";

static bool is_among(const char *names, const bl_operation *operation) {
  char word[80];
  snprintf(word, sizeof word, " %.64s ", operation->op);
  return strstr(names, word);
}

static void drop_dimension(bl_value *value, int dim) {
  value->traced.rank = --value->rank;
  for (int d = dim; d < value->rank; d++) {
    value->shape[d] = value->shape[d + 1];
    value->traced.shape[d] = value->traced.shape[d + 1];
    value->traced.strides[d] = value->traced.strides[d + 1];
  }
}

/* Whether it has recorded the real sizes, but for the extra one. */
static bool is_unaffected(const bl_graph *graph, const bl_operation *operation) {
  const bl_argument *dims = bl_operation_argument(operation, "dim");
  const bl_value *first =
      operation->arguments[0].n_items ? bl_item_value(graph, operation->arguments[0].items) : NULL;
  bool joins = is_among(" slice cat ", operation);
  if (!joins && !is_among(" select squeeze sum mean ", operation))
    return is_among(KEEPERS, operation);
  int64_t dim = dims ? bl_operation_int(operation, "dim", 1) : !joins;
  return dim == 0 ? first && first->rank > AFTER : joins && dim < 0 && dim >= -AFTER;
}

static bl_status correct(bl_arena *arena, bl_graph *graph, bl_error *error) {
  bool *corrected = BL_NEW(arena, bool, graph->n_values);
  for (const bl_operation *op = graph->operations; op < graph->operations + graph->n_operations;
       op++) {
    bool makes = strcmp(op->op, "lstm") == 0, uses = false, mixes = false;
    for (const bl_argument *a = op->arguments; a < op->arguments + op->n_arguments; a++) {
      for (const bl_item *item = a->items; item < a->items + a->n_items; item++) {
        const bl_value *value = bl_item_value(graph, item);
        uses |= value && corrected[item->integer];
        mixes |= value && !corrected[item->integer] && value->rank > AFTER;
      }
    }
    if (!makes && (!uses || is_among(RESHAPERS, op))) continue;
    bool known = makes || (!mixes && is_unaffected(graph, op));
    for (size_t r = 0; known && r < op->n_results; r++) {
      bl_value *value = &graph->values[op->results[r]];
      int dim = value->rank - 1 - AFTER;
      if (makes && dim < 1) continue;
      known = dim >= 0 && value->shape[dim]->op == BL_SIZE_NUMBER && value->shape[dim]->value == 1;
      if (known) drop_dimension(value, dim);
      corrected[op->results[r]] = true;
    }
    if (known) continue;
    return BL_FAIL(error, BL_ERR_MODULE,
                   "PyTorch has recorded wrong shapes for an LSTM's final state, which %s uses; "
                   "export the model with beamlet.export",
                   op->op);
  }
  return BL_OK;
}

/* A file with a manifest may keep its record, since its references show whether that does harm. */
bl_status bl_correct_states(bl_model *model, bl_error *error) {
  bl_graph copy = model->graph;
  copy.values = BL_NEW(model->arena, bl_value, copy.n_values);
  for (size_t i = 0; i < copy.n_values; i++) copy.values[i] = model->graph.values[i];
  bl_status status = correct(model->arena, &copy, error);
  if (status == BL_OK) model->graph = copy;
  return bl_archive_has(&model->archive, BL_MANIFEST) ? BL_OK : status;
}
