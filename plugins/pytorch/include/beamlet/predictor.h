/* Running a model on tensors of your own, on the graph engine, without a job.
 * Link with -lbeamlet_predictor -lbeamlet. */
#ifndef BEAMLET_PREDICTOR_H
#define BEAMLET_PREDICTOR_H

#include "beamlet/tensor.h"

/* A loaded model. Any number of threads may share it. */
typedef struct bl_predictor bl_predictor;
/* The memory for calls of a model. One thread at a time uses it. */
typedef struct bl_session bl_session;

/* Zero is the default of every member. */
typedef struct bl_predictor_options {
  const char *model_name; /* which of the file's models */
  bool bfloat16;          /* as `precision: bf16` in a job */
} bl_predictor_options;

typedef struct bl_port_info {
  const char *name; /* NULL for an output that has none */
  bl_dtype dtype;
  int rank;
  int64_t shape[BL_MAX_RANK]; /* -1 where it varies */
} bl_port_info;

typedef struct bl_signature {
  const bl_port_info *inputs, *outputs;
  size_t n_inputs, n_outputs;
  bool rowwise; /* the rows of many events may go in one call */
} bl_signature;

/* Takes a file from beamlet.export or torch.export.save. `options` may be NULL. */
BL_API BL_MUST_USE bl_status bl_predictor_new(const char *path, const bl_predictor_options *options,
                                              bl_predictor **predictor, bl_error *error);
/* The predictor owns it. */
BL_API const bl_signature *bl_predictor_describe(const bl_predictor *predictor);
/* After its sessions. Takes NULL. */
BL_API void bl_predictor_free(bl_predictor *predictor);

BL_API bl_session *bl_session_new(const bl_predictor *predictor);
/* Runs the model on the calling thread. The inputs have the model's dtypes and any strides, and are
 * not changed. They are in the signature's order if `names` is NULL, and otherwise in that of
 * `names`.
 * `*outputs` are dense, in the signature's order, and last until the session's next call. */
BL_API BL_MUST_USE bl_status bl_session_run(bl_session *session, const char *const *names,
                                            const bl_tensor *inputs, size_t n_inputs,
                                            const bl_tensor **outputs, bl_error *error);
/* Takes NULL. */
BL_API void bl_session_free(bl_session *session);

#endif
