/*
 * The types of OpenSHMEM's typed families. The declarations, the definitions and the C11 generic
 * forms are all generated from this table. Each row calls X(type, name, argument).
 *
 * Names begin with an underscore, so that a program's own macros cannot replace them. A list
 * called DISTINCT has no two names for one type, as _Generic requires.
 */
#ifndef AM_SHMEM_TYPES_H
#define AM_SHMEM_TYPES_H

/* clang-format off */
#define AM_SHMEM_CHARS(X, A) X(char, _char, A) X(signed char, _schar, A)
#define AM_SHMEM_UCHAR(X, A) X(unsigned char, _uchar, A)
#define AM_SHMEM_SHORT(X, A) X(short, _short, A)
#define AM_SHMEM_USHORT(X, A) X(unsigned short, _ushort, A)
#define AM_SHMEM_SIGNED(X, A) X(int, _int, A) X(long, _long, A) X(long long, _longlong, A)
#define AM_SHMEM_UNSIGNED(X, A) \
    X(unsigned int, _uint, A) X(unsigned long, _ulong, A) X(unsigned long long, _ulonglong, A)
#define AM_SHMEM_INT8_16(X, A) X(int8_t, _int8, A) X(int16_t, _int16, A)
#define AM_SHMEM_UINT8_16(X, A) X(uint8_t, _uint8, A) X(uint16_t, _uint16, A)
#define AM_SHMEM_INT32_64(X, A) X(int32_t, _int32, A) X(int64_t, _int64, A)
#define AM_SHMEM_UINT32_64(X, A) X(uint32_t, _uint32, A) X(uint64_t, _uint64, A)
#define AM_SHMEM_SIZE_T(X, A) X(size_t, _size, A)
#define AM_SHMEM_PTRDIFF_T(X, A) X(ptrdiff_t, _ptrdiff, A)
#define AM_SHMEM_FLOATS(X, A) X(float, _float, A) X(double, _double, A)
#define AM_SHMEM_LONG_DOUBLE(X, A) X(long double, _longdouble, A)
#define AM_SHMEM_COMPLEX(X, A) X(float _Complex, _complexf, A) X(double _Complex, _complexd, A)

/* The standard, extended and bitwise types of atomics. */
#define AM_SHMEM_DISTINCT_AMO(X, A) AM_SHMEM_SIGNED(X, A) AM_SHMEM_UNSIGNED(X, A)
#define AM_SHMEM_AMO(X, A) \
    AM_SHMEM_DISTINCT_AMO(X, A) AM_SHMEM_INT32_64(X, A) AM_SHMEM_UINT32_64(X, A) \
    AM_SHMEM_SIZE_T(X, A) AM_SHMEM_PTRDIFF_T(X, A)
#define AM_SHMEM_DISTINCT_EXTENDED_AMO(X, A) AM_SHMEM_DISTINCT_AMO(X, A) AM_SHMEM_FLOATS(X, A)
#define AM_SHMEM_EXTENDED_AMO(X, A) AM_SHMEM_AMO(X, A) AM_SHMEM_FLOATS(X, A)
#define AM_SHMEM_DISTINCT_BITWISE_AMO(X, A) AM_SHMEM_UNSIGNED(X, A) AM_SHMEM_INT32_64(X, A)
#define AM_SHMEM_BITWISE_AMO(X, A) AM_SHMEM_DISTINCT_BITWISE_AMO(X, A) AM_SHMEM_UINT32_64(X, A)

/* Waits and tests. */
#define AM_SHMEM_DISTINCT_SYNC(X, A) \
    AM_SHMEM_DISTINCT_AMO(X, A) AM_SHMEM_SHORT(X, A) AM_SHMEM_USHORT(X, A)
#define AM_SHMEM_SYNC(X, A) AM_SHMEM_AMO(X, A) AM_SHMEM_SHORT(X, A) AM_SHMEM_USHORT(X, A)

/* Puts, gets and collectives. These are also the types that have a minimum and a maximum. */
#define AM_SHMEM_DISTINCT_RMA(X, A) \
    AM_SHMEM_DISTINCT_SYNC(X, A) AM_SHMEM_CHARS(X, A) AM_SHMEM_UCHAR(X, A) AM_SHMEM_FLOATS(X, A) \
    AM_SHMEM_LONG_DOUBLE(X, A)
#define AM_SHMEM_RMA(X, A) \
    AM_SHMEM_SYNC(X, A) AM_SHMEM_CHARS(X, A) AM_SHMEM_UCHAR(X, A) AM_SHMEM_INT8_16(X, A) \
    AM_SHMEM_UINT8_16(X, A) AM_SHMEM_FLOATS(X, A) AM_SHMEM_LONG_DOUBLE(X, A)

/* Reductions on teams. */
#define AM_SHMEM_DISTINCT_ARITHMETIC(X, A) AM_SHMEM_DISTINCT_RMA(X, A) AM_SHMEM_COMPLEX(X, A)
#define AM_SHMEM_ARITHMETIC(X, A) AM_SHMEM_RMA(X, A) AM_SHMEM_COMPLEX(X, A)
#define AM_SHMEM_DISTINCT_BITWISE(X, A) \
    AM_SHMEM_DISTINCT_BITWISE_AMO(X, A) AM_SHMEM_UCHAR(X, A) AM_SHMEM_USHORT(X, A) \
    AM_SHMEM_INT8_16(X, A)
#define AM_SHMEM_BITWISE(X, A) \
    AM_SHMEM_DISTINCT_BITWISE(X, A) AM_SHMEM_UINT8_16(X, A) AM_SHMEM_UINT32_64(X, A) \
    AM_SHMEM_SIZE_T(X, A)

/* Reductions on active sets. */
#define AM_SHMEM_OLD_BITWISE(X, A) AM_SHMEM_SHORT(X, A) AM_SHMEM_SIGNED(X, A)
#define AM_SHMEM_OLD_ORDERED(X, A) \
    AM_SHMEM_OLD_BITWISE(X, A) AM_SHMEM_FLOATS(X, A) AM_SHMEM_LONG_DOUBLE(X, A)
#define AM_SHMEM_OLD_ARITHMETIC(X, A) AM_SHMEM_OLD_ORDERED(X, A) AM_SHMEM_COMPLEX(X, A)

/* The routines that have a number of bits in their names. */
#define AM_SHMEM_BITS(X) X(8) X(16) X(32) X(64) X(128)
#define AM_SHMEM_OLD_BITS(X) X(32) X(64)
/* clang-format on */

#endif
