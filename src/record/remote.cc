#include "record/remote.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <latch>
#include <protozero/pbf_writer.hpp>
#include <thread>

#include "base/once.h"
#include "base/text.h"
#include "base/wire.h"
#include "io/input.h"
#include "io/output_file.h"
#include "io/process.h"
#include "record/grpc.h"
#include "record/request.h"
#include "runs/captures.h"
#include "runs/documents.h"

namespace stepscope {
namespace {

using Action = RemoteRequest::Action;

constexpr double kConnectSeconds = 5;

// Field numbers, from profiler_options.proto and profiler_service.proto in TSL.
struct OptionsField {
  static constexpr uint32_t kIncludeDatasetOps = 1, kHostTracerLevel = 2, kDeviceTracerLevel = 3,
                            kPythonTracerLevel = 4, kVersion = 5, kEnableHloProto = 7,
                            kStartTimestampNs = 8, kDurationMs = 9, kAdvancedConfiguration = 12;
};
struct AdvancedValueField {
  static constexpr uint32_t kString = 1, kBool = 2, kInt64 = 3;
};
struct RequestField {
  static constexpr uint32_t kDurationMs = 1, kOptions = 4, kRepositoryRoot = 5, kSessionId = 6,
                            kHostName = 7, kEmitXspace = 9;
};
struct ResponseField {
  static constexpr uint32_t kEmptyTrace = 7, kXspace = 8;
};
struct TerminateField {
  static constexpr uint32_t kSessionId = 1;
};

bool StoresFiles(Action action) {
  return action == Action::kProfile || action == Action::kSnapshot;
}

std::string Method(std::string_view name) {
  return fmt::format("/tensorflow.ProfilerService/{}", name);
}

std::string WithPort(const std::string& host) {
  const bool has_port = Contains(AfterLast(host, "]"), ":");
  const auto port = ParseNumber<uint16_t>(AfterLast(host, ":"));
  if (host.empty() || host.starts_with(':') || Contains(host, "/") || (has_port && !port))
    throw UsageError(fmt::format("--hosts takes a list like a:9999,b:9999, not '{}'", host));
  return has_port ? host : host + ":9999";
}

std::string FileStem(std::string address) {
  std::erase_if(address, [](char c) { return c == '[' || c == ']'; });
  std::replace(address.begin(), address.end(), ':', '_');
  return address;
}

std::string FileNameOf(const std::string& address) { return FileStem(address) + ".xplane.pb"; }

// Encodes a tensorflow.ProfileOptions.
std::string EncodeOptions(const RemoteRequest& request, uint64_t start_unix_ns) {
  std::string bytes;
  protozero::pbf_writer options(bytes);
  options.add_bool(OptionsField::kIncludeDatasetOps, true);
  options.add_uint32(OptionsField::kHostTracerLevel, request.tracers.host_level.value_or(2));
  options.add_uint32(OptionsField::kDeviceTracerLevel, request.tracers.device_level.value_or(1));
  options.add_uint32(OptionsField::kPythonTracerLevel, request.tracers.python_level.value_or(0));
  options.add_uint32(OptionsField::kVersion, 1);  // Without it, the server ignores the options.
  options.add_bool(OptionsField::kEnableHloProto, true);
  options.add_uint64(OptionsField::kStartTimestampNs, start_unix_ns);
  if (request.action == Action::kProfile)
    options.add_uint64(OptionsField::kDurationMs, std::llround(request.seconds * 1e3));
  for (const auto& [key, text] : request.tracers.advanced) {
    protozero::pbf_writer entry(options, OptionsField::kAdvancedConfiguration);
    entry.add_string(MapEntryField::kKey, key);
    protozero::pbf_writer value(entry, MapEntryField::kValue);
    if (const auto number = ParseNumber<int64_t>(text)) {
      value.add_int64(AdvancedValueField::kInt64, *number);
    } else if (IsAnyOf(text, {"true", "false"})) {
      value.add_bool(AdvancedValueField::kBool, text == "true");
    } else {
      value.add_string(AdvancedValueField::kString, text);
    }
  }
  return bytes;
}

// Calls the profiler servers of all hosts at once, with one thread for each.
class ProfilerClient {
 public:
  ProfilerClient(RemoteRequest request, const std::atomic<bool>& end_early)
      : request_(std::move(request)),
        end_early_(end_early),
        connected_(static_cast<std::ptrdiff_t>(request_.hosts.size())) {}

  RemoteCapture CallAll() {
    if (StoresFiles(request_.action)) OpenFolder();
    RemoteCapture capture{folder_, std::vector<HostOutcome>(request_.hosts.size())};
    {
      std::vector<std::jthread> threads;
      for (size_t i = 0; i < request_.hosts.size(); ++i) {
        capture.hosts[i].host = request_.hosts[i];
        threads.emplace_back([this, &outcome = capture.hosts[i]] { CallHost(outcome); });
      }
    }
    if (StoresFiles(request_.action)) CloseFolder(capture);
    return capture;
  }

 private:
  // Writing the marker now reveals an unwritable folder before any host is profiled.
  void OpenFolder() {
    const std::string base = request_.name.empty() ? NameFromTime() : request_.name;
    for (int count = 1;; ++count) {
      session_ = count == 1 ? base : fmt::format("{}_{}", base, count);
      folder_ = fmt::format("{}/plugins/profile/{}", storage::Trimmed(request_.output), session_);
      if (storage::List(folder_, storage::Depth::kChildren).empty()) break;
      if (!request_.name.empty()) throw Error(folder_ + ": exists already; give another --name");
    }
    if (storage::IsBucket(folder_)) scratch_ = std::make_unique<ScratchFolder>();
    storage::Put(Marker(), "");
  }

  void CloseFolder(RemoteCapture& capture) {
    std::vector<std::pair<std::string, std::string>> uploads;
    for (const HostOutcome& host : capture.hosts) {
      std::error_code error;
      if (scratch_ && std::filesystem::exists(LocalFile(host), error))
        uploads.emplace_back(LocalFile(host), host.file);
    }
    try {
      storage::Copy(uploads);
    } catch (const Error& error) {
      const std::string kept = scratch_.release()->PathOf("");
      throw Error(fmt::format("{}. The capture is kept in {}", error.what(), kept));
    }
    storage::Remove(Marker());
    std::error_code not_empty;
    if (!scratch_) std::filesystem::remove(folder_, not_empty);
  }

  std::string Marker() const { return fmt::format("{}/{}", folder_, runs::kIncompleteMarker); }

  std::string LocalFile(const HostOutcome& outcome) const {
    const std::string name = FileNameOf(outcome.host);
    return scratch_ ? scratch_->PathOf(name) : folder_ + '/' + name;
  }

  void CallHost(HostOutcome& outcome) {
    std::optional<GrpcCall> call;
    try {
      call.emplace(outcome.host, kConnectSeconds);
    } catch (const Error& error) {
      outcome.failure = error.what();
    }
    // All hosts start together, however long each took to connect.
    connected_.arrive_and_wait();
    if (!call) return;
    try {
      Call(*call, outcome);
    } catch (const GrpcError& error) {
      outcome.failure = Explain(error);
    } catch (const MalformedWire&) {
      outcome.failure = "sent a reply that is not a profile; check the port";
    } catch (const std::exception& error) {
      outcome.failure = error.what();
    }
  }

  void Call(const GrpcCall& call, HostOutcome& outcome) {
    const auto send = [&](std::string_view method, std::string_view message) {
      call.Invoke(
          Method(method), message, request_.timeout_seconds, [](std::string_view) {},
          [this] { ThrowIfInterrupted(); });
    };
    switch (request_.action) {
      case Action::kStartContinuous:
        return send("StartContinuousProfiling", EncodeRequest(outcome.host));
      case Action::kStopContinuous:
        return send("StopContinuousProfiling", "");
      case Action::kSnapshot:
        return Receive(call, "GetSnapshot", "", outcome);
      case Action::kProfile:
        return Receive(call, "Profile", EncodeRequest(outcome.host), outcome);
    }
  }

  void ThrowIfInterrupted() const {
    if (end_early_) throw Error("was interrupted");
  }

  // Encodes a tensorflow.ProfileRequest.
  std::string EncodeRequest(const std::string& host) {
    start_chosen_.Do([this] {
      constexpr double kStartDelaySeconds = 0.2;
      if (request_.hosts.size() > 1 && request_.action == Action::kProfile)
        start_unix_ns_ = static_cast<uint64_t>((runs::UnixNow() + kStartDelaySeconds) * 1e9);
    });
    std::string bytes;
    protozero::pbf_writer message(bytes);
    message.add_uint64(RequestField::kDurationMs, std::llround(request_.seconds * 1e3));
    message.add_message(RequestField::kOptions, EncodeOptions(request_, start_unix_ns_));
    // An old server writes its profile here itself, which works for a shared disk or a bucket.
    if (!folder_.empty())
      message.add_string(RequestField::kRepositoryRoot,
                         storage::Parent(storage::Absolute(folder_)));
    message.add_string(RequestField::kSessionId, session_.empty() ? "continuous" : session_);
    message.add_string(RequestField::kHostName, FileStem(host));
    message.add_bool(RequestField::kEmitXspace, true);
    return bytes;
  }

  void Receive(const GrpcCall& call, std::string_view method, const std::string& message,
               HostOutcome& outcome) const {
    // The reply goes to a file, since the replies of many hosts may not fit in memory.
    const OutputFile reply(LocalFile(outcome));
    std::ofstream stream(reply.draft(), std::ios::binary);
    bool terminated = false;
    call.Invoke(
        Method(method), message, request_.seconds + request_.timeout_seconds,
        [&](std::string_view piece) {
          stream.write(piece.data(), static_cast<std::streamsize>(piece.size()));
        },
        [&] {
          if (request_.action != Action::kProfile) ThrowIfInterrupted();
          if (end_early_ && !std::exchange(terminated, true)) Terminate(outcome.host);
        });
    stream.close();
    if (!stream) throw Error("sent more than " + folder_ + " has room for; free some disk space");

    const std::string file = folder_ + '/' + FileNameOf(outcome.host);
    const auto input = Input::Open(reply.draft());
    bool empty = false;
    for (WireReader fields(input->bytes()); fields.Next();) {
      if (fields.field() == ResponseField::kEmptyTrace) empty = fields.Unsigned() != 0;
      if (fields.field() == ResponseField::kXspace && !fields.Bytes().empty()) {
        WriteFile(LocalFile(outcome), fields.Bytes());
        outcome.bytes = fields.Bytes().size();
      }
    }
    if (outcome.bytes == 0) {
      const storage::Entries written = storage::List(file, storage::Depth::kChildren);
      if (written.empty()) {
        throw Error(empty ? "recorded nothing; check that the job was at work, or capture longer"
                          : "is too old to send its profile, and wrote it on its own disk; give "
                            "-o a folder or a bucket that both machines reach");
      }
      outcome.bytes = written[0].size;
    }
    outcome.file = file;
  }

  void Terminate(const std::string& host) const {
    std::string message;
    protozero::pbf_writer(message).add_string(TerminateField::kSessionId, session_);
    GrpcCall(host, kConnectSeconds)
        .Invoke(
            Method("Terminate"), message, kConnectSeconds, [](std::string_view) {}, [] {});
  }

  std::string Explain(const GrpcError& error) const {
    if (error.code() == GrpcError::kUnimplemented) {
      return request_.action == Action::kProfile
                 ? "is a gRPC server, but not a profiler's; check the port"
                 : "has no continuous profiling; it needs a newer JAX";
    }
    if (error.code() == GrpcError::kNotFound && request_.action != Action::kProfile)
      return "is not profiling continuously; start that with --start-continuous";
    if (error.code() == GrpcError::kAlreadyExists || Contains(error.what(), "Another profiling"))
      return "is being profiled already; wait for that to end, or use --stop-continuous";
    return fmt::format("answered with gRPC status {}: {}", error.code(), error.what());
  }

  const RemoteRequest request_;
  const std::atomic<bool>& end_early_;
  std::latch connected_;
  Once start_chosen_;
  uint64_t start_unix_ns_ = 0;
  std::string session_;
  std::string folder_;
  std::unique_ptr<ScratchFolder> scratch_;  // Set if the folder is in a bucket.
};

}  // namespace

RemoteCapture CallProfilers(RemoteRequest request, const std::atomic<bool>& end_early) {
  CheckCaptureName(request.name);
  std::vector<std::string> hosts;
  for (const std::string& host : request.hosts) {
    if (std::ranges::count(hosts, WithPort(host)) == 0) hosts.push_back(WithPort(host));
  }
  if (hosts.empty()) throw UsageError("--hosts needs at least one HOST:PORT");
  if (request.output.empty() && StoresFiles(request.action))
    throw UsageError("a capture from --hosts needs -o DIR");
  request.hosts = std::move(hosts);
  RemoteCapture capture = ProfilerClient(std::move(request), end_early).CallAll();
  if (std::ranges::none_of(capture.hosts, [](auto& host) { return host.failure.empty(); })) {
    const size_t others = capture.hosts.size() - 1;
    throw Error(fmt::format("{}: {}{}", capture.hosts[0].host, capture.hosts[0].failure,
                            others > 0 ? fmt::format(" (all {} hosts failed)", others + 1) : ""));
  }
  return capture;
}

}  // namespace stepscope
