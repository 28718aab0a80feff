/* Writes a TTree, and packs the baskets of each cluster in parallel. */
#include <inttypes.h>
#include <string.h>

#include "blocks.h"
#include "output.h"
#include "tree_schema.h"
#include "types.h"

enum { BASKET_BYTES = 256 << 10, MOST_BYTES = 1000 << 20 };

typedef struct branch {
  const bl_flat *flat;
  bl_tbranch *handle;
  const char *leaf; /* as in "Jet_pt[nJet]/F" */
  int32_t key_size;
  int64_t most_rows; /* that a counter has in the cluster */
} branch;

typedef struct basket {
  const branch *branch;
  int64_t first, end; /* events of the cluster */
  bl_tpacked packed;
  bl_scratch memory;
} basket;

typedef struct tree_writer {
  bl_root_output output;
  bl_ttree *tree;
  branch *branches;
  int64_t n_entries;
  basket *baskets; /* of the cluster; the array keeps its room from one to the next */
  size_t n_baskets, room;
} tree_writer;

static size_t data_before(const bl_flat *flat, int64_t event) {
  return (size_t)(flat->offsets ? flat->offsets[event] : event) * bl_type_size(&flat->type);
}

/* With the offsets, which have their number before them and one more after them. */
static size_t size_of(const bl_flat *flat, int64_t first, int64_t end) {
  size_t offsets = flat->offsets ? (size_t)(end - first + 2) * sizeof(int32_t) : 0;
  return data_before(flat, end) - data_before(flat, first) + offsets;
}

static bl_status cut_baskets(tree_writer *w, const branch *b, bl_error *error) {
  int64_t n_events = w->output.gather.n_events;
  for (int64_t first = 0, end; first < n_events; first = end) {
    end = first + 1;
    for (int64_t most = n_events; end < most;) {
      int64_t middle = most - (most - end) / 2;
      if (size_of(b->flat, first, middle) <= BASKET_BYTES) {
        end = middle;
      } else {
        most = middle - 1;
      }
    }
    if (size_of(b->flat, first, end) > MOST_BYTES) {
      return BL_FAIL(error, BL_ERR_OUTPUT,
                     "a TTree cannot hold more than %d MiB of %s in one event", MOST_BYTES >> 20,
                     b->flat->name);
    }
    if (w->n_baskets == w->room) BL_PUSH(w->output.gather.arena, w->baskets, w->room);
    w->baskets[w->n_baskets++] = (basket){.branch = b, .first = first, .end = end};
  }
  return BL_OK;
}

static uint8_t *put_offset(uint8_t *to, size_t offset) {
  return mempcpy(to, &(uint32_t){__builtin_bswap32((uint32_t)offset)}, sizeof(uint32_t));
}

static bl_status pack_basket(void *context, size_t index, bl_error *error) {
  basket *b = &((tree_writer *)context)->baskets[index];
  const bl_flat *flat = b->branch->flat;
  size_t size = size_of(flat, b->first, b->end), begin = data_before(flat, b->first);
  size_t data_size = data_before(flat, b->end) - begin, width = bl_dtype_size(flat->type.dtype);
  bl_scratch plain = {0};
  BL_TRY(bl_scratch_reserve(&b->memory, size, BL_ERR_OUTPUT, error));
  BL_TRY(bl_scratch_reserve(&plain, size, BL_ERR_OUTPUT, error));
  bl_swap_numbers(plain.bytes, flat->data + begin, data_size / width, width);
  if (flat->offsets) {
    size_t row_size = bl_type_size(&flat->type), shift = (size_t)b->branch->key_size - begin;
    uint8_t *to = put_offset(plain.bytes + data_size, (size_t)(b->end - b->first + 1));
    for (int64_t e = b->first; e < b->end; e++) {
      to = put_offset(to, (size_t)flat->offsets[e] * row_size + shift);
    }
    put_offset(to, 0);
  }
  size_t packed_size = bl_blocks_pack(plain.bytes, size, b->memory.bytes);
  if (packed_size == 0) memcpy(b->memory.bytes, plain.bytes, packed_size = size);
  bl_scratch_release(&plain);
  b->packed = (bl_tpacked){b->memory.bytes, (int32_t)packed_size, (int32_t)size, (int32_t)data_size,
                           (int32_t)(b->end - b->first)};
  return BL_OK;
}

static int64_t most_rows(const bl_field *field, int64_t n_events) {
  const int64_t *offsets = (const int64_t *)field->offsets.bytes;
  int64_t most = 0;
  for (int64_t e = 0; e < n_events; e++) {
    if (offsets[e + 1] - offsets[e] > most) most = offsets[e + 1] - offsets[e];
  }
  return most;
}

/* A chunk is a basket with its key. A counter's first fact is no less than its largest value. */
static bl_status store(tree_writer *w, const bl_tpacked *packed, bl_chunk *chunk, bl_error *error) {
  const branch *b = &w->branches[chunk->column];
  if (b->flat->is_counter) bl_tbranch_raise_maximum(b->handle, chunk->facts[0]);
  chunk->size = b->key_size + packed->size;
  return bl_tbranch_append(b->handle, packed, &chunk->position, error);
}

static bl_status end_group(bl_gather *gather, int64_t n_events, bl_error *error) {
  tree_writer *w = (tree_writer *)gather;
  return bl_ttree_end_cluster(w->tree, w->n_entries += n_events, error);
}

static bl_status write_cluster(tree_writer *w, bl_error *error) {
  int64_t n_events = w->output.gather.n_events;
  BL_TRY(bl_root_output_flatten(&w->output, error));
  for (branch *b = w->branches; b < w->branches + w->output.n_flats; b++) {
    BL_TRY(cut_baskets(w, b, error));
    if (b->flat->is_counter) b->most_rows = most_rows(b->flat->field, n_events);
  }
  BL_TRY(bl_parallel(w->output.gather.spec->workers, w->n_baskets, pack_basket, w, error));
  for (const basket *b = w->baskets; b < w->baskets + w->n_baskets; b++) {
    bl_chunk chunk = {.column = b->branch - w->branches, .facts = {b->branch->most_rows}};
    BL_TRY(store(w, &b->packed, &chunk, error));
    bl_chunks_add(&w->output.gather.written, chunk);
  }
  return end_group(&w->output.gather, n_events, error);
}

static bl_status flush(bl_gather *gather, bl_error *error) {
  tree_writer *w = (tree_writer *)gather;
  bl_status status = write_cluster(w, error);
  while (w->n_baskets) bl_scratch_release(&w->baskets[--w->n_baskets].memory);
  return status;
}

static bl_status put(bl_gather *gather, bl_chunk *chunk, const uint8_t *bytes, bl_error *error) {
  tree_writer *w = (tree_writer *)gather;
  bl_tpacked packed;
  BL_TRY(bl_basket_of(bytes, chunk->position, chunk->size, &packed, error));
  if (chunk->size - packed.size != w->branches[chunk->column].key_size || packed.n_entries < 1) {
    return BL_FAIL(error, BL_ERR_INPUT, BL_REWRITTEN);
  }
  return store(w, &packed, chunk, error);
}

/* A leaf's title is its description without the type's letter. */
static bool same_leaf(const branch *b, const bl_tleaf *leaf) {
  size_t length = strlen(leaf->title);
  return length + 2 == strlen(b->leaf) && strncmp(b->leaf, leaf->title, length) == 0 &&
         bl_root_dtype(leaf->type_name, strlen(leaf->type_name)) == b->flat->type.dtype &&
         !leaf->elsewhere;
}

static bl_status list_baskets(bl_root_output *o, bl_root_input *input, const bl_tkey *key,
                              bl_chunks *chunks, bl_error *error) {
  bl_ttree *tree = NULL;
  bl_tleaf *leaves = NULL;
  size_t n = 0;
  int64_t n_entries = 0;
  BL_TRY(bl_ttree_open(input->file, key->path, &tree, &n_entries, error));
  BL_TRY(bl_ttree_leaves(tree, input->arena, &leaves, &n, error));
  bl_tbaskets *left = BL_NEW(input->arena, bl_tbaskets, n);
  bool same = n == o->n_flats;
  for (size_t i = 0; same && i < n; i++) {
    left[i] = bl_tbranch_baskets(leaves[i].branch, input->arena);
    same = same_leaf(&((tree_writer *)o)->branches[i], &leaves[i]) &&
           left[i].places[0].first == 0 && left[i].places[left[i].n_written].first == n_entries;
  }
  if (!same) return BL_FAIL(error, BL_ERR_INPUT, BL_REWRITTEN);
  const int64_t *starts = NULL;
  size_t n_clusters = bl_tree_clusters(leaves, n, input->arena, &starts);
  for (size_t c = 0; c < n_clusters; c++) {
    int64_t end = c + 1 < n_clusters ? starts[c + 1] : n_entries;
    for (size_t i = 0; i < n; i++) {
      for (; left[i].n_written && left[i].places->first < end; left[i].n_written--) {
        const bl_tplace *place = left[i].places++;
        bl_chunks_add(chunks, (bl_chunk){(int64_t)i, place->position, place->size,
                                         .facts = {leaves[i].maximum}});
      }
    }
    bl_chunks_end_group(chunks, end - starts[c]);
  }
  return BL_OK;
}

static bl_status finish(bl_writer *base, bl_error *error) {
  tree_writer *w = (tree_writer *)base;
  BL_TRY(bl_gather_flush(&w->output.gather, error));
  BL_TRY(bl_ttree_write(w->tree, error));
  return bl_root_output_finish(&w->output, error);
}

static void writer_free(bl_writer *base) {
  bl_root_output_release(&((tree_writer *)base)->output);
}

static const char *leaf_of(const bl_flat *flat, bl_arena *arena) {
  const char *leaf = flat->name;
  if (flat->counter) leaf = bl_arena_printf(arena, "%s[%s]", leaf, flat->counter);
  for (int d = 0; d < flat->type.rank; d++) {
    leaf = bl_arena_printf(arena, "%s[%" PRId64 "]", leaf, flat->type.shape[d]);
  }
  return bl_arena_printf(arena, "%s/%c", leaf, BL_ROOT_TYPES[flat->type.dtype].letter);
}

bl_status bl_tree_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  tree_writer *w = BL_NEW(arena, tree_writer, 1);
  bl_root_output *o = &w->output;
  o->gather = (bl_gather){.base = {.finish = finish, .free = writer_free},
                          .arena = arena,
                          .flush = flush,
                          .put = put,
                          .end_group = end_group};
  o->list = list_baskets;
  *writer = &o->gather.base;
  BL_TRY(bl_root_output_init(o, spec, error));
  BL_TRY(bl_ttree_create(o->file, spec->tree, &w->tree, error));
  w->branches = BL_NEW(arena, branch, o->n_flats);
  for (size_t i = 0; i < o->n_flats; i++) {
    branch *b = &w->branches[i];
    const char *name = (b->flat = &o->flats[i])->name;
    b->leaf = leaf_of(b->flat, arena);
    BL_TRY_IN(bl_ttree_add_branch(w->tree, name, b->leaf, &b->handle, &b->key_size, error), error,
              "branch %s", name);
  }
  return BL_OK;
}
