/* The text behind am_last_error. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stddef.h>

#define ERROR_TEXT_MAX 512

/* Sets this thread's error text. The arguments may include am_last_error(), and %m works. */
void ami_set_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* A macro, so that compilers and analysers see which status comes back. */
#define ami_fail(status, ...) (ami_set_error(__VA_ARGS__), (status))

/* Adds an item to a list in a message, as far as it fits. */
void ami_append(char *list, size_t size, const char *separator, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* "what: errno's text", as AM_ERR_NOMEM, AM_ERR_LIMIT (naming the limit) or AM_ERR_SYSTEM. */
int ami_errno_status(const char *what) __attribute__((cold));

/* A failure that is kept, with its text, until a caller can be told. */
struct failure {
    int status;
    char text[ERROR_TEXT_MAX];
};

/* Copies this thread's error text. */
void ami_keep_failure(struct failure *failure, int status);
/* Gives a kept failure to the caller, once. */
int ami_claim_failure(struct failure *failure);

static inline int ami_fail_errno(const char *what)
{
    int status = ami_errno_status(what);
    if (status >= 0)
        __builtin_unreachable();
    return status;
}

#endif
