/* kernelhost mark: serves the page on which answers are marked by hand. */
#include "kernelhost/cli/command.h"
#include "kernelhost/grading/mark/server.h"
#include "kernelhost/grading/open_assignment.h"

struct arguments {
    const char *course, *assignment, *listen;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"listen", 0, FLAG_TEXT, AT(listen), "HOST:PORT", "on loopback [127.0.0.1:0, any free port]"},
    {0},
};

static const struct operand OPERANDS[] = {
    {"COURSE", AT(course)}, {"ASSIGNMENT", AT(assignment)}, {0}};

static int mark_main(int argc, char **argv);

COMMAND(mark) = {
    .name = "mark",
    .main = mark_main,
    .summary = "mark a class's written answers in the browser",
    .usage = "COURSE ASSIGNMENT [--listen 127.0.0.1:0]",
    .description = "Prints the address of a page that shows one question across the whole class, "
                   "beside its solution. Run `kernelhost grade` before it, and again afterwards to "
                   "bring the feedback up to date. Marks go straight to gradebook.db, and several "
                   "people can mark at once.",
    .examples = "kernelhost mark course ps1",
    .flags = FLAGS,
    .operands = OPERANDS,
};

static int mark_main(int argc, char **argv)
{
    struct error err;
    struct arguments arguments = {.listen = "127.0.0.1:0"};
    if (command_parse(&mark_command, argc, argv, &arguments, NULL, &err) < 0)
        return error_report(&err);
    AUTO_ASSIGNMENT struct assignment *assignment =
        assignment_open(arguments.course, arguments.assignment, NULL, ASSIGNMENT_GRADE, &err);
    AUTO_MARKING struct marking marking = {0};
    if (!assignment || marking_open(&marking, assignment, &err) < 0 ||
        marking_serve(&marking, arguments.listen, &err) < 0)
        return error_report(&err);
    return 0;
}
