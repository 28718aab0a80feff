#include "input.h"

#include <inttypes.h>

#include "beamlet/param.h"
#include "blocks.h"
#include "branch.h"

enum { HEADER_SIZE = 64, WIDE_FILE_VERSION = 1000000 };

static const char *const TREE_CLASSES[] = {"TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple", NULL};
/* NanoAOD's other trees are never taken for the events, even where those are absent. */
static const char *const NOT_EVENTS[] = {"Runs", "LuminosityBlocks", "MetaData", "ParameterSets",
                                         NULL};

static bool is_among(const char *word, const char *const *words) {
  while (*words && strcmp(*words, word) != 0) words++;
  return *words != NULL;
}

static bl_status peek(bl_root_input *input, long long position, uint8_t *bytes, bl_error *error) {
  if (input->local.descriptor >= 0) {
    return bl_infile_read(&input->local, position, HEADER_SIZE, bytes, error);
  }
  return bl_tfile_read(input->file, &position, &(int32_t){HEADER_SIZE}, 1, bytes, error);
}

/* ROOT would read an unclosed file up to its last autosave, as though that were all. */
static bl_status check_complete(bl_root_input *input, bl_error *error) {
  uint8_t header[HEADER_SIZE];
  BL_TRY(peek(input, 0, header, error));
  size_t width = bl_big_endian(header + 4, 4) >= WIDE_FILE_VERSION ? 8 : 4;
  int64_t end = (int64_t)bl_big_endian(header + 12, width);
  bool unclosed = bl_big_endian(header + 12 + width, width) == 0; /* it has no list of gaps */
  if (end < 0 || end > input->size) {
    return BL_FAIL(error, BL_ERR_INPUT,
                   "the file is truncated: it has %" PRId64 " of its %" PRId64 " bytes",
                   input->size, end);
  }
  /* Past its end, a closed file may have what was deleted from it, but no live record. */
  if (!unclosed && input->size - end >= HEADER_SIZE) {
    BL_TRY(peek(input, end, header, error));
    bl_key_header key = bl_key_header_of(header);
    unclosed = key.size > 0 && key.position == end;
  }
  if (!unclosed) return BL_OK;
  return BL_FAIL(error, BL_ERR_INPUT, "the file was not closed, so events may be lacking");
}

static bl_status open_file(bl_root_input *input, const char *path, bl_error *error) {
  if (bl_is_url(path)) {
    input->name = bl_arena_printf(input->arena, "%s", path);
    BL_TRY(bl_tfile_open(path, true, &input->file, error));
    input->size = bl_tfile_size(input->file);
    return check_complete(input, error);
  }
  BL_TRY(bl_infile_init(&input->local, path, BL_INFILE_ROOT, error));
  input->size = input->local.size;
  BL_TRY(check_complete(input, error));
  /* In the file's own name, ROOT would take $, ~, ? and # for instructions. */
  input->name = bl_arena_printf(input->arena, "/proc/self/fd/%d", input->local.descriptor);
  return bl_tfile_open(input->name, false, &input->file, error);
}

static bl_status list_trees(bl_root_input *input, bl_error *error) {
  size_t n_keys = 0;
  BL_TRY(bl_tfile_keys(input->file, input->arena, &input->trees, &n_keys, error));
  input->tree_names = BL_NEW(input->arena, const char *, n_keys);
  for (size_t k = 0; k < n_keys; k++) {
    bl_tkey key = input->trees[k];
    if (strcmp(key.path, BL_PROVENANCE_KEY) == 0 && strcmp(key.class_name, "TObjString") == 0) {
      BL_TRY(bl_tfile_get_text(input->file, key.path, input->arena, &input->provenance, error));
    }
    if (!is_among(key.class_name, TREE_CLASSES)) continue;
    input->tree_names[input->n_trees] = key.path;
    input->trees[input->n_trees++] = key;
  }
  return BL_OK;
}

bl_status bl_root_input_new(const char *path, bl_root_input **input, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_root_input *fresh = BL_NEW(arena, bl_root_input, 1);
  *fresh = (bl_root_input){.arena = arena, .local.descriptor = -1};
  bl_status status = open_file(fresh, path, error);
  if (status == BL_OK) status = list_trees(fresh, error);
  if (status != BL_OK) bl_root_input_free(fresh);
  *input = status == BL_OK ? fresh : NULL;
  return status;
}

void bl_root_input_free(bl_root_input *input) {
  bl_tfile_free(input->file);
  bl_infile_release(&input->local);
  bl_arena_free(input->arena);
}

bl_status bl_root_input_choose(const bl_root_input *input, const char *name, const bl_tkey **tree,
                               bl_error *error) {
  const char *wanted = name ? name + strspn(name, "/") : "Events";
  size_t n_candidates = 0;
  for (const bl_tkey *key = input->trees; key < input->trees + input->n_trees; key++) {
    bool exact = strcmp(key->path, wanted) == 0;
    if (!exact && (name || is_among(key->path, NOT_EVENTS))) continue;
    *tree = key;
    if (exact) return BL_OK;
    n_candidates++;
  }
  if (n_candidates == 1) return BL_OK;
  if (n_candidates == 0) {
    bl_error_set(error, "it has no tree %s", wanted);
  } else {
    bl_error_set(error, "it has several trees; choose one with `tree`");
  }
  for (size_t i = 0; i < input->n_trees; i++) {
    const char *lead = n_candidates ? ": " : ", only ";
    bl_error_append(error, "%s%s", i ? ", " : lead, input->tree_names[i]);
  }
  return BL_ERR_INPUT;
}
