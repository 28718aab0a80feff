#include "ipc_message.h"

#include <string.h>

/* The numbers of fields in Message.fbs. */
enum { MESSAGE_HEADER = 2, BATCH_COMPRESSION = 3, COMPRESSION_CODEC = 0, COMPRESSION_METHOD = 1 };

static int32_t load(const uint8_t *at, size_t size) {
  int32_t value = 0;
  memcpy(&value, at, size);
  return value;
}

/* The place in a flatbuffer's vtable that says where a table has a field; NULL if it has none. */
static uint8_t *slot_of(uint8_t *table, int field) {
  uint8_t *vtable = table - load(table, 4), *slot = vtable + 4 + 2 * (size_t)field;
  return slot + 2 <= vtable + load(vtable, 2) && load(slot, 2) ? slot : NULL;
}

static uint8_t *table_in(uint8_t *table, int field) {
  const uint8_t *slot = table ? slot_of(table, field) : NULL;
  return slot ? table + load(slot, 2) + load(table + load(slot, 2), 4) : NULL;
}

static int byte_in(uint8_t *table, int field) {
  const uint8_t *slot = slot_of(table, field);
  return slot ? table[load(slot, 2)] : 0;
}

bl_ipc_codec bl_ipc_take_codec(uint8_t *metadata) {
  uint8_t *batch = table_in(metadata + load(metadata, 4), MESSAGE_HEADER);
  uint8_t *compression = table_in(batch, BATCH_COMPRESSION);
  if (!compression || byte_in(compression, COMPRESSION_METHOD) != 0) return BL_IPC_OTHER;
  int codec = byte_in(compression, COMPRESSION_CODEC);
  uint8_t *slot = slot_of(batch, BATCH_COMPRESSION);
  if (codec > 1 || !slot) return BL_IPC_OTHER;
  memset(slot, 0, 2);
  return codec ? BL_IPC_ZSTD : BL_IPC_LZ4;
}
