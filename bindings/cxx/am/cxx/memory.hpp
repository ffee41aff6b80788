// Registered arrays, and one-sided access to other ranks' arrays. Offsets count elements.
#ifndef AM_CXX_MEMORY_HPP
#define AM_CXX_MEMORY_HPP

#include <am/cxx/job.hpp>

namespace am
{

// Counts operations that have been started. Their buffers are borrowed until it has waited.
class counter
{
  public:
    explicit counter(const job &owner) : job_(owner.job_)
    {
    }
    counter(const counter &) = delete;
    counter &operator=(const counter &) = delete;
    // It waits too, so declare it after the buffers. A failure then goes to a call that polls.
    ~counter()
    {
        if (!job_->am || am_counter_test(job_->am, get()) == AM_OK)
            return;
        if (int status = settle(); status < 0)
            job_->keep(std::make_exception_ptr(error(status, am_last_error())));
        if (am_counter_test(job_->am, get()) == AM_AGAIN)
            job_->keep_alive(counter_);
    }

    void wait()
    {
        job_->finish(settle());
    }
    // It does not poll.
    bool ready() const
    {
        return am_counter_test(job_->open(), get()) != AM_AGAIN;
    }
    am_counter_t *get() const noexcept
    {
        return counter_.get();
    }

  private:
    // The operations outlast a wait that was interrupted, or refused in a handler.
    int settle()
    {
        int status = am_counter_wait(job_->am, get());
        if (am_counter_test(job_->am, get()) != AM_AGAIN)
            counter_->status = AM_OK;
        return status;
    }

    detail::shared_context job_;
    std::shared_ptr<am_counter_t> counter_ = std::make_shared<am_counter_t>();
};

// What another rank needs to reach an array. It can be an argument or a result.
template <class T> struct key {
    std::string bytes;
    template <class Archive> void serialize(Archive &archive)
    {
        archive(bytes);
    }
};

// Some rank's array. Without a counter, a call waits until it has finished.
template <class T> class remote
{
  public:
    remote(const job &owner, const key<T> &from) : remote(owner.job_, import(owner, from))
    {
    }

    int rank() const noexcept
    {
        return info_.rank;
    }
    std::size_t size() const noexcept
    {
        return info_.size / sizeof(T);
    }

    template <class Range> void put(std::size_t offset, const Range &from, counter &done) const
    {
        start_put(offset, from, done.get());
    }
    template <class Range> void get(std::size_t offset, Range &&into, counter &done) const
    {
        start_get(offset, into, done.get());
    }
    template <class Range> void put(std::size_t offset, const Range &from) const
    {
        complete([&](am_counter_t *done) { start_put(offset, from, done); });
    }
    template <class Range> void get(std::size_t offset, Range &&into) const
    {
        complete([&](am_counter_t *done) { start_get(offset, into, done); });
    }

    void store(std::size_t offset, const T &value) const
    {
        put(offset, std::array<T, 1>{value});
    }
    T load(std::size_t offset) const
    {
        std::array<T, 1> value{};
        get(offset, value);
        return value[0];
    }

    // Returns the old value. ADD, MIN and MAX follow the elements' type, which has 4 or 8 bytes.
    T atomic(std::size_t offset, am_atomic_op_t op, T operand, T expected = {}) const
    {
        T old{};
        complete(
            [&](am_counter_t *done) { start_atomic(offset, op, operand, expected, &old, done); });
        return old;
    }
    // The same, but it only starts, and gives no old value.
    void atomic(std::size_t offset, am_atomic_op_t op, T operand, counter &done) const
    {
        start_atomic(offset, op, operand, {}, nullptr, done.get());
    }
    T fetch_add(std::size_t offset, T amount) const
    {
        return atomic(offset, AM_ATOMIC_ADD, amount);
    }
    T compare_exchange(std::size_t offset, T expected, T desired) const
    {
        return atomic(offset, AM_ATOMIC_CAS, desired, expected);
    }

    am_remote_t *get() const noexcept
    {
        return remote_.get();
    }

  private:
    template <class> friend class memory;

    remote(const detail::shared_context &job, am_remote_t *imported)
        : job_(job), remote_(imported, [job](am_remote_t *old) { am_remote_release(job->am, old); })
    {
        detail::check(am_remote_info(imported, &info_));
    }

    static am_remote_t *import(const job &owner, const key<T> &from)
    {
        am_remote_t *imported = nullptr;
        detail::check(
            am_mem_import(owner.handle(), from.bytes.data(), from.bytes.size(), &imported));
        return imported;
    }

    static std::uint64_t bits_of(T value)
    {
        std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t> bits = 0;
        std::memcpy(&bits, &value, sizeof bits);
        return bits;
    }

    // One that would wrap around is left out of range, for libam to refuse.
    static std::size_t in_bytes(std::size_t offset)
    {
        return std::min(offset, SIZE_MAX / sizeof(T)) * sizeof(T);
    }

    template <class Range>
    void start_put(std::size_t offset, const Range &from, am_counter_t *done) const
    {
        static_assert(std::is_same_v<detail::element_of<const Range>, T>);
        detail::check(am_put(job_->open(), get(), in_bytes(offset), std::data(from),
                             detail::bytes_of(from), 0, done));
    }
    template <class Range> void start_get(std::size_t offset, Range &into, am_counter_t *done) const
    {
        static_assert(std::is_same_v<detail::element_of<Range>, T>);
        detail::check(am_get(job_->open(), std::data(into), get(), in_bytes(offset),
                             detail::bytes_of(into), 0, done));
    }

    static am_atomic_op_t typed(am_atomic_op_t op)
    {
        const bool compares = op == AM_ATOMIC_MIN || op == AM_ATOMIC_MAX;
        if (std::is_floating_point_v<T> && compares)
            throw error(AM_ERR_ARG, "there is no atomic minimum or maximum of floats");
        if (std::is_unsigned_v<T> && compares)
            return op == AM_ATOMIC_MIN ? AM_ATOMIC_UMIN : AM_ATOMIC_UMAX;
        return std::is_floating_point_v<T> && op == AM_ATOMIC_ADD ? AM_ATOMIC_FADD : op;
    }

    void start_atomic(std::size_t offset, am_atomic_op_t op, T operand, T expected, T *old,
                      am_counter_t *done) const
    {
        static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
        detail::check(am_atomic(job_->open(), get(), in_bytes(offset), sizeof(T), typed(op),
                                bits_of(operand), bits_of(expected), old, 0, done));
    }

    // The counter and the buffer may be on the stack, so it starts nothing that it cannot wait for.
    template <class Start> void complete(Start start) const
    {
        if (job_->is_in_handler())
            throw error(AM_ERR_STATE, "a handler cannot wait for one-sided access; pass a counter");
        am_counter_t done = AM_COUNTER_INIT;
        start(&done);
        int status = AM_OK;
        do
            status = am_counter_wait(job_->am, &done);
        while (status < 0 && am_counter_test(job_->am, &done) == AM_AGAIN);
        job_->finish(status);
    }

    detail::shared_context job_;
    std::shared_ptr<am_remote_t> remote_;
    am_remote_info_t info_{};
};

// An array that other ranks can reach. It is a contiguous range, and lasts at most as long as the
// job.
template <class T> class memory
{
    static_assert(std::is_trivially_copyable_v<T>);

  public:
    // Zeroed, and mapped by the ranks of this host.
    memory(const job &owner, std::size_t count) : job_(owner.job_), size_(count)
    {
        void *base = nullptr;
        detail::check(am_mem_alloc(owner.handle(), remote<T>::in_bytes(count), &base, &mem_));
        data_ = static_cast<T *>(base);
    }
    // Registers the caller's own array, which must outlive this.
    memory(const job &owner, T *data, std::size_t count)
        : job_(owner.job_), data_(data), size_(count)
    {
        detail::check(am_mem_register(owner.handle(), data, remote<T>::in_bytes(count), &mem_));
    }
    memory(memory &&other) noexcept
        : job_(other.job_),
          mem_(std::exchange(other.mem_, nullptr)), // NOLINT(performance-move-constructor-init)
          data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0))
    {
    }
    memory &operator=(memory) = delete;
    // If it is still in use, that failure goes to a call that polls.
    ~memory()
    {
        if (int status = mem_ && job_->am ? am_mem_release(job_->am, mem_) : AM_OK; status < 0)
            job_->keep(std::make_exception_ptr(error(status, am_last_error())));
    }

    T *data() const noexcept
    {
        return data_;
    }
    std::size_t size() const noexcept
    {
        return size_;
    }
    T *begin() const noexcept
    {
        return data_;
    }
    T *end() const noexcept
    {
        return data_ + size_;
    }
    T &operator[](std::size_t index) const noexcept
    {
        return data_[index];
    }

    // Collective: every rank's array, by rank.
    [[nodiscard]] std::vector<remote<T>> share() const
    {
        std::vector<am_remote_t *> handles(am_size(job_->open()));
        detail::check(am_mem_share(job_->am, mem_, handles.data()));
        std::vector<remote<T>> remotes;
        remotes.reserve(handles.size());
        for (am_remote_t *each : handles)
            remotes.push_back(remote<T>(job_, each));
        return remotes;
    }

    [[nodiscard]] am::key<T> key() const
    {
        const void *bytes = nullptr;
        std::size_t size = 0;
        job_->open();
        detail::check(am_mem_export(mem_, &bytes, &size));
        return {std::string(static_cast<const char *>(bytes), size)};
    }

    am_mem_t *get() const noexcept
    {
        return mem_;
    }

  private:
    detail::shared_context job_;
    am_mem_t *mem_ = nullptr;
    T *data_ = nullptr;
    std::size_t size_;
};

} // namespace am

#endif
