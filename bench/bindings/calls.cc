// What an 8-byte C++ call costs beside am_send: a stream from rank 0 to rank 1, and a round trip.
#include <am/am.hpp>

#include <cstdio>

namespace
{

constexpr int rounds = 31;
std::uint64_t total;
am_id_t add_id, echo_id;

void add_in_c(am_t *, const am_msg_t *msg, void *)
{
    total += *static_cast<const std::uint64_t *>(msg->data);
}

void echo_in_c(am_t *am, const am_msg_t *msg, void *)
{
    am_send(am, msg->source, add_id, msg->data, msg->size, 0);
}

struct sender_in_c {
    am_t *am;
    am_id_t id;
    int to;
    void send(std::uint64_t value, unsigned flags) const
    {
        if (am_send(am, to, id, &value, sizeof value, flags) < 0)
            am_abort(am, 1);
    }
};

// A local copy lets the compiler keep in registers whatever the sender has captured by value.
template <class Send> [[gnu::noinline]] void stream(std::uint64_t count, const Send &given)
{
    const Send send = given; // NOLINT(performance-unnecessary-copy-initialization)
    for (std::uint64_t i = 0; i < count; i++)
        send(i);
}

template <class Send> double nanoseconds_each(const am::job &job, std::uint64_t count, Send send)
{
    job.barrier();
    const auto start = std::chrono::steady_clock::now();
    if (job.rank() == 0)
        stream(count, send);
    job.quiesce();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return time.count() / static_cast<double>(count);
}

double median(std::vector<double> values)
{
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

// The two take turns, so that a change in the machine's speed affects both.
template <class C, class Cxx>
void compare(const am::job &job, const char *name, std::uint64_t count, C in_c, Cxx in_cxx)
{
    std::vector<double> c, cxx, ratios;
    for (int round = 0; round < rounds; round++) {
        c.push_back(nanoseconds_each(job, count, in_c));
        cxx.push_back(nanoseconds_each(job, count, in_cxx));
        ratios.push_back(cxx.back() / c.back());
    }
    if (job.rank() == 0)
        std::printf("%-20s C %7.2f ns   C++ %7.2f ns   ratio %.2f\n", name, median(c), median(cxx),
                    median(ratios));
}

} // namespace

int main(int argc, char **argv)
try {
    const std::uint64_t count = argc > 1 ? std::stoull(argv[1]) : 1000000;
    am::job job;
    am_t *am = job.handle();
    am_register(am, "add", add_in_c, nullptr, &add_id);
    am_register(am, "echo", echo_in_c, nullptr, &echo_id);
    auto add = job.define("add", [](std::uint64_t value) { total += value; });
    auto echo = job.define("echo", [](std::uint64_t value) { return value; });
    const int to = job.size() - 1;
    const am::function<void(std::uint64_t)> copy = add;
    const sender_in_c in_c{am, add_id, to}, echo_sender{am, echo_id, to};
    auto by_value = [=](unsigned flags) { return [=](std::uint64_t i) { in_c.send(i, flags); }; };
    auto by_reference = [&](unsigned flags) {
        return [&in_c, flags](std::uint64_t i) { in_c.send(i, flags); };
    };
    compare(job, "send, from a local", count, by_value(0),
            [=](std::uint64_t i) { copy.send(to, i); });
    compare(job, "batch, from a local", count, by_value(AM_BATCH),
            [=](std::uint64_t i) { copy.batch(to, i); });
    compare(job, "send, by reference", count, by_reference(0),
            [&add, to](std::uint64_t i) { add.send(to, i); });
    compare(job, "batch, by reference", count, by_reference(AM_BATCH),
            [&add, to](std::uint64_t i) { add.batch(to, i); });
    compare(
        job, "round trip", count / 50 + 1,
        [=](std::uint64_t i) {
            echo_sender.send(i, 0);
            am_wait(am, -1);
        },
        [&echo, to](std::uint64_t i) { total += echo(to, i); });
    return 0;
} catch (const std::exception &failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
}
