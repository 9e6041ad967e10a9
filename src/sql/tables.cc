#include "sql/tables.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace stepscope::sql {
namespace {

// Rows that are worked out whole when first read. Equal values are looked up, for joins.
class RowsTable final : public VirtualTable {
 public:
  using Read = std::function<const Table&(std::string_view options)>;
  RowsTable(const TableSpec& spec, Read read) : spec_(spec), read_(std::move(read)) {}

  const TableSpec& spec() const override { return spec_; }
  bool takes_argument() const override { return true; }
  double Narrows(int column, int op) const override {
    const bool is_text = column >= 0 && column < std::ssize(spec_.columns) &&
                         spec_.columns[column].unit == Unit::kText;
    return is_text && op == SQLITE_INDEX_CONSTRAINT_EQ ? 0.1 : 1;
  }
  double rows() const override { return 1e3; }
  std::unique_ptr<Cursor> Open() override { return std::make_unique<Rows>(*this); }

 private:
  using Index = HashMap<std::string_view, std::vector<size_t>>;

  const std::vector<size_t>& RowsWith(const Table& table, int column, std::string_view text) {
    const auto [entry, added] = indexes_.try_emplace({&table, column});
    for (size_t row = 0; added && row < table.rows(); ++row) {
      const Value value = table.At(row, column);
      if (value.index() != 0) entry->second[std::get<std::string_view>(value)].push_back(row);
    }
    const std::vector<size_t>* found = Find(entry->second, text);
    return found == nullptr ? none_ : *found;
  }

  class Rows final : public Cursor {
   public:
    explicit Rows(RowsTable& owner) : owner_(owner) {}

    void Start(std::span<const Condition> conditions) override {
      const auto is_argument = [&](const Condition& c) {
        return c.column == std::ssize(owner_.spec_.columns);
      };
      const auto argument = std::find_if(conditions.begin(), conditions.end(), is_argument);
      table_ = &owner_.read_(argument == conditions.end() ? "" : TextOf(argument->value));
      chosen_ = nullptr;
      next_ = 0;
      for (const Condition& condition : conditions) {
        if (!is_argument(condition) && sqlite3_value_type(condition.value) == SQLITE_TEXT)
          chosen_ = &owner_.RowsWith(*table_, condition.column, TextOf(condition.value));
      }
    }
    bool Next() override {
      return next_++ < (chosen_ == nullptr ? table_->rows() : chosen_->size());
    }
    Value Get(int column) override { return table_->At(RowId(), column); }
    int64_t RowId() const override {
      return static_cast<int64_t>(chosen_ == nullptr ? next_ - 1 : (*chosen_)[next_ - 1]);
    }

   private:
    RowsTable& owner_;
    const Table* table_ = nullptr;
    const std::vector<size_t>* chosen_ = nullptr;
    size_t next_ = 0;
  };

  const TableSpec& spec_;
  Read read_;
  std::map<std::pair<const Table*, int>, Index> indexes_;
  std::vector<size_t> none_;
};

const TableSpec kListing{"tables",
                         "Every column of every table.",
                         {{"name", Unit::kText, "The table."},
                          {"column_name", Unit::kText, "The column."},
                          {"unit", Unit::kText, "Its unit."},
                          {"meaning", Unit::kText, "What it holds."}}};

std::string Identifier(std::string_view name) {
  std::string identifier(name);
  std::replace(identifier.begin(), identifier.end(), '-', '_');
  return identifier;
}

}  // namespace

// A main table goes by its analysis's name, and every table by both names. One also goes by its own
// name alone, if no earlier table took it.
Catalog::Catalog(const Source& source) : source_(source) {
  tables_["events"] = MakeEventsTable(source, caveats_);
  std::vector<std::pair<std::string, std::shared_ptr<VirtualTable>>> short_names;
  for (const Analysis& analysis : Analyses()) {
    if (analysis.compares || analysis.start == nullptr || analysis.name == "events") continue;
    for (const TableSpec* spec : analysis.tables) {
      const auto table = std::make_shared<RowsTable>(
          *spec, [this, &analysis, spec](std::string_view options) -> const Table& {
            return Read(analysis, spec->name, options);
          });
      if (spec == analysis.tables[0]) tables_[Identifier(analysis.name)] = table;
      if (spec->name != analysis.name)
        tables_[fmt::format("{}_{}", Identifier(analysis.name), spec->name)] = table;
      short_names.emplace_back(spec->name, table);
    }
  }
  tables_.insert(short_names.begin(), short_names.end());
  AddListing();
}

void Catalog::AddListing() {
  const auto listing = std::make_shared<Table>(kListing);
  tables_["tables"] = std::make_shared<RowsTable>(
      kListing, [listing](std::string_view) -> const Table& { return *listing; });
  for (const auto& [name, table] : tables_) {
    for (const ColumnSpec& column : table->spec().columns) {
      const std::array<std::string_view, 4> row{name, column.name, UnitName(column.unit),
                                                column.meaning};
      listing->AddRow([&](size_t i) { return row[i]; });
    }
  }
}

const Table& Catalog::Read(const Analysis& analysis, std::string_view table,
                           std::string_view options) {
  const std::pair key(analysis.name, std::string(options));
  auto known = results_.find(key);
  if (known == results_.end()) {
    Request request;
    for (const std::string_view option : Split(options, '&')) {
      const std::string_view name = Before(option, "=");
      request.options[std::string(name)] = option.substr(std::min(option.size(), name.size() + 1));
    }
    known = results_.emplace(key, source_.run(analysis, std::move(request))).first;
    caveats_.AddNew(known->second.caveats);
  }
  return *known->second.Find(table);
}

}  // namespace stepscope::sql
