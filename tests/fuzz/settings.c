/*
 * Settings. One line is NAME=value, for am_config_set and for the environment; more are a tuning
 * file. A refusal changes nothing, and what am_setting_info prints can be set again.
 */
#include "tests/fuzz/fuzz.h"

#include <am/am.h>

static void require_equal(const am_config_t *one, const am_config_t *other)
{
    am_setting_info_t a, b;
    for (int i = 0; am_setting_info(one, i, &a) == 1; i++)
        REQUIRE(am_setting_info(other, i, &b) == 1 && strcmp(a.value, b.value) == 0);
}

static void require_round_trip(const am_config_t *config)
{
    am_config_t *copy;
    am_setting_info_t info;
    REQUIRE(am_config_create(&copy, config) == AM_OK);
    for (int i = 0; am_setting_info(config, i, &info) == 1; i++)
        REQUIRE(am_config_set(copy, info.name, info.value) == AM_OK);
    require_equal(config, copy);
    am_config_destroy(copy);
}

static void set_by_call(const char *name, const char *value)
{
    static am_config_t *defaults;
    am_config_t *config;
    REQUIRE(defaults || am_config_create(&defaults, NULL) == AM_OK);
    REQUIRE(am_config_create(&config, defaults) == AM_OK);
    int status = am_config_set(config, name, value);
    REQUIRE(status == AM_OK || (status == AM_ERR_CONFIG && *am_last_error()));
    if (status == AM_OK)
        require_round_trip(config);
    else
        require_equal(config, defaults);
    am_config_destroy(config);
}

static void set_by_environment(char *variable)
{
    char **outer = environ;
    am_config_t *config = NULL;
    environ = (char *[]){variable, NULL};
    int status = am_config_create(&config, NULL);
    environ = outer;
    REQUIRE(status == AM_OK ? config != NULL : status == AM_ERR_CONFIG && !config);
    am_config_destroy(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (memchr(data, '\n', size)) {
        set_by_call("tuning", as_file(data, size));
        return 0;
    }
    char *variable = strndup((const char *)data, size);
    size_t length = strcspn(variable, "=");
    char *name = strndup(variable, length), *value = variable + length + (variable[length] == '=');
    /* A setting that names a file must not open whichever one the fuzzer spells. */
    if (!strchr(value, '/')) {
        set_by_call(name, value);
        set_by_environment(variable);
    }
    free(name);
    free(variable);
    return 0;
}
