/* The specification's tables of types, kept apart from the library's own so that they check it. */
#ifndef TESTS_SHMEM_TYPES_H
#define TESTS_SHMEM_TYPES_H

/* clang-format off */
#define EACH_SIGNED(X, A) X(int, _int, A) X(long, _long, A) X(long long, _longlong, A)
#define EACH_BITWISE_AMO(X, A) \
    X(unsigned, _uint, A) X(unsigned long, _ulong, A) X(unsigned long long, _ulonglong, A) \
    X(int32_t, _int32, A) X(int64_t, _int64, A) X(uint32_t, _uint32, A) X(uint64_t, _uint64, A)
#define EACH_AMO(X, A) \
    EACH_SIGNED(X, A) EACH_BITWISE_AMO(X, A) X(size_t, _size, A) X(ptrdiff_t, _ptrdiff, A)
#define EACH_EXTENDED_AMO(X, A) EACH_AMO(X, A) X(float, _float, A) X(double, _double, A)
#define EACH_SYNC(X, A) EACH_AMO(X, A) X(short, _short, A) X(unsigned short, _ushort, A)
#define EACH_BITWISE(X, A) \
    EACH_BITWISE_AMO(X, A) X(unsigned char, _uchar, A) X(unsigned short, _ushort, A) \
    X(int8_t, _int8, A) X(int16_t, _int16, A) X(uint8_t, _uint8, A) X(uint16_t, _uint16, A) \
    X(size_t, _size, A)
#define EACH_OLD_BITWISE(X, A) X(short, _short, A) EACH_SIGNED(X, A)
#define EACH_OLD_ORDERED(X, A) \
    EACH_OLD_BITWISE(X, A) X(float, _float, A) X(double, _double, A) X(long double, _longdouble, A)
#define EACH_COMPLEX(X, A) X(float _Complex, _complexf, A) X(double _Complex, _complexd, A)
#define EACH_OLD_ARITHMETIC(X, A) EACH_OLD_ORDERED(X, A) EACH_COMPLEX(X, A)
#define EACH_RMA(X, A) \
    EACH_BITWISE(X, A) EACH_OLD_ORDERED(X, A) X(char, _char, A) X(signed char, _schar, A) \
    X(ptrdiff_t, _ptrdiff, A)
#define EACH_ARITHMETIC(X, A) EACH_RMA(X, A) EACH_COMPLEX(X, A)
#define EACH_BITS(X) X(8) X(16) X(32) X(64) X(128)
#define EACH_OLD_BITS(X) X(32) X(64)
/* clang-format on */

#endif
