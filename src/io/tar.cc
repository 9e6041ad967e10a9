#include "io/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <cstdlib>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kBlock = 512;
constexpr size_t kStep = size_t{256} << 10;

std::string TextOf(const char* text) { return text == nullptr ? "" : text; }

// The oldest tar format has no magic bytes, so its header is recognized by its checksum. That is
// stored in octal, and counts its own field as spaces.
bool HasChecksum(std::string_view head) {
  constexpr size_t kSumAt = 148;
  constexpr size_t kSumBytes = 8;
  if (head.size() < kBlock) return false;
  uint64_t sum = 0;
  for (size_t i = 0; i < kBlock; ++i)
    sum += i >= kSumAt && i < kSumAt + kSumBytes ? ' ' : static_cast<uint8_t>(head[i]);
  const std::string stated(head.substr(kSumAt, kSumBytes));
  return head[kBlock - 1] == '\0' && std::strtoull(stated.c_str(), nullptr, 8) == sum;
}

[[noreturn]] void FailForDamage() {
  throw Error("is a tar archive that is damaged; copy it again from its source");
}

}  // namespace

bool TarReader::IsNamedLikeTar(std::string_view name) {
  return ContainsAny(name, {".tar", ".tgz", ".txz", ".tzst"});
}

bool TarReader::Recognizes(std::string_view head) {
  using namespace std::string_view_literals;
  constexpr size_t kMagicAt = 257;
  const std::string_view magic = head.substr(std::min(kMagicAt, head.size()));
  return magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv) || HasChecksum(head);
}

TarReader::TarReader(const std::shared_ptr<const Input>& input)
    : stream_(ContentStream::Open(input)),
      supplied_(kStep),
      read_(kStep),
      stored_bytes_(input->bytes().size()),
      handle_(archive_read_new(), archive_read_free) {
  if (!handle_) throw std::bad_alloc();
  archive_read_support_format_tar(handle_.get());
  // This also reads on to the end of the stream, where its checksum is.
  archive_read_set_format_option(handle_.get(), "tar", "read_concatenated_archives", "1");
  const auto supply = [](archive*, void* self, const void** block) {
    return static_cast<TarReader*>(self)->Supply(block);
  };
  if (archive_read_open(handle_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK) NoteFailure();
}

ssize_t TarReader::Supply(const void** block) {
  try {
    const std::string_view bytes(supplied_.data(), stream_->Read(supplied_));
    const size_t filled = bytes.find_last_not_of('\0') + 1;
    zeros_at_end_ = (filled == 0 ? zeros_at_end_ : 0) + bytes.size() - filled;
    exhausted_ = bytes.empty();
    *block = bytes.data();
    return std::ssize(bytes);
  } catch (...) {
    failure_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
}

void TarReader::NoteFailure() {
  if (failure_) std::rethrow_exception(failure_);
  if (!exhausted_ || stream_->ending() == ContentStream::Ending::kDamaged) FailForDamage();
  cut_ = true;
}

bool TarReader::Next() {
  if (cut_) return false;
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(handle_.get(), &entry);
  if (status == ARCHIVE_EOF) {
    if (stream_->ending() == ContentStream::Ending::kDamaged) FailForDamage();
    // A whole tar ends with blocks of zeros. Nothing else shows a cut between two members.
    cut_ = zeros_at_end_ < kBlock;
    return false;
  }
  // The warning is for a name that the locale cannot spell, whose bytes are given as they are.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
    NoteFailure();
    return false;
  }
  member_ = {.name = TextOf(archive_entry_pathname(entry)), .modified = archive_entry_mtime(entry)};
  if (const char* target = archive_entry_hardlink(entry)) {
    member_.kind = Kind::kHardLink;
    member_.target = target;
  } else if (archive_entry_filetype(entry) == AE_IFLNK) {
    member_.kind = Kind::kSymbolicLink;
    member_.target = TextOf(archive_entry_symlink(entry));
  } else if (archive_entry_filetype(entry) == AE_IFREG) {
    member_.kind = Kind::kFile;
  }
  return true;
}

std::string_view TarReader::Read() {
  if (cut_) return {};
  size_t size = 0;
  la_ssize_t count = 0;
  // libarchive returns no bytes from a read that reaches a cut, so read one block at a time.
  while (size < read_.size() - kBlock &&
         (count = archive_read_data(handle_.get(), &read_[size], kBlock)) > 0)
    size += count;
  if (count < 0) NoteFailure();
  // The holes of a sparse member take no room in the stream.
  CheckExpansion(stored_bytes_, given_bytes_ += size);
  return {read_.data(), size};
}

}  // namespace stepscope
