#include "base/codec.h"

#include <fmt/core.h>
#include <link.h>

#include "base/error.h"

namespace stepscope {
namespace {

constexpr size_t kAlignment = 16;

size_t PaddingAfter(size_t size) { return (kAlignment - size % kAlignment) % kAlignment; }

[[noreturn]] void EndsEarly() {
  throw Error("a stored result ends early; try again with --no-cache");
}

// The first loaded object is the program itself, and its ELF notes hold the linker's build id.
int HashNotes(dl_phdr_info* object, size_t /*size*/, void* hash) {
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    *static_cast<uint64_t*>(hash) += HashOf(std::string_view(notes, segment.p_memsz));
  }
  return 1;
}

}  // namespace

void Encoder::Append(const void* bytes, size_t size) {
  constexpr size_t kBatch = size_t{1} << 20;
  const std::string_view more(static_cast<const char*>(bytes), size);
  size_ += size;
  if (sink_ && pending_.size() + size > kBatch) {
    sink_(std::exchange(pending_, {}));
    sink_(more);
  } else {
    pending_ += more;
  }
}

void Encoder::AppendAligned(const void* bytes, size_t size) {
  const std::string padding(PaddingAfter(size_), '\0');
  Append(padding.data(), padding.size());
  Append(bytes, size);
}

void Encoder::Put(const std::string& text) {
  Put(text.size());
  Append(text.data(), text.size());
}

void Encoder::Put(std::string_view text) {
  Put(text.size());
  if (text.empty()) return;
  auto& [size, offset] = size_and_offset_by_address_[reinterpret_cast<uintptr_t>(text.data())];
  const bool is_new = size < text.size();
  if (is_new) std::tie(size, offset) = std::pair(text.size(), size_ + sizeof(offset));
  Put(offset);
  if (is_new) Append(text.data(), text.size());
}

std::string Encoder::Finish() && {
  if (sink_) sink_(std::exchange(pending_, {}));
  return std::move(pending_);
}

const char* Decoder::Take(size_t size) {
  if (size > bytes_.size() - at_) EndsEarly();
  return bytes_.data() + std::exchange(at_, at_ + size);
}

const char* Decoder::TakeAligned(size_t size) {
  borrowed_ = true;
  Take(PaddingAfter(at_));
  return Take(size);
}

void Decoder::Get(std::string& text) {
  const auto size = Next<size_t>();
  text.assign(Take(size), size);
}

void Decoder::Get(std::string_view& text) {
  text = {};
  const auto size = Next<size_t>();
  if (size == 0) return;
  const auto offset = Next<uint64_t>();
  if (offset == at_) Take(size);
  if (offset > at_ || size > at_ - offset) EndsEarly();
  text = bytes_.substr(offset, size);
  borrowed_ = true;
}

const std::string& BuildId() {
  static const std::string kId = [] {
    uint64_t hash = 0;
    dl_iterate_phdr(HashNotes, &hash);
    return fmt::format("{:016x}", hash);
  }();
  return kId;
}

}  // namespace stepscope
