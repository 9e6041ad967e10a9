#include "graph/arrivals.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "trace/work.h"

namespace stepscope::graph {
namespace {

class DeviceReader {
 public:
  DeviceReader(const Trace& trace, DeviceId id, const IntervalSet* compute, HostArrivals& host)
      : trace_(trace), id_(id), device_(trace.devices[id]), compute_(compute), host_(host) {}

  void Read(size_t most) {
    const size_t first = host_.arrivals.size();
    for (const EventId barrier : BarriersOf(trace_, id_)) Add(barrier, StepAt(barrier), true);
    // On a TPU, the start and done ops only bracket the span on the asynchronous line. Without that
    // line, the done op is the wait; the start op is instant, and would give an absurd bandwidth.
    bool has_spans = false;
    for (const Track& track : trace_.tracks) {
      if (track.device != id_ || track.kind != TrackKind::kInFlight) continue;
      for (EventId event = track.first; event < track.end; ++event) {
        if (trace_.label(event).activity != Activity::kCommunication) continue;
        Add(event, StepAt(event), true);
        has_spans = true;
      }
    }
    std::vector<bool> arrives;
    arrives.reserve(trace_.labels.size());
    for (const Label& label : trace_.labels) arrives.push_back(Arrives(label, has_spans));
    const Work& work = device_.work;
    const bool any = std::ranges::count(arrives, true) > 0;
    for (size_t item = 0; any && item < work.size(); ++item) {
      if (arrives[trace_.events.label[work.event[item]]])
        Add(work.event[item], work.step[item], work.BeginsOp(item));
    }
    std::vector<Arrival>& all = host_.arrivals;
    const auto by_start = [](const Arrival& a, const Arrival& b) {
      return a.time.start < b.time.start;
    };
    const auto own = all.begin() + static_cast<ptrdiff_t>(first);
    if (!std::is_sorted(own, all.end(), by_start)) std::stable_sort(own, all.end(), by_start);
    if (all.size() - first <= most) return;
    host_.listed_until = std::min(host_.listed_until, all[first + most].time.start);
    all.resize(first + most);
  }

 private:
  bool Arrives(const Label& label, bool has_spans) const {
    const NameTraits& traits = label.traits;
    const bool brackets = has_spans ? traits.async_start || traits.async_done
                                    : device_.kind == DeviceKind::kTpu && traits.async_start;
    const bool only_schedules = label.role == Role::kOperator && !traits.runs_collective;
    return label.activity == Activity::kCommunication && !brackets && !only_schedules;
  }

  // For an event that is not work, the step of the work that is running at its middle.
  StepId StepAt(EventId event) const {
    const Picos time = trace_.events.time(event).middle();
    const std::vector<Execution>& executions = device_.executions;
    const auto after = std::ranges::partition_point(
        executions, [&](const Execution& execution) { return execution.time.start <= time; });
    return after == executions.begin() ? kNone : after[-1].step;
  }

  uint32_t ChannelOf(LabelId id) {
    if (const uint32_t* known = Find(by_label_, id)) return *known;
    const Label& label = trace_.labels[id];
    const Collective& collective = label.collective;
    const bool compiled = label.op != kNone && trace_.ops[label.op].program != kNone;
    const std::string_view op = compiled ? trace_.ops[label.op].name : "";
    const std::string_view kind = label.collective_kind.empty() ? "other" : label.collective_kind;
    const auto [entry, added] =
        channels_.try_emplace({kind, collective.group, op, collective.group_size,
                               collective.message_bytes, collective.peer},
                              host_.channels.size());
    if (added) {
      host_.channels.push_back({id_, std::string(kind), std::string(collective.group),
                                std::string(op), collective.group_size, collective.message_bytes,
                                collective.peer});
    }
    return by_label_[id] = entry->second;
  }

  void Add(EventId event, StepId step, bool begins_op) {
    const uint32_t channel = ChannelOf(trace_.events.label[event]);
    const TimeRange time = trace_.events.time(event);
    const auto [latest, is_first] = latest_.try_emplace(channel);
    if (begins_op || is_first || host_.channels[channel].op.empty()) {
      latest.value() = host_.arrivals.size();
      ++host_.channels[channel].count;
      Arrival& begun = host_.arrivals.emplace_back(
          Arrival{.time = time, .event = event, .channel = channel, .step = step});
      if (step != kNone && !trace_.steps_inferred)
        begun.marker = HashOf(trace_.steps[step].kind, trace_.steps[step].number);
      if (const uint64_t* number = Find(trace_.sequence_numbers, event)) begun.sequence = *number;
    }
    Arrival& arrival = host_.arrivals[latest->second];
    if (time.duration() > trace_.events.duration[arrival.event]) arrival.event = event;
    arrival.time.Include(time);
    arrival.busy += time.duration();
    arrival.exposed += time.duration() - (compute_ == nullptr ? 0 : compute_->Covered(time));
  }

  const Trace& trace_;
  DeviceId id_;
  const Device& device_;
  const IntervalSet* compute_;
  HostArrivals& host_;
  HashMap<LabelId, uint32_t> by_label_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, std::optional<uint32_t>,
                      std::optional<double>, std::optional<int64_t>>,
           uint32_t>
      channels_;
  HashMap<uint32_t, size_t> latest_;  // By channel.
};

}  // namespace

HostArrivals FindArrivals(const Trace& trace, const std::vector<const IntervalSet*>& compute,
                          size_t most) {
  HostArrivals host{trace.origin_unix_ns, trace.rank};
  for (DeviceId id = 0; id < trace.devices.size(); ++id)
    DeviceReader(trace, id, compute.empty() ? nullptr : compute[id], host).Read(most);
  host.arrivals.shrink_to_fit();
  return host;
}

}  // namespace stepscope::graph
