#include "analysis/diagnosis/details.h"

#include <algorithm>

namespace stepscope::diagnosis {
namespace {

struct DetailRow : PartRow {
  std::string_view detail;
};

const Schema<DetailRow> kDetails =
    Schema<DetailRow>(
        "details",
        "Divides the parts `compute` and `other` of the breakdown. A column's details add up to "
        "their part, or are null if they are not known.",
        {{"part", Unit::kText, &PartRow::part, "compute or other."},
         {"detail", Unit::kText, &DetailRow::detail,
          "For compute: products, attention, elementwise, optimizer or other. For other, what the "
          "devices wait for: host work, launches, value reads, copy staging, or unexplained."},
         {"step_ms", Unit::kMs, &PartRow::step, "Its time in the mean step."},
         {"gap_ms", Unit::kMs, &PartRow::gap, "Its time in the mean gap between steps."},
         {"capture_ms", Unit::kMs, &PartRow::capture,
          "For a capture without steps, its time from a device's first work to its last."}})
        .Indivisible();

constexpr auto kIdleCauses =
    std::to_array<std::pair<Part, std::string_view>>({{kHostGap, "host work"},
                                                      {kLaunch, "launches"},
                                                      {kSync, "value reads"},
                                                      {kCopy, "copy staging"},
                                                      {kUnexplained, "unexplained"}});

std::optional<double> ShareOf(std::optional<double> whole, double part, double total) {
  if (whole == 0.0) return 0.0;
  return whole && total > 0 ? std::optional(*whole * std::max(0.0, part) / total) : std::nullopt;
}

}  // namespace

const TableSpec* DetailsSpec() { return kDetails.spec(); }

Table DetailsOf(const std::vector<PartRow>& parts, const Evidence& evidence,
                std::string_view kind) {
  const PartRow& compute = *std::ranges::find(parts, "compute", &PartRow::part);
  const PartRow& other = *std::ranges::find(parts, "other", &PartRow::part);
  const bool has_steps = !kind.empty();
  std::vector<DetailRow> rows;

  const auto by_kind = evidence.ops.TimeByKind();
  double all = 0;
  for (const PicoSum time : by_kind) all += ToMs(time);
  for (const WorkKind work : {WorkKind::kProduct, WorkKind::kAttention, WorkKind::kElementwise,
                              WorkKind::kOptimizer, WorkKind::kOther}) {
    const double time = ToMs(by_kind[static_cast<size_t>(work)]);
    rows.push_back({{compute.part, ShareOf(compute.step, time, all), std::nullopt,
                     has_steps ? std::nullopt : ShareOf(compute.capture, time, all)},
                    NameOf(work)});
  }

  PartTimes in_steps{};
  PartTimes in_gaps{};
  for (const HostFacts& host : evidence.facts) {
    for (size_t part = 0; host.kind == kind && part < kParts; ++part) {
      in_steps[part] += host.other_in_steps[part];
      in_gaps[part] += host.other_in_gaps[part];
    }
  }
  for (const auto& [part, name] : kIdleCauses) {
    const auto of_steps = [&, time = in_steps[part]](std::optional<double> whole) {
      return ShareOf(whole, time, in_steps.Total());
    };
    rows.push_back(
        {{other.part, of_steps(other.step), ShareOf(other.gap, in_gaps[part], in_gaps.Total()),
          has_steps ? std::nullopt : of_steps(other.capture)},
         name});
  }
  return kDetails.Fill(rows);
}

}  // namespace stepscope::diagnosis
