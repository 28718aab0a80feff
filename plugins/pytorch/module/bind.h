/* What binding inputs and binding outputs have in common. */
#ifndef BEAMLET_PYTORCH_BIND_H
#define BEAMLET_PYTORCH_BIND_H

#include "module/inference.h"

/* Pairs the entries of `inputs` or `outputs` with the model's, and reads their forms. `what` is
 * "input" or "output". */
BL_MUST_USE bl_status bl_bind_entries(const bl_inference *m, bl_setup *setup,
                                      const bl_node *entries, const bl_port *ports, size_t n_ports,
                                      const char *what, bl_binding **bindings, bl_error *error);
/* The bindings' forms, as the core takes them. */
bl_form **bl_bind_forms(bl_setup *setup, bl_binding *bindings, size_t n);
/* Once the form is declared. */
void bl_bind_axis(bl_inference *m, bl_setup *setup, bl_binding *binding);
/* Gives a form without a `shape` its rows or not, and its columns or not. */
void bl_bind_order(bl_form *form, bool has_rows, bool has_columns);

#endif
