/* What writing a TTree and an RNTuple have in common: the file, and NanoAOD's flat layout. */
#ifndef BEAMLET_ROOT_OUTPUT_H
#define BEAMLET_ROOT_OUTPUT_H

#include "gather.h"
#include "input.h"

/* A top-level branch or field, such as nJet or Jet_pt. */
typedef struct bl_flat {
  const char *name;
  const char *counter; /* NULL unless it is jagged */
  bl_type type;
  const bl_field *field; /* its collection, which a counter has too */
  bool is_counter;
  const bl_gathered *column; /* for a counter, the job's own of that name, if it keeps one */
  bl_scratch converted;

  /* Of the cluster being written. */
  const int64_t *offsets;
  uint8_t *data;
} bl_flat;

/* A writer puts this first in a struct of its own. */
typedef struct bl_root_output bl_root_output;
struct bl_root_output {
  bl_gather gather;
  int folder; /* a descriptor */
  bl_tfile *file;
  bl_flat *flats; /* each counter comes before what it counts */
  size_t n_flats;
  /* The gather's `list`, for a tree of the writer's kind. */
  bl_status (*list)(bl_root_output *output, bl_root_input *input, const bl_tkey *key,
                    bl_chunks *chunks, bl_error *error);
};

/* The caller has set `arena` and the callbacks. Release it even after a failure. */
BL_MUST_USE bl_status bl_root_output_init(bl_root_output *output, const bl_writer_spec *spec,
                                          bl_error *error);
/* Points the flats at the events that have been gathered. */
BL_MUST_USE bl_status bl_root_output_flatten(bl_root_output *output, bl_error *error);
/* Once the events are written: adds the copied trees and the provenance, and closes the file. */
BL_MUST_USE bl_status bl_root_output_finish(bl_root_output *output, bl_error *error);
/* Also frees the arena. */
void bl_root_output_release(bl_root_output *output);

/* Writes the spec's copied trees. */
BL_MUST_USE bl_status bl_root_copy_trees(const bl_writer_spec *spec, bl_tfile *file,
                                         bl_arena *arena, bl_error *error);

/* These give a writer even when they fail. */
BL_MUST_USE bl_status bl_tree_writer_new(const bl_writer_spec *spec, bl_writer **writer,
                                         bl_error *error);
BL_MUST_USE bl_status bl_ntuple_writer_new(const bl_writer_spec *spec, bl_writer **writer,
                                           bl_error *error);

#endif
