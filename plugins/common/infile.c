#include "infile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STRIDE_BYTES = 2 << 20, MAGIC_SIZE = 6 };

static const struct {
  const char *magic;
  const char *name;
  bl_infile_kind kind;
  bool has_footer; /* which ends with the magic again */
} KINDS[] = {
    {"PAR1", "a Parquet file", BL_INFILE_PARQUET, true},
    {"ARROW1", "an Arrow IPC file", BL_INFILE_IPC_FILE, true},
    {"\xff\xff\xff\xff", "an Arrow IPC stream", BL_INFILE_IPC_STREAM, false},
    {"root", "a ROOT file", BL_INFILE_ROOT, false},
    {.magic = "PARE", .name = "an encrypted Parquet file"},
    {.magic = "FEA1", .name = "a Feather version 1 file"},
};

static bl_status peek(const bl_infile *input, int64_t offset, char *magic, bl_error *error) {
  if (pread(input->descriptor, magic, MAGIC_SIZE, offset) >= 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_INPUT, "cannot read: %s", strerror(errno));
}

static bl_status identify(bl_infile *input, unsigned kinds, bl_error *error) {
  size_t first = 0;
  while (!(kinds & KINDS[first].kind)) first++;
  const char *wanted = KINDS[first].name;
  char found[MAGIC_SIZE] = {0};
  BL_TRY(peek(input, 0, found, error));
  for (size_t k = 0; k < BL_COUNT(KINDS); k++) {
    size_t size = strlen(KINDS[k].magic);
    if (memcmp(found, KINDS[k].magic, size) != 0) continue;
    if (!(kinds & KINDS[k].kind)) {
      return BL_FAIL(error, BL_ERR_INPUT, "expected %s, but this is %s", wanted, KINDS[k].name);
    }
    input->kind = KINDS[k].kind;
    if (!KINDS[k].has_footer) return BL_OK;
    BL_TRY(peek(input, input->size - (int64_t)size, found, error));
    if (input->size >= 2 * (int64_t)size + 4 && memcmp(found, KINDS[k].magic, size) == 0) {
      return BL_OK;
    }
    return BL_FAIL(error, BL_ERR_INPUT, "the file is truncated: it has no footer");
  }
  return BL_FAIL(error, BL_ERR_INPUT, "this is not %s", wanted);
}

bl_status bl_infile_init(bl_infile *input, const char *path, unsigned kinds, bl_error *error) {
  /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
  *input = (bl_infile){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat facts;
  if (input->descriptor < 0 || fstat(input->descriptor, &facts) != 0) {
    return BL_FAIL(error, BL_ERR_INPUT, "cannot open: %s", strerror(errno));
  }
  if (S_ISDIR(facts.st_mode)) return BL_FAIL(error, BL_ERR_INPUT, "this is a folder, not a file");
  if (!S_ISREG(facts.st_mode)) return BL_FAIL(error, BL_ERR_INPUT, "this is not a regular file");
  if (facts.st_size == 0) return BL_FAIL(error, BL_ERR_INPUT, "the file is empty");
  input->size = facts.st_size;
  return identify(input, kinds, error);
}

void bl_infile_release(bl_infile *input) {
  if (input->bytes) munmap(input->bytes, (size_t)input->size);
  if (input->descriptor >= 0) close(input->descriptor);
  *input = (bl_infile){.descriptor = -1};
}

bl_status bl_infile_read(const bl_infile *input, int64_t position, size_t size, uint8_t *bytes,
                         bl_error *error) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(input->descriptor, bytes + done, size - done, position + (off_t)done);
    if (count < 0) return BL_FAIL(error, BL_ERR_INPUT, "cannot read: %s", strerror(errno));
    if (count == 0) return BL_FAIL(error, BL_ERR_INPUT, "the file is truncated");
    done += (size_t)count;
  }
  return BL_OK;
}

bl_status bl_infile_map(bl_infile *input, bl_error *error) {
  /* Unlike MADV_DONTNEED, a new map also frees the page tables, so each call costs only as much as
   * was touched since the last. */
  int flags = MAP_SHARED | (input->bytes ? MAP_FIXED : 0);
  void *bytes = mmap(input->bytes, (size_t)input->size, PROT_READ, flags, input->descriptor, 0);
  if (bytes == MAP_FAILED) return BL_FAIL(error, BL_ERR_INPUT, "cannot map: %s", strerror(errno));
  input->bytes = bytes;
  return BL_OK;
}

int64_t bl_infile_stride(int64_t left, int64_t n_events, double bytes) {
  /* No event counts as less than an offset, so a damaged size cannot ask for them all at once. */
  double each = bytes / (double)n_events;
  int64_t stride = 1 + (int64_t)(STRIDE_BYTES / (each > 8 ? each : 8));
  return stride < left ? stride : left;
}
