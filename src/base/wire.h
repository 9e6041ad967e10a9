#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace stepscope {

struct MalformedWire {
  const char* position;
};

// Protobuf stores each entry of a map as a message with these fields.
struct MapEntryField {
  static constexpr uint32_t kKey = 1, kValue = 2;
};
// The field of a message that only wraps one list or map.
constexpr uint32_t kOnlyField = 1;

// Reads protobuf fields in place. Protobuf libraries stop at 32-bit lengths and reject a message
// that was cut short, and profiles need both. Throws MalformedWire.
class WireReader {
 public:
  enum class Type : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  // With may_be_cut, running out of bytes ends the message, and is not an error.
  explicit WireReader(std::string_view message, bool may_be_cut = false)
      : at_(message.data()), end_(at_ + message.size()), may_be_cut_(may_be_cut) {}

  // Moves to the next field. The last one of a cut message may hold only some of its bytes.
  [[gnu::always_inline]] bool Next() {
    if (at_ == end_) return false;
    field_start_ = at_;
    if (!ReadVarint(tag_)) return Exhausted();
    if (tag_ < 8 || tag_ > UINT32_MAX) Fail();
    switch (type()) {
      case Type::kVarint:
        return ReadVarint(value_) || Exhausted();
      case Type::kBytes:
        if (!ReadVarint(value_)) return Exhausted();
        if (value_ > static_cast<uint64_t>(end_ - at_)) [[unlikely]] {
          value_ = end_ - at_;
          Exhausted();
          return true;
        }
        at_ += value_;
        return true;
      case Type::kFixed64:
        return ReadFixed(8);
      case Type::kFixed32:
        return ReadFixed(4);
    }
    Fail();
  }

  // A faster Next for a message that mostly repeats one field of bytes, with a number under 16.
  [[gnu::always_inline]] bool NextMostly(uint32_t field) {
    const auto tag = static_cast<uint8_t>(field << 3 | static_cast<uint32_t>(Type::kBytes));
    constexpr ptrdiff_t kShort = 0x80;  // Its length is then one byte.
    if (end_ - at_ <= kShort || static_cast<uint8_t>(at_[0]) != tag ||
        static_cast<uint8_t>(at_[1]) >= kShort) [[unlikely]]
      return Next();
    field_start_ = at_;
    tag_ = tag;
    value_ = static_cast<uint8_t>(at_[1]);
    at_ += 2 + value_;
    return true;
  }

  uint32_t field() const { return static_cast<uint32_t>(tag_ >> 3); }
  Type type() const { return static_cast<Type>(tag_ & 7); }
  const char* field_start() const { return field_start_; }
  const char* field_end() const { return at_; }
  bool cut() const { return cut_; }

  uint64_t Unsigned() const { return Expect(Type::kVarint); }
  int64_t Signed() const { return static_cast<int64_t>(Unsigned()); }
  uint64_t Fixed64() const { return Expect(Type::kFixed64); }
  std::string_view Bytes() const { return {at_ - Expect(Type::kBytes), value_}; }

  // A repeated integer field, packed or not.
  template <typename Visit>
  void ForEachInteger(Visit visit) const {
    if (type() != Type::kBytes) {
      visit(Signed());
      return;
    }
    WireReader packed(Bytes());
    for (uint64_t value = 0; packed.at_ != packed.end_; visit(static_cast<int64_t>(value))) {
      if (!packed.ReadVarint(value)) Fail();
    }
  }

 private:
  [[gnu::always_inline]] bool ReadVarint(uint64_t& value) {
    if (at_ != end_ && static_cast<uint8_t>(*at_) < 0x80) [[likely]] {
      value = static_cast<uint8_t>(*at_++);
      return true;
    }
    uint64_t sum = 0;
    for (int shift = 0; at_ != end_; shift += 7) {
      if (shift > 63) Fail();
      const auto byte = static_cast<uint8_t>(*at_++);
      sum |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) {
        value = sum;
        return true;
      }
    }
    return false;
  }

  bool ReadFixed(std::ptrdiff_t size) {
    if (end_ - at_ < size) return Exhausted();
    uint64_t value = 0;
    std::memcpy(&value, at_, size);
    value_ = value;
    at_ += size;
    return true;
  }

  bool Exhausted() {
    if (!may_be_cut_) Fail();
    at_ = end_;
    cut_ = true;
    return false;
  }

  uint64_t Expect(Type expected) const {
    if (type() != expected) Fail();
    return value_;
  }

  [[noreturn]] void Fail() const { throw MalformedWire{field_start_}; }

  const char* at_;
  const char* end_;
  const char* field_start_ = nullptr;
  uint64_t tag_ = 0;
  uint64_t value_ = 0;
  bool may_be_cut_;
  bool cut_ = false;
};

}  // namespace stepscope
