#include "import/chrome/chrome.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "import/chrome/parse/batch.h"
#include "import/chrome/parse/json.h"
#include "property.h"

namespace stepscope {
namespace {

struct Slice {
  std::string name;
  int thread;
  int64_t start_ns;
  int64_t duration_ns;
  auto operator<=>(const Slice&) const = default;
};

// Writes slices as a trace, with the layout, key order and spelling of numbers left to chance.
class RandomWriter {
 public:
  explicit RandomWriter(uint32_t seed) : random_(seed) {}

  std::vector<Slice> MakeSlices() {
    // Some names look like the seams that tasks are split at.
    const std::vector<std::string> names{"a", "é😀", R"(}, {"ph": "X", )", "x},{", "]", "\\", "\n"};
    std::vector<Slice> slices(1 + Below(40));
    for (Slice& slice : slices) {
      slice = {names[Below(names.size())], Below(3), 1'000'000 + Below(100'000), Below(5000)};
    }
    return slices;
  }

  std::string Write(const std::vector<Slice>& slices) {
    std::vector<std::string> events;
    events.reserve(slices.size());
    for (const Slice& slice : slices) {
      events.push_back(Object({{"ph", R"("X")"},
                               {"name", Quoted(slice.name)},
                               {"pid", "1"},
                               {"tid", std::to_string(slice.thread)},
                               {"ts", Microseconds(slice.start_ns)},
                               {"dur", Microseconds(slice.duration_ns)},
                               {"args", R"({"list": [{"ph": "X", "ts": 1}, {"ph": "X"}]})"}}));
    }
    return Object({{"traceEvents", '[' + Joined(events) + ']'},
                   {"baseTimeNanoseconds", "1800000000000000000"},
                   {"deviceProperties", R"([{"id": 0, "name": "a"}, {"id": 1, "name": "b"}])"}});
  }

  std::string Damage(std::string text) {
    for (int edits = 1 + Below(6); edits > 0; --edits) {
      text.replace(Below(text.size()), Below(3), Below(2), R"({}[],:"\x)"[Below(9)]);
    }
    return text;
  }

  chrome::Chunking Chunking() {
    return {1 + static_cast<size_t>(Below(300)), 1 + static_cast<size_t>(Below(5))};
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  std::string Space() { return std::vector<std::string>{"", "", " ", "\n", "\r\n\t"}[Below(5)]; }

  static std::string Quoted(std::string_view text) {
    std::string quoted = "\"";
    for (const char c : text) {
      if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
      quoted += c == '\n' ? 'n' : c;
    }
    return quoted + '"';
  }

  std::string Microseconds(int64_t ns) {
    const std::string plain = fmt::format("{}.{:03}", ns / 1000, ns % 1000);
    return std::vector<std::string>{plain, Quoted(plain), fmt::format("{}e-3", ns)}[Below(3)];
  }

  std::string Joined(const std::vector<std::string>& parts) {
    std::string text;
    for (const std::string& part : parts)
      text += (text.empty() ? "" : ",") + Space() + part + Space();
    return text;
  }

  std::string Object(std::vector<std::pair<std::string, std::string>> members) {
    std::shuffle(members.begin(), members.end(), random_);
    std::vector<std::string> parts;
    parts.reserve(members.size());
    for (const auto& [key, value] : members) {
      parts.push_back(fmt::format("{}{}:{}{}", Quoted(key), Space(), Space(), value));
    }
    return '{' + Joined(parts) + '}';
  }

  std::mt19937 random_;
};

struct Model {
  std::vector<Slice> slices;
  std::string caveats;
  bool operator==(const Model&) const = default;
};

Model Read(const std::string& text, chrome::Chunking chunking, int64_t base_ns) {
  Model model;
  try {
    const Trace trace = chrome::Import({"host", Input::Borrow(text)}, nullptr, chunking);
    for (const Track& track : trace.tracks) {
      for (EventId event = track.first; event < track.end; ++event) {
        model.slices.push_back(
            {std::string(trace.label(event).name), track.name.empty() ? -1 : track.name[0] - '0',
             trace.origin_unix_ns.value_or(0) - base_ns + trace.events.start[event] / kNanosecond,
             trace.events.duration[event] / kNanosecond});
      }
    }
    for (const Caveat& caveat : trace.caveats.list()) {
      if (caveat.code != "steps-inferred")
        model.caveats += fmt::format("{} {} ", caveat.code, caveat.count);
    }
  } catch (const std::runtime_error& error) {
    model.caveats = error.what();
  }
  std::sort(model.slices.begin(), model.slices.end());
  return model;
}

TEST(ChromeTrace, AnyLayoutAndAnyChunkSizeGiveTheSameModel) {
  ExpectProperty([](uint32_t seed) {
    RandomWriter writer(seed);
    std::vector<Slice> slices = writer.MakeSlices();
    const std::string text = writer.Write(slices);
    std::sort(slices.begin(), slices.end());
    RC_LOG() << text;
    RC_ASSERT((Read(text, writer.Chunking(), 1'800'000'000'000'000'000) == Model{slices, ""}));
  });
}

TEST(ChromeTrace, RepairsDoNotDependOnTheChunkSize) {
  ExpectProperty([](uint32_t seed) {
    RandomWriter writer(seed);
    const std::string text = writer.Damage(writer.Write(writer.MakeSlices()));
    const Model chunked = Read(text, writer.Chunking(), 0);
    const Model whole = Read(text, {}, 0);
    RC_LOG() << text << '\n' << chunked.caveats << '\n' << whole.caveats;
    RC_ASSERT(chunked == whole);
  });
}

// All that a reader found, and where it stopped.
std::string Found(chrome::EventReader& reader, const std::string& text) {
  const char* at = text.data();
  const bool valid = reader.Read(at);
  std::string found = fmt::format("{} {}", valid, at - text.data());
  if (!valid) return found;
  const chrome::RawEvent& e = reader.event();
  for (const std::string_view field : {e.phase, e.category, e.name, e.process, e.thread, e.start,
                                       e.duration, e.id, e.binding, e.args})
    found += fmt::format("|{}", field);
  for (size_t arg = 0; arg < e.known_args.size(); ++arg)
    found += fmt::format("|{}", e[static_cast<chrome::Arg>(arg)]);
  return found;
}

TEST(EventReader, ReadsAnEventAsAReaderThatHasSeenNoOther) {
  const std::vector<std::string> events{
      R"({"ph": "X", "name": "a", "ts": 12345678901.5, "dur": 2, "args": {"grid": [1, 2], "x": null}})",
      R"({"ph": "X", "name": "é", "ts": 1, "dur": 2, "args": {"block": [1, 2], "External id": 7}})",
      R"({"ph": "X", "name": "a", "ts": 1, "dur": 2, "args": 5})",
      R"({"ph":"f","id":1,"id2":{"local":3},"a very long key of no interest":-1e3,"args":{}})",
      R"({"ph": "X", "name": "a", "name": "b"})"};
  RandomWriter writer(1);
  for (size_t round = 0; round < 200; ++round) {
    chrome::EventReader experienced;
    for (size_t i = 0; i < 40; ++i) {
      const std::string& event = events[(i + round) % events.size()];
      const std::string text =
          (i % 3 == 2 ? writer.Damage(event) : event) + std::string(chrome::kJsonPadding, '\0');
      chrome::EventReader fresh;
      ASSERT_EQ(Found(experienced, text), Found(fresh, text)) << text;
    }
  }
}

TEST(ScaleShortNumber, AgreesWithScaledNumberOrDeclines) {
  std::mt19937_64 random(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = std::to_string(random() >> random() % 64);
    if (round % 2 == 0) text += '.' + std::to_string(random()).substr(1, 1 + random() % 8);
    if (round % 11 == 0) text += "e2";
    const std::string padded = text + ", 1" + std::string(chrome::kJsonPadding, '\0');
    PicoSum scaled = 0;
    if (!chrome::ScaleShortNumber({padded.data(), text.size()}, 6, scaled)) continue;
    ++accepted;
    ASSERT_TRUE(chrome::ScaledNumber(text, 6) == scaled) << text;
  }
  EXPECT_GT(accepted, 3000);
}

// Otherwise memory would grow with every step.
TEST(Batch, SharesADescriptionAmongCallsThatCostTheSame) {
  const auto descriptions = [](std::string_view name, std::string_view suffix) {
    chrome::Batch batch;
    for (int step = 1; step <= 10; ++step) {
      std::string text = fmt::format(
          R"({{"ph": "X", "name": "{0}", "ts": 1, "dur": 1, "args": {{"Input Dims": [[8], []],
              "Input Strides": [[{1}], []], "Concrete Inputs": ["", "{1}{2}"]}}}})",
          name, step, suffix);
      text.append(chrome::kJsonPadding, '\0');
      const char* at = text.data();
      chrome::EventReader reader;
      EXPECT_TRUE(reader.Read(at));
      batch.Add(reader.event(), /*keep_args=*/false);
    }
    return batch.descriptions.size();
  };
  EXPECT_EQ(descriptions("aten::add_", ""), 1U);
  EXPECT_EQ(descriptions("triton_poi_fused_mul_0", ".5"), 1U);
  EXPECT_EQ(descriptions("triton_poi_fused_mul_0", "e-05"), 1U);
  EXPECT_EQ(descriptions("aten::sum", ""), 10U);
}

TEST(ScaledNumber, IsExactAndRoundsToTheNearest) {
  const auto scaled = [](std::string_view text) {
    return static_cast<int64_t>(chrome::ScaledNumber(text, 6).value_or(-99));
  };
  EXPECT_EQ(scaled("4458676522690.655"), 4'458'676'522'690'655'000);
  EXPECT_EQ(scaled("1e-06"), 1);
  EXPECT_EQ(scaled("61477.936999999998"), 61'477'937'000);
  EXPECT_EQ(scaled(R"("-1.5E+2")"), -150'000'000);
  for (const char* text : {"", "null", ".", "1.2.3", "1e", "1e999", "12x"})
    EXPECT_EQ(scaled(text), -99) << text;
}

}  // namespace
}  // namespace stepscope
