/* Where the messages of an Arrow IPC file or stream lie, found without reading their bodies. */
#ifndef BEAMLET_ARROW_IPC_INDEX_H
#define BEAMLET_ARROW_IPC_INDEX_H

#include "flatbuffer.h"
#include "infile.h"
#include "schema.h"
#include "scratch.h"

typedef struct bl_ipc_message {
  int64_t header; /* the offset of its FlatBuffer */
  int64_t header_size;
  int64_t body;
  int64_t body_size;
  int64_t length; /* in events, or entries of a dictionary */
  bool is_dictionary;
  bool is_delta; /* it adds to a dictionary, and does not replace it */
  int64_t dictionary;
} bl_ipc_message;

typedef struct bl_ipc_index {
  bl_infile input;
  bl_file_schema schema;
  bl_ipc_message *messages; /* in the order in which they take effect */
  size_t n_messages;
  int64_t n_events;

  bl_scratch schema_bytes;
  bl_flat schema_flat;
  bl_flat_table schema_table;
} bl_ipc_index;

/* Release the index even after a failure. */
BL_MUST_USE bl_status bl_ipc_index_init(bl_ipc_index *index, const char *path, bl_arena *arena,
                                        bl_error *error);
void bl_ipc_index_release(bl_ipc_index *index);

/* The number by which messages name a leaf's dictionary. */
int64_t bl_ipc_dictionary_id(bl_ipc_index *index, const bl_leaf *leaf);

/* A message's description of its body. */
typedef struct bl_ipc_header {
  bl_flat flat;
  bl_flat_table batch;  /* a RecordBatch */
  bl_flat_vector nodes; /* a length and a null count for each field */
  bool version_4;
} bl_ipc_header;

/* Reads the FlatBuffer that `message` locates into `memory`, and fills in the rest of `message`. */
BL_MUST_USE bl_status bl_ipc_header_read(const bl_infile *input, bl_ipc_message *message,
                                         bl_scratch *memory, bl_ipc_header *header,
                                         bl_error *error);

#endif
