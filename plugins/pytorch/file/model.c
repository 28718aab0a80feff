/* Telling the kinds of model file apart. */
#include <stdio.h>
#include <string.h>

#include "file/readers.h"

#define PROGRAMS "models/"
#define PACKAGES "data/aotinductor/"

static bl_status read_entry(bl_model *model, const char *name,
                            bl_status (*reader)(bl_model *, const json_t *, bl_error *),
                            bl_error *error) {
  json_t *json = NULL;
  BL_TRY(bl_archive_json(&model->archive, name, &json, error));
  bl_status status = reader(model, json, error);
  json_decref(json);
  return status;
}

/* Without a name, the one called "model", or the only one. */
static const char *find_entry(const bl_model *model, const char *name, const char *prefix,
                              const char *separator, const char *suffix) {
  const char *wanted =
      bl_arena_printf(model->arena, "%s%s%s", prefix, name ? name : "model", separator);
  const char *found = NULL;
  size_t count = 0;
  size_t cursor = 0;
  for (const char *entry; (entry = bl_archive_next(&model->archive, prefix, suffix, &cursor));
       count++) {
    if (strncmp(entry, wanted, strlen(wanted)) == 0) return entry;
    found = entry;
  }
  return !name && count == 1 ? found : NULL;
}

static bl_status no_such_model(const bl_model *model, const char *name, bl_error *error) {
  static const char *const PLACES[][2] = {{PROGRAMS, ".json"}, {PACKAGES, ".so"}};
  bl_error_set(error,
               "it has no model named '%s'; `model_name` takes one of:", name ? name : "model");
  for (size_t i = 0; i < BL_COUNT(PLACES); i++) {
    size_t cursor = 0;
    for (const char *entry;
         (entry = bl_archive_next(&model->archive, PLACES[i][0], PLACES[i][1], &cursor));) {
      entry += strlen(PLACES[i][0]);
      bl_error_append(error, " %.*s",
                      (int)(i ? strcspn(entry, "/") : strlen(entry) - strlen(".json")), entry);
    }
  }
  return BL_ERR_MODULE;
}

#define HOW_TO_SAVE "beamlet.export(model, example, \"model.pt2\")"

static bl_status only_weights(const char *kind, bl_error *error) {
  return BL_FAIL(error, BL_ERR_MODULE,
                 "it is %s, which has no code that runs without Python; load it into its model "
                 "there, and write that with " HOW_TO_SAVE,
                 kind);
}

/* Names what people often have in place of a ZIP archive. Otherwise leaves the message. */
static bl_status not_an_archive(const char *path, bl_error *error) {
  unsigned char head[10] = {0};
  FILE *file = fopen(path, "rbe");
  bool whole = file && fread(head, sizeof head, 1, file) == 1;
  if (file) fclose(file);
  if (!whole) return BL_ERR_MODULE;
  if (head[7] == 0 && head[8] == '{') return only_weights("a safetensors file", error);
  if (head[0] == 0x80 && head[1] <= 5) return only_weights("a pickle", error);
  if (head[0] != 0x08 || head[1] >= 0x20) return BL_ERR_MODULE; /* a protobuf's ir_version */
  return BL_FAIL(error, BL_ERR_MODULE,
                 "it is an ONNX file; write the PyTorch model that it came from with " HOW_TO_SAVE);
}

static bl_status wrong_kind(const bl_archive *archive, bl_error *error) {
  if (bl_archive_has(archive, "data.pkl")) {
    return only_weights("a pickle from torch.save, such as a state dict", error);
  }
  return BL_FAIL(error, BL_ERR_MODULE, "it is not a model; write one with " HOW_TO_SAVE);
}

static void label_ports(bl_arena *arena, bl_port *ports, size_t n) {
  for (size_t i = 0; i < n; i++) {
    ports[i].label = ports[i].name ? ports[i].name : bl_arena_printf(arena, "%zu", i);
  }
}

static bl_status read_model(bl_model *model, const char *path, const char *name, bl_error *error) {
  if (bl_archive_init(&model->archive, model->arena, path, error) != BL_OK) {
    return not_an_archive(path, error);
  }
  if (bl_archive_has(&model->archive, "constants.pkl")) {
    model->origin = "torch.jit.save";
    model->script = bl_arena_printf(model->arena, "%s", path);
    if (name) return BL_FAIL(error, BL_ERR_MODULE, "a TorchScript file has no `model_name`");
    return bl_archive_verify(&model->archive, error);
  }
  const char *program = find_entry(model, name, PROGRAMS, ".json", ".json");
  const char *library = find_entry(model, name, PACKAGES, "/", ".so");
  if (!program && !library) {
    return bl_archive_has(&model->archive, "archive_format") ? no_such_model(model, name, error)
                                                             : wrong_kind(&model->archive, error);
  }
  if (program) {
    const char *own = program + strlen(PROGRAMS);
    model->name = bl_arena_printf(model->arena, "%.*s", (int)(strlen(own) - strlen(".json")), own);
    model->origin = "torch.export.save";
    BL_TRY(read_entry(model, program, bl_read_program, error));
  }
  if (program && bl_archive_has(&model->archive, BL_MANIFEST)) {
    model->origin = "beamlet.export";
    BL_TRY(read_entry(model, BL_MANIFEST, bl_read_manifest, error));
  } else if (library) {
    int length = (int)(strrchr(library, '/') + 1 - library);
    model->origin = "aoti_compile_and_package";
    BL_TRY(bl_read_package(model, bl_arena_printf(model->arena, "%.*s", length, library), error));
  }
  if (model->n_inputs == 0 || model->n_outputs == 0 || model->n_inputs > BL_MAX_PORTS ||
      model->n_outputs > BL_MAX_PORTS) {
    return BL_FAIL(error, BL_ERR_MODULE, "a model must have 1 to %d inputs, and as many outputs",
                   BL_MAX_PORTS);
  }
  label_ports(model->arena, model->inputs, model->n_inputs);
  label_ports(model->arena, model->outputs, model->n_outputs);
  return BL_OK;
}

bl_status bl_model_new(const char *path, const char *name, bl_model **model, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_model *fresh = BL_NEW(arena, bl_model, 1);
  *fresh = (bl_model){.arena = arena,
                      .tolerance = 1e-4,
                      .trial_rows = {6, 11},
                      .rows.why_not = "the file has no graph"};
  bl_status status = read_model(fresh, path, name, error);
  if (status == BL_OK) {
    *model = fresh;
  } else {
    bl_model_free(fresh);
  }
  BL_TRY_IN(status, error, "%s", path);
  return BL_OK;
}

void bl_model_free(bl_model *model) {
  if (!model) return;
  bl_archive_release(&model->archive);
  bl_arena_free(model->arena);
}
