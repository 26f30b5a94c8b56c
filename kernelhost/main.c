/* Finds the command and runs it. The commands are in cli/, a file each. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/version.h"
#include "kernelhost/cli/help.h"
#include "kernelhost/profile/suggest.h"
#include "kernelhost/supervisor/spawner.h"

/* The bounds of the section that COMMAND fills, under the names that the linker gives them. */
extern const struct command *const FIRST_COMMAND[] __asm__("__start_commands");
extern const struct command *const COMMANDS_END[] __asm__("__stop_commands");

static size_t command_count(void)
{
    return ((uintptr_t)COMMANDS_END - (uintptr_t)FIRST_COMMAND) / sizeof(void *);
}

static const struct command *find_command(const char *name, struct error *err)
{
    struct suggestion nearest = {name};
    for (size_t i = 0; i < command_count(); i++) {
        if (same(FIRST_COMMAND[i]->name, name))
            return FIRST_COMMAND[i];
        suggestion_offer(&nearest, FIRST_COMMAND[i]->name);
    }
    if (*name == '-')
        error_usage(err, "a command must come before %s; see `kernelhost --help`", name);
    else
        error_usage(err, "unknown command \"%s\"; the nearest is \"%s\"", name,
                    ends_with(name, ".ipynb") ? "run" : nearest.best);
    return NULL;
}

/* If 0, 1 or 2 were closed, a file opened later would take its place and be written to. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    if (argc > 0 && same(argv[0], SPAWNER_NAME))
        return spawner_main(argc, argv);
    bool wants_help =
        argc < 2 || same(argv[1], "help") || same(argv[1], "--help") || same(argv[1], "-h");
    if (wants_help && argc < 3) {
        help_print_overview(FIRST_COMMAND, command_count());
        return argc < 2 ? ERROR_USAGE : 0;
    }
    if (same(argv[1], "--version") || same(argv[1], "version")) {
        puts("kernelhost " KERNELHOST_VERSION);
        return 0;
    }
    struct error err;
    const struct command *command = find_command(argv[wants_help ? 2 : 1], &err);
    if (!command)
        return error_report(&err);
    if (!wants_help)
        return command->main(argc - 1, argv + 1);
    help_print_command(command);
    return 0;
}
