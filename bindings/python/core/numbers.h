/* Python's numbers as the machine's. */
#ifndef BINDINGS_PYTHON_NUMBERS_H
#define BINDINGS_PYTHON_NUMBERS_H

#include "job.h"

struct number_type {
    int kind; /* as in NumPy: 'i', 'u' or 'f' */
    int size;
};

bool is_number_type(struct number_type type);
/* Returns -1 with an exception set if it does not fit. */
int store_number(struct number_type type, PyObject *number, void *to);
/* For 4 or 8 bytes. */
PyObject *load_number(struct number_type type, const void *from);

#endif
