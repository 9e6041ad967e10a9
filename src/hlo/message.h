#pragma once

#include <vector>

#include "base/wire.h"

namespace stepscope::hlo {

// A protobuf message whose rarely needed fields are looked up by number. A field that is absent or
// malformed is zero or empty.
struct Message {
  std::string_view bytes;

  bool Has(uint32_t field) const;
  int64_t Integer(uint32_t field) const;
  std::vector<int64_t> Integers(uint32_t field) const;
  std::string_view Text(uint32_t field) const;
  Message Child(uint32_t field) const { return {Text(field)}; }
  std::vector<Message> All(uint32_t field) const;
  // Looks a key up in a field that maps text to text.
  std::string_view Lookup(uint32_t field, std::string_view key) const;
};

}  // namespace stepscope::hlo
