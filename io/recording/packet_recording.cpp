// Sorts packets into their lanes. Each lane has its own place in the file, so that no more is held
// in memory when inputs are stored one after the other than when they alternate.
#include <atomic>
#include <bit>
#include <limits>
#include <unordered_map>

#include "io/recording/packets.h"

namespace fringe {
namespace {

using Kind = Packet::Kind;

// How many of its own lane's packets may overtake a packet.
constexpr std::int64_t disorder = 32;
constexpr std::int64_t nowhere = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t batch_bytes = 128 << 10;
constexpr std::int64_t skipped_lane = -1;
constexpr std::int64_t damaged_lane = -2;
constexpr std::int64_t unknown_lane = -3;

class PacketRecording : public Recording {
 public:
  PacketRecording(PacketRange range, PacketFraming format, Survey survey,
                  const std::vector<std::int64_t>& wanted)
      : range_(std::move(range)),
        format_(std::move(format)),
        survey_(std::move(survey)),
        lanes_(wanted.size()) {
    lanes = std::ssize(wanted);
    if (__builtin_mul_overflow(survey_.last_slot + 1 - survey_.first_slot, format_.frames,
                               &frames)) {
      range_.file.fail("is damaged: its times span more samples than can be counted");
    }
    overlap = disorder * format_.frames;
    overlap_fills_gaps = true;
    scratch_bytes = (reading_threads() * (batch_bytes + format_.bytes)) +
                    (step_bytes() / format_.bytes * std::int64_t{sizeof(Place)});
    for (const std::int64_t input : survey_.inputs) lane_of_[input] = skipped_lane;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      lane_of_[wanted[lane]] = lane;
      inputs += concat(lane > 0 ? " " : "", wanted[lane]);
    }
  }

  void read(std::int64_t first, std::int64_t count, const Window& window) override {
    request_ = {first, first + count, first / format_.frames,
                ceil_div(first + count, format_.frames)};
    if (first != next_frame_) seek();
    next_frame_ = first + count;
    const std::int64_t slots = request_.end_slot - request_.first_slot;
    filled_.assign(slots * lanes, 0);
    for (Lane& lane : lanes_) lane = {.position = lane.position, .wanted = slots};

    if (read_ahead(window)) {
      for (Lane& lane : lanes_) lane = {.position = ahead_first_ + std::ssize(ahead_)};
    } else {
      scan(window);
    }
    for (std::int64_t index = 0; index < lanes; ++index) {
      const Lane& lane = lanes_[index];
      for (std::int64_t slot = 0; slot < slots && lane.wanted > 0; ++slot) {
        if (filled_[(slot * lanes) + index] != 0) continue;
        const auto [begin, end] = frames_of(request_.first_slot + slot);
        window.missing(index, begin, end - begin);
      }
    }
    if (next_frame_ == frames) batches_.clear();  // A file may hold many recordings.
  }

 private:
  struct Lane {
    std::int64_t position = 0;      // Every packet of it before this one is used up.
    std::int64_t wanted = 0;        // Slots of the request that it still lacks.
    std::int64_t later = 0;         // Packets seen that come after the request.
    std::int64_t resume = nowhere;  // The first packet that the next request needs.
    std::int64_t resume_slot = 0;
    bool done = false;
    bool parked = false;  // Its position for the next request is set.
  };
  struct Place {
    std::int64_t lane = skipped_lane;
    std::int64_t slot = 0;
    std::uint64_t absent = 0;
    bool claimed = false;
  };
  struct Batch {
    std::int64_t first = 0;
    std::int64_t end = 0;
    std::byte* bytes = nullptr;
    std::vector<std::byte> memory;
    std::vector<std::byte> repacked;
  };
  struct Request {
    std::int64_t first;
    std::int64_t end;
    std::int64_t first_slot;
    std::int64_t end_slot;
  };

  [[nodiscard]] std::pair<std::int64_t, std::int64_t> frames_of(std::int64_t slot) const {
    return {std::max(slot * format_.frames, request_.first),
            std::min((slot + 1) * format_.frames, request_.end)};
  }

  void seek() {
    for (Lane& lane : lanes_) lane.position = 0;
    std::vector<bool> passed(lanes);
    for (const auto& [position, packet] : survey_.landmarks) {
      const std::int64_t lane = lane_of_.at(packet.input);
      if (lane == skipped_lane || passed[lane]) continue;
      passed[lane] = packet.slot - survey_.first_slot + disorder >= request_.first_slot;
      if (!passed[lane]) lanes_[lane].position = position;
    }
    seek_slot_ = request_.first_slot;
  }

  // One pass serves all lanes. It jumps over what no unfinished lane needs.
  void scan(const Window& window) {
    starts_.clear();
    for (const Lane& lane : lanes_) starts_.push_back(lane.position);
    std::ranges::sort(starts_);
    std::int64_t position = 0;
    for (std::int64_t finished = 0; finished < lanes && position < survey_.packets;) {
      if (position < starts_[finished]) {
        park(position, false);
        position = starts_[finished];
      } else if (take(position++, window)) {
        ++finished;
      }
    }
    park(position, true);
  }

  // A finished lane follows the scan until its next packet shows, so that nothing is read twice.
  void park(std::int64_t position, bool all) {
    for (Lane& lane : lanes_) {
      if (lane.parked || !(lane.done || all)) continue;
      lane.position = std::min(position, lane.resume);
      lane.parked = true;
    }
  }

  // Where inputs alternate, the packets of a request are known to be about the next so many. All
  // threads put those in place, which leaves only the bookkeeping to scan(). Returns true if there
  // is none: every packet was whole and had a place of its own, and none is needed again.
  bool read_ahead(const Window& window) {
    const auto [low, high] = std::ranges::minmax(lanes_, {}, &Lane::position);
    const std::int64_t expected =
        (request_.end_slot - request_.first_slot) * std::ssize(survey_.inputs);
    ahead_first_ = low.position;
    const bool alternate = high.position - low.position <= expected;
    ahead_.resize(alternate ? std::min(expected, survey_.packets - ahead_first_) : 0);
    claimed_.assign(filled_.size(), 0);
    batches_.resize(window.executor().threads());
    const std::int64_t batch = ceil_div(batch_bytes, format_.bytes);
    std::atomic<std::int64_t> placed = 0;
    const auto work = [&](std::int64_t task, int thread) {
      const std::int64_t first = task * batch;
      const std::int64_t count = std::min(batch, std::ssize(ahead_) - first);
      const Window own = window.alone();
      batches_[thread].end = 0;  // It may hold only some of these.
      const std::byte* bytes =
          load(ahead_first_ + first, ahead_first_ + first + count, batches_[thread]);
      // Two loops, because a claim would wait for the copy before it to reach memory.
      for (std::int64_t i = 0; i < count; ++i)
        ahead_[first + i] = identify(bytes + (i * format_.bytes));
      placed += std::ranges::count_if(std::span(ahead_).subspan(first, count),
                                      [](const Place& at) { return at.claimed && at.absent == 0; });
      for (std::int64_t i = 0; i < count; ++i)
        place(bytes + (i * format_.bytes), ahead_[first + i], own, batches_[thread]);
    };
    window.executor().parallel_for(ceil_div(std::ssize(ahead_), batch), work);
    return placed == std::ssize(filled_) && placed == std::ssize(ahead_) &&
           low.position == high.position && request_.end % format_.frames == 0;
  }

  // Reads on to `end` at most, unless the batch has the packet already.
  const std::byte* load(std::int64_t position, std::int64_t end, Batch& batch) const {
    if (position < batch.first || position >= batch.end) {
      // The kernel copies fastest between equally aligned addresses.
      constexpr std::int64_t page = 4096;
      const std::int64_t count = std::min(end - position, ceil_div(batch_bytes, format_.bytes));
      const std::int64_t offset = range_.offset + (position * format_.bytes);
      batch.memory.resize(std::max(std::ssize(batch.memory), (count * format_.bytes) + page));
      batch.bytes = batch.memory.data() +
                    ((offset - reinterpret_cast<std::intptr_t>(batch.memory.data())) & (page - 1));
      range_.file.read(offset, batch.bytes, count * format_.bytes);
      batch.first = position;
      batch.end = position + count;
    }
    return batch.bytes + ((position - batch.first) * format_.bytes);
  }

  // Also claims the packet's place, if that is in this request and still free.
  Place identify(const std::byte* bytes) {
    const Packet packet = format_.parse(bytes);
    if (packet.kind == Kind::flagged) return {skipped_lane};
    if (packet.kind != Kind::good || packet.slot < survey_.first_slot ||
        packet.slot > survey_.last_slot) {
      return {damaged_lane};
    }
    const auto found = lane_of_.find(packet.input);
    Place at{found != lane_of_.end() ? found->second : unknown_lane,
             packet.slot - survey_.first_slot, packet.absent};
    at.claimed =
        at.lane >= 0 && at.slot >= request_.first_slot && at.slot < request_.end_slot &&
        std::atomic_ref(claimed_[index_of(at)]).exchange(1, std::memory_order_relaxed) == 0;
    return at;
  }

  [[nodiscard]] std::int64_t index_of(Place at) const {
    return ((at.slot - request_.first_slot) * lanes) + at.lane;
  }

  void warn(const std::string& what) {
    warnings.insert(concat("'", range_.file.path(), "' ", what));
  }

  // Returns whether the packet was the last that its lane needs.
  bool take(std::int64_t position, const Window& window) {
    const bool is_ahead = position >= ahead_first_ && position - ahead_first_ < std::ssize(ahead_);
    const std::byte* bytes = is_ahead ? nullptr : load(position, survey_.packets, batches_[0]);
    const Place at = is_ahead ? ahead_[position - ahead_first_] : identify(bytes);
    if (!is_ahead) place(bytes, at, window, batches_[0]);
    if (at.lane == damaged_lane && !std::exchange(warned_of_damage_, true)) {
      warn(concat("has frames with damaged headers, the first at byte ",
                  range_.offset + (position * format_.bytes), "; they count as missing"));
    }
    if (at.lane == unknown_lane) {
      warn("has a few frames of a thread or input that the rest of it lacks; they are left out");
    }
    if (at.lane < 0) return false;
    const std::int64_t slot = at.slot;
    Lane& lane = lanes_[at.lane];
    if (lane.done && slot >= request_.end_slot) lane.resume = std::min(lane.resume, position);
    if (lane.done || position < lane.position) return false;
    if (slot < request_.first_slot) {
      if (slot >= seek_slot_ && slot + disorder < request_.first_slot) {
        warn("has frames that repeat an earlier time or come far too late; they are left out");
      }
      return false;
    }
    // A packet far ahead of those behind it has a wrong time, and must not hold its lane back.
    if (slot + disorder < lane.resume_slot && slot < request_.end_slot) lane.resume = nowhere;
    if ((slot + 1) * format_.frames > request_.end && lane.resume == nowhere) {
      lane.resume = position;
      lane.resume_slot = slot;
    }
    if (slot >= request_.end_slot) return lane.done = ++lane.later > disorder;
    if (std::exchange(filled_[index_of(at)], 1) != 0) return false;
    if (!at.claimed) {
      // Another packet of the same time got there sooner, but it is the file's order that counts.
      Place own = at;
      own.claimed = true;
      place(load(position, position + 1, batches_[0]), own, window, batches_[0]);
    }
    for (std::uint64_t absent = at.absent; absent != 0; absent &= absent - 1) {
      const auto [begin, end] = frames_of(slot);
      window.share(at.lane, lanes)
          .share(std::countr_zero(absent), format_.parts)
          .missing(begin, end - begin);
    }
    return lane.done = --lane.wanted == 0;
  }

  void place(const std::byte* bytes, Place at, const Window& window, Batch& batch) const {
    if (!at.claimed) return;
    const std::byte* payload = bytes + format_.header_bytes;
    if (format_.repack) {
      batch.repacked.resize(window.bytes(format_.frames));
      format_.repack(payload, batch.repacked.data());
      payload = batch.repacked.data();
    }
    const auto [begin, end] = frames_of(at.slot);
    window.put(at.lane, begin, end - begin,
               payload + window.bytes(begin - (at.slot * format_.frames)));
  }

  PacketRange range_;
  PacketFraming format_;
  Survey survey_;
  std::unordered_map<std::int64_t, std::int64_t> lane_of_;
  std::vector<Lane> lanes_;
  std::int64_t next_frame_ = 0;
  std::int64_t seek_slot_ = 0;
  bool warned_of_damage_ = false;

  Request request_{};
  std::vector<std::uint8_t> filled_;  // [slot of the request][lane]
  std::vector<std::int64_t> starts_;  // The lanes' positions, ascending.

  std::vector<std::uint8_t> claimed_;  // Like filled_, for the threads that copy.
  std::int64_t ahead_first_ = 0;
  std::vector<Place> ahead_;
  std::vector<Batch> batches_;  // One per thread.
};

}  // namespace

std::unique_ptr<Recording> read_packets(const PacketRange& range, PacketFraming format,
                                        Survey survey, const std::vector<std::int64_t>& inputs) {
  return std::make_unique<PacketRecording>(range, std::move(format), std::move(survey), inputs);
}

}  // namespace fringe
