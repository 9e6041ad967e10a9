#include "import/xplane/programs.h"

#include "base/text.h"

namespace stepscope::xplane {

ProgramName ParseProgramName(std::string_view text) {
  const size_t open = text.rfind('(');
  if (open == std::string_view::npos || !text.ends_with(')')) return {text};
  const std::string_view digits = text.substr(open + 1, text.size() - open - 2);
  std::optional<uint64_t> id = ParseNumber<uint64_t>(digits);
  if (!id) id = ParseNumber<int64_t>(digits);
  return id ? ProgramName{text.substr(0, open), id} : ProgramName{text};
}

Programs::Programs(const Space& space, TraceBuilder& builder) : builder_(builder) {
  for (const Plane& plane : space.planes) {
    if (plane.name != "/host:metadata") continue;
    for (const EventMetadata& entry : plane.metadata) {
      const Stats stats = plane.StatsOf(entry);
      if (!stats.Has(Key::kHloProto)) continue;
      ProgramName program = ParseProgramName(entry.name);
      program.id = stats.IntegerOr(Key::kProgramId, program.id.value_or(entry.id));
      Add(program, stats.Text(Key::kHloProto));
    }
  }
  // A TPU op has only its program's id. Without HLO, the program's name comes from the line of
  // executions.
  for (const Plane& plane : space.planes) {
    if (!plane.name.starts_with("/device:TPU")) continue;
    for (const EventMetadata& entry : plane.metadata) {
      const ProgramName program = ParseProgramName(entry.name);
      if (program.id && !Contains(program.name, " = ")) Add(program, {});
    }
  }
}

void Programs::Add(ProgramName program, std::string_view hlo_proto) {
  const uint64_t id = program.id.value_or(0);
  if (by_id_.contains(id)) return;
  Entry& entry = entries_.emplace_back();
  entry.program = program;
  entry.hlo_proto = hlo_proto;
  by_id_[id] = &entry;
  const auto [named, added] = by_name_.try_emplace(program.name, &entry);
  if (!added) named.value() = nullptr;
}

std::vector<Program> Programs::Unused() const {
  std::vector<Program> unused;
  for (const Entry& entry : entries_) {
    if (!entry.used && !entry.hlo_proto.empty())
      unused.push_back(
          {.name = entry.program.name, .id = entry.program.id, .hlo = entry.hlo_proto});
  }
  return unused;
}

Programs::Found Programs::Find(ProgramName wanted) {
  if (wanted.name.empty() && !wanted.id) return {};
  Entry* entry =
      wanted.id ? FindOr(by_id_, *wanted.id, nullptr) : FindOr(by_name_, wanted.name, nullptr);
  if (entry == nullptr) return {builder_.AddProgram(wanted.name, wanted.id)};
  const auto add = [&](std::string_view name) {
    return builder_.AddProgram(name, entry->program.id, entry->module ? entry->hlo_proto : "");
  };
  entry->parsed.Do([&] {
    entry->used = true;
    if (!entry->hlo_proto.empty()) entry->module = hlo::Module::Parse(entry->hlo_proto);
    builder_.AddCaveat("hlo-unreadable",
                       "A program's embedded HLO is malformed, so its ops may lack a category, "
                       "scope and source line.",
                       entry->module || entry->hlo_proto.empty() ? 0 : 1);
    if (!entry->program.name.empty()) entry->id = add(entry->program.name);
  });
  return {entry->id == kNone ? add(wanted.name) : entry->id,
          entry->module ? &*entry->module : nullptr};
}

}  // namespace stepscope::xplane
