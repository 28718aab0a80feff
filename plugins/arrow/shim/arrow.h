/* The calls that the plugin makes into libarrow. None throws or starts a thread. */
#ifndef BEAMLET_ARROW_SHIM_ARROW_H
#define BEAMLET_ARROW_SHIM_ARROW_H

#include <arrow/c/abi.h>

#include "beamlet/tensor.h"
#include "chunk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Arrow's name for a field's type, such as "list<item: string>". */
bl_label bl_arrow_type_label(const struct ArrowSchema *field);

/* Makes one zstd frame of consecutive parts, with no block across two of them. `*to_size` holds
 * the room, and gives the size of the result. */
BL_MUST_USE bl_status bl_arrow_compress(const uint8_t *from, const size_t *part_sizes,
                                        size_t n_parts, uint8_t *to, size_t *to_size,
                                        bl_error *error);

/* An IPC file or stream being read from memory, which outlives it and its record batches. */
typedef struct bl_ipc_input bl_ipc_input;

/* `*n_listed` is the number of record batches in a file's footer, and 0 for a stream. The caller
 * releases `schema`, and frees `*input` even after a failure. */
BL_MUST_USE bl_status bl_ipc_input_new(const uint8_t *bytes, int64_t size, bool is_stream,
                                       bl_ipc_input **input, struct ArrowSchema *schema,
                                       size_t *n_listed, bl_error *error);
/* Passes over the next record batch in the bytes, and reads only its length. That is -1 where an
 * end marker is the last thing in them. Any other end is a failure. */
BL_MUST_USE bl_status bl_ipc_input_scan(bl_ipc_input *input, int64_t *n_events, bl_error *error);
/* Sets the top-level fields to read, in rising order, and goes back to the first record batch. */
BL_MUST_USE bl_status bl_ipc_input_pick(bl_ipc_input *input, const int *fields, size_t n_fields,
                                        bl_error *error);
/* Gives the next record batch, fully validated, as a struct of the picked fields. The caller
 * releases it. With NULL for `batch`, passes over it, which only a stream needs to decode. */
BL_MUST_USE bl_status bl_ipc_input_read(bl_ipc_input *input, struct ArrowArray *batch,
                                        bl_error *error);
/* Before that call, optionally: if the next record batch of a file is compressed, finds the buffers
 * that some leaves need. A path is the children's numbers from the batch down, and then -1. If
 * there are any buffers, each is to be unpacked, on any thread, and the batch will hold those
 * leaves alone. */
BL_MUST_USE bl_status bl_ipc_input_find(bl_ipc_input *input, const int *const *paths,
                                        size_t n_paths, size_t *n_buffers, bl_error *error);
BL_MUST_USE bl_status bl_ipc_input_unpack(void *input, size_t buffer, bl_error *error);
void bl_ipc_input_free(bl_ipc_input *input);

/* An IPC file being written. These calls only borrow a schema or an array. */
typedef struct bl_ipc_output bl_ipc_output;

/* Free `*output` even after a failure. */
BL_MUST_USE bl_status bl_ipc_output_new(const char *path, const struct ArrowSchema *schema,
                                        bl_ipc_output **output, bl_error *error);
/* Each of these two writes a record batch. Its chunk is its message, which the first may have the
 * file's magic and schema before. */
BL_MUST_USE bl_status bl_ipc_output_write(bl_ipc_output *output, const struct ArrowArray *batch,
                                          bl_chunk *chunk, bl_error *error);
BL_MUST_USE bl_status bl_ipc_output_put(bl_ipc_output *output, bl_chunk *chunk,
                                        const uint8_t *bytes, bl_error *error);
/* Lists the chunks of a file with the output's schema. */
BL_MUST_USE bl_status bl_ipc_output_list(const bl_ipc_output *output, const char *path,
                                         bl_chunks *chunks, bl_error *error);
/* Sets a key of the metadata in the footer's schema, which is the one that readers of files see. */
BL_MUST_USE bl_status bl_ipc_output_finish(bl_ipc_output *output, const char *key,
                                           const char *value, bl_error *error);
void bl_ipc_output_free(bl_ipc_output *output);

#ifdef __cplusplus
}
#endif

#endif
