#include "import/chrome/parse/text_stream.h"

#include "base/text.h"

namespace stepscope::chrome {

TextStream::TextStream(std::shared_ptr<const Input> input)
    : content_(ContentStream::Open(std::move(input))), pending_(4, '\0') {
  pending_.resize(content_->Read(pending_));
  // JSON starts with an ASCII character, so without a byte-order mark the position of a zero byte
  // reveals UTF-16 and its order.
  const auto zero_at = [&](size_t i) { return pending_.size() > 1 && pending_[i] == '\0'; };
  if (pending_.starts_with("\xff\xfe") || (zero_at(1) && !zero_at(0))) {
    encoding_ = Encoding::kUtf16Little;
  } else if (pending_.starts_with("\xfe\xff") || (zero_at(0) && !zero_at(1))) {
    encoding_ = Encoding::kUtf16Big;
  }
  for (const std::string_view mark : {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}) {
    if (pending_.starts_with(mark)) pending_.erase(0, mark.size());
  }
}

void TextStream::AppendTo(Column<char>& text, size_t count) {
  if (encoding_ != Encoding::kUtf8) {
    const size_t held = pending_.size();
    pending_.resize(held + count);
    pending_.resize(held + content_->Read({pending_.data() + held, count}));
    ended_ = pending_.size() < held + count;
    Transcode(text);
    return;
  }
  text.Append(pending_);
  pending_.clear();
  const size_t size = text.size();
  text.Resize(size + count);
  text.Resize(size + content_->Read({&text[size], count}));
  ended_ = text.size() < size + count;
}

void TextStream::Transcode(Column<char>& text) {
  const auto unit_at = [&](size_t i) -> uint32_t {
    if (i + 2 > pending_.size()) return 0;
    const size_t high = encoding_ == Encoding::kUtf16Big ? 0 : 1;
    return static_cast<uint8_t>(pending_[i + high]) << 8 |
           static_cast<uint8_t>(pending_[i + 1 - high]);
  };
  std::string utf8;
  size_t at = 0;
  // The second half of a pair may be in the next read.
  for (; at + (ended_ ? 2 : 4) <= pending_.size(); at += 2) {
    const std::optional<uint32_t> joined = JoinSurrogates(unit_at(at), unit_at(at + 2));
    AppendUtf8(utf8, joined.value_or(unit_at(at)));
    if (joined) at += 2;
  }
  pending_.erase(0, at);
  text.Append(utf8);
}

}  // namespace stepscope::chrome
