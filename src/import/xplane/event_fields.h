#pragma once

#include <bit>
#include <cstring>

#include "import/xplane/stats.h"

namespace stepscope::xplane {

// Whether the processor has BMI's pext instruction. Older AMD ones have it, but take hundreds of
// cycles for it.
inline bool HasQuickPext() {
#ifdef __x86_64__
  return __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
         !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
#else
  return false;
#endif
}

template <bool kPext>
[[gnu::always_inline]] inline uint64_t LowSevenBitsOfEachByte(uint64_t word) {
  constexpr uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f;
#ifdef __x86_64__
  if constexpr (kPext) {
    asm("pext %1, %0, %0" : "+r"(word) : "rm"(kLowBits));
    return word;
  }
#endif
  word &= kLowBits;
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
}

// The byte that comes before a field whose number is under 16.
consteval char Tag(uint32_t field, WireReader::Type type) {
  return static_cast<char>(field << 3 | static_cast<uint32_t>(type));
}
consteval char VarintTag(uint32_t field) { return Tag(field, WireReader::Type::kVarint); }
consteval char BytesTag(uint32_t field) { return Tag(field, WireReader::Type::kBytes); }

// The fields of an XEvent other than its stats. Decoding events is most of the time spent reading a
// profile.
struct EventFields {
  uint64_t metadata_id = 0;
  int64_t offset = 0;
  int64_t duration = 0;
  int64_t occurrences = 0;

  // Throws MalformedWire.
  static EventFields Read(std::string_view message, Stats& stats) {
    EventFields event;
    stats.Clear();
    for (WireReader in(message); in.Next();) {
      if (in.field() == XEvent::kMetadataId) event.metadata_id = in.Unsigned();
      if (in.field() == XEvent::kOffsetPs) event.offset = in.Signed();
      if (in.field() == XEvent::kDurationPs) event.duration = in.Signed();
      if (in.field() == XEvent::kStats) stats.Add(in.Bytes());
      if (in.field() == XEvent::kOccurrences) event.occurrences = in.Signed();
    }
    return event;
  }

  // A fast version of Read, for fields in the order that protobuf writes them. It checks bounds
  // once for each field, and may read up to kSlack bytes past the message. It returns false if Read
  // must be used instead.
  static constexpr ptrdiff_t kSlack = 48;
  template <bool kPext>
  [[gnu::always_inline]] bool ReadUsual(std::string_view message, Stats& stats) {
    const char* at = message.data();
    const char* const end = at + message.size();
    stats.Clear();
    if (at < end && *at == VarintTag(XEvent::kMetadataId)) metadata_id = Varint<kPext>(++at);
    if (at < end && *at == VarintTag(XEvent::kOffsetPs))
      offset = static_cast<int64_t>(Varint<kPext>(++at));
    if (at < end && *at == VarintTag(XEvent::kDurationPs))
      duration = static_cast<int64_t>(Varint<kPext>(++at));
    while (at < end) {
      // Most stats begin with four bytes: a tag, their size, another tag and their id.
      constexpr uint32_t kTagsAndHighBits = 0x80ff80ff;
      constexpr uint32_t kShortHead = BytesTag(XEvent::kStats) | VarintTag(XStat::kMetadataId)
                                                                     << 16;
      uint32_t head = 0;
      std::memcpy(&head, at, sizeof head);
      const bool is_short = (head & kTagsAndHighBits) == kShortHead;
      if (!is_short && *at != BytesTag(XEvent::kStats)) return false;
      const uint64_t size = is_short ? static_cast<uint8_t>(at[1]) : Varint<kPext>(++at);
      at += is_short ? 2 : 0;
      if (at >= end || size > static_cast<uint64_t>(end - at) ||
          (!is_short && *at != VarintTag(XStat::kMetadataId)))
        return false;
      const char* const stat_end = at + size;
      Stat stat{.id = is_short ? head >> 24 : Varint<kPext>(++at)};
      at += is_short ? 2 : 0;
      const char tag = *at++;
      stat.kind = static_cast<Stat::Kind>(tag >> 3);
      if (tag == VarintTag(XStat::kUnsigned) || tag == VarintTag(XStat::kSigned) ||
          tag == VarintTag(XStat::kRef)) {
        stat.bits = Varint<kPext>(at);
      } else if (tag == BytesTag(XStat::kText) || tag == BytesTag(XStat::kBytes)) {
        stat.bits = Varint<kPext>(at);
        if (at > stat_end || stat.bits != static_cast<uint64_t>(stat_end - at)) return false;
        stat.bytes = std::exchange(at, stat_end);
      } else if (tag == Tag(XStat::kDouble, WireReader::Type::kFixed64)) {
        std::memcpy(&stat.bits, std::exchange(at, at + 8), 8);
      } else {
        return false;
      }
      if (at != stat_end) return false;
      stats.Add(stat);
    }
    return at == end && !overlong_;
  }

 private:
  template <bool kPext>
  [[gnu::always_inline]] uint64_t Varint(const char*& at) {
    static_assert(std::endian::native == std::endian::little);
    uint64_t word = 0;
    std::memcpy(&word, at, 8);
    if ((word & 0x80) == 0) {
      ++at;
      return word & 0x7f;
    }
    const uint64_t stops = ~word & 0x8080808080808080;
    word = LowSevenBitsOfEachByte<kPext>(word & (stops ^ (stops - 1)));
    if (stops != 0) [[likely]] {
      at += std::countr_zero(stops) / 8 + 1;
      return word;
    }
    const auto ninth = static_cast<uint8_t>(at[8]);
    const auto tenth = static_cast<uint8_t>(ninth < 0x80 ? 0 : at[9]);
    at += ninth < 0x80 ? 9 : 10;
    overlong_ = overlong_ || tenth >= 0x80;
    return word | uint64_t{ninth & 0x7fU} << 56 | uint64_t{tenth} << 63;
  }

  bool overlong_ = false;
};

}  // namespace stepscope::xplane
