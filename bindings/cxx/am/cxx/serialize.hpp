// How arguments and results travel. Each type also has a name, so that ranks can compare
// signatures.
#ifndef AM_CXX_SERIALIZE_HPP
#define AM_CXX_SERIALIZE_HPP

#include <am/cxx/context.hpp>

#include <array>
#include <cstring>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace am::detail
{

// Each has name(), write(out, value) and read(in, value). plain means that it is just its bytes.
template <class T, class = void> struct codec;

// The three archives. A user's serialize calls one with the members of its type.
struct sizer {
    std::size_t size = 0;
    void bytes(const void *, std::size_t count)
    {
        size += count;
    }
    template <class... T> void operator()(const T &...values)
    {
        (codec<T>::write(*this, values), ...);
    }
};

struct writer {
    char *at, *end;
    void bytes(const void *from, std::size_t count)
    {
        if (count > static_cast<std::size_t>(end - at))
            throw error(AM_ERR_ARG, "a value grew while it was being serialized");
        if (count)
            std::memcpy(at, from, count);
        at += count;
    }
    template <class... T> void operator()(const T &...values)
    {
        (codec<T>::write(*this, values), ...);
    }
};

struct reader {
    const char *at, *end;
    [[noreturn, gnu::noinline, gnu::cold]] static void mismatch()
    {
        throw error(AM_ERR_ARG, "a message does not match its handler's types; do all ranks have "
                                "the same serialize functions?");
    }
    const char *take(std::size_t count, std::size_t each = 1)
    {
        if (count > static_cast<std::size_t>(end - at) / each)
            mismatch();
        return std::exchange(at, at + count * each);
    }
    // Every element has at least a byte, so a wrong count cannot ask for much memory.
    std::size_t count()
    {
        std::uint64_t elements = 0;
        std::memcpy(&elements, take(sizeof elements), sizeof elements);
        if (elements > static_cast<std::size_t>(end - at))
            mismatch();
        return elements;
    }
    void expect_end() const
    {
        if (at != end)
            mismatch();
    }
    template <class... T> void operator()(T &...values)
    {
        (codec<T>::read(*this, values), ...);
    }
};

template <class... T> std::string names_of()
{
    std::string names;
    ((names += (names.empty() ? "" : ", ") + codec<T>::name()), ...);
    return names;
}

template <template <class> class Expression, class T, class = void>
inline constexpr bool has = false;
template <template <class> class Expression, class T>
inline constexpr bool has<Expression, T, std::void_t<Expression<T>>> = true;

template <class T>
using member_serialize = decltype(std::declval<T &>().serialize(std::declval<sizer &>()));
template <class T>
using free_serialize = decltype(serialize(std::declval<sizer &>(), std::declval<T &>()));
template <class T>
using insertion = decltype(std::declval<T &>().insert(std::declval<T &>().end(),
                                                      std::declval<typename T::value_type>()));
template <class T>
using contiguity = decltype(std::declval<T &>().resize(0), std::declval<T &>().data());
template <class T> using pointing = typename T::element_type; // as in a span
template <class T> using mapping = typename T::mapped_type;

template <class T>
inline constexpr bool is_custom = has<member_serialize, T> || has<free_serialize, T>;
template <class T> inline constexpr bool is_container = has<insertion, T> && !is_custom<T>;

// Trivially copyable, but perhaps only by pointing elsewhere.
template <class T> inline constexpr bool has_own_codec = is_custom<T> || is_container<T>;
template <> inline constexpr bool has_own_codec<std::string_view> = true;
template <class T> inline constexpr bool has_own_codec<std::optional<T>> = true;
template <class... T> inline constexpr bool has_own_codec<std::tuple<T...>> = true;
template <class A, class B> inline constexpr bool has_own_codec<std::pair<A, B>> = true;
template <class T, std::size_t N>
inline constexpr bool has_own_codec<std::array<T, N>> = has_own_codec<T>;

template <class T> inline constexpr bool is_plain = !has_own_codec<T>;

template <class T, class> struct codec {
    static_assert(!std::is_pointer_v<T> && !has<pointing, T>,
                  "a pointer means nothing on another rank");
    static_assert(std::is_trivially_copyable_v<T>,
                  "give this type a member template<class A> void serialize(A &a) { a(x, y); }");
    static std::string name()
    {
        std::string bits = std::to_string(8 * sizeof(T));
        if constexpr (std::is_same_v<T, bool>)
            return "bool";
        else if constexpr (std::is_same_v<T, char>)
            return "char";
        else if constexpr (std::is_floating_point_v<T>)
            return "float" + bits;
        else if constexpr (std::is_integral_v<T>)
            return (std::is_signed_v<T> ? "int" : "uint") + bits;
        else
            return typeid(T).name() + (':' + std::to_string(sizeof(T)));
    }
    template <class Out> static void write(Out &out, const T &value)
    {
        out.bytes(&value, sizeof value);
    }
    static void read(reader &in, T &value)
    {
        std::memcpy(&value, in.take(sizeof value), sizeof value);
    }
};

template <class T> struct codec<T, std::enable_if_t<is_custom<T>>> {
    static std::string name()
    {
        return typeid(T).name();
    }
    // One function serves both ways, so it takes the value as mutable.
    template <class Archive> static void read(Archive &archive, T &value)
    {
        if constexpr (has<member_serialize, T>)
            value.serialize(archive);
        else
            serialize(archive, value);
        char terminator = 0; // see reader::count
        archive(terminator);
    }
    template <class Out> static void write(Out &out, const T &value)
    {
        read(out, const_cast<T &>(value));
    }
};

// Strings, vectors, deques, lists, sets and maps.
template <class T> struct codec<T, std::enable_if_t<is_container<T>>> {
    template <class U, bool = has<mapping, U>> struct element_of {
        using type = typename U::value_type;
    };
    template <class U> struct element_of<U, true> {
        using type = std::pair<typename U::key_type, typename U::mapped_type>;
    };
    using element = typename element_of<T>::type;
    static constexpr bool is_one_block = has<contiguity, T> && is_plain<element>;

    static std::string name()
    {
        return '[' + codec<element>::name() + ']';
    }
    template <class Out> static void write(Out &out, const T &values)
    {
        out(std::uint64_t{values.size()});
        if constexpr (is_one_block) {
            out.bytes(values.data(), values.size() * sizeof(element));
        } else if constexpr (has<mapping, T>) {
            for (const auto &[key, value] : values)
                out(key, value);
        } else {
            for (const auto &value : values)
                codec<element>::write(out, value);
        }
    }
    static void read(reader &in, T &values)
    {
        std::size_t count = in.count();
        values.clear();
        if constexpr (is_one_block) {
            const char *block = in.take(count, sizeof(element));
            values.resize(count);
            if (count)
                std::memcpy(values.data(), block, count * sizeof(element));
        } else {
            for (; count; count--) {
                element value{};
                in(value);
                values.insert(values.end(), std::move(value));
            }
        }
    }
};

// It travels as a string. A handler's view is of the message itself, and ends with the handler.
template <> struct codec<std::string_view> {
    static std::string name()
    {
        return codec<std::string>::name();
    }
    template <class Out> static void write(Out &out, std::string_view text)
    {
        out(std::uint64_t{text.size()});
        out.bytes(text.data(), text.size());
    }
    static void read(reader &in, std::string_view &text)
    {
        std::size_t size = in.count();
        text = {in.take(size), size};
    }
};

template <class T> struct codec<std::optional<T>> {
    static std::string name()
    {
        return codec<T>::name() + '?';
    }
    template <class Out> static void write(Out &out, const std::optional<T> &value)
    {
        out(char{value.has_value()});
        if (value)
            out(*value);
    }
    static void read(reader &in, std::optional<T> &value)
    {
        value.reset();
        if (*in.take(1))
            in(value.emplace());
    }
};

template <class Whole, class... T> struct parts_codec {
    static std::string name()
    {
        return '(' + names_of<T...>() + ')';
    }
    template <class Out> static void write(Out &out, const Whole &whole)
    {
        std::apply([&](const auto &...parts) { out(parts...); }, whole);
    }
    static void read(reader &in, Whole &whole)
    {
        std::apply([&](auto &...parts) { in(parts...); }, whole);
    }
};
template <class... T> struct codec<std::tuple<T...>> : parts_codec<std::tuple<T...>, T...> {
};
template <class A, class B> struct codec<std::pair<A, B>> : parts_codec<std::pair<A, B>, A, B> {
};
template <class T, std::size_t N>
struct codec<std::array<T, N>, std::enable_if_t<has_own_codec<T>>>
    : parts_codec<std::array<T, N>, T> {
    static std::string name()
    {
        return codec<T>::name() + '*' + std::to_string(N);
    }
};

// Sends the values as one message, which is built in place. Returns libam's status.
template <class... T>
int send_values(am_t *am, int rank, am_id_t id, unsigned flags, const T &...values)
{
    constexpr std::size_t stack_max = 256;
    if constexpr (sizeof...(T) == 1 && (is_plain<T> && ...)) {
        static_assert((sizeof(codec<T>) && ...));
        return am_send(am, rank, id, &values..., sizeof(T)..., flags);
    } else {
        sizer measured;
        measured(values...);
        if (measured.size <= stack_max) {
            char packed[stack_max];
            writer out{packed, packed + stack_max};
            out(values...);
            return am_send(am, rank, id, measured.size ? packed : nullptr, out.at - packed, flags);
        }
        void *buffer = nullptr;
        if (int status = am_reserve(am, rank, id, measured.size, flags, &buffer); status < 0)
            return status;
        writer out{static_cast<char *>(buffer), static_cast<char *>(buffer) + measured.size};
        try {
            out(values...);
        } catch (...) {
            am_commit(am, AM_CANCEL);
            throw;
        }
        return am_commit(am, out.at - static_cast<char *>(buffer));
    }
}

} // namespace am::detail

#endif
