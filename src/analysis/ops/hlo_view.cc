#include "analysis/ops/hlo_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "hlo/text.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

std::string TimeOf(const TimesByName& times, const hlo::Instruction& instruction) {
  const auto [count, self_ms] = FindOr(times, instruction.name, {});
  if (count == 0) return "";
  return fmt::format("{} x {}", count, FormatMs(self_ms / static_cast<double>(count)));
}

std::string Line(const HloView& view, const hlo::Instruction& instruction, std::string_view prefix,
                 bool details) {
  const std::string time = TimeOf(view.times, instruction);
  return fmt::format("{}{}{}{}", prefix, hlo::ToText(view.module, instruction),
                     details ? hlo::DetailsText(view.module, instruction) : "",
                     time.empty() ? "" : "  // " + time);
}

// Escapes text for a quoted DOT string, in which backslashes and ampersands are special too.
std::string Escaped(std::string_view text) {
  constexpr size_t kLongestLine = 80;
  std::string escaped;
  for (const char c : Printable(text.substr(0, kLongestLine))) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return text.size() > kLongestLine ? escaped + "…" : escaped;
}

class DotWriter {
 public:
  DotWriter(const HloView& view, const Selection& selection) : view_(view) {
    for (const hlo::Instruction* instruction : selection)
      longest_ = std::max(longest_, FindOr(view.times, instruction->name, {}).self_ms);
    lines_ = {"digraph hlo {",
              R"(  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=10];)"};
    AddGroup(selection, view.open_fusions);
    lines_.emplace_back("}");
  }

  std::vector<std::string> lines() && { return std::move(lines_); }

 private:
  ptrdiff_t Id(const hlo::Instruction* instruction) const {
    return instruction - view_.module.instructions().data();
  }

  void AddNode(const hlo::Instruction& instruction) {
    const hlo::Description description = hlo::Describe(view_.module, instruction);
    std::string label = Escaped(instruction.name);
    for (const std::string& line :
         {description.category + ' ' + instruction.shape().Text(),
          hlo::ParseFrameworkName(description.op_name).scope, TimeOf(view_.times, instruction)}) {
      if (!line.empty()) label += "\\n" + Escaped(line);
    }
    const Measured* time = Find(view_.times, instruction.name);
    const double heat =
        time && longest_ != 0 ? 0.1 + 0.6 * std::min(1.0, time->self_ms / longest_) : 0;
    lines_.push_back(fmt::format(
        R"(  n{0} [id="n{0}", label="{1}", fillcolor="0.08 {2:.2f} 1"{3}];)", Id(&instruction),
        label, heat, &instruction == view_.centre ? ", penwidth=3" : ""));
  }

  void AddGroup(const Selection& group, bool open) {
    const std::set<const hlo::Instruction*> members(group.begin(), group.end());
    for (const hlo::Instruction* instruction : group) AddNode(*instruction);
    for (const hlo::Instruction* instruction : group) {
      for (size_t i = 0; i < instruction->operands.size(); ++i) {
        const hlo::Instruction* operand = view_.module.Operand(*instruction, i);
        if (members.contains(operand))
          lines_.push_back(fmt::format("  n{} -> n{};", Id(operand), Id(instruction)));
      }
      if (open && instruction->opcode == "fusion") AddFusion(*instruction);
    }
  }

  void AddFusion(const hlo::Instruction& fusion) {
    const hlo::Computation* fused = view_.module.Called(fusion, 0);
    const hlo::Instruction* root = fused ? view_.module.Root(*fused) : nullptr;
    if (root == nullptr) return;
    Selection inner;
    for (const hlo::Instruction& instruction : view_.module.Body(*fused))
      inner.push_back(&instruction);
    lines_.push_back(
        fmt::format(R"(  subgraph cluster_{} {{ label="{}"; style=dashed; fontname="Helvetica";)",
                    Id(&fusion), Escaped(fusion.name)));
    AddGroup(inner, /*open=*/false);
    lines_.emplace_back("  }");
    lines_.push_back(fmt::format("  n{} -> n{} [style=dashed];", Id(root), Id(&fusion)));
  }

  const HloView& view_;
  double longest_ = 0;
  std::vector<std::string> lines_;
};

}  // namespace

Selection Neighbourhood(const hlo::Module& module, const hlo::Instruction& centre, size_t depth) {
  constexpr size_t kMostNodes = 300;
  std::multimap<const hlo::Instruction*, const hlo::Instruction*> operands;
  std::multimap<const hlo::Instruction*, const hlo::Instruction*> users;
  for (const hlo::Instruction& user : module.Body(module.computations()[centre.computation])) {
    for (size_t i = 0; i < user.operands.size(); ++i) {
      if (const hlo::Instruction* operand = module.Operand(user, i)) {
        operands.emplace(&user, operand);
        users.emplace(operand, &user);
      }
    }
  }
  // Follow operands and users separately, or a shared constant would bring in all of its users.
  std::set<const hlo::Instruction*> found{&centre};
  std::array<Selection, 2> frontiers{Selection{&centre}, Selection{&centre}};
  for (size_t distance = 0; distance < depth && !(frontiers[0].empty() && frontiers[1].empty());
       ++distance) {
    for (size_t way = 0; way < frontiers.size(); ++way) {
      for (const hlo::Instruction* from : std::exchange(frontiers[way], {})) {
        for (auto [edge, end] = (way == 0 ? operands : users).equal_range(from);
             edge != end && found.size() < kMostNodes; ++edge) {
          if (found.insert(edge->second).second) frontiers[way].push_back(edge->second);
        }
      }
    }
  }
  return {found.begin(), found.end()};
}

std::vector<std::string> HloView::ModuleText() const {
  std::vector<std::string> lines{fmt::format("HloModule {}", module.name())};
  for (const hlo::Computation& computation : module.computations()) {
    lines.emplace_back();
    lines.push_back(
        fmt::format("{}%{} {{", &computation == &module.entry() ? "ENTRY " : "", computation.name));
    const hlo::Instruction* root = module.Root(computation);
    for (const hlo::Instruction& instruction : module.Body(computation))
      lines.push_back(Line(*this, instruction, &instruction == root ? "  ROOT " : "  ", true));
    lines.emplace_back("}");
  }
  return lines;
}

std::vector<std::string> HloView::Text(const Selection& selection) const {
  std::vector<std::string> lines;
  for (const hlo::Instruction* instruction : selection) {
    lines.push_back(
        Line(*this, *instruction, instruction == centre ? "> " : "  ", instruction == centre));
    if (!open_fusions) continue;
    for (const hlo::Instruction* inner : module.Wrapped(*instruction))
      lines.push_back(Line(*this, *inner, "      ", false));
  }
  return lines;
}

std::vector<std::string> HloView::Dot(const Selection& selection) const {
  return DotWriter(*this, selection).lines();
}

}  // namespace stepscope
