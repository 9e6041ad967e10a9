#include "server/open_capture.h"

#include "base/error.h"
#include "io/content.h"
#include "io/zip.h"
#include "store/run.h"
#include "timeline/timeline.h"

namespace stepscope::server {
namespace {

size_t BytesOf(const Trace& trace) {
  constexpr size_t kBytesPerEvent = 36;
  constexpr size_t kBytesPerWorkItem = 13;
  size_t bytes = trace.events.start.size() * kBytesPerEvent + trace.labels.size() * sizeof(Label) +
                 trace.ops.size() * sizeof(Op) + trace.steps.size() * sizeof(Step);
  for (const Device& device : trace.devices)
    bytes += device.work.size() * kBytesPerWorkItem + device.executions.size() * sizeof(Execution);
  for (const Column<char>& text : trace.text) bytes += text.size();
  for (const Column<Allocation>& batch : trace.allocations)
    bytes += batch.size() * sizeof(Allocation);
  for (const Program& program : trace.programs) bytes += program.hlo.size();
  return bytes;
}

// Arguments stay as text, unless they can be read again from a mapped XPlane file.
size_t ArgumentBytes(const Capture& capture) {
  constexpr size_t kBytesPerEvent = 160;
  size_t mapped = 0;
  for (const HostFile& file : capture.files) mapped += file.path.ends_with(".xplane.pb") ? 1 : 0;
  size_t events = 0;
  for (const auto& host : capture.hosts) events += host->event_count;
  return mapped == capture.files.size() ? 0 : events * kBytesPerEvent;
}

// Judged by its start.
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

const Capture& OpenCapture::Loaded() {
  const std::lock_guard lock(loading_);
  if (capture_.hosts.empty()) {
    progress_.done = progress_.total = 0;
    capture_ = LoadCapture(capture_, use_cache_, progress_);
    for (const auto& host : capture_.hosts) bytes_ += BytesOf(*host);
    bytes_ += ArgumentBytes(capture_);
  }
  return capture_;
}

const timeline::Timeline& OpenCapture::Timeline() {
  const Capture& capture = Loaded();
  const std::lock_guard lock(indexing_);
  if (!timeline_) {
    timeline_ = std::make_shared<const timeline::Timeline>(capture.hosts, capture.caveats);
    bytes_ += timeline_->bytes();
  }
  return *timeline_;
}

std::string OpenCapture::Remembered(const std::string& question,
                                    const std::function<std::string()>& answer) {
  constexpr size_t kMostAnswerBytes = 64 << 20;
  std::unique_lock lock(remembering_);
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;
  lock.unlock();
  std::string text = answer();
  lock.lock();
  const size_t size = question.size() + text.size();
  if (answer_bytes_ + size > kMostAnswerBytes) {
    answers_.clear();
    bytes_ -= std::exchange(answer_bytes_, 0);
  }
  if (size <= kMostAnswerBytes && answers_.emplace(question, text).second) {
    answer_bytes_ += size;
    bytes_ += size;
  }
  return text;
}

}  // namespace stepscope::server
