#include "tree_schema.h"

#include <stdlib.h>
#include <string.h>

#include "types.h"

/* TBranchElement's fType, which is at most 0 for other members and for unsplit objects. */
enum { CLONES_MEMBER = 31, CONTAINER_MEMBER = 41 };
/* Its fStreamerType is one of these, plus FIXED for an array or POINTED for a pointer to one. */
enum { DOUBLE32 = 9, FLOAT16 = 19, FIXED = 20, POINTED = 40, NOT_NUMBERS = 60 };
static const bl_dtype STREAMED[FIXED] = {
    [1] = BL_I8,   [2] = BL_I16,  [3] = BL_I32,   [4] = BL_I64,  [5] = BL_F32,  [6] = BL_I32,
    [8] = BL_F64,  [9] = BL_F64,  [11] = BL_U8,   [12] = BL_U16, [13] = BL_U32, [14] = BL_U64,
    [16] = BL_I64, [17] = BL_U64, [18] = BL_BOOL, [19] = BL_F32,
};

/* A container's entry begins with its length in bytes, a version and the number of rows. */
enum { CONTAINER_HEADER = 10 };
static const char *const CONTAINERS[] = {"vector<", "ROOT::VecOps::RVec<", "deque<", "list<",
                                         "set<"};

static bool in_collection(const bl_tleaf *leaf) {
  return leaf->branch_type == CLONES_MEMBER || leaf->branch_type == CONTAINER_MEMBER;
}

/* The branch of a split object only stands for its members, and TObject's are ROOT's own. */
static bool is_hidden(const bl_tleaf *leaf) {
  return leaf->is_element && (leaf->has_branches || strcmp(leaf->class_name, "TObject") == 0);
}

static void set_number(bl_branch *branch, bl_leaf_layout *layout, bl_dtype dtype, bool narrowed) {
  const bl_tleaf *leaf = layout->leaf;
  branch->type.dtype = dtype;
  layout->width = dtype ? bl_dtype_size(dtype) : 0;
  if (!narrowed) return;
  bool bits = leaf->low >= 1 || dtype == BL_F32;
  layout->coding = leaf->factor != 0 ? BL_CODED_RANGE : bits ? BL_CODED_BITS : BL_CODED_FLOAT;
  layout->width = layout->coding == BL_CODED_BITS ? 3 : 4;
}

/* From the numbers in brackets of a title such as "x[n][3][2]/F". */
static bool set_shape(bl_type *type, const char *title, int length) {
  const char *end = title + strcspn(title, "/");
  int64_t count = 1;
  for (const char *at = title; (at = strchr(at, '[')) && at < end;) {
    char *after = NULL;
    uint64_t size = strtoull(++at, &after, 10);
    if (after == at || *after != ']') continue;
    if (!bl_type_add_dimension(type, size)) return false;
    count *= (int64_t)size;
  }
  if (count == length) return true;
  type->rank = 0;
  return length == 1 || bl_type_add_dimension(type, (uint64_t)length);
}

static bool describe_plain(bl_branch *branch, bl_leaf_layout *layout) {
  const bl_tleaf *leaf = layout->leaf;
  bl_dtype narrowed = strcmp(leaf->type_name, "Float16_t") == 0    ? BL_F32
                      : strcmp(leaf->type_name, "Double32_t") == 0 ? BL_F64
                                                                   : BL_ANY_DTYPE;
  bl_dtype dtype = narrowed ? narrowed : bl_root_dtype(leaf->type_name, strlen(leaf->type_name));
  set_number(branch, layout, dtype, narrowed);
  branch->jagged = leaf->counter != NULL;
  return dtype && set_shape(&branch->type, leaf->title, leaf->length);
}

static bool describe_container(bl_branch *branch, bl_leaf_layout *layout) {
  const char *type = layout->leaf->type_name;
  for (size_t c = 0; c < BL_COUNT(CONTAINERS); c++) {
    if (strncmp(type, CONTAINERS[c], strlen(CONTAINERS[c])) != 0) continue;
    const char *item = type + strlen(CONTAINERS[c]);
    set_number(branch, layout, bl_root_dtype(item, strcspn(item, ",>")), false);
    branch->jagged = layout->sized = true;
    layout->header = CONTAINER_HEADER;
    return branch->type.dtype && type[strlen(type) - 1] == '>' && layout->leaf->length <= 1;
  }
  return false;
}

static bool describe_element(bl_branch *branch, bl_leaf_layout *layout) {
  const bl_tleaf *leaf = layout->leaf;
  int code = leaf->streamer_type;
  branch->jagged = in_collection(leaf);
  if (code <= 0 || code >= NOT_NUMBERS) {
    return leaf->branch_type <= 0 && describe_container(branch, layout);
  }
  int number = code % FIXED;
  set_number(branch, layout, STREAMED[number], number == DOUBLE32 || number == FLOAT16);
  if (code < FIXED) return branch->type.dtype;
  if (code < POINTED) {
    return branch->type.dtype && set_shape(&branch->type, leaf->branch_name, leaf->length);
  }
  branch->jagged = true;
  layout->header = 1; /* whether the pointer is set */
  return branch->type.dtype && !in_collection(leaf) && leaf->length <= 1;
}

/* ROOT's name for it, without dimensions. */
static char *name_of(const bl_tleaf *leaf, bl_arena *arena) {
  const char *name = leaf->branch_name;
  if (leaf->n_leaves > 1) return bl_arena_printf(arena, "%s.%s", name, leaf->name);
  return bl_arena_printf(arena, "%.*s", (int)strcspn(name, "["), name);
}

/* Members of objects whose branches have no final dot can have the same names. */
static bool needs_top_name(const bl_tleaf *leaf, const bl_tleaf *leaves, size_t n_leaves) {
  if (strncmp(leaf->branch_name, leaf->top_name, strlen(leaf->top_name)) == 0 &&
      (strchr(leaf->branch_name, '.') || strcmp(leaf->branch_name, leaf->top_name) == 0)) {
    return false;
  }
  for (const bl_tleaf *other = leaves; other < leaves + n_leaves; other++) {
    if (other->branch != leaf->branch && strcmp(other->branch_name, leaf->branch_name) == 0) {
      return true;
    }
  }
  return false;
}

/* A split collection's members have its name and a dot before theirs, and so by custom do the
 * vectors of one collection. The core groups the others. */
static void set_name(bl_branch *branch, const bl_tleaf *leaf, char *name) {
  char *dot = branch->jagged && (leaf->is_element || !leaf->counter) ? strrchr(name, '.') : NULL;
  if (in_collection(leaf) && leaf->counter) {
    char *own = name + strlen(name) - strcspn(leaf->branch_name, "[");
    size_t length = strlen(leaf->counter);
    if (strncmp(own, leaf->counter, length) == 0 && own[length] == '.') dot = own + length;
  }
  branch->name = name;
  if (!dot || dot == name || !dot[1]) return;
  branch->collection = name;
  branch->name = dot + 1;
  for (*dot = '\0'; (dot = strchr(dot + 1, '.'));) *dot = '_';
}

/* The leaves of one branch follow each other in each entry. */
static void place_leaves(bl_branch *branches, bl_leaf_layout *layouts, size_t count) {
  size_t size = 0;
  bool varies = false;
  for (size_t i = 0; i < count; i++) {
    varies |= branches[i].jagged || branches[i].unreadable;
    layouts[i].header += size;
    size += layouts[i].row_size;
  }
  for (size_t i = 0; i < count; i++) {
    layouts[i].entry_size = size;
    if (count > 1 && varies) branches[i].unreadable = "in a list of leaves whose length varies";
  }
}

bl_tree_schema bl_tree_schema_of(const bl_tleaf *leaves, size_t n_leaves, bl_arena *arena) {
  bl_tree_schema schema = {BL_NEW(arena, bl_branch, n_leaves),
                           BL_NEW(arena, bl_leaf_layout, n_leaves), 0};
  size_t first = 0; /* of the branch's leaves */
  for (const bl_tleaf *leaf = leaves; leaf < leaves + n_leaves; leaf++) {
    if (is_hidden(leaf)) continue;
    bl_branch *branch = &schema.branches[schema.n_branches];
    bl_leaf_layout *layout = &schema.layouts[schema.n_branches++];
    layout->leaf = leaf;
    if (!(leaf->is_element ? describe_element : describe_plain)(branch, layout)) {
      branch->unreadable = leaf->type_name;
      branch->type = (bl_type){0};
    } else if (leaf->elsewhere) {
      branch->unreadable = "stored in another file";
    } else {
      layout->row_size =
          bl_type_size(&branch->type) / bl_dtype_size(branch->type.dtype) * layout->width;
    }
    char *name = name_of(leaf, arena);
    if (needs_top_name(leaf, leaves, n_leaves)) {
      name = bl_arena_printf(arena, "%s.%s", leaf->top_name, name);
    }
    set_name(branch, leaf, name);
    if (leaf + 1 < leaves + n_leaves && leaf[1].branch == leaf->branch) continue;
    place_leaves(schema.branches + first, schema.layouts + first, schema.n_branches - first);
    first = schema.n_branches;
  }
  return schema;
}

size_t bl_tree_clusters(const bl_tleaf *leaves, size_t n_leaves, bl_arena *arena,
                        const int64_t **starts) {
  int64_t *common = NULL;
  size_t count = 0;
  for (const bl_tleaf *leaf = leaves; leaf < leaves + n_leaves; leaf++) {
    bl_tbaskets baskets = bl_tbranch_baskets(leaf->branch, arena);
    if (baskets.n_written == 0) continue;
    if (!common) {
      for (int i = 0; i < baskets.n_written; i++)
        *BL_PUSH(arena, common, count) = baskets.places[i].first;
    }
    size_t n_kept = 0;
    for (size_t i = 0, b = 0; i < count; i++) {
      while (b < (size_t)baskets.n_written && baskets.places[b].first < common[i]) b++;
      if (baskets.places[b].first == common[i]) common[n_kept++] = common[i];
    }
    count = n_kept;
  }
  *starts = common;
  return count;
}
