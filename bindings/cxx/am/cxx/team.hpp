// Teams, and collectives on contiguous ranges: vectors, arrays, strings and spans.
#ifndef AM_CXX_TEAM_HPP
#define AM_CXX_TEAM_HPP

#include <am/cxx/context.hpp>

#include <iterator>
#include <numeric>
#include <optional>
#include <type_traits>

namespace am
{
namespace detail
{

template <class Range>
using element_of =
    std::remove_cv_t<std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>>;

template <class Range> std::size_t bytes_of(const Range &range)
{
    static_assert(std::is_trivially_copyable_v<element_of<const Range>>);
    return std::size(range) * sizeof(element_of<const Range>);
}

template <class T> constexpr am_type_t type_of()
{
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                  "reductions take numbers of up to 8 bytes");
    constexpr bool sign = std::is_signed_v<T>;
    if (std::is_floating_point_v<T>)
        return sizeof(T) == 4 ? AM_FLOAT : AM_DOUBLE;
    switch (sizeof(T)) {
    case 1:
        return sign ? AM_INT8 : AM_UINT8;
    case 2:
        return sign ? AM_INT16 : AM_UINT16;
    case 4:
        return sign ? AM_INT32 : AM_UINT32;
    default:
        return sign ? AM_INT64 : AM_UINT64;
    }
}

template <class T> using if_number = std::enable_if_t<std::is_arithmetic_v<T>, T>;

} // namespace detail

// Copies refer to the same team, which is released with the last of them. Every call waits.
class team
{
  public:
    int rank() const
    {
        return detail::check(am_team_rank(handle(), get()));
    }
    int size() const
    {
        return detail::check(am_team_size(handle(), get()));
    }
    // The rank in the job of a member.
    int member(int index) const
    {
        return detail::check(am_team_member(handle(), get(), index));
    }

    // The colour may be AM_BY_HOST, or AM_NO_TEAM to get none.
    std::optional<team> split(int colour, int key = 0) const
    {
        am_team_t *made = nullptr;
        detail::check(am_team_split(handle(), get(), colour, key, &made));
        if (!made)
            return std::nullopt;
        return team(job_, {made, [job = job_](am_team_t *old) { am_team_release(job->am, old); }});
    }

    void barrier() const
    {
        job_->finish(am_team_barrier(handle(), get(), nullptr));
    }

    // In place. The range has the same length on every member.
    template <class Range> void broadcast(Range &&data, int root) const
    {
        job_->finish(
            am_broadcast(handle(), get(), std::data(data), detail::bytes_of(data), root, nullptr));
    }
    template <class Range, class T = detail::element_of<Range>>
    void allreduce(Range &&data, am_op_t op = AM_SUM) const
    {
        job_->finish(am_allreduce(handle(), get(), std::data(data), std::data(data),
                                  std::size(data), detail::type_of<T>(), op, nullptr));
    }
    // Only the root's range changes.
    template <class Range> void reduce(Range &&data, int root, am_op_t op = AM_SUM) const
    {
        job_->finish(am_reduce(handle(), get(), std::data(data), std::data(data), std::size(data),
                               detail::type_of<detail::element_of<Range>>(), op, root, nullptr));
    }

    template <class T>
    [[nodiscard]] detail::if_number<T> allreduce(T value, am_op_t op = AM_SUM) const
    {
        T one[] = {value};
        allreduce(one, op);
        return one[0];
    }
    // op over the members before the caller. The first member gets zero.
    template <class T> [[nodiscard]] detail::if_number<T> exscan(T value, am_op_t op = AM_SUM) const
    {
        T before{};
        job_->finish(
            am_exscan(handle(), get(), &value, &before, 1, detail::type_of<T>(), op, nullptr));
        return before;
    }

    // The members' ranges, back to back. They may differ in length.
    template <class Range, class T = detail::element_of<const Range>>
    [[nodiscard]] std::vector<T> allgather(const Range &mine) const
    {
        std::size_t own = detail::bytes_of(mine);
        std::vector<std::size_t> sizes(size());
        detail::check(am_allgather(handle(), get(), &own, sizes.data(), sizeof own, nullptr));
        std::vector<T> all(total(sizes) / sizeof(T));
        job_->finish(
            am_allgatherv(handle(), get(), std::data(mine), all.data(), sizes.data(), nullptr));
        return all;
    }
    // On the root, the members' ranges, which have one length. Empty elsewhere.
    template <class Range, class T = detail::element_of<const Range>>
    [[nodiscard]] std::vector<T> gather(const Range &mine, int root) const
    {
        std::vector<T> all(rank() == root ? std::size(mine) * size() : 0);
        job_->finish(am_gather(handle(), get(), std::data(mine), all.data(), detail::bytes_of(mine),
                               root, nullptr));
        return all;
    }
    // Fills mine with this member's part of the root's range.
    template <class All, class Mine> void scatter(const All &all, Mine &&mine, int root) const
    {
        static_assert(std::is_same_v<detail::element_of<const All>, detail::element_of<Mine>>);
        if (rank() == root && std::size(all) != std::size(mine) * size())
            throw error(AM_ERR_ARG, "scatter: the root's range is not one part for each member");
        job_->finish(am_scatter(handle(), get(), std::data(all), std::data(mine),
                                detail::bytes_of(mine), root, nullptr));
    }

    // Sends equal parts to the members, and returns the parts that they sent here.
    template <class Range, class T = detail::element_of<const Range>>
    [[nodiscard]] std::vector<T> alltoall(const Range &parts) const
    {
        if (std::size(parts) % size())
            throw error(AM_ERR_ARG, "alltoall: the range does not divide among the members");
        std::vector<T> received(std::size(parts));
        job_->finish(am_alltoall(handle(), get(), std::data(parts), received.data(),
                                 detail::bytes_of(parts) / size(), nullptr));
        return received;
    }
    // The same, with counts[i] elements for member i. counts becomes how many came from each.
    template <class Range, class T = detail::element_of<const Range>>
    [[nodiscard]] std::vector<T> alltoall(const Range &parts,
                                          std::vector<std::size_t> &counts) const
    {
        std::vector<std::size_t> sizes = counts;
        for (std::size_t &each : sizes)
            each *= sizeof(T);
        if (static_cast<int>(sizes.size()) != size() || total(sizes) != detail::bytes_of(parts))
            throw error(AM_ERR_ARG, "alltoall: counts must have an entry for each member, and add "
                                    "up to the range's length");
        std::vector<std::size_t> coming = alltoall(sizes);
        std::vector<T> received(total(coming) / sizeof(T));
        int status = am_alltoallv(handle(), get(), std::data(parts), sizes.data(), nullptr,
                                  received.data(), coming.data(), nullptr, nullptr);
        for (std::size_t i = 0; i < counts.size(); i++)
            counts[i] = coming[i] / sizeof(T);
        job_->finish(status);
        return received;
    }

    // For the C API. The team of the whole job is null.
    am_t *handle() const
    {
        return job_->open();
    }
    am_team_t *get() const noexcept
    {
        return team_.get();
    }

  protected:
    team(detail::shared_context job, std::shared_ptr<am_team_t> members)
        : job_(std::move(job)), team_(std::move(members))
    {
    }

    detail::shared_context job_;

  private:
    static std::size_t total(const std::vector<std::size_t> &sizes)
    {
        return std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
    }

    std::shared_ptr<am_team_t> team_;
};

} // namespace am

#endif
