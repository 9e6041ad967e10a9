#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/common/modules.h"
#include "analysis/common/rows.h"
#include "base/text.h"

namespace stepscope {
namespace {

struct Transfers {
  std::string type;
  std::string send;
  std::string receive;
  std::optional<double> bytes;
  int64_t count = 0;
  PicoSum stall = 0;
  PicoSum slack = 0;
  PicoSum observed = 0;

  void Add(const Transfers& more) {
    *this = {more.type,          more.send,          more.receive,       more.bytes,
             count + more.count, stall + more.stall, slack + more.slack, observed + more.observed};
  }
};

using TransferRow = Keyed<std::string, Transfers>;
using Row = const TransferRow&;

template <PicoSum Transfers::*time>
double Mean(Row row) {
  return ToMs(row.*time) / static_cast<double>(row.count);
}

const Schema<TransferRow> kTransfers{
    "transfers",
    "One row for each collective between TPU slices, over all devices. The most stall comes first.",
    {{"rendezvous", Unit::kText, &TransferRow::key,
      "The name that pairs the collective's sends and receives."},
     {"type", Unit::kText, &Transfers::type, "ALL_REDUCE, ALL_GATHER and so on."},
     {"count", Unit::kInteger, &Transfers::count,
      "The number of transfers, each from a send to its recv-done."},
     {"total_stall_ms", Unit::kMs, &Transfers::stall,
      "The time in its send, recv and their done ops."},
     {"stall_ms", Unit::kMs, Mean<&Transfers::stall>, "The mean stall of one transfer."},
     {"slack_ms", Unit::kMs, Mean<&Transfers::slack>,
      "The mean time between send and recv-done that other work fills."},
     {"observed_ms", Unit::kMs, Mean<&Transfers::observed>,
      "The mean time from the start of send to the end of recv-done."},
     {"bytes", Unit::kBytes, &Transfers::bytes,
      "The bytes that one transfer sends over the network."},
     {"needed_gbit_per_s", Unit::kNumber,
      [](Row r) { return r.bytes.value_or(NAN) * 8 / Mean<&Transfers::slack>(r) / 1e6; },
      "The network speed at which a transfer would fit in its slack."},
     {"send_op", Unit::kText, &Transfers::send, "The op that starts a transfer.", kDetail},
     {"recv_op", Unit::kText, &Transfers::receive, "The op that ends a transfer.", kDetail}}};

// Works out the bytes that a device sends from the bytes that it receives.
std::optional<double> BytesSent(std::string_view type, double received,
                                std::optional<uint32_t> group_size) {
  const double size = group_size ? static_cast<double>(*group_size) : NAN;
  if (type == "ONE_TO_ONE") return Known(received);
  if (type == "REDUCE_SCATTER") return Known(received * (size - 1));
  if (!IsAnyOf(type, {"ALL_GATHER", "ALL_TO_ALL", "ALL_REDUCE"})) return std::nullopt;
  return Known(received * (type == "ALL_REDUCE" ? 2 : 1) * (size - 1) / size);
}

class Megascale : public SummingAnalysis<std::map<std::string, Transfers>> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Modules modules(trace);
    Summary summary;
    for (const Device& device : trace.devices) AddDevice(trace, selected, device, modules, summary);
    return summary;
  }

  void Finish(Result& result) {
    std::vector<TransferRow> rows = KeyedRows(merged_);
    SortLargestFirst(rows, &Transfers::stall);
    result.tables.push_back(kTransfers.Fill(rows));
    result.caveats.Add(
        "no-megascale",
        steps_.Absence("No transfer between TPU slices is in the profile. They need a multislice "
                       "job, captured with enable_hlo_proto on."),
        rows.empty() ? 1 : 0);
  }

 private:
  struct OpenTransfer {
    Transfers one;
    Picos start = 0;
    PicoSum stalled_before = 0;
    std::optional<uint32_t> group_size;
  };

  static void AddDevice(const Trace& trace, const SelectedSteps& selected, const Device& device,
                        Modules& modules, Summary& summary) {
    std::map<std::pair<ProgramId, int64_t>, std::string_view> name_of_channel;
    std::map<std::string_view, OpenTransfer> open;
    PicoSum stalled = 0;
    for (size_t item = 0; item < device.work.size(); ++item) {
      const EventId event = device.work.event[item];
      const Label& label = trace.label(event);
      if (label.activity != Activity::kCommunication || label.op == kNone) continue;
      const hlo::Instruction* instruction = modules.InstructionOf(trace.ops[label.op]);
      if (instruction == nullptr ||
          !IsAnyOf(instruction->opcode, {"send", "recv", "send-done", "recv-done"}))
        continue;
      std::string_view& name =
          name_of_channel[{trace.ops[label.op].program, instruction->channel_id()}];
      if (const std::string_view own = instruction->Attribute("_xla_host_transfer_rendezvous");
          !own.empty())
        name = own;
      if (name.empty()) continue;
      const TimeRange time = trace.events.time(event);
      const std::string_view type = instruction->Attribute("_xla_megascale_transfer_type");
      if (instruction->opcode == "send" && !type.empty() && selected.Has(device.work.step[item])) {
        open[name] = {
            {.type = std::string(type), .send = std::string(instruction->name), .count = 1},
            time.start,
            stalled,
            label.collective.group_size};
      }
      if (const auto found = open.find(name); found != open.end()) {
        auto& [one, start, stalled_before, group_size] = found->second;
        one.stall += time.duration();
        if (instruction->opcode == "recv-done") {
          one.receive = instruction->name;
          one.bytes = BytesSent(one.type, instruction->shape().Bytes(), group_size);
          one.observed = time.end - start;
          one.slack = std::max<PicoSum>(0, time.start - start - (stalled - stalled_before));
          summary[std::string(name)].Add(one);
          open.erase(found);
        }
      }
      stalled += time.duration();
    }
  }
};

}  // namespace

Command DeclareMegascale() {
  return {"megascale",
          "Collectives between TPU slices: stall, slack and the bandwidth that each needs.",
          {},
          {kTransfers.spec()},
          Start<Megascale>};
}

}  // namespace stepscope
