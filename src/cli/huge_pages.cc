// Large vectors get huge pages, as columns do, because page faults take much of a report's time. On
// captures of 200 MB this saves up to 5%. mimalloc in its place saved nothing, and took more
// memory.

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>

#ifndef STEPSCOPE_SANITIZED

void* operator new(size_t size) {
  // In a smaller vector, the unused part of its last huge page would be a large share.
  constexpr size_t kLarge = size_t{16} << 20;
  constexpr uintptr_t kPage = 4096;
  auto* memory = static_cast<char*>(std::malloc(size == 0 ? 1 : size));
  if (memory == nullptr) throw std::bad_alloc();
  if (size >= kLarge) {
    const uintptr_t into_page = reinterpret_cast<uintptr_t>(memory) % kPage;
    madvise(memory - into_page, size + into_page, MADV_HUGEPAGE);
  }
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

#endif
