#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "store/hosts.h"

namespace stepscope::timeline {
class Timeline;
}

namespace stepscope {

// Which captures a store keeps in memory between requests.
enum class Holding : uint8_t {
  // For one command. Hosts are read a batch at a time, so memory follows the largest host.
  kNothing,
  // For Python. A capture that is larger than the budget is read as with kNothing.
  kWhatFits,
  // For the viewer. Every capture is read whole, as its timeline needs it.
  kEverything,
};

// A capture that requests share, with what has been worked out from it. Each part is made by the
// first request that needs it, while only those that need it too wait.
class OpenCapture {
 public:
  explicit OpenCapture(Capture found) : found_(std::move(found)) {}

  // Its files, before they are read.
  const Capture& found() const { return found_; }
  // The store sets this before any request has the capture.
  void set_holding(Holding holding) { holding_ = holding; }
  // On a server, another request may have begun to read the files before they changed.
  bool is_shared() const { return holding_ == Holding::kEverything; }

  // Hands over its hosts: all at once if they are to be held, and otherwise a batch at a time.
  Caveats Read(ReadOptions options, Progress& progress,
               const std::function<void(const Hosts&)>& take);
  // The reading is cancelled only once no request waits for it. Throws Error if no host can be
  // read.
  Capture Load(const ReadOptions& options, Progress& progress);
  const timeline::Timeline& Timeline(bool use_cache, Progress& progress);

  // Encoded answers, by all that they depend on besides the capture.
  bool keeps_answers() const { return holding_ != Holding::kNothing; }
  std::optional<std::string> FindAnswer(const std::string& question);
  void KeepAnswer(const std::string& question, std::string answer);

  // An estimate of the memory that it holds.
  size_t bytes() const { return host_bytes_ + timeline_bytes_ + answer_bytes_; }
  bool has_hosts() const { return host_bytes_ > 0; }
  bool lacks_a_host() const { return lacks_a_host_; }

 private:
  // Whether its hosts are in memory, with at least this level of detail.
  bool Holds(Reads reads);
  // Waits while another request reads, and shows that one's progress.
  void AwaitLoader(std::unique_lock<std::mutex>& lock, Progress& progress);

  const Capture found_;
  Holding holding_ = Holding::kNothing;
  std::mutex mutex_;
  std::condition_variable load_ended_;
  std::optional<Capture> loaded_;
  Reads reads_ = Reads::kDeviceEvents;
  const Progress* loader_ = nullptr;  // Of the request that is reading now.
  std::atomic<int> waiting_ = 0;
  std::map<std::string, std::string> answers_;
  std::mutex indexing_;
  std::shared_ptr<const timeline::Timeline> timeline_;
  std::atomic<bool> indexed_ = false;
  std::atomic<bool> lacks_a_host_ = false;
  std::atomic<size_t> host_bytes_ = 0;
  std::atomic<size_t> timeline_bytes_ = 0;
  std::atomic<size_t> answer_bytes_ = 0;
};

// An estimate of the most memory that reading the capture will take.
size_t ExpectedBytes(const Capture& capture);

}  // namespace stepscope
