#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "base/progress.h"
#include "server/http.h"

namespace stepscope::server {

// The work for one request. A client that was told to ask again joins it by repeating the request.
class Job {
 public:
  explicit Job(std::string subject) : subject_(std::move(subject)) {}

  // Returns nothing if the work is not finished within the limit.
  std::optional<HttpReply> Await(std::chrono::milliseconds limit,
                                 const std::function<bool()>& client_has_gone);
  // True if no request waits for the job or is expected back. No request joins it after that.
  bool GiveUpIfUnwanted();
  Progress& progress() { return progress_; }
  // The share of the capture that has been read, while it is being read.
  std::optional<double> FractionRead() const;

 private:
  friend class Jobs;
  using Clock = std::chrono::steady_clock;
  // A client that was told to ask again has this long to do so.
  static constexpr std::chrono::seconds kRetryWindow{5};
  // The work goes on this long after its client has gone, as the next page may need the same
  // capture.
  static constexpr std::chrono::seconds kGrace{1};

  // False if the job has given up.
  bool Join();
  void Finish(HttpReply reply);
  std::optional<Clock::time_point> EndTime();

  const std::string subject_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::optional<HttpReply> reply_;
  std::optional<Clock::time_point> ended_;
  Progress progress_;
  int waiting_ = 0;
  Clock::time_point wanted_until_ = Clock::now() + kRetryWindow;
  bool given_up_ = false;
};

class Jobs {
 public:
  // Throws Refusal if too many jobs are at work, in all or on the subject (the request's path), so
  // that one stuck capture leaves room for the others.
  std::shared_ptr<Job> StartOrJoin(const std::string& key, const std::string& subject,
                                   std::function<HttpReply(Job&)> work);
  // Call this once a job's reply is delivered, so that the next such request starts a new job.
  void Forget(const std::string& key, const Job& job);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Job>> jobs_;
};

}  // namespace stepscope::server
