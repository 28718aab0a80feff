/* A graph, lowered: a list of instructions on terms. Each term is made once. */
#ifndef BEAMLET_RUNTIME_PROGRAM_H
#define BEAMLET_RUNTIME_PROGRAM_H

#include "beamlet/runtime.h"

/* The number of a term. 0 is none. */
typedef int bl_ref;

typedef struct bl_shape {
  int rank;
  const bl_size *dims[BL_MAX_RANK];
} bl_shape;

/* What a term is to a call with many events. */
typedef enum bl_reach {
  BL_CONSTANT,
  BL_PER_EVENT, /* of a fixed shape; it gets a hidden dimension for the events */
  BL_PER_ROW,   /* one size is a multiple of a symbol; the events follow each other along it */
  BL_IRREGULAR  /* can exist for one event at a time only */
} bl_reach;

typedef struct bl_term {
  bl_dtype dtype;
  bl_shape shape;
  bool varies; /* it is not known at load */

  /* While lowering. */
  int maker;   /* its instruction */
  bool truth;  /* its values are 0 or 1 */
  bool shared; /* the graph uses it more than once, so fusing its maker would repeat work */

  /* Set by the passes. */
  bl_reach reach;
  int rows_dim, symbol; /* if per row */
  int64_t factor;
  bl_ref root;                /* whose memory it is a view of; or itself */
  bool dense;                 /* a root that must be row-major, without padding */
  bool rows_outside;          /* even where the program has them inside */
  bool features_inside;       /* a product's outputs are innermost, also in what follows from it */
  bool padded;                /* its innermost dimension is */
  bool events_inside;         /* the hidden dimension is the innermost, not the outermost */
  uint8_t order[BL_MAX_RANK]; /* a root's dimensions in memory, innermost first */
  bool local;                 /* it lasts for one event or tile of its phase */
  int home;                   /* a root's buffer */
  /* On a device. */
  size_t start;  /* a local root's place in its tile */
  bl_ref anchor; /* the last term that is not local, on the way from its root to it; or 0 */
} bl_term;

typedef enum bl_action {
  /* Views of operand 0. */
  BL_DO_PERMUTE, /* `order`: the operand's dimension for each of the result's */
  BL_DO_SLICE,   /* `dim`, from `size` on, by `step` */
  BL_DO_RESHAPE,
  BL_DO_EXPAND,
  BL_DO_WINDOW, /* `dim` by `step`, with a new last dimension that goes along it by `dilation` */
  /* Roots. */
  BL_DO_INPUT,   /* number `dim` */
  BL_DO_WEIGHT,  /* `value` */
  BL_DO_LITERAL, /* `real` or `whole` */
  BL_DO_SIZE,    /* `size`, as int64 */
  BL_DO_EMPTY,   /* to be filled in place, and laid out like operand 0 */
  BL_DO_KERNEL,
  BL_DO_CALL,  /* of a handler */
  BL_DO_CHECK, /* that `size` is true */
} bl_action;

typedef struct bl_control bl_control;

typedef struct bl_call {
  const bl_handler *handler;
  bl_claim claim;
  void *kernel;
  bl_control *control; /* for an operator with sub-graphs */
  bool made;
  bool sizes_data; /* the shape or the value of a result gives a symbol */
  bool on_device;  /* the handler takes the device's tensors where they are */
} bl_call;

/* A run of instructions that a device takes some rows at a time. */
typedef struct bl_tile {
  int rows, bytes;
  int symbol; /* or -1, if the rows are events */
} bl_tile;

typedef struct bl_instruction {
  bl_action action;
  bl_ref *operands; /* some may be 0 */
  int n_operands;
  bl_ref *results;
  int n_results;

  /* A kernel that works in place has two more operands: the view that it writes, and last the whole
   * of which its result is the new state. */
  bool in_place;
  bl_primitive primitive;
  int core[BL_MAX_OPERANDS]; /* dimensions, the result's first; -1 for an operand without a loop */
  int output;                /* 1 + the output that it writes, or 0 */
  bool may_be_idle; /* it adds or subtracts a product's offsets, and goes if all are zero */
  bl_ref dense[3];  /* BL_DENSE: x, the weights and the bias, before they were packed */

  int dim;
  uint8_t order[BL_MAX_RANK];
  const bl_size *size;
  int64_t step, dilation, whole;
  double real; /* not yet rounded to the term's dtype */
  const bl_value *value;
  bl_call *call;

  size_t origin;    /* the graph's operation */
  const char *name; /* of that, for messages */
  bool per_event;
  const bl_tile *tile;
} bl_instruction;

/* Instructions that run together: once for all events of a chunk, or once for each event or tile.
 */
typedef struct bl_phase {
  size_t first, end;
  bool per_event;
  const bl_tile *tile;
  bool segmented;  /* it is one launch on a device */
  bl_ref *imports; /* the terms of all events, of which it reads or writes one event's part */
  size_t n_imports;
} bl_phase;

/* A term at some sizes. In elements, from the start of its root's buffer. */
typedef struct bl_view {
  int64_t shape[BL_MAX_RANK], strides[BL_MAX_RANK];
  int64_t event_stride, offset;
} bl_view;

typedef struct bl_home {
  char *data;
  size_t size; /* 0 for memory that is someone else's */
} bl_home;

struct bl_program {
  bl_arena *arena;
  bl_program_spec spec;
  const bl_kernels *kernels;
  bool nested; /* within another */
  bl_rows rows;
  bl_program_info info;

  bl_term *terms;
  size_t n_terms;
  bl_instruction *code;
  size_t n_code;
  bl_ref *inputs, *outputs; /* by the graph's */
  bl_call **calls;
  size_t n_calls;

  bool rows_inside; /* rows are the innermost dimension, and so lie in the vectors' lanes */
  int64_t chunk;    /* rows at a time */
  bl_phase *phases;
  size_t n_phases;
  bl_view *constants; /* by term */
  bl_home *homes;     /* those of the constants are filled */
  size_t n_homes;
  char *on_device; /* all constants, there */
};

static inline bool bl_is_view(const bl_instruction *in) {
  return in->action <= BL_DO_WINDOW;
}

/* Counts through the operands, and then the results. */
static inline bl_ref bl_ref_at(const bl_instruction *in, int i) {
  return i < in->n_operands ? in->operands[i] : in->results[i - in->n_operands];
}

/* The term whose memory the result shares, or 0. */
static inline bl_ref bl_alias_of(const bl_instruction *in) {
  return bl_is_view(in) ? in->operands[0] : in->in_place ? in->operands[in->n_operands - 1] : 0;
}

bl_ref bl_term_new(bl_program *program, bl_dtype dtype, const bl_shape *shape, bool varies);
/* An instruction with room for its operands and results, all 0. */
bl_instruction bl_instruction_new(bl_program *program, bl_action action, int n_operands,
                                  int n_results);
/* Inserts `to = from` at that place in the code, for the same operation as its neighbour `like`. */
void bl_insert_copy(bl_program *program, size_t place, size_t like, bl_ref to, bl_ref from);
/* Sets the reach of a term, from its shape and `varies`. */
void bl_term_classify(bl_term *term);

/* As bl_program_new. A `nested` program is BL_ALONE. */
BL_MUST_USE bl_status bl_program_compile(const bl_program_spec *spec, bool nested,
                                         bl_program **program, bl_error *error);

/* The passes, in order. */
BL_MUST_USE bl_status bl_lower(bl_program *program, bl_error *error);
void bl_prune(bl_program *program);
/* Decides the batching, and which instructions run for each event. */
void bl_lift(bl_program *program);
void bl_lay_out(bl_program *program);
BL_MUST_USE bl_status bl_fold(bl_program *program, bl_weight_reader read, const void *context,
                              bl_error *error);
/* Whether a kernel can write its result over this root, if no later one reads that. */
bool bl_may_overwrite(const bl_program *program, const bl_instruction *in, bl_ref root);
void bl_plan_memory(bl_program *program);

#endif
