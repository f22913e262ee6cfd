/* Arrays that are written in place, for macros such as RVG_INPUTS, in C and in C++.
 *
 * In C they are compound literals, which last to the end of their block. A temporary of C++ would
 * be gone at the end of its statement, so there each use of a macro has an array of its own in each
 * thread. It holds its values until that thread comes to the same place again. */
#ifndef GRAPH_LITERALS_H
#define GRAPH_LITERALS_H

#include <stddef.h>
#include <stdint.h>

#ifndef __cplusplus

#define RVG_ARRAY(type, ...) ((type[]){__VA_ARGS__})
#define RVG_COUNT(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))

#else

#define RVG_ARRAY(type, ...) (rvg_literal<type>::keep<__COUNTER__>({__VA_ARGS__}))
#define RVG_COUNT(type, ...) (sizeof(rvg_literal<type>::count({__VA_ARGS__})))

extern "C++" {
namespace
{

/* Braces refuse to narrow a number, and C does not. */
template <class Type> struct rvg_literal_number {
    template <class Given> rvg_literal_number(Given given) : value(static_cast<Type>(given))
    {
    }
    operator Type() const
    {
        return value;
    }
    Type value;
};

template <class Type> struct rvg_literal_item {
    using type = Type;
};
template <> struct rvg_literal_item<int64_t> {
    using type = rvg_literal_number<int64_t>;
};
template <> struct rvg_literal_item<uint32_t> {
    using type = rvg_literal_number<uint32_t>;
};

template <class Type> struct rvg_literal {
    using item = typename rvg_literal_item<Type>::type;

    template <size_t Count> static char (&count(const item (&given)[Count]))[Count];

    template <int Place, size_t Count> static Type *keep(const item (&given)[Count])
    {
        static thread_local Type kept[Count];

        for (size_t i = 0; i < Count; i++)
            kept[i] = given[i];
        return kept;
    }
};

} // namespace
}

#endif
#endif
