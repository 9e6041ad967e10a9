#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "io/input.h"

namespace stepscope {

// Reads an input from start to end, decoding gzip, zstd, xz or Riegeli as its first bytes require.
class ContentStream {
 public:
  enum class Ending : uint8_t {
    kWhole,
    kCut,      // The compressed stream stops early. All that was delivered is right.
    kDamaged,  // It fails to decode or its checksum is wrong. What was delivered may be wrong too.
  };

  static bool IsCompressed(std::string_view stored);
  // Removes a suffix such as .gz from a file's name, and returns whether there was one.
  static bool ConsumeCompressionSuffix(std::string_view& name);
  static std::unique_ptr<ContentStream> Open(std::shared_ptr<const Input> input);
  virtual ~ContentStream() = default;

  // Fills the buffer unless the content ends first. Returns the bytes written. Throws Error past
  // the limit on decompressed size.
  size_t Read(std::span<char> buffer);
  Column<char> ReadAll();

  // If the input came out of an archive, its size there, which the expansion limit is based on.
  void set_packed_size(size_t size) { packed_size_ = size; }

  Ending ending() const { return ending_; }
  size_t stored_bytes_read() const { return input_->bytes().size() - unread_.size(); }

 protected:
  explicit ContentStream(std::shared_ptr<const Input> input)
      : unread_(input->bytes()), input_(std::move(input)) {}

  // Writes some bytes, possibly none, and calls End when no more will follow.
  virtual size_t Decode(std::span<char> buffer) = 0;
  void End(Ending ending) {
    ended_ = true;
    ending_ = ending;
  }

  std::string_view unread_;

 private:
  std::shared_ptr<const Input> input_;
  size_t packed_size_ = SIZE_MAX;
  size_t unpacked_ = 0;
  size_t released_ = 0;
  bool ended_ = false;
  Ending ending_ = Ending::kWhole;
};

std::unique_ptr<ContentStream> OpenZstd(std::shared_ptr<const Input> input);

}  // namespace stepscope
