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
      binding->node = entry;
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

static bl_status check_entry(bl_setup *setup, bl_binding *binding, const char *what,
                             bl_error *error) {
  const bl_node *node = binding->node;
  bool good = node->kind == BL_NODE_TEXT || (node->kind == BL_NODE_LIST && node->n_items > 0);
  for (size_t i = 0; i < node->n_items; i++) good &= node->items[i]->kind == BL_NODE_TEXT;
  binding->n_columns = node->kind == BL_NODE_TEXT ? 1 : node->n_items;
  binding->columns = BL_NEW(bl_setup_arena(setup), bl_column, binding->n_columns);
  bl_setup_at(setup, node);
  if (good) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s %s takes a column, or a list of columns", what,
                 binding->port->label);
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
      all[i].node = entry;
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
  for (size_t i = 0; i < n_ports; i++) BL_TRY(check_entry(setup, &all[i], what, error));
  return BL_OK;
}

const char *bl_bind_name(bl_setup *setup, const bl_binding *binding, size_t column) {
  const bl_node *node =
      binding->node->kind == BL_NODE_TEXT ? binding->node : binding->node->items[column];
  bl_setup_at(setup, node);
  return node->text;
}

bl_status bl_bind_finish(bl_inference *m, bl_setup *setup, bl_binding *binding, bl_error *error) {
  bl_column_info first = bl_setup_column(setup, binding->columns[0]);
  bl_setup_at(setup, binding->node);
  for (size_t i = 1; i < binding->n_columns; i++) {
    bl_column_info other = bl_setup_column(setup, binding->columns[i]);
    if (other.collection != first.collection || !bl_type_equal(&other.type, &first.type)) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s and %s cannot be in one tensor: they differ in %s",
                     first.name, other.name,
                     other.collection != first.collection ? "their collection" : "their shape");
    }
  }
  if (first.type.rank + 2 > BL_MAX_RANK) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s has more than %d dimensions", first.name,
                   BL_MAX_RANK - 2);
  }
  binding->type = first.type;
  binding->axis = 0;
  while (binding->axis < m->n_axes && m->axes[binding->axis].collection != first.collection) {
    binding->axis++;
  }
  if (binding->axis == m->n_axes) {
    *BL_PUSH(bl_setup_arena(setup), m->axes, m->n_axes) =
        (bl_axis){first.collection, binding->columns[0], 0, INT64_MAX};
  }
  return BL_OK;
}
