#include "module/loaded.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/falloc.h>
#include <linux/memfd.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "module/trial.h"

const char *const bl_precisions[] = {"fp32", "bf16", "fp16", "tf32", NULL};

static void release_file(void *file) {
  bl_model_free(file);
}

bl_status bl_loaded_file(bl_setup *setup, const char *path, const char *name, const bl_model **file,
                         bl_error *error) {
  const char *sha256 = NULL;
  BL_TRY(bl_setup_file(setup, path, &sha256, error));
  const char *key = bl_arena_printf(bl_setup_arena(setup), "model %s %s", sha256, name ? name : "");
  void **shared = bl_setup_shared_host(setup, key, release_file);
  if (!*shared) BL_TRY(bl_model_new(path, name, (bl_model **)shared, error));
  *file = *shared;
  return BL_OK;
}

static void release_loaded(void *object) {
  bl_loaded *loaded = object;
  bl_program_free(loaded->program);
  if (loaded->handle && !loaded->program) loaded->engine->unload(loaded->handle);
  if (loaded->library < 0) return;
  /* The loader knows a library by its path. If it keeps this one, no other may get that number. */
  void *kept = dlopen(loaded->library_path, RTLD_NOW | RTLD_NOLOAD);
  if (kept) {
    dlclose(kept);
  } else {
    close(loaded->library);
  }
}

/* Compiled code would take a lifted model's events one by one. */
static bool beats_code(const bl_program_info *info) {
  return !info->last_handled && !info->why_slow && (!info->unfused || info->batching == BL_LIFTED);
}

/* The graph where it is the fastest; else compiled code; else the graph, with ATen's help. */
static bl_status choose(bl_setup *setup, bl_engine_choice choice, bl_precision precision,
                        bl_loaded *loaded, bl_error *error) {
  if (choice != BL_AUTO_ENGINE && (choice == BL_SCRIPT_ENGINE) != !!loaded->file->script) {
    return BL_FAIL(
        error, BL_ERR_MODULE, "it is from %s, and the torchscript engine %s", loaded->file->origin,
        loaded->file->script ? "alone runs that" : "runs only files from torch.jit.save");
  }
  if (loaded->file->script) return bl_choose_script(setup, loaded, error);
  if (choice == BL_AOT_ENGINE) return bl_choose_code(setup, loaded, error);
  bl_loaded compiled = *loaded;
  bl_status status = bl_choose_graph(setup, precision, loaded, error);
  if (choice == BL_GRAPH_ENGINE || status == BL_ERR_DEVICE ||
      (status == BL_OK && beats_code(bl_program_describe(loaded->program)))) {
    return status;
  }
  bl_error why_not;
  if (bl_choose_code(setup, &compiled, &why_not) == BL_OK) {
    bl_program_free(loaded->program);
    *loaded = compiled;
    return BL_OK;
  }
  if (status == BL_OK) return BL_OK;
  bool tried = loaded->file->has_graph;
  return BL_FAIL(error, status, "%s%s%s", tried ? error->message : "", tried ? ", and " : "",
                 why_not.message);
}

static void note_engine(const bl_loaded *loaded, bl_setup *setup, bl_precision precision) {
  const bl_program_info *info = loaded->program ? bl_program_describe(loaded->program) : NULL;
  bl_setup_note(setup, "engine", info ? "graph" : loaded->file->script ? "torchscript" : "aot");
  if (!info) {
    bl_setup_note(setup, "torch", "%s", loaded->engine->version);
    return;
  }
  bl_setup_note(setup, "kernels", "%s", info->instruction_set);
  bl_setup_note(setup, "handlers", "%s", info->handlers);
  if (info->why_slow) bl_setup_note(setup, "summary", "slow on a device, since %s", info->why_slow);
  if (info->precision) {
    bl_setup_note(setup, "precision", "%s", bl_precisions[precision]);
  } else if (precision) {
    bl_setup_note(setup, "precision", "fp32, since this %s has no %s products",
                  bl_setup_device(setup)->backend->host ? "processor" : "device",
                  bl_precisions[precision]);
  }
}

/* The CPU is faster than a device that takes events one by one. The user may insist. */
static bool leaves_device(bl_setup *setup, const char *path, const bl_loaded *loaded) {
  const char *why = loaded->program ? bl_program_describe(loaded->program)->why_slow : NULL;
  bl_error reason;
  if (!why) return false;
  bl_error_set(&reason, "%s would be slow on a device, since %s", path, why);
  return bl_setup_leave_device(setup, &reason) == BL_OK;
}

bl_status bl_loaded_choose(bl_setup *setup, const char *path, const bl_model *file,
                           bl_engine_choice choice, bl_precision precision, bl_loaded **loaded,
                           bl_error *error) {
  bl_arena *arena = bl_setup_arena(setup);
  bl_loaded *fresh = BL_NEW(arena, bl_loaded, 1);
  for (;;) {
    *fresh = (bl_loaded){.file = file, .library = -1};
    bl_status status = choose(setup, choice, precision, fresh, error);
    if (status == BL_OK && !leaves_device(setup, path, fresh)) break;
    bl_program_free(fresh->program);
    if (status == BL_OK) continue;
    bl_error_prefix(error, "%s", path);
    if (bl_setup_leave_device(setup, error) != BL_OK) return status;
  }
  note_engine(fresh, setup, precision);
  const char *key =
      bl_arena_printf(arena, "model %p on %p by %s %d", (const void *)file,
                      (const void *)bl_setup_device(setup), fresh->engine->name, precision);
  void **shared = bl_setup_shared(setup, key, release_loaded);
  if (*shared) {
    release_loaded(fresh);
  } else {
    *shared = fresh;
  }
  *loaded = *shared;
  return BL_OK;
}

static bl_status cannot_unpack(bl_error *error) {
  return BL_FAIL(error, BL_ERR_OUTPUT, "cannot unpack its code: %s", strerror(errno));
}

static bl_status unpack_to(const bl_archive *archive, const char *entry, const char *path,
                           bl_error *error) {
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (file < 0) return cannot_unpack(error);
  bl_status status = bl_archive_copy(archive, entry, file, error);
  return close(file) != 0 && status == BL_OK ? cannot_unpack(error) : status;
}

/* The library goes into memory, so that a killed job leaves nothing behind. Only what libtorch
 * insists on finding by name goes on disk: GPU kernels, and the list of operators that it is to
 * call, which must be named like the library. */
static bl_status unpack(bl_loaded *loaded, bl_setup *setup, bl_engine_spec *spec, bl_error *error) {
  static const char *const ON_DISK[] = {".cubin", ".hsaco", ".wrapper.json"};
  bl_arena *arena = bl_setup_arena(setup);
  const bl_archive *archive = &loaded->file->archive;
  const char *library = bl_archive_next(archive, loaded->code->folder, ".so", &(size_t){0});
  if (!library) return BL_FAIL(error, BL_ERR_MODULE, "it lacks the library of its code");
  loaded->library = (int)syscall(SYS_memfd_create, "beamlet-model", MFD_CLOEXEC);
  if (loaded->library < 0) return cannot_unpack(error);
  snprintf(loaded->library_path, sizeof loaded->library_path, "/proc/self/fd/%d", loaded->library);
  BL_TRY(bl_archive_copy(archive, library, loaded->library, error));
  spec->library = loaded->library_path;
  for (size_t i = 0; i < BL_COUNT(ON_DISK); i++) {
    size_t cursor = 0;
    for (const char *entry;
         (entry = bl_archive_next(archive, loaded->code->folder, ON_DISK[i], &cursor));) {
      if (!*spec->folder) BL_TRY(bl_setup_folder(setup, &spec->folder, error));
      const char *name = strstr(ON_DISK[i], "json") ? "/model.json" : strrchr(entry, '/');
      BL_TRY(unpack_to(archive, entry, bl_arena_printf(arena, "%s%s", spec->folder, name), error));
    }
  }
  if (!*spec->folder) return BL_OK;
  spec->library = bl_arena_printf(arena, "%s/model.so", spec->folder);
  return symlink(loaded->library_path, spec->library) == 0 ? BL_OK : cannot_unpack(error);
}

/* Loading copies the weights out of the library, so its own copy can go. */
static void drop_stored_weights(const bl_loaded *loaded) {
  void *library = dlopen(loaded->library_path, RTLD_NOW | RTLD_NOLOAD);
  if (!library) return;
  const char *start = dlsym(library, "_binary_constants_bin_start");
  const char *end = dlsym(library, "_binary_constants_bin_end");
  Dl_info info;
  /* A shorter one may hold only where to find the weights. */
  if (start && end - start > 1 << 20 && dladdr(start, &info) &&
      !loaded->engine->keeps_weights_in(loaded->handle, start, end)) {
    const ElfW(Ehdr) *header = info.dli_fbase;
    const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
    size_t address = (size_t)(start - (const char *)header);
    for (const ElfW(Phdr) *s = segments; s < segments + header->e_phnum; s++) {
      if (s->p_type != PT_LOAD || address < s->p_vaddr || address >= s->p_vaddr + s->p_filesz)
        continue;
      fallocate(loaded->library, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                (off_t)(s->p_offset + address - s->p_vaddr), end - start);
    }
  }
  dlclose(library);
}

bl_status bl_loaded_start(bl_loaded *loaded, bl_setup *setup, bl_error *error) {
  if (loaded->handle) return BL_OK;
  bl_watch_memory(setup, loaded);
  if (loaded->program) {
    BL_TRY(bl_model_load_program(loaded->file, loaded->program, error));
    loaded->handle = loaded->program;
    return bl_trial_references(loaded, setup, error);
  }
  bl_engine_spec spec = {.device = bl_setup_device(setup),
                         .registry = bl_setup_registry(setup),
                         .folder = "",
                         .runners = bl_setup_streams(setup)};
  if (loaded->file->script) {
    spec.library = loaded->file->script;
    BL_TRY_IN(loaded->engine->load(&spec, &loaded->handle, error), error, "cannot load it");
    return BL_OK;
  }
  BL_TRY(unpack(loaded, setup, &spec, error));
  BL_TRY_IN(loaded->engine->load(&spec, &loaded->handle, error), error, "cannot load its code");
  drop_stored_weights(loaded);
  return bl_trial_references(loaded, setup, error);
}
