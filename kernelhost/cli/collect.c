/* kernelhost collect: turns a download from Canvas or Moodle into submitted/. */
#include "kernelhost/grading/collect/collect.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/grading/open_assignment.h"

struct arguments {
    const char *course, *assignment;
    struct collect_choices choices;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"roster", 0, FLAG_TEXT, AT(choices.roster), "CSV",
     "Canvas's gradebook or Moodle's grading worksheet, for logins, names and times"},
    {"timezone", 0, FLAG_TEXT, AT(choices.zone), "ZONE",
     "of times that name none, as in Europe/Paris [this machine's]"},
    {0},
};

static const struct operand OPERANDS[] = {
    {"COURSE", AT(course)}, {"ASSIGNMENT", AT(assignment)}, {"ZIP|DIR", AT(choices.download)}, {0}};

static int collect_main(int argc, char **argv);

COMMAND(collect) = {
    .name = "collect",
    .main = collect_main,
    .summary = "sort a download from Canvas or Moodle into a course",
    .usage = "COURSE ASSIGNMENT ZIP|DIR [--roster CSV]",
    .description = "Puts each student's files in submitted/STUDENT/ASSIGNMENT, unpacks zipped "
                   "notebooks, and lists every file that it could not place. Run it again for late "
                   "work: what has not changed is left alone, and a submission that is replaced "
                   "moves to superseded/.",
    .examples = "kernelhost collect course ps1 submissions.zip --roster grades.csv",
    .flags = FLAGS,
    .operands = OPERANDS,
};

static int collect_main(int argc, char **argv)
{
    struct error err;
    struct arguments arguments = {0};
    if (command_parse(&collect_command, argc, argv, &arguments, NULL, &err) < 0)
        return error_report(&err);
    AUTO_ASSIGNMENT struct assignment *assignment =
        assignment_open(arguments.course, arguments.assignment, NULL, ASSIGNMENT_GRADE, &err);
    if (!assignment || collect(assignment, &arguments.choices, &err) < 0)
        return error_report(&err);
    return 0;
}
