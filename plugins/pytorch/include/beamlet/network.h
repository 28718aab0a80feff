/* A model that a module owns, and calls between its own kernels. It takes every kind of file that
 * the `pytorch` module does, and shares its weights with the job's other modules. */
#ifndef BEAMLET_NETWORK_H
#define BEAMLET_NETWORK_H

#include "beamlet/module.h"

/* The tensors that the module will pass. */
typedef struct bl_network_spec {
  const char *path;
  /* Their dtypes and shapes in forward()'s order, with -1 for the rows. Only these three members
   * count: `dtype`, `rank` and `shape`. */
  const bl_tensor *inputs;
  size_t n_inputs, n_outputs;
} bl_network_spec;

/* The job owns it, and all threads share it. */
typedef struct bl_network bl_network;
struct bl_network {
  /* The file proves that the rows of many events may go in one call. Otherwise a
   * module must make one call for each event. */
  bool rowwise;

  /* Enqueues outputs = model(inputs) on the batch's stream. All tensors are in the memory of the
   * module's device, with any strides, and the inputs are not changed. Each result must have its
   * output's shape, and is converted to its dtype. If no output has an element, nothing runs.
   * `session` is a member of the module's `state`. */
  bl_status (*run)(const bl_network *network, void **session, bl_batch *batch,
                   const bl_tensor *inputs, const bl_tensor *outputs, bl_error *error);
  /* For the module's `state_release`. Takes NULL. */
  void (*session_free)(void *session);
};

/* What the pytorch plugin offers as the service "network". */
typedef struct bl_network_service {
  const char *name;
  bl_status (*open)(bl_setup *setup, const bl_network_spec *spec, const bl_network **network,
                    bl_error *error);
} bl_network_service;

/* For a module's `setup`: loads the model and checks it against the spec. With `backend: auto`, a
 * model that cannot run on the module's device moves the module to the CPU. */
static inline BL_MUST_USE bl_status bl_network_open(bl_setup *setup, const bl_network_spec *spec,
                                                    const bl_network **network, bl_error *error) {
  const void *found = NULL;
  BL_TRY(bl_registry_find(bl_setup_registry(setup), BL_SERVICE, "network", &found, error));
  if (!found) return BL_FAIL(error, BL_ERR_MODULE, "the pytorch plugin is not installed");
  return ((const bl_network_service *)found)->open(setup, spec, network, error);
}

#endif
