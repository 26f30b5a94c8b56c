/* kernelhost grade: scores a class's submissions, each in a jail of its own. */
#include <sched.h>

#include "kernelhost/cli/command.h"
#include "kernelhost/grading/grade_class.h"
#include "kernelhost/grading/open_assignment.h"
#include "kernelhost/grading/reports/summary.h"

#define MAX_JOBS 128 /* each holds a few descriptors */

struct arguments {
    const char *course, *assignment;
    uint64_t jobs;
    struct strings students, extensions;
    bool strict, validate, force, no_referee, reveal_tests;
    const char *due, *late_penalty, *max_penalty, *grace, *time_limit, *marks;
    struct report_choices reports;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"jobs", 'j', FLAG_COUNT, AT(jobs), "N", "submissions to run at once [one for each CPU]"},
    {"student", 0, FLAG_LIST, AT(students), "ID",
     "grade only this student, even if nothing changed, and show each question"},
    {"force", 0, FLAG_SWITCH, AT(force), NULL, "grade again what has not changed"},
    {"strict", 0, FLAG_SWITCH, AT(strict), NULL,
     "score tests by nbgrader's rules: a warning fails, and a silent test passes"},
    {"no-referee", 0, FLAG_SWITCH, AT(no_referee), NULL,
     "run the tests in each student's own kernel, where their code can see them"},
    {"reveal-tests", 0, FLAG_SWITCH, AT(reveal_tests), NULL,
     "show the hidden tests in the feedback, once every deadline has passed"},
    {"validate", 0, FLAG_SWITCH, AT(validate), NULL,
     "only check that the solution earns everything and the blank release nothing"},
    {"time-limit", 0, FLAG_TEXT, AT(time_limit), "DURATION",
     "for a whole submission [10m, or ten times --timeout]"},
    {"due", 0, FLAG_TEXT, AT(due), "TIME",
     "set the due date, as in \"2026-10-02 17:00 Europe/Paris\""},
    {"late-penalty", 0, FLAG_TEXT, AT(late_penalty), "RULE",
     "none, zero, or points or a share of the maximum: 2, 25%, 10%/day, 0.5/hour"},
    {"max-penalty", 0, FLAG_TEXT, AT(max_penalty), "AMOUNT",
     "the most that lateness can cost, as in 50% or 3"},
    {"grace", 0, FLAG_TEXT, AT(grace), "DURATION", "lateness that costs nothing"},
    {"extension", 0, FLAG_PAIRS, AT(extensions), "ID TIME",
     "give a student more time, such as 2d, or another due date"},
    {"marks", 0, FLAG_TEXT, AT(marks), "CSV",
     "take marks from a table with a student column and one for each question"},
    {"totals", 0, FLAG_TEXT, AT(reports.totals), "FILE",
     "write each student's score on every assignment of the course, and the sum"},
    {"feedback-zip", 0, FLAG_TEXT, AT(reports.feedback_zip), "FILE",
     "pack the feedback for upload to Canvas or Moodle"},
    {"csv", 0, FLAG_TEXT, AT(reports.csv), "FILE", "write the scores, in nbgrader's columns"},
    {"lms", 0, FLAG_TEXT, AT(reports.lms), "FILE",
     "fill in a gradebook downloaded from Canvas or Moodle"},
    {"lms-output", 0, FLAG_TEXT, AT(reports.lms_output), "FILE",
     "where the filled-in copy goes [FILE-graded.csv]"},
    {"lms-column", 0, FLAG_TEXT, AT(reports.lms_column), "HEADING",
     "the column to fill in [the assignment's name, or Moodle's Grade]"},
    {"lms-scale", 0, FLAG_SWITCH, AT(reports.lms_scale), NULL,
     "convert scores to the maximum that the file states"},
    {"gradescope", 0, FLAG_TEXT, AT(reports.gradescope), "PATH",
     "write Gradescope's results: a .json file for one student, else PATH/ID/results.json"},
    {"json", 0, FLAG_SWITCH, AT(reports.json), NULL, "print the results as JSON"},
    {0},
};

static const struct operand OPERANDS[] = {
    {"COURSE", AT(course)}, {"ASSIGNMENT", AT(assignment)}, {0}};

static int grade_main(int argc, char **argv);

COMMAND(grade) = {
    .name = "grade",
    .main = grade_main,
    .summary = "grade a class's notebooks, each in its own jail",
    .usage =
        "[OPTIONS] COURSE ASSIGNMENT [-j N] [--csv FILE] [--student ID] [--strict] [--validate]",
    .description =
        "COURSE is a folder in nbgrader's layout. Submissions are read from submitted/ "
        "and never changed; results go to autograded/, feedback/, reports/ and "
        "gradebook.db. A second run grades only what has changed, and keeps manual marks.",
    .examples = "kernelhost grade course ps1 --validate\n"
                "kernelhost grade course ps1 --csv ps1.csv --late-penalty 10%/day\n"
                "kernelhost grade course ps1 --student ada",
    .flags = FLAGS,
    .operands = OPERANDS,
    .use = USE_GRADING,
};

static void arguments_free(struct arguments *arguments)
{
    strings_free(&arguments->students);
    strings_free(&arguments->extensions);
}

/* The flags that grading.json has keys for, as a layer over that file. */
static json_t *as_settings(const struct arguments *arguments)
{
    const char *const texts[][2] = {{"due", arguments->due},
                                    {"late_penalty", arguments->late_penalty},
                                    {"max_penalty", arguments->max_penalty},
                                    {"grace", arguments->grace},
                                    {"time_limit", arguments->time_limit}};
    json_t *extensions = json_object();
    json_t *settings = json_pack("{so}", "extensions", extensions);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1])
            json_object_set_new(settings, texts[i][0], tree_text(bytes_of(texts[i][1])));
    for (size_t i = 0; i + 1 < arguments->extensions.count; i += 2)
        json_object_set_new(extensions, arguments->extensions.items[i],
                            tree_text(bytes_of(arguments->extensions.items[i + 1])));
    if (arguments->strict)
        json_object_set_new(settings, "strict", json_true());
    if (arguments->no_referee)
        json_object_set_new(settings, "referee", json_false());
    if (arguments->reveal_tests)
        json_object_set_new(settings, "reveal_tests", json_true());
    return settings;
}

static size_t count_jobs(const struct arguments *arguments)
{
    cpu_set_t cpus;
    size_t available =
        sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    return MIN(arguments->jobs ? arguments->jobs : available, MAX_JOBS);
}

static int validate(struct grading *grading, bool as_json, struct error *err)
{
    if (!grading->assignment->has_source)
        return error_usage(err, "there is no source/%s to take the solution from",
                           grading->assignment->name);
    if (grading_begin(grading, err) < 0)
        return -1;
    AUTO_RESULT struct result *blank = grading_run_blank(grading, err);
    return blank ? !summary_validate(grading->solution, blank, as_json) : -1;
}

static int grade_main(int argc, char **argv)
{
    struct error err;
    AUTO(arguments_free) struct arguments arguments = {0};
    AUTO_CHOICES struct choices choices = {0};
    AUTO_PROFILE struct profile profile = {0};
    if (command_parse(&grade_command, argc, argv, &arguments, &choices, &err) < 0 ||
        profile_load(&choices, USE_GRADING, &profile, &err) < 0)
        return error_report(&err);

    AUTO_JSON json_t *flags = as_settings(&arguments);
    AUTO_ASSIGNMENT struct assignment *assignment =
        assignment_open(arguments.course, arguments.assignment, flags, ASSIGNMENT_GRADE, &err);
    if (!assignment)
        return error_report(&err);
    AUTO_GRADING struct grading grading = {assignment, &profile, count_jobs(&arguments)};
    if (assignment->settings.timeout && !json_object_get(choices.options, "timeout"))
        profile.timeout = assignment->settings.timeout;
    struct class_choices class = {&arguments.students, arguments.force, arguments.marks,
                                  &arguments.reports};
    int failures = arguments.validate ? validate(&grading, arguments.reports.json, &err)
                                      : grade_class(&grading, &class, &err);
    return failures < 0 ? error_report(&err) : failures ? ERROR_FAILED : 0;
}
