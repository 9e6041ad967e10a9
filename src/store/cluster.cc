#include "store/cluster.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/error.h"
#include "io/companion.h"
#include "store/hosts.h"
#include "store/packed_folder.h"

namespace stepscope {
namespace {

struct Task {
  std::string analysis;
  Request request;
  std::string folder;  // That a relative path starts from.
  std::string host;
  std::string path;
  uint64_t size = 0;
  std::string member;
  std::string part;
  std::string rename;
};

struct Reply {
  std::string failure;
  Attendance attendance;
  std::string summary;
};

class Cluster {
 public:
  Cluster(const Analysis& analysis, const Request& request)
      : analysis_(analysis), request_(request) {
    std::error_code error;
    folder_ = std::filesystem::current_path(error);
    Ask(fmt::format("cluster.connect\n{}\n{}", request.ray_address,
                    std::filesystem::read_symlink("/proc/self/exe", error).string()));
  }

  void Submit(size_t number, const HostFile& file, const std::string& rename = {}) const {
    Ask(fmt::format("cluster.submit\n{}", number),
        BuildId() + Encode(Task{std::string(analysis_.name), request_, folder_, file.host,
                                file.path, file.size, file.member, file.part, rename}));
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

  const Analysis& analysis_;
  const Request& request_;
  std::string folder_;
};

}  // namespace

Caveats ReduceOnCluster(const Analysis& analysis, const Request& request, const Capture& capture,
                        Reduction& reduction, Progress& progress) {
  // Finished summaries wait in the cluster's memory for those before them.
  constexpr size_t kMostAhead = 2048;
  const std::vector<HostFile>& files = capture.files;
  if (files[0].input) throw UsageError("--ray needs files that the cluster's workers can open");
  const Cluster cluster(analysis, request);
  Roll roll(capture);
  for (size_t i = 0, submitted = 0; i < files.size(); ++i) {
    for (; submitted < std::min(files.size(), i + kMostAhead); ++submitted)
      cluster.Submit(submitted, files[submitted]);
    Reply reply = cluster.Take(i, files[i]);
    const std::string name = reply.failure.empty() ? roll.Add(files[i], reply.attendance) : "";
    if (name != reply.attendance.host) {
      cluster.Submit(i, files[i], name);
      reply = cluster.Take(i, files[i]);
    }
    if (reply.failure.empty()) {
      reduction.MergePacked(std::move(reply.summary));
    } else {
      roll.AddFailure(reply.failure);
    }
    progress.done += files[i].size;
  }
  return std::move(roll).Close();
}

std::string DoClusterTask(std::string_view bytes) {
  if (!bytes.starts_with(BuildId()))
    throw Error("its build of stepscope is not this one; install the same wheel on every node");
  Task task;
  Decoder in(bytes.substr(BuildId().size()));
  in(task);
  std::error_code error;
  std::filesystem::current_path(task.folder, error);
  HostFile file{task.host, task.path, task.size, nullptr, task.part, nullptr, task.member};
  if (!task.member.empty()) file.unpacked = Unpack(task.path);
  // A host that only this node lacks is no damaged file, and must not be left out as one.
  if (std::filesystem::file_size(file.Location(), error) != task.size && task.part.empty() &&
      task.size > 0)
    throw Error(
        "it does not see the same file; put the capture on storage that every node mounts at one "
        "path");
  const Analysis* analysis = FindAnalysis(task.analysis);
  if (analysis == nullptr || analysis->start == nullptr) throw Error("the task names no analysis");
  Progress progress;
  Host host = ReadHost(file, {analysis->reads_arguments, /*use_cache=*/false}, progress);
  if (!host.trace) return Encode(Reply{host.failure});
  const Attendance attendance = AttendanceOf(file, *host.trace);
  if (!task.rename.empty()) host.trace->host = task.rename;
  return Encode(Reply{"", attendance, analysis->start(task.request)->Pack(*host.trace)});
}

}  // namespace stepscope
