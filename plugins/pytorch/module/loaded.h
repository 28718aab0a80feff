/* A model's code on one device. All modules with the same file share it, and so its weights. */
#ifndef BEAMLET_PYTORCH_LOADED_H
#define BEAMLET_PYTORCH_LOADED_H

#include "beamlet/module.h"
#include "engine.h"
#include "file/compile.h"

typedef struct bl_loaded {
  const bl_model *file;
  const bl_code *code;
  const bl_engine *engine;
  void *handle;        /* the engine's; NULL until bl_loaded_start */
  bl_program *program; /* for the graph engine, whose `code` only says that any strides will do */
  int library;         /* the shared object, in memory; or -1 */
  char library_path[32];
} bl_loaded;

/* Reads a model file, once for the job. */
BL_MUST_USE bl_status bl_loaded_file(bl_setup *setup, const char *path, const char *name,
                                     const bl_model **file, bl_error *error);
typedef enum bl_engine_choice {
  BL_AUTO_ENGINE,
  BL_AOT_ENGINE,
  BL_GRAPH_ENGINE,
  BL_SCRIPT_ENGINE
} bl_engine_choice;

/* By bl_precision, and then NULL. */
extern const char *const bl_precisions[];

/* Picks what runs the model, without running any of it, or says why nothing can. Leaves the
 * module's device if need be, and notes the engine. */
BL_MUST_USE bl_status bl_loaded_choose(bl_setup *setup, const char *path, const bl_model *file,
                                       bl_engine_choice choice, bl_precision precision,
                                       bl_loaded **loaded, bl_error *error);
/* Loads the code, unless that is done, and compares it with the file's references. */
BL_MUST_USE bl_status bl_loaded_start(bl_loaded *loaded, bl_setup *setup, bl_error *error);

/* Before a batch's calls, and in `resume` if `deferred`: see bl_runner_begin. */
void bl_loaded_begin(const bl_loaded *loaded, void **session, bl_batch *batch, bool deferred);
BL_MUST_USE bl_status bl_loaded_check(const bl_loaded *loaded, const void *session,
                                      bl_error *error);

/* Sets the `engine` and `code` of a model that has its `file`. */
BL_MUST_USE bl_status bl_choose_code(bl_setup *setup, bl_loaded *loaded, bl_error *error);
/* Sets the `engine` for a TorchScript file. */
BL_MUST_USE bl_status bl_choose_script(bl_setup *setup, bl_loaded *loaded, bl_error *error);
/* As bl_choose_code, for the graph engine, with its `program`. */
BL_MUST_USE bl_status bl_choose_graph(bl_setup *setup, bl_precision precision, bl_loaded *loaded,
                                      bl_error *error);
/* Has libtorch's caches dropped when the device runs out of memory, if the model uses libtorch. */
void bl_watch_memory(bl_setup *setup, const bl_loaded *loaded);
/* Why this machine's processor cannot run the code, or NULL. */
const char *bl_cpu_lacks(bl_arena *arena, const bl_code *code);

/* Gives a tensor the strides that the code expects. Where any will do, it keeps its own if
 * `keep`. False if the tensor's elements would overlap. */
bool bl_layout_apply(const bl_layout *layout, bl_tensor *tensor, bool keep);
/* Copies a tensor to the batch's scratch, in that layout. `to` comes with its dtype and shape. */
BL_MUST_USE bl_status bl_layout_copy(const bl_layout *layout, bl_batch *batch,
                                     const bl_tensor *from, bl_tensor *to, bl_error *error);
/* Whether the code may overwrite an input. */
bool bl_loaded_writes(const bl_loaded *loaded, size_t input);
/* Whether the code can be given this view of an input, and needs no copy. */
bool bl_loaded_reads(const bl_loaded *loaded, size_t input, const bl_tensor *tensor);

#endif
