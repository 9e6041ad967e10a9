#include "server/jobs.h"

#include <thread>

namespace stepscope::server {
namespace {

constexpr size_t kMostJobs = 512;
constexpr size_t kMostJobsOnOneSubject = 128;
constexpr std::chrono::seconds kUnclaimedLimit{30};

}  // namespace

std::optional<HttpReply> Job::Await(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  finished_.wait_for(lock, limit, [&] { return reply_.has_value(); });
  return reply_;
}

void Job::Follow(std::shared_ptr<const Progress> progress) {
  const std::lock_guard lock(mutex_);
  progress_ = std::move(progress);
}

std::optional<double> Job::FractionRead() {
  const std::lock_guard lock(mutex_);
  if (!progress_ || progress_->done >= progress_->total) return std::nullopt;
  return static_cast<double>(progress_->done) / static_cast<double>(progress_->total);
}

void Job::Finish(HttpReply reply) {
  Follow(nullptr);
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
  if (const auto same = entries_.find(key); same != entries_.end()) return same->second.job;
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
      entries_[key].ended = Clock::now();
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
