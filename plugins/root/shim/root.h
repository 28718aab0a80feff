/* ROOT's libraries, for C. Whatever ROOT reports as an error during a call is that call's failure,
 * and nothing is printed. One thread at a time uses a file and all that came from it. Strings that
 * a call gives lie in its arena. */
#ifndef BEAMLET_ROOT_SHIM_ROOT_H
#define BEAMLET_ROOT_SHIM_ROOT_H

#include <stdbool.h>
#include <stdint.h>

#include "beamlet/arena.h"
#include "chunk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Files. */

typedef struct bl_tfile bl_tfile;

typedef struct bl_tkey {
  const char *path; /* with its folders */
  const char *class_name;
} bl_tkey;

/* `name` is a URL, or a path that holds nothing that ROOT would expand. */
BL_MUST_USE bl_status bl_tfile_open(const char *name, bool is_url, bl_tfile **file,
                                    bl_error *error);
BL_MUST_USE bl_status bl_tfile_create(const char *name, int compression, bl_tfile **file,
                                      bl_error *error);
BL_MUST_USE bl_status bl_tfile_close(bl_tfile *file, bl_error *error);
/* Takes NULL. */
void bl_tfile_free(bl_tfile *file);

/* The latest cycle of each object, in all folders. */
BL_MUST_USE bl_status bl_tfile_keys(bl_tfile *file, bl_arena *arena, bl_tkey **keys, size_t *n_keys,
                                    bl_error *error);
/* Reads `count` ranges, in rising order and less than 2 GiB in all, in one request. */
BL_MUST_USE bl_status bl_tfile_read(bl_tfile *file, long long *positions, int32_t *sizes, int count,
                                    void *bytes, bl_error *error);
int64_t bl_tfile_size(bl_tfile *file);
/* A TObjString; NULL if there is none of that name. */
BL_MUST_USE bl_status bl_tfile_get_text(bl_tfile *file, const char *name, bl_arena *arena,
                                        const char **text, bl_error *error);
BL_MUST_USE bl_status bl_tfile_put_text(bl_tfile *file, const char *name, const char *text,
                                        bl_error *error);

/* Decompresses one block, with its header, to exactly `to_size` bytes. On any thread. */
bool bl_root_unzip(const uint8_t *block, size_t size, uint8_t *to, size_t to_size);

/* TTrees, which their file owns. */

typedef struct bl_ttree bl_ttree;
typedef struct bl_tbranch bl_tbranch;

typedef struct bl_tleaf {
  bl_tbranch *branch;
  const char *name, *title;
  const char *type_name;
  const char *branch_name;
  const char *top_name; /* of the top-level branch that it is in */
  int length;           /* the fixed number of elements */
  int n_leaves;         /* of its branch */
  const char *counter;  /* the leaf or split collection that counts its rows, or NULL */
  int64_t maximum;      /* of a counter */
  bool has_branches;
  bool elsewhere; /* its baskets are in another file */

  /* Of a TBranchElement. */
  bool is_element;
  int branch_type, streamer_type; /* its fType and fStreamerType */
  const char *class_name;         /* that it is a member of, or for a whole object its own */

  double low, factor; /* the range of a Float16_t or Double32_t */
} bl_tleaf;

typedef struct bl_tplace {
  int64_t first; /* entry */
  int64_t position;
  int32_t size;
} bl_tplace;

/* There is one more place than `n_written`. The entries from its `first` on, if any, are in a last
 * basket that is stored inside the tree. */
typedef struct bl_tbaskets {
  bl_tplace *places;
  int n_written;
  int64_t n_entries;
  int64_t bytes;      /* decompressed */
  bool omits_offsets; /* which ROOT works out from the counter */
} bl_tbaskets;

/* A basket in memory. Entries lie from `start` to `end` of `buffer`. */
typedef struct bl_tbasket {
  const char *buffer;
  const int32_t *offsets; /* into `buffer`; NULL where all entries have one size */
  int32_t start, end, n_entries;
} bl_tbasket;

BL_MUST_USE bl_status bl_ttree_open(bl_tfile *file, const char *path, bl_ttree **tree,
                                    int64_t *n_entries, bl_error *error);
BL_MUST_USE bl_status bl_ttree_leaves(bl_ttree *tree, bl_arena *arena, bl_tleaf **leaves,
                                      size_t *n_leaves, bl_error *error);
bl_tbaskets bl_tbranch_baskets(bl_tbranch *branch, bl_arena *arena);
/* Has ROOT read a basket, which is valid until the next call on its file. */
BL_MUST_USE bl_status bl_tbranch_load(bl_tbranch *branch, int index, bl_tbasket *basket,
                                      bl_error *error);

/* A basket's contents as a file holds them. */
typedef struct bl_tpacked {
  const void *bytes;
  int32_t size, unpacked_size;
  int32_t data_size; /* without the offsets */
  int32_t n_entries;
} bl_tpacked;

BL_MUST_USE bl_status bl_ttree_create(bl_tfile *file, const char *name, bl_ttree **tree,
                                      bl_error *error);
/* `leaf` is as in "Jet_pt[nJet]/F". Offsets in the branch's baskets count from `*key_size`. */
BL_MUST_USE bl_status bl_ttree_add_branch(bl_ttree *tree, const char *name, const char *leaf,
                                          bl_tbranch **branch, int32_t *key_size, bl_error *error);
BL_MUST_USE bl_status bl_tbranch_append(bl_tbranch *branch, const bl_tpacked *packed,
                                        int64_t *position, bl_error *error);
/* Records a value of a counter. ROOT sizes its buffers by the largest. */
void bl_tbranch_raise_maximum(bl_tbranch *branch, int64_t value);
/* Once all branches have `n_entries`. */
BL_MUST_USE bl_status bl_ttree_end_cluster(bl_ttree *tree, int64_t n_entries, bl_error *error);
BL_MUST_USE bl_status bl_ttree_write(bl_ttree *tree, bl_error *error);
/* Appends a tree to `*copy`, which is NULL at first and is made at `path` of `file`. */
BL_MUST_USE bl_status bl_ttree_copy(bl_ttree *tree, bl_tfile *file, const char *path,
                                    bl_ttree **copy, bl_error *error);

/* RNTuples. A clone has a file handle of its own, so another thread can use it. */

typedef struct bl_ntuple bl_ntuple;
typedef struct bl_nview bl_nview;

typedef enum bl_nrole { BL_NPLAIN, BL_NRECORD, BL_NCOLLECTION, BL_NOTHER } bl_nrole;

typedef struct bl_nfield {
  uint64_t id;
  const char *name, *type_name;
  bl_nrole role;
  uint64_t repetitions; /* of a fixed-size array, else 0 */
  uint64_t source;      /* the field that it is a projection of, or itself */
  struct bl_nfield *children;
  size_t n_children;
} bl_nfield;

typedef struct bl_ncluster {
  uint64_t id;
  int64_t first, n_entries;
} bl_ncluster;

typedef struct bl_nlayout {
  int64_t n_entries;
  size_t n_fields; /* ids are below this */
  bl_nfield top;
  bl_ncluster *clusters; /* in any order */
  size_t n_clusters;
} bl_nlayout;

BL_MUST_USE bl_status bl_ntuple_open(const char *file_name, const char *path, bl_ntuple **ntuple,
                                     bl_error *error);
BL_MUST_USE bl_status bl_ntuple_clone(bl_ntuple *ntuple, bl_ntuple **clone, bl_error *error);
/* Also frees its views. Takes NULL. */
void bl_ntuple_free(bl_ntuple *ntuple);
BL_MUST_USE bl_status bl_ntuple_layout(bl_ntuple *ntuple, bl_arena *arena, bl_nlayout *layout,
                                       bl_error *error);
BL_MUST_USE bl_status bl_ntuple_view(bl_ntuple *ntuple, const bl_nfield *field, bl_nview **view,
                                     bl_error *error);
/* Indices count within the cluster. The values are valid until the view's next call. */
BL_MUST_USE bl_status bl_nview_values(bl_nview *view, uint64_t cluster, int64_t first,
                                      int64_t count, const void **values, bl_error *error);
/* For a collection: fills in count + 1 offsets. */
BL_MUST_USE bl_status bl_nview_offsets(bl_nview *view, uint64_t cluster, int64_t first,
                                       int64_t count, int64_t *offsets, bl_error *error);

typedef struct bl_nwriter bl_nwriter;

/* A field to write, and where its next entries are. */
typedef struct bl_nvalues {
  const char *name, *type_name;
  size_t row_size;
  const int64_t *offsets; /* for an RVec, else NULL */
  uint8_t *data;
} bl_nvalues;

BL_MUST_USE bl_status bl_nwriter_new(bl_tfile *file, const char *name, const bl_nvalues *fields,
                                     size_t n_fields, bl_nwriter **writer, bl_error *error);
/* Writes one cluster, and lists its pages. A page's `count` is of elements, and its first fact says
 * whether it ends with a checksum. */
BL_MUST_USE bl_status bl_nwriter_write(bl_nwriter *writer, const bl_nvalues *fields,
                                       int64_t n_entries, bl_chunks *pages, bl_error *error);
/* Takes a copy of a page that is encoded already. */
BL_MUST_USE bl_status bl_nwriter_put(bl_nwriter *writer, const bl_chunk *page, const uint8_t *bytes,
                                     bl_error *error);
/* Makes a cluster of the pages that were put, and lists them. */
BL_MUST_USE bl_status bl_nwriter_end_cluster(bl_nwriter *writer, int64_t n_entries,
                                             bl_chunks *pages, bl_error *error);
/* Lists the pages and clusters of an RNTuple with the writer's columns. */
BL_MUST_USE bl_status bl_nwriter_list(bl_nwriter *writer, bl_ntuple *ntuple, bl_chunks *pages,
                                      bl_error *error);
BL_MUST_USE bl_status bl_nwriter_finish(bl_nwriter *writer, bl_error *error);
/* Before its file is closed. Takes NULL. */
void bl_nwriter_free(bl_nwriter *writer);
/* Appends an RNTuple to `*copy`, which is NULL at first and is made at `path` of `file`. */
BL_MUST_USE bl_status bl_ntuple_copy(bl_ntuple *ntuple, bl_tfile *file, const char *path,
                                     bl_nwriter **copy, bl_error *error);

#ifdef __cplusplus
}
#endif

#endif
