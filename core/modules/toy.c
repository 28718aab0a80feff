/* Toy events with b jets and light jets. Each event follows from the seed and its number alone. */
#include <math.h>
#include <stdlib.h>

#include "modules/builtin.h"

enum { RUN, EVENT, MET, PT, ETA, PHI, MASS, N_TRACKS, IP_SIG, SV_MASS, IS_B, N_BRANCHES };
enum { MOST_JETS = 16, CHUNK = 1024, CHUNKS = 8, EVENTS = CHUNK * CHUNKS };

#define EVENT_BRANCH(label, what) {.name = (label), .type.dtype = (what)}
#define JET_BRANCH(label, what) \
  {.collection = "Jet", .name = (label), .jagged = true, .type.dtype = (what)}

static const bl_branch BRANCHES[N_BRANCHES] = {
    [RUN] = EVENT_BRANCH("run", BL_U32),     [EVENT] = EVENT_BRANCH("event", BL_U64),
    [MET] = EVENT_BRANCH("MET_pt", BL_F32),  [PT] = JET_BRANCH("pt", BL_F32),
    [ETA] = JET_BRANCH("eta", BL_F32),       [PHI] = JET_BRANCH("phi", BL_F32),
    [MASS] = JET_BRANCH("mass", BL_F32),     [N_TRACKS] = JET_BRANCH("n_tracks", BL_I32),
    [IP_SIG] = JET_BRANCH("ip_sig", BL_F32), [SV_MASS] = JET_BRANCH("sv_mass", BL_F32),
    [IS_B] = JET_BRANCH("is_b", BL_BOOL),
};

typedef struct toy_params {
  int64_t events;
  int64_t seed;
} toy_params;

typedef struct toy {
  bl_reader base;
  uint64_t seed;
  size_t picked[N_BRANCHES];
  size_t n_picked;
  bl_workers *workers;
  int64_t first, count; /* the events in the arrays */
  int64_t offsets[EVENTS + 1];
  uint32_t run[EVENTS];
  uint64_t event[EVENTS];
  float reals[N_BRANCHES][EVENTS * MOST_JETS];
  int32_t n_tracks[EVENTS * MOST_JETS];
  uint8_t is_b[EVENTS * MOST_JETS];
} toy;

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
  uint64_t z = *state += 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}

static float uniform(uint64_t *state) {
  return ((float)(next_bits(state) >> 41) + 0.5F) * 0x1p-23F;
}

static float exponential(uint64_t *state) {
  return -logf(uniform(state));
}

static float normal(uint64_t *state) {
  float radius = sqrtf(2 * exponential(state));
  return radius * cosf(2 * (float)M_PI * uniform(state));
}

/* The number of heads in `tosses` tosses. */
static int binomial(uint64_t *state, int tosses) {
  return __builtin_popcountll(next_bits(state) >> (64 - tosses));
}

/* Starts an event's random numbers, and draws its number of jets: 6 on average, at times none. */
static int begin_event(const toy *t, int64_t i, uint64_t *state) {
  *state = t->seed + (uint64_t)(t->first + i);
  *state = next_bits(state);
  int jets = binomial(state, MOST_JETS + 2) - 3;
  return jets < 0 || uniform(state) < 0.02F ? 0 : jets;
}

/* A b hadron flies before it decays, so its jet has displaced tracks and a heavy second vertex. */
static void make_jet(toy *t, int64_t row, uint64_t *state) {
  bool b = uniform(state) < 0.3F;
  float pt = 20 + (b ? 55.0F : 45.0F) * exponential(state);
  float flight = b ? 1 + 4 * exponential(state) : 0.5F * exponential(state);
  bool vertex = uniform(state) < (b ? 0.7F : 0.1F);
  t->is_b[row] = b;
  t->reals[PT][row] = pt;
  t->reals[ETA][row] = 1.3F * normal(state);
  t->reals[PHI][row] = (float)M_PI * (2 * uniform(state) - 1);
  t->reals[MASS][row] = (b ? 4.0F : 2.0F) + 0.08F * pt * exponential(state);
  t->reals[IP_SIG][row] = flight + normal(state);
  t->reals[SV_MASS][row] = vertex ? fabsf((b ? 2.2F : 0.7F) + 0.7F * normal(state)) : 0;
  t->n_tracks[row] = 1 + binomial(state, b ? 20 : 15);
}

static bl_status make_chunk(void *context, size_t chunk, bl_error *error) {
  (void)error;
  toy *t = context;
  for (int64_t i = (int64_t)chunk * CHUNK; i < (int64_t)(chunk + 1) * CHUNK && i < t->count; i++) {
    uint64_t state = 0;
    int jets = begin_event(t, i, &state);
    t->run[i] = 1;
    t->event[i] = (uint64_t)(t->first + i + 1);
    t->reals[MET][i] = 40 * exponential(&state);
    for (int j = 0; j < jets; j++) make_jet(t, t->offsets[i] + j, &state);
  }
  return BL_OK;
}

static const void *array_of(const toy *t, size_t branch) {
  switch (branch) {
  case RUN: return t->run;
  case EVENT: return t->event;
  case N_TRACKS: return t->n_tracks;
  case IS_B: return t->is_b;
  default: return t->reals[branch];
  }
}

static bl_status next(bl_reader *reader, int64_t *n_events, bl_values *values, bl_error *error) {
  toy *t = (toy *)reader;
  t->first += t->count;
  *n_events = t->count =
      reader->n_events - t->first < EVENTS ? reader->n_events - t->first : EVENTS;
  for (int64_t i = 0; i < t->count; i++) {
    uint64_t state = 0;
    t->offsets[i + 1] = t->offsets[i] + begin_event(t, i, &state);
  }
  for (size_t i = 0; i < t->n_picked; i++) {
    values[i] = (bl_values){.offsets = BRANCHES[t->picked[i]].jagged ? t->offsets : NULL,
                            .data = array_of(t, t->picked[i])};
  }
  return bl_parallel(t->workers, CHUNKS, make_chunk, t, error);
}

static bl_status start(bl_reader *reader, const size_t *picked, size_t n_picked,
                       int64_t first_event, bl_workers *workers, bl_error *error) {
  (void)error;
  toy *t = (toy *)reader;
  for (t->n_picked = 0; t->n_picked < n_picked; t->n_picked++) {
    t->picked[t->n_picked] = picked[t->n_picked];
  }
  t->first = first_event;
  t->workers = workers;
  return BL_OK;
}

static void reader_free(bl_reader *reader) {
  free(reader);
}

static bl_status reader_new(const void *params, bl_reader **reader, bl_error *error) {
  const toy_params *p = params;
  toy *t = calloc(1, sizeof *t);
  if (!t) return BL_FAIL(error, BL_ERR_INPUT, "out of memory");
  uint64_t state = (uint64_t)p->seed;
  t->seed = next_bits(&state);
  t->base = (bl_reader){p->events, N_BRANCHES, BRANCHES, NULL, start, next, reader_free};
  *reader = &t->base;
  return BL_OK;
}

static const bl_param PARAMS[] = {
    BL_PARAM(toy_params, events, INT, "how many events to make"),
    BL_PARAM(toy_params, seed, INT, "another seed gives other events", .fallback = "1"),
    {0},
};

const bl_generator bl_toy_generator = {
    .name = "toy",
    .description = "Makes events with b jets and light jets",
    .params = PARAMS,
    .size = sizeof(toy_params),
    .reader_new = reader_new,
};
