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
  // Empty if it is still at work.
  std::optional<HttpReply> Await(std::chrono::milliseconds limit,
                                 const std::function<bool()>& client_has_gone);
  // True if no request waits for it or is expected back. No request joins it after that.
  bool GiveUpIfUnwanted();
  Progress& progress() { return progress_; }
  // Of reading the capture, from 0 to 1, while that goes on.
  std::optional<double> FractionRead() const;

 private:
  friend class Jobs;
  using Clock = std::chrono::steady_clock;
  // A client that was told to ask again has this long to do so.
  static constexpr std::chrono::seconds kTimeToReturn{5};
  // After a client has gone. The next page may want the capture that is half read.
  static constexpr std::chrono::seconds kGrace{1};

  // False if it has given up.
  bool Join();
  void Finish(HttpReply reply);

  std::mutex mutex_;
  std::condition_variable finished_;
  std::optional<HttpReply> reply_;
  Progress progress_;
  int waiting_ = 0;
  Clock::time_point wanted_until_ = Clock::now() + kTimeToReturn;
  bool given_up_ = false;
};

class Jobs {
 public:
  // Throws Refusal if too many are at work, in all or on the subject: one stuck capture must leave
  // room for the others.
  std::shared_ptr<Job> StartOrJoin(const std::string& key, const std::string& subject,
                                   std::function<HttpReply(Job&)> work);
  // Its reply was delivered, so the next such request gets a new one.
  void Forget(const std::string& key, const Job& job);

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    std::string subject;
    std::shared_ptr<Job> job;
    std::optional<Clock::time_point> ended;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stepscope::server
