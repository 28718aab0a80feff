#include "module/script.h"

#include <string.h>

#include "beamlet/element.h"

/* One module's use of a file. It is the `handle` of its own `loaded`. */
typedef struct script {
  bl_model file;
  bl_loaded loaded;
  bl_engine engine;
  bl_code code;
  const bl_loaded *shared; /* with the weights */
  const bl_script_info *info;
  bl_slot *slots;
  bl_results results; /* of the trial */
} script;

/* Control flow may change what a module returns, and then the outputs would be mixed up. */
static bl_status run(void *handle, void **session, const bl_engine_call *call, bl_error *error) {
  script *s = handle;
  bl_results results;
  bl_engine_call own = *call;
  own.slots = s->slots;
  own.results = s->file.n_outputs ? &results : &s->results;
  BL_TRY(s->shared->engine->run(s->shared->handle, session, &own, error));
  if (strcmp(own.results->names, s->results.names) == 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE,
                 "the number, keys or order of its results change with the input");
}

/* ---- Inputs ---- */

static bool has_parts(const bl_formal *argument) {
  return argument->kind >= BL_FORMAL_TUPLE;
}

static size_t parts_given(const script *s, size_t argument) {
  size_t count = 0;
  for (size_t i = 0; i < s->file.n_inputs; i++) count += s->slots[i].argument == argument;
  return count;
}

static void add_port(script *s, size_t argument, const char *name, const char *key) {
  s->slots[s->file.n_inputs] = (bl_slot){argument, key};
  s->file.inputs[s->file.n_inputs++] = (bl_port){.name = name, .label = name};
}

/* An entry is "x", or "x.KEY" for a part of a tuple, a list or a dict. */
static bl_status add_by_name(script *s, const char *model, const char *name, bl_error *error) {
  bl_nearest nearest = {.wanted = name};
  size_t length = strcspn(name, ".");
  for (size_t a = 0; a < s->info->n_arguments; a++) {
    const bl_formal *argument = &s->info->arguments[a];
    bl_nearest_try(&nearest, argument->name);
    if (strlen(argument->name) != length || strncmp(argument->name, name, length) != 0) continue;
    const char *wanted = argument->name;
    if (argument->kind == BL_FORMAL_DICT) {
      wanted = name[length] ? name : bl_arena_printf(s->file.arena, "%s.KEY", name);
    } else if (has_parts(argument)) {
      wanted = bl_arena_printf(s->file.arena, "%s.%zu", argument->name, parts_given(s, a));
    }
    if (strcmp(name, wanted) != 0) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s takes '%s' here, not '%s'", model, wanted, name);
    }
    add_port(s, a, name, name[length] ? name + length + 1 : NULL);
    return BL_OK;
  }
  bl_error_set(error, "%s has no input '%s'", model, name);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

/* A list takes all entries that are left. bl_bind_entries refuses too many. */
static void add_in_order(script *s, size_t n_entries) {
  for (size_t a = 0; a < s->info->n_arguments; a++) {
    const bl_formal *argument = &s->info->arguments[a];
    if (argument->kind == BL_FORMAL_DICT) return;
    size_t most = argument->kind == BL_FORMAL_LIST ? n_entries
                  : has_parts(argument)            ? argument->length
                                                   : 1;
    for (size_t part = 0; part < most && s->file.n_inputs < n_entries; part++) {
      const char *dotted = bl_arena_printf(s->file.arena, "%s.%zu", argument->name, part);
      add_port(s, a, has_parts(argument) ? dotted : argument->name, NULL);
    }
  }
}

static bl_status check_arguments(const script *s, bl_error *error) {
  for (size_t a = 0; a < s->info->n_arguments; a++) {
    const bl_formal *argument = &s->info->arguments[a];
    size_t given = parts_given(s, a);
    if (!given && argument->optional) continue;
    if (argument->kind == BL_FORMAL_OTHER) {
      return BL_FAIL(error, BL_ERR_MODULE,
                     "its input %s is not a tensor, a number, or a tuple, list or dict of tensors",
                     argument->name);
    }
    if (argument->kind == BL_FORMAL_TUPLE && given != argument->length) {
      return BL_FAIL(error, BL_ERR_MODULE, "its input %s has %zu tensors, but the job gives %zu",
                     argument->name, argument->length, given);
    }
    if (given) continue;
    return BL_FAIL(
        error, BL_ERR_MODULE, "the job does not give its input %s%s", argument->name,
        argument->kind == BL_FORMAL_DICT ? ", a dict, whose tensors go by NAME.KEY" : "");
  }
  if (s->file.n_inputs > 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "it gets no input");
}

static bl_status check_behaviour(const bl_script_info *info, bl_error *error) {
  if (info->training) {
    return BL_FAIL(
        error, BL_ERR_MODULE,
        "it has dropout or batch norm fixed in training mode; call eval() before torch.jit.trace");
  }
  if (!info->keeps_state) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE,
                 "it keeps state from call to call, so an event's result would depend on others");
}

/* Inputs are dense, since view() needs that, and copies, since the module may overwrite them. */
static script *new_script(bl_arena *arena, const bl_loaded *shared, size_t n_inputs) {
  script *s = BL_NEW(arena, script, 1);
  s->shared = shared;
  s->info = shared->engine->describe(shared->handle);
  s->slots = BL_NEW(arena, bl_slot, n_inputs);
  s->file = *shared->file;
  s->file.arena = arena;
  s->file.inputs = BL_NEW(arena, bl_port, n_inputs);
  if (s->info->real == BL_F16 || s->info->real == BL_BF16) s->file.tolerance = 2e-2;
  s->engine = *shared->engine;
  s->engine.run = run;
  s->code = (bl_code){.layouts = BL_NEW(arena, bl_layout, n_inputs), .writes_inputs = true};
  for (size_t i = 0; i < n_inputs; i++) {
    for (int d = 0; d < BL_MAX_RANK; d++) s->code.layouts[i].strides[d] = BL_STRIDE_DENSE;
  }
  s->loaded = (bl_loaded){&s->file, &s->code, &s->engine, s, .library = -1};
  return s;
}

bl_status bl_script_name_inputs(bl_inference *m, bl_setup *setup, bl_error *error) {
  size_t n_entries = m->inputs->kind == BL_NODE_TEXT ? 1 : m->inputs->n_items;
  BL_TRY_IN(bl_loaded_start(m->loaded, setup, error), error, "%s", m->model);
  script *s = new_script(bl_setup_arena(setup), m->loaded, n_entries);
  BL_TRY_IN(check_behaviour(s->info, error), error, "%s", m->model);
  m->file = &s->file;
  m->loaded = &s->loaded;
  if (m->inputs->kind != BL_NODE_MAP) add_in_order(s, n_entries);
  for (size_t i = 0; m->inputs->kind == BL_NODE_MAP && i < n_entries; i++) {
    bl_setup_at(setup, m->inputs->items[i]);
    BL_TRY(add_by_name(s, m->model, m->inputs->items[i]->key, error));
  }
  bl_setup_at(setup, m->inputs);
  BL_TRY_IN(check_arguments(s, error), error, "%s", m->model);
  return BL_OK;
}

bl_dtype bl_script_dtype(const bl_inference *m, const bl_binding *binding, bl_dtype so_far,
                         bl_dtype feature) {
  const script *s = m->loaded->handle;
  bl_formal_kind kind = s->info->arguments[s->slots[binding - m->in].argument].kind;
  if (kind == BL_FORMAL_FLOAT) return BL_F64;
  if (kind == BL_FORMAL_INT) return BL_I64;
  if (kind == BL_FORMAL_BOOL) return BL_BOOL;
  if (bl_dtype_is_float(so_far) || bl_dtype_is_float(feature)) {
    return s->info->real ? s->info->real : BL_F32;
  }
  return feature == BL_BOOL && so_far != BL_I64 ? BL_BOOL : BL_I64;
}

static void take(bl_model *file, size_t input, const bl_tensor *shape) {
  bl_value *value = file->inputs[input].value = BL_NEW(file->arena, bl_value, 1);
  *value = (bl_value){.name = file->inputs[input].name, .dtype = shape->dtype, .rank = shape->rank};
  for (int d = 0; d < shape->rank; d++) {
    bool varies = shape->shape[d] < 0;
    value->shape[d] = bl_size_leaf(file->arena, varies ? BL_SIZE_SYMBOL : BL_SIZE_NUMBER,
                                   varies ? (int64_t)file->n_symbols : shape->shape[d]);
    if (varies)
      *BL_PUSH(file->arena, file->symbols, file->n_symbols) = (bl_symbol){"n", 0, INT64_MAX};
  }
}

void bl_script_take(const bl_inference *m, const bl_binding *binding, const bl_tensor *shape) {
  take(&((script *)m->loaded->handle)->file, (size_t)(binding - m->in), shape);
}

/* ---- Outputs ---- */

static bl_status name_outputs(script *s, bl_setup *setup, const bl_shapes *shapes,
                              bl_error *error) {
  bl_model *file = &s->file;
  BL_TRY(bl_trial_rows(&s->loaded, setup, shapes, file->trial_rows, error));
  if (s->results.count == 0) return BL_FAIL(error, BL_ERR_MODULE, "it returns no tensor");
  file->n_outputs = s->results.count;
  file->outputs = BL_NEW(file->arena, bl_port, file->n_outputs);
  const char *name = s->results.names;
  for (size_t i = 0; i < file->n_outputs; i++) {
    int length = (int)strcspn(name, "\n");
    bl_port *port = &file->outputs[i];
    if (length) port->name = bl_arena_printf(file->arena, "%.*s", length, name);
    port->label = length ? port->name : bl_arena_printf(file->arena, "%zu", i);
    name += length + 1;
  }
  return BL_OK;
}

static bl_tensor *bound_inputs(const void *m, bl_arena *arena, int64_t rows) {
  return bl_trial_inputs(m, arena, rows);
}

bl_status bl_script_name_outputs(bl_inference *m, bl_setup *setup, bl_error *error) {
  bl_setup_at(setup, bl_setup_param(setup, "model"));
  BL_TRY_IN(
      name_outputs(m->loaded->handle, setup, &(bl_shapes){bound_inputs, m, m->max_rows}, error),
      error, "%s", m->model);
  return BL_OK;
}

/* ---- For a module's own network ---- */

bl_status bl_script_for_tensors(bl_loaded **loaded, bl_setup *setup, const bl_tensor *inputs,
                                size_t n_inputs, const bl_shapes *shapes, bl_error *error) {
  script *s = new_script(bl_setup_arena(setup), *loaded, n_inputs);
  *loaded = &s->loaded;
  BL_TRY(check_behaviour(s->info, error));
  add_in_order(s, n_inputs);
  BL_TRY(check_arguments(s, error));
  for (size_t i = 0; i < s->file.n_inputs; i++) {
    bl_tensor input = inputs[i];
    if (bl_dtype_is_float(input.dtype) && s->info->real) input.dtype = s->info->real;
    take(&s->file, i, &input);
  }
  return name_outputs(s, setup, shapes, error);
}
