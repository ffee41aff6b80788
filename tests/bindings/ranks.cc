// The C++ binding's rank program: runs the named case, or all that need no special launch.
#include <am/am.hpp>

#include <csignal>
#include <iostream>
#include <list>
#include <map>
#include <random>
#include <set>
#include <thread>
#include <unordered_map>

static std::atomic<long> allocations;

[[gnu::noinline]] void *operator new(std::size_t size)
{
    allocations++;
    if (void *block = std::malloc(size ? size : 1))
        return block;
    throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void *block) noexcept
{
    std::free(block);
}
[[gnu::noinline]] void operator delete(void *block, std::size_t) noexcept
{
    std::free(block);
}

namespace
{

void check(bool holds, int line)
{
    if (!holds) {
        std::cerr << "the check at line " << line << " failed\n";
        std::_Exit(1);
    }
}
#define CHECK(...) check((__VA_ARGS__), __LINE__)

template <class Exception, class Action> bool throws(const char *part, Action action)
{
    try {
        action();
    } catch (const Exception &exception) {
        if (std::strstr(exception.what(), part))
            return true;
        std::cerr << exception.what() << '\n';
    }
    return false;
}
#define THROWS(type, part, ...) CHECK(throws<type>(part, [&] { (void)(__VA_ARGS__); }))

int next(const am::team &team)
{
    return (team.rank() + 1) % team.size();
}

int previous(const am::team &team)
{
    return (team.rank() + team.size() - 1) % team.size();
}

struct point {
    double x, y;
    bool operator==(const point &other) const
    {
        return x == other.x && y == other.y;
    }
};

struct route {
    std::string name;
    std::vector<point> points;
    template <class Archive> void serialize(Archive &archive)
    {
        archive(name, points);
    }
    bool operator==(const route &other) const
    {
        return name == other.name && points == other.points;
    }
};

struct foreign {
    std::list<int> values;
    bool operator==(const foreign &other) const
    {
        return values == other.values;
    }
};
template <class Archive> void serialize(Archive &archive, foreign &value)
{
    archive(value.values);
}

template <class T> void comes_back(am::job &job, const T &value)
{
    auto echo = job.define("echo", [](T given) { return given; });
    job.barrier();
    CHECK(echo(next(job), value) == value);
    job.quiesce();
}

void values_of_every_kind_come_back(am::job &job)
{
    comes_back(job, 'x');
    comes_back(job, point{1, -2});
    comes_back(job, std::string("with\0a zero", 11));
    comes_back(job, std::vector<bool>{true, false, true});
    comes_back(job, std::tuple<int, std::string, std::optional<double>>{1, "", std::nullopt});
    comes_back(job, std::array<std::string, 2>{"a", "b"});
    comes_back(job, std::set<std::pair<int, char>>{{1, 'a'}, {0, 'b'}});
    comes_back(job, std::unordered_map<int, foreign>{{1, {{2, 3}}}, {4, {}}});
    std::mt19937 random(7);
    for (int round = 0; round < 20; round++) {
        std::map<std::string, route> routes;
        for (std::size_t i = random() % 5; i; i--)
            routes[std::string(random() % 300, 'k')] = {
                std::to_string(random()),
                std::vector<point>(random() % (1U << round), {1.0 * round, 2})};
        comes_back(job, routes);
    }
}

int twice(int value)
{
    return 2 * value;
}

void any_callable_serves(am::job &job)
{
    auto pointer = job.define("pointer", twice);
    auto generic =
        job.define<long(int, int)>("generic", [](auto a, auto b) { return long{a} * b; });
    auto owning = job.define<int()>("owning", [own = std::make_unique<int>(0)] { return ++*own; });
    auto viewing = job.define("viewing", [](am::source from, std::string_view text) {
        return std::to_string(from) + std::string(text);
    });
    auto nothing = job.define("nothing", [] {});
    CHECK(pointer(next(job), 4) == 8 && generic(next(job), 6, 7) == 42);
    CHECK(owning(next(job)) == 1);
    CHECK(owning(next(job)) == 2);
    auto by_string = job.lookup<std::string(const std::string &)>("viewing");
    CHECK(by_string(next(job), "!") == std::to_string(job.rank()) + "!");
    nothing(next(job));
    THROWS(am::error, "already registered", job.define("pointer", [](char) {}));
    THROWS(am::error, "no rank -1", pointer.send(-1, 0));
    job.quiesce();
}

void sends_run_in_order_and_allocate_nothing(am::job &job)
{
    std::int64_t expected = 0;
    auto take = job.define("take", [&](std::int64_t number) { CHECK(number == expected++); });
    auto ask = job.define("ask", [](std::int64_t number) { return -number; });
    ask(next(job), 0); // the first makes room in the table of calls
    job.barrier();
    const long before = allocations;
    for (std::int64_t i = 0; i < 20000; i++)
        i % 100 < 70 ? take.batch(next(job), i) : take.send(next(job), i);
    CHECK(ask(next(job), 5) == -5);
    job.quiesce();
    CHECK(expected == 20000 && allocations == before);
}

void handlers_may_call_on(am::job &job)
{
    int ended = 0;
    auto hop = job.lookup<void(int)>("hop");
    auto served =
        job.define("hop", [&](int left) { left ? hop.send(next(job), left - 1) : void(ended++); });
    hop.send(next(job), 50);
    job.quiesce();
    CHECK(ended == 1);
}

void exceptions_reach_the_future_or_the_poll(am::job &job)
{
    auto fail = job.define("fail", [](int how) {
        if (how)
            throw how; // NOLINT
        throw std::out_of_range("too far");
    });
    auto wait = job.define("wait", [&] { job.barrier(); });
    THROWS(am::remote_error, "too far", fail(next(job), 0));
    THROWS(am::remote_error, "no std::exception", fail(next(job), 1));
    THROWS(am::remote_error, "a handler cannot", wait(next(job)));
    job.barrier();
    fail.send(next(job), 0);
    THROWS(std::out_of_range, "too far", job.quiesce());
    job.barrier();
    (void)fail.call(next(job), 0);
    THROWS(am::remote_error, "too far", job.quiesce());
    job.quiesce();
}

void different_signatures_are_an_error(am::job &job)
{
    int ran = 0;
    auto served = job.define("scale", [&](double) { ran++; });
    auto wrong = job.lookup<void(std::int64_t)>("scale");
    THROWS(am::remote_error, "another signature than scale(float64)", wrong(next(job), 1));
    job.barrier();
    wrong.send(next(job), 1);
    THROWS(am::error, "scale(int64)", job.quiesce());
    CHECK(ran == 0);
}

void futures_time_out_and_may_be_dropped(am::job &job)
{
    auto late = job.lookup<int()>("late");
    am::future<int> result = late.call(job.rank());
    CHECK(!result.wait_for(std::chrono::milliseconds(5)) && !result.ready());
    auto served = job.define("late", [] { return 3; });
    CHECK(result.wait_for(std::chrono::hours(1000000)) && result.get() == 3 && !result.valid());
    THROWS(am::error, "has been taken", result.get());

    auto echo = job.define("echo", [](int number) { return number; });
    std::vector<am::future<int>> kept(40);
    for (int i = 0; i < 120; i++) // so the answers to dropped futures come to slots in new use
        kept[i % 40] = echo.call(next(job), i);
    for (int i = 40; i--;)
        CHECK(kept[i].get() == 80 + i);
    job.quiesce();
}

void threads_call_at_once(am::job &job)
{
    auto add = job.define("add", [](int a, int b) { return a + b; });
    std::vector<std::thread> threads;
    threads.reserve(3);
    for (int thread = 0; thread < 3; thread++)
        threads.emplace_back([&, thread] {
            for (int i = 0; i < 100; i++)
                CHECK(add(next(job), thread, i) == thread + i);
        });
    for (std::thread &thread : threads)
        thread.join();
    job.quiesce();
}

void memory_is_reached_from_other_ranks(am::job &job)
{
    am::memory<std::int32_t> own(job, 100);
    std::vector<double> plain(4, job.rank());
    am::memory<double> registered(job, plain.data(), plain.size());
    auto key_of = job.define("key", [&] { return registered.key(); });
    auto all = own.share();
    const am::remote<std::int32_t> &neighbour = all[next(job)];
    CHECK(neighbour.rank() == next(job) && neighbour.size() == 100);
    std::vector<std::int32_t> values(50, job.rank()), back(50);
    am::counter done(job);
    neighbour.put(50, values, done);
    done.wait();
    neighbour.get(50, back);
    CHECK(back == values && done.ready());
    all[0].fetch_add(0, -1);
    neighbour.store(1, 5);
    CHECK(neighbour.compare_exchange(1, 5, -6) == 5 && neighbour.load(1) == -6);
    THROWS(am::error, "am_put", neighbour.put(51, values));
    THROWS(am::error, "am_get", neighbour.load(SIZE_MAX / 4 + 2));
    CHECK(am::remote<double>(job, key_of(next(job))).load(3) == next(job));
    job.quiesce();
    CHECK(own[99] == previous(job) && own[0] == (job.rank() ? 0 : -job.size()));
}

void atomics_follow_their_type_and_end_a_wait(am::job &job)
{
    am::memory<std::uint64_t> words(job, 2);
    am::memory<float> reals(job, 1);
    auto word = words.share()[next(job)];
    auto real = reals.share()[0];
    real.fetch_add(0, 0.5F);
    THROWS(am::error, "of floats", real.atomic(0, AM_ATOMIC_MIN, 1));
    am::counter done(job);
    word.atomic(0, AM_ATOMIC_MAX, UINT64_MAX, done);
    job.fence();
    word.atomic(1, AM_ATOMIC_ADD, 1, done);
    CHECK(job.wait_until([&] { return __atomic_load_n(&words[1], __ATOMIC_RELAXED); }));
    CHECK(words[0] == UINT64_MAX && !job.wait_until([] { return false; }, 1));
    THROWS(std::out_of_range, "", job.wait_until([] { return std::string().at(1); }));
    job.quiesce();
    CHECK(real.load(0) == 0.5F * static_cast<float>(job.size()));
    job.barrier();
}

void collectives_on(const am::team &team)
{
    const int rank = team.rank(), size = team.size(), last = size - 1;
    std::string text = rank == last ? "root" : "....";
    team.broadcast(text, last);
    std::array<float, 2> pair{1, 1.0F * static_cast<float>(rank)};
    team.allreduce(pair, AM_MAX);
    CHECK(text == "root" && pair[1] == static_cast<float>(last));
    CHECK(team.allreduce(std::int8_t{-1}) == -size && team.exscan(2L) == 2L * rank);
    int ones[] = {1};
    team.reduce(ones, last);
    CHECK(ones[0] == (rank == last ? size : 1));
    std::vector<int> uneven = team.allgather(std::vector<int>(rank, rank)), ranks(size);
    CHECK(static_cast<int>(uneven.size()) == size * last / 2 &&
          std::is_sorted(uneven.begin(), uneven.end()));
    std::iota(ranks.begin(), ranks.end(), 0);
    CHECK(team.gather(std::array{rank}, 0) == (rank ? std::vector<int>{} : ranks));
    team.scatter(ranks, ones, 0);
    CHECK(ones[0] == rank && team.alltoall(std::vector<int>(size, rank)) == ranks);
    std::vector<std::size_t> counts(size, rank);
    CHECK(team.alltoall(std::vector<int>(size * rank, rank), counts) == uneven &&
          counts.back() + 1 == ranks.size());
    THROWS(am::error, "add up", team.alltoall(std::vector<int>(999), counts));
}

void collectives_work_on_teams(am::job &job)
{
    collectives_on(job);
    am::team half = job.split(job.rank() % 2).value();
    CHECK(half.member(half.rank()) == job.rank() && !job.split(AM_NO_TEAM));
    collectives_on(half);
}

void objects_may_outlive_the_job(am::job &job)
{
    auto served = job.define("late", [] { return 1; });
    am::memory<char> bytes(job, 1);
    auto remotes = bytes.share();
    am::team whole = job.split(0).value();
    auto answered = served.call(next(job));
    job.finalize();
    CHECK(answered.get() == 1);
    THROWS(am::error, "finalized", served.send(0));
    THROWS(am::error, "finalized", remotes[0].load(0));
    THROWS(am::error, "finalized", whole.barrier());
}

// On three ranks, with --keep-going.
void a_future_on_a_dead_rank_fails(am::job &job)
{
    auto die = job.define("die", [] { std::raise(SIGKILL); });
    auto ask = job.define("ask", [&] { return job.rank(); });
    job.barrier();
    if (job.rank() == 0) {
        auto fatal = die.call(2), later = die.call(2);
        THROWS(am::error, "rank 2", fatal.get());
        CHECK(later.ready() && !job.is_alive(2) && ask(1) == 1);
        THROWS(am::error, "rank 2", later.get());
        std::cout << "survived" << std::endl;
    }
    THROWS(am::error, "rank 2", job.finalize());
}

} // namespace

int main(int argc, char **argv)
try {
    if (argc > 1) {
        am::job job;
        if (std::string(argv[1]) == "death")
            a_future_on_a_dead_rank_fails(job);
        else if (job.rank() == 0)
            throw std::runtime_error("only this rank gives up");
        else
            job.wait();
        return 0;
    }
    THROWS(am::error, "did you mean AM_WINDOW", am::job{{"windo", "64K"}});
    for (auto run : {values_of_every_kind_come_back, any_callable_serves,
                     sends_run_in_order_and_allocate_nothing, handlers_may_call_on,
                     exceptions_reach_the_future_or_the_poll, futures_time_out_and_may_be_dropped,
                     threads_call_at_once, memory_is_reached_from_other_ranks,
                     atomics_follow_their_type_and_end_a_wait, collectives_work_on_teams,
                     objects_may_outlive_the_job}) {
        am::job job{{"window", "64K"}};
        run(job);
    }
    THROWS(am::error, "scale(int64)", [] {
        am::job job;
        different_signatures_are_an_error(job);
    }());
    return 0;
} catch (const std::exception &failure) {
    std::cerr << failure.what() << '\n';
    return 1;
}
