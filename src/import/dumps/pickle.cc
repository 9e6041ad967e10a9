// Reads a pickle as plain data. No opcode that imports or calls anything is carried out.

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/text.h"
#include "import/dumps/document.h"

namespace stepscope::dumps {
namespace {

// The names are those of Python's pickletools.
enum Opcode : uint8_t {
  kMark = '(',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kFloat = 'F',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kLong = 'L',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinString = 'T',
  kShortBinString = 'U',
  kUnicode = 'V',
  kBinUnicode = 'X',
  kAppend = 'a',
  kGlobal = 'c',
  kDict = 'd',
  kEmptyDict = '}',
  kAppends = 'e',
  kGet = 'g',
  kBinGet = 'h',
  kInst = 'i',
  kLongBinGet = 'j',
  kList = 'l',
  kEmptyList = ']',
  kPut = 'p',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kEmptyTuple = ')',
  kSetItems = 'u',
  kBinFloat = 'G',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

constexpr size_t kBytesInPass = size_t{8} << 20;

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes)
      : bytes_(bytes), at_(bytes.begin()), end_(bytes.end()) {}

  Document Run(const std::function<void(std::string_view)>& passed) && {
    for (bool stopped = false; !stopped;) {
      ThrowIfCancelled();
      const char* start = at_;
      while (!stopped && static_cast<size_t>(at_ - start) < kBytesInPass) {
        PushShared();
        stopped = !Step();
      }
      passed({start, at_});
    }
    document_.root = Pop();
    document_.AllowReading(bytes_.size());
    return std::move(document_);
  }

 private:
  [[noreturn]] void Damaged() const {
    throw Error(fmt::format(
        "is damaged at byte {}: it is not a pickle of plain data; copy it again from its source",
        at_ - bytes_.begin()));
  }

  [[noreturn]] static void Refuse(std::string_view module, std::string_view name) {
    constexpr size_t kLongest = 100;
    throw Error(
        fmt::format("is a pickle that names the class or function {}.{}; only plain data is read, "
                    "and nothing in the file was run",
                    module.substr(0, kLongest), name.substr(0, kLongest)));
  }

  std::string_view Take(uint64_t count) {
    if (count > static_cast<size_t>(end_ - at_))
      throw Error("is cut short: the process may have been killed while it wrote; dump it again");
    return {std::exchange(at_, at_ + count), count};
  }

  template <typename T>
  T Read() {
    T value;
    std::memcpy(&value, Take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::string_view Line() {
    const std::string_view line = Take(Before({at_, end_}, "\n").size());
    Take(1);
    return line;
  }

  template <typename T>
  T NumberOnLine() {
    std::string_view line = Line();
    ConsumeSuffix(line, "L");
    const std::optional<T> number = ParseNumber<T>(line);
    if (!number) Damaged();
    return *number;
  }

  // Nearly all of a snapshot is runs of references to frames that it has given before.
  void PushShared() {
    constexpr size_t kLongestRun = 256;
    const size_t size = stack_.size();
    stack_.Reserve(size + kLongestRun);
    Ref* out = stack_.end();
    const char* at = at_;
    for (const Ref* full = out + kLongestRun; out < full && end_ - at > 5; ++out) {
      const bool is_long = *at == kLongBinGet;
      if (!is_long && *at != kBinGet) break;
      uint32_t index = 0;
      std::memcpy(&index, at + 1, sizeof(index));
      index &= is_long ? UINT32_MAX : UINT8_MAX;
      if (index >= memo_.size()) break;
      *out = memo_[index];
      at += is_long ? 5 : 2;
    }
    at_ = at;
    stack_.Resize(out - stack_.begin());
  }

  void Push(Ref value) { stack_.Append(value); }
  void PushInteger(int64_t value) { Push(document_.AddInteger(value)); }
  void PushText(uint64_t length) { Push(document_.AddString(Take(length))); }
  void PushFraction(double value) {
    Push(std::abs(value) < 0x1p62 ? document_.AddInteger(std::llround(value)) : Ref{});
  }

  // An address may need the 64th bit. A larger integer is null.
  void PushLong(uint32_t length) {
    const std::string_view digits = Take(length);
    if (length > sizeof(int64_t) + 1) return Push({});
    int64_t value = length > 0 && static_cast<int8_t>(digits.back()) < 0 ? -1 : 0;
    std::memcpy(&value, digits.data(), std::min<size_t>(length, sizeof(value)));
    PushInteger(value);
  }

  // Where the last `count` values begin, which must lie above the latest mark.
  size_t Last(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) Damaged();
    return stack_.size() - count;
  }
  Ref Top() const { return stack_[Last(1)]; }
  Ref Pop() {
    const Ref top = Top();
    stack_.Resize(Last(1));
    return top;
  }
  size_t PopMark() {
    if (marks_.empty()) Damaged();
    const size_t mark = marks_.back();
    marks_.Resize(marks_.size() - 1);
    return mark;
  }

  void MoveInto(Ref container, Ref::Type type, size_t first) {
    const std::span items(stack_.begin() + first, stack_.end());
    if (container.type() != type || (type == Ref::kDict && items.size() % 2 != 0)) Damaged();
    document_.Extend(container, items);
    stack_.Resize(first);
  }
  void ExtendBelow(Ref::Type type, size_t first) {
    MoveInto(first == 0 ? Ref{} : stack_[first - 1], type, first);
  }
  void Gather(Ref::Type type, size_t first) {
    const Ref container = document_.AddContainer(type);
    MoveInto(container, type, first);
    Push(container);
  }

  void Recall(uint64_t index) {
    if (index >= memo_.size()) Damaged();
    Push(memo_[index]);
  }
  // Writers count from 0 or 1, so an index beyond the bytes so far would only waste memory.
  void Remember(uint64_t index) {
    if (index > static_cast<size_t>(at_ - bytes_.begin())) Damaged();
    while (memo_.size() <= index) memo_.Append(Ref{});
    memo_[index] = Top();
  }

  // Returns false at the end of the pickle.
  bool Step() {
    switch (const auto opcode = Read<uint8_t>()) {
      case kStop:
        return false;
      case kProto:
        Take(1);
        break;
      case kFrame:
        Take(sizeof(uint64_t));
        break;
      case kMark:
        marks_.Append(stack_.size());
        break;
      case kPop:
        Pop();
        break;
      case kPopMark:
        stack_.Resize(PopMark());
        break;
      case kDup:
        Push(Top());
        break;
      case kNone:
        Push({});
        break;
      case kNewTrue:
      case kNewFalse:
        PushInteger(opcode == kNewTrue ? 1 : 0);
        break;
      case kInt:
      case kLong:
        PushInteger(NumberOnLine<int64_t>());
        break;
      case kBinInt:
        PushInteger(Read<int32_t>());
        break;
      case kBinInt1:
        PushInteger(Read<uint8_t>());
        break;
      case kBinInt2:
        PushInteger(Read<uint16_t>());
        break;
      case kLong1:
        PushLong(Read<uint8_t>());
        break;
      case kLong4:
        PushLong(Read<uint32_t>());
        break;
      case kFloat:
        PushFraction(NumberOnLine<double>());
        break;
      case kBinFloat:
        PushFraction(std::bit_cast<double>(__builtin_bswap64(Read<uint64_t>())));
        break;
      case kUnicode:
        Push(document_.AddString(Line()));
        break;
      case kShortBinString:
      case kShortBinBytes:
      case kShortBinUnicode:
        PushText(Read<uint8_t>());
        break;
      case kBinString:
      case kBinBytes:
      case kBinUnicode:
        PushText(Read<uint32_t>());
        break;
      case kBinBytes8:
      case kBinUnicode8:
        PushText(Read<uint64_t>());
        break;
      case kEmptyDict:
        Push(document_.AddContainer(Ref::kDict));
        break;
      case kEmptyList:
      case kEmptyTuple:
      case kEmptySet:
        Push(document_.AddContainer(Ref::kList));
        break;
      case kDict:
        Gather(Ref::kDict, PopMark());
        break;
      case kList:
      case kTuple:
      case kFrozenSet:
        Gather(Ref::kList, PopMark());
        break;
      case kTuple1:
      case kTuple2:
      case kTuple3:
        Gather(Ref::kList, Last(opcode - kTuple1 + 1));
        break;
      case kAppend:
        ExtendBelow(Ref::kList, Last(1));
        break;
      case kAppends:
      case kAddItems:
        ExtendBelow(Ref::kList, PopMark());
        break;
      case kSetItem:
        ExtendBelow(Ref::kDict, Last(2));
        break;
      case kSetItems:
        ExtendBelow(Ref::kDict, PopMark());
        break;
      case kGet:
        Recall(NumberOnLine<uint64_t>());
        break;
      case kBinGet:
        Recall(Read<uint8_t>());
        break;
      case kLongBinGet:
        Recall(Read<uint32_t>());
        break;
      case kPut:
        Remember(NumberOnLine<uint64_t>());
        break;
      case kBinPut:
        Remember(Read<uint8_t>());
        break;
      case kLongBinPut:
        Remember(Read<uint32_t>());
        break;
      case kMemoize:
        memo_.Append(Top());
        break;
      case kGlobal:
      case kInst: {
        const std::string_view module = Line();
        Refuse(module, Line());
      }
      case kStackGlobal:
        Refuse(document_.Text(stack_[Last(2)]), document_.Text(Top()));
      default:
        Damaged();
    }
    return true;
  }

  std::string_view bytes_;
  const char* at_;
  const char* end_;
  Document document_;
  Column<Ref> stack_;
  Column<Ref> memo_;
  Column<size_t> marks_;
};

}  // namespace

Document ReadPickle(std::string_view bytes, const std::function<void(std::string_view)>& passed) {
  return Unpickler(bytes).Run(passed);
}

}  // namespace stepscope::dumps
