#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/content.h"

namespace stepscope::chrome {

// A file's text as UTF-8 with no byte-order mark, from UTF-8 or from UTF-16 of either order.
class TextStream {
 public:
  explicit TextStream(std::shared_ptr<const Input> input);

  // Adds about this many bytes, or fewer at the end.
  void AppendTo(Column<char>& text, size_t count);
  bool ended() const { return ended_; }
  const ContentStream& content() const { return *content_; }

 private:
  enum class Encoding : uint8_t { kUtf8, kUtf16Little, kUtf16Big };

  void Transcode(Column<char>& text);

  std::unique_ptr<ContentStream> content_;
  Encoding encoding_ = Encoding::kUtf8;
  std::string pending_;  // Read, but not yet delivered.
  bool ended_ = false;
};

}  // namespace stepscope::chrome
