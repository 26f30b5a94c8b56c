/* kernelhost packages: what a profile's kernel can import, and the digest to pin it by. */
#include <stdio.h>

#include "kernelhost/cli/command.h"
#include "kernelhost/profile/installation/pin.h"
#include "kernelhost/profile/plan/resolved_profile.h"

struct arguments {
    bool json, cyclonedx;
};

static const struct flag FLAGS[] = {
    {"json", 0, FLAG_SWITCH, offsetof(struct arguments, json), NULL,
     "print JSON, which --pin also takes as a file"},
    {"cyclonedx", 0, FLAG_SWITCH, offsetof(struct arguments, cyclonedx), NULL,
     "print a CycloneDX bill of materials"},
    {0},
};

static int packages_main(int argc, char **argv);

COMMAND(packages) = {
    .name = "packages",
    .main = packages_main,
    .summary = "list a profile's packages and their digest",
    .usage = "[--json | --cyclonedx] [OPTIONS]",
    .description = "Lists the interpreter and the packages that sessions with these options get, "
                   "and their digest. A profile pinned to it refuses to start once they change.",
    .examples = "kernelhost packages --profile finance --json > finance.pin\n"
                "kernelhost run --profile finance --pin finance.pin report.ipynb",
    .flags = FLAGS,
    .use = USE_PERSONAL,
};

static void print_table(const json_t *inventory)
{
    size_t index;
    json_t *package;
    json_array_foreach (json_object_get(inventory, "packages"), index, package)
        printf("%-6s %-36s %s\n", tree_string(package, "kind", ""),
               tree_string(package, "name", ""), tree_string(package, "version", ""));
    printf("\nInterpreter  %s\nDigest       %s\n",
           tree_string(json_object_get(inventory, "interpreter"), "path", ""),
           tree_string(inventory, "digest", ""));
}

static int list_packages(int argc, char **argv, struct error *err)
{
    struct arguments arguments = {0};
    AUTO_CHOICES struct choices choices = {0};
    AUTO_PROFILE struct profile profile = {.defers_secrets = true};
    if (command_parse(&packages_command, argc, argv, &arguments, &choices, err) < 0 ||
        profile_load(&choices, USE_PERSONAL, &profile, err) < 0)
        return -1;
    /* This is how a profile that has drifted is pinned afresh, so only a --pin given here holds. */
    if (!json_object_get(choices.options, "pin"))
        free_pointer(&profile.pin);
    AUTO(resolved_profile_free) struct resolved_profile *resolved = profile_resolve(&profile, err);
    AUTO_JSON json_t *inventory = resolved ? inventory_of(&resolved->installation, err) : NULL;
    if (!inventory)
        return -1;
    pin_remember(inventory);
    if (arguments.json || arguments.cyclonedx) {
        AUTO_JSON json_t *document = arguments.cyclonedx
                                         ? inventory_cyclonedx(inventory, profile.name)
                                         : json_incref(inventory);
        json_dumpf(document, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_table(inventory);
    }
    return fflush(stdout) == 0 ? 0 : error_system(err, "cannot write the list");
}

static int packages_main(int argc, char **argv)
{
    struct error err;
    return list_packages(argc, argv, &err) < 0 ? error_report(&err) : 0;
}
