#pragma once

namespace qwenrt {

// What a request can expect of a step with the draft so far. Time is counted in plain steps, which have no draft.
class DraftYield {
public:
    [[nodiscard]] double tokens_per_step() const { return tokens_ / time_; }
    // The time that a further token saves, if it is right by `chance`. It pays if that is more than it costs.
    [[nodiscard]] double saving(double chance) const { return all_right_ * chance / tokens_per_step(); }

    void spend(double time) { time_ += time; }
    void add_token(double chance, double time) {
        all_right_ *= chance;
        tokens_ += all_right_;
        spend(time);
    }

    // Of the best draft of up to `most` tokens, each of which takes `time`.
    static DraftYield best(const auto& chance_of_token, int most, double time) {
        DraftYield yield;
        for (int index = 0; index < most && yield.saving(chance_of_token(index)) > time; ++index)
            yield.add_token(chance_of_token(index), time);
        return yield;
    }

private:
    double all_right_ = 1;
    double tokens_ = 1;
    double time_ = 1;
};

}  // namespace qwenrt
