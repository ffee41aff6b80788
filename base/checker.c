#include "base/checker.h"

#ifdef HAVE_VALGRIND_MEMCHECK_H
#include <valgrind/memcheck.h>
#else
#define VALGRIND_GET_VBITS(start, bits, size) ((void)(start), (void)(bits), 0)
#define VALGRIND_CHECK_MEM_IS_ADDRESSABLE(start, size) ((void)(start), (void)(size), 0)
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, size) ((void)(start), (void)(size), 0)
#endif

/* Weak, so that the installed library finds them in a program that was built with the sanitizer. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((weak, visibility("default"))) void *__asan_region_is_poisoned(void *start,
                                                                             size_t size);
__attribute__((weak, visibility("default"))) void __asan_report_load1(void *address);
__attribute__((weak, visibility("default"))) void __lsan_register_root_region(const void *start,
                                                                              size_t size);
__attribute__((weak, visibility("default"))) void __lsan_unregister_root_region(const void *start,
                                                                                size_t size);
// NOLINTEND(bugprone-reserved-identifier)

bool ami_checker_is_present(void)
{
    char byte = 0, bits = 0;
    /* Only Memcheck answers this, so Valgrind's profilers see the usual paths. */
    return __asan_region_is_poisoned || VALGRIND_GET_VBITS(&byte, &bits, 1) == 1;
}

void ami_checker_expect_live(const void *start, size_t size)
{
    (void)VALGRIND_CHECK_MEM_IS_ADDRESSABLE(start, size);
    void *freed = __asan_region_is_poisoned ? __asan_region_is_poisoned((void *)start, size) : NULL;
    if (freed && __asan_report_load1)
        __asan_report_load1(freed);
}

void ami_checker_mark_written(const void *start, size_t size)
{
    (void)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, size);
}

void ami_checker_scan(const void *start, size_t size, bool scanned)
{
    if (__lsan_register_root_region && __lsan_unregister_root_region)
        (scanned ? __lsan_register_root_region : __lsan_unregister_root_region)(start, size);
}
