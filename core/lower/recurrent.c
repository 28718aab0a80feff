/* Recurrent layers and their cells. A sequence of fixed length is unrolled. */
#include <string.h>

#include "lower/rules.h"

/* Of all layers and directions together. */
enum { MOST_STEPS = 1024 };

typedef enum cell_kind { LSTM, GRU, TANH, RELU } cell_kind;

typedef struct cell {
  cell_kind kind;
  bl_ref w_input, w_hidden, b_input, b_hidden, projection;
  bl_ref state[2]; /* h, and an LSTM's c */
} cell;

static bl_ref gates(bl_builder *b, bl_ref all, int n, int first, int count) {
  int64_t width = bl_fixed(bl_length(b, all, -1)) / n;
  return bl_part(b, all, -1, first * width, count * width);
}

static void advance(bl_builder *b, cell *c, bl_ref x) {
  bl_ref *h = &c->state[0];
  bl_ref input = bl_dense(b, x, c->w_input, c->b_input, NULL, 0);
  bl_ref hidden = bl_dense(b, *h, c->w_hidden, c->b_hidden, NULL, 0);
  if (c->kind == GRU) {
    bl_ref sums = bl_map2(b, BL_ADD, gates(b, hidden, 3, 0, 2), gates(b, input, 3, 0, 2));
    bl_ref open = bl_map2(b, BL_SIGMOID, sums, 0);
    bl_ref recalled = bl_map2(b, BL_MUL, gates(b, open, 2, 0, 1), gates(b, hidden, 3, 2, 1));
    bl_ref fresh = bl_map2(b, BL_TANH, bl_map2(b, BL_ADD, recalled, gates(b, input, 3, 2, 1)), 0);
    bl_ref kept = bl_map2(b, BL_MUL, bl_map2(b, BL_SUB, *h, fresh), gates(b, open, 2, 1, 1));
    *h = bl_map2(b, BL_ADD, kept, fresh);
    return;
  }
  bl_ref sums = bl_map2(b, BL_ADD, hidden, input);
  if (c->kind != LSTM) {
    *h = bl_map2(b, c->kind == TANH ? BL_TANH : BL_RELU, sums, 0);
    return;
  }
  bl_ref gate[4]; /* input, forget, cell and output */
  for (int i = 0; i < 4; i++)
    gate[i] = bl_map2(b, i == 2 ? BL_TANH : BL_SIGMOID, gates(b, sums, 4, i, 1), 0);
  c->state[1] = bl_map2(b, BL_ADD, bl_map2(b, BL_MUL, gate[1], c->state[1]),
                        bl_map2(b, BL_MUL, gate[0], gate[2]));
  *h = bl_map2(b, BL_MUL, gate[3], bl_map2(b, BL_TANH, c->state[1], 0));
  if (c->projection) *h = bl_dense(b, *h, c->projection, 0, NULL, 0);
}

static bl_ref entry(bl_builder *b, bl_ref x, int dim, int64_t index) {
  return bl_squeeze(b, bl_part(b, x, dim, index, 1), dim);
}

static bl_ref stacked(bl_builder *b, bl_ref *parts, int64_t n, int dim) {
  for (int64_t i = 0; i < n; i++) parts[i] = bl_unsqueeze(b, parts[i], dim);
  return bl_join(b, parts, (size_t)n, dim);
}

static bl_ref one_step(bl_builder *b, const bl_rule *rule) {
  size_t n_states = 0;
  const bl_ref *states = bl_tensor_list(b, "hx", &n_states);
  cell c = {(cell_kind)rule->option,
            bl_named(b, "w_ih"),
            bl_named(b, "w_hh"),
            bl_named(b, "b_ih"),
            bl_named(b, "b_hh"),
            0,
            {0}};
  if (n_states != 1U + (c.kind == LSTM)) return bl_fail(b);
  memcpy(c.state, states, n_states * sizeof *states);
  advance(b, &c, bl_nth(b, 0));
  for (size_t s = 0; s < n_states; s++) bl_give(b, c.state[s]);
  return 0;
}

/* The parameters come by layer and then by direction, as do the states. */
static bl_ref sequence(bl_builder *b, const bl_rule *rule) {
  bl_arena *arena = b->program->arena;
  size_t n_states = 0, n_params = 0;
  const bl_ref *states = bl_tensor_list(b, "hx", &n_states);
  const bl_ref *params = bl_tensor_list(b, "params", &n_params);
  int time = bl_int(b, "batch_first", 0) != 0, ways = 1 + (bl_int(b, "bidirectional", 0) != 0);
  int64_t steps = bl_fixed(bl_length(b, bl_nth(b, 0), time)),
          cells = bl_int(b, "num_layers", 0) * ways;
  size_t usual = bl_int(b, "has_biases", 0) ? 4 : 2,
         each = cells > 0 ? n_params / (size_t)cells : 0;
  if (b->failed || steps < 1 || each < usual || steps > MOST_STEPS / cells ||
      n_states != 1U + (rule->option == LSTM)) {
    return bl_fail(b);
  }
  bl_ref *xs = BL_NEW(arena, bl_ref, (size_t)steps), *hs = BL_NEW(arena, bl_ref, 2 * (size_t)steps);
  bl_ref *finals = BL_NEW(arena, bl_ref, 2 * (size_t)cells);
  for (int64_t t = 0; t < steps; t++) xs[t] = entry(b, bl_nth(b, 0), time, t);
  for (int64_t i = 0; i < cells && !b->failed; i++, params += each) {
    cell c = {(cell_kind)rule->option,
              params[0],
              params[1],
              usual > 2 ? params[2] : 0,
              usual > 2 ? params[3] : 0,
              each > usual ? params[usual] : 0,
              {0}};
    int way = (int)(i % ways);
    for (size_t s = 0; s < n_states; s++) c.state[s] = entry(b, states[s], 0, i);
    for (int64_t n = 0; n < steps; n++) {
      int64_t t = way ? steps - 1 - n : n;
      advance(b, &c, xs[t]);
      hs[2 * t + way] = c.state[0];
    }
    for (size_t s = 0; s < n_states; s++) finals[s * (size_t)cells + (size_t)i] = c.state[s];
    for (int64_t t = 0; way == ways - 1 && t < steps; t++)
      xs[t] = bl_join(b, hs + 2 * t, (size_t)ways, 1);
  }
  if (b->failed) return 0;
  bl_give(b, stacked(b, xs, steps, time));
  for (size_t s = 0; s < n_states; s++)
    bl_give(b, stacked(b, finals + s * (size_t)cells, cells, 0));
  return 0;
}

const bl_rule bl_recurrent_rules[] = {
    {" lstm.input ", sequence, 0, LSTM, NULL},
    {" gru.input ", sequence, 0, GRU, NULL},
    {" rnn_tanh.input ", sequence, 0, TANH, NULL},
    {" rnn_relu.input ", sequence, 0, RELU, NULL},
    {" lstm_cell ", one_step, 0, LSTM, NULL},
    {" gru_cell ", one_step, 0, GRU, NULL},
    {" rnn_tanh_cell ", one_step, 0, TANH, NULL},
    {" rnn_relu_cell ", one_step, 0, RELU, NULL},
    {0},
};
