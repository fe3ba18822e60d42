// The exact assignment of one pair, by shortest augmenting paths, with columns across the threads.
//
// Each column has a price and each matched row a profit: its column's score less that price, which
// no other column would beat. Scores are shifted left by `low` bits, and are below 2^59. In a *key*,
// those bits hold a flag and a column's number, so one minimum gives a value and its place.
//
// A path search is a chain of dependent reductions, which is what a GPU does worst. So a few rounds
// of an auction come first, in which all columns bid at once with no reduction at all. They only
// guess the prices: the result is exact from any guess.

constexpr i64 CLOSED = 1ll << 62;
constexpr int GUESS_BITS = 27, MOST_BID = 1 << 30;
constexpr int AUCTION_ROUNDS = 8, RISE_SHARE = 16;

// `VECTOR_WORDS` in the host code is the int64 words that these vectors take for each column.
struct Problem {
    i64* scores;  // n_rows x n_columns, and n_rows <= n_columns.
    int n_rows, n_columns, low;
    i64 *price, *profit;
    int *owner, *from, *row_bid, *row_choice;
    i64 *key, *open_price;  // Only a block uses these.

    __device__ __forceinline__ Problem(i64* vectors, int capacity, i64* scores) : scores(scores) {
        price = vectors;
        profit = price + capacity;
        owner = reinterpret_cast<int*>(profit + capacity);
        from = owner + capacity;
        row_bid = from + capacity;
        row_choice = row_bid + capacity;
        key = vectors + 4 * capacity;
        open_price = key + capacity;
    }

    // A warp's scores are in shared memory, where 32 bits of index are enough.
    template <int EACH>
    __device__ __forceinline__ i64* row(int i) const {
        return EACH ? scores + i * n_columns : scores + i64(i) * n_columns;
    }
    __device__ __forceinline__ int last(int j) const { return min(j, n_columns - 1); }
    __device__ __forceinline__ int flag() const { return 1 << (low - 1); }
    __device__ __forceinline__ i64 value(i64 key) const { return key >> low << low; }
};

// Columns bid for rows, in 32 bits. Leaves a guess at each profit, and each row's bidder or -1.
template <int EACH>
__device__ __forceinline__ void guess_profits(Team<EACH>& team, Problem& p, i64 highest) {
    const int k = p.n_columns, index = p.flag() - 1;
    const int drop = max(bit_length(highest) - GUESS_BITS, 0);
    Own<EACH, int> bid(p.from), wanted(p.row_choice);
    // A row's standing bid carries its bidder in the low bits.
    for (int i = team.rank(); i < k; i += team.size()) p.row_bid[i] = 0;
    team.own_columns(k, [&](int c, int j) { bid(c, j) = -1, wanted(c, j) = 0; });
    // Top scores average about a third of the highest.
    const int rise = (int(highest >> drop) / (3 * RISE_SHARE) | index) + 1;
    team.sync();
    for (int round = 0; round < min(AUCTION_ROUNDS, k / 4); ++round) {
        team.own_columns(k, [&](int c, int j) {
            if (j >= k || p.row_bid[wanted(c, j)] == bid(c, j)) return;
            int best = 0x7fffffff, second = best;
#pragma unroll 4
            for (int i = 0; i < k; ++i) {
                // With i ^ j, columns that tie go for different rows.
                const int cost = p.row_bid[i] - int(p.row<EACH>(i)[j] >> drop);
                const int key = (cost & ~index) | (i ^ j);
                second = min(second, max(best, key));
                best = min(best, key);
            }
            const int i = (best & index) ^ j;
            const int raised = (second & ~index) - (best & ~index) + (p.row_bid[i] & ~index) + rise;
            wanted(c, j) = i;
            bid(c, j) = min(raised, MOST_BID) | j;
        });
        team.sync();
        team.own_columns(k, [&](int c, int j) {
            if (j < k) atomicMax(p.row_bid + wanted(c, j), bid(c, j));
        });
        team.sync();
    }
    for (int i = team.rank(); i < k; i += team.size()) {
        p.profit[i] = p.value(min(i64(p.row_bid[i]) << drop, highest));
        p.row_bid[i] = p.row_bid[i] ? p.row_bid[i] & index : -1;
    }
    team.sync();
}

// Turns the guess into exact prices and profits, and matches rows greedily along tight edges.
template <int EACH>
__device__ __forceinline__ void match_greedily(Team<EACH>& team, Problem& p) {
    const int k = p.n_columns, lane = team.rank() % WARP;
    Own<EACH, i64> price(p.price);
    team.own_columns(k, [&](int c, int j) {
        i64 best = -CLOSED;
#pragma unroll 4
        for (int i = 0; i < k; ++i) best = max(best, p.row<EACH>(i)[p.last(j)] - p.profit[i]);
        price(c, j) = j < k ? best : CLOSED;
        if (j < k) p.price[j] = best;
    });
    team.sync();
    // A warp takes a row. The flag marks every column but the one that bid for it.
    for (int i = team.rank() / WARP; i < k; i += team.size() / WARP) {
        i64 best = CLOSED;
        const auto consider = [&](int c, int j) {
            const int mark = (j == p.row_bid[i] ? 0 : p.flag()) | p.last(j);
            best = min(best, (price(c, j) - p.row<EACH>(i)[p.last(j)]) | mark);
        };
        if (EACH) team.own_columns(k, consider);
        for (int j = lane; !EACH && j < k; j += WARP) consider(0, j);
        best = warp_min(best);
        if (lane == 0) p.profit[i] = -p.value(best), p.row_choice[i] = int(best - p.value(best));
    }
    for (int pass = 0; pass < 2; ++pass) {
        team.sync();
        for (int i = team.rank(); i < k; i += team.size()) {
            const int j = p.row_choice[i] - pass * p.flag();
            if (j >= 0 && j < p.flag() && atomicCAS(p.owner + j, -1, i) == -1) p.row_choice[i] = -1;
        }
    }
    team.sync();
}

// Matches one more row. In a key, the flag marks a matched column, so a free one wins a tie.
template <int EACH>
__device__ __forceinline__ void augment(Team<EACH>& team, Problem& p, int free_row) {
    const int k = p.n_columns;
    Own<EACH, i64> key(p.key), price(p.open_price);
    Own<EACH, int> from(p.from);
    team.own_columns(k, [&](int c, int j) {
        price(c, j) = j < k ? p.price[j] | (p.owner[j] >= 0 ? p.flag() : 0) | j : CLOSED;
        key(c, j) = CLOSED;
        from(c, j) = -1;
    });
    int row = free_row, column = -1;
    i64 offset = 0, nearest;
    for (;;) {
        i64 best = CLOSED;
        const i64* scores = p.row<EACH>(row);
        team.own_columns(k, [&](int c, int j) {
            if (j == column) price(c, j) = CLOSED;
            const i64 reach = price(c, j) + offset - scores[p.last(j)];
            const bool open = price(c, j) < CLOSED;
            if (open && reach < key(c, j)) key(c, j) = reach, from(c, j) = column;
            best = min(best, open ? key(c, j) : CLOSED);
        });
        nearest = team.least(best);
        column = int(nearest) & (p.flag() - 1);
        if (!(int(nearest) & p.flag())) break;
        row = p.owner[column];
        offset = p.value(nearest) + p.profit[row];
    }
    team.sync();
    team.own_columns(k, [&](int c, int j) {
        if (j >= k) return;
        p.from[j] = from(c, j);
        if (price(c, j) < CLOSED) return;
        const i64 rise = p.value(nearest) - p.value(key(c, j));
        p.price[j] += rise;
        p.profit[p.owner[j]] -= rise;
    });
    team.sync();
    if (team.rank() == 0) {
        p.profit[free_row] = -p.value(nearest);
        for (; p.from[column] >= 0; column = p.from[column]) p.owner[column] = p.owner[p.from[column]];
        p.owner[column] = free_row;
    }
    team.sync();
}

// Adds the best total score to *total. `highest` is the thread's highest score.
template <int EACH>
__device__ __forceinline__ void solve(Team<EACH>& team, Problem& p, i64 highest, i64* total) {
    for (int j = team.rank(); j < p.n_columns; j += team.size())
        p.owner[j] = -1, p.price[j] = 0, p.row_choice[j] = 0;
    team.sync();
    // Columns that stay free must all keep one price, so only a square problem starts from a guess.
    if (p.n_rows == p.n_columns) {
        guess_profits(team, p, -team.least(-highest));
        match_greedily(team, p);
    }
    for (int top = 0; top < p.n_rows; top += WARP) {
        const int i = top + team.rank() % WARP;
        unsigned free_rows = __ballot_sync(ALL_LANES, i < p.n_rows && p.row_choice[i] >= 0);
        for (; free_rows; free_rows &= free_rows - 1) augment(team, p, top + __ffs(free_rows) - 1);
    }
    i64 sum = 0;
    for (int j = team.rank(); j < p.n_columns; j += team.size())
        if (p.owner[j] >= 0) sum += p.row<EACH>(p.owner[j])[j] >> p.low;
#pragma unroll
    for (int step = WARP / 2; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
    if (team.rank() % WARP == 0) atomicAdd(reinterpret_cast<u64*>(total), u64(sum));
    team.sync();
}
