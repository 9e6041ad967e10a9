#include "import/chrome/chrome.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "import/chrome/assemble.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/parse/key_search.h"
#include "import/chrome/parse/text_stream.h"
#include "import/chrome/times.h"
#include "import/chrome/torch_cost/experts.h"
#include "import/chrome/xla_export.h"
#include "import/common/finish.h"
#include "import/common/graph_replays.h"

namespace stepscope::chrome {
namespace {

using Ending = ContentStream::Ending;

constexpr size_t kEventsInAFullExport = 1'000'000;

std::string AsUtf8(std::string_view head) {
  Column<char> text;
  TextStream(Input::Borrow(head)).AppendTo(text, head.size() + 1);
  return {text.begin(), text.size()};
}

bool StartsAsJson(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string::npos && (text[first] == '{' || text[first] == '[');
}

Caveats DamageOf(const Document& document, std::string_view host) {
  Caveats caveats = document.header.recorder_messages;
  caveats.Add("json-strings-repaired",
              "Strings held unescaped or mis-encoded characters. They are kept, with U+FFFD for "
              "bytes that are not UTF-8.",
              document.repairs.strings);
  caveats.Add("json-values-repaired",
              "Values that are not JSON, such as inf or nan, are taken as unknown.",
              document.repairs.values);
  caveats.Add("json-punctuation-repaired", "Stray or missing punctuation was passed over.",
              document.repairs.punctuation);
  caveats.Add("events-skipped", "Stretches of text that are too damaged to mend are left out.",
              document.repairs.abandoned);
  caveats.Add("events-skipped",
              "Events are left out that are beyond repair, or are samples, object snapshots or "
              "memory dumps.",
              document.skipped);
  if (document.event_lists > 1) {
    caveats.Add("json-concatenated",
                "The file holds several traces, one after another, and they are read as one. If "
                "they are copies or different ranks, totals are wrong: give each its own file.",
                document.event_lists);
  }
  if (document.ending == Ending::kDamaged) {
    caveats.Add("file-damaged",
                fmt::format("The compressed file of {} fails to decode or fails its checksum. "
                            "What came out of it is used, and may be wrong; copy it again.",
                            host));
  }
  if (document.events_cut) {
    caveats.Add("file-cut", fmt::format("The file of {} stops in the middle of its events. Whole "
                                        "events are used, so totals may be too low.",
                                        host));
  } else if (document.trailer_cut || document.ending == Ending::kCut) {
    caveats.Add("file-cut", fmt::format("The file of {} stops early, but after its events.", host));
  }
  return caveats;
}

std::vector<Argument> ReadArguments(const std::vector<std::string>& args, uint64_t record) {
  std::vector<Argument> arguments;
  const auto offset = static_cast<uint32_t>(record);
  const char* at = offset == 0 ? "" : args[record >> 32].data() + offset - 1;
  ForEachMember(at, [&](std::string_view key, std::string_view value) {
    arguments.push_back({TextOf({key.data() - 1, key.size() + 2}), Compact(value)});
  });
  std::ranges::sort(arguments, {}, &Argument::name);
  return arguments;
}

Trace ImportXlaExport(const Source& source, Document document, Chunking chunking,
                      Trace (*import_xspace)(const Source&)) {
  if (!source.keep_arguments) document = ReadDocument({source.host, source.input, true}, chunking);
  Caveats caveats = DamageOf(document, source.host);
  const bool capped = document.item_count + document.lane_names.size() >= kEventsInAFullExport;
  caveats.Add("events-capped",
              "JAX stops this file at a million events, and it has that many, so the end of the "
              "capture is missing. Read the .xplane.pb file that was written beside it.",
              capped ? 1 : 0);
  caveats.Add("json-export",
              "This is JAX's JSON export, which lacks the HLO and the links between threads. The "
              ".xplane.pb file that was written beside it has them.");
  const Source xspace{.host = source.host,
                      .input = Input::Own(ToXSpace(document)),
                      .keep_arguments = source.keep_arguments,
                      .known_to_be_cut = capped || document.events_cut};
  document = {};
  Trace trace = import_xspace(xspace);
  caveats.Add(trace.caveats);
  trace.caveats = std::move(caveats);
  return trace;
}

}  // namespace

bool LooksLikeJson(std::string_view head) {
  const std::string text = AsUtf8(head);
  // A log line, a comment or a code fence may have been saved in front of it.
  return StartsAsJson(text) || Contains(text, "\"traceEvents\"");
}

bool Recognizes(std::string_view head) {
  const std::string text = AsUtf8(head);
  if (!StartsAsJson(text)) return false;
  for (size_t at = 0; (at = FindBoundary(text, at)) != std::string::npos; ++at) {
    const std::optional<KeyAt> key = FindKeyAt(text, at);
    if (!key || IsAnyOf(key->name, {"traceEvents", "baseTimeNanoseconds", "distributedInfo",
                                    "deviceProperties", "displayTimeUnit"})) {
      return true;
    }
  }
  return false;
}

bool LooksWhole(std::string_view content) {
  // A complete document ends with a bracket that closes the event list or follows it. Zero bytes
  // are removed so that UTF-16 works too.
  constexpr size_t kTailBytes = 4096;
  std::string tail(content.substr(content.size() - std::min(content.size(), kTailBytes)));
  std::erase_if(tail, [](char c) { return IsSpace(c) || c == '\0'; });
  const size_t list_end = std::max(tail.rfind("}]") + 1, tail.rfind("[]") + 1);
  const size_t last_phase = tail.rfind("\"ph\":") + 1;
  return (tail.ends_with('}') || tail.ends_with(']')) &&
         (last_phase == 0 || list_end > last_phase || Contains(tail, "},]"));
}

Trace Import(const Source& source, Trace (*import_xspace)(const Source&), Chunking chunking) {
  Document document = ReadDocument(source, chunking);
  if (document.item_count == 0) {
    if (document.ending == Ending::kDamaged) {
      throw Error("is damaged: its compressed data does not decode; copy it again from its source");
    }
    if (document.events_cut || (document.trailer_cut && !document.has_event_list)) {
      throw Error("is cut short before its first whole event; copy it again, or capture again");
    }
    if (!document.has_event_list ||
        (document.repairs.total() + document.skipped > 0 && document.lane_names.empty())) {
      throw Error("is JSON, but holds no trace events; give a file that a profiler wrote");
    }
  }
  if (IsXlaExport(document))
    return ImportXlaExport(source, std::move(document), chunking, import_xspace);

  TraceBuilder builder(source.keep_arguments);
  Trace& trace = builder.trace();
  const int64_t rank = document.header.rank.value_or(-1);
  if (rank >= 0) trace.rank = rank;
  trace.host = rank >= 0 ? fmt::format("rank {}", rank) : source.host;
  if (source.has_stages) document.event_lists = 1;
  trace.caveats = DamageOf(document, trace.host);
  const auto attribute_replays = [&](Draft& draft) {
    AttributeReplays(draft, source.graph_files, [&](const std::string& path) {
      return Import({source.host, Input::Open(path)}, import_xspace);
    });
  };
  builder.conventions() = {.markers_time_steps = true,
                           .scopes_from_nesting = true,
                           .cut = document.events_cut,
                           .has_stages = source.has_stages,
                           .refine_ops = {CostExperts, attribute_replays}};
  ResolveTimes(document, trace.caveats);
  Assemble(document, builder);
  if (source.keep_arguments) {
    trace.arguments = [args = std::move(document.args)](uint64_t record) {
      return ReadArguments(args, record);
    };
  }
  document = {};
  return FinishImport(builder);
}

}  // namespace stepscope::chrome
