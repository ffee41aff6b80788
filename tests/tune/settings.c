/* Applies each NAME VALUE pair with am_config_set, and prints what is no longer a default. */
#include <am/am.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    am_config_t *config;
    if (am_config_create(&config, NULL) != AM_OK) {
        fprintf(stderr, "%s\n", am_last_error());
        return 2;
    }
    int status = 0;
    for (int i = 1; i + 1 < argc; i += 2)
        if (am_config_set(config, argv[i], argv[i + 1]) == AM_ERR_CONFIG) {
            fprintf(stderr, "%s\n", am_last_error());
            status = 1;
        }
    am_setting_info_t info;
    for (int i = 0; am_setting_info(config, i, &info) > 0; i++)
        if (strcmp(info.source, "default") != 0 && strcmp(info.name, "AM_TUNING") != 0)
            printf("%s=%s (%s)\n", info.name, info.value, info.source);
    am_config_destroy(config);
    return status;
}
