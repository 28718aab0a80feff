/* The parts of bl_model_new. */
#ifndef BEAMLET_PYTORCH_READERS_H
#define BEAMLET_PYTORCH_READERS_H

#include "file/model.h"

/* models/model.json: the graph, and from it the inputs, outputs, symbols and guards. */
BL_MUST_USE bl_status bl_read_program(bl_model *model, const json_t *program, bl_error *error);
/* The "graph" within it. `indices` gets the number of each value, by its name. */
BL_MUST_USE bl_status bl_read_graph(bl_model *model, const json_t *graph, json_t *indices,
                                    bl_error *error);
#define BL_MANIFEST "beamlet/manifest.json"
/* The manifest: code, references and more guards. */
BL_MUST_USE bl_status bl_read_manifest(bl_model *model, const json_t *manifest, bl_error *error);
/* The code of aoti_compile_and_package in `folder`. Without a graph, its inputs and outputs too. */
BL_MUST_USE bl_status bl_read_package(bl_model *model, const char *folder, bl_error *error);

/* Names the leaves of a serialised pytree. Those of a call's (args, kwargs) start from
 * `arguments`, the JSON list of forward()'s names, which may be NULL. */
BL_MUST_USE bl_status bl_read_leaves(bl_arena *arena, const char *spec, bool call,
                                     const json_t *arguments, const char ***names, size_t *n_names,
                                     bl_error *error);

/* Reads SymPy's srepr of a size, adding any new symbol to the model. */
const bl_size *bl_parse_size(bl_model *model, const char *text);
/* Reads a JSON list of guards in Python. With `flat`, L['args'][i] is input i. */
BL_MUST_USE bl_status bl_read_guards(bl_model *model, const json_t *list, bool flat,
                                     bl_guard **guards, size_t *n_guards, bl_error *error);
/* Finds or adds a symbol. -1 if there are too many. */
int bl_symbol_named(bl_model *model, const char *name);
/* Sets a symbol's range, as PyTorch means it. */
void bl_symbol_bound(bl_symbol *symbol, int64_t least, int64_t most);
/* The dtype with that number in the export schema, or BL_ANY_DTYPE. */
bl_dtype bl_schema_dtype(json_int_t number);

/* The string under a key, copied to the arena, or NULL. */
static inline const char *bl_json_text(bl_arena *arena, const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? bl_arena_printf(arena, "%s", text) : NULL;
}

#define BL_MALFORMED(error, what) BL_FAIL(error, BL_ERR_MODULE, "its %s is malformed", what)

/* Mends the shapes that PyTorch records for an LSTM's final states, or refuses their use. */
BL_MUST_USE bl_status bl_correct_states(bl_model *model, bl_error *error);

#endif
