#include "base/column.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <vector>

namespace stepscope {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

#ifdef STEPSCOPE_SANITIZED
bool IsMapped(size_t /*size*/) { return false; }  // Sanitizers follow malloc, but not mremap.
#else
bool IsMapped(size_t size) { return size >= kHugePage; }
#endif

// Loading frees large blocks and soon needs others, and the kernel clears every new page.
class Spares {
 public:
  void Give(std::span<char> block) {
    constexpr size_t kMostKept = size_t{96} << 20;
    // A forked child may find the lock held for ever.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const size_t kept = lock ? std::min(block.size(), kMostKept - bytes_) : 0;
    if (kept < block.size()) munmap(block.data() + kept, block.size() - kept);
    if (kept == 0) return;
    blocks_.push_back(block.first(kept));
    bytes_ += kept;
  }

  // At most that size, and perhaps empty.
  std::span<char> Take(size_t size) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || blocks_.empty()) return {};
    std::span<char>& last = blocks_.back();
    const std::span<char> taken = last.first(std::min(size, last.size()));
    last = last.subspan(taken.size());
    if (last.empty()) blocks_.pop_back();
    bytes_ -= taken.size();
    return taken;
  }

 private:
  std::mutex mutex_;
  std::vector<std::span<char>> blocks_;
  size_t bytes_ = 0;
};

Spares& TheSpares() {
  static auto* spares = new Spares;  // Blocks are freed until the very end.
  return *spares;
}

void* Map(size_t size) {
  const std::span<char> spare = TheSpares().Take(size);
  if (!spare.empty()) return mremap(spare.data(), spare.size(), size, MREMAP_MAYMOVE);
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
              -1, 0);
}

}  // namespace

Block::~Block() {
  if (IsMapped(size_)) {
    TheSpares().Give({static_cast<char*>(data_), size_});
  } else if (size_ > 0) {
    std::free(data_);
  }
}

void Block::Grow(size_t size) {
  if (!IsMapped(size)) {
    void* grown = std::realloc(data_, size);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = grown;
    size_ = size;
    return;
  }
  size = (size + kHugePage - 1) / kHugePage * kHugePage;
  void* grown = IsMapped(size_) ? mremap(data_, size_, size, MREMAP_MAYMOVE) : Map(size);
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
