/* Which of a file's code this machine can run. */
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "module/loaded.h"

/* The kernel's list of instruction sets, with a space before and after each. */
static const char *read_cpu_flags(bl_arena *arena) {
  FILE *file = fopen("/proc/cpuinfo", "re");
  const char *flags = "";
  char *line = NULL;
  for (size_t size = 0; file && !*flags && getline(&line, &size, file) > 0;) {
    if (strncmp(line, "flags", 5) == 0 || strncmp(line, "Features", 8) == 0) {
      flags = bl_arena_printf(arena, "%.*s ", (int)strcspn(line, "\n"), line);
    }
  }
  free(line);
  if (file) fclose(file);
  return flags;
}

const char *bl_cpu_lacks(bl_arena *arena, const bl_code *code) {
  struct utsname system;
  if (code->machine && uname(&system) == 0 && strcmp(code->machine, system.machine) != 0) {
    return bl_arena_printf(arena, "is for %s, not %s", code->machine, system.machine);
  }
  const char *flags = read_cpu_flags(arena);
  for (size_t i = 0; i < code->n_cpu_flags; i++) {
    if (strstr(flags, bl_arena_printf(arena, " %s ", code->cpu_flags[i]))) continue;
    return bl_arena_printf(arena, "needs %s, which this processor lacks", code->cpu_flags[i]);
  }
  return NULL;
}

static const char *why_not(bl_arena *arena, const bl_code *code, const bl_engine *engine,
                           const bl_device *device) {
  if (code->flaw) return code->flaw;
  if (code->torch_version && strcmp(code->torch_version, engine->version) != 0) {
    return bl_arena_printf(arena, "is for PyTorch %s, and Beamlet was built with %s",
                           code->torch_version, engine->version);
  }
  if (code->architecture && strcmp(code->architecture, device->architecture) != 0) {
    return bl_arena_printf(arena, "is for %s, and this device is %s", code->architecture,
                           device->architecture);
  }
  return bl_cpu_lacks(arena, code);
}

static bl_status find_engine(bl_setup *setup, const char *kind, const bl_engine **engine,
                             bl_error *error) {
  const char *backend = bl_setup_device(setup)->backend->name;
  const char *name = bl_arena_printf(bl_setup_arena(setup), "%s.%s", kind, backend);
  BL_TRY(bl_registry_find(bl_setup_registry(setup), BL_ENGINE, name, (const void **)engine, error));
  const char *unusable = *engine ? (*engine)->unusable() : "this build of Beamlet lacks it";
  if (!unusable) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "the %s engine cannot run on %s: %s", kind, backend,
                 unusable);
}

bl_status bl_choose_script(bl_setup *setup, bl_loaded *loaded, bl_error *error) {
  return find_engine(setup, "torchscript", &loaded->engine, error);
}

bl_status bl_choose_code(bl_setup *setup, bl_loaded *loaded, bl_error *error) {
  const bl_model *file = loaded->file;
  BL_TRY(find_engine(setup, "aot", &loaded->engine, error));
  const char *reason = NULL;
  for (const bl_code *code = file->codes; code < file->codes + file->n_codes; code++) {
    if (strcmp(code->device, loaded->engine->runs) != 0) continue;
    const char *fault =
        why_not(bl_setup_arena(setup), code, loaded->engine, bl_setup_device(setup));
    if (fault) {
      reason = fault;
    } else if (!loaded->code || code->n_cpu_flags > loaded->code->n_cpu_flags) {
      loaded->code = code;
    }
  }
  if (loaded->code) return BL_OK;
  if (reason) {
    bl_error_set(error, "its %s code %s", loaded->engine->runs, reason);
  } else {
    bl_error_set(error, "it has no code for %s", loaded->engine->runs);
  }
  if (file->has_graph)
    bl_error_append(error, "; `python -m beamlet compile` adds some for this machine");
  return BL_ERR_MODULE;
}

void bl_watch_memory(bl_setup *setup, const bl_loaded *loaded) {
  const bl_engine *engine = loaded->engine;
  bl_error ignored; /* ATen then runs on the host */
  if (loaded->program && (!bl_program_describe(loaded->program)->last_handled ||
                          find_engine(setup, "aot", &engine, &ignored) != BL_OK)) {
    return;
  }
  if (engine->drop_caches) bl_setup_on_shortage(setup, engine->drop_caches, NULL);
}
