// The search, written once: search.cpp includes it for each number of `lanes`. Only operations that IEEE 754 rounds
// exactly occur, in a fixed order, so that every machine gets the same bytes.

using Floats = float __attribute__((vector_size(4 * lanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * lanes)));

inline Floats all(float value) { return Floats{} + value; }
inline Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
inline Floats greater(Floats a, Floats b) { return a > b ? a : b; }
inline Floats magnitude(Floats value) { return greater(value, -value); }

// 0 where the divisor is as good as 0, as in a group of zeros.
inline Floats quotient(Floats value, Floats divisor) {
    const Ints usable = magnitude(divisor) > 1e-20F;
    return usable ? value / (usable ? divisor : all(1)) : all(0);
}

// To a multiple of the power of two `unit`: the sum has no bits for anything finer.
inline Floats round_to(Floats value, Floats unit) {
    const Floats shift = unit * 0x1.8p23F;
    return (value + shift) - shift;
}

inline Floats nearest_integer(Floats value, float least, float most) {
    return round_to(lesser(greater(value, all(least)), all(most)), all(1));
}

inline Floats nearest_float16(Floats value) {
    const auto power_of_two = reinterpret_cast<Floats>(reinterpret_cast<Ints>(value) & 0x7f800000);
    return round_to(value, greater(power_of_two * 0x1p-10F, all(0x1p-24F)));
}

template <class T, class Vector>
inline void store(ForEachRow<T>& rows, int first_row, Vector vector) {
    std::memcpy(&rows[first_row], &vector, sizeof vector);
}

// The values that a group's weights can take: scale * level + minimum, where a level is a code less the type's offset.
struct Grid {
    Floats scale, minimum;
};

// The grid of least error among those offered; the earliest of equals.
struct Best {
    Grid grid;
    Floats error;

    void offer(const Best& other) {
        const Ints wins = other.error < error;
        grid = {wins ? other.grid.scale : grid.scale, wins ? other.grid.minimum : grid.minimum};
        error = wins ? other.error : error;
    }
};

inline Best no_grid() { return {Grid{}, all(__builtin_inff())}; }

// The weights that share a scale.
class Group {
public:
    void load(const TypeTraits& type, const float* importance, const Tile& tile, int first_column, int first_row) {
        size_ = type.group;
        trials_ = trials_for(type);
        has_minimum_ = type.has_minimum;
        top_ = static_cast<float>((1 << type.bits) - 1 - type.offset);
        // Kernels that move the weight's sign to the activation count on Q8_0 never holding -128.
        bottom_ = type.bits == 8 ? -top_ : static_cast<float>(-type.offset);
        Floats low{}, high{}, squares{};
        for (int i = 0; i < size_; ++i) {
            std::memcpy(&weights_[i], &tile.weights[first_column + i][first_row], sizeof(Floats));
            low = lesser(low, weights_[i]);
            high = greater(high, weights_[i]);
            squares += weights_[i] * weights_[i];
        }
        low_ = low;
        high_ = high;
        const Floats emphasis = quotient(all(trials_.emphasis * static_cast<float>(size_)), squares);
        Floats sum_costs{}, sum_weights{};
        for (int i = 0; i < size_; ++i) {
            costs_[i] = importance[first_column + i] * (1 + emphasis * weights_[i] * weights_[i]);
            sum_costs += costs_[i];
            sum_weights += costs_[i] * weights_[i];
        }
        sum_costs_ = sum_costs;
        sum_weights_ = sum_weights;
    }

    [[nodiscard]] Grid best_grid() const { return has_minimum_ ? best_shifted_grid() : best_centred_grid(); }

    [[nodiscard]] Best judge(const Grid& grid) const { return {grid, error(sums(grid), grid)}; }

    // The minimum that keeps the grid's middle in place under another scale.
    [[nodiscard]] Floats minimum_for(const Grid& grid, Floats scale) const {
        return grid.minimum + (grid.scale - scale) * (top_ / 2);
    }

    void write_codes(const Grid& grid, int offset, ForEachRow<std::uint32_t>* words, int first_row) const {
        const Floats inverse = quotient(all(1), grid.scale);
        for (int i = 0; i < size_; i += 4) {
            Ints word{};
            for (int byte = 0; byte < 4; ++byte) {
                word |= (__builtin_convertvector(level(i + byte, grid.minimum, inverse), Ints) + offset) << (8 * byte);
            }
            store(words[i / 4], first_row, word);
        }
    }

private:
    // Each term is multiplied by its weight's cost.
    struct Sums {
        Floats levels, squares, products;  // level, level * level, level * weight
    };

    [[nodiscard]] Floats level(int i, Floats minimum, Floats inverse) const {
        return nearest_integer((weights_[i] - minimum) * inverse, bottom_, top_);
    }

    [[nodiscard]] Sums sums(const Grid& grid) const {
        const Floats inverse = quotient(all(1), grid.scale);
        Sums sum{};
        for (int i = 0; i < size_; ++i) {
            const Floats nearest = level(i, grid.minimum, inverse);
            const Floats term = costs_[i] * nearest;
            sum.levels += term;
            sum.squares += term * nearest;
            sum.products += term * weights_[i];
        }
        return sum;
    }

    // The squared error of those levels on `grid`, less a term that no grid changes.
    [[nodiscard]] Floats error(const Sums& sum, const Grid& grid) const {
        return grid.scale * (grid.scale * sum.squares + 2 * (grid.minimum * sum.levels - sum.products)) +
               grid.minimum * (grid.minimum * sum_costs_ - 2 * sum_weights_);
    }

    // Rounds the weights on `start`, and fits a grid to their levels by least squares.
    [[nodiscard]] Best refit(const Grid& start) const {
        const Sums sum = sums(start);
        Floats minimum{};
        if (has_minimum_) {
            minimum = quotient(sum.squares * sum_weights_ - sum.levels * sum.products,
                               sum.squares * sum_costs_ - sum.levels * sum.levels);
            // K types hold no positive minimum or negative scale. The lower bound catches levels that are all alike.
            minimum = greater(lesser(minimum, all(0)), 2 * low_ - high_);
        }
        const Floats scale = quotient(sum.products - minimum * sum.levels, sum.squares);
        const Grid grid{has_minimum_ ? greater(scale, all(0)) : scale, minimum};
        return {grid, error(sum, grid)};
    }

    [[nodiscard]] float shift(int trial) const { return trials_.first + trials_.stride * static_cast<float>(trial); }

    // The extreme weight goes to the negative side, which has one level more. It reaches from a little beyond the last
    // level to well short of it: a coarser grid often happens to pass closer to the other weights.
    [[nodiscard]] Grid best_centred_grid() const {
        const Floats extreme = high_ > -low_ ? high_ : low_;
        Best best = no_grid();
        for (int trial = 0; trial < trials_.count; ++trial) {
            best.offer(refit({extreme * (1 / (bottom_ + shift(trial))), all(0)}));
        }
        return best.grid;
    }

    // Each end of the grid moves by fractions of a step around the extreme weight there.
    [[nodiscard]] Grid best_shifted_grid() const {
        const Floats step = (high_ - low_) / top_;
        Best best = judge({step, low_});
        for (int low_trial = 0; low_trial < trials_.count; ++low_trial) {
            for (int high_trial = 0; high_trial < trials_.count; ++high_trial) {
                const Floats first = low_ + step * shift(low_trial);
                const Floats last = high_ - step * shift(high_trial);
                best.offer(refit({(last - first) * (1 / top_), first}));
            }
        }
        return best.grid;
    }

    Floats weights_[32];
    Floats costs_[32];   // of each weight's squared error
    Floats low_, high_;  // the extreme weights, or 0
    Floats sum_costs_, sum_weights_;
    float bottom_, top_;  // levels
    Trials trials_;
    int size_;
    bool has_minimum_;
};

// A K type's groups get whole multiples of the block's scale and minimum.
inline float largest_multiple(const TypeTraits& type) { return type.has_minimum ? 63 : 127; }

// The best of those that come near `wanted`.
inline Grid best_multiples(const TypeTraits& type, const Group& group, const Grid& wanted, const Grid& unit) {
    const float most = largest_multiple(type);
    const int scale_reach = type.has_minimum ? 1 : 3;
    const int minimum_reach = type.has_minimum ? 1 : 0;
    const Floats exact_scale = quotient(wanted.scale, unit.scale);
    Best best = no_grid();
    for (int scale_change = -scale_reach; scale_change <= scale_reach; ++scale_change) {
        const Floats scale =
            nearest_integer(exact_scale + static_cast<float>(scale_change), type.has_minimum ? 0 : -most, most);
        const Floats exact_minimum = quotient(group.minimum_for(wanted, scale * unit.scale), unit.minimum);
        for (int minimum_change = -minimum_reach; minimum_change <= minimum_reach; ++minimum_change) {
            const Floats minimum = nearest_integer(exact_minimum + static_cast<float>(minimum_change), 0, most);
            best.offer({{scale, minimum}, group.judge({scale * unit.scale, minimum * unit.minimum}).error});
        }
    }
    return best.grid;
}

inline void search_rows(const TypeTraits& type, const float* importance, Tile& tile, int first_row) {
    const int count = type.groups();
    Group groups[16];
    Grid wanted[16];
    Grid widest{};
    for (int index = 0; index < count; ++index) {
        groups[index].load(type, importance, tile, index * type.group, first_row);
        wanted[index] = groups[index].best_grid();
        widest = {greater(widest.scale, magnitude(wanted[index].scale)), lesser(widest.minimum, wanted[index].minimum)};
    }
    const float most = largest_multiple(type);
    const Grid exact = count == 1 ? wanted[0] : Grid{widest.scale / most, widest.minimum / most};
    const Grid unit{nearest_float16(exact.scale), nearest_float16(exact.minimum)};
    store(tile.scale, first_row, unit.scale);
    store(tile.minimum, first_row, unit.minimum);

    for (int index = 0; index < count; ++index) {
        const Grid times = count == 1 ? Grid{all(1), all(1)} : best_multiples(type, groups[index], wanted[index], unit);
        store(tile.group_scales[index], first_row, times.scale);
        if (type.has_minimum) store(tile.group_minimums[index], first_row, times.minimum);
        groups[index].write_codes({times.scale * unit.scale, times.minimum * unit.minimum}, type.offset,
                                  &tile.codes[index * type.group / 4], first_row);
    }
}

inline void search(const TypeTraits& type, const float* importance, Tile& tile) {
    for (int first_row = 0; first_row < tile_rows; first_row += lanes) search_rows(type, importance, tile, first_row);
}
