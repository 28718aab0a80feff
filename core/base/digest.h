/* SHA-256. */
#ifndef BEAMLET_BASE_DIGEST_H
#define BEAMLET_BASE_DIGEST_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { BL_DIGEST_LENGTH = 64 };

/* In hexadecimal digits. */
typedef struct bl_digest {
  char text[BL_DIGEST_LENGTH + 1];
} bl_digest;

bl_digest bl_bytes_sha256(const void *bytes, size_t size);
/* Of a file's next bytes, `most` of them or up to its end. False if they cannot be read. */
bool bl_stream_sha256(FILE *file, int64_t most, bl_digest *digest);

#endif
