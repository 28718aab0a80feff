/* Which instructions a device can take segment by segment, and the runs of them that go by tiles.
 */
#include <stdlib.h>

#include "runtime/device.h"

/* A tile is at least BL_PANEL rows. Larger ones leave room for several blocks on a processor. */
enum { MOST_ROWS = 256, ROOMY_BYTES = 40 << 10, LONGEST_RUN = 96, CORES_PADDING = 8 };
enum { EVENTS = -1, ANY = -2, NONE = -3 }; /* beside the symbols, as axes */

static bool is_number(const bl_size *size) {
  return size->op == BL_SIZE_NUMBER;
}

bool bl_size_linear(const bl_size *size, bl_linear_size *line) {
  bl_linear_size a;
  bl_linear_size b;
  *line = (bl_linear_size){.extra = size->value};
  if (is_number(size)) return true;
  if (size->op == BL_SIZE_SYMBOL) {
    *line = (bl_linear_size){1, 0, (int)size->value};
    return size->value < BL_MAX_AXES;
  }
  bool known = size->op == BL_SIZE_ADD || size->op == BL_SIZE_SUB || size->op == BL_SIZE_MUL;
  if (!known || !bl_size_linear(size->left, &a) || !bl_size_linear(size->right, &b)) return false;
  if (a.factor && b.factor && (a.symbol != b.symbol || size->op == BL_SIZE_MUL)) return false;
  if (llabs(a.extra) >= BL_SIZE_LIMIT || llabs(b.extra) >= BL_SIZE_LIMIT) return false;
  int64_t sign = size->op == BL_SIZE_SUB ? -1 : 1;
  *line = (bl_linear_size){a.factor + sign * b.factor, a.extra + sign * b.extra,
                           a.factor ? a.symbol : b.symbol};
  if (size->op == BL_SIZE_MUL) {
    line->factor = a.factor * b.extra + b.factor * a.extra;
    line->extra = a.extra * b.extra;
  }
  return line->factor > 0 && line->factor < BL_SIZE_LIMIT && llabs(line->extra) < BL_SIZE_LIMIT;
}

/* Whether two sizes follow the same rows in the same way, or are both fixed. */
static bool scale_alike(const bl_size *a, const bl_size *b) {
  bl_linear_size first;
  bl_linear_size second;
  if (is_number(a) || is_number(b)) return is_number(a) && is_number(b);
  return bl_size_linear(a, &first) && bl_size_linear(b, &second) && first.symbol == second.symbol &&
         first.factor == second.factor && first.extra == second.extra;
}

/* Multiplies the fixed sizes from `*dim` on, up to the next that varies. */
static double fixed_run(const bl_shape *shape, int *dim) {
  double count = 1;
  for (; *dim < shape->rank && is_number(shape->dims[*dim]); ++*dim)
    count *= (double)shape->dims[*dim]->value;
  return count;
}

/* A reshape that only regroups the fixed dimensions has the same strides at any size. */
static bool regroups_fixed(const bl_shape *from, const bl_shape *to) {
  for (int a = 0, b = 0;; a++, b++) {
    if (fixed_run(from, &a) != fixed_run(to, &b)) return false;
    if (a == from->rank || b == to->rank) return a == from->rank && b == to->rank;
    if (!scale_alike(from->dims[a], to->dims[b])) return false;
  }
}

/* Compares the dimensions before the cores, from the last. */
static bool broadcasts(const bl_shape *from, int from_core, const bl_shape *to, int to_core) {
  for (int a = from->rank - from_core, b = to->rank - to_core; a-- > 0;) {
    if (b-- == 0) return false;
    bool one = is_number(from->dims[a]) && from->dims[a]->value == 1;
    if (!one && !scale_alike(from->dims[a], to->dims[b])) return false;
  }
  return true;
}

/* Where a start is cut to max(min(number, length), 0), the slice is empty or starts at the number.
 */
static bool starts_alike(const bl_size *start, const bl_size *length) {
  if (start->op == BL_SIZE_MAX && is_number(start->right) && start->right->value == 0)
    start = start->left;
  return is_number(start) ||
         (start->op == BL_SIZE_MIN && is_number(start->left) && scale_alike(start->right, length));
}

bool bl_suits_segments(const bl_program *program, const bl_instruction *in) {
  if (in->per_event && program->spec.graph->n_symbols > BL_MAX_AXES) return false;
  if (in->call || in->action == BL_DO_CHECK) return !in->call;
  for (int i = 0; i < in->n_operands + in->n_results; i++) {
    const bl_shape *shape = &program->terms[bl_ref_at(in, i)].shape;
    for (int d = 0; d < shape->rank; d++) {
      if (!scale_alike(shape->dims[d], shape->dims[d])) return false;
    }
  }
  const bl_shape *from = &program->terms[bl_ref_at(in, 0)].shape;
  const bl_shape *to = &program->terms[in->results[0]].shape;
  switch (in->action) {
  case BL_DO_RESHAPE: return regroups_fixed(from, to);
  case BL_DO_EXPAND: return broadcasts(from, 0, to, 0);
  case BL_DO_SIZE: return scale_alike(in->size, in->size);
  case BL_DO_SLICE: return starts_alike(in->size, from->dims[in->dim]);
  case BL_DO_WINDOW:
    return is_number(from->dims[in->dim]) && is_number(to->dims[in->dim]) &&
           is_number(to->dims[to->rank - 1]);
  default: break;
  }
  for (int i = 1; i < bl_kernel_operands(in); i++) {
    const bl_shape *own = &program->terms[bl_operand_of(in, i)].shape;
    to = &program->terms[bl_operand_of(in, 0)].shape;
    if (in->core[i] >= 0 && !broadcasts(own, in->core[i], to, in->core[0])) return false;
  }
  return true;
}

static int joined(int a, int b) {
  return a == ANY ? b : b == ANY || a == b ? a : NONE;
}

static int axis_of_term(const bl_program *program, const bl_term *term) {
  if (term->reach == BL_CONSTANT) return ANY;
  if (term->reach == BL_PER_EVENT) return program->info.batching == BL_LIFTED ? EVENTS : NONE;
  return term->reach == BL_PER_ROW && term->factor == 1 ? term->symbol : NONE;
}

/* The one axis along which each row of the result depends on that row of the operands alone. */
static int axis_of(const bl_program *program, const bl_instruction *in) {
  bool plain = bl_is_view(in) || in->action == BL_DO_EMPTY || in->action == BL_DO_KERNEL;
  if (!plain || in->per_event || !bl_suits_segments(program, in)) return NONE;
  int axis = ANY;
  for (int i = 0; i < in->n_operands + in->n_results; i++)
    axis = joined(axis, axis_of_term(program, &program->terms[bl_ref_at(in, i)]));
  for (int i = 0; i < bl_kernel_operands(in); i++) {
    const bl_term *term = &program->terms[bl_operand_of(in, i)];
    int dim = 0;
    double width = fixed_run(&term->shape, &dim);
    dim++;
    width *= fixed_run(&term->shape, &dim) * (double)bl_dtype_size(term->dtype);
    if (term->reach == BL_PER_ROW && term->rows_dim >= term->shape.rank - in->core[i]) return NONE;
    if (term->varies && width * BL_PANEL > BL_CHIP_BYTES) return NONE;
  }
  return axis == ANY ? NONE : axis;
}

bool bl_suits_tiles(const bl_program *program, const bl_instruction *in) {
  return axis_of(program, in) != NONE;
}

/* Tensor cores read four features at once, which the padding puts into different banks. */
void bl_frame_tile(bl_frame *frame, int64_t rows) {
  frame->n_events = rows + (frame->program->info.precision ? CORES_PADDING : 0);
  for (size_t s = 0; s < frame->program->spec.graph->n_symbols; s++)
    frame->symbols[s] = frame->n_events;
}

typedef struct tiler {
  bl_program *program;
  bl_frame frame;
  size_t *last_use; /* by root */
} tiler;

typedef struct tenant {
  bl_ref root;
  size_t start, end;
} tenant;

/* The root that an instruction makes, if it can stay on the chip in a run that ends at `end`. */
static bl_ref local_root(const tiler *t, const bl_instruction *in, size_t end) {
  const bl_term *term = &t->program->terms[in->results[0]];
  bool rows_inside =
      term->reach == BL_PER_ROW ? term->order[0] == term->rows_dim : term->events_inside;
  bool local = !bl_alias_of(in) && !in->output && !term->dense && rows_inside &&
               t->last_use[in->results[0]] < end;
  return local ? in->results[0] : 0;
}

/* Over an operand that ends here, or else in the first gap that fits. */
static size_t find_room(const tiler *t, const tenant *tenants, size_t n, size_t place,
                        size_t bytes) {
  size_t start = 0;
  for (const tenant *other = tenants; other < tenants + n; other++) {
    if (t->last_use[other->root] == place &&
        bl_may_overwrite(t->program, &t->program->code[place], other->root)) {
      return other->start;
    }
  }
  for (size_t j = 0; j < n;) {
    const tenant *other = &tenants[j++];
    if (t->last_use[other->root] < place || other->end <= start || other->start >= start + bytes)
      continue;
    start = other->end;
    j = 0;
  }
  return start;
}

/* Gives each local root its place, and returns the bytes that the run needs. */
static size_t place_roots(tiler *t, size_t first, size_t end, int64_t rows) {
  tenant tenants[LONGEST_RUN];
  size_t n = 0;
  size_t most = 0;
  bl_frame_tile(&t->frame, rows);
  for (size_t i = first; i < end; i++) {
    bl_ref root = local_root(t, &t->program->code[i], end);
    size_t bytes = 0;
    if (!root) continue;
    if (!bl_bind_root(&t->frame, root, &bytes)) return SIZE_MAX;
    size_t start = t->program->terms[root].start = find_room(t, tenants, n, i, bytes);
    tenants[n] = (tenant){root, start, start + (bytes + 15) / 16 * 16};
    if (tenants[n].end > most) most = tenants[n].end;
    n++;
  }
  return most;
}

static void mark_run(tiler *t, size_t first, size_t end) {
  bl_program *program = t->program;
  int rows = MOST_ROWS;
  size_t bytes = 0;
  while ((bytes = place_roots(t, first, end, rows)) > ROOMY_BYTES && rows > BL_PANEL) rows /= 2;
  bl_tile *tile = BL_NEW(program->arena, bl_tile, 1);
  *tile = (bl_tile){rows, (int)bytes, axis_of(program, &program->code[first])};
  for (bl_instruction *in = program->code + first; in < program->code + end; in++) {
    const bl_term *root = &program->terms[program->terms[in->results[0]].root];
    program->terms[in->results[0]].local = bl_alias_of(in) ? root->local : local_root(t, in, end);
    in->tile = tile;
  }
}

void bl_find_tiles(bl_program *program) {
  bl_arena *arena = bl_arena_new();
  const bl_instruction *code = program->code;
  tiler t = {program,
             {program, BL_NEW(arena, int64_t, program->spec.graph->n_symbols), 0,
              BL_NEW(arena, bl_view, program->n_terms), false},
             BL_NEW(arena, size_t, program->n_terms)};
  for (size_t i = 0; i < program->n_code; i++) {
    for (int o = 0; o < code[i].n_operands + code[i].n_results; o++)
      t.last_use[program->terms[bl_ref_at(&code[i], o)].root] = i;
  }
  for (size_t first = 0, end = 0; first < program->n_code; first = end + (end == first)) {
    int axis = axis_of(program, &code[first]);
    int kernels = 0;
    for (end = first; axis != NONE && end < program->n_code && end - first < LONGEST_RUN &&
                      axis_of(program, &code[end]) == axis &&
                      place_roots(&t, first, end + 1, BL_PANEL) <= BL_CHIP_BYTES;
         end++) {
      kernels += code[end].action == BL_DO_KERNEL;
    }
    if (kernels > 1) mark_run(&t, first, end);
  }
  bl_arena_free(arena);
}
