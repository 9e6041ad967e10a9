#include "hlo/message.h"

namespace stepscope::hlo {
namespace {

template <typename Visit>
void ForEach(std::string_view bytes, uint32_t field, Visit visit) {
  try {
    for (WireReader in(bytes); in.Next();) {
      if (in.field() == field) visit(in);
    }
  } catch (const MalformedWire&) {
    return;
  }
}

}  // namespace

bool Message::Has(uint32_t field) const {
  bool found = false;
  ForEach(bytes, field, [&](const WireReader&) { found = true; });
  return found;
}

int64_t Message::Integer(uint32_t field) const {
  int64_t value = 0;
  ForEach(bytes, field, [&](const WireReader& in) { value = in.Signed(); });
  return value;
}

std::vector<int64_t> Message::Integers(uint32_t field) const {
  std::vector<int64_t> values;
  ForEach(bytes, field, [&](const WireReader& in) {
    in.ForEachInteger([&](int64_t value) { values.push_back(value); });
  });
  return values;
}

std::string_view Message::Text(uint32_t field) const {
  std::string_view text;
  ForEach(bytes, field, [&](const WireReader& in) { text = in.Bytes(); });
  return text;
}

std::vector<Message> Message::All(uint32_t field) const {
  std::vector<Message> all;
  ForEach(bytes, field, [&](const WireReader& in) { all.push_back({in.Bytes()}); });
  return all;
}

std::string_view Message::Lookup(uint32_t field, std::string_view key) const {
  for (const Message entry : All(field)) {
    if (entry.Text(MapEntryField::kKey) == key) return entry.Text(MapEntryField::kValue);
  }
  return {};
}

}  // namespace stepscope::hlo
