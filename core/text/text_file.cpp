#include "core/text/text_file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <system_error>

#include "core/files/claims.h"

namespace fringe::detail {

std::string read_text_file(const std::string& path, std::size_t most_bytes, const Location& where) {
  constexpr std::chrono::seconds patience(15);
  constexpr int wait_for_writer_ms = 2000;
  const auto failure = [&](const auto&... cause) {
    return ConfigError(where, "cannot read ", path, ": ", cause...);
  };
  const Descriptor descriptor = open_descriptor(path, O_RDONLY | O_NONBLOCK);
  if (!descriptor) throw failure(std::generic_category().message(errno));
  pollfd file{*descriptor, POLLIN};
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::string text;
  std::array<char, 65536> piece{};
  while (text.size() <= most_bytes) {
    const bool ready = poll(&file, 1, wait_for_writer_ms) > 0;
    const ssize_t count = read(file.fd, piece.data(), piece.size());
    if (count < 0 && errno != EAGAIN) throw failure(std::generic_category().message(errno));
    if (count == 0 && !ready && text.empty()) {
      throw failure("it is a pipe that nothing writes to; give an ordinary file");
    }
    if (count == 0) break;
    if (count > 0) text.append(piece.data(), count);
    if (std::chrono::steady_clock::now() > deadline) {
      throw failure("it is a pipe or a device that has not ended after ", patience.count(),
                    " s; give an ordinary file");
    }
  }
  return text;
}

}  // namespace fringe::detail
