#include "store/cluster.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/codec.h"
#include "base/error.h"
#include "io/companion.h"
#include "store/commands.h"
#include "store/hosts.h"

namespace stepscope {
namespace {

struct Task {
  std::string analysis;
  Request request;
  std::string folder;  // The working folder, for relative paths.
  HostAddress file;
  std::string rename;
};

struct Reply {
  std::string failure;
  HostIdentity identity;
  std::string summary;
};

std::string AskCluster(const Request& request, const std::string& job,
                       const std::string& input = {}) {
  try {
    return AskCompanion(job, input);
  } catch (const Error& error) {
    throw Error(fmt::format("--ray {}: {}", request.ray_address, error.what()));
  }
}

}  // namespace

Caveats ReduceOnCluster(const Command& analysis, const Request& request, const Capture& capture,
                        Reduction& reduction, Progress& progress) {
  // Finished summaries wait in the cluster's memory for those before them.
  constexpr size_t kMostAhead = 2048;
  const std::vector<HostFile>& files = capture.files;
  if (files[0].input) throw UsageError("--ray needs files that the cluster's workers can open");
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error);
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", error);
  AskCluster(request, fmt::format("cluster.connect\n{}\n{}", request.ray_address, program));
  const auto submit = [&](size_t i, const std::string& rename) {
    const Task task{std::string(analysis.name), request, folder, HostAddress::Of(files[i]), rename};
    AskCluster(request, fmt::format("cluster.submit\n{}", i), BuildId() + Encode(task));
  };
  const auto take = [&](size_t i) {
    const std::string bytes =
        AskCluster(request, fmt::format("cluster.take\n{}\n{}", i, files[i].path));
    Reply reply;
    Decoder in(bytes);
    in(reply);
    return reply;
  };
  HostList host_list(capture);
  for (size_t i = 0, submitted = 0; i < files.size(); ++i) {
    for (; submitted < std::min(files.size(), i + kMostAhead); ++submitted) submit(submitted, "");
    Reply reply = take(i);
    const std::string name = reply.failure.empty() ? host_list.Add(files[i], reply.identity) : "";
    // A summary holds its host's name, so a host that had to be renamed is summarised again.
    if (name != reply.identity.host) {
      submit(i, name);
      reply = take(i);
    }
    if (reply.failure.empty()) {
      reduction.MergePacked(std::move(reply.summary));
    } else {
      host_list.AddFailure(reply.failure);
    }
    progress.done += files[i].size;
  }
  return std::move(host_list).Close();
}

std::string DoClusterTask(std::string_view bytes) {
  if (!bytes.starts_with(BuildId()))
    throw Error("its build of stepscope is not this one; install the same wheel on every node");
  Task task;
  Decoder in(bytes.substr(BuildId().size()));
  in(task);
  std::error_code error;
  std::filesystem::current_path(task.folder, error);
  const HostFile file = task.file.Open();
  // A file that only this node cannot see must fail the command, and not be left out as damaged.
  if (std::filesystem::file_size(file.Location(), error) != file.size && file.part.empty() &&
      file.stages.empty() && file.size > 0)
    throw Error(
        "it does not see the same file; put the capture on storage that every node mounts at one "
        "path");
  const Command* analysis = FindCommand(Commands(), task.analysis);
  if (analysis == nullptr || !analysis->is_analysis()) throw Error("the task names no analysis");
  Progress progress;
  Host host = ReadHost(file, {analysis->reads(task.request), /*use_cache=*/false}, progress);
  if (!host.trace) return Encode(Reply{host.failure});
  const HostIdentity identity = IdentityOf(file, *host.trace);
  if (!task.rename.empty()) host.trace->host = task.rename;
  return Encode(Reply{"", identity, analysis->Start(task.request)->Pack(*host.trace)});
}

}  // namespace stepscope
