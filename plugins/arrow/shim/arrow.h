/* The calls that the plugin makes into libarrow. None throws or starts a thread. */
#ifndef BEAMLET_ARROW_SHIM_ARROW_H
#define BEAMLET_ARROW_SHIM_ARROW_H

#include <arrow/c/abi.h>

#include "beamlet/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Arrow's name for a field's type, such as "list<item: string>". */
bl_label bl_arrow_type_label(const struct ArrowSchema *field);

/* Reads the schema from an IPC file's magic and footer, or else from a stream's first message. */
BL_MUST_USE bl_status bl_arrow_ipc_schema(const uint8_t *bytes, size_t size, bool is_footer,
                                          struct ArrowSchema *schema, bl_error *error);

/* Undoes zstd or else LZ4, and gives the size of the result in `*to_size`, which holds the room. */
BL_MUST_USE bl_status bl_arrow_decompress(bool zstd, const uint8_t *from, size_t from_size,
                                          uint8_t *to, size_t *to_size, bl_error *error);

/* Makes one zstd frame of consecutive parts, with no block across two of them. `*to_size` is as
 * above. */
BL_MUST_USE bl_status bl_arrow_compress(const uint8_t *from, const size_t *part_sizes,
                                        size_t n_parts, uint8_t *to, size_t *to_size,
                                        bl_error *error);

uint32_t bl_arrow_crc32(const uint8_t *bytes, size_t size);

/* An IPC file being written. These calls only borrow a schema or an array. */
typedef struct bl_ipc_output bl_ipc_output;

/* Free `*output` even after a failure. */
BL_MUST_USE bl_status bl_ipc_output_new(const char *path, const struct ArrowSchema *schema,
                                        bl_ipc_output **output, bl_error *error);
BL_MUST_USE bl_status bl_ipc_output_write(bl_ipc_output *output, const struct ArrowArray *batch,
                                          bl_error *error);
BL_MUST_USE bl_status bl_ipc_output_finish(bl_ipc_output *output, bl_error *error);
void bl_ipc_output_free(bl_ipc_output *output);

#ifdef __cplusplus
}
#endif

#endif
