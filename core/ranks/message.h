// Values as bytes, for another rank that runs the same program on the same kind of machine.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "fringe/error.h"

namespace fringe::detail {

/// Writes or reads plain values, strings, vectors, optionals and maps, and any type that has a
/// function `carry(Message&, T&)`, which lists its fields once for both directions.
class Message {
 public:
  template <class T>
  static std::string pack(T value) {
    Message message;
    message(value);
    return std::move(message.written_);
  }
  template <class T>
  static T unpack(const std::string& bytes) {
    Message message;
    message.reading_ = true;
    message.unread_ = bytes;
    T value{};
    message(value);
    return value;
  }

  template <class... T>
  void operator()(T&... values) {
    (field(values), ...);
  }

 private:
  void raw(void* data, std::size_t bytes) {
    if (bytes == 0) return;
    if (!reading_) {
      written_.append(static_cast<const char*>(data), bytes);
      return;
    }
    if (bytes > unread_.size()) throw Error("a rank's message is cut short; run one build on all");
    std::memcpy(data, unread_.data(), bytes);
    unread_.remove_prefix(bytes);
  }

  template <class T>
  void field(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      raw(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      std::size_t size = value.size();
      field(size);
      value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        raw(value.data(), size * sizeof *value.data());
      } else {
        for (auto& item : value) field(item);
      }
    } else if constexpr (requires { value.has_value(); }) {
      bool given = value.has_value();
      field(given);
      if (given) field(reading_ ? value.emplace() : *value);
    } else {
      carry(*this, value);
    }
  }
  template <class Key, class T>
  void field(std::map<Key, T>& map) {
    std::vector<Key> keys;
    keys.reserve(map.size());
    for (const auto& entry : map) keys.push_back(entry.first);
    field(keys);
    for (const Key& key : keys) field(map[key]);
  }

  bool reading_ = false;
  std::string written_;
  std::string_view unread_;
};

}  // namespace fringe::detail
