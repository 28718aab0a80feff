// What keeps ROOT's failures on this side of the C interface.
#ifndef BEAMLET_ROOT_SHIM_GUARD_HPP
#define BEAMLET_ROOT_SHIM_GUARD_HPP

#include <TFile.h>

#include <functional>
#include <stdexcept>

#include "shim/root.h"

namespace bl {

// Runs `body`, which fails if it throws or if ROOT reports an error meanwhile.
bl_status guard(bl_status failure, const char *context, bl_error *error,
                const std::function<void()> &body) noexcept;

inline bl_status reading(bl_error *error, const std::function<void()> &body) noexcept {
  return guard(BL_ERR_INPUT, "ROOT cannot read it", error, body);
}

inline bl_status writing(bl_error *error, const std::function<void()> &body) noexcept {
  return guard(BL_ERR_OUTPUT, "cannot write", error, body);
}

// Runs `body`, and forgets whatever goes wrong in it.
inline void quietly(const std::function<void()> &body) noexcept {
  bl_error ignored;
  guard(BL_ERR_INPUT, "", &ignored, body);
}

inline void require(bool condition, const char *otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

inline const char *text(bl_arena *arena, const char *from) {
  return bl_arena_printf(arena, "%s", from ? from : "");
}

inline TFile *unwrap(bl_tfile *file) {
  return reinterpret_cast<TFile *>(file);
}

// The folder of `file` that an object at `path` goes in, which is made if need be.
TDirectory *folder_for(bl_tfile *file, const char *path);

} // namespace bl

#endif
