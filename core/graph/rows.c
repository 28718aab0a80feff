/* The proof that a graph is row-wise.
 *
 * Dimension 0 of each input must be a symbol, and its other sizes fixed. A tensor "has rows" if one
 * of its sizes is a multiple of such a symbol: that dimension is then [outer, rows, inner] made
 * flat, where outer * inner is the multiple. The proof goes through every operator, used or not,
 * since one that works in place can change a value through a view. Each must keep rows apart, and
 * must let the number of rows into nothing but a shape. In a graph that is not row-wise, the
 * operators that pass can still take many events at once. */
#include <string.h>

#include "graph/operators.h"

enum { FIXED = -1, IRREGULAR = -2 };

typedef struct label {
  int dim; /* that holds the rows; or FIXED, or IRREGULAR */
  int symbol;
  int64_t factor;
  int64_t outer;
} label;

typedef struct site {
  const bl_graph *graph;
  label *labels;
  const bl_operation *operation;
  const bl_operator *known;
  const bl_value *first; /* the first argument, if it is a value */
  label first_label, result_label;
  const bl_value *result;
} site;

static label label_of(const bl_value *value) {
  label found = {.dim = FIXED, .outer = 1};
  if (value->kind > BL_VALUE_SIZE) return (label){.dim = IRREGULAR};
  if (value->kind == BL_VALUE_SIZE) {
    if (value->shape[0]->op == BL_SIZE_UNKNOWN) found.dim = IRREGULAR;
    return found;
  }
  for (int d = 0; d < value->rank; d++) {
    if (value->shape[d]->op == BL_SIZE_NUMBER) continue;
    bool regular =
        found.dim == FIXED && bl_size_multiple(value->shape[d], &found.symbol, &found.factor);
    found.dim = regular ? d : IRREGULAR;
  }
  return found;
}

static bool is_varying_size(const bl_value *value) {
  return value && value->kind == BL_VALUE_SIZE && value->shape[0]->op != BL_SIZE_NUMBER;
}

/* The product of some sizes, none of which is the rows'. As a double it cannot overflow. */
static double product(const bl_value *value, int first, int end) {
  double result = 1;
  for (int d = first; d < end; d++) result *= (double)value->shape[d]->value;
  return result;
}

/* A tensor argument: its dimension that holds the rows, counted from the end (-1 is the last), or 0
 * if it has none or is absent. */
static int rows_from_end(const site *s, const bl_argument *argument, size_t item) {
  const bl_value *value =
      argument && item < argument->n_items ? bl_item_value(s->graph, &argument->items[item]) : NULL;
  int dim = value ? s->labels[value - s->graph->values].dim : FIXED;
  return dim < 0 ? 0 : dim - value->rank;
}

static bool others_fixed(const site *s) {
  for (size_t a = 1; a < s->operation->n_arguments; a++) {
    const bl_argument *argument = &s->operation->arguments[a];
    for (size_t i = 0; i < argument->n_items; i++) {
      if (rows_from_end(s, argument, i)) return false;
    }
  }
  return true;
}

static bool names_rows(const site *s, int64_t dim) {
  return (dim < 0 ? dim + s->first->rank : dim) == s->first_label.dim;
}

static bool along_others(const site *s) {
  const bl_argument *dims = bl_operation_argument(s->operation, "dim");
  if (!dims) dims = bl_operation_argument(s->operation, "dims");
  if (s->first_label.dim < 0) return false;
  if (!dims || dims->n_items == 0) {
    return s->known->number != BL_ALL_DIMS && !names_rows(s, s->known->number);
  }
  for (size_t i = 0; i < dims->n_items; i++) {
    if (dims->items[i].kind != BL_ITEM_INT || names_rows(s, dims->items[i].integer)) return false;
  }
  return true;
}

static bool slices_all(const site *s) {
  const bl_argument *start = bl_operation_argument(s->operation, "start");
  return (!start || bl_operation_int(s->operation, "start", 1) == 0) &&
         bl_operation_int(s->operation, "end", INT64_MAX) == INT64_MAX &&
         bl_operation_int(s->operation, "step", 1) == 1;
}

/* Whether every tensor argument has its rows where the first has. */
static bool rows_agree(const site *s) {
  for (size_t a = 1; a < s->operation->n_arguments; a++) {
    const bl_value *value = s->operation->arguments[a].n_items
                                ? bl_item_value(s->graph, s->operation->arguments[a].items)
                                : NULL;
    if (!value || value->kind != BL_VALUE_TENSOR) continue;
    const label *own = &s->labels[value - s->graph->values];
    if (own->dim != s->first_label.dim || own->factor != s->first_label.factor) return false;
  }
  return true;
}

static bool trailing_only(const site *s) {
  int64_t count = s->known->number;
  if (count < 0) {
    const bl_argument *list =
        bl_operation_argument(s->operation, count == BL_BY_PAD ? "pad" : "normalized_shape");
    if (!list) return false;
    count = (int64_t)list->n_items / (count == BL_BY_PAD ? 2 : 1);
  }
  return s->first_label.dim >= 0 && s->first_label.dim < s->first->rank - count && others_fixed(s);
}

/* The factors are the last two tensors. Neither may have rows in the dimension that is summed. */
static bool product_keeps_rows(const site *s) {
  bool adds = strcmp(s->operation->op, "addmm") == 0 || strcmp(s->operation->op, "baddbmm") == 0;
  if (s->operation->n_arguments < 2U + adds) return false;
  const bl_argument *left = &s->operation->arguments[adds];
  const bl_argument *right = left + 1;
  const bl_value *value = right->n_items ? bl_item_value(s->graph, right->items) : NULL;
  return value && rows_from_end(s, left, 0) != -1 &&
         rows_from_end(s, right, 0) != (value->rank == 1 ? -1 : -2);
}

static bool attends_within_rows(const site *s) {
  for (size_t a = 0; a < s->operation->n_arguments; a++) {
    int dim = rows_from_end(s, &s->operation->arguments[a], 0);
    if (dim == -1 || dim == -2) return false;
  }
  return !bl_operation_int(s->operation, "enable_gqa", 0);
}

/* The batch is the second dimension from the end, but for a sequence's with `batch_first`. */
static bool recurs_within_rows(const site *s) {
  for (size_t a = 0; a < s->operation->n_arguments; a++) {
    const bl_argument *argument = &s->operation->arguments[a];
    int wanted = a == 0 ? -2 - (bl_operation_int(s->operation, "batch_first", 0) != 0)
                 : strcmp(argument->name, "hx") == 0 ? -2
                                                     : 0;
    for (size_t i = 0; i < argument->n_items; i++) {
      if (rows_from_end(s, argument, i) != wanted) return false;
    }
  }
  const bl_value *last = &s->graph->values[s->operation->results[s->operation->n_results - 1]];
  return strcmp(s->operation->overload, "data") != 0 && last->rank == s->first->rank;
}

/* Every operand's rows must have the letter that the result's have. */
static bool einsum_keeps_rows(const site *s) {
  const bl_argument *equation = bl_operation_argument(s->operation, "equation");
  const bl_argument *tensors = bl_operation_argument(s->operation, "tensors");
  const char *term = equation && equation->n_items && equation->items[0].kind == BL_ITEM_TEXT
                         ? equation->items[0].text
                         : NULL;
  const char *arrow = term ? strstr(term, "->") : NULL;
  if (!arrow || !tensors || strpbrk(term, ". ") || s->result_label.dim < 0 ||
      strlen(arrow + 2) != (size_t)s->result->rank) {
    return false;
  }
  char letter = arrow[2 + s->result_label.dim];
  for (size_t i = 0; i < tensors->n_items && term < arrow; i++) {
    int length = (int)strcspn(term, ",-");
    int dim = rows_from_end(s, tensors, i);
    if (dim && (length + dim < 0 || term[length + dim] != letter)) return false;
    term += length + 1;
  }
  return true;
}

static bool lookup_keeps_rows(const site *s) {
  if (s->first_label.dim == FIXED) return true;
  return strcmp(s->operation->op, "index_select") == 0 && others_fixed(s) && along_others(s);
}

/* Either the table is fixed, or the indices are and leave its rows alone. */
static bool index_keeps_rows(const site *s) {
  const bl_argument *indices = bl_operation_argument(s->operation, "indices");
  if (!indices) return false;
  for (size_t i = 0; i < indices->n_items; i++) {
    const bl_value *index = bl_item_value(s->graph, &indices->items[i]);
    if (index && (index->dtype == BL_BOOL || index->dtype == BL_U8)) return false;
  }
  size_t dim = (size_t)s->first_label.dim;
  return s->first_label.dim == FIXED ||
         (others_fixed(s) && (dim >= indices->n_items || indices->items[dim].kind == BL_ITEM_NONE));
}

static bool repeats_alike(const site *s) {
  if (s->first_label.dim >= 0) return s->first_label.factor == s->result_label.factor;
  int dim = s->result_label.dim - (s->result->rank - s->first->rank);
  return dim < 0 || s->first->shape[dim]->value == 1;
}

/* As many entries must come before each row's, in memory order, as before. */
static bool reshapes_within_rows(const site *s) {
  if (s->first_label.dim < 0 || s->result_label.dim < 0 ||
      strcmp(s->operation->overload, "dtype") == 0) {
    return false;
  }
  double before = product(s->first, 0, s->first_label.dim) * (double)s->first_label.outer;
  double outer = before / product(s->result, 0, s->result_label.dim);
  if (!(outer >= 1 && outer < 0x1p53) || outer != (double)(int64_t)outer) return false;
  s->labels[s->operation->results[0]].outer = (int64_t)outer;
  return s->result_label.factor % (int64_t)outer == 0;
}

static bool pattern_holds(const site *s) {
  switch (s->known->pattern) {
  case BL_POINTWISE:
  case BL_REORDER:
  case BL_FILL: return true;
  case BL_EINSUM: return einsum_keeps_rows(s);
  default: break;
  }
  if (!s->first || s->first->kind != BL_VALUE_TENSOR) return false;
  switch (s->known->pattern) {
  case BL_RESHAPE: return reshapes_within_rows(s);
  case BL_REPEAT: return repeats_alike(s);
  case BL_ALONG: return along_others(s);
  case BL_SLICE: return along_others(s) || slices_all(s);
  case BL_SAME_ROWS: return along_others(s) && rows_agree(s);
  case BL_TRAILING: return trailing_only(s);
  case BL_SAMPLES:
    return s->first_label.dim == 0 && others_fixed(s) &&
           !bl_operation_int(s->operation, "training", 0);
  case BL_PRODUCT: return product_keeps_rows(s);
  case BL_ATTENTION: return attends_within_rows(s);
  case BL_RECURRENT: return recurs_within_rows(s);
  case BL_LOOKUP: return lookup_keeps_rows(s);
  case BL_INDEX: return index_keeps_rows(s);
  default: return false;
  }
}

static bool is_shape_argument(const bl_argument *argument) {
  static const char *const NAMES[] = {"size", "shape", "sizes", "repeats"};
  for (size_t i = 0; i < BL_COUNT(NAMES); i++) {
    if (strcmp(argument->name, NAMES[i]) == 0) return true;
  }
  return false;
}

/* Finds the label of the arguments' rows, if they have any. Returns a fault, or NULL. */
static const char *scan_arguments(const site *s, const label **rows, bool *varying) {
  bl_pattern pattern = s->known->pattern;
  bool shapes = pattern == BL_RESHAPE || pattern == BL_FILL || pattern == BL_REPEAT;
  for (size_t a = 0; a < s->operation->n_arguments; a++) {
    const bl_argument *argument = &s->operation->arguments[a];
    for (size_t i = 0; i < argument->n_items; i++) {
      const bl_value *value = bl_item_value(s->graph, &argument->items[i]);
      if (is_varying_size(value)) {
        if (!shapes || !is_shape_argument(argument)) return "uses the number of rows";
        *varying = true;
      }
      const label *own = value ? &s->labels[value - s->graph->values] : NULL;
      if (!own || own->dim < 0) continue;
      if (*rows && (*rows)->symbol != own->symbol) return "joins the rows of two inputs";
      if (*rows && (*rows)->outer != own->outer) return "mixes rows";
      *rows = own;
    }
  }
  return NULL;
}

static const char *fault_of(site *s) {
  const bl_operation *operation = s->operation;
  bl_pattern pattern = s->known->pattern;
  const label *rows = NULL;
  bool varying = false;
  if (operation->opaque) return "cannot be looked into";
  for (size_t r = 0; r < operation->n_results; r++) {
    if (s->labels[operation->results[r]].dim == IRREGULAR)
      return "has a result that is not one of rows";
  }
  if (pattern == BL_SIZES) return NULL;
  for (size_t r = 0; r < operation->n_results; r++) {
    if (is_varying_size(&s->graph->values[operation->results[r]])) return "makes a size from data";
  }
  const char *fault = scan_arguments(s, &rows, &varying);
  if (fault || (!rows && !varying)) return fault;
  if (pattern == BL_MIXES) return "is not known to keep rows apart";
  if (operation->n_results == 0) return "mixes rows";
  for (size_t r = 0; r < operation->n_results; r++) {
    const bl_value *result = &s->graph->values[operation->results[r]];
    label *own = &s->labels[operation->results[r]];
    if (rows) own->outer = rows->outer;
    /* new_zeros takes only a dtype from its tensor, and batch norm adds empty results. */
    bool exempt =
        pattern == BL_FILL || (own->dim == FIXED && product(result, 0, result->rank) == 0);
    if (!exempt && (own->dim == FIXED || (rows && own->symbol != rows->symbol)))
      return "mixes rows";
  }
  s->result = &s->graph->values[operation->results[0]];
  s->result_label = s->labels[operation->results[0]];
  if (operation->n_arguments && operation->arguments[0].n_items) {
    s->first = bl_item_value(s->graph, operation->arguments[0].items);
    if (s->first) s->first_label = s->labels[s->first - s->graph->values];
  }
  return pattern_holds(s) ? NULL : "mixes rows";
}

static bool has_plain_rows(const label *own) {
  return own->dim == 0 && own->factor == 1;
}

/* Where rows are not outermost in their dimension, one event's do not follow another's. */
static bool rows_are_outermost(const site *s) {
  for (size_t a = 0; a < s->operation->n_arguments; a++) {
    const bl_argument *argument = &s->operation->arguments[a];
    for (const bl_item *item = argument->items; item < argument->items + argument->n_items;
         item++) {
      if (item->kind == BL_ITEM_VALUE && s->labels[item->integer].outer > 1) return false;
    }
  }
  return s->operation->n_results == 0 || s->labels[s->operation->results[0]].outer == 1;
}

/* Goes through all operations, and returns the first fault. */
static const char *check_operations(bl_arena *arena, const bl_graph *graph, label *labels,
                                    bool *joinable) {
  const char *first = NULL;
  for (size_t i = 0; i < graph->n_operations; i++) {
    const bl_operation *operation = &graph->operations[i];
    site s = {graph, labels, operation, .known = bl_operator_of(operation)};
    const char *fault = fault_of(&s);
    joinable[i] = !fault && rows_are_outermost(&s);
    if (fault && !first) first = bl_arena_printf(arena, "%s %s", operation->op, fault);
  }
  return first;
}

static const char *find_fault(bl_arena *arena, const bl_graph *graph, label *labels,
                              bool *joinable) {
  const char *fault = check_operations(arena, graph, labels, joinable);
  for (size_t i = 0; i < graph->n_inputs; i++) {
    if (has_plain_rows(&labels[graph->inputs[i]])) continue;
    return bl_arena_printf(arena, "input %s does not vary in dimension 0 alone",
                           graph->values[graph->inputs[i]].name);
  }
  for (size_t i = 0; !fault && i < graph->n_outputs; i++) {
    if (has_plain_rows(&labels[graph->outputs[i]])) continue;
    return bl_arena_printf(arena, "output %zu does not have one entry for each row", i);
  }
  return graph->n_inputs ? fault : "it has no inputs";
}

bl_rows bl_graph_rows(bl_arena *arena, const bl_graph *graph) {
  label *labels = BL_NEW(arena, label, graph->n_values);
  double widest = 1;
  for (size_t i = 0; i < graph->n_values; i++) {
    const bl_value *value = &graph->values[i];
    label own = labels[i] = label_of(value);
    if (own.dim < 0) continue;
    double bytes = product(value, 0, own.dim) * product(value, own.dim + 1, value->rank) *
                   (double)own.factor * (double)bl_dtype_size(value->dtype);
    if (bytes > widest) widest = bytes < 1e15 ? bytes : 1e15;
  }
  bool *joinable = BL_NEW(arena, bool, graph->n_operations);
  const char *fault = find_fault(arena, graph, labels, joinable);
  return (bl_rows){!fault, fault, (size_t)widest, joinable};
}
