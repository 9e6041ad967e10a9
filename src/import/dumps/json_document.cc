#include <fmt/core.h>

#include "base/error.h"
#include "import/dumps/document.h"
#include "table/json.h"

namespace stepscope::dumps {
namespace {

class Builder final : public Json::json_sax_t {
 public:
  Document document;
  std::vector<Ref> stack;

  bool null() override { return Push({}); }
  bool boolean(bool value) override { return number_integer(value ? 1 : 0); }
  bool number_integer(int64_t value) override { return Push(document.AddInteger(value)); }
  bool number_unsigned(uint64_t value) override {
    return number_integer(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return std::abs(value) < 0x1p62 ? number_integer(std::llround(value)) : null();
  }
  bool string(std::string& text) override { return Push(document.AddString(text)); }
  bool key(std::string& text) override { return string(text); }
  bool binary(Json::binary_t& /*bytes*/) override { return null(); }
  bool start_object(size_t /*size*/) override { return Open(Ref::kDict); }
  bool start_array(size_t /*size*/) override { return Open(Ref::kList); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    document.Extend(stack[marks_.back() - 1], std::span(stack).subspan(marks_.back()));
    stack.resize(marks_.back());
    marks_.pop_back();
    return true;
  }
  bool parse_error(size_t at, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw Error(fmt::format("is cut short or is not valid JSON at byte {}; dump it again", at));
  }

 private:
  bool Push(Ref value) {
    stack.push_back(value);
    return true;
  }
  bool Open(Ref::Type type) {
    marks_.push_back(stack.size() + 1);
    return Push(document.AddContainer(type));
  }

  std::vector<size_t> marks_;
};

}  // namespace

Document ReadJson(std::string_view text) {
  Builder builder;
  Json::sax_parse(text, &builder);
  builder.document.root = builder.stack[0];
  builder.document.AllowReading(text.size());
  return std::move(builder.document);
}

}  // namespace stepscope::dumps
