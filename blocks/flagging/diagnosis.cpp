#include "blocks/flagging/diagnosis.h"

#include <algorithm>
#include <array>

namespace fringe::flagging {
namespace {

/// By how many sigma an input must differ from a good one before it is accused.
constexpr double certain = 5;

/// The lower one, so that of two inputs the stronger never condemns the weaker.
double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + ((std::ssize(values) - 1) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Squared coefficients with the like feeds of other antennas, and with their unlike ones.
struct Hands {
  std::array<WeightedSum, 2> sums;

  void add(bool unlike, const WeightedSum& more, double sign = 1) {
    WeightedSum& own = sums[unlike ? 1 : 0];
    own = {own.sum + (sign * more.sum), own.weight + (sign * more.weight)};
  }
  [[nodiscard]] bool has(int hand) const { return sums[hand].weight > 1e-9; }
  [[nodiscard]] double mean(int hand) const {
    return has(hand) ? sums[hand].sum / sums[hand].weight : 0;
  }
  [[nodiscard]] double both() const { return mean(0) + mean(1); }
  /// Of the sum of the two means, or of their difference, if there is only noise.
  [[nodiscard]] double sigma(double noise) const {
    return noise * std::sqrt((has(0) ? 1 / sums[0].weight : 0) + (has(1) ? 1 / sums[1].weight : 0));
  }
  /// From -1, if the like feeds alone correlate, to 1. Where noise could explain it, it is 0.
  [[nodiscard]] double contrast(double noise) const {
    const double difference = mean(1) - mean(0);
    if (!has(0) || !has(1) || std::abs(difference) <= certain * sigma(noise)) return 0;
    return difference / (std::abs(mean(0)) + std::abs(mean(1)));
  }
};

class Examination {
 public:
  Examination(int inputs, std::span<const InputPair> pairs, std::span<const WeightedSum> sums,
              const Diagnosis::Limits& limits)
      : pairs_(pairs),
        sums_(sums),
        limits_(limits),
        result_{std::vector<Diagnosis::Input>(inputs)} {}

  Diagnosis run() && {
    find_dead();
    // The second time, those that are incoherent no longer dilute the others.
    if (find_incoherent()) find_incoherent();
    find_swapped();
    return std::move(result_);
  }

 private:
  using Input = Diagnosis::Input;

  [[nodiscard]] bool is_good(int input) const {
    return result_.inputs[input].seen && result_.inputs[input].health == Health::good;
  }

  /// Calls `visit(input, other, sum)` for both ends of each visibility between two antennas.
  template <class Visit>
  void for_each_end(const Visit& visit) const {
    for (std::size_t lane = 0; lane < pairs_.size(); ++lane) {
      const auto [first, second] = pairs_[lane];
      if (first / 2 == second / 2) continue;
      visit(first, second, sums_[lane]);
      visit(second, first, sums_[lane]);
    }
  }

  void find_dead() {
    std::array<std::vector<double>, 2> powers;
    for (std::size_t lane = 0; lane < pairs_.size(); ++lane) {
      const auto [first, second] = pairs_[lane];
      if (first != second || sums_[lane].weight == 0) continue;
      const double power = sums_[lane].sum / sums_[lane].weight;
      result_.inputs[first] = {true, power};
      if (power > 0) powers[first % 2].push_back(power);
    }
    const std::array medians{median_of(powers[0]), median_of(powers[1])};
    for (std::size_t i = 0; i < result_.inputs.size(); ++i) {
      Input& input = result_.inputs[i];
      if (input.power <= limits_.power * medians[i % 2]) input.health = Health::dead;
    }
  }

  /// Returns whether there are any.
  bool find_incoherent() {
    std::vector<Hands> hands(result_.inputs.size());
    for_each_end([&](int input, int other, const WeightedSum& sum) {
      if (is_good(other)) hands[input].add(input % 2 != other % 2, sum);
    });
    const auto is_judged = [&](std::size_t i) {
      return result_.inputs[i].health != Health::dead && (hands[i].has(0) || hands[i].has(1));
    };
    std::vector<double> squares;
    std::vector<double> sigmas;
    for (std::size_t i = 0; i < hands.size(); ++i) {
      result_.inputs[i].coherence = std::sqrt(std::clamp(hands[i].both(), 0.0, 1.0));
      if (!is_judged(i)) continue;
      squares.push_back(hands[i].both());
      sigmas.push_back(hands[i].sigma(limits_.noise));
    }
    const double median = median_of(squares);
    result_.faint = !squares.empty() && median / 2 < certain * median_of(sigmas);
    bool any = false;
    for (std::size_t i = 0; i < hands.size(); ++i) {
      if (!is_judged(i)) continue;
      const double own = std::max(0.0, hands[i].both());
      const bool fails = own < limits_.coherence * limits_.coherence * median &&
                         own + (certain * hands[i].sigma(limits_.noise)) < median / 2;
      result_.inputs[i].health = fails ? Health::incoherent : Health::good;
      any |= fails;
    }
    return any;
  }

  // A good antenna has crossed hands with each swapped one too. So the worst antenna is taken to be
  // put right, and then the next, until all agree. Swapped are then the fewer.
  void find_swapped() {
    const int antennas = static_cast<int>(result_.inputs.size() / 2);
    std::vector<Hands> hands(antennas);
    const auto for_each_good_end = [&](const auto& visit) {
      for_each_end([&](int input, int other, const WeightedSum& sum) {
        if (is_good(input) && is_good(other))
          visit(input / 2, other / 2, input % 2 != other % 2, sum);
      });
    };
    for_each_good_end([&](int antenna, int /*other*/, bool unlike, const WeightedSum& sum) {
      hands[antenna].add(unlike, sum);
    });
    const auto contrast = [&](const Hands& own) { return own.contrast(limits_.noise); };
    if (std::ranges::none_of(hands, [&](const Hands& own) { return contrast(own) > 0; })) return;

    std::vector<std::vector<std::pair<int, Hands>>> partners(antennas);
    for_each_good_end([&](int antenna, int other, bool unlike, const WeightedSum& sum) {
      auto& own = partners[antenna];
      if (own.empty() || own.back().first != other) own.emplace_back(other, Hands{});
      own.back().second.add(unlike, sum);
    });
    std::vector<bool> turned(antennas);
    for (int turn = 0; turn < antennas; ++turn) {
      const auto worst = std::ranges::max_element(hands, {}, contrast) - hands.begin();
      if (contrast(hands[worst]) <= 0) break;
      for (const auto& [other, shared] : partners[worst]) {
        for (const int hand : {0, 1}) {
          const bool unlike = (hand == 1) != (turned[worst] != turned[other]);
          hands[other].add(unlike, shared.sums[hand], -1);
          hands[other].add(!unlike, shared.sums[hand]);
        }
      }
      std::swap(hands[worst].sums[0], hands[worst].sums[1]);
      turned[worst] = !turned[worst];
    }

    // The like feeds must now correlate at least twice as well as the unlike.
    const auto is_clear = [&](int antenna) { return contrast(hands[antenna]) < -1.0 / 3; };
    int balance = 0;
    for (int antenna = 0; antenna < antennas; ++antenna) {
      if (is_clear(antenna)) balance += turned[antenna] ? 1 : -1;
    }
    for (int i = 0; i < 2 * antennas; ++i) {
      if (!is_good(i) || !is_clear(i / 2) || turned[i / 2] == (balance > 0)) continue;
      result_.undecided = balance == 0;
      if (balance != 0) result_.inputs[i].health = Health::swapped;
    }
  }

  std::span<const InputPair> pairs_;
  std::span<const WeightedSum> sums_;
  Diagnosis::Limits limits_;
  Diagnosis result_;
};

}  // namespace

Diagnosis Diagnosis::of(int inputs, std::span<const InputPair> pairs,
                        std::span<const WeightedSum> sums, const Limits& limits) {
  return Examination(inputs, pairs, sums, limits).run();
}

}  // namespace fringe::flagging
