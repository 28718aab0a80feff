#include "file/wrapper.h"

#include <stdlib.h>
#include <string.h>

#include "file/model.h"

/* Where `text` goes on after the first `mark`, or NULL. */
static const char *after(const char *text, const char *mark) {
  const char *found = text ? strstr(text, mark) : NULL;
  return found ? found + strlen(mark) : NULL;
}

/* A copy of the text between two marks, or NULL. */
static const char *between(bl_arena *arena, const char *text, const char *open, const char *close) {
  const char *start = after(text, open);
  const char *end = start ? strstr(start, close) : NULL;
  return end ? bl_arena_printf(arena, "%.*s", (int)(end - start), start) : NULL;
}

/* A check's message names the dimension and then the number that it wants. */
static int64_t expected(bl_arena *arena, const char *checks, const char *complaint, int dim,
                        const char *before_number, int64_t otherwise) {
  const char *message = after(checks, bl_arena_printf(arena, "%s at %d, ", complaint, dim));
  const char *number = after(message, before_number);
  return number ? strtoll(number, NULL, 10) : otherwise;
}

static bool is_read(bl_arena *arena, const char *body, const char *name, const char *what,
                    int dim) {
  return strstr(body, bl_arena_printf(arena, " = %s_%s[%d];", name, what, dim));
}

static bool parse_input(bl_arena *arena, const char *checks, const char *body,
                        bl_wrapper_input *input) {
  const char *name = between(arena, checks, "ConstantHandle ", " =");
  const char *dtype = between(arena, checks, "= aoti_torch_dtype_", "()");
  if (!name || !dtype || !(input->dtype = bl_dtype_named(dtype))) return false;
  for (int d = 0; d <= BL_MAX_RANK; d++) {
    bl_wrapper_dim dim = {
        .size = expected(arena, checks, "unmatched dim value", d, "expected: ", -1),
        .least = expected(arena, checks, "dim value is too small", d, ">= ", -1),
        .most = expected(arena, checks, "dim value is too large", d, "<= ", INT64_MAX),
        .stride = expected(arena, checks, "unmatched stride value", d, "expected: ", -1),
        .size_read = is_read(arena, body, name, "size", d),
        .stride_read = is_read(arena, body, name, "stride", d),
    };
    if (dim.size >= 0 || dim.least >= 0 || dim.stride >= 0 || dim.size_read) input->rank = d + 1;
    if (d < BL_MAX_RANK) input->dims[d] = dim;
  }
  return input->rank <= BL_MAX_RANK;
}

bl_status bl_wrapper_parse(bl_arena *arena, const char *source, bl_wrapper *wrapper,
                           bl_error *error) {
  const char *count = after(source, ": AOTInductorModelBase(");
  const char *body = between(arena, source, "void AOTInductorModel::run_impl(", "inputs.clear();");
  *wrapper = (bl_wrapper){.n_inputs = count ? strtoul(count, NULL, 10) : 0,
                          .in_spec = between(arena, source, "in_spec_ = R\"(", ")\";"),
                          .out_spec = between(arena, source, "out_spec_ = R\"(", ")\";")};
  bool good = body && wrapper->n_inputs > 0 && wrapper->n_inputs <= BL_MAX_PORTS;
  wrapper->inputs = BL_NEW(arena, bl_wrapper_input, good ? wrapper->n_inputs : 0);
  for (size_t i = 0; good && i < wrapper->n_inputs; i++) {
    const char *mark = bl_arena_printf(arena, "static void check_input_%zu(", i);
    good = parse_input(arena, between(arena, source, mark, "\n}\n"), body, &wrapper->inputs[i]);
  }
  if (good) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE,
                 "its source does not tell what inputs it was compiled for; use beamlet.export");
}
