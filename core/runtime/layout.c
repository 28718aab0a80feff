/* The order of each term's dimensions in memory. It is fixed here, from a trial at made-up sizes,
 * so that no result can depend on the size of a batch.
 *
 * A narrow model has its rows innermost: every kernel then works on whole vectors of rows, and
 * columns are read as they lie. A wide one has too few rows in the cache for that. There a product
 * puts its outputs innermost, and other terms follow their operands. */
#include <math.h>
#include <stdlib.h>

#include "runtime/bind.h"

enum { WIDEST_NARROW_ROW = 8192, TILE_ROWS = 48, MOST_TILES = 41, TRIAL_EVENTS = 7 };
/* Of the widest term. A lifted chunk is larger, since its sizes are bound anew each time. */
enum {
  NARROW_BYTES = 64 << 10,
  LIFTED_BYTES = 192 << 10,
  WIDE_BYTES = 256 << 10,
  MOST_WIDE_BYTES = 4 << 20,
  DEVICE_BYTES = 128 << 20
};

static double fixed_bytes(const bl_term *term) {
  double bytes = 4;
  for (int d = 0; d < term->shape.rank; d++) {
    const bl_size *size = term->shape.dims[d];
    if (size->op == BL_SIZE_NUMBER) bytes *= (double)size->value;
  }
  return bytes;
}

static int64_t widest_row(const bl_program *program) {
  double widest = 4;
  for (const bl_instruction *in = program->code; in < program->code + program->n_code; in++) {
    const bl_term *term = in->n_results && !bl_is_view(in) ? &program->terms[in->results[0]] : NULL;
    if (!term || (term->reach != BL_PER_ROW && term->reach != BL_PER_EVENT)) continue;
    double bytes = fixed_bytes(term) * (double)(term->reach == BL_PER_ROW ? term->factor : 1);
    if (bytes > widest) widest = bytes < 1e15 ? bytes : 1e15;
  }
  return (int64_t)widest;
}

/* Each chunk reads all the weights, so large ones need large chunks. */
static int64_t wide_bytes(const bl_program *program) {
  double weights = 0;
  for (const bl_instruction *in = program->code; in < program->code + program->n_code; in++) {
    if (in->action == BL_DO_WEIGHT) weights += fixed_bytes(&program->terms[in->results[0]]);
  }
  return (int64_t)fmin(fmax(weights / 32, WIDE_BYTES), MOST_WIDE_BYTES);
}

static void choose_chunk(bl_program *program) {
  int64_t row = widest_row(program);
  if (program->kernels->enqueue) { /* neighbouring threads take neighbouring rows */
    program->rows_inside = true;
    program->chunk = DEVICE_BYTES / row + 1;
    return;
  }
  int64_t budget = program->info.batching == BL_LIFTED ? LIFTED_BYTES : NARROW_BYTES;
  program->rows_inside = row <= WIDEST_NARROW_ROW;
  /* An odd number of tiles is its own pitch, so that loops merge. */
  int64_t tiles = budget / row / TILE_ROWS | 1;
  if (tiles > MOST_TILES) tiles = MOST_TILES;
  program->chunk = program->rows_inside ? tiles * TILE_ROWS : wide_bytes(program) / row + 1;
  if (program->rows_inside && budget / row < TILE_ROWS / 2 && program->kernels->lanes <= 8)
    program->chunk /= 2; /* still a whole tile of these vectors */
}

static void move_inside(bl_term *term, int dim) {
  int place = 0;
  while (term->order[place] != dim) place++;
  for (; place > 0; place--) term->order[place] = term->order[place - 1];
  term->order[0] = (uint8_t)dim;
}

static int64_t count_of(const bl_frame *frame, bl_ref ref) {
  const bl_view *view = &frame->views[ref];
  int64_t count = 1;
  for (int d = 0; d < frame->program->terms[ref].shape.rank; d++) {
    if (view->strides[d]) count *= view->shape[d];
  }
  return count;
}

/* Sorts the term's dimensions as those of another are, where that has them. */
static void follow(const bl_frame *frame, bl_term *term, bl_ref model) {
  const bl_view *view = &frame->views[model];
  int shift = frame->program->terms[model].shape.rank - term->shape.rank;
  uint64_t keys[BL_MAX_RANK];
  for (int i = 0; i < term->shape.rank; i++) {
    uint8_t dim = term->order[i];
    bool has = dim + shift >= 0 && view->shape[dim + shift] > 1;
    uint64_t key = (uint64_t)(has ? llabs(view->strides[dim + shift]) : 0) - 1;
    int place = i;
    for (; place > 0 && keys[place - 1] > key; place--) {
      keys[place] = keys[place - 1];
      term->order[place] = term->order[place - 1];
    }
    keys[place] = key;
    term->order[place] = dim;
  }
}

static void follow_operands(const bl_frame *frame, const bl_instruction *in, bl_term *term) {
  bl_kernel kernel = in->primitive.kernel;
  bl_ref best = in->n_operands ? in->operands[0] : 0;
  if (in->action == BL_DO_KERNEL && kernel == BL_MATMUL) {
    const int64_t *strides = frame->views[best].strides + frame->program->terms[best].shape.rank;
    if (llabs(strides[-2]) < llabs(strides[-1])) move_inside(term, term->shape.rank - 2);
    return;
  }
  for (int o = 1; kernel == BL_MAP && o < in->n_operands; o++) {
    if (count_of(frame, in->operands[o]) > count_of(frame, best)) best = in->operands[o];
  }
  if (best && kernel != BL_DENSE) follow(frame, term, best);
  const bl_term *terms = frame->program->terms;
  if (in->action == BL_DO_KERNEL && (kernel == BL_MAP || kernel == BL_NORM))
    term->features_inside = terms[terms[best].root].features_inside;
}

static void set_order(const bl_program *program, const bl_frame *frame, const bl_instruction *in,
                      bl_term *term) {
  for (int i = 0; i < term->shape.rank; i++) term->order[i] = (uint8_t)(term->shape.rank - 1 - i);
  term->padded = term->events_inside = false;
  if (term->dense) return;
  if (in) follow_operands(frame, in, term);
  bool rows_inside = program->rows_inside && !term->features_inside;
  term->events_inside = rows_inside;
  if (term->rows_outside) {
    move_inside(term, term->rows_dim == 0 ? term->shape.rank - 1 : 0);
  } else if (rows_inside && term->reach == BL_PER_ROW) {
    move_inside(term, term->rows_dim);
  }
  term->padded = term->shape.rank > 0 && term->shape.dims[term->order[0]]->op != BL_SIZE_NUMBER;
}

typedef struct trial {
  bl_program *program;
  bl_frame chunk, event;
  int64_t *zeros;
} trial;

static void bind_root(trial *t, const bl_instruction *in, bl_ref ref) {
  size_t bytes = 0;
  bool local = t->program->terms[ref].local;
  bl_bind_root(local ? &t->event : &t->chunk, ref, &bytes);
  if (!local && in->per_event) bl_bind_part(&t->event, &t->chunk, ref, 0, t->zeros);
}

/* Puts a copy before a reshape that cannot be a view: with the rows innermost if that is enough. */
static void copy_for_reshape(trial *t, size_t place) {
  bl_program *program = t->program;
  bl_term from = program->terms[program->code[place].operands[0]];
  bl_ref copy = bl_term_new(program, from.dtype, &from.shape, from.varies);
  bl_insert_copy(program, place, place, copy, program->code[place].operands[0]);
  bl_instruction *reshape = &program->code[place + 1];
  bl_term *term = &program->terms[copy];
  const bl_frame *frame = reshape->per_event ? &t->event : &t->chunk;
  reshape->operands[0] = copy;
  term->local = reshape->per_event;
  for (int attempt = 0; attempt < 2; attempt++) {
    term->dense = attempt;
    set_order(program, frame, NULL, term);
    bind_root(t, reshape, copy);
    if (bl_bind_view(frame, reshape)) return;
  }
}

static bool lies_along_core(const bl_frame *frame, bl_ref ref) {
  const bl_term *term = &frame->program->terms[ref];
  int last = term->shape.rank - 1;
  return frame->views[ref].strides[last] == 1 && frame->views[ref].shape[last] > 1;
}

/* Returns how many instructions it has put before this one. */
static size_t lay_out(trial *t, size_t place) {
  bl_program *program = t->program;
  bl_instruction *in = &program->code[place];
  const bl_frame *frame = in->per_event ? &t->event : &t->chunk;
  size_t added = 0;
  for (int o = 0; in->per_event && o < in->n_operands; o++) {
    bl_ref ref = in->operands[o];
    if (!program->terms[ref].local) bl_bind_part(&t->event, &t->chunk, ref, 0, t->zeros);
  }
  if (bl_is_view(in) && !bl_bind_view(frame, in) && in->action == BL_DO_RESHAPE) {
    copy_for_reshape(t, place);
    in = &program->code[place + ++added];
  }
  bl_ref alias = bl_alias_of(in);
  if (alias) program->terms[in->results[0]].root = program->terms[alias].root;
  if (in->in_place) frame->views[in->results[0]] = frame->views[alias];
  for (int r = 0; !alias && r < in->n_results; r++) {
    set_order(program, frame, in, &program->terms[in->results[r]]);
    bind_root(t, in, in->results[r]);
  }
  if (in->action == BL_DO_KERNEL && in->n_operands && in->core[1] == 1) {
    in->primitive.along = lies_along_core(frame, in->operands[0]);
  }
  return added;
}

/* An input may come with any strides, so the trial's let no two of its dimensions merge. */
static void spread_input(const trial *t, bl_ref ref) {
  const bl_term *term = &t->program->terms[ref];
  bl_view *view = &t->chunk.views[ref];
  for (int i = 1; i < term->shape.rank; i++) {
    int inner = term->order[i - 1];
    view->strides[term->order[i]] = view->strides[inner] * view->shape[inner] + 1;
  }
}

static int *count_uses(const bl_program *program, bl_arena *arena) {
  int *uses = BL_NEW(arena, int, program->n_terms);
  for (const bl_instruction *in = program->code; in < program->code + program->n_code; in++) {
    for (int o = 0; o < in->n_operands; o++) uses[in->operands[o]]++;
  }
  return uses;
}

/* A sparse product reads and writes one row at a time. */
static void put_features_inside(bl_program *program, const bl_instruction *const *makers,
                                bl_ref ref) {
  for (const bl_instruction *in = makers[ref];; in = makers[in->operands[0]]) {
    bl_kernel kernel = in->primitive.kernel;
    if (kernel == BL_DENSE) program->terms[in->results[0]].features_inside = true;
    if (!bl_is_view(in) && kernel != BL_MAP && kernel != BL_NORM) return;
  }
}

/* A sum or a scatter over the rows is quick where each row fills whole vectors, and a product can
 * write its result that way at no cost. */
static void find_outer_rows(bl_program *program, bl_arena *arena) {
  const bl_instruction **makers = BL_NEW(arena, const bl_instruction *, program->n_terms);
  int *uses = count_uses(program, arena);
  const bl_instruction *end = program->code + program->n_code;
  for (const bl_instruction *in = program->code; in < end; in++) {
    for (int r = 0; r < in->n_results; r++) makers[in->results[r]] = in;
  }
  for (const bl_instruction *in = program->code; in < end; in++) {
    if (in->primitive.sparse) {
      put_features_inside(program, makers, in->results[0]);
      put_features_inside(program, makers, in->operands[0]);
    }
    bool scatters = in->primitive.kernel == BL_SCATTER;
    if (!scatters && in->primitive.kernel != BL_REDUCE) continue;
    bl_ref ref = in->operands[scatters];
    const bl_term *term = &program->terms[ref];
    if (term->reach != BL_PER_ROW || term->shape.rank != 2 || term->rows_dim != 1 ||
        term->shape.dims[0]->value % program->kernels->lanes != 0) {
      continue;
    }
    while (uses[ref] == 1 && makers[ref]->action == BL_DO_PERMUTE) ref = makers[ref]->operands[0];
    if (uses[ref] != 1 || makers[ref]->primitive.kernel != BL_DENSE) continue;
    program->terms[ref].rows_outside = true;
    if (scatters)
      program->terms[bl_alias_of(in)].rows_outside =
          program->terms[bl_alias_of(in)].reach == BL_PER_ROW;
  }
}

/* A kernel whose result is only copied out writes there itself, where the order suits it. */
static void write_outputs_directly(bl_program *program, bl_arena *arena) {
  int *uses = count_uses(program, arena);
  bl_instruction **makers = BL_NEW(arena, bl_instruction *, program->n_terms);
  size_t kept = 0;
  for (size_t i = 0; i < program->n_code; i++) {
    bl_instruction *in = &program->code[kept];
    *in = program->code[i];
    for (int r = 0; r < in->n_results; r++) makers[in->results[r]] = in;
    bl_ref ref = in->output ? in->operands[0] : 0;
    const bl_term *term = &program->terms[ref];
    bl_instruction *maker = makers[ref];
    bool direct = ref && uses[ref] == 1 && term->reach == BL_PER_ROW && !in->per_event &&
                  !maker->per_event && term->dtype == program->terms[in->results[0]].dtype &&
                  program->rows_inside &&
                  ((maker->primitive.kernel == BL_MAP && term->shape.rank == 1) ||
                   (maker->primitive.kernel == BL_DENSE && !maker->primitive.sparse &&
                    term->shape.rank == 2));
    if (direct) {
      maker->results[0] = in->results[0];
      maker->output = in->output;
    }
    kept += !direct;
  }
  program->n_code = kept;
}

void bl_lay_out(bl_program *program) {
  size_t n_symbols = program->spec.graph->n_symbols;
  size_t most_terms = program->n_terms + program->n_code;
  bl_arena *arena = bl_arena_new();
  trial t = {program, .zeros = BL_NEW(arena, int64_t, n_symbols)};
  for (int whole = 0; whole < 2; whole++) {
    bl_frame *frame = whole ? &t.chunk : &t.event;
    *frame = (bl_frame){program, BL_NEW(arena, int64_t, n_symbols),
                        whole && program->info.batching == BL_LIFTED ? TRIAL_EVENTS : 0,
                        BL_NEW(arena, bl_view, most_terms), true};
    for (size_t s = 0; s < n_symbols; s++)
      frame->symbols[s] = (whole ? 3001 : 1009) + 4 * (int64_t)s;
  }
  choose_chunk(program);
  if (!program->kernels->enqueue) find_outer_rows(program, arena);
  for (size_t i = 0; i < program->n_code; i++) {
    i += lay_out(&t, i);
    if (program->code[i].action == BL_DO_INPUT) spread_input(&t, program->code[i].results[0]);
  }
  if (program->kernels->enqueue) choose_chunk(program); /* the copies take memory too */
  if (program->info.batching != BL_ALONE) write_outputs_directly(program, arena);
  bl_arena_free(arena);
}
