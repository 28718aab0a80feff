#include "run/gate.h"

/* Each shortage adds this many batches to the wait before one more is let in. */
enum { CALM_BATCHES = 32 };

void bl_gate_join(bl_gpu *gpu, bl_pass *pass, bl_arena *arena) {
  if (!gpu->gate) {
    gpu->gate = BL_NEW(arena, bl_gate, 1);
    gpu->gate->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (size_t i = 0; i < BL_MAX_DEVICE_STREAMS; i++) {
      gpu->gate->enqueuing[i] = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    }
  }
  bl_gate *gate = gpu->gate;
  *BL_PUSH(arena, gate->passes, gate->n_passes) = pass;
  gate->usage.least_at_once = gate->most_in = (int)gate->n_passes;
}

bool bl_gate_has_room(bl_gate *gate) {
  pthread_mutex_lock(&gate->lock);
  bool room = gate->n_in < gate->most_in;
  pthread_mutex_unlock(&gate->lock);
  return room;
}

bool bl_gate_enter(bl_gate *gate, bl_pass *pass) {
  pthread_mutex_lock(&gate->lock);
  pass->admitted = gate->n_in < gate->most_in;
  pass->alone = gate->most_in == 1;
  pass->shortages = gate->usage.shortages;
  gate->n_in += pass->admitted;
  pthread_mutex_unlock(&gate->lock);
  return pass->admitted;
}

void bl_gate_lighten(bl_gate *gate, const bl_pass *pass) {
  pthread_mutex_lock(&gate->lock);
  for (size_t i = 0; i < gate->n_passes; i++) {
    const bl_pass *other = gate->passes[i];
    if (other == pass || !other->admitted) other->lighten(other->lane);
  }
  pthread_mutex_unlock(&gate->lock);
}

/* Batches that were in together run short together, which counts once. */
static void narrow(bl_gate *gate, const bl_pass *pass) {
  if (pass->shortages != gate->usage.shortages) return;
  gate->usage.shortages++;
  gate->most_in = gate->n_in > 1 ? gate->n_in / 2 : 1;
  if (gate->most_in < gate->usage.least_at_once) gate->usage.least_at_once = gate->most_in;
  gate->calm = 0;
}

static void widen(bl_gate *gate) {
  if (gate->most_in == (int)gate->n_passes) return;
  if (++gate->calm < CALM_BATCHES * gate->usage.shortages) return;
  gate->most_in++;
  gate->calm = 0;
}

void bl_gate_leave(bl_gate *gate, bl_pass *pass, bl_outcome outcome, bool ran_short,
                   const double copy_seconds[2]) {
  pthread_mutex_lock(&gate->lock);
  if (ran_short) {
    narrow(gate, pass);
  } else {
    widen(gate);
  }
  gate->n_in--;
  pass->admitted = outcome == BL_FAILED;
  gate->usage.batches += outcome == BL_THROUGH;
  gate->usage.copy_seconds[BL_HOST] += copy_seconds[BL_HOST];
  gate->usage.copy_seconds[BL_DEVICE] += copy_seconds[BL_DEVICE];
  pthread_mutex_unlock(&gate->lock);
}
