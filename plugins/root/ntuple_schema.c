#include "ntuple_schema.h"

#include <string.h>

#include "types.h"

static const char CARDINALITY[] = "ROOT::RNTupleCardinality<";
/* These are stored as collections of at most one row. */
static const char *const OPTIONALS[] = {"std::optional<", "std::unique_ptr<"};

typedef struct walk {
  bl_ntuple_schema schema;
  bl_arena *arena;
  bool *shown_elsewhere; /* by field id */
  size_t n_fields;
} walk;

/* What the fields above one make of it. */
typedef struct scope {
  const char *name;
  const char *collection_name;
  const bl_nfield *collection;
} scope;

static bool begins(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void mark_sources(walk *w, const bl_nfield *field) {
  if (field->source != field->id && field->source < w->n_fields) {
    w->shown_elsewhere[field->source] = true;
  }
  for (size_t c = 0; c < field->n_children; c++) mark_sources(w, &field->children[c]);
}

static bool is_list(const bl_nfield *field) {
  for (size_t i = 0; i < BL_COUNT(OPTIONALS); i++) {
    if (begins(field->type_name, OPTIONALS[i])) return false;
  }
  return field->role == BL_NCOLLECTION && field->n_children == 1;
}

/* Follows arrays, and wrappers such as enums, down to numbers. NULL if there are none. */
static const bl_nfield *find_numbers(const bl_nfield *field, bl_type *type) {
  for (; field->role == BL_NPLAIN && field->n_children == 1; field = field->children) {
    if (field->repetitions && !bl_type_add_dimension(type, field->repetitions)) return NULL;
  }
  const char *name = field->type_name;
  if (begins(name, CARDINALITY)) name += strlen(CARDINALITY);
  type->dtype = bl_root_dtype(name, strcspn(name, ">"));
  return field->role == BL_NPLAIN && type->dtype ? field : NULL;
}

static void add_branch(walk *w, const bl_nfield *field, scope s) {
  bl_branch branch = {.collection = s.collection_name, .name = s.name, .jagged = s.collection};
  const bl_nfield *numbers = find_numbers(field, &branch.type);
  /* NanoAOD has each member of `_collection0` again under its usual name, as a projection. */
  if (numbers && s.collection && s.collection->name[0] == '_' && numbers->id < w->n_fields &&
      w->shown_elsewhere[numbers->id]) {
    return;
  }
  if (!numbers) {
    branch.type = (bl_type){0};
    const bl_nfield *shown = s.collection && !s.collection_name ? s.collection : field;
    branch.unreadable = *shown->type_name ? shown->type_name : "a list in a list";
  }
  w->schema.branches[w->schema.n_branches] = branch;
  w->schema.leaves[w->schema.n_branches++] = (bl_ntuple_leaf){numbers, s.collection};
}

static void visit(walk *w, const bl_nfield *field, scope s) {
  if (is_list(field) && !s.collection) {
    bool has_members = field->children->role == BL_NRECORD;
    visit(w, field->children,
          has_members ? (scope){"", s.name, field} : (scope){s.name, NULL, field});
    return;
  }
  if (field->role != BL_NRECORD) {
    add_branch(w, field, s);
    return;
  }
  for (const bl_nfield *child = field->children; child < field->children + field->n_children;
       child++) {
    scope inner = s;
    if (child->name[0] != ':') { /* which is a base class */
      inner.name = bl_arena_printf(w->arena, "%s%s%s", s.name, *s.name ? "_" : "", child->name);
    }
    if (*s.name && !s.collection && is_list(child) && child->children->role != BL_NRECORD) {
      visit(w, child->children, (scope){child->name, s.name, child});
    } else {
      visit(w, child, inner);
    }
  }
}

bl_ntuple_schema bl_ntuple_schema_of(const bl_nlayout *layout, bl_arena *arena) {
  size_t n = layout->n_fields;
  walk w = {.schema = {BL_NEW(arena, bl_branch, n), BL_NEW(arena, bl_ntuple_leaf, n), 0},
            .arena = arena,
            .shown_elsewhere = BL_NEW(arena, bool, n),
            .n_fields = n};
  mark_sources(&w, &layout->top);
  visit(&w, &layout->top, (scope){.name = ""});
  return w.schema;
}
