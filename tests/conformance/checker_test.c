/* Valgrind and AddressSanitizer see a program's mistakes through the library as it is installed. */
#include "tests/conformance/launch.h"

TestSuite(checkers, .timeout = 600);

static const struct {
    const char *mistake, *memcheck_says, *sanitizer_says;
} mistakes[] = {
    {"keep", "inside a block of size 24 free'd", "heap-use-after-free"},
    {"overrun", "0 bytes after a block of size 24", "heap-buffer-overflow"},
    {"free", "inside a block of size 1,048,576 free'd", "heap-use-after-free"},
    {"keep-large", NULL, "heap-use-after-free"},
    {"keep-batched", NULL, "heap-use-after-free"},
    {"overrun-large", NULL, "heap-buffer-overflow"},
    {"overrun-batched", NULL, "heap-buffer-overflow"},
};
enum { MISTAKES = sizeof mistakes / sizeof *mistakes };

static const char *compile(const char *flags)
{
    const char *libraries = built(".libs");
    assert_status(
        RUN(.shell =
                text("gcc -g %s -I'%s' '%s/tests/conformance/mistakes.c' -o '%s' -L'%s' "
                     "-Wl,-rpath,'%s' -lam",
                     flags, SOURCE_DIR, SOURCE_DIR, in_temp("mistakes"), libraries, libraries)),
        0);
    return in_temp("mistakes");
}

static void sanitizer_sees_each(const char *program, const char *const *env)
{
    assert_status(RUN(.argv = LIST(program, "none"), .ranks = 2, .env = env), 0);
    for (int i = 0; i < MISTAKES; i++) {
        struct outcome outcome =
            RUN(.argv = LIST(program, mistakes[i].mistake), .ranks = 2, .env = env);
        assert_contains(outcome.err, mistakes[i].sanitizer_says);
    }
}

Test(checkers, address_sanitizer_sees_misused_messages_and_buffers)
{
    const char *program = compile("-fsanitize=address");
    sanitizer_sees_each(program, SHM);
    need_ucx_transport();
    sanitizer_sees_each(program, LOOPBACK_TCP);
}

static struct outcome under_memcheck(const char *program, const char *mistake)
{
    return RUN(.argv = LIST("valgrind", "-q", "--error-exitcode=9", program, mistake), .ranks = 2,
               .env = SHM, .limit = 300);
}

Test(checkers, valgrind_sees_them_too_and_nothing_else)
{
#ifndef HAVE_VALGRIND_MEMCHECK_H
    need(false, "a build with Valgrind's headers");
#endif
    need_program("valgrind");
    const char *program = compile("");
    assert_status(under_memcheck(program, "none"), 0);
    for (int i = 0; i < MISTAKES && mistakes[i].memcheck_says; i++)
        assert_contains(under_memcheck(program, mistakes[i].mistake).err,
                        mistakes[i].memcheck_says);
}
