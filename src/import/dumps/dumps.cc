#include "import/dumps/dumps.h"

#include "base/error.h"
#include "base/text.h"
#include "io/content.h"
#include "trace/builder.h"

namespace stepscope::dumps {
namespace {

bool IsJson(std::string_view head) {
  ConsumePrefix(head, "\xef\xbb\xbf");
  const size_t first = head.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && head[first] == '{';
}

Document ReadDocument(const Source& source) {
  std::shared_ptr<const Input> input = source.input;
  if (ContentStream::IsCompressed(input->bytes())) {
    const auto stream = ContentStream::Open(input);
    input = Input::Own(stream->ReadAll());
    if (stream->ending() == ContentStream::Ending::kDamaged)
      throw Error("is damaged: its compressed data does not decode; copy it again from its source");
  }
  if (IsJson(input->bytes())) return ReadJson(input->bytes());
  return ReadPickle(input->bytes(), [&](std::string_view passed) {
    input->Release(passed);
    if (source.progress != nullptr && input == source.input) source.progress->done += passed.size();
  });
}

}  // namespace

bool IsPickle(std::string_view head) {
  constexpr char kNewestProtocol = 5;
  if (head.starts_with('\x80'))
    return head.size() > 2 && head[1] >= 2 && head[1] <= kNewestProtocol;
  // The two oldest protocols have no header, and start with a dictionary or a class.
  const std::vector<std::string_view> lines = Split(head.substr(0, 256), '\n');
  return StartsWithAny(head, {"(dp0\n", "}q"}) ||
         (head.starts_with('c') && lines.size() > 2 && StartsWithAny(lines[2], {"p0", "q", "("}) &&
          !Contains(lines[0], " "));
}

bool Recognizes(std::string_view head) {
  if (IsJson(head))
    return ContainsAny(head, {"\"collective_seq_id\"", "\"pg_status\""}) &&
           !Contains(head, "\"traceEvents\"");
  return IsPickle(head) &&
         (ContainsAny(head, {"device_traces", "pg_config", "collective_seq_id"}) ||
          (Contains(head, "total_size") && Contains(head, "blocks")));
}

bool LooksWhole(std::string_view content) { return IsJson(content) || content.ends_with('.'); }

Trace Import(const Source& source) {
  const Document document = ReadDocument(source);
  const auto has = [&](std::string_view key) { return document.At(document.root, key) != Ref{}; };
  Trace trace = TraceBuilder(/*keep_records=*/false).Finish();
  trace.host = source.host;
  trace.caveats = {};
  if (has("entries") || has("pg_config")) {
    trace.flight =
        std::make_shared<FlightRecord>(ReadFlightRecord(document, AfterLast(source.host, "/")));
  } else if (has("segments") ||
             (document.root.type() == Ref::kList && document.Key("blocks") != Ref{})) {
    trace.snapshot = std::make_shared<MemorySnapshot>(ReadSnapshot(document, trace.caveats));
  } else {
    throw Error(
        "is a pickle, but neither a memory snapshot nor a flight-recorder dump of PyTorch's");
  }
  return trace;
}

}  // namespace stepscope::dumps
