/* Putting one feature of each parent's rows in slots, and taking it out again. */
#ifndef BEAMLET_PARTS_PAD_H
#define BEAMLET_PARTS_PAD_H

#include "beamlet/parts/shared.h"

/* All in units, the numbers that a feature's value is made of. */
typedef struct bl_slots {
  int size;      /* of a unit, in bytes */
  int64_t width; /* of a value */
  int64_t count; /* the slots of a parent */
  int64_t slot_step, feature_step, parent_step;
  int64_t n_features;
  bool wrap;
  uint64_t filler;
} bl_slots;

BL_INLINE int64_t bl_slot_unit(const bl_slots *s, int64_t parent, int64_t slot, int64_t feature) {
  return parent * s->parent_step + slot * s->slot_step + feature * s->feature_step;
}

/* A fault's detail has the parent, and the feature that is missing, or -1 for too many rows. */
BL_INLINE int64_t bl_slot_fault(const bl_slots *s, int64_t parent, int64_t feature) {
  return parent * (s->n_features + 1) + feature + 1;
}

/* For each unit of each slot. */
BL_KERNEL(pad_feature, i, (void *, padded), (const void *, values), (const uint8_t *, valid),
          (const int64_t *, rows), (const int64_t *, begins), (const int64_t *, ends),
          (bl_slots, s), (int64_t, feature), (int64_t *, fault), (int64_t, base)) {
  int64_t value = s.width == 1 ? i : i / s.width;
  int64_t unit = i - value * s.width;
  int64_t parent = value / s.count;
  int64_t slot = value - parent * s.count;
  int64_t used = ends[parent] - begins[parent];
  int64_t to = bl_slot_unit(&s, parent, slot, feature) + unit;
  if (used > s.count) bl_atomic_min(fault, base + bl_slot_fault(&s, parent, -1));
  if (slot >= used && (!s.wrap || used == 0)) {
    bl_store_bits(padded, to, s.filler, s.size);
    return;
  }
  int64_t place = begins[parent] + (slot < used ? slot : slot % used);
  int64_t row = rows ? rows[place] : place;
  bl_move_value(padded, to, values, row * s.width + unit, s.size);
  if (valid && !valid[row]) bl_atomic_min(fault, base + bl_slot_fault(&s, parent, feature));
}

/* For each unit of each row. `present` are the marks of the parents, and `valid` those of the
 * rows; either may be NULL. */
BL_KERNEL(unpad_feature, i, (void *, values), (uint8_t *, valid), (const void *, padded),
          (const uint8_t *, present), (const int64_t *, rows), (const int64_t *, parents),
          (const int64_t *, begins), (bl_slots, s), (int64_t, feature), (int64_t *, fault),
          (int64_t, base)) {
  int64_t place = s.width == 1 ? i : i / s.width;
  int64_t unit = i - place * s.width;
  int64_t row = rows ? rows[place] : place;
  int64_t parent = parents[row];
  int64_t slot = parent < 0 || (present && !present[parent]) ? -1 : place - begins[parent];
  if (valid && unit == 0) valid[row] = slot >= 0;
  if (slot >= s.count) bl_atomic_min(fault, base + bl_slot_fault(&s, parent, -1));
  if (slot < 0 || slot >= s.count) {
    bl_store_bits(values, row * s.width + unit, 0, s.size);
  } else {
    bl_move_value(values, row * s.width + unit, padded,
                  bl_slot_unit(&s, parent, slot, feature) + unit, s.size);
  }
}

#endif
