/* The export schema's "graph" to a bl_graph. */
#include <stdlib.h>
#include <string.h>

#include "beamlet/element.h"
#include "file/readers.h"

typedef struct reader {
  bl_model *model;
  bl_graph *graph;
  json_t *indices;
  bl_error *error;
  bool autocast; /* within such a block */
} reader;

bl_dtype bl_schema_dtype(json_int_t number) {
  static const bl_dtype DTYPES[] = {
      [1] = BL_U8,   [2] = BL_I8,   [3] = BL_I16, [4] = BL_I32,   [5] = BL_I64,
      [6] = BL_F16,  [7] = BL_F32,  [8] = BL_F64, [12] = BL_BOOL, [13] = BL_BF16,
      [28] = BL_U16, [34] = BL_U32, [35] = BL_U64};
  return number > 0 && number < (json_int_t)BL_COUNT(DTYPES) ? DTYPES[number] : BL_ANY_DTYPE;
}

static const bl_size *read_size(const reader *r, const json_t *size) {
  const json_t *number = json_object_get(size, "as_int");
  const json_t *truth = json_object_get(size, "as_bool");
  const char *text =
      json_string_value(json_object_get(json_object_get(size, "as_expr"), "expr_str"));
  if (text) return bl_parse_size(r->model, text);
  return bl_size_leaf(r->model->arena, number || truth ? BL_SIZE_NUMBER : BL_SIZE_UNKNOWN,
                      number ? json_integer_value(number) : json_is_true(truth));
}

/* A size as it was in the example. */
static int64_t traced(const json_t *size) {
  const json_t *hint = json_object_get(json_object_get(size, "as_expr"), "hint");
  json_int_t value = json_integer_value(json_object_get(hint ? hint : size, "as_int"));
  return value > 0 && value < INT32_MAX ? value : 0;
}

static bl_value *add_value(reader *r, const char *name, bl_value_kind kind) {
  json_object_set_new(r->indices, name, json_integer((json_int_t)r->graph->n_values));
  bl_value *value = BL_PUSH(r->model->arena, r->graph->values, r->graph->n_values);
  *value = (bl_value){.name = bl_arena_printf(r->model->arena, "%s", name), .kind = kind};
  return value;
}

static void read_values(reader *r, const json_t *graph) {
  static const char *const SIZES[] = {"sym_int_values", "sym_bool_values"};
  const char *name = NULL;
  json_t *meta = NULL;
  json_object_foreach(json_object_get(graph, "tensor_values"), name, meta) {
    const json_t *sizes = json_object_get(meta, "sizes");
    bl_dtype dtype = bl_schema_dtype(json_integer_value(json_object_get(meta, "dtype")));
    bool plain = dtype && json_array_size(sizes) <= BL_MAX_RANK;
    bl_value *value = add_value(r, name, plain ? BL_VALUE_TENSOR : BL_VALUE_OTHER);
    value->dtype = dtype;
    for (; plain && value->rank < (int)json_array_size(sizes); value->rank++) {
      const bl_size *size = read_size(r, json_array_get(sizes, (size_t)value->rank));
      bool negative = size->op == BL_SIZE_NUMBER && size->value < 0;
      value->shape[value->rank] = negative ? read_size(r, NULL) : size;
      value->traced.shape[value->rank] = traced(json_array_get(sizes, (size_t)value->rank));
      value->traced.strides[value->rank] =
          traced(json_array_get(json_object_get(meta, "strides"), (size_t)value->rank));
    }
  }
  for (size_t i = 0; i < BL_COUNT(SIZES); i++) {
    json_object_foreach(json_object_get(graph, SIZES[i]), name, meta) {
      const bl_size *size = read_size(r, meta);
      bl_value *value = add_value(r, name, BL_VALUE_SIZE);
      value->dtype = BL_I64;
      value->shape[0] = size;
    }
  }
  json_object_foreach(json_object_get(graph, "sym_float_values"), name, meta) {
    add_value(r, name, BL_VALUE_REAL)->dtype = BL_F64;
  }
}

static bl_status refer(const reader *r, const json_t *name, bl_item *item) {
  const char *text = json_string_value(name);
  const json_t *index = text ? json_object_get(r->indices, text) : NULL;
  *item = (bl_item){.kind = BL_ITEM_VALUE, .integer = json_integer_value(index)};
  return index ? BL_OK : BL_MALFORMED(r->error, "graph");
}

/* One plain JSON value, or one of the schema's small unions around it. */
static bl_status read_item(const reader *r, const char *tag, const json_t *json, bl_item *item) {
  if (json_object_get(json, "name")) return refer(r, json_object_get(json, "name"), item);
  if (json_is_object(json)) {
    void *entry = json_object_iter((json_t *)json);
    if (!entry) return BL_MALFORMED(r->error, "graph");
    return read_item(r, json_object_iter_key(entry), json_object_iter_value(entry), item);
  }
  if (strcmp(tag, "as_name") == 0) return refer(r, json, item);
  if (strcmp(tag, "as_none") == 0) {
    item->kind = BL_ITEM_NONE;
  } else if (strcmp(tag, "as_scalar_type") == 0) {
    *item = (bl_item){.kind = BL_ITEM_DTYPE, .integer = bl_schema_dtype(json_integer_value(json))};
  } else if (strstr(tag, "float")) { /* infinities and NaN are strings */
    const char *text = json_string_value(json);
    *item = (bl_item){.kind = BL_ITEM_FLOAT,
                      .real = text ? strtod(text, NULL) : json_number_value(json)};
  } else if (json_is_string(json)) {
    *item = (bl_item){.kind = BL_ITEM_TEXT,
                      .text = bl_arena_printf(r->model->arena, "%s", json_string_value(json))};
  } else {
    *item =
        (bl_item){.kind = BL_ITEM_INT, .integer = json_integer_value(json) + json_is_true(json)};
  }
  return BL_OK;
}

/* A `with` block of Python's, whose one sub-graph runs once. */
static bool is_block(const bl_operation *operation) {
  return strcmp(operation->op, "higher_order.wrap_with_set_grad_enabled") == 0 ||
         strcmp(operation->op, "higher_order.wrap_with_autocast") == 0;
}

static bl_status read_body(const reader *outer, const json_t *json, bl_item *item);

static bl_status read_argument(const reader *r, const json_t *json, bl_operation *operation,
                               bl_argument *argument) {
  static const char READABLE[] =
      " as_none as_tensor as_tensors as_optional_tensor as_optional_tensors as_int as_ints "
      "as_float as_floats as_bool as_bools as_string as_strings as_sym_int as_sym_ints "
      "as_sym_bool as_sym_bools as_sym_float as_sym_floats as_scalar_type ";
  static const char HARMLESS[] = " as_device as_layout as_memory_format ";
  void *entry = json_object_iter((json_t *)json);
  if (!entry) return BL_MALFORMED(r->error, "graph");
  const char *tag = json_object_iter_key(entry);
  const json_t *content = json_object_iter_value(entry);
  char word[64];
  snprintf(word, sizeof word, " %s ", tag);
  bool readable = strstr(READABLE, word);
  bool list = readable && json_is_array(content);
  argument->n_items = list ? json_array_size(content) : 1;
  argument->items = BL_NEW(r->model->arena, bl_item, argument->n_items);
  if (!readable) {
    argument->items[0].kind = BL_ITEM_OTHER;
    operation->opaque |= !strstr(HARMLESS, word);
    bool body = strcmp(tag, "as_graph") == 0 && operation->op && !is_block(operation);
    return body ? read_body(r, json_object_get(content, "graph"), argument->items) : BL_OK;
  }
  for (size_t i = 0; i < argument->n_items; i++) {
    BL_TRY(read_item(r, tag, list ? json_array_get(content, i) : content, &argument->items[i]));
  }
  return BL_OK;
}

static void name_operation(bl_arena *arena, const char *target, bl_operation *operation) {
  static const char OPS[] = "torch.ops.";
  static const char ATEN[] = "aten.";
  operation->overload = "";
  bool registered = strncmp(target, OPS, strlen(OPS)) == 0;
  if (registered) target += strlen(OPS);
  char *name = bl_arena_printf(arena, "%s", target);
  char *dot = strrchr(name, '.');
  if (registered && dot && dot != strchr(name, '.')) {
    *dot = '\0';
    operation->overload = dot + 1;
  }
  operation->op = registered && strncmp(name, ATEN, strlen(ATEN)) == 0 ? name + strlen(ATEN) : name;
}

static bl_status read_results(const reader *r, const json_t *outputs, bl_operation *operation) {
  bl_arena *arena = r->model->arena;
  for (size_t i = 0; i < json_array_size(outputs); i++) {
    bl_argument results = {0};
    BL_TRY(read_argument(r, json_array_get(outputs, i), operation, &results));
    for (size_t j = 0; j < results.n_items; j++) {
      if (results.items[j].kind != BL_ITEM_VALUE) continue;
      *BL_PUSH(arena, operation->results, operation->n_results) = (int)results.items[j].integer;
    }
  }
  return BL_OK;
}

static bl_status read_operation(const reader *r, const json_t *node, bl_operation *operation) {
  bl_arena *arena = r->model->arena;
  const char *target = json_string_value(json_object_get(node, "target"));
  const json_t *inputs = json_object_get(node, "inputs");
  const json_t *outputs = json_object_get(node, "outputs");
  if (!target) return BL_MALFORMED(r->error, "graph");
  name_operation(arena, target, operation);
  operation->n_arguments = json_array_size(inputs);
  operation->arguments = BL_NEW(arena, bl_argument, operation->n_arguments);
  for (size_t i = 0; i < operation->n_arguments; i++) {
    const json_t *input = json_array_get(inputs, i);
    bl_argument *argument = &operation->arguments[i];
    if (!(argument->name = bl_json_text(arena, input, "name")))
      return BL_MALFORMED(r->error, "graph");
    BL_TRY(read_argument(r, json_object_get(input, "arg"), operation, argument));
  }
  return read_results(r, outputs, operation);
}

static bl_status read_nodes(reader *r, const json_t *graph);

static bl_status read_body(const reader *outer, const json_t *json, bl_item *item) {
  bl_graph *graph = BL_NEW(outer->model->arena, bl_graph, 1);
  reader r = {outer->model, graph, json_object(), outer->error, outer->autocast};
  bl_operation inputs = {0};
  bl_operation outputs = {0};
  read_values(&r, json);
  bl_status status = read_results(&r, json_object_get(json, "inputs"), &inputs);
  if (status == BL_OK) status = read_nodes(&r, json);
  if (status == BL_OK) status = read_results(&r, json_object_get(json, "outputs"), &outputs);
  json_decref(r.indices);
  graph->inputs = inputs.results;
  graph->n_inputs = inputs.n_results;
  graph->outputs = outputs.results;
  graph->n_outputs = outputs.n_results;
  *item = (bl_item){.kind = BL_ITEM_GRAPH, .graph = graph};
  return status;
}

/* Reads a sub-graph into the graph, with `operands` as its inputs, and gives its outputs. */
static bl_status splice(const reader *outer, const json_t *graph, const bl_item *operands,
                        size_t n_operands, bool autocast, bl_operation *results) {
  reader r = {outer->model, outer->graph, json_object(), outer->error, autocast};
  const json_t *inputs = json_object_get(graph, "inputs");
  const json_t *outputs = json_object_get(graph, "outputs");
  bl_status status = json_array_size(inputs) == n_operands ? BL_OK : BL_MALFORMED(r.error, "graph");
  read_values(&r, graph);
  for (size_t i = 0; status == BL_OK && i < n_operands; i++) {
    bl_argument input = {0};
    status = read_argument(&r, json_array_get(inputs, i), results, &input);
    const bl_value *own =
        status == BL_OK && input.n_items ? bl_item_value(r.graph, input.items) : NULL;
    if (own && operands[i].kind == BL_ITEM_VALUE)
      json_object_set_new(r.indices, own->name, json_integer(operands[i].integer));
  }
  if (status == BL_OK) status = read_nodes(&r, graph);
  if (status == BL_OK) status = read_results(&r, outputs, results);
  json_decref(r.indices);
  return status;
}

static void add_unary(const reader *r, const char *op, bl_item operand, int result) {
  bl_arena *arena = r->model->arena;
  bl_operation *operation = BL_PUSH(arena, r->graph->operations, r->graph->n_operations);
  *operation = (bl_operation){
      op, "default", BL_NEW(arena, bl_argument, 1), 1, BL_NEW(arena, int, 1), 1, false};
  operation->results[0] = result;
  operation->arguments[0] = (bl_argument){"self", BL_NEW(arena, bl_item, 1), 1};
  operation->arguments[0].items[0] = operand;
}

/* A block becomes its operations. Its settings come before its sub-graph, and its operands after.
 */
static bl_status read_block(reader *r, const json_t *node, const bl_operation *whole) {
  const json_t *graph = NULL;
  bl_item *operands = NULL;
  size_t n_operands = 0;
  bl_operation inner = {0};
  for (size_t a = 0; a < whole->n_arguments; a++) {
    for (size_t i = 0; graph && i < whole->arguments[a].n_items; i++)
      *BL_PUSH(r->model->arena, operands, n_operands) = whole->arguments[a].items[i];
    const json_t *argument =
        json_object_get(json_array_get(json_object_get(node, "inputs"), a), "arg");
    if (!graph) graph = json_object_get(json_object_get(argument, "as_graph"), "graph");
  }
  BL_TRY(
      splice(r, graph, operands, n_operands, r->autocast || strstr(whole->op, "autocast"), &inner));
  if (inner.n_results != whole->n_results) return BL_MALFORMED(r->error, "graph");
  for (size_t i = 0; i < whole->n_results; i++)
    add_unary(r, "alias", (bl_item){.kind = BL_ITEM_VALUE, .integer = inner.results[i]},
              whole->results[i]);
  return BL_OK;
}

/* A graph does not show the conversions of autocast, but each result has the dtype that they led
 * to. Only the norms take wider weights as they are. */
static void convert_arguments(const reader *r, const bl_operation *operation) {
  bl_graph *graph = r->graph;
  const char *last = strrchr(operation->op, '_');
  if (operation->opaque || operation->n_results == 0 || (last && !last[1])) return; /* in place */
  bl_dtype dtype = graph->values[operation->results[0]].dtype;
  if (!bl_dtype_is_float(dtype) || (dtype < BL_F32 && strstr(operation->op, "_norm"))) return;
  for (size_t a = 0; a < operation->n_arguments; a++) {
    const bl_argument *argument = &operation->arguments[a];
    for (bl_item *item = argument->items; item < argument->items + argument->n_items; item++) {
      const bl_value *value = bl_item_value(graph, item);
      if (!value || value->rank == 0 || !bl_dtype_is_float(value->dtype) || value->dtype == dtype ||
          value->dtype == BL_F64)
        continue;
      bl_value converted = *value;
      converted.dtype = dtype;
      add_unary(r, "_to_copy", *item, (int)graph->n_values);
      item->integer = (int64_t)graph->n_values;
      *BL_PUSH(r->model->arena, graph->values, graph->n_values) = converted;
    }
  }
}

static bl_status read_nodes(reader *r, const json_t *graph) {
  const json_t *nodes = json_object_get(graph, "nodes");
  for (size_t i = 0; i < json_array_size(nodes); i++) {
    bl_operation operation = {0};
    BL_TRY(read_operation(r, json_array_get(nodes, i), &operation));
    if (is_block(&operation)) {
      BL_TRY(read_block(r, json_array_get(nodes, i), &operation));
      continue;
    }
    if (r->autocast) convert_arguments(r, &operation);
    *BL_PUSH(r->model->arena, r->graph->operations, r->graph->n_operations) = operation;
  }
  return BL_OK;
}

bl_status bl_read_graph(bl_model *model, const json_t *graph, json_t *indices, bl_error *error) {
  reader r = {model, &model->graph, indices, error, false};
  read_values(&r, graph);
  BL_TRY(read_nodes(&r, graph));
  return bl_correct_states(model, error);
}
