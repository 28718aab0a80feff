/* Lifting a model that sees one event onto a chunk of many.
 *
 * Terms with rows hold all events' rows, one event after another, and terms of a fixed shape get a
 * hidden dimension for the events. An operation that keeps rows apart, or has none, then runs once
 * for the chunk. Any other runs for each event on that event's part, with the same kernels. */
#include "beamlet/whole.h"
#include "runtime/program.h"

static bool is_fixed_from(const bl_term *term, int first) {
  for (int d = first; d < term->shape.rank; d++) {
    if (term->shape.dims[d]->op != BL_SIZE_NUMBER) return false;
  }
  return true;
}

/* Inputs and outputs must be of a fixed shape, or vary in their rows alone. */
static bool suits_a_port(const bl_term *term) {
  return is_fixed_from(term, 0) ||
         (term->shape.dims[0]->op == BL_SIZE_SYMBOL && is_fixed_from(term, 1));
}

static const char *why_alone(const bl_program *program) {
  if (program->nested) return "it is a sub-graph";
  const bl_graph *graph = program->spec.graph;
  bool *given = BL_NEW(program->arena, bool, graph->n_symbols);
  for (size_t i = 0; i < program->n_code; i++) {
    const bl_instruction *in = &program->code[i];
    if (!in->call || !in->call->sizes_data) continue;
    return bl_arena_printf(program->arena, "the result of %s has a size that depends on data",
                           in->name);
  }
  for (size_t i = 0; i < graph->n_inputs; i++) {
    const bl_term *term = &program->terms[program->inputs[i]];
    if (!suits_a_port(term)) return "an input varies in more than its number of rows";
    if (term->reach == BL_PER_ROW) given[term->symbol] = true;
  }
  for (size_t i = 0; i < graph->n_outputs; i++) {
    const bl_term *term = &program->terms[program->outputs[i]];
    if (!suits_a_port(term) || (term->reach == BL_PER_ROW && !given[term->symbol])) {
      return "an output has other rows than the inputs";
    }
  }
  return NULL;
}

static unsigned reaches_of(const bl_program *program, const bl_instruction *in) {
  unsigned reaches = 0;
  for (int i = 0; i < in->n_operands + in->n_results; i++)
    reaches |= 1U << program->terms[bl_ref_at(in, i)].reach;
  return reaches;
}

/* The instructions of one operation go together, since its inner terms may have any order. */
static void mark_operations(bl_program *program) {
  enum { EVENT = 1U << BL_PER_EVENT, ROW = 1U << BL_PER_ROW, IRREGULAR = 1U << BL_IRREGULAR };
  bl_instruction *code = program->code;
  for (size_t first = 0, end = 0; first < program->n_code; first = end) {
    unsigned reaches = 0;
    bool alone = false;
    for (; end < program->n_code && code[end].origin == code[first].origin; end++) {
      unsigned own = reaches_of(program, &code[end]);
      reaches |= own;
      alone |= code[end].per_event || code[end].action == BL_DO_SIZE ||
               code[end].action == BL_DO_CHECK || (code[end].call && (own & EVENT));
    }
    alone |= (reaches & IRREGULAR) || ((reaches & EVENT) && (reaches & ROW));
    for (size_t i = first; i < end; i++) code[i].per_event = alone;
  }
}

/* An irregular term cannot wait for the other events, so all from its maker to its user is one
 * phase. */
static void span_irregular_terms(bl_program *program) {
  size_t *makers = BL_NEW(program->arena, size_t, program->n_terms);
  for (size_t i = 0; i < program->n_code; i++) {
    const bl_instruction *in = &program->code[i];
    for (int r = 0; r < in->n_results; r++) makers[in->results[r]] = i;
    for (int o = 0; o < in->n_operands; o++) {
      if (program->terms[in->operands[o]].reach != BL_IRREGULAR) continue;
      for (size_t j = makers[in->operands[o]]; j < i; j++) program->code[j].per_event = true;
    }
  }
}

/* Whether a term has values for an event that is left out, since no output has a row in it. */
static bool outlasts_outputs(const bl_program *program, const bl_term *term) {
  for (size_t i = 0; i < program->spec.graph->n_outputs; i++) {
    const bl_term *output = &program->terms[program->outputs[i]];
    if (output->reach != BL_PER_ROW) return false;
    if (term->reach == BL_PER_ROW && term->symbol == output->symbol) return false;
  }
  return true;
}

/* The operand whose values can make a kernel fail, or 0. */
static bl_ref checked_operand(const bl_program *program, const bl_instruction *in) {
  const bl_primitive *p = &in->primitive;
  bool divides = p->kernel == BL_MAP && bl_op_divides((bl_op)p->op) &&
                 !bl_dtype_is_float(program->terms[in->results[0]].dtype);
  if (p->kernel == BL_SCATTER) return in->operands[0];
  return divides || p->kernel == BL_GATHER ? in->operands[1] : 0;
}

/* What a phase would have made for an event that it leaves out is arbitrary. An operation that
 * takes such values as indices or divisors must leave that event out too. */
static void protect_from_unset(bl_program *program) {
  bl_instruction *code = program->code;
  bool *unset = BL_NEW(program->arena, bool, program->n_terms);
  for (size_t i = 0; i < program->n_code; i++) {
    if (!code[i].per_event && unset[checked_operand(program, &code[i])]) {
      size_t origin = code[i].origin;
      while (i > 0 && code[i - 1].origin == origin) i--;
      for (size_t j = i; j < program->n_code && code[j].origin == origin; j++)
        code[j].per_event = true;
    }
    const bl_instruction *in = &code[i];
    bool any = in->per_event;
    for (int o = 0; in->primitive.kernel != BL_SORT && o < in->n_operands; o++)
      any |= unset[in->operands[o]];
    for (int r = 0; r < in->n_results; r++)
      unset[in->results[r]] = any && outlasts_outputs(program, &program->terms[in->results[r]]);
  }
}

/* Constants go first, where they split no phase. */
static void hoist_constants(bl_program *program) {
  const bl_instruction *code = program->code;
  size_t n_code = program->n_code;
  program->code = NULL;
  program->n_code = 0;
  for (int varying = 0; varying < 2; varying++) {
    for (const bl_instruction *in = code; in < code + n_code; in++) {
      if ((in->n_results == 0 || program->terms[in->results[0]].varies) != varying) continue;
      bl_instruction *moved = BL_PUSH(program->arena, program->code, program->n_code);
      *moved = *in;
      moved->per_event &= varying && program->info.batching == BL_LIFTED;
    }
  }
}

/* Marks the terms that stay within their per-event phase. A view that leaves it is copied out. */
static void find_local_terms(bl_program *program) {
  bool *used_later = BL_NEW(program->arena, bool, 2 * program->n_terms);
  size_t end = program->n_code; /* of the phase at hand; all from there on is in `used_later` */
  for (size_t i = program->n_code; i-- > 0;) {
    bool per_event = program->code[i].per_event;
    for (; end > i + 1 && !(per_event && program->code[i + 1].per_event); end--) {
      const bl_instruction *later = &program->code[end - 1];
      for (int o = 0; o < later->n_operands; o++) used_later[later->operands[o]] = true;
    }
    for (int r = 0; per_event && r < program->code[i].n_results; r++) {
      bl_ref *result = &program->code[i].results[r];
      bl_term term = program->terms[*result];
      if (!used_later[*result]) {
        program->terms[*result].local = true;
      } else if (bl_alias_of(&program->code[i]) || program->code[i].call) {
        bl_ref shared = *result;
        *result = bl_term_new(program, term.dtype, &term.shape, true);
        program->terms[*result].local = true;
        program->terms[*result].dense = term.dense;
        program->terms[shared].dense = false;
        bl_insert_copy(program, i + 1, i, shared, *result);
        end++;
      }
    }
  }
}

void bl_lift(bl_program *program) {
  bl_program_info *info = &program->info;
  info->why_alone = why_alone(program);
  info->batching = info->why_alone ? BL_ALONE : program->rows.rowwise ? BL_ROWWISE : BL_LIFTED;
  hoist_constants(program);
  if (info->batching != BL_LIFTED) return;
  size_t first = 0;
  while (first < program->n_code && program->code[first].action != BL_DO_INPUT) first++;
  mark_operations(program);
  span_irregular_terms(program);
  for (size_t i = 0; i < first; i++) program->code[i].per_event = false;
  protect_from_unset(program);
  find_local_terms(program);
}
