#include "record/combine.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/nsight/archive.h"
#include "io/inputs_guard.h"
#include "record/record_options.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// The facts that show whether recorded processes belong to one job.
struct Identity {
  std::optional<int64_t> rank;
  std::optional<int64_t> job_size;
  std::string main_program;
  int64_t devices = 0;
  uint32_t widest_group = 0;
  std::optional<TimeRange> wall_clock_ns;
};

struct Process {
  std::string name;
  std::shared_ptr<const nsight::Archive> archive;
  std::map<std::string, std::string> members;
  Identity identity;
};

Identity Identify(const Trace& trace, std::map<std::string, std::string> manifest) {
  Identity identity{trace.process_index, ParseNumber<int64_t>(manifest["ranks"])};
  if (const auto rank = ParseNumber<int64_t>(manifest["rank"])) identity.rank = rank;
  std::map<std::string_view, PicoSum> steady_time;
  for (const Device& device : trace.devices) {
    identity.devices += device.times_steps() ? 1 : 0;
    for (const Execution& execution : device.executions) {
      if (execution.phase == Phase::kSteady)
        steady_time[trace.programs[execution.program].name] += execution.time.duration();
    }
  }
  const auto main = std::ranges::max_element(steady_time, {}, [](auto& e) { return e.second; });
  if (main != steady_time.end()) identity.main_program = main->first;
  for (const Label& label : trace.labels)
    identity.widest_group =
        std::max(identity.widest_group, label.collective.group_size.value_or(0));
  if (trace.origin_unix_ns && trace.extent.exists()) {
    identity.wall_clock_ns = {*trace.origin_unix_ns + trace.extent.start / kNanosecond,
                              *trace.origin_unix_ns + trace.extent.end / kNanosecond};
  }
  return identity;
}

void CheckOneJob(const std::vector<Process>& processes, Caveats& caveats) {
  constexpr int64_t kClockSlackNs = 5'000'000'000;
  std::map<int64_t, std::string> by_rank;
  const Process& first = processes.front();
  const auto warn = [&](const std::string& a, const std::string& b, std::string_view why) {
    caveats.Add("not-one-job", fmt::format("{} and {} may not be of one job: {}.", a, b, why));
  };
  for (const Process& process : processes) {
    const Identity& own = process.identity;
    const Identity& other = first.identity;
    if (own.rank && !by_rank.emplace(*own.rank, process.name).second)
      warn(by_rank[*own.rank], process.name, fmt::format("both are rank {}", *own.rank));
    if (own.main_program != other.main_program)
      warn(first.name, process.name, "they spend most time in different programs");
    if (own.job_size && other.job_size && own.job_size != other.job_size)
      warn(first.name, process.name, "their jobs have different sizes");
    if (!own.wall_clock_ns || !other.wall_clock_ns) continue;
    const TimeRange shared = own.wall_clock_ns->ClippedTo(*other.wall_clock_ns);
    if (shared.start - shared.end > kClockSlackNs)
      warn(first.name, process.name, "they were recorded at different times");
  }
}

void CheckRanks(const std::vector<Process>& processes, Caveats& caveats) {
  constexpr size_t kMostNamed = 16;
  std::set<int64_t> ranks;
  int64_t size = 0;
  int64_t devices = 0;
  int64_t widest = 0;
  for (const Process& process : processes) {
    const Identity& identity = process.identity;
    if (identity.rank) ranks.insert(*identity.rank);
    size = std::max({size, identity.job_size.value_or(0), identity.rank.value_or(-1) + 1,
                     identity.widest_group / std::max<int64_t>(identity.devices, 1)});
    devices += identity.devices;
    widest = std::max<int64_t>(widest, identity.widest_group);
  }
  std::vector<int64_t> missing;
  for (int64_t rank = 0; !ranks.empty() && rank < size && missing.size() < kMostNamed; ++rank) {
    if (!ranks.contains(rank)) missing.push_back(rank);
  }
  if (!missing.empty()) {
    caveats.Add("ranks-missing",
                fmt::format("Ranks are missing from a job of at least {}: {}{}.", size,
                            fmt::join(missing, ", "),
                            missing.size() == kMostNamed ? " and perhaps more" : ""));
  } else if (widest > devices) {
    caveats.Add(
        "ranks-missing",
        fmt::format("Ranks are missing: collectives span {} devices, and the archives have {}.",
                    widest, devices));
  }
}

void DropPrivateMembers(const CombineOptions& options, bool is_first, Process& process) {
  using Reports = CombineOptions::Reports;
  const bool has_events = process.members.contains(std::string(nsight::kExportMember)) ||
                          process.members.contains(std::string(nsight::kProjectionMember));
  const bool keeps_report = !has_events || options.reports == Reports::kAll ||
                            (options.reports == Reports::kFirst && is_first);
  std::erase_if(process.members, [&](const auto& entry) {
    return entry.first.ends_with(kReportSuffix)
               ? !keeps_report
               : entry.first == "system-metadata.parquet" && !options.keep_environment;
  });
}

// Such a name could make another tool write outside the folder that it unpacks to.
bool LeavesItsFolder(std::string_view name) {
  return name.starts_with('/') || Contains('/' + std::string(name) + '/', "/../") ||
         Contains(name, "\\");
}

// A member that is not the same in all processes becomes a folder with a file for each.
void Write(const std::vector<Process>& processes, const std::string& path) {
  std::map<std::string, std::vector<const Process*>> holders;
  for (const Process& process : processes) {
    for (const auto& [name, member] : process.members) holders[name].push_back(&process);
  }
  ZipWriter zip(path);
  for (const auto& [member, list] : holders) {
    const std::string& name = member;
    const auto content = [&](const Process* process) {
      return process->archive->zip().Read(process->members.at(name));
    };
    const auto first = content(list[0]);
    const bool names_process = name == nsight::kExportMember || name == nsight::kProjectionMember;
    const bool shared = !names_process && list.size() == processes.size() &&
                        std::all_of(list.begin() + 1, list.end(), [&](const Process* other) {
                          return content(other)->bytes() == first->bytes();
                        });
    if (shared) zip.Add(name, first->bytes());
    for (size_t i = 0; !shared && i < list.size(); ++i)
      zip.Add(name + '/' + list[i]->name, content(list[i])->bytes());
  }
  zip.Close();
}

}  // namespace

Caveats Combine(const CombineOptions& options) {
  InputsGuard guard;
  for (const std::string& path : options.inputs) guard.Add(path);
  guard.Check(options.output);
  std::error_code error;
  if (fs::exists(options.output, error) && !options.overwrite)
    throw Error(options.output +
                ": exists already; give -f to overwrite it, or another name with -o");
  Caveats caveats;
  std::vector<Process> processes;
  std::set<std::pair<uint64_t, uint64_t>> seen;
  std::set<std::string> names;
  for (const std::string& path : options.inputs) {
    try {
      const auto input = Input::Open(path);
      if (!ZipReader::Recognizes(input->bytes()))
        throw Error("is not an archive; give the .zip files of `stepscope record` or nsys-jax");
      const auto archive = std::make_shared<const nsight::Archive>(input);
      for (const std::string& part : archive->parts()) {
        const std::string stem = part.empty() ? fs::path(path).stem().string() : part;
        if (const auto identity = archive->IdentityOf(part);
            identity && !seen.insert(*identity).second) {
          caveats.Add(
              "hosts-identical",
              fmt::format("{} in {} is a copy of an earlier input, and is left out.", stem, path));
          continue;
        }
        const std::string base = LeavesItsFolder(stem) ? "process" : stem;
        std::string name = base;
        for (int copy = 2; !names.insert(name).second; ++copy)
          name = fmt::format("{}-{}", base, copy);
        processes.push_back(
            {name, archive, archive->MembersOf(part),
             Identify(nsight::ImportArchive(
                          {.host = name, .input = input, .part = part, .archive = archive}),
                      archive->ManifestOf(part))});
      }
    } catch (const Error& failure) {
      throw Error(fmt::format("{}: {}", path, failure.what()));
    }
  }
  CheckOneJob(processes, caveats);
  CheckRanks(processes, caveats);
  for (Process& process : processes) {
    DropPrivateMembers(options, /*is_first=*/&process == processes.data(), process);
    caveats.Add("members-dropped",
                "Members whose names lead out of the archive's folder are left out.",
                std::erase_if(process.members, [](auto& m) { return LeavesItsFolder(m.first); }));
  }
  Write(processes, options.output);
  return caveats;
}

}  // namespace stepscope
