#pragma once

#include <map>
#include <string>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// Identifies a program after its trace is gone. Both parts are empty for work outside any program.
struct ProgramKey {
  std::string name;
  std::string id;
  auto operator<=>(const ProgramKey&) const = default;
};

ProgramKey KeyOf(const Program& program);
ProgramKey KeyOf(const Trace& trace, ProgramId program);

// Finds which programs on different hosts are the same. Ids can differ between processes, so
// programs are paired by name. If a host has several programs of one name, the id must match too.
class ProgramPairing {
 public:
  void AddHost(const std::vector<ProgramKey>& programs);
  // The id is dropped where hosts disagree on it.
  ProgramKey Paired(const ProgramKey& program) const;
  bool DropsIds() const;
  void WarnIfInDoubt(Caveats& caveats) const;

  auto Tie() { return std::tie(by_name_, hosts_); }

 private:
  struct Use {
    std::string id;
    bool ids_differ = false;
    bool ambiguous = false;
    size_t last_host = 0;
    std::map<std::string, size_t> hosts_by_id;
    size_t hosts = 0;
  };
  std::map<std::string, Use> by_name_;
  size_t hosts_ = 0;
};

}  // namespace stepscope
