/* BL_MAP on values of eight bytes, a block at a time. */
#include "wide.h"

#include "beamlet/whole.h"
#include "loop.h"

enum { BLOCK = 256 };

/* A loop's result may be one of its operands, but overlaps none otherwise. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* The analyser cannot see the buffers being filled. NOLINTBEGIN(clang-analyzer-core.*) */
BL_INLINE void map_with(bl_op op, bool is_signed, bl_block block) {
  int64_t *y = block.at[0];
  const int64_t *a = block.at[1], *b = block.at[2], *c = block.at[3];
  INDEPENDENT
  for (int64_t i = 0; i < block.n; i++) y[i] = bl_whole_op(op, is_signed, a[i], b[i], c[i]);
}

BL_INLINE void map_integers(bl_op op, bool is_signed, const bl_block *block) {
  switch (op) {
#define CASE(constant, name, operands)                                      \
  case constant:                                                            \
    if (bl_suits_integers(constant)) map_with(constant, is_signed, *block); \
    break;
    BL_OPS(CASE)
#undef CASE
  }
}

/* Python's quotient or remainder for a divisor above 1, by multiplying with its reciprocal, after
 * Granlund and Montgomery. For a negative a, the quotient is ~(~a / divisor). */
BL_INLINE void divide_by(bool rest, bool is_signed, uint64_t divisor, bl_block block) {
  uint64_t *y = block.at[0];
  const uint64_t *a = block.at[1];
  int bits = 64 - __builtin_clzll(divisor - 1);
  if ((divisor & (divisor - 1)) == 0) {
    INDEPENDENT
    for (int64_t i = 0; i < block.n; i++) {
      uint64_t sign = is_signed ? 0 - (a[i] >> 63) : 0;
      y[i] = rest ? a[i] & (divisor - 1) : (a[i] ^ sign) >> bits ^ sign;
    }
    return;
  }
  uint64_t factor = (uint64_t)(((((__uint128_t)1 << bits) - divisor) << 64) / divisor) + 1;
  for (int64_t i = 0; i < block.n; i++) {
    uint64_t sign = is_signed ? 0 - (a[i] >> 63) : 0;
    uint64_t high = (uint64_t)((__uint128_t)(a[i] ^ sign) * factor >> 64);
    uint64_t quotient = (high + (((a[i] ^ sign) - high) >> 1)) >> (bits - 1) ^ sign;
    y[i] = rest ? a[i] - quotient * divisor : quotient;
  }
}

BL_INLINE bl_status run_integers(bl_op op, bool is_signed, bool one_divisor, const bl_block *block,
                                 bl_error *error) {
  const int64_t *b = block->at[2];
  if (one_divisor && (op == BL_REMAINDER || op == BL_FLOOR_DIV) && *b > 1) {
    if (op == BL_REMAINDER) divide_by(true, is_signed, (uint64_t)*b, *block);
    if (op == BL_FLOOR_DIV) divide_by(false, is_signed, (uint64_t)*b, *block);
    return BL_OK;
  }
  for (int64_t i = 0; bl_op_divides(op) && i < block->n; i++) {
    if (b[i] == 0) return BL_FAIL(error, BL_ERR_MODULE, "an integer is divided by zero");
  }
  map_integers(op, is_signed, block);
  return BL_OK;
}
/* NOLINTEND(clang-analyzer-core.*) */

/* An operand that does not lie as a block wants goes through a buffer. */
static bl_status map_line(const bl_launch *launch, char *const *at, bl_error *error) {
  const bl_operand *o = launch->operands;
  bl_op op = (bl_op)launch->primitive->op;
  bl_dtype dtype = o->dtype == BL_F32 ? BL_F64 : o->dtype;
  _Alignas(4 * LANES) int64_t buffers[4][BLOCK];
  bl_block block = {.at = {buffers[0], buffers[1]}};
  for (int64_t first = 0; first < launch->loop[0]; first += block.n) {
    int64_t left = launch->loop[0] - first;
    block.n = left >= BLOCK ? BLOCK : left < DOUBLES ? left : left / DOUBLES * DOUBLES;
    for (int i = 0; i < launch->n_operands; i++) {
      char *own = at[i] + first * o[i].loop[0] * o[i].size;
      bool direct = o[i].loop[0] == 1 && o[i].dtype == dtype && block.n >= DOUBLES;
      block.at[i] = direct ? own : (char *)buffers[i];
      if (direct || i == 0 || (first > 0 && o[i].loop[0] == 0)) continue;
      memset(buffers[i], 0, sizeof(vf));
      ISA(bl_cpu_convert_line)((bl_cpu_line){block.at[i], own, 1, o[i].loop[0], block.n}, dtype,
                               o[i].dtype);
    }
    for (int i = launch->n_operands; i < 4; i++) block.at[i] = block.at[1];
    bool one_divisor = launch->n_operands > 2 && o[2].loop[0] == 0;
    if (dtype == BL_F64) ISA(bl_cpu_map_doubles)(op, &block);
    if (dtype == BL_I64) BL_TRY(run_integers(op, true, one_divisor, &block, error));
    if (dtype == BL_U64) BL_TRY(run_integers(op, false, one_divisor, &block, error));
    if (block.at[0] != buffers[0]) continue;
    bl_cpu_line back = {at[0] + first * o->loop[0] * o->size, block.at[0], o->loop[0], 1, block.n};
    ISA(bl_cpu_convert_line)(back, o->dtype, dtype);
  }
  return BL_OK;
}

bl_status ISA(bl_cpu_map_wide)(const bl_launch *launch, bl_error *error) {
  BL_EACH(c, launch, 1) BL_TRY(map_line(launch, c.at, error));
  return BL_OK;
}
