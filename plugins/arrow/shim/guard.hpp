// What keeps C++ failures and ownership on this side of the C interface.
#ifndef BEAMLET_ARROW_SHIM_GUARD_HPP
#define BEAMLET_ARROW_SHIM_GUARD_HPP

#include <arrow/memory_pool.h>
#include <arrow/result.h>

#include <cstring>
#include <exception>

#include "beamlet/status.h"

namespace bl {

constexpr const char *DAMAGED = "the file is damaged";

// Runs `body`, which returns an arrow::Status or throws.
template <typename Body>
bl_status guard(bl_status failure, const char *context, bl_error *error, Body body) noexcept {
  try {
    arrow::Status status = body();
    if (status.ok()) return BL_OK;
    // Arrow's detail holds the cause of a failed system call.
    bl_error_set(error, "%s: %s", context,
                 (status.detail() ? status.detail()->ToString() : status.message()).c_str());
  } catch (const std::exception &exception) {
    bl_error_set(error, "%s: %s", context, exception.what());
  } catch (...) {
    bl_error_set(error, "%s", context);
  }
  error->message[std::strcspn(error->message, "\n")] = '\0';
  return failure;
}

// Arrow takes over what it imports, so it gets a copy whose release frees nothing.
template <typename Struct>
Struct lend(const Struct *original) {
  Struct copy = *original;
  copy.release = [](Struct *self) { self->release = nullptr; };
  return copy;
}

// Arrow's default allocator holds on to freed memory for each thread, and hides it from sanitizers.
inline arrow::MemoryPool *pool() {
  return arrow::system_memory_pool();
}

} // namespace bl

#endif
