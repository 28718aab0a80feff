/* The folder is a copy of share/beamlet/my_module, with that name and @PREFIX@ replaced. */
#include "cli/new.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "beamlet/plugin.h"

#define SAMPLE "my_module"
#define PREFIX "@PREFIX@"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const char *const FILES[] = {SAMPLE ".c", "CMakeLists.txt", "job.yaml", "test.py"};

typedef struct project {
  bl_arena *arena;
  const char *folder, *name;
  const char *prefix; /* of this Beamlet */
} project;

static bl_status check_name(const project *p, bl_error *error) {
  const char *name = p->name;
  if (!strspn(name, LETTERS) || name[strspn(name, LETTERS "0123456789_-")] || strlen(name) > 64) {
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "'%s' is no name for a module: that is a letter, and up to 63 more letters, "
                   "digits, _ or -",
                   name);
  }
  const void *taken = NULL;
  BL_TRY(bl_registry_find(bl_registry_new(p->arena), BL_MODULE, name, &taken, error));
  return taken ? BL_FAIL(error, BL_ERR_CONFIG, "there is a module type '%s' already", name) : BL_OK;
}

static bool begins(const char *text, const char *word) {
  return strncmp(text, word, strlen(word)) == 0;
}

/* The prefix stands within CMake's quotes. */
static void put_filled(const project *p, const char *text, FILE *out) {
  while (*text) {
    if (begins(text, SAMPLE)) {
      fputs(p->name, out);
      text += strlen(SAMPLE);
    } else if (begins(text, PREFIX)) {
      for (const char *c = p->prefix; *c; c++)
        fprintf(out, strchr("\\\"$", *c) ? "\\%c" : "%c", *c);
      text += strlen(PREFIX);
    } else {
      fputc(*text++, out);
    }
  }
}

static const char *path_of(const project *p, const char *file) {
  bool named = begins(file, SAMPLE);
  return bl_arena_printf(p->arena, "%s/%s%s", p->folder, named ? p->name : "",
                         named ? file + strlen(SAMPLE) : file);
}

static bl_status copy(const project *p, const char *file, bl_error *error) {
  const char *from = bl_arena_printf(p->arena, "%s/share/beamlet/" SAMPLE "/%s", p->prefix, file);
  const char *to = path_of(p, file);
  FILE *in = fopen(from, "re");
  if (!in) return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", from, strerror(errno));
  FILE *out = fopen(to, "wxe");
  char line[512];
  while (out && fgets(line, sizeof line, in)) put_filled(p, line, out);
  bool good = out && !ferror(in) && !ferror(out);
  good = out && fclose(out) == 0 && good;
  int cause = errno;
  fclose(in);
  return good ? BL_OK : BL_FAIL(error, BL_ERR_OUTPUT, "%s: %s", to, strerror(cause));
}

/* As one word of a shell command. */
static void put_quoted(const char *text) {
  const char *quote = text[strspn(text, LETTERS "0123456789_-./")] ? "'" : "";
  fputs(quote, stdout);
  for (; *text; text++) printf(*text == '\'' ? "'\\%c'" : "%c", *text);
  fputs(quote, stdout);
}

bl_status bl_new_module(bl_arena *arena, const char *folder, bl_error *error) {
  char program[PATH_MAX];
  if (!realpath("/proc/self/exe", program)) {
    return BL_FAIL(error, BL_ERR_INPUT, "cannot find this program: %s", strerror(errno));
  }
  project p = {arena, folder, basename(bl_arena_printf(arena, "%s", folder)),
               dirname(dirname(bl_arena_printf(arena, "%s", program)))};
  BL_TRY(check_name(&p, error));
  if (mkdir(folder, 0777) != 0) {
    return BL_FAIL(error, BL_ERR_OUTPUT, "cannot make the folder %s: %s", folder, strerror(errno));
  }
  for (size_t i = 0; i < BL_COUNT(FILES); i++) {
    bl_status status = copy(&p, FILES[i], error);
    if (status == BL_OK) continue;
    for (size_t made = 0; made <= i; made++) unlink(path_of(&p, FILES[made]));
    rmdir(folder);
    return status;
  }
  printf(
      "Wrote %s, with its CMakeLists.txt, a job and a test. In that folder, run:\n\n"
      "  cmake -B build && cmake --build build\n  ",
      path_of(&p, FILES[0]));
  put_quoted(program);
  printf(" run job.yaml\n  ctest --test-dir build\n");
  return BL_OK;
}
