#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "base/picos.h"
#include "table/table.h"

namespace stepscope {

inline Value ToValue(std::string_view text) { return text; }
inline Value ToValue(const std::string& text) { return std::string_view(text); }
inline Value ToValue(std::string&&) = delete;  // The value would outlive it.
inline Value ToValue(double number) { return number; }
inline Value ToValue(std::same_as<bool> auto flag) { return flag; }
inline Value ToValue(std::same_as<PicoSum> auto time) { return ToMs(time); }
template <std::integral Integer>
  requires(!std::same_as<Integer, bool> && !std::same_as<Integer, PicoSum>)
Value ToValue(Integer integer) {
  return static_cast<int64_t>(integer);
}
template <typename T>
Value ToValue(const std::optional<T>& value) {
  return value ? ToValue(*value) : Value();
}

constexpr bool kDetail = true;

// A column's description, with how to read it from a row: a member pointer or a function. The
// member may be of a base of Row, or of what Row points to. A PicoSum is shown in milliseconds.
template <typename Row>
struct Field {
  template <typename Getter>
  Field(std::string_view name, Unit unit, Getter getter, std::string_view meaning,
        bool detail = false)
      : spec{name, unit, meaning, detail},
        get([getter](const Row& row) { return ToValue(std::invoke(getter, row)); }) {}

  ColumnSpec spec;
  std::function<Value(const Row&)> get;
};

// Declares a table's columns, and fills tables from rows of type Row.
template <typename Row>
class Schema {
 public:
  using RowType = Row;
  using Fields = std::vector<Field<Row>>;

  Schema(std::string_view name, std::string_view meaning, Fields fields, const Fields& more = {})
      : spec_{name, meaning, {}}, fields_(std::move(fields)) {
    fields_.insert(fields_.end(), more.begin(), more.end());
    for (const Field<Row>& field : fields_) spec_.columns.push_back(field.spec);
  }

  Schema Indivisible() && {
    spec_.indivisible = true;
    return std::move(*this);
  }

  Schema Document() && {
    spec_.is_document = true;
    return std::move(*this).Indivisible();
  }

  const TableSpec* spec() const { return &spec_; }

  void Append(Table& table, const Row& row) const {
    table.AddRow([&](size_t column) { return fields_[column].get(row); });
  }

  Table Fill(const std::vector<Row>& rows) const {
    Table table(spec_);
    for (const Row& row : rows) Append(table, row);
    return table;
  }

 private:
  TableSpec spec_;
  Fields fields_;
};

// A table that starts empty and takes the rows of one schema. It copies their text.
template <const auto& kSchema>
struct TableOf : Table {
  TableOf() : Table(*kSchema.spec()) {}
  void Append(const typename std::remove_cvref_t<decltype(kSchema)>::RowType& row) {
    kSchema.Append(*this, row);
  }
};

}  // namespace stepscope
