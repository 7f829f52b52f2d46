// Sends a table to a block's device while data flows, with no wait for the block's stream.
//
// A large copy from ordinary memory would wait for the stream. So the table first goes into one of
// a few pinned slots, which is used again only when the GPU has taken it.
#pragma once

#include <array>
#include <memory>

#include "fringe/buffer.h"

struct CUevent_st;

namespace fringe {

class Uploader {
 public:
  /// For tables of up to `most_bytes`. The executor must outlive it.
  Uploader(const Executor& executor, std::int64_t most_bytes);

  template <class T>
  void send(const Buffer<T>& to, const std::vector<T>& values) {
    send(to.data(), std::as_bytes(std::span(values)));
  }

 private:
  struct Slot {
    Buffer<std::byte> bytes;
    std::shared_ptr<CUevent_st> taken;
  };

  void send(void* to, std::span<const std::byte> bytes);

  const Executor& executor_;
  std::array<Slot, 18> slots_;  // More than the steps by which a thread may lead its stream.
  std::size_t next_ = 0;
};

}  // namespace fringe
