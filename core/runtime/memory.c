/* The phases of a program, and the buffer of each root. Roots that are never alive together share
 * one. */
#include <string.h>

#include "runtime/program.h"

static void add_import(bl_program *program, bl_phase *phase, bl_ref ref) {
  const bl_term *term = &program->terms[ref];
  if (!term->varies || term->local) return;
  for (size_t i = 0; i < phase->n_imports; i++) {
    if (phase->imports[i] == ref) return;
  }
  *BL_PUSH(program->arena, phase->imports, phase->n_imports) = ref;
}

/* A phase also ends where later sizes have to wait for a handler's result. */
static void find_phases(bl_program *program) {
  bl_phase *phase = NULL;
  for (size_t i = 0; i < program->n_code; i++) {
    const bl_instruction *in = &program->code[i];
    if (!phase || phase->per_event != in->per_event || phase->tile != in->tile ||
        (in[-1].call && in[-1].call->sizes_data)) {
      phase = BL_PUSH(program->arena, program->phases, program->n_phases);
      *phase = (bl_phase){.first = i, .per_event = in->per_event, .tile = in->tile};
    }
    phase->end = i + 1;
    if (!in->per_event && !in->tile) continue;
    for (int o = 0; o < in->n_operands + in->n_results; o++)
      add_import(program, phase, bl_ref_at(in, o));
  }
}

typedef struct planner {
  bl_program *program;
  size_t *last_use; /* by root */
  bl_ref *tenants;  /* by home: its root, or 0 for one that is never shared */
} planner;

static void note_use(planner *p, bl_ref ref, size_t place) {
  size_t *last = &p->last_use[p->program->terms[ref].root];
  if (*last < place) *last = place;
}

/* What all events or tiles share must outlast the whole phase. */
static void find_last_uses(planner *p) {
  const bl_program *program = p->program;
  for (const bl_phase *phase = program->phases; phase < program->phases + program->n_phases;
       phase++) {
    for (size_t i = phase->first; i < phase->end; i++) {
      const bl_instruction *in = &program->code[i];
      for (int o = 0; o < in->n_operands; o++) note_use(p, in->operands[o], i);
      for (int r = 0; r < in->n_results; r++)
        note_use(p, in->results[r], in->output ? SIZE_MAX : i);
    }
    for (size_t i = 0; i < phase->n_imports; i++) note_use(p, phase->imports[i], phase->end);
  }
}

static bool lie_alike(const bl_term *a, const bl_term *b) {
  bool alike = a->dtype == b->dtype && a->shape.rank == b->shape.rank && a->padded == b->padded &&
               a->events_inside == b->events_inside && a->local == b->local &&
               a->reach == b->reach && memcmp(a->order, b->order, (size_t)a->shape.rank) == 0;
  for (int d = 0; alike && d < a->shape.rank; d++) alike = a->shape.dims[d] == b->shape.dims[d];
  return alike;
}

bool bl_may_overwrite(const bl_program *program, const bl_instruction *in, bl_ref root) {
  const bl_term *terms = program->terms;
  bl_kernel kernel = in->primitive.kernel;
  bool reads = false;
  if (in->action != BL_DO_KERNEL || (kernel != BL_MAP && kernel != BL_NORM && kernel != BL_SOFTMAX))
    return false;
  for (int o = 0; o < in->n_operands; o++) {
    if (in->operands[o] != root && terms[in->operands[o]].root == root) return false;
    reads |= in->operands[o] == root;
  }
  return reads && lie_alike(&terms[root], &terms[in->results[0]]);
}

/* The home of an operand that this kernel can overwrite as it goes, or 0. */
static int overwritable(const planner *p, size_t place) {
  const bl_instruction *in = &p->program->code[place];
  for (int o = 0; o < in->n_operands; o++) {
    bl_ref ref = in->operands[o];
    int home = p->program->terms[ref].home;
    if (ref && p->tenants[home] == ref && p->last_use[ref] == place &&
        bl_may_overwrite(p->program, in, ref)) {
      return home;
    }
  }
  return 0;
}

/* Takes the home that was used last, which is likeliest to be in the cache. */
static void house(planner *p, bl_ref ref, size_t place, int home, bool alone) {
  bl_program *program = p->program;
  size_t latest = 0;
  for (size_t h = 1, given = (size_t)home; !alone && !given && h < program->n_homes; h++) {
    size_t last = p->last_use[p->tenants[h]];
    if (!p->tenants[h] || last >= place || last < latest) continue;
    home = (int)h;
    latest = last;
  }
  if (!home) home = (int)program->n_homes++;
  p->tenants[home] = alone ? 0 : ref;
  program->terms[ref].home = home;
}

static void house_results(planner *p, size_t i, const bl_phase *phase, bool shared) {
  const bl_instruction *in = &p->program->code[i];
  /* These are in the memory of the caller or of a handler. */
  bool foreign = in->action == BL_DO_INPUT || in->output || (in->call && in->call->sizes_data);
  for (int r = 0; !bl_alias_of(in) && r < in->n_results; r++) {
    bl_ref ref = in->results[r];
    if (shared != ((phase->per_event || phase->tile) && !p->program->terms[ref].local)) continue;
    house(p, ref, shared ? phase->first : i, shared || foreign ? 0 : overwritable(p, i), foreign);
  }
}

void bl_plan_memory(bl_program *program) {
  find_phases(program);
  planner p = {.program = program,
               .last_use = BL_NEW(program->arena, size_t, program->n_terms),
               .tenants = BL_NEW(program->arena, bl_ref, program->n_terms + 1)};
  find_last_uses(&p);
  for (const bl_phase *phase = program->phases; phase < program->phases + program->n_phases;
       phase++) {
    for (size_t i = phase->first; i < phase->end; i++) house_results(&p, i, phase, true);
    for (size_t i = phase->first; i < phase->end; i++) house_results(&p, i, phase, false);
  }
}
