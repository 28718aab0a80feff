#include "module/bind.h"

#include <string.h>

static void list_ports(const bl_port *ports, size_t n_ports, bl_error *error) {
  for (size_t i = 0; i < n_ports && ports[i].name; i++) {
    bl_error_append(error, "%s%s%s", i ? ", " : " (", ports[i].name, i + 1 < n_ports ? "" : ")");
  }
}

static bl_status match_name(const bl_inference *m, const bl_node *entry, const char *what,
                            bl_binding *bindings, size_t n, bl_error *error) {
  bl_nearest nearest = {.wanted = entry->key};
  for (bl_binding *binding = bindings; binding < bindings + n; binding++) {
    const char *name = binding->port->name;
    /* With only one, and no name to compare, any name can mean only that one. */
    if (name ? strcmp(name, entry->key) == 0 : n == 1) {
      binding->form.node = entry;
      return BL_OK;
    }
    if (!name) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s has no names for its %ss; list them in order",
                     m->model, what);
    }
    bl_nearest_try(&nearest, name);
  }
  bl_error_set(error, "%s has no %s '%s'", m->model, what, entry->key);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

bl_status bl_bind_entries(const bl_inference *m, bl_setup *setup, const bl_node *entries,
                          const bl_port *ports, size_t n_ports, const char *what,
                          bl_binding **bindings, bl_error *error) {
  bl_binding *all = *bindings = BL_NEW(bl_setup_arena(setup), bl_binding, n_ports);
  size_t n_entries = entries->kind == BL_NODE_TEXT ? 1 : entries->n_items;
  for (size_t i = 0; i < n_ports; i++) all[i].port = &ports[i];
  for (size_t i = 0; i < n_entries; i++) {
    const bl_node *entry = entries->kind == BL_NODE_TEXT ? entries : entries->items[i];
    bl_setup_at(setup, entry);
    if (entries->kind == BL_NODE_MAP) {
      BL_TRY(match_name(m, entry, what, all, n_ports, error));
    } else if (i < n_ports) {
      all[i].form.node = entry;
    }
  }
  bl_setup_at(setup, entries);
  if (n_entries != n_ports) {
    bl_error_set(error, "%s has %zu %s%s", m->model, n_ports, what, n_ports > 1 ? "s" : "");
    list_ports(ports, n_ports, error);
    bl_error_append(error, ", but the job gives %zu", n_entries);
    if (n_ports == 1 && entries->kind == BL_NODE_LIST) {
      bl_error_append(error, "; the columns of one tensor go in an inner list, as in [[a, b]]");
    }
    return BL_ERR_MODULE;
  }
  for (size_t i = 0; i < n_ports; i++) {
    BL_TRY_IN(bl_form_read(setup, all[i].form.node, &all[i].form, error), error, "%s %s", what,
              ports[i].label);
  }
  return BL_OK;
}

bl_form **bl_bind_forms(bl_setup *setup, bl_binding *bindings, size_t n) {
  bl_form **forms = BL_NEW(bl_setup_arena(setup), bl_form *, n);
  for (size_t i = 0; i < n; i++) forms[i] = &bindings[i].form;
  return forms;
}

void bl_bind_axis(bl_inference *m, bl_setup *setup, bl_binding *binding) {
  const bl_form *form = &binding->form;
  binding->axis = 0;
  while (binding->axis < m->n_axes && m->axes[binding->axis].collection != form->collection) {
    binding->axis++;
  }
  if (binding->axis < m->n_axes) return;
  *BL_PUSH(bl_setup_arena(setup), m->axes, m->n_axes) =
      (bl_axis){form->collection, form->columns[0], .most = INT64_MAX};
}

void bl_bind_order(bl_form *form, bool has_rows, bool has_columns) {
  form->order.rank = 0;
  for (int d = 0; d < form->type.rank + 2; d++) {
    if (d == 0 ? has_rows : d > 1 || has_columns) form->order.dims[form->order.rank++] = d;
  }
}
