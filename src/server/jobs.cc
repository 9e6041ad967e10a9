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
  constexpr std::chrono::milliseconds kLookEvery(100);
  const Clock::time_point deadline = Clock::now() + limit;
  const auto is_finished = [&] { return reply_.has_value(); };
  std::unique_lock lock(mutex_);
  ++waiting_;
  bool gone = false;
  while (!gone && !is_finished() && Clock::now() < deadline) {
    finished_.wait_until(lock, std::min(deadline, Clock::now() + kLookEvery), is_finished);
    gone = client_has_gone();
  }
  --waiting_;
  wanted_until_ = Clock::now() + (gone ? kGrace : kTimeToReturn);
  // A client that has only closed its sending side still reads the reply.
  finished_.wait_until(lock, deadline, is_finished);
  return reply_;
}

bool Job::Join() {
  const std::lock_guard lock(mutex_);
  wanted_until_ = Clock::now() + kTimeToReturn;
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
  finished_.notify_all();
}

std::shared_ptr<Job> Jobs::StartOrJoin(const std::string& key, const std::string& subject,
                                       std::function<HttpReply(Job&)> work) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) {
    return entry.second.ended && Clock::now() - *entry.second.ended > kUnclaimedLimit;
  });
  if (const auto same = entries_.find(key); same != entries_.end() && same->second.job->Join())
    return same->second.job;
  size_t all = 0;
  size_t alike = 0;
  for (const auto& [other_key, other] : entries_) {
    all += other.ended ? 0 : 1;
    alike += !other.ended && other.subject == subject ? 1 : 0;
  }
  if (all >= kMostJobs || alike >= kMostJobsOnOneSubject)
    throw Refusal(kBusy, "the server has too many requests at work; try again in a moment");
  auto job = std::make_shared<Job>();
  std::thread([this, key, job, work = std::move(work)] {
    HttpReply reply;
    try {
      reply = work(*job);
    } catch (...) {
      reply = CaughtErrorReply();
    }
    {
      const std::lock_guard ending(mutex_);
      const auto own = entries_.find(key);
      if (own != entries_.end() && own->second.job == job) own->second.ended = Clock::now();
    }
    job->Finish(std::move(reply));
  }).detach();
  entries_[key] = {subject, job};
  return job;
}

void Jobs::Forget(const std::string& key, const Job& job) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry != entries_.end() && entry->second.job.get() == &job) entries_.erase(entry);
}

}  // namespace stepscope::server
