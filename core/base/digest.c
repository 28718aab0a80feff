#include "base/digest.h"

#include <openssl/evp.h>

static bl_digest spell(const unsigned char *bytes) {
  bl_digest digest;
  for (size_t i = 0; i < BL_DIGEST_LENGTH / 2; i++)
    snprintf(digest.text + 2 * i, 3, "%02x", bytes[i]);
  return digest;
}

bl_digest bl_bytes_sha256(const void *bytes, size_t size) {
  unsigned char sum[EVP_MAX_MD_SIZE] = {0};
  EVP_Digest(bytes, size, sum, NULL, EVP_sha256(), NULL);
  return spell(sum);
}

bool bl_stream_sha256(FILE *file, int64_t most, bl_digest *digest) {
  unsigned char bytes[1 << 16];
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  bool good = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
  while (good && most > 0 && !feof(file) && !ferror(file)) {
    size_t size = fread(bytes, 1, most < (int64_t)sizeof bytes ? (size_t)most : sizeof bytes, file);
    good = EVP_DigestUpdate(context, bytes, size);
    most -= (int64_t)size;
  }
  good = good && !ferror(file) && EVP_DigestFinal_ex(context, bytes, NULL);
  EVP_MD_CTX_free(context);
  if (good) *digest = spell(bytes);
  return good;
}
