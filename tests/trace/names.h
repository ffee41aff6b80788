/* Handler names that would do harm if they were taken for anything but text. */
#ifndef TESTS_TRACE_NAMES_H
#define TESTS_TRACE_NAMES_H

static const struct odd_name {
    const char *given, *in_timeline, *in_page, *in_summary;
} odd_name_list[] = {
    {"q\"b\\s'", "q\"b\\s'", "q&#34;b\\s&#39;", "q\"b\\s'"},
    {"</td><script>alert(1)</script>&lt;", "</td><script>alert(1)</script>&lt;",
     "&#60;/td&#62;&#60;script&#62;alert(1)&#60;/script&#62;&#38;lt;",
     "</td><script>alert(1)</script>&lt;"},
    {"a\nranks: 9\033[2J\177", "a\nranks: 9\033[2J\177", "a\\x0aranks: 9\\x1b[2J\\x7f",
     "a\\x0aranks: 9\\x1b[2J\\x7f"},
    {"bad\xff\xc3(", "bad\\xff\\xc3(", "bad\\xff\\xc3(", "bad\\xff\\xc3("},
    {"gr\xc3\xbcn\xc2\x9b", "gr\xc3\xbcn\xc2\x9b", "gr\xc3\xbcn\\xc2\\x9b",
     "gr\\xc3\\xbcn\\xc2\\x9b"},
    {"%s%n", "%s%n", "%s%n", "%s%n"},
};
#define ODD_NAME_COUNT (sizeof odd_name_list / sizeof *odd_name_list)

#endif
