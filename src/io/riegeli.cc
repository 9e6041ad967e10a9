// Follows "Riegeli/records file format specification" in the google/riegeli repository.

#include "io/riegeli.h"

#include <brotli/decode.h>
#include <highwayhash/c_bindings.h>

#include <array>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/error.h"

namespace stepscope {
namespace {

constexpr uint64_t kBlock = 1 << 16;
constexpr uint64_t kBlockHeader = 24;
enum ChunkType : char { kPadding = 'p', kSimpleRecords = 'r' };
enum Compression : char { kUncompressed = 0, kBrotli = 'b', kZstd = 'z' };

struct ChunkHeader {
  uint64_t hash;
  uint64_t data_size;
  uint64_t data_hash;
  uint64_t type_and_records;
  uint64_t decoded_size;

  char type() const { return static_cast<char>(type_and_records & 0xff); }
  uint64_t records() const { return type_and_records >> 8; }
};

uint64_t HashOf(std::string_view bytes) {
  // The key is the text "Riegeli/records\n", twice.
  constexpr std::array<uint64_t, 4> kKey{0x2f696c6567656952, 0x0a7364726f636572, 0x2f696c6567656952,
                                         0x0a7364726f636572};
  return HighwayHash64(kKey.data(), bytes.data(), bytes.size());
}

class BrotliStream final : public ContentStream {
 public:
  explicit BrotliStream(std::shared_ptr<const Input> input) : ContentStream(std::move(input)) {
    if (!state_) throw std::bad_alloc();
    BrotliDecoderSetParameter(state_.get(), BROTLI_DECODER_PARAM_LARGE_WINDOW, 1);
  }

 private:
  size_t Decode(std::span<char> buffer) override {
    size_t offered = unread_.size();
    size_t room = buffer.size();
    const auto* in = reinterpret_cast<const uint8_t*>(unread_.data());
    auto* out = reinterpret_cast<uint8_t*>(buffer.data());
    const BrotliDecoderResult status =
        BrotliDecoderDecompressStream(state_.get(), &offered, &in, &room, &out, nullptr);
    unread_.remove_prefix(unread_.size() - offered);
    if (status == BROTLI_DECODER_RESULT_SUCCESS) End(Ending::kWhole);
    if (status == BROTLI_DECODER_RESULT_ERROR) End(Ending::kDamaged);
    if (status == BROTLI_DECODER_RESULT_NEEDS_MORE_INPUT && room > 0) End(Ending::kCut);
    return buffer.size() - room;
  }

  std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state_{
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance};
};

class RiegeliStream final : public ContentStream {
 public:
  explicit RiegeliStream(std::shared_ptr<const Input> input) : ContentStream(std::move(input)) {}

 private:
  size_t Decode(std::span<char> buffer) override {
    if (!records_ && plain_.empty()) {
      NextChunk();
      return 0;
    }
    const size_t count =
        records_ ? records_->Read(buffer) : plain_.copy(buffer.data(), buffer.size());
    delivered_ = delivered_ || count > 0;
    if (!records_) plain_.remove_prefix(count);
    if (records_ && count < buffer.size()) {
      if (records_->ending() != Ending::kWhole) End(records_->ending());
      records_.reset();
    }
    return count;
  }

  // Reads `size` bytes, or fewer if the file ends, and skips the header at the start of each block.
  void Take(uint64_t size, std::string& out) {
    for (out.clear(); out.size() < size && !unread_.empty();) {
      const uint64_t in_block = stored_bytes_read() % kBlock;
      const bool in_header = in_block < kBlockHeader;
      const std::string_view part = unread_.substr(
          0, in_header ? kBlockHeader - in_block : std::min(size - out.size(), kBlock - in_block));
      if (!in_header) out += part;
      unread_.remove_prefix(part.size());
    }
  }

  void NextChunk() {
    if (unread_.empty()) return End(cut_ ? Ending::kCut : Ending::kWhole);
    const uint64_t begin = stored_bytes_read();
    ChunkHeader header{};
    Take(sizeof(header), data_);
    if (data_.size() < sizeof(header)) return End(Ending::kCut);
    std::memcpy(&header, data_.data(), sizeof(header));
    // Earlier chunks passed their checksums, so damage after them counts as a cut.
    const Ending at_damage = delivered_ ? Ending::kCut : Ending::kDamaged;
    if (HashOf(std::string_view(data_).substr(sizeof(header.hash))) != header.hash)
      return End(at_damage);
    Take(header.data_size, data_);
    cut_ = data_.size() < header.data_size && header.type() != kPadding;
    if (data_.size() == header.data_size && HashOf(data_) != header.data_hash)
      return End(at_damage);
    // A chunk is padded so that it has at least one byte for each record.
    uint64_t least_end = begin + header.records();
    if (least_end % kBlock != 0 && least_end % kBlock <= kBlockHeader)
      least_end += kBlockHeader + 1 - least_end % kBlock;
    if (header.records() > 0 && least_end > stored_bytes_read())
      unread_.remove_prefix(std::min<uint64_t>(unread_.size(), least_end - stored_bytes_read()));
    if (header.records() > 0) OpenRecords(header.type());
  }

  void OpenRecords(char type) {
    if (data_.empty()) return;
    const char compression = data_[0];
    if (type != kSimpleRecords ||
        (compression != kUncompressed && compression != kBrotli && compression != kZstd))
      throw Error(
          "has Riegeli chunks that are transposed or in Snappy, which no profiler is known to "
          "write; write it again with Riegeli's default options");
    // The records' sizes come first. Compressed values then start with their decoded size.
    const char* at = data_.data() + 1;
    const char* end = data_.data() + data_.size();
    try {
      const uint64_t sizes_bytes = protozero::decode_varint(&at, end);
      at += std::min<uint64_t>(sizes_bytes, end - at);
      if (compression != kUncompressed) protozero::skip_varint(&at, end);
    } catch (const protozero::exception&) {
      return;  // The chunk was cut before its first record.
    }
    constexpr size_t kZstdMagicBytes = 4;
    const std::string_view values(at, end);
    if (compression == kUncompressed) plain_ = values;
    if (compression == kBrotli && !values.empty())
      records_ = std::make_unique<BrotliStream>(Input::Borrow(values));
    if (compression == kZstd && values.size() >= kZstdMagicBytes)
      records_ = OpenZstd(Input::Borrow(values));
  }

  std::string data_;
  std::string_view plain_;
  std::unique_ptr<ContentStream> records_;
  bool delivered_ = false;
  bool cut_ = false;
};

}  // namespace

bool IsRiegeli(std::string_view stored) {
  return stored.starts_with("\x83\xaf\x70\xd1\x0d\x88\x4a\x3f");
}

std::unique_ptr<ContentStream> OpenRiegeli(std::shared_ptr<const Input> input) {
  return std::make_unique<RiegeliStream>(std::move(input));
}

}  // namespace stepscope
