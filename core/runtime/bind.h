/* From symbols to the shapes and strides of terms, and to the loops of kernels. */
#ifndef BEAMLET_RUNTIME_BIND_H
#define BEAMLET_RUNTIME_BIND_H

#include "runtime/program.h"

/* The sizes of a chunk, or of one event in it. */
typedef struct bl_frame {
  const bl_program *program;
  int64_t *symbols;
  int64_t n_events; /* of a chunk of a lifted program; otherwise 0 */
  bl_view *views;   /* by term */
  bool trial;       /* nothing will run, and no padded size may equal a real one by chance */
} bl_frame;

/* Each returns false if the sizes do not fit. */
bool bl_bind_shape(const bl_frame *frame, bl_ref ref);
/* Also gives the bytes that it needs. */
bool bl_bind_root(const bl_frame *frame, bl_ref ref, size_t *bytes);
bool bl_bind_view(const bl_frame *frame, const bl_instruction *in);
/* Gives `event` that part of a term of `chunk` which begins after the rows `before`, by symbol. */
void bl_bind_part(const bl_frame *event, const bl_frame *chunk, bl_ref ref, int64_t index,
                  const int64_t *before);

/* The term of a kernel's operand, where 0 is the one that it writes. */
static inline bl_ref bl_operand_of(const bl_instruction *in, int i) {
  return i ? in->operands[i - 1] : in->in_place ? in->operands[in->n_operands - 2] : in->results[0];
}

/* How many there are of those; 0 for another action. */
static inline int bl_kernel_operands(const bl_instruction *in) {
  return in->action == BL_DO_KERNEL ? 1 + in->n_operands - 2 * in->in_place : 0;
}

/* Fills in all but the operands' data. A rank of 0 means that there is nothing to do. A negative
 * size, from bl_size_by_rows, keeps a dimension of its own. */
bool bl_bind_launch(const bl_frame *frame, const bl_instruction *in, bl_launch *launch);

/* Finds strides with which a tensor of one shape is a view of another's elements, in order. */
bool bl_reshape_strides(int rank, const int64_t *shape, const int64_t *strides, int new_rank,
                        const int64_t *new_shape, int64_t *new_strides);

#endif
