// Errors, and the state that all objects of one job share.
#ifndef AM_CXX_CONTEXT_HPP
#define AM_CXX_CONTEXT_HPP

#include <am/am.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace am
{

// A call failed. what() is am_last_error(), and status() one of the AM_ERR_* values.
class error : public std::runtime_error
{
  public:
    error(int status, const std::string &what) : std::runtime_error(what), status_(status)
    {
    }
    int status() const noexcept
    {
        return status_;
    }

  private:
    int status_;
};

// The handler of a call threw, or the rank does not serve that name with that signature.
class remote_error : public error
{
  public:
    remote_error(int rank, const std::string &what)
        : error(AM_ERR_HANDLER, "rank " + std::to_string(rank) + ": " + what), rank_(rank)
    {
    }
    int rank() const noexcept
    {
        return rank_;
    }

  private:
    int rank_;
};

namespace detail
{

[[noreturn, gnu::noinline, gnu::cold]] inline void throw_status(int status)
{
    throw error(status, am_last_error());
}

[[noreturn, gnu::noinline, gnu::cold]] inline void throw_finalized()
{
    throw error(AM_ERR_STATE, "the job has been finalized");
}

inline int check(int status)
{
    if (status < 0)
        throw_status(status);
    return status;
}

class pending_call;

// A token is a slot's index, and above that how often it has been used, so a late reply finds
// nothing.
class call_table
{
  public:
    std::uint64_t add(pending_call *call)
    {
        if (first_free_ == slots_.size())
            slots_.push_back({first_free_, nullptr, first_free_ + 1});
        slot &taken = slots_[first_free_];
        first_free_ = taken.next_free;
        taken.call = call;
        taken.token += one_use;
        return taken.token < one_use ? taken.token += one_use : taken.token; // never 0
    }

    pending_call *remove(std::uint64_t token) noexcept
    {
        std::size_t index = token % one_use;
        if (index >= slots_.size() || slots_[index].token != token || !slots_[index].call)
            return nullptr;
        slots_[index].next_free = std::exchange(first_free_, index);
        return std::exchange(slots_[index].call, nullptr);
    }

  private:
    static constexpr std::uint64_t one_use = std::uint64_t{1} << 32;
    struct slot {
        std::uint64_t token;
        pending_call *call;
        std::size_t next_free;
    };
    std::vector<slot> slots_;
    std::size_t first_free_ = 0;
};

// It outlives the job while any object refers to it. Their calls then fail, since am is null.
struct context {
    am_t *am = nullptr;
    am_id_t reply_id = 0;
    std::atomic<int> has_exceptions{0}; // -1 for yes, so that one test covers a status too

    std::mutex mutex; // for all that follows; only a handler calls libam with it
    std::deque<std::exception_ptr> exceptions;
    call_table calls;
    std::vector<std::shared_ptr<void>> in_use; // until the job ends

    am_t *open() const
    {
        if (!am)
            throw_finalized();
        return am;
    }

    // For what libam may still use, such as a callable that another thread is running.
    void keep_alive(std::shared_ptr<void> object)
    {
        std::lock_guard<std::mutex> lock(mutex);
        in_use.push_back(std::move(object));
    }

    // For an exception that has no future to go to.
    void keep(std::exception_ptr exception) noexcept
    {
        std::lock_guard<std::mutex> lock(mutex);
        exceptions.push_back(std::move(exception));
        has_exceptions = -1;
    }

    // The end of a call that may have run handlers. Its own failure comes first.
    int finish(int status)
    {
        // Relaxed: the mutex orders the exceptions themselves.
        if (__builtin_expect((status | has_exceptions.load(std::memory_order_relaxed)) < 0, 0))
            throw_pending(status);
        return status;
    }

    [[gnu::noinline, gnu::cold]] void throw_pending(int status)
    {
        if (status < 0) {
            open();
            throw_status(status);
        }
        if (!is_in_handler())
            rethrow_kept();
    }

    // A wait for nothing is refused only there.
    bool is_in_handler() const
    {
        am_counter_t idle = AM_COUNTER_INIT;
        return am_counter_wait_for(am, &idle, 0) == AM_ERR_STATE;
    }

    void rethrow_kept()
    {
        std::unique_lock<std::mutex> lock(mutex);
        if (exceptions.empty())
            return;
        std::exception_ptr first = std::move(exceptions.front());
        exceptions.pop_front();
        has_exceptions = exceptions.empty() ? 0 : -1;
        lock.unlock();
        std::rethrow_exception(first);
    }
};

using shared_context = std::shared_ptr<context>;

} // namespace detail
} // namespace am

#endif
