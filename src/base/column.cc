#include "base/column.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace stepscope {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

#ifdef STEPSCOPE_SANITIZED
bool IsMapped(size_t /*size*/) { return false; }  // Sanitizers follow malloc, but not mremap.
#else
bool IsMapped(size_t size) { return size >= kHugePage; }
#endif

}  // namespace

Block::~Block() {
  if (IsMapped(size_)) {
    munmap(data_, size_);
  } else if (size_ > 0) {
    std::free(data_);
  }
}

void Block::Discard(size_t size) {
  if (IsMapped(size_)) madvise(data_, size / kHugePage * kHugePage, MADV_DONTNEED);
}

void Block::ReleaseAfter(size_t size) {
  if (!IsMapped(size_)) return;
  const size_t first = RoundUp(size, sysconf(_SC_PAGESIZE));
  madvise(static_cast<char*>(data_) + first, size_ - first, MADV_DONTNEED);
}

void Block::Grow(size_t size, bool zeroed) {
  if (!IsMapped(size)) {
    // Fresh memory from calloc stays untouched.
    void* grown = zeroed && size_ == 0 ? std::calloc(size, 1) : std::realloc(data_, size);
    if (grown == nullptr) throw std::bad_alloc();
    if (zeroed && size_ > 0) std::memset(static_cast<char*>(grown) + size_, 0, size - size_);
    data_ = grown;
    size_ = size;
    return;
  }
  size = RoundUp(size, kHugePage);
  void* grown = IsMapped(size_) ? mremap(data_, size_, size, MREMAP_MAYMOVE)
                                : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (grown == MAP_FAILED) throw std::bad_alloc();
  madvise(grown, size, MADV_HUGEPAGE);
  if (!IsMapped(size_) && data_ != nullptr) {
    std::memcpy(grown, data_, size_);
    std::free(data_);
  }
  data_ = grown;
  size_ = size;
}

}  // namespace stepscope
