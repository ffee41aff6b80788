// The result of a remote call.
#ifndef AM_CXX_FUTURE_HPP
#define AM_CXX_FUTURE_HPP

#include <am/cxx/serialize.hpp>

#include <algorithm>
#include <chrono>
#include <climits>

namespace am
{
namespace detail
{

// A reply is the call's token, one of these, and then the result or the exception's text.
enum class outcome : char { returned, threw };

// It has a slot in the context from when it is made until it is answered or destroyed.
class pending_call
{
  public:
    pending_call(const pending_call &) = delete;
    pending_call &operator=(const pending_call &) = delete;

    std::uint64_t token() const noexcept
    {
        return token_;
    }

    bool ready() const
    {
        am_t *am = job_.am;
        return !am || am_counter_test(am, &due_) != AM_AGAIN || am_rank_status(am, rank_) < 0;
    }

    // Any rank's death ends such a wait, but only that of the callee matters here.
    bool wait_once(int timeout_ms)
    {
        if (ready())
            return true;
        int status = am_counter_wait_for(job_.am, &due_, timeout_ms);
        job_.finish(status == AM_AGAIN || status == AM_ERR_PEER ? AM_OK : status);
        return status == AM_OK;
    }

    void wait()
    {
        while (!wait_once(-1))
            continue;
    }

    static void take_reply(am_t *am, const am_msg_t *msg, void *user) noexcept
    {
        context &job = *static_cast<context *>(user);
        const char *data = static_cast<const char *>(msg->data);
        std::unique_lock<std::mutex> lock(
            job.mutex); // so that no thread destroys the call meanwhile
        pending_call *call = nullptr;
        std::exception_ptr failure;
        try {
            reader in{data, data + msg->size};
            std::uint64_t token = 0;
            outcome how{};
            in(token, how);
            call = job.calls.remove(token);
            if (how == outcome::threw) {
                std::string text;
                in(text);
                throw remote_error(msg->source, text);
            }
            if (call)
                call->take_result(in);
        } catch (...) {
            failure = std::current_exception();
        }
        if (call) {
            call->failure_ = failure;
            am_counter_add(am, &call->due_, -1);
        } else if (failure) {
            lock.unlock();
            job.keep(failure);
        }
    }

  protected:
    pending_call(context &job, int rank) : job_(job), rank_(rank)
    {
        check(am_counter_add(job.open(), &due_, 1));
    }
    virtual ~pending_call() = default;
    virtual void take_result(reader &in) = 0;

    void enrol()
    {
        std::lock_guard<std::mutex> lock(job_.mutex);
        token_ = job_.calls.add(this);
    }

    // Returns whether it was still unanswered.
    bool withdraw() noexcept
    {
        if (!token_)
            return false;
        std::lock_guard<std::mutex> lock(job_.mutex);
        return job_.calls.remove(std::exchange(token_, 0));
    }

    void throw_failure()
    {
        if (withdraw())
            check(am_rank_status(job_.open(), rank_));
        if (failure_)
            std::rethrow_exception(failure_);
    }

  private:
    context &job_;
    int rank_;
    std::uint64_t token_ = 0;
    am_counter_t due_ = AM_COUNTER_INIT;
    std::exception_ptr failure_;
};

template <class T> class typed_call final : public pending_call
{
  public:
    typed_call(context &job, int rank) : pending_call(job, rank)
    {
        enrol();
    }
    ~typed_call() override
    {
        withdraw();
    }

    // Once it is ready.
    T take()
    {
        throw_failure();
        if constexpr (!std::is_void_v<T>)
            return std::move(result_);
    }

  private:
    void take_result(reader &in) override
    {
        in(result_);
        in.expect_end();
    }

    std::conditional_t<std::is_void_v<T>, std::tuple<>, T> result_{};
};

} // namespace detail

template <class Signature> class function;

// Dropping one does not cancel its call. An exception that comes later goes to a call that polls.
template <class T> class future
{
  public:
    future() = default;

    bool valid() const noexcept
    {
        return state_ != nullptr;
    }

    // Whether get() would return or throw at once. It does not poll.
    bool ready() const
    {
        return call().ready();
    }

    // Runs handlers until it is ready, or the time has passed. Returns whether it is ready.
    bool wait_for(std::chrono::milliseconds timeout) const
    {
        using namespace std::chrono;
        const auto start = steady_clock::now();
        for (milliseconds left = timeout;;
             left = timeout - duration_cast<milliseconds>(steady_clock::now() - start)) {
            if (call().wait_once(
                    static_cast<int>(std::clamp<milliseconds::rep>(left.count(), 0, INT_MAX))))
                return true;
            if (left.count() <= 0)
                return false;
        }
    }

    // Waits, and then gives the result away or throws what went wrong.
    T get()
    {
        call().wait();
        return std::exchange(state_, nullptr)->call.take();
    }

  private:
    template <class> friend class function;

    struct state {
        detail::shared_context job;
        detail::typed_call<T> call;
    };

    future(const detail::shared_context &job, int rank) : state_(new state{job, {*job, rank}})
    {
    }

    detail::typed_call<T> &call() const
    {
        if (!state_)
            throw error(AM_ERR_STATE, "this future is empty, or its result has been taken");
        return state_->call;
    }

    std::unique_ptr<state> state_;
};

} // namespace am

#endif
