/* ROOT files: TTree and RNTuple. */
#include "input.h"
#include "output.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a TTree's numbers are always swapped");

static bl_status reader_new(const char *path, const char *tree, bl_reader **reader, bl_trees *trees,
                            bl_error *error) {
  bl_root_input *input = NULL;
  const bl_tkey *key = NULL;
  *reader = NULL;
  BL_TRY(bl_root_input_new(path, &input, error));
  bl_status status = bl_root_input_choose(input, tree, &key, error);
  if (status != BL_OK) {
    bl_root_input_free(input);
    return status;
  }
  *trees = (bl_trees){input->tree_names, input->n_trees, key->path};
  status = (bl_is_ntuple(key) ? bl_ntuple_reader_new : bl_tree_reader_new)(input, key->path, reader,
                                                                           error);
  if (status == BL_OK) {
    (*reader)->provenance = input->provenance;
    return BL_OK;
  }
  bl_error_prefix(error, "tree %s", key->path);
  (*reader)->free(*reader);
  *reader = NULL;
  return status;
}

static bl_status writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  bl_status status =
      (spec->rntuple ? bl_ntuple_writer_new : bl_tree_writer_new)(spec, writer, error);
  if (status == BL_OK) return BL_OK;
  (*writer)->free(*writer);
  *writer = NULL;
  return status;
}

static bl_status read_provenance(const char *path, bl_arena *arena, const char **text,
                                 bl_error *error) {
  bl_root_input *input = NULL;
  BL_TRY(bl_root_input_new(path, &input, error));
  *text = input->provenance ? bl_arena_printf(arena, "%s", input->provenance) : NULL;
  bl_root_input_free(input);
  return BL_OK;
}

static const bl_format ROOT = {.name = "root",
                               .writer_new = writer_new,
                               .tree_reader_new = reader_new,
                               .needs_fill = true,
                               .group_starts = bl_root_group_starts,
                               .read_provenance = read_provenance,
                               BL_GATHER_MEMBERS};

BL_PLUGIN({BL_FORMAT, &ROOT});
