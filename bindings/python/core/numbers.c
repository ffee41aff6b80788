#include "numbers.h"

union word {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
};

bool is_number_type(struct number_type type)
{
    if (type.size == 4 || type.size == 8)
        return type.kind == 'i' || type.kind == 'u' || type.kind == 'f';
    return (type.size == 1 || type.size == 2) && (type.kind == 'i' || type.kind == 'u');
}

static int to_integer(struct number_type type, PyObject *number, uint64_t *bits)
{
    int overflow, spare_bits = 64 - 8 * type.size;
    if (PyFloat_CheckExact(number)) /* Python 3.9 would truncate it */
        return PyErr_Format(PyExc_TypeError, "the float %R is not an integer", number), -1;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (value == -1 && PyErr_Occurred())
        return -1;
    *bits = (uint64_t)value;
    if (overflow > 0 && type.kind == 'u' && type.size == 8) {
        PyObject *integer = PyNumber_Index(number);
        *bits = integer ? PyLong_AsUnsignedLongLong(integer) : 0;
        Py_XDECREF(integer);
        return PyErr_Occurred() ? -1 : 0;
    }
    long long most = INT64_MAX >> spare_bits;
    if (!overflow &&
        (type.kind == 'u' ? value >= 0 && value >> 1 <= most : value >= -most - 1 && value <= most))
        return 0;
    PyErr_Format(PyExc_OverflowError, "%R does not fit in %sint%d", number,
                 type.kind == 'u' ? "u" : "", 8 * type.size);
    return -1;
}

int store_number(struct number_type type, PyObject *number, void *to)
{
    union word word;
    if (type.kind == 'f') {
        word.f64 = PyFloat_AsDouble(number);
        if (word.f64 == -1 && PyErr_Occurred())
            return -1;
        if (type.size == 4)
            word.f32 = (float)word.f64;
    } else if (to_integer(type, number, &word.u64) < 0) {
        return -1;
    } else if (type.size == 4) {
        word.u32 = (uint32_t)word.u64;
    } else if (type.size == 2) {
        word.u16 = (uint16_t)word.u64;
    } else if (type.size == 1) {
        word.u8 = (uint8_t)word.u64;
    }
    if (likely(type.size == 8))
        memcpy(to, &word, 8);
    else
        memcpy(to, &word, (size_t)type.size);
    return 0;
}

PyObject *load_number(struct number_type type, const void *from)
{
    union word word = {.u64 = 0};
    memcpy(&word, from, (size_t)type.size);
    bool is_wide = type.size == 8;
    if (type.kind == 'f')
        return PyFloat_FromDouble(is_wide ? word.f64 : word.f32);
    if (type.kind == 'i')
        return PyLong_FromLongLong(is_wide ? word.i64 : word.i32);
    return PyLong_FromUnsignedLongLong(is_wide ? word.u64 : word.u32);
}
