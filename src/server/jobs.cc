#include "server/jobs.h"

#include <thread>

namespace stepscope::server {
namespace {

constexpr size_t kMostJobs = 512;
constexpr size_t kMostJobsOnOneSubject = 128;
constexpr std::chrono::seconds kUnclaimedLimit{30};

}  // namespace

std::optional<HttpReply> Job::Await(std::chrono::milliseconds limit,
                                    const std::function<bool()>& client_has_gone) {
  constexpr std::chrono::milliseconds kPollInterval(100);
  const Clock::time_point deadline = Clock::now() + limit;
  const auto is_finished = [&] { return reply_.has_value(); };
  std::unique_lock lock(mutex_);
  ++waiting_;
  bool gone = false;
  while (!gone && !is_finished() && Clock::now() < deadline) {
    finished_.wait_until(lock, std::min(deadline, Clock::now() + kPollInterval), is_finished);
    gone = client_has_gone();
  }
  --waiting_;
  wanted_until_ = Clock::now() + (gone ? kGrace : kRetryWindow);
  // A client that has only closed its sending side still reads the reply.
  finished_.wait_until(lock, deadline, is_finished);
  return reply_;
}

bool Job::Join() {
  const std::lock_guard lock(mutex_);
  wanted_until_ = Clock::now() + kRetryWindow;
  return !given_up_;
}

bool Job::GiveUpIfUnwanted() {
  const std::lock_guard lock(mutex_);
  given_up_ = given_up_ || (waiting_ == 0 && Clock::now() > wanted_until_);
  return given_up_;
}

std::optional<double> Job::FractionRead() const {
  const auto done = static_cast<double>(progress_.done);
  const auto total = static_cast<double>(progress_.total);
  return done < total ? std::optional(done / total) : std::nullopt;
}

void Job::Finish(HttpReply reply) {
  const std::lock_guard lock(mutex_);
  reply_ = std::move(reply);
  ended_ = Clock::now();
  finished_.notify_all();
}

std::optional<Job::Clock::time_point> Job::EndTime() {
  const std::lock_guard lock(mutex_);
  return ended_;
}

std::shared_ptr<Job> Jobs::StartOrJoin(const std::string& key, const std::string& subject,
                                       std::function<HttpReply(Job&)> work) {
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [](const auto& entry) {
    const auto ended = entry.second->EndTime();
    return ended && Job::Clock::now() - *ended > kUnclaimedLimit;
  });
  if (const auto same = jobs_.find(key); same != jobs_.end() && same->second->Join())
    return same->second;
  size_t all = 0;
  size_t alike = 0;
  for (const auto& [other_key, other] : jobs_) {
    if (other->EndTime()) continue;
    ++all;
    alike += other->subject_ == subject ? 1 : 0;
  }
  if (all >= kMostJobs || alike >= kMostJobsOnOneSubject)
    throw Refusal(kBusy, "the server has too many requests at work; try again in a moment");
  const auto job = std::make_shared<Job>(subject);
  std::thread([job, work = std::move(work)] {
    try {
      job->Finish(work(*job));
    } catch (...) {
      job->Finish(CaughtErrorReply());
    }
  }).detach();
  return jobs_[key] = job;
}

void Jobs::Forget(const std::string& key, const Job& job) {
  const std::lock_guard lock(mutex_);
  const auto entry = jobs_.find(key);
  if (entry != jobs_.end() && entry->second.get() == &job) jobs_.erase(entry);
}

}  // namespace stepscope::server
