// Sorts random keys across the ranks, and checks the result.
//     amrun -n 4 ./sample_sort [KEYS_PER_RANK]
#include <am/am.hpp>

#include <iostream>
#include <random>

using keys = std::vector<std::uint64_t>;

// Afterwards each rank's keys are sorted, and none is greater than any of the next rank's.
static keys sample_sort(const am::team &team, keys own)
{
    const std::size_t ranks = team.size(), samples_per_rank = 16 * ranks;
    std::sort(own.begin(), own.end());
    keys samples;
    for (std::size_t i = 0; i < samples_per_rank && !own.empty(); i++)
        samples.push_back(own[i * own.size() / samples_per_rank]);
    samples = team.allgather(samples);
    std::sort(samples.begin(), samples.end());

    std::vector<std::size_t> counts;
    auto from = own.begin();
    for (std::size_t rank = 1; rank <= ranks; rank++) {
        auto to = rank == ranks || samples.empty()
                      ? own.end()
                      : std::lower_bound(from, own.end(), samples[rank * samples.size() / ranks]);
        counts.push_back(to - std::exchange(from, to));
    }
    keys received = team.alltoall(own, counts);

    auto merged = received.begin();
    for (std::size_t count : counts) {
        auto next = merged + static_cast<std::ptrdiff_t>(count);
        std::inplace_merge(received.begin(), merged, next);
        merged = next;
    }
    return received;
}

static std::uint64_t checksum(const am::team &team, const keys &own)
{
    return team.allreduce(std::accumulate(own.begin(), own.end(), std::uint64_t{0}));
}

int main(int argc, char **argv)
try {
    char *end = nullptr;
    const long count = argc > 1 ? std::strtol(argv[1], &end, 10) : 1000000;
    if (argc > 2 || count < 0 || (end && (*end || end == argv[1]))) {
        std::cerr << "usage: sample_sort [KEYS_PER_RANK]\n";
        return 2;
    }
    am::job job;
    keys own(count);
    std::generate(own.begin(), own.end(), std::mt19937_64(job.rank()));
    const std::uint64_t before = checksum(job, own);

    own = sample_sort(job, std::move(own));

    const std::uint64_t highest_before = job.exscan(own.empty() ? 0 : own.back(), AM_MAX);
    const bool in_order =
        std::is_sorted(own.begin(), own.end()) && (own.empty() || own[0] >= highest_before);
    const bool all_in_order = job.allreduce(int{in_order}, AM_MIN);
    const bool right = checksum(job, own) == before && all_in_order;
    const std::size_t total = job.allreduce(own.size());
    if (job.rank() == 0)
        std::cout << total << (right ? " keys are sorted\n" : " keys are NOT sorted\n");
    return !right;
} catch (const std::exception &failure) {
    std::cerr << "sample_sort: " << failure.what() << '\n';
    return 1;
}
