#pragma once

#include "command/command.h"

namespace stepscope {

// For a table that stays in the order in which it is filled. Rows that --top would drop are counted
// but never made, which matters where there is one for each step.
class FirstRows {
 public:
  explicit FirstRows(const Request& request) : most_(RowsWanted(request)) {}

  template <typename AnyTable, typename MakeRow>
  void Append(AnyTable& table, MakeRow make_row) const {
    table.rows() < most_ ? table.Append(make_row()) : table.NoteLeftOut(1);
  }

 private:
  size_t most_;
};

}  // namespace stepscope
