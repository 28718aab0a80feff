#include "runtime/bind.h"

enum { LINE = 16, SHORT_COLUMN = 128 }; /* elements */
static const int64_t MOST_ELEMENTS = (int64_t)1 << 48;

bool bl_bind_shape(const bl_frame *frame, bl_ref ref) {
  const bl_shape *shape = &frame->program->terms[ref].shape;
  int64_t *sizes = frame->views[ref].shape;
  int64_t count = 1;
  for (int d = 0; d < shape->rank; d++) {
    sizes[d] = shape->dims[d]->value;
    if (shape->dims[d]->op != BL_SIZE_NUMBER &&
        !bl_size_eval(shape->dims[d], frame->symbols, &sizes[d])) {
      return false;
    }
    if (sizes[d] <= 0) { /* as x[1:] has for no rows */
      sizes[d] = 0;
    } else if (__builtin_mul_overflow(count, sizes[d], &count) || count > MOST_ELEMENTS) {
      return false;
    }
  }
  return true;
}

/* An odd number of cache lines, so that neighbouring columns fall into different cache sets. Short
 * columns get no padding, so that a kernel can take them all as one line. */
static int64_t pitch_for(const bl_frame *frame, int64_t size) {
  if (size < SHORT_COLUMN && !frame->trial) return size + !size;
  return ((size + LINE - 1) / LINE | 1) * LINE + (frame->trial ? 2 * LINE : 0);
}

bool bl_bind_root(const bl_frame *frame, bl_ref ref, size_t *bytes) {
  const bl_term *term = &frame->program->terms[ref];
  bl_view *view = &frame->views[ref];
  if (!bl_bind_shape(frame, ref)) return false;
  bool events = term->reach == BL_PER_EVENT && frame->n_events > 0;
  int64_t stride = events && term->events_inside ? pitch_for(frame, frame->n_events) : 1;
  view->offset = 0;
  view->event_stride = events;
  for (int i = 0; i < term->shape.rank; i++) {
    int64_t size = view->shape[term->order[i]];
    view->strides[term->order[i]] = stride;
    stride *= i == 0 && term->padded ? pitch_for(frame, size) : size + !size;
  }
  if (events && !term->events_inside) {
    view->event_stride = stride;
    stride *= frame->n_events;
  }
  *bytes = (size_t)stride * bl_dtype_size(term->dtype);
  return true;
}

/* Goes through runs of the old dimensions that have no gaps, each of which must be split exactly.
 */
bool bl_reshape_strides(int rank, const int64_t *shape, const int64_t *strides, int new_rank,
                        const int64_t *new_shape, int64_t *new_strides) {
  bool empty = false;
  for (int d = 0; d < rank; d++) empty |= shape[d] == 0;
  int64_t left = 1; /* of the run at hand */
  int64_t stride = 1;
  int old = rank - 1;
  for (int d = new_rank - 1; d >= 0; d--) {
    new_strides[d] = stride;
    if (new_shape[d] == 0) {
      while (d-- > 0) new_strides[d] = 0;
      return empty;
    }
    for (; !empty && left % new_shape[d] != 0; old--) {
      if (old < 0) return false;
      if (shape[old] == 1) continue;
      if (left == 1) new_strides[d] = stride = strides[old];
      if (strides[old] != stride * left) return false;
      left *= shape[old];
    }
    if (empty) continue;
    left /= new_shape[d];
    stride *= new_shape[d];
  }
  while (old >= 0 && shape[old] == 1) old--;
  return !empty && left == 1 && old < 0;
}

/* Whether `count` entries from `first` on, `step` apart and each `reach` long, lie within `size`.
 */
static bool within(int64_t first, int64_t count, int64_t step, int64_t reach, int64_t size) {
  int64_t last = 0;
  return count == 0 ||
         (first >= 0 && first < size && !__builtin_mul_overflow(count - 1, step, &last) &&
          last >= -first && last < size - first - reach);
}

static bool bind_expand(const bl_view *from, int from_rank, bl_view *to, int rank) {
  for (int d = 0, own = from_rank - rank; d < rank; d++, own++) {
    bool kept = own >= 0 && from->shape[own] == to->shape[d];
    if (own >= 0 && !kept && from->shape[own] != 1) return false;
    to->strides[d] = kept ? from->strides[own] : 0;
  }
  return true;
}

bool bl_bind_view(const bl_frame *frame, const bl_instruction *in) {
  const bl_view *from = &frame->views[in->operands[0]];
  bl_view *to = &frame->views[in->results[0]];
  int from_rank = frame->program->terms[in->operands[0]].shape.rank;
  int rank = frame->program->terms[in->results[0]].shape.rank;
  int64_t first = 0;
  *to = *from;
  if (in->action == BL_DO_PERMUTE) {
    for (int d = 0; d < rank; d++) {
      to->shape[d] = from->shape[in->order[d]];
      to->strides[d] = from->strides[in->order[d]];
    }
    return true;
  }
  if (!bl_bind_shape(frame, in->results[0])) return false;
  switch (in->action) {
  case BL_DO_RESHAPE:
    return bl_reshape_strides(from_rank, from->shape, from->strides, rank, to->shape, to->strides);
  case BL_DO_EXPAND: return bind_expand(from, from_rank, to, rank);
  case BL_DO_WINDOW:
    to->strides[rank - 1] = from->strides[in->dim] * in->dilation;
    to->strides[in->dim] *= in->step;
    return within(0, to->shape[in->dim], in->step, (to->shape[rank - 1] - 1) * in->dilation,
                  from->shape[in->dim]);
  default:
    if (to->shape[in->dim] == 0) return true;
    if (!bl_size_eval(in->size, frame->symbols, &first) ||
        !within(first, to->shape[in->dim], in->step, 0, from->shape[in->dim])) {
      return false;
    }
    to->offset += first * from->strides[in->dim];
    if (to->shape[in->dim] > 1) to->strides[in->dim] *= in->step;
    return true;
  }
}

void bl_bind_part(const bl_frame *event, const bl_frame *chunk, bl_ref ref, int64_t index,
                  const int64_t *before) {
  const bl_term *term = &chunk->program->terms[ref];
  bl_view *part = &event->views[ref];
  *part = chunk->views[ref];
  part->offset += index * part->event_stride;
  part->event_stride = 0;
  if (term->reach != BL_PER_ROW) return;
  part->offset += before[term->symbol] * term->factor * part->strides[term->rows_dim];
  part->shape[term->rows_dim] = event->symbols[term->symbol] * term->factor;
}

/* Keeps the loop's dimensions sorted by the strides of the operand that is read or written most. */
static void insert_loop(bl_launch *launch, int64_t size, const int64_t *strides) {
  bl_kernel kernel = launch->primitive->kernel;
  int leader = kernel == BL_REDUCE || kernel == BL_SORT;
  uint64_t key = (uint64_t)__builtin_llabs(strides[leader]) - 1; /* 0 goes last */
  int place = launch->rank++;
  for (; place > 0 && (uint64_t)__builtin_llabs(launch->operands[leader].loop[place - 1]) - 1 > key;
       place--) {
    launch->loop[place] = launch->loop[place - 1];
    for (int i = 0; i < launch->n_operands; i++) {
      launch->operands[i].loop[place] = launch->operands[i].loop[place - 1];
    }
  }
  launch->loop[place] = size;
  for (int i = 0; i < launch->n_operands; i++) launch->operands[i].loop[place] = strides[i];
}

/* Merges neighbours that have no gap between them in any operand, and pads to rank 2. */
static void merge_loops(bl_launch *launch) {
  int rank = 0;
  for (int d = 0; d < launch->rank || rank < 2; d++) {
    bool real = d < launch->rank;
    bool merges = real && rank > 0 && (launch->loop[d] | launch->loop[rank - 1]) > 0;
    for (int i = 0; merges && i < launch->n_operands; i++) {
      const int64_t *loop = launch->operands[i].loop;
      merges = loop[d] == loop[rank - 1] * launch->loop[rank - 1];
    }
    if (merges) {
      launch->loop[rank - 1] *= launch->loop[d];
      continue;
    }
    for (int i = 0; i < launch->n_operands; i++) {
      launch->operands[i].loop[rank] = real ? launch->operands[i].loop[d] : 0;
    }
    launch->loop[rank++] = real ? launch->loop[d] : 1;
  }
  launch->rank = rank;
}

bool bl_bind_launch(const bl_frame *frame, const bl_instruction *in, bl_launch *launch) {
  const bl_view *views[BL_MAX_OPERANDS];
  int ranks[BL_MAX_OPERANDS] = {0}; /* of the loops */
  int64_t strides[BL_MAX_OPERANDS] = {0};
  int n = bl_kernel_operands(in);
  launch->primitive = &in->primitive;
  launch->n_operands = n;
  launch->rank = 0;
  for (int i = 0; i < n; i++) {
    bl_ref ref = bl_operand_of(in, i);
    const bl_term *term = &frame->program->terms[ref];
    bl_operand *operand = &launch->operands[i];
    views[i] = &frame->views[ref];
    ranks[i] = ref && in->core[i] >= 0 ? term->shape.rank - in->core[i] : 0;
    strides[i] = views[i]->event_stride;
    operand->dtype = term->dtype;
    operand->size = (int64_t)bl_dtype_size(term->dtype);
    for (int d = 0; d < in->core[i]; d++) {
      operand->shape[d] = ref ? views[i]->shape[ranks[i] + d] : 0;
      operand->strides[d] = ref ? views[i]->strides[ranks[i] + d] : 0;
    }
  }
  if (strides[0] && (uint64_t)frame->n_events > 1) insert_loop(launch, frame->n_events, strides);
  bool empty = false;
  for (int back = 1; back <= ranks[0]; back++) {
    int64_t size = views[0]->shape[ranks[0] - back];
    for (int i = 0; i < n; i++) {
      int64_t own = back <= ranks[i] ? views[i]->shape[ranks[i] - back] : 1;
      if (own != size && own != 1) return false;
      strides[i] = own == 1 ? 0 : views[i]->strides[ranks[i] - back];
    }
    if ((uint64_t)size > 1) insert_loop(launch, size, strides);
    empty |= size == 0;
  }
  merge_loops(launch);
  if (empty) launch->rank = 0;
  return true;
}
