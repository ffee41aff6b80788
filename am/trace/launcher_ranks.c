#include "am/trace/launcher_ranks.h"

#include "am/boot/launcher.h"
#include "am/boot/pmi_wire.h"

/* Nested launchers leave each other's variables, so those of the outer ones come last. */
int ami_launcher_rank(void)
{
    static const char *const variables[] = {
        "PMIX_RANK",   "OMPI_COMM_WORLD_RANK", "PMI_RANK",    "MV2_COMM_WORLD_RANK",
        "PALS_RANKID", "JSM_NAMESPACE_RANK",   "SLURM_PROCID"};
    int rank = ami_pmi1_is_offered() ? pmi_parse_int(getenv("PMI_RANK"), -1) : -1;
    for (size_t i = 0; rank < 0 && i < sizeof variables / sizeof *variables; i++)
        rank = pmi_parse_int(getenv(variables[i]), -1);
    return rank < 0 ? NO_LAUNCHER_RANK : rank;
}
