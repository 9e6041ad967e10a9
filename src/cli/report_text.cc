#include "cli/report_text.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "base/text.h"
#include "table/schema.h"

namespace stepscope {
namespace {

// One row of a table, read by the names of its columns.
struct Cells {
  const Table& table;
  size_t row = 0;

  bool Known(std::string_view column) const { return table.At(row, column).index() != 0; }
  template <typename T>
  T Get(std::string_view column) const {
    return table.Get<T>(row, column);
  }
  std::string Text(std::string_view column) const {
    return Printable(Get<std::string_view>(column));
  }
  std::string Ms(std::string_view column) const { return FormatMs(Get<double>(column)); }
};

std::vector<Cells> RowsOf(const Table& table) {
  std::vector<Cells> rows;
  while (rows.size() < table.rows()) rows.push_back({table, rows.size()});
  return rows;
}

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Heading(const Cells& summary, const Table& kinds) {
  int64_t steps = kinds.rows() > 1 ? 0 : summary.Get<int64_t>("steps");
  for (size_t i = 0; kinds.rows() > 1 && i < kinds.rows(); ++i)
    steps += kinds.Get<int64_t>(i, "steps");
  std::string devices = summary.Text("device_model");
  if (devices.empty()) {
    devices = summary.Text("device_kind");
    for (char& c : devices) c = static_cast<char>(c - 'a' + 'A');
  }
  const auto count = summary.Get<int64_t>("devices");
  return fmt::format("{}: {}, {}, {}{} in {}\n", summary.Text("capture"),
                     Counted(summary.Get<int64_t>("hosts"), "host"),
                     count == 0 ? "no device work" : fmt::format("{} x {}", count, devices),
                     Counted(steps, "step"),
                     summary.Get<bool>("steps_inferred") ? " (inferred)" : "",
                     summary.Ms("span_ms"));
}

constexpr double kSmallestShare = 0.0005;
constexpr double kSmallestDetail = 0.005;

std::string Bar(std::string_view name, double ms, double total) {
  constexpr int kBarWidth = 20;
  std::string bar;
  for (int i = 0; i < kBarWidth; ++i) bar += i < std::lround(ms / total * kBarWidth) ? "█" : "░";
  return fmt::format("  {:<18} {} {:>8} {:>4.0f}%", name, bar, FormatMs(ms), ms / total * 100);
}

// Compute is followed by its kinds of work, and other time is replaced by its causes.
std::string Bars(const Result& report, std::string_view column, double hidden_ms = 0) {
  const std::vector<Cells> parts = RowsOf(*report.Find("breakdown"));
  double total = 0;
  for (const Cells& part : parts) total += part.Get<double>(column);
  if (total <= 0) return "";
  std::string out;
  for (const Cells& part : parts) {
    const std::string name = part.Text("part");
    const bool hides = name == "communication" && hidden_ms / total >= kSmallestShare;
    if (part.Get<double>(column) / total < kSmallestShare && !hides) continue;
    std::vector<Cells> details;
    for (const Cells& row : RowsOf(*report.Find("details"))) {
      if (row.Text("part") == name && row.Get<double>(column) / total >= kSmallestDetail)
        details.push_back(row);
    }
    const bool only_other = details.size() == 1 && details[0].Text("detail") == "other";
    if (name != "other" || details.empty()) {
      out += Bar(name, part.Get<double>(column), total);
      if (hides) out += fmt::format("   (another {} is hidden under compute)", FormatMs(hidden_ms));
      out += '\n';
    }
    for (const Cells& row : only_other ? std::vector<Cells>() : details) {
      const std::string detail = row.Text("detail");
      const std::string_view prefix =
          name == "compute" ? "  " : (detail == "unexplained" ? "" : "idle: ");
      out += Bar(std::string(prefix) + detail, row.Get<double>(column), total) + '\n';
    }
  }
  return out;
}

std::string KindsSection(const Table& kinds, size_t width) {
  std::string out;
  for (const Cells& kind : RowsOf(kinds)) {
    const auto value = [&](std::string_view column) { return kind.Get<double>(column); };
    std::string line =
        fmt::format("{:<8} {:3.0f}% of the time, {} of {}", kind.Text("kind"), 100 * value("share"),
                    Counted(kind.Get<int64_t>("steps"), "step"), kind.Ms("step_ms"));
    if (kind.Known("tokens_per_s"))
      line += fmt::format("; tokens: {:.0f} a step, {:.0f} a second", value("tokens"),
                          value("tokens_per_s"));
    if (kind.Known("roof_ms"))
      line += fmt::format("; {:.0f}% of the {} roof", 100 * value("roof_fraction"),
                          kind.Text("roof_bound"));
    out += "  " + Wrap(line, width, 2) + '\n';
  }
  return out.empty() ? "" : "\nKinds of step\n" + out;
}

std::string CostLine(const Cells& summary) {
  if (!summary.Known("step_flops")) return "";
  const auto percent = [&](std::string_view column) {
    return FormatValue(summary.Get<double>(column), Unit::kFraction);
  };
  std::string out =
      "  " + FormatValue(summary.Get<double>("step_flops"), Unit::kFlops) + " on each device";
  if (summary.Known("flop_utilization"))
    out += ": " + percent("flop_utilization") + " of peak FLOP/s";
  if (summary.Known("bandwidth_utilization"))
    out += ", " + percent("bandwidth_utilization") + " of memory bandwidth";
  if (summary.Get<double>("unknown_cost_fraction") >= 0.01)
    out += ", not counting " + percent("unknown_cost_fraction") + " of op time";
  return out + '\n';
}

std::string StepSection(const Cells& summary, const Result& report) {
  constexpr double kNotableGap = 0.02;
  if (!summary.Known("step_ms")) {
    const std::string bars = Bars(report, "capture_ms");
    return bars.empty() ? "" : "\nDevice time in the whole capture\n" + bars;
  }
  const auto used = summary.Get<int64_t>("steps_used");
  const bool slowed = summary.Get<double>("profiler_overhead_ms") > 0;
  std::string out;
  if (slowed) {
    out = fmt::format(
        "\nStep {} without the profiler, gap included. Profiling adds {}, which the findings leave "
        "out.\n",
        summary.Ms("unprofiled_step_ms"), summary.Ms("profiler_overhead_ms"));
  }
  out += fmt::format("\n{} {} ({}", slowed ? "Profiled step" : "Step", summary.Ms("step_ms"),
                     summary.Text("step_kind"));
  if (used > 1) {
    out += fmt::format("; median of {}, from {} to {}; the mean, {}, is split below", used,
                       summary.Ms("step_min_ms"), summary.Ms("step_max_ms"),
                       summary.Ms("step_mean_ms"));
  }
  out += ")\n" + Bars(report, "step_ms", summary.Get<double>("hidden_communication_ms")) +
         CostLine(summary);
  if (summary.Get<double>("gap_ms") > summary.Get<double>("step_ms") * kNotableGap) {
    out += fmt::format("\nThen {} on average until the next step\n", summary.Ms("gap_ms"));
    out += Bars(report, "gap_ms");
  }
  return out;
}

// Quotes a value if a shell would otherwise act on it.
std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return IsLower(c) || IsUpper(c) || IsDigit(c) || Contains("-_:=./", {&c, 1});
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

struct ShownLever {
  std::string kind;
  std::string change;
  double predicted;
  double gain;
  std::string meaning;
};

struct TopOp {
  std::string op;
  std::optional<double> per_step;
  std::optional<double> total;
  std::string category;
  std::string scope;
  std::string source;
};

std::string TopOpsSection(const Table& ops, const TextStyle& style) {
  static const Schema<TopOp> kShown{"",
                                    "",
                                    {{"Top ops", Unit::kText, &TopOp::op, ""},
                                     {"per step", Unit::kMs, &TopOp::per_step, ""},
                                     {"total", Unit::kMs, &TopOp::total, ""},
                                     {"category", Unit::kText, &TopOp::category, ""},
                                     {"scope", Unit::kText, &TopOp::scope, ""},
                                     {"source", Unit::kText, &TopOp::source, ""}}};
  std::vector<TopOp> rows;
  for (const Cells& op : RowsOf(ops)) {
    TopOp& shown =
        rows.emplace_back(TopOp{.op = "  " + op.Text("short_name"),
                                .category = op.Text("category"),
                                .scope = op.Text("scope"),
                                .source = std::string(AfterLast(op.Text("source"), "/"))});
    if (Cells{ops}.Get<double>("per_step_ms") > 0) {
      shown.per_step = op.Get<double>("per_step_ms");
    } else {
      shown.total = op.Get<double>("self_ms");
    }
  }
  return rows.empty() ? "" : '\n' + ToText(kShown.Fill(rows), style);
}

std::string GoodputSection(const Result& report) {
  const std::vector<Cells> classes = RowsOf(*report.Find("goodput"));
  double wall = 0;
  for (const Cells& row : classes) wall += 1e3 * row.Get<double>("seconds");
  if (classes.empty() || classes[0].Get<double>("seconds") <= 0) return "";
  std::string out = fmt::format("Goodput {:.0f}% of the run's {}\n",
                                100 * classes[0].Get<double>("share"), FormatMs(wall));
  for (const Cells& row : classes) {
    if (row.Get<double>("share") >= kSmallestDetail)
      out += Bar(row.Text("class"), 1e3 * row.Get<double>("seconds"), wall) + '\n';
  }
  if (const Table& slow = *report.Find("slow_processes"); slow.rows() > 0) {
    const Cells first{slow};
    out += fmt::format("  Process {} on {} is persistently slower than the others, by {} a step.\n",
                       first.Get<int64_t>("process"), first.Text("host"), first.Ms("extra_ms"));
  }
  return out + '\n';
}

std::string HoldersSection(const Cells& summary, const Table& holders) {
  constexpr size_t kMostShown = 8;
  if (holders.rows() == 0) return "";
  const auto bytes = [](double amount) { return FormatValue(amount, Unit::kBytes); };
  std::string out =
      fmt::format("\nPeak memory {} on {} of {}\n", bytes(summary.Get<double>("peak_bytes")),
                  Cells{holders}.Text("allocator"), Cells{holders}.Text("host"));
  for (const Cells& row : RowsOf(holders)) {
    if (row.row == kMostShown) break;
    out += fmt::format("  {:>9} {:>4.0f}%  {:<16} {}{}\n", bytes(row.Get<double>("bytes")),
                       100 * row.Get<double>("share"),
                       row.Text("kind") == "unknown" ? "" : row.Text("kind"),
                       AfterLast(row.Text("source"), "/"),
                       row.Known("function") ? " (" + row.Text("function") + ')' : "");
  }
  return out;
}

}  // namespace

std::string FindingsText(const Result& result, size_t width) {
  const Table& checks = *result.Find("checks");
  std::string out;
  for (const Cells& finding : RowsOf(*result.Find("findings"))) {
    out += fmt::format(
        "{}. {}\n", finding.row + 1,
        Wrap(fmt::format("{} ({}): {} {}", finding.Text("code"), finding.Text("severity"),
                         finding.Text("evidence"), finding.Text("advice")),
             width, 3));
    if (!finding.Known("predicted_ms")) continue;
    out += fmt::format("   Predicted gain: {} ({:.0f}%), which leaves {}.\n", finding.Ms("cost_ms"),
                       100 * finding.Get<double>("share"), finding.Ms("predicted_ms"));
  }
  std::map<std::string, std::string> codes_by_reason;
  size_t unchecked = 0;
  for (const Cells& check : RowsOf(checks)) {
    if (check.Text("outcome") == "unsure")
      out += Wrap(fmt::format("Not sure: {} ({}).", check.Text("code"), check.Text("reason")),
                  width, 2) +
             '\n';
    if (check.Text("outcome") != "unchecked") continue;
    std::string& codes = codes_by_reason[check.Text("reason")];
    codes += (codes.empty() ? "" : ", ") + check.Text("code");
    ++unchecked;
  }
  // Only a profile has the check for recompilation, and the others that concern time.
  std::string clear;
  bool is_dump = true;
  for (const Cells& check : RowsOf(checks)) {
    is_dump = is_dump && check.Text("code") != "recompile";
    if (check.Text("outcome") == "clear") clear += (clear.empty() ? "" : ", ") + check.Text("code");
  }
  if (is_dump && !clear.empty()) out += fmt::format("Checked, and not found: {}.\n", clear);
  const bool judged = is_dump || unchecked + 1 < checks.rows();
  const std::string verdict = Cells{*result.Find("summary")}.Text("verdict");
  if (verdict == "healthy")
    out = "Healthy: nothing that was checked would gain a tenth of the step.\n" + out;
  if (verdict == "unknown" && judged && !is_dump)
    out = "No verdict: the findings and notes below say what could not be judged.\n" + out;
  std::string gaps;
  for (const auto& [reason, codes] : codes_by_reason) {
    if (!judged && !Contains(codes, ",")) continue;
    gaps += fmt::format("{}{} ({})", gaps.empty() ? "Not checked: " : "; ",
                        judged ? codes : "why steps are slow", reason);
  }
  return gaps.empty() ? out : out + Wrap(gaps + '.', width, 2) + '\n';
}

std::string PredictionText(const Result& result, const TextStyle& style) {
  const bool changed = result.Find("changes")->rows() > 0;
  std::string out;
  for (const Cells& row : RowsOf(*result.Find("prediction"))) {
    out += row.Known("kind") ? fmt::format("{}: a step and its gap take {}", row.Text("kind"),
                                           row.Ms("measured_ms"))
                             : "The capture's device work spans " + row.Ms("measured_ms");
    if (row.Known("replayed_ms"))
      out += fmt::format(", and {} in an unchanged replay", row.Ms("replayed_ms"));
    out += ".\n";
    if (!row.Known("predicted_ms")) {
      out += "  No prediction: the note below says why.\n";
    } else if (changed) {
      const auto gain = row.Get<double>("gain_ms");
      out += fmt::format("  Predicted: {}, which is {} ({:.1f}%) {}.\n", row.Ms("predicted_ms"),
                         FormatMs(std::abs(gain)),
                         100 * std::abs(gain) / row.Get<double>("replayed_ms"),
                         gain < 0 ? "longer" : "shorter");
    }
  }
  static const Schema<ShownLever> kShown{"",
                                         "",
                                         {{"Best levers", Unit::kText, &ShownLever::change, ""},
                                          {"kind", Unit::kText, &ShownLever::kind, ""},
                                          {"predicted", Unit::kMs, &ShownLever::predicted, ""},
                                          {"gain", Unit::kMs, &ShownLever::gain, ""},
                                          {"if", Unit::kText, &ShownLever::meaning, ""}}};
  std::vector<ShownLever> levers;
  for (const Cells& row : RowsOf(*result.Find("levers"))) {
    levers.push_back({result.Find("prediction")->rows() > 1 ? row.Text("kind") : "",
                      fmt::format("  --{} {}", row.Text("option"), ShellWord(row.Text("value"))),
                      row.Get<double>("predicted_ms"), row.Get<double>("gain_ms"),
                      row.Text("meaning")});
  }
  return levers.empty() ? out : out + '\n' + ToText(kShown.Fill(levers), style);
}

std::string ReportText(const Result& report, const TextStyle& style) {
  const Cells summary{*report.Find("summary")};
  const Table& kinds = *report.Find("kinds");
  const std::string holders = HoldersSection(summary, *report.Find("holders"));
  if (summary.Get<int64_t>("hosts") == 0) {
    const auto dumps = summary.Get<int64_t>("dumps");
    return fmt::format("{}{}: {}\n{}\n{}", GoodputSection(report), summary.Text("capture"),
                       dumps > 0 ? Counted(dumps, "dump")
                                 : "no capture yet; `stepscope capture` asks a live run for one",
                       holders, FindingsText(report, std::min<size_t>(style.width, 110)));
  }
  return GoodputSection(report) + Heading(summary, kinds) + KindsSection(kinds, style.width) +
         StepSection(summary, report) + '\n' +
         FindingsText(report, std::min<size_t>(style.width, 110)) +
         TopOpsSection(*report.Find("top_ops"), style) + holders;
}

}  // namespace stepscope
