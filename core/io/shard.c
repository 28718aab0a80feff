#include "io/shard.h"

#include <stdlib.h>

#include "base/stored.h"

/* A border moves by up to a shard's events divided by this, to reach the start of a group. */
enum { LEEWAY = 8 };

static int64_t events_of(const bl_input *input) {
  return input->end - input->first;
}

/* The start or end of a group that is nearest to an event. */
static int64_t nearest_edge(const bl_input *input, int64_t event) {
  int64_t before = input->first, after = input->end;
  for (size_t g = 0; g < input->n_groups; g++) {
    int64_t start = input->group_starts[g];
    if (start <= event && start > before) before = start;
    if (start > event && start < after) after = start;
  }
  return event - before <= after - event ? before : after;
}

static bl_border before_input(const bl_source *source, size_t i) {
  return (bl_border){i, i < source->n_inputs ? source->inputs[i].first : 0};
}

static int64_t even_share(const bl_source *source, int64_t shard, int64_t n_shards) {
  return (int64_t)((__int128)source->n_events * shard / n_shards);
}

static void cut_events(const bl_source *source, int64_t n_shards, bl_border *borders) {
  int64_t passed = 0; /* the events of the inputs before number i */
  size_t i = 0;
  for (int64_t s = 1; s < n_shards; s++) {
    int64_t place = even_share(source, s, n_shards);
    while (i < source->n_inputs && passed + events_of(&source->inputs[i]) <= place) {
      passed += events_of(&source->inputs[i++]);
    }
    borders[s] = before_input(source, i);
    if (i == source->n_inputs) continue;
    const bl_input *input = &source->inputs[i];
    int64_t event = input->first + place - passed, edge = nearest_edge(input, event);
    if (llabs(edge - event) <= source->n_events / n_shards / LEEWAY) event = edge;
    borders[s] = event < input->end ? (bl_border){i, event} : before_input(source, i + 1);
  }
}

/* While there are enough inputs with events, each shard gets at least one. */
static void cut_inputs(const bl_source *source, int64_t n_shards, bl_border *borders) {
  int64_t passed = 0, left = 0;
  size_t i = 0;
  for (size_t j = 0; j < source->n_inputs; j++) left += events_of(&source->inputs[j]) > 0;
  for (int64_t s = 1; s < n_shards; s++) {
    int64_t place = even_share(source, s, n_shards), begun = passed;
    for (; i < source->n_inputs; i++) {
      int64_t events = events_of(&source->inputs[i]);
      if (events && passed > begun && (left <= n_shards - s || passed + events / 2 >= place)) break;
      passed += events;
      left -= events > 0;
    }
    borders[s] = before_input(source, i);
  }
}

const bl_border *bl_shard_borders(const bl_source *source, int64_t n_shards, bool whole_inputs) {
  bl_border *borders = BL_NEW(source->schema->arena, bl_border, (size_t)n_shards + 1);
  borders[0] = before_input(source, 0);
  borders[n_shards] = before_input(source, source->n_inputs);
  (whole_inputs ? cut_inputs : cut_events)(source, n_shards, borders);
  return borders;
}

bl_input *bl_shard_inputs(const bl_source *source, const bl_border *borders, size_t *n_inputs) {
  bl_border from = borders[0], to = borders[1];
  bool ends_inside = to.event != before_input(source, to.input).event;
  bool empty = from.input == to.input && from.event == to.event;
  *n_inputs = empty ? 0 : to.input - from.input + ends_inside;
  bl_input *inputs = BL_NEW(source->schema->arena, bl_input, *n_inputs);
  for (size_t i = 0; i < *n_inputs; i++) inputs[i] = source->inputs[from.input + i];
  if (*n_inputs == 0) return inputs;
  inputs[0].begun_here &= from.event == inputs[0].first;
  inputs[0].first = from.event;
  if (ends_inside) inputs[*n_inputs - 1].end = to.event;
  return inputs;
}

const char *bl_inputs_digest(const bl_source *source) {
  json_t *list = json_array();
  for (const bl_input *input = source->inputs; input < source->inputs + source->n_inputs; input++) {
    json_array_append_new(list, json_pack("[o s? I I I]", bl_json_bytes(input->path),
                                          input->fingerprint, (json_int_t)input->n_events,
                                          (json_int_t)input->first, (json_int_t)input->end));
  }
  const char *digest = bl_json_sha256(source->schema->arena, list);
  json_decref(list);
  return digest;
}
