// Remote functions. Each has two of libam's names. One-way messages are just the arguments, under a
// name that spells out the signature. Calls carry a token and the signature's id, to be answered.
#ifndef AM_CXX_FUNCTION_HPP
#define AM_CXX_FUNCTION_HPP

#include <am/cxx/future.hpp>

#include <functional>

namespace am
{

// As a handler's first parameter: the rank that called it. Callers do not pass it.
struct source {
    int rank;
    operator int() const noexcept
    {
        return rank;
    }
};

template <class Signature> class handler;

// A name that can be called on any rank. Copies are cheap.
template <class R, class... Args> class function<R(Args...)>
{
    static_assert(!std::is_same_v<R, std::string_view>, "a view would outlive its message");

  public:
    // Fire and forget. Any result is dropped.
    void send(int rank, const std::decay_t<Args> &...args) const
    {
        post(rank, 0, args...);
    }

    // The same, but it may wait for company, as with AM_BATCH.
    void batch(int rank, const std::decay_t<Args> &...args) const
    {
        post(rank, AM_BATCH, args...);
    }

    [[nodiscard]] future<R> call(int rank, const std::decay_t<Args> &...args) const
    {
        future<R> result(job_, rank);
        request(result.call(), rank, args...);
        return result;
    }

    R operator()(int rank, const std::decay_t<Args> &...args) const
    {
        detail::typed_call<R> pending(*job_, rank);
        request(pending, rank, args...);
        pending.wait();
        return pending.take();
    }

  private:
    friend class job;
    friend class handler<R(Args...)>;

    function(detail::shared_context job, const std::string &name)
        : job_(std::move(job)), am_(job_->am)
    {
        detail::check(am_lookup(job_->open(), send_name(name).c_str(), &send_id_));
        detail::check(am_lookup(job_->am, call_name(name).c_str(), &call_id_));
    }

    // Each load on the way to the am_t slows a stream, so it comes from a copy here.
    void post(int rank, unsigned flags, const std::decay_t<Args> &...args) const
    {
        detail::context &job = *job_;
        job.open();
        job.finish(detail::send_values(am_, rank, send_id_, flags, args...));
    }

    void request(const detail::pending_call &pending, int rank,
                 const std::decay_t<Args> &...args) const
    {
        detail::check(
            detail::send_values(job_->am, rank, call_id_, 0, pending.token(), send_id_, args...));
    }

    static std::string send_name(const std::string &name)
    {
        constexpr std::size_t longest = 512;
        std::string signature = '(' + detail::names_of<std::decay_t<Args>...>() + ')';
        if constexpr (!std::is_void_v<R>)
            signature += " -> " + detail::codec<R>::name();
        if (signature.size() > longest)
            signature = signature.substr(0, longest) + "..." +
                        std::to_string(std::hash<std::string>{}(signature));
        return name + signature;
    }

    static std::string call_name(const std::string &name)
    {
        return name + " (C++ call)";
    }

    detail::shared_context job_;
    am_t *am_;
    am_id_t send_id_ = 0, call_id_ = 0;
};

// A function that this rank also serves, for as long as the handler exists.
template <class R, class... Args> class handler<R(Args...)> : public function<R(Args...)>
{
    using base = function<R(Args...)>;

  public:
    // The old one can still be called, but no longer serves.
    handler(handler &&other) noexcept
        : base(other),
          names_(std::exchange(other.names_, {})) // NOLINT(performance-move-constructor-init)
    {
    }
    handler &operator=(handler) = delete;
    ~handler()
    {
        for (const std::string &name : names_)
            if (this->job_->am)
                am_register(this->job_->am, name.c_str(), nullptr, nullptr, nullptr);
    }

  private:
    friend class job;

    template <class F> struct server {
        F callable;
        detail::context &job;
        am_id_t signature;
        std::string name;

        [[gnu::always_inline]] R invoke(int from, detail::reader in)
        {
            std::tuple<std::decay_t<Args>...> args;
            in(args);
            in.expect_end();
            return std::apply(
                [&](auto &...each) -> R {
                    if constexpr (std::is_invocable_v<F &, source, Args...>)
                        return callable(source{from}, std::forward<Args>(each)...);
                    else
                        return callable(std::forward<Args>(each)...);
                },
                args);
        }

        template <class... T> void reply(am_t *am, int to, std::uint64_t token, const T &...values)
        {
            int status = detail::send_values(am, to, job.reply_id, 0, token, values...);
            if (status != AM_ERR_PEER) // a dead caller needs none
                detail::check(status);
        }

        void answer(am_t *am, int from, detail::reader in)
        {
            using detail::outcome;
            std::uint64_t token = 0;
            am_id_t expected = 0;
            in(token, expected);
            try {
                if (expected != signature)
                    throw error(AM_ERR_HANDLER,
                                "the caller expects another signature than " + name);
                if constexpr (std::is_void_v<R>) {
                    invoke(from, in);
                    reply(am, from, token, outcome::returned);
                } else {
                    reply(am, from, token, outcome::returned, invoke(from, in));
                }
            } catch (const std::exception &exception) {
                reply(am, from, token, outcome::threw, std::string_view(exception.what()));
            } catch (...) {
                reply(am, from, token, outcome::threw, name + " threw what is no std::exception");
            }
        }

        // With the size as a constant, the reader's checks fold away.
        static void run_one_way(am_t *am, const am_msg_t *msg, void *user) noexcept
        {
            if constexpr ((detail::is_plain<std::decay_t<Args>> && ...)) {
                constexpr std::size_t size = (sizeof(std::decay_t<Args>) + ... + 0);
                if (__builtin_expect(msg->size == size, 1))
                    return static_cast<server *>(user)->template guard<false>(am, *msg, size);
            }
            run<false>(am, msg, user);
        }

        template <bool answers>
        [[gnu::noinline]] static void run(am_t *am, const am_msg_t *msg, void *user) noexcept
        {
            static_cast<server *>(user)->template guard<answers>(am, *msg, msg->size);
        }

        template <bool answers>
        [[gnu::always_inline]] void guard(am_t *am, const am_msg_t &msg, std::size_t size) noexcept
        {
            const char *data = static_cast<const char *>(msg.data);
            try {
                if constexpr (answers)
                    answer(am, msg.source, {data, data + size});
                else
                    invoke(msg.source, {data, data + size});
            } catch (...) {
                job.keep(std::current_exception());
            }
        }
    };

    // It delegates, so that the destructor unregisters the first name if the second fails.
    explicit handler(const base &named) : base(named)
    {
    }

    template <class F>
    handler(const base &named, const std::string &name, F callable) : handler(named)
    {
        detail::context &job = *this->job_;
        std::shared_ptr<server<F>> served(
            new server<F>{std::move(callable), job, this->send_id_, base::send_name(name)});
        job.keep_alive(served);
        serve(base::call_name(name), server<F>::template run<true>, served.get());
        serve(served->name, server<F>::run_one_way, served.get());
    }

    void serve(const std::string &name, am_handler_t *run, void *user)
    {
        detail::check(am_register(this->job_->am, name.c_str(), run, user, nullptr));
        names_.push_back(name);
    }

    std::vector<std::string> names_;
};

namespace detail
{

template <class Function> struct signature;
template <class R, class... Args> struct signature<std::function<R(Args...)>> {
    using type = std::decay_t<R>(Args...);
};
template <class R, class... Args> struct signature<std::function<R(source, Args...)>> {
    using type = std::decay_t<R>(Args...);
};

// What callers see of a callable, unless the user has stated it.
template <class Stated, class F> struct signature_of {
    using type = Stated;
};
template <class F>
struct signature_of<void, F> : signature<decltype(std::function(std::declval<F>()))> {
};

} // namespace detail
} // namespace am

#endif
