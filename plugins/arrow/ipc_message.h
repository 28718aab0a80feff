/* Arrow decompresses a record batch on one thread, with all members of the fields in use. Told that
 * the batch is not compressed, it only finds the buffers, which can then be picked and unpacked. */
#ifndef BEAMLET_ARROW_IPC_MESSAGE_H
#define BEAMLET_ARROW_IPC_MESSAGE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum bl_ipc_codec { BL_IPC_OTHER, BL_IPC_LZ4, BL_IPC_ZSTD } bl_ipc_codec;

/* Removes the codec from the metadata of a record batch, which Arrow has verified, and gives it. */
bl_ipc_codec bl_ipc_take_codec(uint8_t *metadata);

#ifdef __cplusplus
}
#endif

#endif
