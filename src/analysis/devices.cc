#include "analysis/analysis.h"
#include "analysis/breakdown.h"
#include "table/schema.h"

namespace stepscope {
namespace {

struct DeviceRow {
  std::string host;
  std::string device;
  std::string model;
  double span = 0;
  double busy = 0;
  Breakdown parts;
  std::optional<double> clock_offset;
};

const Schema<DeviceRow> kDevices{
    "devices",
    "One row for each device with work, over the whole capture. Times are unions, never sums.",
    {{"host", Unit::kText, &DeviceRow::host, "The file's stem, or its rank."},
     {"device", Unit::kText, &DeviceRow::device, "Its kind and number on the host."},
     {"model", Unit::kText, &DeviceRow::model, "As the profile names it.", kDetail},
     {"span_ms", Unit::kMs, &DeviceRow::span, "From its first work to its last."},
     {"busy_ms", Unit::kMs, &DeviceRow::busy, "It runs anything."},
     {"busy_fraction", Unit::kFraction, [](const DeviceRow& r) { return r.busy / r.span; },
      "busy_ms over span_ms."},
     {"compute_ms", Unit::kMs, [](const DeviceRow& r) { return r.parts.compute; }, "It computes."},
     {"communication_ms", Unit::kMs,
      [](const DeviceRow& r) { return r.parts.communication + r.parts.hidden_communication; },
      "It communicates, under compute or not."},
     {"exposed_communication_ms", Unit::kMs,
      [](const DeviceRow& r) { return r.parts.communication; },
      "It communicates, and no compute overlaps that."},
     {"copy_ms", Unit::kMs, [](const DeviceRow& r) { return r.parts.copy; },
      "It only copies or fills memory."},
     {"idle_ms", Unit::kMs, [](const DeviceRow& r) { return r.parts.idle; },
      "span_ms less busy_ms."},
     {"clock_offset_ms", Unit::kMs, &DeviceRow::clock_offset,
      "How far its clock is ahead of the other devices'. Null if that was not measured.",
      kDetail}}};

class Devices {
 public:
  using Summary = std::vector<DeviceRow>;

  explicit Devices(const Request& /*request*/) {}

  static Summary Summarize(const Trace& trace) {
    const std::vector<DeviceActivity> activities = ActivityOfDevices(trace);
    Summary rows;
    for (DeviceId id = 0; id < trace.devices.size(); ++id) {
      const Device& device = trace.devices[id];
      const DeviceActivity& activity = activities[id];
      if (device.work.size() == 0) continue;
      rows.push_back({trace.host, std::string(device.name), std::string(device.model),
                      ToMs(activity.span().duration()), ToMs(activity.busy().total()),
                      activity.During(activity.span())});
    }
    return rows;
  }

  void Merge(const Summary& rows) { rows_.insert(rows_.end(), rows.begin(), rows.end()); }

  void Finish(Result& result) { result.tables.push_back(kDevices.Fill(rows_)); }

 private:
  Summary rows_;
};

}  // namespace

Analysis DeclareDevices() {
  return {
      "devices", "How busy each device was, and with what.", {}, {kDevices.spec()}, Start<Devices>};
}

}  // namespace stepscope
