#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/content.h"

struct archive;

namespace stepscope {

// Reads a tar's members in order, in any compression that ContentStream decodes. Throws Error.
class TarReader {
 public:
  enum class Kind : uint8_t { kFile, kHardLink, kSymbolicLink, kOther };
  struct Member {
    std::string name;
    Kind kind = Kind::kOther;
    std::string target;    // Of a link.
    int64_t modified = 0;  // Unix seconds.
  };

  static bool IsNamedLikeTar(std::string_view name);
  // Takes the first bytes of the content, after decompression.
  static bool Recognizes(std::string_view head);
  explicit TarReader(const std::shared_ptr<const Input>& input);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  // False after the last member.
  bool Next();
  const Member& member() const { return member_; }
  // The member's next bytes, which last until the next call. Empty at its end.
  std::string_view Read();
  // Whether it stopped early. Known once Next has returned false.
  bool cut() const { return cut_; }

 private:
  ssize_t Supply(const void** block);
  void NoteFailure();

  std::unique_ptr<ContentStream> stream_;
  std::vector<char> supplied_;
  std::vector<char> read_;
  const size_t stored_bytes_;
  uint64_t given_bytes_ = 0;
  size_t zeros_at_end_ = 0;
  bool exhausted_ = false;
  bool cut_ = false;
  std::exception_ptr failure_;  // What the stream threw, which cannot pass through libarchive.
  Member member_;
  std::unique_ptr<archive, int (*)(archive*)> handle_;
};

}  // namespace stepscope
