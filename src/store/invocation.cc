// Runs one command for a CaptureStore.

#include <algorithm>

#include "analysis/diagnosis/verdict.h"
#include "base/error.h"
#include "base/parallel.h"
#include "io/storage.h"
#include "runs/run_of_capture.h"
#include "runs/unprofiled.h"
#include "store/cache.h"
#include "store/cache_filler.h"
#include "store/capture_store.h"
#include "store/cluster.h"
#include "store/commands.h"
#include "store/discovery/packed_folder.h"

namespace stepscope {

// One request, with the commands that its command runs in turn.
class CaptureStore::Invocation final : public Context {
 public:
  Invocation(CaptureStore& store, const Request& request, Progress& progress)
      : store_(store), outer_(request), progress_(progress) {}

  void FillCache() { filler_.Start(); }

  const std::vector<Command>& commands() const override { return Commands(); }
  bool MayRead(const std::string& path) const override { return store_.settings().may_read(path); }

  Result Run(const Command& command, Request request) override {
    CheckRequest(command, request);
    request.use_cache = outer_.use_cache;
    request.ray_address = outer_.ray_address;
    if (!command.reads_capture()) store_.has_read_runs_ = true;
    if (command.input == InputKind::kRun || command.input == InputKind::kRuns)
      std::ranges::for_each(request.paths, store_.settings().check_run);
    Result result = command.is_analysis() ? Analyze(command, std::move(request))
                                          : std::get<Command::Answer>(command.work)(request, *this);
    result.analysis = command.name;
    return result;
  }

  Hosts LoadHosts(Caveats& caveats) override {
    Capture capture =
        Open(InputKind::kCapture)[0]->Load({Reads::kArguments, outer_.use_cache}, progress_);
    caveats.AddNew(capture.caveats);
    return std::move(capture.hosts);
  }

 private:
  const std::vector<std::shared_ptr<OpenCapture>>& Open(InputKind input) {
    using Captures = std::vector<CaptureStore::Paths>;
    const CaptureStore::Paths& paths = outer_.paths;
    if (opened_.empty())
      opened_ = store_.Open(input == InputKind::kTwoCaptures ? Captures{{paths[0]}, {paths[1]}}
                                                             : Captures{paths});
    return opened_;
  }

  // Where a path is on a disk, with its archive's members if it leads into a tar or a zip.
  std::pair<std::string, std::shared_ptr<const UnpackedFolder>> Locate(
      const std::string& path) const {
    for (const auto& capture : opened_) {
      for (const HostFile& file : capture->found().files) {
        if (file.unpacked && path.starts_with(file.path + '/'))
          return {file.unpacked->root() + path.substr(file.path.size()), file.unpacked};
      }
    }
    return {path, nullptr};
  }

  // Empty unless every path is a run, or a capture of one.
  std::vector<RunAccount> AccountsOf(const std::vector<std::string>& paths) const {
    std::vector<RunAccount> accounts;
    for (const std::string& path : paths) {
      const auto [on_disk, unpacked] = Locate(path);
      // What was unpacked holds no links, and lies outside any served path.
      const auto check = [&, is_packed = unpacked != nullptr](const std::string& run) {
        if (!is_packed) store_.settings().check_run(run);
      };
      std::optional<RunAccount> account = runs::FindAccount(on_disk, check);
      if (!account) return {};
      if (unpacked) account->path = unpacked->AsGiven(account->path);
      store_.has_read_runs_ = true;
      accounts.push_back(*std::move(account));
    }
    return accounts;
  }

  // A run that has no capture yet is answered for by its own record.
  bool OpenOrReadRuns(const Command& analysis, Request& request) {
    std::vector<std::string> names;
    try {
      for (const auto& capture : Open(analysis.input)) names.push_back(capture->found().name);
    } catch (const Error&) {
      const auto lacks_captures = [](const RunAccount& run) {
        return !run.kind.empty() && ListCaptures(run.path).empty();
      };
      if (analysis.reads_runs) request.runs = AccountsOf(outer_.paths);
      if (std::ranges::none_of(request.runs, lacks_captures)) throw;
      request.capture = outer_.paths[0];
      return false;
    }
    request.capture = names[0];
    if (analysis.reads_runs) request.runs = AccountsOf(names);
    return true;
  }

  // An answer comes from memory, else from the cache, else from the traces.
  Result Analyze(const Command& analysis, Request request) {
    if (!OpenOrReadRuns(analysis, request)) return Compute(analysis, request);
    OpenCapture& first = *opened_[0];
    if (std::ranges::count(analysis.tables, diagnosis::FindingsSpec()) > 0)
      request.unprofiled = runs::FindUnprofiledSteps(Locate(request.capture).first);
    const std::string question = QuestionOf(analysis, request);
    const bool remembers = opened_.size() == 1 && first.keeps_answers();
    if (const auto known = remembers ? first.FindAnswer(question) : std::nullopt)
      return DecodeAnswer(*known, analysis);
    std::string key = request.use_cache ? question : "";
    // Hosts that are in memory may have been read before their files changed.
    for (const auto& capture : opened_)
      key = capture->has_hosts() ? "" : AnswerKey(std::move(key), capture->found());
    if (std::optional<Result> known = CachedAnswer(key, analysis)) return std::move(*known);
    Result result = Compute(analysis, request);
    if (!first.is_shared()) CacheAnswer(key, result);
    if (remembers) first.KeepAnswer(question, EncodeAnswer(result));
    return result;
  }

  Result Compute(const Command& analysis, const Request& request) {
    const std::unique_ptr<Reduction> reduction = analysis.Start(request);
    Result result;
    for (const auto& capture : opened_) progress_.total += capture->found().bytes();
    for (size_t i = 0; i < opened_.size(); ++i) {
      if (i > 0) reduction->NextCapture();
      const Caveats caveats = Reduce(analysis, request, *opened_[i], *reduction);
      const std::string side = opened_.size() == 1 ? "" : (i == 0 ? "Before: " : "After: ");
      for (const Caveat& caveat : caveats.list())
        result.caveats.Add(caveat.code, side + caveat.message, caveat.count);
    }
    progress_.done = progress_.total.load();
    reduction->Finish(result);
    for (Table& table : result.tables) {
      if (!table.spec().indivisible) table.KeepFirst(RowsWanted(request));
    }
    return result;
  }

  Caveats Reduce(const Command& analysis, const Request& request, OpenCapture& capture,
                 Reduction& reduction) {
    // What had to be downloaded here to be looked into is not on the workers' disks.
    const bool is_only_here =
        std::ranges::any_of(outer_.paths, storage::IsBucket) &&
        !std::ranges::all_of(capture.found().files, storage::IsBucket, &HostFile::path);
    if (!request.ray_address.empty() && !is_only_here)
      return ReduceOnCluster(analysis, request, capture.found(), reduction, progress_);
    const ReadOptions options{analysis.reads(request), request.use_cache, &filler_};
    return capture.Read(options, progress_, [&](const Hosts& hosts) {
      std::vector<std::function<void()>> merges(hosts.size());
      ParallelFor(hosts.size(), [&](size_t i) { merges[i] = reduction.Summarize(*hosts[i]); });
      for (const auto& merge : merges) merge();
    });
  }

  CaptureStore& store_;
  const Request& outer_;
  Progress& progress_;
  std::vector<std::shared_ptr<OpenCapture>> opened_;
  CacheFiller filler_;
};

Result CaptureStore::Run(const Command& command, const Request& request, Progress& progress) {
  Invocation invocation(*this, request, progress);
  Result result = invocation.Run(command, request);
  invocation.FillCache();
  return result;
}

}  // namespace stepscope
