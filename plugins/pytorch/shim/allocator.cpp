#include "allocator.h"

#include <c10/core/CPUAllocator.h>

#include <cstdlib>

namespace {

constexpr size_t ALIGNMENT = 64;

// What malloc gave stands just before the aligned address.
void release(void *data) {
  if (data) std::free(static_cast<void **>(data)[-1]);
}

struct MallocAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    auto *raw = static_cast<char *>(std::malloc(bytes + ALIGNMENT));
    TORCH_CHECK(raw, "out of memory: ", bytes, " more bytes are needed");
    void *data = raw + ALIGNMENT - reinterpret_cast<uintptr_t>(raw) % ALIGNMENT;
    static_cast<void **>(data)[-1] = raw;
    return {data, data, release, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void *to, const void *from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

} // namespace

void use_malloc_for_tensors() {
  static auto *allocator = new MallocAllocator; // tensors may outlive static objects
  c10::SetCPUAllocator(allocator);
}
