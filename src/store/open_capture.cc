#include "store/open_capture.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "import/formats.h"
#include "io/content.h"
#include "io/zip.h"
#include "timeline/timeline.h"
#include "trace/snapshot.h"

namespace stepscope {
namespace {

size_t BytesOf(const Trace& trace) {
  constexpr size_t kBytesPerEvent = 28;
  constexpr size_t kBytesPerWorkItem = 27;  // With what analyses keep in the memo.
  size_t bytes = trace.events.start.size() * kBytesPerEvent + trace.labels.size() * sizeof(Label) +
                 trace.ops.size() * sizeof(Op) + trace.steps.size() * sizeof(Step);
  for (const Device& device : trace.devices)
    bytes += device.work.size() * kBytesPerWorkItem + device.executions.size() * sizeof(Execution);
  for (const Column<char>& text : trace.text) bytes += text.size();
  for (const Column<Allocation>& batch : trace.allocations)
    bytes += batch.size() * sizeof(Allocation);
  for (size_t i = 0; trace.snapshot && i < trace.snapshot->devices.size(); ++i)
    bytes += trace.snapshot->devices[i].changes.size() * sizeof(MemoryChange);
  for (const Program& program : trace.programs) bytes += program.hlo.size();
  return bytes;
}

// Estimates the memory of events' arguments, which is none if they are read from mapped files.
size_t ArgumentBytes(const Capture& capture) {
  constexpr size_t kBytesPerEvent = 160;
  const auto is_mapped = [](const HostFile& file) {
    return HasSuffix(file.path, Suffix::kArgumentsInFile);
  };
  size_t events = 0;
  for (const auto& host : capture.hosts) events += host->event_count;
  return std::ranges::all_of(capture.files, is_mapped) ? 0 : events * kBytesPerEvent;
}

// How many times larger a file is once it is decompressed, estimated from its first megabyte.
double ExpansionOf(const HostFile& file) {
  constexpr double kUsualInAZip = 10;
  try {
    const auto input = file.input ? file.input : Input::Open(file.Location());
    if (ZipReader::Recognizes(input->bytes())) return kUsualInAZip;
    if (!ContentStream::IsCompressed(input->bytes())) return 1;
    const auto stream = ContentStream::Open(input);
    Column<char> start(size_t{1} << 20);
    const size_t unpacked = stream->Read(start);
    return static_cast<double>(unpacked) / static_cast<double>(stream->stored_bytes_read() + 1);
  } catch (const Error&) {
    return 1;
  }
}

}  // namespace

size_t ExpectedBytes(const Capture& capture) {
  constexpr double kPerByteOfContent = 3;
  constexpr size_t kForAnyCapture = size_t{64} << 10;
  // A job's hosts are alike, and there may be thousands.
  constexpr size_t kFilesSampled = 16;
  double expansion = 1;
  double stored = 0;
  for (size_t i = 0; i < capture.files.size(); ++i) {
    if (i < kFilesSampled) expansion = std::max(expansion, ExpansionOf(capture.files[i]));
    stored += static_cast<double>(capture.files[i].size);
  }
  return kForAnyCapture + static_cast<size_t>(stored * expansion * kPerByteOfContent);
}

bool OpenCapture::Holds(Reads reads) {
  const std::lock_guard lock(mutex_);
  return !found_.hosts.empty() || (loaded_ && reads_ >= reads);
}

void OpenCapture::AwaitLoader(std::unique_lock<std::mutex>& lock, Progress& progress) {
  ++waiting_;
  const std::shared_ptr<void> leave(nullptr, [&](void*) { --waiting_; });
  while (loader_ != nullptr) {
    progress.total = loader_->total.load();
    progress.done = loader_->done.load();
    ThrowIfCancelled();
    load_ended_.wait_for(lock, std::chrono::milliseconds(50));
  }
  progress.done = progress.total = 0;
}

Capture OpenCapture::Load(const ReadOptions& options, Progress& progress) {
  if (!found_.hosts.empty()) return found_;
  std::unique_lock lock(mutex_);
  AwaitLoader(lock, progress);
  if (loaded_ && reads_ >= options.reads) return *loaded_;
  loaded_.reset();
  host_bytes_ = 0;
  loader_ = &progress;
  lock.unlock();
  const std::shared_ptr<void> end_load(nullptr, [&](void*) {
    if (!lock.owns_lock()) lock.lock();
    loader_ = nullptr;
    load_ended_.notify_all();
  });
  const IsCancelled* own = CancellationScope::Current();
  const IsCancelled unwanted = [&] { return own != nullptr && waiting_ == 0 && (*own)(); };
  const CancellationScope scope(&unwanted);
  progress.total = found_.bytes();
  Capture capture = LoadCapture(found_, options, progress);
  size_t bytes = options.reads == Reads::kArguments ? ArgumentBytes(capture) : 0;
  for (const auto& host : capture.hosts) bytes += sizeof(Trace) + BytesOf(*host);
  lock.lock();
  loaded_ = capture;
  reads_ = options.reads;
  host_bytes_ = bytes;
  lacks_a_host_ = LacksAHost(capture.caveats);
  return capture;
}

Caveats OpenCapture::Read(ReadOptions options, Progress& progress,
                          const std::function<void(const Hosts&)>& take) {
  if (holding_ == Holding::kEverything) options.reads = Reads::kArguments;
  if (holding_ == Holding::kNothing && !Holds(options.reads))
    return ReadBatches(found_, options, progress, take);
  const Capture loaded = Load(options, progress);
  take(loaded.hosts);
  return loaded.caveats;
}

const timeline::Timeline& OpenCapture::Timeline(bool use_cache, Progress& progress) {
  if (indexed_) return *timeline_;
  const Capture capture = Load({Reads::kArguments, use_cache}, progress);
  const std::lock_guard lock(indexing_);
  if (!timeline_) {
    timeline_ = std::make_shared<const timeline::Timeline>(capture.hosts, capture.caveats);
    timeline_bytes_ = timeline_->bytes();
    indexed_ = true;
  }
  return *timeline_;
}

std::optional<std::string> OpenCapture::FindAnswer(const std::string& question) {
  const std::lock_guard lock(mutex_);
  const auto known = answers_.find(question);
  return known == answers_.end() ? std::nullopt : std::optional(known->second);
}

void OpenCapture::KeepAnswer(const std::string& question, std::string answer) {
  constexpr size_t kMostAnswerBytes = 64 << 20;
  const size_t size = question.size() + answer.size();
  if (size > kMostAnswerBytes) return;
  const std::lock_guard lock(mutex_);
  if (answer_bytes_ + size > kMostAnswerBytes) {
    answers_.clear();
    answer_bytes_ = 0;
  }
  if (answers_.emplace(question, std::move(answer)).second) answer_bytes_ += size;
}

}  // namespace stepscope
