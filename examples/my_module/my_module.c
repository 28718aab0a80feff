/* A Beamlet module: it calibrates a column, on the CPU or on a GPU. */
#include <beamlet/kernel.h>

/* The body runs once for each row i, of many events at a time. */
BL_KERNEL(calibrate, i, (const float *, from), (float *, to), (float, gain), (float, offset)) {
  to[i] = gain * from[i] + offset;
}

#ifndef BL_GPU_COMPILER /* which needs only the kernels */

typedef struct settings {
  bl_column from, to;
  double gain, offset;
} settings;

static const bl_param PARAMS[] = {
    BL_PARAM(settings, from, INPUT, "the column to read", .dtype = BL_F32),
    BL_PARAM(settings, to, OUTPUT, "the column to make", .dtype = BL_F32),
    BL_PARAM(settings, gain, FLOAT, "what to multiply by", .fallback = "1"),
    BL_PARAM(settings, offset, FLOAT, "what to add then", .fallback = "0"),
    {0},
};

static bl_status run(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const settings *s = self;
  bl_tensor from = bl_batch_tensor(batch, s->from);
  bl_tensor to = bl_batch_tensor(batch, s->to);
  return calibrate(bl_batch_stream(batch), from.shape[0], from.data, to.data, (float)s->gain,
                   (float)s->offset, error);
}

static const bl_module MODULE = {
    .name = "my_module",
    .description = "Calibrates a column",
    .params = PARAMS,
    .size = sizeof(settings),
    .devices = BL_KERNEL_DEVICES,
    .batch = run,
};

BL_PLUGIN({BL_MODULE, &MODULE});

#endif
