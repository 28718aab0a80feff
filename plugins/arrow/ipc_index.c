#include "ipc_index.h"

#include <string.h>

#include "shim/arrow.h"

/* Field numbers and constants of the format's Message.fbs, Schema.fbs and File.fbs. */
enum { MESSAGE_VERSION, MESSAGE_KIND, MESSAGE_HEADER, MESSAGE_BODY_SIZE, MESSAGE_METADATA };
enum { DICTIONARY_ID, DICTIONARY_BATCH, DICTIONARY_IS_DELTA };
enum { FOOTER_SCHEMA = 1, FOOTER_DICTIONARIES, FOOTER_BATCHES };
enum { SCHEMA_ENDIANNESS, SCHEMA_FIELDS };
enum { FIELD_DICTIONARY = 4, FIELD_CHILDREN };
enum { BATCH_LENGTH, BATCH_NODES };
enum { KIND_DICTIONARY = 2, KIND_BATCH };
enum { VERSION_4 = 3, VERSION_5 };
enum { NODE_SIZE = 16, BLOCK_SIZE = 24, HEAD_SIZE = 8, TAIL_SIZE = 10, CONTINUATION = -1 };

#define TRUNCATED(error) BL_FAIL(error, BL_ERR_INPUT, "the file is truncated or damaged")

bl_status bl_ipc_header_read(const bl_infile *input, bl_ipc_message *message, bl_scratch *memory,
                             bl_ipc_header *header, bl_error *error) {
  size_t size = (size_t)message->header_size;
  BL_TRY(bl_scratch_reserve(memory, size, BL_ERR_INPUT, error));
  BL_TRY(bl_infile_read(input, message->header, size, memory->bytes, error));
  bl_flat *flat = &header->flat;
  *flat = (bl_flat){.bytes = memory->bytes, .size = message->header_size};

  bl_flat_table root = bl_flat_follow(flat, 0);
  int64_t version = bl_flat_integer(flat, root, MESSAGE_VERSION, 2);
  int64_t kind = bl_flat_integer(flat, root, MESSAGE_KIND, 1);
  bool has_metadata = bl_flat_items(flat, root, MESSAGE_METADATA, 4).count > 0;
  header->version_4 = version == VERSION_4;
  header->batch = bl_flat_child(flat, root, MESSAGE_HEADER);
  message->is_dictionary = kind == KIND_DICTIONARY;
  if (message->is_dictionary) {
    message->dictionary = bl_flat_integer(flat, header->batch, DICTIONARY_ID, 8);
    message->is_delta = bl_flat_integer(flat, header->batch, DICTIONARY_IS_DELTA, 1);
    header->batch = bl_flat_child(flat, header->batch, DICTIONARY_BATCH);
  }
  message->length = bl_flat_integer(flat, header->batch, BATCH_LENGTH, 8);
  message->body_size = bl_flat_integer(flat, root, MESSAGE_BODY_SIZE, 8);
  /* A batch that claims no events is never opened, so its length is checked here. */
  header->nodes = bl_flat_items(flat, header->batch, BATCH_NODES, NODE_SIZE);
  bool agrees = !header->nodes.count || bl_flat_at(flat, header->nodes.first, 8) == message->length;

  if (flat->damaged || !header->batch || (kind != KIND_BATCH && kind != KIND_DICTIONARY) ||
      !agrees || message->length < 0 || message->body_size < 0) {
    return BL_DAMAGED(error, "the header of a record batch is not valid");
  }
  /* Arrow 0.17 named its experimental compression in the metadata. */
  if (version != VERSION_5 && (version != VERSION_4 || has_metadata)) {
    return BL_FAIL(error, BL_ERR_INPUT, "this version of the Arrow IPC format is not supported");
  }
  return message->body_size > input->size - message->body ? TRUNCATED(error) : BL_OK;
}

/* Finds the FlatBuffer of the message at `offset`. Its size is 0 at the end of a stream. */
static bl_status locate(const bl_infile *input, int64_t offset, bl_ipc_message *message,
                        bl_error *error) {
  int32_t words[2];
  if (offset < 0 || offset > input->size - (int64_t)sizeof words) return TRUNCATED(error);
  BL_TRY(bl_infile_read(input, offset, sizeof words, words, error));
  bool marked = words[0] == CONTINUATION; /* not before Arrow 0.15 */
  *message = (bl_ipc_message){.header = offset + (marked ? 8 : 4), .header_size = words[marked]};
  message->body = message->header + message->header_size;
  return message->header_size < 0 || message->body > input->size ? TRUNCATED(error) : BL_OK;
}

static bl_status add_message(bl_ipc_index *index, bl_ipc_message *message, bl_arena *arena,
                             bl_error *error) {
  bl_scratch memory = {0};
  bl_ipc_header header;
  bl_status status = bl_ipc_header_read(&index->input, message, &memory, &header, error);
  bl_scratch_release(&memory);
  BL_TRY(status);
  if (!message->is_dictionary && header.nodes.count != index->schema.end.nodes) {
    return BL_DAMAGED(error, "a record batch does not match the schema");
  }
  if (!message->is_dictionary &&
      __builtin_add_overflow(index->n_events, message->length, &index->n_events)) {
    return BL_DAMAGED(error, "a record batch has an impossible length");
  }
  *BL_PUSH(arena, index->messages, index->n_messages) = *message;
  return BL_OK;
}

/* Takes the schema from the first `size` of `schema_bytes`, whose FlatBuffer is in `schema_flat`.
 */
static bl_status take_schema(bl_ipc_index *index, size_t size, bl_arena *arena, bl_error *error) {
  bool is_footer = index->input.kind == BL_INFILE_IPC_FILE;
  struct ArrowSchema schema;
  BL_TRY(bl_arrow_ipc_schema(index->schema_bytes.bytes, size, is_footer, &schema, error));
  bl_file_schema_init(&index->schema, &schema, arena);
  bl_flat *flat = &index->schema_flat;
  int field = is_footer ? FOOTER_SCHEMA : MESSAGE_HEADER;
  index->schema_table = bl_flat_child(flat, bl_flat_follow(flat, 0), field);
  if (bl_flat_integer(flat, index->schema_table, SCHEMA_ENDIANNESS, 2) != 0) {
    return BL_FAIL(error, BL_ERR_INPUT, "big-endian Arrow files are not supported");
  }
  return BL_OK;
}

static bl_status index_stream(bl_ipc_index *index, bl_arena *arena, bl_error *error) {
  const bl_infile *input = &index->input;
  bl_ipc_message message;
  BL_TRY(locate(input, 0, &message, error));
  size_t size = (size_t)message.body;
  BL_TRY(bl_scratch_reserve(&index->schema_bytes, size, BL_ERR_INPUT, error));
  BL_TRY(bl_infile_read(input, 0, size, index->schema_bytes.bytes, error));
  index->schema_flat =
      (bl_flat){.bytes = index->schema_bytes.bytes + message.header, .size = message.header_size};
  BL_TRY(take_schema(index, size, arena, error));

  for (;;) {
    int64_t end = message.body + message.body_size;
    /* The format lets a stream just stop, but so does one whose writer was killed. */
    if (end == input->size) {
      return BL_FAIL(error, BL_ERR_INPUT, "the stream is truncated: it has no end marker");
    }
    BL_TRY(locate(input, end, &message, error));
    if (message.header_size == 0) break;
    BL_TRY(add_message(index, &message, arena, error));
  }
  return message.body == input->size ? BL_OK : BL_DAMAGED(error, "data follows the stream's end");
}

/* Adds the messages in one of the footer's lists, and moves `*end` past them. */
static bl_status add_blocks(bl_ipc_index *index, int field, int64_t *end, bl_arena *arena,
                            bl_error *error) {
  bl_flat *flat = &index->schema_flat;
  bl_flat_vector blocks = bl_flat_items(flat, bl_flat_follow(flat, 0), field, BLOCK_SIZE);
  for (int64_t b = 0; b < blocks.count; b++) {
    int64_t block = blocks.first + b * BLOCK_SIZE, offset = bl_flat_at(flat, block, 8);
    bl_ipc_message message;
    BL_TRY(locate(&index->input, offset, &message, error));
    BL_TRY(add_message(index, &message, arena, error));
    if (message.is_dictionary != (field == FOOTER_DICTIONARIES) ||
        message.body != offset + bl_flat_at(flat, block + 8, 4) ||
        message.body_size != bl_flat_at(flat, block + 16, 8)) {
      return BL_DAMAGED(error, "its footer does not match a record batch");
    }
    if (*end < message.body + message.body_size) *end = message.body + message.body_size;
  }
  return BL_OK;
}

/* The size of the header of the message at `offset`, or 0 if none begins there. */
static bl_status peek(const bl_infile *input, int64_t offset, int64_t *size, bl_error *error) {
  int32_t words[2];
  BL_TRY(bl_infile_read(input, offset, sizeof words, words, error));
  *size = words[0] == CONTINUATION && words[1] > 0 ? (int64_t)sizeof words + words[1] : 0;
  return BL_OK;
}

static bl_status index_file(bl_ipc_index *index, bl_arena *arena, bl_error *error) {
  const bl_infile *input = &index->input;
  int32_t footer_size;
  BL_TRY(bl_infile_read(input, input->size - TAIL_SIZE, sizeof footer_size, &footer_size, error));
  int64_t footer = input->size - TAIL_SIZE - footer_size;
  if (footer_size <= 0 || footer < HEAD_SIZE) return BL_DAMAGED(error, "its footer has no length");

  /* The library is shown the file without its middle. */
  size_t size = (size_t)footer_size + HEAD_SIZE + TAIL_SIZE;
  BL_TRY(bl_scratch_reserve(&index->schema_bytes, size, BL_ERR_INPUT, error));
  uint8_t *bytes = index->schema_bytes.bytes;
  BL_TRY(bl_infile_read(input, 0, HEAD_SIZE, bytes, error));
  BL_TRY(bl_infile_read(input, footer, size - HEAD_SIZE, bytes + HEAD_SIZE, error));
  index->schema_flat = (bl_flat){.bytes = bytes + HEAD_SIZE, .size = footer_size};
  BL_TRY(take_schema(index, size, arena, error));

  int64_t schema_size, unlisted;
  BL_TRY(peek(input, HEAD_SIZE, &schema_size, error));
  int64_t end = HEAD_SIZE + schema_size;
  BL_TRY(add_blocks(index, FOOTER_DICTIONARIES, &end, arena, error));
  BL_TRY(add_blocks(index, FOOTER_BATCHES, &end, arena, error));
  if (index->schema_flat.damaged || end > footer) {
    return BL_DAMAGED(error, "its footer is not valid");
  }
  /* The footer has no event count to compare with. */
  BL_TRY(peek(input, end, &unlisted, error));
  return unlisted ? BL_DAMAGED(error, "its footer leaves out a record batch") : BL_OK;
}

bl_status bl_ipc_index_init(bl_ipc_index *index, const char *path, bl_arena *arena,
                            bl_error *error) {
  *index = (bl_ipc_index){0};
  BL_TRY(bl_infile_init(&index->input, path, BL_INFILE_IPC_FILE | BL_INFILE_IPC_STREAM, error));
  return index->input.kind == BL_INFILE_IPC_FILE ? index_file(index, arena, error)
                                                 : index_stream(index, arena, error);
}

void bl_ipc_index_release(bl_ipc_index *index) {
  bl_infile_release(&index->input);
  bl_scratch_release(&index->schema_bytes);
}

int64_t bl_ipc_dictionary_id(bl_ipc_index *index, const bl_leaf *leaf) {
  /* The library has checked this FlatBuffer, and made the leaf's path from it. */
  bl_flat *flat = &index->schema_flat;
  bl_flat_table table = index->schema_table;
  for (int s = 0; s < leaf->n_steps; s++) {
    bl_flat_vector fields = bl_flat_items(flat, table, s ? FIELD_CHILDREN : SCHEMA_FIELDS, 4);
    table = bl_flat_follow(flat, fields.first + 4 * leaf->steps[s].child);
  }
  return bl_flat_integer(flat, bl_flat_child(flat, table, FIELD_DICTIONARY), DICTIONARY_ID, 8);
}
