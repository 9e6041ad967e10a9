#include "sql/tables.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/selection.h"
#include "base/error.h"
#include "base/text.h"

namespace stepscope::sql {
namespace {

// A command's table, computed in full when it is first read. Text columns get an index for joins.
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
      const auto argument = std::ranges::find_if(conditions, is_argument);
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

const auto kRun = ListOption("run", "Only the runs of these names.");

// A query sees the tables of all runs under its path as one, so each row must name its run.
TableSpec WithRunColumn(TableSpec spec) {
  if (std::ranges::count(spec.columns, "run", &ColumnSpec::name) == 0)
    spec.columns.push_back({"run", Unit::kText, "The run's name."});
  return spec;
}

std::string Identifier(std::string_view name) {
  std::string identifier(name);
  std::ranges::replace_if(
      identifier, [](char c) { return c == '-' || c == ' '; }, '_');
  return identifier;
}

}  // namespace

// A command's main table is named COMMAND, and each of its tables COMMAND_TABLE. A table also gets
// the short name TABLE, if no earlier one has taken it.
Catalog::Catalog(const Request& request, Context& context) : request_(request), context_(context) {
  tables_["events"] = MakeEventsTable(request, context, caveats_);
  std::vector<std::pair<std::string, std::shared_ptr<VirtualTable>>> short_names;
  for (const Command& command : context.commands()) {
    const bool of_one_run = command.input == InputKind::kRun;
    const bool takes_this_path = of_one_run || command.input == InputKind::kCapture ||
                                 command.input == InputKind::kRunFolders;
    if (!command.is_query() || !takes_this_path) continue;
    for (const TableSpec* spec : command.tables) {
      const auto table = std::make_shared<RowsTable>(
          of_one_run ? with_run_.emplace(spec, WithRunColumn(*spec)).first->second : *spec,
          [this, &command, spec](std::string_view arguments) -> const Table& {
            return Read(command, spec->name, arguments);
          });
      if (spec == command.tables[0]) tables_.emplace(Identifier(command.name), table);
      if (spec->name != AfterLast(command.name, " "))
        tables_.emplace(fmt::format("{}_{}", Identifier(command.name), spec->name), table);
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

const Table& Catalog::Read(const Command& command, std::string_view table,
                           std::string_view arguments) {
  const std::pair key(command.name, std::string(arguments));
  auto known = results_.find(key);
  if (known == results_.end()) {
    Options options;
    for (const std::string_view pair : Split(arguments, '&')) {
      const std::string name(Before(pair, "="));
      options.AddParameter(name, pair.substr(std::min(pair.size(), name.size() + 1)),
                           command.options);
    }
    // The query's own selection of steps holds for every table that can select them.
    for (const std::string_view name : {kStepsOption.name, kKindOption.name, kPhaseOption.name}) {
      const auto given = request_.options.texts().find(name);
      if (given != request_.options.texts().end() &&
          std::ranges::count(command.options, name, &OptionSpec::name) > 0)
        options.AddDefaults({*given});
    }
    Result result = command.input == InputKind::kRun
                        ? ReadEachRun(command, std::move(options))
                        : context_.Run(command, {request_.paths, std::move(options)});
    caveats_.AddNew(result.caveats);
    known = results_.emplace(key, std::move(result)).first;
  }
  return *known->second.Find(table);
}

Result Catalog::ReadEachRun(const Command& command, Options options) {
  const std::vector<std::string> wanted = options.All(kRun);
  options.Remove(kRun);
  options.Check(command.name, command.options);
  Result all;
  for (const TableSpec* spec : command.tables) all.tables.emplace_back(with_run_.at(spec));
  const Table& runs = Read(*FindCommand(context_.commands(), "runs list"), "runs", "");
  for (size_t i = 0; i < runs.rows(); ++i) {
    const auto name = runs.Get<std::string_view>(i, "run");
    const std::string path(runs.Get<std::string_view>(i, "path"));
    if (!wanted.empty() && std::ranges::count(wanted, name) == 0) continue;
    Result one;
    try {
      one = context_.Run(command, {{path}, options});
    } catch (const Error& error) {
      if (runs.rows() == 1) throw;
      all.caveats.Add("run-unreadable", std::string(error.what()) + ". That run is left out.");
    }
    all.caveats.Add(one.caveats);
    for (size_t table = 0; table < one.tables.size(); ++table) {
      one.RowsOf(one.tables[table])([&](const Table& piece) {
        for (size_t row = 0; row < piece.rows(); ++row) {
          all.tables[table].AddRow([&](size_t column) {
            return column < piece.spec().columns.size() ? piece.At(row, column) : Value(name);
          });
        }
      });
    }
  }
  return all;
}

}  // namespace stepscope::sql
