/* Valgrind's Memcheck and AddressSanitizer, which cannot see all that libam does to memory. */
#ifndef BASE_CHECKER_H
#define BASE_CHECKER_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the process runs under one of the two. The calls below do nothing otherwise. */
bool ami_checker_is_present(void);
/* Has the checker report it if some of the memory has been freed. */
void ami_checker_expect_live(const void *start, size_t size);
/* Another process or a device may have written the memory. */
void ami_checker_mark_written(const void *start, size_t size);
/* LeakSanitizer looks for pointers in mapped memory only while it is told to. */
void ami_checker_scan(const void *start, size_t size, bool scanned);

#endif
