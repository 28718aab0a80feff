/* What binding inputs and binding outputs have in common. */
#ifndef BEAMLET_PYTORCH_BIND_H
#define BEAMLET_PYTORCH_BIND_H

#include "module/inference.h"

/* Pairs the entries of `inputs` or `outputs` with the model's, and checks that each is a name or a
 * list of names. `what` is "input" or "output". */
BL_MUST_USE bl_status bl_bind_entries(const bl_inference *m, bl_setup *setup,
                                      const bl_node *entries, const bl_port *ports, size_t n_ports,
                                      const char *what, bl_binding **bindings, bl_error *error);
/* The name of one of a binding's columns. Later messages point at it. */
const char *bl_bind_name(bl_setup *setup, const bl_binding *binding, size_t column);
/* Once the columns are declared: checks that they are alike, and sets the type and the axis. */
BL_MUST_USE bl_status bl_bind_finish(bl_inference *m, bl_setup *setup, bl_binding *binding,
                                     bl_error *error);

#endif
