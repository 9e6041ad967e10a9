#include "io/content.h"

#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <zstd.h>

#include "base/limits.h"
#include "base/text.h"
#include "io/riegeli.h"

namespace stepscope {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kXzMagic =
    "\xfd"
    "7zXZ";
constexpr size_t kLargestStep = size_t{1} << 30;

bool IsZstd(std::string_view stored) {
  // Parallel compressors start with a skippable frame.
  const bool skippable =
      stored.size() >= 4 && (stored[0] & 0xf0) == 0x50 && stored.substr(1, 3) == "\x2a\x4d\x18";
  return skippable || stored.starts_with("\x28\xb5\x2f\xfd");
}

class PlainStream final : public ContentStream {
 public:
  explicit PlainStream(std::shared_ptr<const Input> input) : ContentStream(std::move(input)) {}

 private:
  size_t Decode(std::span<char> buffer) override {
    const size_t count = unread_.copy(buffer.data(), buffer.size());
    unread_.remove_prefix(count);
    if (unread_.empty()) End(Ending::kWhole);
    return count;
  }
};

class GzipStream final : public ContentStream {
 public:
  explicit GzipStream(std::shared_ptr<const Input> input) : ContentStream(std::move(input)) {
    StartMember();
  }

 private:
  void StartMember() {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  size_t Decode(std::span<char> buffer) override {
    const size_t offered = std::min(unread_.size(), kLargestStep);
    const size_t room = std::min(buffer.size(), kLargestStep);
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(unread_.data()));
    state_.avail_in = static_cast<uint32_t>(offered);
    state_.next_out = reinterpret_cast<uint8_t*>(buffer.data());
    state_.avail_out = static_cast<uint32_t>(room);
    const int status = isal_inflate(&state_);
    const size_t written = room - state_.avail_out;
    unread_.remove_prefix(offered - state_.avail_in);
    if (status < 0) {
      End(Ending::kDamaged);
    } else if (state_.block_state == ISAL_BLOCK_FINISH && unread_.starts_with(kGzipMagic)) {
      StartMember();
    } else if (state_.block_state == ISAL_BLOCK_FINISH) {
      End(Ending::kWhole);
    } else if (written == 0 && offered == state_.avail_in) {
      End(unread_.empty() ? Ending::kCut : Ending::kDamaged);
    }
    return written;
  }

  inflate_state state_{};
};

class ZstdStream final : public ContentStream {
 public:
  explicit ZstdStream(std::shared_ptr<const Input> input) : ContentStream(std::move(input)) {
    constexpr int kWindowOfLongMode = 31;
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kWindowOfLongMode);
  }

 private:
  size_t Decode(std::span<char> buffer) override {
    ZSTD_inBuffer in{unread_.data(), unread_.size(), 0};
    ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    unread_.remove_prefix(in.pos);
    if (ZSTD_isError(status) != 0) {
      End(Ending::kDamaged);
    } else if (unread_.empty() && status == 0) {
      End(Ending::kWhole);
    } else if (in.pos == 0 && out.pos == 0) {
      End(Ending::kCut);
    }
    return out.pos;
  }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class XzStream final : public ContentStream {
 public:
  explicit XzStream(std::shared_ptr<const Input> input) : ContentStream(std::move(input)) {
    if (lzma_stream_decoder(&state_, kLargestStep, LZMA_CONCATENATED) != LZMA_OK)
      throw std::bad_alloc();
  }
  ~XzStream() override { lzma_end(&state_); }

 private:
  size_t Decode(std::span<char> buffer) override {
    state_.next_in = reinterpret_cast<const uint8_t*>(unread_.data());
    state_.avail_in = unread_.size();
    state_.next_out = reinterpret_cast<uint8_t*>(buffer.data());
    state_.avail_out = buffer.size();
    const lzma_ret status = lzma_code(&state_, LZMA_FINISH);
    unread_.remove_prefix(unread_.size() - state_.avail_in);
    if (status == LZMA_STREAM_END) {
      End(Ending::kWhole);
    } else if (status != LZMA_OK) {
      End(status == LZMA_BUF_ERROR ? Ending::kCut : Ending::kDamaged);
    }
    return buffer.size() - state_.avail_out;
  }

  lzma_stream state_{};
};

}  // namespace

bool ContentStream::IsCompressed(std::string_view stored) {
  return stored.starts_with(kGzipMagic) || IsZstd(stored) || stored.starts_with(kXzMagic) ||
         IsRiegeli(stored);
}

bool ContentStream::ConsumeCompressionSuffix(std::string_view& name) {
  const size_t size = name.size();
  for (const std::string_view suffix : {".gz", ".xz", ".zst", ".zstd"}) ConsumeSuffix(name, suffix);
  return name.size() < size;
}

std::unique_ptr<ContentStream> OpenZstd(std::shared_ptr<const Input> input) {
  return std::make_unique<ZstdStream>(std::move(input));
}

std::unique_ptr<ContentStream> ContentStream::Open(std::shared_ptr<const Input> input) {
  if (input->bytes().starts_with(kGzipMagic)) return std::make_unique<GzipStream>(std::move(input));
  if (IsZstd(input->bytes())) return OpenZstd(std::move(input));
  if (IsRiegeli(input->bytes())) return OpenRiegeli(std::move(input));
  if (input->bytes().starts_with(kXzMagic)) return std::make_unique<XzStream>(std::move(input));
  return std::make_unique<PlainStream>(std::move(input));
}

size_t ContentStream::Read(std::span<char> buffer) {
  size_t filled = 0;
  while (!ended_ && filled < buffer.size()) filled += Decode(buffer.subspan(filled));
  unpacked_ += filled;
  CheckExpansion(std::min(stored_bytes_read(), packed_size_), unpacked_);
  constexpr size_t kReleaseStep = size_t{4} << 20;
  const size_t finished = stored_bytes_read() / kReleaseStep * kReleaseStep;
  input_->Release(input_->bytes().substr(released_, finished - released_));
  released_ = finished;
  return filled;
}

Column<char> ContentStream::ReadAll() {
  constexpr size_t kStep = size_t{1} << 20;
  Column<char> content;
  while (!ended_) {
    const size_t size = content.size();
    CheckFitsInMemory(size);
    content.Resize(size + kStep);
    content.Resize(size + Read({&content[size], kStep}));
  }
  return content;
}

}  // namespace stepscope
