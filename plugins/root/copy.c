/* Carries other trees, such as Runs, over from the inputs. */
#include <stdlib.h>

#include "input.h"
#include "output.h"

typedef struct copy {
  const char *name;
  const char *first_file;
  const char *layout; /* the names and types of that file's leaves or fields */
  bl_ttree *tree;
  bl_nwriter *ntuple;
} copy;

static void list_fields(FILE *out, const bl_nfield *field) {
  for (const bl_nfield *f = field->children; f < field->children + field->n_children; f++) {
    fprintf(out, "\n%s %s\n", f->name, f->type_name);
    if (!*f->type_name) list_fields(out, f);
  }
}

/* The first line of `ours` that `theirs` lacks, if any. Each line has a newline on either side. */
static const char *lacking(const char *ours, const char *theirs, bl_arena *arena) {
  for (size_t length; *ours; ours += length) {
    length = strcspn(ours + 1, "\n") + 1;
    length += ours[length] != '\0';
    if (!memmem(theirs, strlen(theirs), ours, length)) {
      return bl_arena_printf(arena, "%.*s", (int)length - 2, ours + 1);
    }
  }
  return NULL;
}

/* ROOT would leave out the branches that only some of the files have. */
static bl_status compare(copy *c, const char *path, const char *layout, bl_arena *arena,
                         bl_error *error) {
  if (!c->layout) {
    c->first_file = path;
    c->layout = bl_arena_printf(arena, "%s", layout);
  }
  const char *odd = lacking(layout, c->layout, arena);
  if (!odd) odd = lacking(c->layout, layout, arena);
  if (!odd) return BL_OK;
  return BL_FAIL(error, BL_ERR_INPUT, "only one of it and that of %s has '%s'", c->first_file, odd);
}

/* A tree is copied as it is packed, so its baskets are checked here. */
static bl_status describe_tree(bl_root_input *input, bl_ttree *tree, FILE *out, bl_error *error) {
  bl_tleaf *leaves = NULL;
  size_t n_leaves = 0;
  BL_TRY(bl_ttree_leaves(tree, input->arena, &leaves, &n_leaves, error));
  fputs("\nthe class TTree\n", out);
  for (const bl_tleaf *leaf = leaves; leaf < leaves + n_leaves; leaf++) {
    fprintf(out, "\n%s %s[%d]\n", leaf->branch_name, leaf->type_name, leaf->length);
    int count = bl_tbranch_baskets(leaf->branch, input->arena).n_written;
    for (int i = 0; i < count; i++) {
      bl_tbasket basket;
      BL_TRY(bl_tbranch_load(leaf->branch, i, &basket, error));
    }
  }
  return BL_OK;
}

static bl_status describe(bl_root_input *input, const bl_tkey *key, bl_ttree **tree,
                          bl_ntuple **ntuple, FILE *out, bl_error *error) {
  if (!bl_is_ntuple(key)) {
    BL_TRY(bl_ttree_open(input->file, key->path, tree, &(int64_t){0}, error));
    return describe_tree(input, *tree, out, error);
  }
  bl_nlayout layout;
  BL_TRY(bl_ntuple_open(input->name, key->path, ntuple, error));
  BL_TRY(bl_ntuple_layout(*ntuple, input->arena, &layout, error));
  list_fields(out, &layout.top);
  return BL_OK;
}

static bl_status append(copy *c, const char *path, bl_root_input *input, bl_tfile *file,
                        bl_arena *arena, bl_error *error) {
  const bl_tkey *key = NULL;
  bl_ttree *tree = NULL;
  bl_ntuple *ntuple = NULL;
  char *layout = NULL;
  size_t size = 0;
  BL_TRY(bl_root_input_choose(input, c->name, &key, error));
  FILE *out = open_memstream(&layout, &size);
  if (!out) return BL_FAIL(error, BL_ERR_OUTPUT, "out of memory");
  bl_status status = describe(input, key, &tree, &ntuple, out, error);
  if (fclose(out) != 0) status = BL_FAIL(error, BL_ERR_OUTPUT, "out of memory");
  if (status == BL_OK) status = compare(c, path, layout, arena, error);
  if (status == BL_OK) {
    status = tree ? bl_ttree_copy(tree, file, key->path, &c->tree, error)
                  : bl_ntuple_copy(ntuple, file, key->path, &c->ntuple, error);
  }
  bl_ntuple_free(ntuple);
  free(layout);
  return status;
}

static bl_status append_file(copy *copies, size_t n_copies, const char *path, bl_tfile *file,
                             bl_arena *arena, bl_error *error) {
  bl_root_input *input = NULL;
  BL_TRY_IN(bl_root_input_new(path, &input, error), error, "%s", path);
  bl_status status = BL_OK;
  for (copy *c = copies; status == BL_OK && c < copies + n_copies; c++) {
    status = append(c, path, input, file, arena, error);
    if (status != BL_OK) bl_error_prefix(error, "copying %s of %s", c->name, path);
  }
  bl_root_input_free(input);
  return status;
}

bl_status bl_root_copy_trees(const bl_writer_spec *spec, bl_tfile *file, bl_arena *arena,
                             bl_error *error) {
  size_t n = spec->n_copied_trees;
  copy *copies = BL_NEW(arena, copy, n);
  for (size_t i = 0; i < n; i++) copies[i].name = spec->copied_trees[i];
  bl_status status = BL_OK;
  for (size_t f = 0; status == BL_OK && n > 0 && f < spec->n_copied_files; f++) {
    status = append_file(copies, n, spec->copied_files[f], file, arena, error);
  }
  for (const copy *c = copies; c < copies + n; c++) {
    if (status == BL_OK && c->tree) status = bl_ttree_write(c->tree, error);
    if (status == BL_OK && c->ntuple) status = bl_nwriter_finish(c->ntuple, error);
    bl_nwriter_free(c->ntuple);
  }
  return status;
}
