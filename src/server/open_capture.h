#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "base/progress.h"
#include "store/capture.h"

namespace stepscope::timeline {
class Timeline;
}

namespace stepscope::server {

// A capture that many requests share, with what has been worked out from it. Each part is made by
// the first request that needs it, while only those that need it too wait.
class OpenCapture {
 public:
  OpenCapture(Capture found, bool use_cache) : capture_(std::move(found)), use_cache_(use_cache) {}

  // Throws Error if no host can be read.
  const Capture& Loaded();
  const timeline::Timeline& Timeline();
  std::string Remembered(const std::string& question, const std::function<std::string()>& answer);

  const Progress& progress() const { return progress_; }
  // An estimate of the memory that it holds.
  size_t bytes() const { return bytes_; }

 private:
  Capture capture_;
  const bool use_cache_;
  Progress progress_;
  std::atomic<size_t> bytes_ = 0;
  std::mutex loading_;
  std::mutex indexing_;
  std::shared_ptr<const timeline::Timeline> timeline_;
  std::mutex remembering_;
  std::map<std::string, std::string> answers_;
  size_t answer_bytes_ = 0;
};

// An estimate of the most that reading it will take.
size_t ExpectedBytes(const Capture& capture);

}  // namespace stepscope::server
