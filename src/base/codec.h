#pragma once

#include <boost/pfr/core.hpp>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "base/column.h"
#include "base/hash_map.h"

// Serializes values for the cache and for a cluster's workers. Only the same build of this program
// can read the bytes. Plain structs and standard containers work as they are; any other class needs
// a Tie() that returns std::tie of its state.
namespace stepscope {

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, __int128>;

class Encoder {
 public:
  using Sink = std::function<void(std::string_view)>;
  // With a sink, the bytes are streamed to it, and Finish returns an empty string.
  explicit Encoder(Sink sink = nullptr) : sink_(std::move(sink)) {}

  template <typename... T>
  void operator()(const T&... values) {
    (Put(values), ...);
  }
  std::string Finish() &&;

 private:
  void Append(const void* bytes, size_t size);
  void AppendAligned(const void* bytes, size_t size);
  void Put(const std::string& text);
  void Put(std::string_view text);
  template <typename T>
  void Put(const Column<T>& column) {
    Put(column.size());
    AppendAligned(column.begin(), column.size() * sizeof(T));
  }
  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <typename T>
  void Put(const T& value) {
    const auto put_all = [&](const auto&... parts) { (Put(parts), ...); };
    if constexpr (Scalar<T>) {
      Append(&value, sizeof(T));
    } else if constexpr (requires(T own) { own.Tie(); }) {
      std::apply(put_all, const_cast<T&>(value).Tie());
    } else if constexpr (requires {
                           value.size();
                           value.begin();
                         }) {
      Put(value.size());
      for (const auto& item : value) Put(item);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      std::apply(put_all, value);
    } else {
      std::apply(put_all, boost::pfr::structure_tie(value));
    }
  }

  Sink sink_;
  std::string pending_;
  uint64_t size_ = 0;
  // Views that share an address must share one after decoding, as names are compared by address.
  HashMap<uint64_t, std::pair<size_t, uint64_t>> size_and_offset_by_address_;
};

// Decoded views and columns point into the bytes, so the bytes must outlive them. Throws Error if
// the bytes end early. The caller must rule out any other damage.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : bytes_(bytes) {}

  template <typename... T>
  void operator()(T&... values) {
    (Get(values), ...);
  }
  bool borrowed() const { return borrowed_; }

 private:
  const char* Take(size_t size);
  const char* TakeAligned(size_t size);
  template <typename T>
  T Next() {
    T value{};
    Get(value);
    return value;
  }
  void Get(std::string& text);
  void Get(std::string_view& text);
  template <typename T>
  void Get(Column<T>& column) {
    const auto size = Next<size_t>();
    column = Column<T>::Borrow(reinterpret_cast<const T*>(TakeAligned(size * sizeof(T))), size);
  }
  template <typename T>
  void Get(std::optional<T>& value) {
    value.reset();
    if (Next<bool>()) value = Next<T>();
  }
  template <typename T>
  void GetItems(T& items) {
    const auto size = Next<size_t>();
    if constexpr (requires { items.clear(); }) items.clear();
    for (size_t i = 0; i < size; ++i) {
      if constexpr (requires { typename T::mapped_type; }) {
        auto key = Next<typename T::key_type>();
        items.emplace(std::move(key), Next<typename T::mapped_type>());
      } else if constexpr (requires { items.clear(); }) {
        items.insert(items.end(), Next<typename T::value_type>());
      } else {
        Get(items.at(i));
      }
    }
  }
  template <typename T>
  void Get(T& value) {
    const auto get_all = [&](auto&... parts) { (Get(parts), ...); };
    if constexpr (Scalar<T>) {
      __builtin_memcpy(&value, Take(sizeof(T)), sizeof(T));
    } else if constexpr (requires { value.Tie(); }) {
      std::apply(get_all, value.Tie());
    } else if constexpr (requires {
                           value.size();
                           value.begin();
                         }) {
      GetItems(value);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      std::apply(get_all, value);
    } else {
      std::apply(get_all, boost::pfr::structure_tie(value));
    }
  }

  std::string_view bytes_;
  size_t at_ = 0;
  bool borrowed_ = false;
};

template <typename... T>
std::string Encode(const T&... values) {
  Encoder out;
  out(values...);
  return std::move(out).Finish();
}

// A hash that identifies this build of the program.
const std::string& BuildId();

}  // namespace stepscope
