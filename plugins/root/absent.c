/* What stands in for the plugin in a build without ROOT. */
#include "beamlet/format.h"

static const char ADVICE[] =
    "this Beamlet was built without ROOT. To add it, run scripts/setup with conda or micromamba, "
    "or "
    "install ROOT 6.38 or later (conda-forge's root_base), libdeflate and zstd, and build again";

static bl_status reader_new(const char *path, const char *tree, bl_reader **reader, bl_trees *trees,
                            bl_error *error) {
  (void)path, (void)tree, (void)reader, (void)trees;
  return BL_FAIL(error, BL_ERR_INPUT, "%s", ADVICE);
}

static bl_status writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  (void)spec, (void)writer;
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s", ADVICE);
}

static const bl_format ROOT = {
    .name = "root", .writer_new = writer_new, .tree_reader_new = reader_new, .needs_fill = true};

BL_PLUGIN({BL_FORMAT, &ROOT});
