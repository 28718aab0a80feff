/* What a graph does beside computing its outputs. */
#include <string.h>

#include "graph/operators.h"

static const bl_graph *graph_in(const bl_argument *argument) {
  return argument->n_items == 1 && argument->items->kind == BL_ITEM_GRAPH ? argument->items->graph
                                                                          : NULL;
}

const bl_operation *bl_graph_find_random(const bl_graph *graph) {
  for (size_t i = 0; i < graph->n_operations; i++) {
    const bl_operation *operation = &graph->operations[i];
    if (bl_is_random(operation)) return operation;
    for (size_t a = 0; a < operation->n_arguments; a++) {
      const bl_graph *inner = graph_in(&operation->arguments[a]);
      const bl_operation *found = inner ? bl_graph_find_random(inner) : NULL;
      if (found) return found;
    }
  }
  return NULL;
}

static bool refers_to(const bl_argument *argument, const bool *marked) {
  for (size_t i = 0; argument && i < argument->n_items; i++) {
    if (argument->items[i].kind == BL_ITEM_VALUE && marked[argument->items[i].integer]) return true;
  }
  return false;
}

bool bl_graph_may_write(bl_arena *arena, const bl_graph *graph, int value) {
  bool *shares = BL_NEW(arena, bool, graph->n_values);
  shares[value] = true;
  for (size_t i = 0; i < graph->n_operations; i++) {
    const bl_operation *operation = &graph->operations[i];
    bool reads = false;
    for (size_t a = 0; a < operation->n_arguments; a++) {
      reads |= refers_to(&operation->arguments[a], shares);
    }
    if (!reads) continue;
    const bl_operator *known = bl_operator_of(operation);
    bool in_place = bl_works_in_place(operation);
    if ((in_place && refers_to(&operation->arguments[0], shares)) ||
        refers_to(bl_operation_argument(operation, "out"), shares)) {
      return true;
    }
    /* Only ATen's operators say by their names that they write. */
    if (!*known->names && (operation->opaque || strchr(operation->op, '.'))) return true;
    if (in_place || (known->flags & BL_FRESH)) continue;
    for (size_t r = 0; r < operation->n_results; r++) shares[operation->results[r]] = true;
  }
  return false;
}
