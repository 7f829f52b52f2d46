// The ring buffer between one writer and its readers.
//
// A position counts frames since the ring was made. Sequences follow one another, each starting at
// a multiple of the alignment. Frames change hands through two atomics, the writer's head and each
// reader's tail. All else (sequences, updates, missing data) is posted to the readers as marks,
// always before the head passes the place that they speak of.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "core/rings/fence.h"
#include "core/rings/memory.h"
#include "core/rings/signal.h"
#include "fringe/block.h"

namespace fringe::detail {

/// Frames that a stream's steps and sequences start at multiples of.
std::int64_t alignment_of(const Spec& spec);

struct RingSize {
  Space space = Space::host;
  std::int64_t frames = 0;
  std::int64_t sample_bytes = 0;
  std::int64_t weight_bytes = 0;
  std::int64_t period = 0;  ///< See OutputPort::ring_period.

  /// For at least `frames`, and if `period` is above 0 and that is affordable, for whole periods.
  static RingSize of(const Spec& spec, Space space, std::int64_t frames, std::int64_t period);
};

/// Which sequence of which source a sequence comes from.
struct Origin {
  std::size_t source = 0;  ///< The same on every rank.
  std::int64_t number = 0;
  std::int64_t lap = 0;  ///< How often the source's time had jumped back by then.
  Time first = {};       ///< When the source's first sequence began.
};

/// A time in a stream. Those of one source keep their order even if its time jumps back.
struct Moment {
  Origin origin;
  Time time;

  [[nodiscard]] bool is_before(const Moment& other) const {
    const bool by_lap = origin.source == other.origin.source && origin.lap != other.origin.lap;
    return by_lap ? origin.lap < other.origin.lap : time < other.time;
  }
  [[nodiscard]] bool is_news_after(const Moment& told) const {
    const bool by_sequence =
        origin.source == told.origin.source && origin.number != told.origin.number;
    return by_sequence ? origin.number > told.origin.number : told.time < time;
  }
};

using Events = std::vector<std::shared_ptr<const Event>>;

/// How much an update changes what the samples mean.
enum class Relabelling : std::uint8_t {
  none,
  stream,  ///< The phase centre, or something else that holds for the whole stream.
  places,  ///< What some index stands for.
  beyond,  ///< More than any update does.
};

struct Mark {
  enum class Kind : std::uint8_t { begin, update, weighted, reached, end, close };

  Kind kind = Kind::close;
  std::int64_t position = 0;
  std::int64_t until = 0;  ///< For `weighted`: the end of the frames whose weights may not be 1.
  std::shared_ptr<const Spec> spec = nullptr;
  Origin origin = {};
  Events events = {};
  Relabelling relabelling = Relabelling::none;
  std::int64_t lent_from = 0;  ///< For `begin`: the sequence's position in a Loan's ring.
  Time time = {};              ///< For `reached`: no frame from this position on starts earlier.
};

class Ring;

/// Says that a ring has no samples of its own. They lie in the ring that its writer reads, where
/// `lender_frames` hold `own_frames` of them.
struct Loan {
  Ring* lender = nullptr;
  std::int64_t lender_frames = 1;
  std::int64_t own_frames = 1;
};

class Ring {
 public:
  /// The tail of a reader that has left.
  static constexpr std::int64_t gone = std::numeric_limits<std::int64_t>::max() / 2;

  /// What the writer and one reader share.
  struct Link {
    explicit Link(Signal& reader) : signal(reader) {}

    alignas(64) std::atomic<std::int64_t> tail = 0;
    alignas(64) std::atomic<bool> has_marks = false;
    Signal& signal;
    std::mutex mutex;
    std::vector<Mark> marks;
    Fence released;
    bool only_holds = false;
  };

  Ring(const Spec& spec, const RingSize& size, const Loan& loan = {});

  /// Both before any thread runs.
  void set_writer(Signal& signal) { writer_ = &signal; }
  /// One that `only_holds` is the reader of a borrowing ring, and hears from that one.
  Link& add_reader(Signal& signal, bool only_holds = false);

  [[nodiscard]] const RingSize& size() const { return size_; }
  [[nodiscard]] const Loan& loan() const { return loan_; }
  /// Lets another GPU read and write the ring directly, if the two cards can. Returns whether.
  bool open_to(Device peer);
  [[nodiscard]] std::int64_t alignment() const { return alignment_; }
  [[nodiscard]] std::int64_t run() const { return run_; }
  [[nodiscard]] std::int64_t cells() const { return cells_; }
  [[nodiscard]] std::int64_t bytes(std::int64_t frames) const {
    return (quantum_ == 1 ? frames : ceil_div(frames, quantum_)) * quantum_bytes_;
  }
  [[nodiscard]] std::byte* samples(std::int64_t position) const {
    return samples_.at(quantum_ == 1 ? position : position / quantum_, quantum_bytes_);
  }
  [[nodiscard]] float* weights(std::int64_t run_index) const {
    return reinterpret_cast<float*>(weights_.at(run_index, cells_ * std::int64_t{sizeof(float)}));
  }

  [[nodiscard]] std::int64_t head() const { return head_.load(); }
  /// The tail of the slowest reader.
  [[nodiscard]] std::int64_t tail() const;
  [[nodiscard]] const std::list<Link>& links() const { return links_; }
  [[nodiscard]] Fence& written() { return written_; }

  /// For the writer.
  void post(const Mark& mark);
  void publish(std::int64_t head) {
    head_.store(head);
    for (Signal* reader : listeners_) reader->notify();
  }
  /// For a reader.
  void release(Link& link, std::int64_t tail) {
    link.tail.store(tail);
    writer_->notify();
  }

 private:
  RingSize size_;
  Loan loan_;
  std::int64_t quantum_;
  std::int64_t quantum_bytes_;
  std::int64_t alignment_;
  std::int64_t run_;
  std::int64_t cells_;
  RingMemory samples_;
  RingMemory weights_;
  Signal* writer_ = nullptr;
  std::list<Link> links_;
  std::vector<Signal*> listeners_;
  Fence written_;
  alignas(64) std::atomic<std::int64_t> head_ = 0;
};

}  // namespace fringe::detail
