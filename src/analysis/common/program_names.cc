#include "analysis/common/program_names.h"

#include <algorithm>

namespace stepscope {

ProgramKey KeyOf(const Program& program) {
  return {std::string(program.name), program.id ? std::to_string(*program.id) : ""};
}

ProgramKey KeyOf(const Trace& trace, ProgramId program) {
  return program == kNone ? ProgramKey() : KeyOf(trace.programs[program]);
}

void ProgramPairing::AddHost(const std::vector<ProgramKey>& programs) {
  ++hosts_;
  for (const ProgramKey& program : programs) {
    Use& use = by_name_.try_emplace(program.name, Use{program.id}).first->second;
    use.ids_differ = use.ids_differ || use.id != program.id;
    use.ambiguous = use.ambiguous || use.last_host == hosts_;
    use.hosts += use.last_host == hosts_ ? 0 : 1;
    ++use.hosts_by_id[program.id];
    use.last_host = hosts_;
  }
}

void ProgramPairing::WarnIfInDoubt(Caveats& caveats) const {
  for (const auto& [name, use] : by_name_) {
    const size_t hosts = use.hosts;
    const bool unshared = std::ranges::any_of(
        use.hosts_by_id, [&](const auto& entry) { return entry.second != hosts; });
    caveats.Add("programs-unpaired",
                "Hosts have several programs of one name and number them differently. They are "
                "paired by id, so one program may have several rows, or two may share one.",
                use.ambiguous && unshared ? 1 : 0);
  }
}

bool ProgramPairing::DropsIds() const {
  return std::ranges::any_of(
      by_name_, [](const auto& use) { return use.second.ids_differ && !use.second.ambiguous; });
}

ProgramKey ProgramPairing::Paired(const ProgramKey& program) const {
  const auto use = by_name_.find(program.name);
  const bool by_name = use != by_name_.end() && use->second.ids_differ && !use->second.ambiguous;
  return by_name ? ProgramKey{program.name, ""} : program;
}

}  // namespace stepscope
