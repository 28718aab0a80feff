/* Small modules for the pipeline tests, written as a user would write them. */
#include <unistd.h>

#include "beamlet/form.h"

typedef struct scale {
  bl_column from, to;
  double factor;
} scale;

static bl_status scale_event(const void *self, void *state, const bl_event *event,
                             bl_error *error) {
  (void)state, (void)error;
  const scale *s = self;
  const float *from = bl_event_data(event, s->from);
  float *to = bl_event_data(event, s->to);
  for (int64_t i = 0; i < bl_event_rows(event, s->from); i++) to[i] = (float)s->factor * from[i];
  return BL_OK;
}

static const bl_module SCALE = {
    .name = "scale",
    .description = "Multiplies a column by a number",
    .params =
        (const bl_param[]){
            BL_PARAM(scale, from, INPUT, "the column to read", .dtype = BL_F32),
            BL_PARAM(scale, to, OUTPUT, "the column to make", .dtype = BL_F32),
            BL_PARAM(scale, factor, FLOAT, "what to multiply by", .fallback = "2"),
            {0},
        },
    .size = sizeof(scale),
    .event = scale_event,
};

typedef struct pair {
  bl_column from, to;
} pair;

static bl_status leading_event(const void *self, void *state, const bl_event *event,
                               bl_error *error) {
  (void)state, (void)error;
  const pair *p = self;
  const uint8_t *valid = bl_event_valid(event, p->from);
  bool has = bl_event_rows(event, p->from) > 0 && (!valid || valid[0]);
  *bl_event_valid(event, p->to) = has;
  if (has) *(float *)bl_event_data(event, p->to) = *(const float *)bl_event_data(event, p->from);
  return BL_OK;
}

static const bl_module LEADING = {
    .name = "leading",
    .description = "Takes each event's first row",
    .params =
        (const bl_param[]){
            BL_PARAM(pair, from, INPUT, "the column to read", .dtype = BL_F32, .nullable = true),
            BL_PARAM(pair, to, OUTPUT, "the column to make", .dtype = BL_F32, .nullable = true,
                     .per_event = true),
            {0},
        },
    .size = sizeof(pair),
    .event = leading_event,
};

typedef struct trouble {
  bl_column number;
  int64_t fail_from;
  int64_t microseconds;
} trouble;

static bl_status trouble_event(const void *self, void *state, const bl_event *event,
                               bl_error *error) {
  (void)state;
  const trouble *t = self;
  int64_t number = *(const int64_t *)bl_event_data(event, t->number);
  /* Uneven delays make batches overtake each other. */
  if (t->microseconds) usleep((useconds_t)(t->microseconds * (number * 7 % 5)));
  if (number < t->fail_from) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "number %ld is too large", (long)number);
}

static const bl_module TROUBLE = {
    .name = "trouble",
    .description = "Is slow, or fails",
    .params =
        (const bl_param[]){
            BL_PARAM(trouble, number, INPUT, "numbers the events", .dtype = BL_I64,
                     .per_event = true, .fallback = "event"),
            BL_PARAM(trouble, fail_from, INT, "the least number that fails", .fallback = "1e15"),
            BL_PARAM(trouble, microseconds, INT, "the unit of its delays", .fallback = "0"),
            {0},
        },
    .size = sizeof(trouble),
    .side_effect = true,
    .event = trouble_event,
};

/* Copies on any device, and in its second phase checks a copy that it has staged on the host. */
static bl_status widen_batch(const void *self, void *state, bl_batch *batch, bl_error *error) {
  const pair *p = self;
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor *staged = state;
  bl_tensor from = bl_batch_tensor(batch, p->from);
  bl_tensor to = bl_batch_tensor(batch, p->to);
  BL_TRY(stream->device->backend->convert(stream, &to, &from, error));
  BL_TRY(bl_batch_to_host(batch, &from, true, &staged[0], error));
  return bl_batch_to_host(batch, &to, false, &staged[1], error);
}

static bl_status widen_resume(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)self, (void)batch;
  const bl_tensor *staged = state;
  for (int64_t i = 0; i < staged[0].shape[0]; i++) {
    if (((const float *)staged[0].data)[i] == ((const double *)staged[1].data)[i]) continue;
    return BL_FAIL(error, BL_ERR_MODULE, "the second phase came too early");
  }
  return BL_OK;
}

static const bl_module WIDEN = {
    .name = "widen",
    .description = "Copies a column to float64",
    .params =
        (const bl_param[]){
            BL_PARAM(pair, from, INPUT, "the column to read", .dtype = BL_F32),
            BL_PARAM(pair, to, OUTPUT, "the column to make", .dtype = BL_F64),
            {0},
        },
    .size = sizeof(pair),
    .state_size = 2 * sizeof(bl_tensor),
    .devices = "*",
    .batch = widen_batch,
    .resume = widen_resume,
};

typedef struct tensor {
  const bl_node *of;
  const char *to;
  bl_form form;
  bl_column copy;
} tensor;

static bl_status tensor_setup(void *self, bl_setup *setup, bl_error *error) {
  tensor *t = self;
  BL_TRY(bl_form_read(setup, t->of, &t->form, error));
  if (!t->form.dtype) t->form.dtype = BL_F32;
  BL_TRY(bl_setup_input_forms(setup, &(bl_form *){&t->form}, 1, error));
  return t->to ? bl_setup_output(setup, t->to, &t->form.type, false, &t->copy, error) : BL_OK;
}

static bl_status tensor_batch(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const tensor *t = self;
  if (!t->to) return BL_OK;
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor from = bl_batch_tensor(batch, t->form.columns[0]);
  bl_tensor to = bl_batch_tensor(batch, t->copy);
  return stream->device->backend->convert(stream, &to, &from, error);
}

static const bl_module TENSOR = {
    .name = "tensor",
    .description = "Takes a tensor, and may copy its first column",
    .params = (const bl_param[]){BL_PARAM(tensor, of, NODE, "the tensor"),
                                 BL_PARAM(tensor, to, TEXT, "the column to make", .fallback = ""),
                                 {0}},
    .size = sizeof(tensor),
    .side_effect = true,
    .devices = "*",
    .setup = tensor_setup,
    .batch = tensor_batch,
};

BL_PLUGIN({BL_MODULE, &TENSOR}, {BL_MODULE, &SCALE}, {BL_MODULE, &LEADING}, {BL_MODULE, &TROUBLE},
          {BL_MODULE, &WIDEN});
