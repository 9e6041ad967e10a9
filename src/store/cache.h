#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "command/command.h"
#include "store/discovery/capture.h"

// The cache on disk, of traces that were slow to read and of answers. Nothing here throws Error,
// and an entry that is damaged is a miss. A key is empty if there must be no entry.
namespace stepscope {

// The key changes with the file and with this program. Take it before reading the file.
std::string TraceKey(const HostFile& file);
std::optional<Trace> CachedTrace(const std::string& key);
bool FitsInCache(const Trace& trace);
// An estimate, for a local disk.
std::chrono::nanoseconds TimeToCache(const Trace& trace);
void CacheTrace(const std::string& key, const Trace& trace);

// All that an analysis's answer depends on, besides its captures.
std::string QuestionOf(const Command& analysis, const Request& request);
std::string EncodeAnswer(const Result& result);
Result DecodeAnswer(std::string_view bytes, const Command& analysis);

// An answer's key is its question, extended by each of its captures in turn.
std::string AnswerKey(std::string key, const Capture& capture);
std::optional<Result> CachedAnswer(const std::string& key, const Command& analysis);
void CacheAnswer(const std::string& key, const Result& result);

}  // namespace stepscope
