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
  std::string folder;  // That a relative path starts from.
  HostAddress file;
  std::string rename;
};

struct Reply {
  std::string failure;
  HostIdentity identity;
  std::string summary;
};

class Cluster {
 public:
  Cluster(const Command& analysis, const Request& request)
      : analysis_(analysis), request_(request) {
    std::error_code error;
    folder_ = std::filesystem::current_path(error);
    Ask(fmt::format("cluster.connect\n{}\n{}", request.ray_address,
                    std::filesystem::read_symlink("/proc/self/exe", error).string()));
  }

  void Submit(size_t number, const HostFile& file, const std::string& rename = {}) const {
    Ask(fmt::format("cluster.submit\n{}", number),
        BuildId() + Encode(Task{std::string(analysis_.name), request_, folder_,
                                HostAddress::Of(file), rename}));
  }

  Reply Take(size_t number, const HostFile& file) const {
    const std::string bytes = Ask(fmt::format("cluster.take\n{}\n{}", number, file.path));
    Reply reply;
    Decoder in(bytes);
    in(reply);
    return reply;
  }

 private:
  std::string Ask(const std::string& job, const std::string& input = {}) const {
    try {
      return AskCompanion(job, input);
    } catch (const Error& error) {
      throw Error(fmt::format("--ray {}: {}", request_.ray_address, error.what()));
    }
  }

  const Command& analysis_;
  const Request& request_;
  std::string folder_;
};

}  // namespace

Caveats ReduceOnCluster(const Command& analysis, const Request& request, const Capture& capture,
                        Reduction& reduction, Progress& progress) {
  // Finished summaries wait in the cluster's memory for those before them.
  constexpr size_t kMostAhead = 2048;
  const std::vector<HostFile>& files = capture.files;
  if (files[0].input) throw UsageError("--ray needs files that the cluster's workers can open");
  const Cluster cluster(analysis, request);
  HostList host_list(capture);
  for (size_t i = 0, submitted = 0; i < files.size(); ++i) {
    for (; submitted < std::min(files.size(), i + kMostAhead); ++submitted)
      cluster.Submit(submitted, files[submitted]);
    Reply reply = cluster.Take(i, files[i]);
    const std::string name = reply.failure.empty() ? host_list.Add(files[i], reply.identity) : "";
    if (name != reply.identity.host) {
      cluster.Submit(i, files[i], name);
      reply = cluster.Take(i, files[i]);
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
  // A host that only this node lacks is no damaged file, and must not be left out as one.
  if (std::filesystem::file_size(file.Location(), error) != file.size && file.part.empty() &&
      file.size > 0)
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
