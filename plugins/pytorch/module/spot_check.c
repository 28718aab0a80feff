/* Where the graph proves nothing, `rowwise: true` and `max_rows` are only the user's word. A few
 * events of every batch, or parts of them, are run alone too, and must give the same again. */
#include "module/batch.h"
#include "module/trial.h"

static bl_status stage_joined(bl_inference_state *state, bl_error *error) {
  bl_caller *caller = &state->caller;
  size_t n_outputs = caller->m->file->n_outputs;
  if (!state->joined) {
    state->joined = BL_NEW(caller->arena, bl_tensor *, n_outputs);
    state->spot_outputs = BL_NEW(caller->arena, bl_tensor, BL_SPOT_CHECKS * n_outputs);
    state->spot_spans = BL_NEW(caller->arena, bl_span, BL_SPOT_CHECKS * n_outputs);
  }
  for (size_t i = 0; i < n_outputs; i++) {
    const bl_binding *out = &caller->m->out[i];
    if (!state->joined[i]) state->joined[i] = BL_NEW(caller->arena, bl_tensor, out->n_runs);
    for (size_t r = 0; r < out->n_runs; r++) {
      BL_TRY(bl_batch_to_host(caller->batch, &caller->out_tables[i][r], false, &state->joined[i][r],
                              error));
    }
  }
  return BL_OK;
}

static bl_status stage_alone(bl_inference_state *state, int64_t event, bl_error *error) {
  bl_caller *caller = &state->caller;
  size_t n_outputs = caller->m->file->n_outputs;
  bl_tensor *staged = state->spot_outputs + state->n_spots * n_outputs;
  for (size_t i = 0; i < n_outputs; i++) {
    state->spot_spans[state->n_spots * n_outputs + i] = caller->spans[caller->m->out[i].axis];
  }
  state->spot_events[state->n_spots++] = event;
  BL_TRY(bl_caller_run(caller, error));
  for (size_t i = 0; i < n_outputs; i++) {
    BL_TRY(bl_batch_to_host(caller->batch, &caller->outputs[i], false, &staged[i], error));
  }
  return BL_OK;
}

/* With `max_rows` it is the end of an event, so that its rows have other neighbours and other
 * places than before. */
static bool find_spot(bl_caller *caller, int64_t event, bl_error *error) {
  const bl_inference *m = caller->m;
  if (!bl_caller_span_events(caller, event, 1)) return false;
  if (m->max_rows) {
    size_t axis = m->out[0].axis;
    bl_span span = caller->spans[axis];
    int64_t most = bl_most_rows(m, &m->axes[axis]);
    int64_t count = ((span.count < most ? span.count : most) + 1) / 2;
    if (span.count < 2 && !m->joined) return false;
    bl_caller_span(caller, axis, span.first + span.count - count, count);
  }
  return bl_caller_admits(caller, true, error) == BL_OK;
}

bl_status bl_spot_check_begin(bl_inference_state *state, bl_error *error) {
  bl_caller *caller = &state->caller;
  int64_t n_events = bl_batch_events(caller->batch);
  state->n_spots = 0;
  BL_TRY(stage_joined(state, error));
  /* The first event that the code can take alone, in each part of the batch. */
  for (int64_t part = 0; part < BL_SPOT_CHECKS; part++) {
    int64_t event = part * n_events / BL_SPOT_CHECKS;
    int64_t end = (part + 1) * n_events / BL_SPOT_CHECKS;
    while (event < end && !find_spot(caller, event, error)) event++;
    if (event < end) BL_TRY(stage_alone(state, event, error));
  }
  return BL_OK;
}

/* Compares row by row, which makes both sides dense. */
static bool run_agrees(const bl_inference_state *state, size_t output, size_t run,
                       bl_error *error) {
  const bl_inference *m = state->caller.m;
  const bl_binding *out = &m->out[output];
  const bl_tensor *joined = &state->joined[output][run];
  double scale = bl_largest(joined);
  for (size_t spot = 0; spot < state->n_spots; spot++) {
    const bl_span *span = &state->spot_spans[spot * m->file->n_outputs + output];
    bl_tensor alone =
        bl_model_to_table(out, &state->spot_outputs[spot * m->file->n_outputs + output]);
    alone =
        bl_tensor_slice(&alone, 1, (int64_t)out->runs[run].first, (int64_t)out->runs[run].count);
    for (int64_t row = 0; row < span->count; row++) {
      bl_tensor found = bl_tensor_slice(joined, 0, span->first + row, 1);
      bl_tensor expected = bl_tensor_slice(&alone, 0, row, 1);
      if (bl_agree(&found, &expected, m->file->tolerance, scale, error)) continue;
      bl_batch_blame(state->caller.batch, state->spot_events[spot]);
      return false;
    }
  }
  return true;
}

bl_status bl_spot_check_end(bl_inference_state *state, bl_error *error) {
  const bl_inference *m = state->caller.m;
  for (size_t i = 0; i < m->file->n_outputs; i++) {
    for (size_t r = 0; r < m->out[i].n_runs; r++) {
      if (run_agrees(state, i, r, error)) continue;
      return BL_FAIL(error, BL_ERR_MODULE, "%s is not row-wise: %s, output %s is %s; remove %s",
                     m->model, m->max_rows ? "beside other rows" : "joined with other events",
                     m->out[i].port->label, error->message,
                     m->max_rows ? "`max_rows`" : "`rowwise: true`");
    }
  }
  return BL_OK;
}
