/* A package from aoti_compile_and_package. Its code checks nothing, so whatever is in doubt about
 * what it was built for is a reason to refuse it. */
#include <stdlib.h>
#include <string.h>

#include "file/readers.h"
#include "file/wrapper.h"

#define TRAINING "is random, or was exported in training mode; call eval() first"

/* Traces in the generated source of code that must not be run. */
static const struct {
  const char *suffix;
  const char *trace;
  const char *flaw;
} FLAWS[] = {
    {"wrapper.cpp", "native_dropout", TRAINING},
    {"wrapper.cpp", "_native_batch_norm_legit_functional", TRAINING},
    {"wrapper.cpp", "_randint_low_out(", TRAINING},
    {"kernel.cpp", "tid / num_Kt_blocks",
     "has matrix products that are right only on a fixed number of threads; compile it with "
     "cpp.threads=1, as beamlet.export does"},
};

/* Inductor's names for instruction sets, and the kernel's. */
static const char *const ISA_FLAGS[][6] = {
    {"AVX2", "avx2", "fma", "f16c"},
    {"AVX512", "avx512f", "avx512dq", "avx512vl", "avx512bw"},
    {"AVX512_VNNI", "avx512_vnni"},
    {"AVX_VNNI", "avx_vnni"},
    {"AMX_TILE", "amx_tile"},
    {"asimd", "asimd"},
    {"neon", "asimd"},
    {"INVALID_VEC_ISA"},
};

static void add_cpu_flags(bl_arena *arena, const char *isa, bl_code *code) {
  char *rest = bl_arena_printf(arena, "%s", isa ? isa : "");
  for (const char *word; (word = strtok_r(rest, " ", &rest));) {
    size_t i = 0;
    while (i < BL_COUNT(ISA_FLAGS) && strcasecmp(word, ISA_FLAGS[i][0]) != 0) i++;
    if (i == BL_COUNT(ISA_FLAGS)) {
      *BL_PUSH(arena, code->cpu_flags, code->n_cpu_flags) = strncmp(word, "sve", 3) ? word : "sve";
      continue;
    }
    for (const char *const *flag = ISA_FLAGS[i] + 1; *flag; flag++) {
      *BL_PUSH(arena, code->cpu_flags, code->n_cpu_flags) = *flag;
    }
  }
}

static const char *find_entry(const bl_model *model, const char *folder, const char *suffix) {
  return bl_archive_next(&model->archive, folder, suffix, &(size_t){0});
}

static bl_status read_metadata(bl_model *model, bl_code *code, bl_error *error) {
  const char *name = find_entry(model, code->folder, "wrapper_metadata.json");
  json_t *metadata = NULL;
  BL_TRY(bl_archive_json(&model->archive, name ? name : "wrapper_metadata.json", &metadata, error));
  const char *capability = bl_json_text(model->arena, metadata, "AOTI_COMPUTE_CAPABILITY");
  code->device = bl_json_text(model->arena, metadata, "AOTI_DEVICE_KEY");
  code->machine = bl_json_text(model->arena, metadata, "AOTI_MACHINE");
  if (capability && *capability) {
    code->architecture = bl_arena_printf(model->arena, "sm_%s", capability);
  }
  add_cpu_flags(model->arena, bl_json_text(model->arena, metadata, "AOTI_CPU_ISA"), code);
  json_decref(metadata);
  return code->device ? BL_OK : BL_MALFORMED(error, "metadata");
}

/* Looks for flaws in one source file, and with `wrapper` reads that from it too. */
static bl_status read_source(bl_model *model, bl_code *code, const char *suffix,
                             bl_wrapper *wrapper, bl_error *error) {
  const char *name = find_entry(model, code->folder, suffix);
  char *source = NULL;
  size_t size = 0;
  if (!name && !wrapper) return BL_OK;
  BL_TRY(bl_archive_read(&model->archive, name ? name : suffix, &source, &size, error));
  for (size_t i = 0; i < BL_COUNT(FLAWS); i++) {
    if (strcmp(suffix, FLAWS[i].suffix) == 0 && strstr(source, FLAWS[i].trace)) {
      code->flaw = FLAWS[i].flaw;
    }
  }
  bl_status status = wrapper ? bl_wrapper_parse(model->arena, source, wrapper, error) : BL_OK;
  free(source);
  return status;
}

/* A size that the code does not read is one that it has read elsewhere. Where several have the same
 * range, it cannot be told which, so all must be equal. */
static const bl_size *shared_size(bl_model *model, const bl_wrapper *wrapper, size_t input,
                                  int dim) {
  const bl_wrapper_dim *own = &wrapper->inputs[input].dims[dim];
  const bl_size *found = NULL;
  for (size_t i = 0; i <= input; i++) {
    for (int d = 0; d < (i < input ? wrapper->inputs[i].rank : dim); d++) {
      const bl_wrapper_dim *other = &wrapper->inputs[i].dims[d];
      const bl_size *size = model->inputs[i].value->shape[d];
      if (!other->size_read || other->least != own->least || other->most != own->most) continue;
      if (found) {
        *BL_PUSH(model->arena, model->guards, model->n_guards) =
            (bl_guard){bl_size_apply(model->arena, BL_SIZE_EQ, found, size),
                       "all sizes are equal, since the package does not say which are tied"};
      }
      found = size;
    }
  }
  return found;
}

static bl_status add_input(bl_model *model, const bl_wrapper *wrapper, const char *name,
                           bl_error *error) {
  bl_arena *arena = model->arena;
  size_t index = model->n_inputs;
  const bl_wrapper_input *input = &wrapper->inputs[index];
  bl_value *value = BL_NEW(arena, bl_value, 1);
  *value = (bl_value){.dtype = input->dtype, .rank = input->rank};
  *BL_PUSH(arena, model->inputs, model->n_inputs) = (bl_port){.name = name, .value = value};
  for (int d = 0; d < input->rank; d++) {
    const bl_wrapper_dim *dim = &input->dims[d];
    int symbol =
        dim->size_read ? bl_symbol_named(model, bl_arena_printf(arena, "s%zu_%d", index, d)) : -1;
    if (symbol >= 0) bl_symbol_bound(&model->symbols[symbol], dim->least, dim->most);
    value->shape[d] = dim->size >= 0 ? bl_size_leaf(arena, BL_SIZE_NUMBER, dim->size)
                      : symbol >= 0  ? bl_size_leaf(arena, BL_SIZE_SYMBOL, symbol)
                                     : shared_size(model, wrapper, index, d);
    if (value->shape[d]) continue;
    return BL_FAIL(error, BL_ERR_MODULE,
                   "size %d of input %zu follows from another in a way that the package does not "
                   "record; use beamlet.export",
                   d, index);
  }
  return BL_OK;
}

static bl_status add_ports(bl_model *model, const bl_wrapper *wrapper, bl_error *error) {
  const char **names = NULL;
  size_t n_names = 0;
  BL_TRY(bl_read_leaves(model->arena, wrapper->in_spec, true, NULL, &names, &n_names, error));
  for (size_t i = 0; i < wrapper->n_inputs; i++) {
    /* With constants among the leaves, it cannot be told which names are the tensors'. */
    BL_TRY(add_input(model, wrapper, n_names == wrapper->n_inputs ? names[i] : NULL, error));
    bl_dtype dtype = wrapper->inputs[i].dtype;
    if (dtype == BL_F16 || dtype == BL_BF16) model->tolerance = 5e-2;
  }
  BL_TRY(bl_read_leaves(model->arena, wrapper->out_spec, false, NULL, &names, &n_names, error));
  for (size_t i = 0; i < n_names; i++) {
    BL_PUSH(model->arena, model->outputs, model->n_outputs)->name = names[i];
  }
  return BL_OK;
}

/* Whether the strides that are known are those of a row-major tensor without gaps. */
static bool looks_row_major(const bl_wrapper_input *input) {
  int64_t dense = 1; /* -1 once it varies */
  for (int d = input->rank; d-- > 0;) {
    const bl_wrapper_dim *dim = &input->dims[d];
    if (dim->size != 1 && (dim->stride_read || dim->stride != dense)) return false;
    if (dim->size < 0 || dense < 0 || __builtin_mul_overflow(dense, dim->size, &dense)) dense = -1;
  }
  return true;
}

/* A varying stride that the code does not read is a product of sizes, or the same symbol as a
 * stride that it has read elsewhere. Only where it reads none is it sure to be the first. */
static bool find_layout(const bl_wrapper *wrapper, const bl_wrapper_input *input,
                        bl_layout *layout) {
  bool any_read = false;
  bool any_unread = false;
  for (const bl_wrapper_input *other = wrapper->inputs; other <= input; other++) {
    for (int d = 0; d < other->rank; d++) any_read |= other->dims[d].stride_read;
  }
  bool row_major = looks_row_major(input);
  for (int d = 0; d < input->rank; d++) {
    const bl_wrapper_dim *dim = &input->dims[d];
    bool dense = row_major || dim->size == 1;
    any_unread |= dim->size != 1 && dim->stride < 0 && !dim->stride_read;
    layout->strides[d] = dense              ? BL_STRIDE_DENSE
                         : dim->stride >= 0 ? dim->stride
                         : dim->stride_read ? BL_STRIDE_ANY
                                            : BL_STRIDE_ROWS;
  }
  bool column_major = input->rank == 2 && input->dims[0].stride == 1;
  return !any_unread || (!any_read && (row_major || column_major));
}

bl_status bl_read_package(bl_model *model, const char *folder, bl_error *error) {
  bl_code *code = BL_PUSH(model->arena, model->codes, model->n_codes);
  bl_wrapper wrapper = {0};
  *code = (bl_code){.folder = folder, .writes_inputs = true};
  BL_TRY(read_metadata(model, code, error));
  BL_TRY(read_source(model, code, "wrapper.cpp", &wrapper, error));
  BL_TRY(read_source(model, code, "kernel.cpp", NULL, error));
  if (!model->has_graph) BL_TRY(add_ports(model, &wrapper, error));
  code->layouts = BL_NEW(model->arena, bl_layout, model->n_inputs);
  for (size_t i = 0; i < model->n_inputs; i++) {
    const bl_value *value = model->inputs[i].value;
    if (wrapper.n_inputs != model->n_inputs || wrapper.inputs[i].rank != value->rank ||
        wrapper.inputs[i].dtype != value->dtype) {
      code->flaw = "was not compiled from the graph beside it";
    } else if (!find_layout(&wrapper, &wrapper.inputs[i], &code->layouts[i])) {
      code->flaw =
          "expects strides that the package does not record; compile it from contiguous "
          "examples, or use beamlet.export";
    }
  }
  return BL_OK;
}
