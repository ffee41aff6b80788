// One rank's part in the job, which is also the team of all ranks.
#ifndef AM_CXX_JOB_HPP
#define AM_CXX_JOB_HPP

#include <am/cxx/function.hpp>
#include <am/cxx/team.hpp>

#include <initializer_list>

namespace am
{

class job : public team
{
  public:
    // Settings come on top of the environment's: am::job job{{"threads", "shared"}}.
    job(std::initializer_list<std::pair<const char *, const char *>> settings)
        : job(configure(settings).get())
    {
    }
    explicit job(const am_config_t *config = nullptr) : job(join(config), adopt{})
    {
    }
    // Takes over an am_t, such as one from am_init_mpi or am_init_endpoints.
    struct adopt {
    };
    job(am_t *am, adopt) : team(std::make_shared<detail::context>(), nullptr)
    {
        job_->am = am;
        detail::check(am_register(am, "(C++ reply)", detail::pending_call::take_reply, job_.get(),
                                  &job_->reply_id));
    }
    job(const job &) = delete;
    job &operator=(const job &) = delete;

    /*
     * Finalizes, and throws if that fails. If an exception is passing, the other ranks may never
     * come, so then the job is left as it is, for the launcher to end when this process does.
     */
    ~job() noexcept(false) // NOLINT(bugprone-exception-escape)
    {
        if (job_->am && std::uncaught_exceptions() > exceptions_at_start_)
            job_->keep_alive(job_); // for good: libam still refers to it
        else if (job_->am)
            finalize();
    }

    // Collective: runs all that is still in flight, and ends the job.
    void finalize()
    {
        if (job_->is_in_handler())
            throw error(AM_ERR_STATE, "a handler cannot finalize the job");
        int status = am_finalize(handle());
        job_->am = nullptr;
        std::vector<std::shared_ptr<void>>().swap(job_->in_use); // they may refer to the job
        detail::check(status);
        job_->rethrow_kept();
    }

    // Serves a callable under a name, until the result is destroyed. State the signature if the
    // callable is generic or cannot be copied: define<int(int)>("name", ...).
    template <class Signature = void, class F>
    [[nodiscard]] auto define(const std::string &name, F callable)
    {
        using signature = typename detail::signature_of<Signature, F>::type;
        return handler<signature>(lookup<signature>(name), name, std::move(callable));
    }

    // A function that other ranks serve, or that this one will.
    template <class Signature>
    [[nodiscard]] function<Signature> lookup(const std::string &name) const
    {
        return {job_, name};
    }

    int poll() const
    {
        return job_->finish(am_poll(job_->am));
    }
    int wait(int timeout_ms = -1) const
    {
        return job_->finish(am_wait(job_->am, timeout_ms));
    }
    // Runs handlers until the condition holds, which may read memory that other ranks write. It
    // must not call libam. Returns false on time-out.
    template <class Condition> bool wait_until(Condition holds, int timeout_ms = -1) const
    {
        std::exception_ptr failure;
        auto ends = [&]() noexcept {
            try {
                return holds() || job_->has_exceptions.load(std::memory_order_relaxed);
            } catch (...) {
                failure = std::current_exception();
                return true;
            }
        };
        auto test = [](void *user) -> int { return (*static_cast<decltype(ends) *>(user))(); };
        int status = am_wait_until(job_->am, test, &ends, timeout_ms);
        if (failure)
            std::rethrow_exception(failure);
        job_->finish(status == AM_AGAIN ? AM_OK : status);
        return status == AM_OK;
    }
    // At each rank, earlier puts and atomics take effect before later ones, and later calls.
    void fence() const
    {
        job_->finish(am_fence(job_->am));
    }
    void flush() const
    {
        job_->finish(am_flush(job_->am));
    }
    void quiesce() const
    {
        job_->finish(am_quiesce(job_->am));
    }
    bool is_alive(int rank) const
    {
        int status = am_rank_status(handle(), rank);
        return status != AM_ERR_PEER && detail::check(status) == AM_OK;
    }
    [[noreturn]] void abort(int status) const
    {
        am_abort(job_->am, status);
    }

  private:
    friend class counter;
    template <class> friend class memory;
    template <class> friend class remote;

    using configuration = std::unique_ptr<am_config_t, void (*)(am_config_t *)>;

    static configuration
    configure(std::initializer_list<std::pair<const char *, const char *>> settings)
    {
        am_config_t *made = nullptr;
        detail::check(am_config_create(&made, nullptr));
        configuration config(made, am_config_destroy);
        for (const auto &[name, value] : settings)
            detail::check(am_config_set(made, name, value));
        return config;
    }

    static am_t *join(const am_config_t *config)
    {
        am_t *am = nullptr;
        detail::check(am_init(&am, config));
        return am;
    }

    int exceptions_at_start_ = std::uncaught_exceptions();
};

} // namespace am

#endif
