#include "store/source_lines.h"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "analysis/common/rows.h"
#include "analysis/common/selection.h"
#include "base/error.h"
#include "import/nsight/archive.h"
#include "store/discovery/capture.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

const auto kSource = TextOption(
    "source", "DIR",
    "The folder that has the job's code. Without it, only a `record` or nsys-jax archive has any.");
const auto kOp = TextOption("op", "NAME", "Only the ops of this name.");
const auto kProgram = TextOption("program", "NAME", "Only the ops of this program.");
const auto kLine = TextOption("line", "FILE:LINE", "Only the ops whose `source` is this.");
const auto kAround =
    IntegerOption("around", "Show N lines before and after. The default is 5.", 0, 1000);

struct Place {
  std::string file;
  int64_t line = 0;
  auto operator<=>(const Place&) const = default;
};

struct LineRow : Place {
  std::string text;
  std::optional<double> time;
  bool chosen = false;
};

const Schema<LineRow> kLines{
    "lines",
    "The lines around the places that made the chosen ops, the place with the most time first.",
    {{"file", Unit::kText, &Place::file, "The file, as the profile names it."},
     {"line", Unit::kInteger, &Place::line, "The line's number."},
     {"self_ms", Unit::kMs, &LineRow::time,
      "The time of all the ops that the line made, summed over devices."},
     {"chosen", Unit::kFlag, &LineRow::chosen,
      "Whether this is the place that the others are around."},
     {"text", Unit::kText, &LineRow::text, "The line."}}};
const auto kListing = DocumentSchema("listing", "The same, for reading.");

// XLA writes "model.py:88", and PyTorch "model.py(88)".
std::optional<Place> ParsePlace(std::string_view source) {
  ConsumeSuffix(source, ")");
  const size_t mark = source.find_last_of(":(");
  const auto line =
      mark == std::string_view::npos ? std::nullopt : ParseNumber<int32_t>(source.substr(mark + 1));
  return line > 0 ? std::optional(Place{std::string(source.substr(0, mark)), *line}) : std::nullopt;
}

// As Python counts them, with empty ones and with any kind of line end.
std::vector<std::string_view> LinesOf(std::string_view text) {
  std::vector<std::string_view> lines;
  ConsumePrefix(text, "\xef\xbb\xbf");
  while (!text.empty()) {
    text.remove_prefix(lines.emplace_back(text.substr(0, text.find_first_of("\r\n"))).size());
    ConsumePrefix(text, "\r");
    ConsumePrefix(text, "\n");
  }
  return lines;
}

// A profile can name any file, so nothing is read but from an archive or below the given folder.
class SourceFiles {
 public:
  SourceFiles(const Request& request, const Context& context)
      : folder_(request.options.Text(kSource)) {
    std::error_code error;
    if (!folder_.empty() && !context.MayRead(folder_))
      throw Error(folder_ + ": is outside the served paths; start the server with --source");
    if (!folder_.empty() && !fs::is_directory(folder_, error))
      throw Error(folder_ + ": no such folder; check --source");
    if (std::ranges::none_of(request.paths, [&](auto& path) { return fs::exists(path, error); }))
      return;
    for (const HostFile& file : FindCapture(request.paths).files) {
      if (!fs::is_regular_file(file.Location(), error) || !context.MayRead(file.path)) continue;
      const auto input = Input::Open(file.Location());
      if (!ZipReader::Recognizes(input->bytes())) continue;
      members_ = archive_.emplace(input).MembersOf(file.part);
      break;
    }
  }

  // The archive's copy is preferred, because it is the code that ran.
  std::shared_ptr<const Input> Open(const std::string& file) const {
    const fs::path path = fs::path(file).lexically_normal().relative_path();
    if (const auto member = members_.find("sources/" + path.string()); member != members_.end())
      return archive_->Content(member->second);
    std::error_code error;
    const std::string root = (fs::canonical(folder_, error) / "").string();
    // The code was elsewhere when it ran, so the longest end of its path that exists is taken.
    for (auto first = path.begin(); !folder_.empty() && first != path.end(); ++first) {
      fs::path tail;
      for (auto part = first; part != path.end(); ++part) tail /= *part;
      const fs::path real = fs::canonical(root / tail, error);
      if (real.native().starts_with(root) && fs::is_regular_file(real, error))
        return Input::Open(real);
    }
    return nullptr;
  }

 private:
  std::string folder_;
  std::optional<nsight::Archive> archive_;
  std::map<std::string, std::string> members_;
};

Result ShowSource(const Request& request, Context& context) {
  const Options& options = request.options;
  const SourceFiles files(request, context);
  const Command& ops_command = *FindCommand(context.commands(), "ops");
  Request of_ops{request.paths, options};
  for (const OptionSpec* own : std::initializer_list<const OptionSpec*>{
           &kSource, &kOp, &kProgram, &kLine, &kAround, &kTopOption})
    of_ops.options.Remove(*own);
  const Result ops = context.Run(ops_command, of_ops);
  const Table& table = ops.tables[0];
  std::map<Place, double> times;
  std::map<Place, double> chosen;
  for (size_t row = 0; row < table.rows(); ++row) {
    const auto agrees = [&](const Option<std::string>& option, std::string_view column) {
      return !options.Has(option) ||
             options.Text(option) == table.Get<std::string_view>(row, column);
    };
    const std::optional<Place> place = ParsePlace(table.Get<std::string_view>(row, "source"));
    if (!place) continue;
    times[*place] += table.Get<double>(row, "self_ms");
    if (agrees(kOp, "op") && agrees(kProgram, "program") && agrees(kLine, "source"))
      chosen[*place] += table.Get<double>(row, "self_ms");
  }
  std::vector<std::pair<Place, double>> places(chosen.begin(), chosen.end());
  SortLargestFirst(places, &std::pair<Place, double>::second);
  places.resize(std::min<size_t>(places.size(), options.Get(kTopOption).value_or(3)));

  Result result{.caveats = ops.caveats};
  result.caveats.Add("no-source",
                     "None of the chosen ops has a source line. JAX records them in the HLO, and "
                     "PyTorch with with_stack=True.",
                     places.empty() ? 1 : 0);
  const int64_t around = options.Get(kAround).value_or(5);
  std::vector<LineRow> rows;
  std::vector<std::string> listing;
  for (const auto& [place, time] : places) {
    const std::shared_ptr<const Input> input = files.Open(place.file);
    const std::vector<std::string_view> lines = LinesOf(input ? input->bytes() : "");
    if (!input || place.line > std::ssize(lines)) {
      result.caveats.Add(
          "source-missing",
          input ? fmt::format("{} has no line {}, so it is not the version that ran.", place.file,
                              place.line)
                : fmt::format("{} was not found. Give the folder that has it with --source.",
                              place.file));
      continue;
    }
    if (!listing.empty()) listing.emplace_back(" ");
    listing.push_back(fmt::format("{}:{}, {}", place.file, place.line, FormatMs(time)));
    const int64_t last = std::min(place.line + around, std::ssize(lines));
    for (Place at{place.file, std::max<int64_t>(1, place.line - around)}; at.line <= last;
         ++at.line) {
      const auto own = times.contains(at) ? std::optional(times[at]) : std::nullopt;
      rows.push_back({at, ValidUtf8(lines[at.line - 1]), own, at == place});
      std::string shown;
      for (const char c : rows.back().text) shown += c == '\t' ? "    " : std::string(1, c);
      listing.push_back(fmt::format("{} {:>5} {:>9} | {}", at == place ? '>' : ' ', at.line,
                                    own ? FormatMs(*own) : "", shown));
    }
  }
  result.tables = {kLines.Fill(rows), kListing.Fill(listing)};
  return result;
}

// If the files are missing, the page says how to give them.
bool HasLinesOrLacksFiles(const Result& result) {
  return HasRows(result) ||
         std::ranges::count(result.caveats.list(), "source-missing", &Caveat::code) > 0;
}

}  // namespace

Command DeclareSource() {
  OptionSpec top = kTopOption;
  top.meaning = "Show the N places with the most time. The default is 3.";
  return {.name = "source",
          .summary = "The source lines around an op, or around those with the most time.",
          .options = {kSource, kOp, kProgram, kLine, kAround, kStepsOption, kKindOption,
                      kPhaseOption, top},
          .tables = {kLines.spec(), kListing.spec()},
          .work = ShowSource,
          .screen = {},
          .contents = {HasLinesOrLacksFiles},
          .is_raw = true};
}

}  // namespace stepscope
