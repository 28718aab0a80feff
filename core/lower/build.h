/* Writing a program's instructions. Nothing here returns a status: after a failure, which means
 * that the operation at hand is left to another handler, `failed` is set and results are 0. */
#ifndef BEAMLET_LOWER_BUILD_H
#define BEAMLET_LOWER_BUILD_H

#include "runtime/program.h"

typedef struct bl_builder {
  bl_program *program;
  const bl_graph *graph;
  bl_ref *refs;    /* by the graph's value: its present term */
  int *base;       /* by value: the value whose memory it shares in PyTorch, or itself */
  bool *entangled; /* by value: it may share memory in a way that is not known */
  const bl_operation *op;
  size_t origin;
  const char *name;
  bool mixes; /* the operation at hand cannot take many events at once */
  bool failed;
  bl_ref *made; /* its results */
  size_t n_made;
} bl_builder;

/* ---- Sizes and shapes ---- */

const bl_size *bl_count(bl_builder *b, int64_t number);
const bl_size *bl_calculate(bl_builder *b, bl_size_op op, const bl_size *left,
                            const bl_size *right);
/* The product of dimensions `first` to `end`. */
const bl_size *bl_product(bl_builder *b, const bl_shape *shape, int first, int end);
bool bl_same_size(const bl_size *a, const bl_size *b);
/* The size if it is fixed, and otherwise -1. */
static inline int64_t bl_fixed(const bl_size *size) {
  return size->op == BL_SIZE_NUMBER ? size->value : -1;
}
/* The size where each symbol has some large value of its own. -1 if it has none. */
int64_t bl_typical(const bl_builder *b, const bl_size *size, int64_t base);
void bl_shape_push(bl_builder *b, bl_shape *shape, const bl_size *size);
/* Of all but the last `core` dimensions of each. */
bl_shape bl_broadcast(bl_builder *b, bl_shape first, bl_shape second, int core);

static inline bl_term *bl_term_of(const bl_builder *b, bl_ref x) {
  return &b->program->terms[x];
}
static inline bl_shape bl_shape_of(const bl_builder *b, bl_ref x) {
  return b->program->terms[x].shape;
}
static inline int bl_rank(const bl_builder *b, bl_ref x) {
  return b->program->terms[x].shape.rank;
}
/* A dimension that may count from the end, as one that does not. */
int bl_dim(bl_builder *b, bl_ref x, int64_t dim);
const bl_size *bl_length(bl_builder *b, bl_ref x, int64_t dim);
/* A copy of the instruction that makes a term. */
bl_instruction bl_maker(const bl_builder *b, bl_ref x);
bl_ref bl_fail(bl_builder *b);

/* ---- Instructions ---- */

/* Appends an instruction, whose one result it makes. */
bl_ref bl_emit(bl_builder *b, bl_instruction in, bl_dtype dtype, bl_shape shape);
void bl_append(bl_builder *b, bl_instruction in);
/* `core` is the result's and then each operand's. */
bl_instruction bl_kernel_on(bl_builder *b, bl_primitive primitive, int n, const bl_ref *operands,
                            const int *core);

/* ---- Views ---- */

bl_ref bl_permute(bl_builder *b, bl_ref x, const uint8_t *order);
bl_ref bl_unpermute(bl_builder *b, bl_ref x, const uint8_t *order);
bl_ref bl_move(bl_builder *b, bl_ref x, int64_t from, int64_t to);
bl_ref bl_slice(bl_builder *b, bl_ref x, int64_t dim, const bl_size *first, const bl_size *count,
                int64_t step);
bl_ref bl_part(bl_builder *b, bl_ref x, int64_t dim, int64_t first, int64_t count);
bl_ref bl_reshape(bl_builder *b, bl_ref x, bl_shape shape);
/* Replaces `n` dimensions from `dim` on with these `n_new`. */
bl_ref bl_regroup(bl_builder *b, bl_ref x, int dim, int n, const bl_size *const *sizes, int n_new);
bl_ref bl_unsqueeze(bl_builder *b, bl_ref x, int dim);
/* Removes a dimension of size 1. */
bl_ref bl_squeeze(bl_builder *b, bl_ref x, int dim);
/* Adds leading dimensions of size 1. */
bl_ref bl_with_rank(bl_builder *b, bl_ref x, int rank);
bl_ref bl_flatten(bl_builder *b, bl_ref x);
bl_ref bl_expand(bl_builder *b, bl_ref x, bl_shape shape);
bl_ref bl_windows(bl_builder *b, bl_ref x, int dim, const bl_size *count, bl_window window);
/* The same view of another term. */
bl_ref bl_view_again(bl_builder *b, const bl_instruction *view, bl_ref x);

/* ---- Values ---- */

/* The dtype in which a program holds the graph's: float32 for bool, int64 for smaller integers. */
bl_dtype bl_held_as(bl_dtype dtype);
bl_ref bl_real(bl_builder *b, double value);
bl_ref bl_whole(bl_builder *b, int64_t value);
bl_ref bl_size_value(bl_builder *b, const bl_size *size);
bl_ref bl_iota(bl_builder *b, const bl_size *count);
bl_ref bl_copy(bl_builder *b, bl_ref x, bl_dtype dtype);
bl_ref bl_dense_copy(bl_builder *b, bl_ref x, bl_dtype dtype);
/* x, or what it was converted from without changing a value. */
bl_ref bl_unconverted(const bl_builder *b, bl_ref x);
/* The values that x has as the graph's `dtype`, in the dtype that holds that. */
bl_ref bl_cast(bl_builder *b, bl_ref x, bl_dtype dtype);
/* x with `part` in the place of a slice. x itself stays as it is. */
bl_ref bl_with_slice(bl_builder *b, bl_ref x, bl_ref part, int dim, const bl_size *first,
                     int64_t step);
bl_ref bl_join(bl_builder *b, const bl_ref *parts, size_t n, int dim);
/* A negative amount cuts. */
bl_ref bl_pad(bl_builder *b, bl_ref x, int dim, int64_t before, int64_t after, bl_ref value);

/* ---- Kernels ---- */

/* The operands have one dtype. Unused ones are 0. */
bl_ref bl_map(bl_builder *b, bl_op op, bl_ref x, bl_ref y, bl_ref z);
static inline bl_ref bl_map2(bl_builder *b, bl_op op, bl_ref x, bl_ref y) {
  return bl_map(b, op, x, y, 0);
}
/* A kernel of one operand along a dimension, which gets `length`, or keeps its own for NULL. */
bl_ref bl_along(bl_builder *b, bl_primitive primitive, bl_ref x, int64_t dim,
                const bl_size *length);
/* Keeps the dimension, with size 1. */
bl_ref bl_reduce(bl_builder *b, bl_op op, bl_ref x, int64_t dim);
bl_ref bl_mean(bl_builder *b, bl_ref x, int64_t dim);
/* These broadcast in the other dimensions. */
bl_ref bl_gather(bl_builder *b, bl_ref x, int64_t dim, bl_ref index, bool wrap);
bl_ref bl_scatter(bl_builder *b, bl_op op, bl_ref x, int64_t dim, bl_ref index, bl_ref source,
                  bool wrap);
/* x[..., index, ...]: the index's dimensions take the place of one. */
bl_ref bl_take(bl_builder *b, bl_ref x, int dim, bl_ref index, bool wrap);
/* Of tensors with at least two dimensions. */
bl_ref bl_matmul(bl_builder *b, bl_ref x, bl_ref y);
/* x[..., k] by constant weights[m, k]; or with windows, x[..., h, w, k] by weights[m, kh, kw, k].
 */
bl_ref bl_dense(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias, const bl_window *windows,
                int n_windows);
/* With weights[m, kh, kw, 1], and one channel of x for each output. */
bl_ref bl_depthwise(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias, const bl_window *windows,
                    int n_windows);
/* op(x, y) as part of the product or norm that makes x, or 0 if it cannot be. */
bl_ref bl_fuse(bl_builder *b, bl_op op, bl_ref x, bl_ref y);
/* x less its mean along the last dimension, as part of the product that makes x; or 0. */
bl_ref bl_centred(bl_builder *b, bl_ref x);
/* As bl_dense without windows, by whichever rearrangement of x's own making is cheapest. */
bl_ref bl_linear(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias);

#endif
