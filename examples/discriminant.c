/* An inference module of one's own: a kernel makes each jet's features, a model scores them, and a
 * second kernel turns its two scores into one. All three run on the batch's stream, so on a GPU
 * nothing comes back in between. */
#include <beamlet/kernel.h>

enum { FEATURES = 4, SCORES = 2 };

BL_KERNEL(make_features, i, (const float *, pt), (const float *, eta), (const float *, phi),
          (float *, features)) {
  float *row = features + FEATURES * i;
  row[0] = logf(pt[i]);
  row[1] = eta[i];
  row[2] = sinf(phi[i]);
  row[3] = cosf(phi[i]);
}

BL_KERNEL(log_ratio, i, (const float *, scores), (float *, ratio)) {
  ratio[i] = logf(scores[SCORES * i + 1] / scores[SCORES * i]);
}

#ifndef BL_GPU_COMPILER
#include <beamlet/network.h>

typedef struct discriminant {
  const char *model;
  bl_column pt, eta, phi, to;
  const bl_network *network;
} discriminant;

static const bl_param PARAMS[] = {
    BL_PARAM(discriminant, model, TEXT, "a model from [jets, 4] to probabilities, [jets, 2]"),
    BL_PARAM(discriminant, pt, INPUT, "of the jets", .dtype = BL_F32, .fallback = "Jet.pt"),
    BL_PARAM(discriminant, eta, INPUT, "of the jets", .dtype = BL_F32, .fallback = "Jet.eta"),
    BL_PARAM(discriminant, phi, INPUT, "of the jets", .dtype = BL_F32, .fallback = "Jet.phi"),
    BL_PARAM(discriminant, to, OUTPUT, "the column to make", .dtype = BL_F32),
    {0},
};

static bl_tensor matrix(int64_t rows, int64_t columns) {
  return (bl_tensor){.dtype = BL_F32, .rank = 2, .shape = {rows, columns}, .strides = {columns, 1}};
}

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  discriminant *d = self;
  bl_tensor input = matrix(-1, FEATURES);
  bl_network_spec spec = {.path = d->model, .inputs = &input, .n_inputs = 1, .n_outputs = 1};
  return bl_network_open(setup, &spec, &d->network, error);
}

/* A model sees one event, unless it is known to treat each row by itself. */
static bl_status score(const discriminant *d, void **session, bl_batch *batch,
                       const bl_tensor *features, const bl_tensor *scores, bl_error *error) {
  const bl_network *network = d->network;
  if (network->rowwise) return network->run(network, session, batch, features, scores, error);
  const int64_t *offsets = bl_batch_offsets(batch, d->pt);
  for (int64_t event = 0; event < bl_batch_events(batch); event++) {
    int64_t rows = offsets[event + 1] - offsets[event];
    bl_tensor input = bl_tensor_slice(features, 0, offsets[event], rows);
    bl_tensor output = bl_tensor_slice(scores, 0, offsets[event], rows);
    bl_status status = network->run(network, session, batch, &input, &output, error);
    if (status != BL_OK) bl_batch_blame(batch, event);
    BL_TRY(status);
  }
  return BL_OK;
}

static bl_status run(const void *self, void *session, bl_batch *batch, bl_error *error) {
  const discriminant *d = self;
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor to = bl_batch_tensor(batch, d->to);
  int64_t rows = to.shape[0];
  bl_tensor features = matrix(rows, FEATURES);
  bl_tensor scores = matrix(rows, SCORES);
  BL_TRY(bl_batch_scratch(batch, bl_tensor_extent(&features), &features.data, error));
  BL_TRY(bl_batch_scratch(batch, bl_tensor_extent(&scores), &scores.data, error));
  BL_TRY(make_features(stream, rows, bl_batch_tensor(batch, d->pt).data,
                       bl_batch_tensor(batch, d->eta).data, bl_batch_tensor(batch, d->phi).data,
                       features.data, error));
  BL_TRY(score(d, session, batch, &features, &scores, error));
  return log_ratio(stream, rows, scores.data, to.data, error);
}

static void release_session(const void *self, void *session) {
  const discriminant *d = self;
  if (d->network) d->network->session_free(*(void **)session);
}

static const bl_module DISCRIMINANT = {
    .name = "discriminant",
    .description = "Scores jets with a model, between kernels of its own",
    .params = PARAMS,
    .size = sizeof(discriminant),
    .state_size = sizeof(void *),
    .devices = BL_KERNEL_DEVICES,
    .setup = set_up,
    .state_release = release_session,
    .batch = run,
};

BL_PLUGIN({BL_MODULE, &DISCRIMINANT});

#endif
