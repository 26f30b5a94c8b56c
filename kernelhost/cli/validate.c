/* kernelhost validate: a student runs the visible tests as the grader will. */
#include <stdio.h>

#include "base/text.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/grading/grading.h"
#include "kernelhost/grading/open_assignment.h"
#include "kernelhost/grading/rehearsal.h"

struct arguments {
    const char *notebook;
};

static const struct operand OPERANDS[] = {{"NOTEBOOK", offsetof(struct arguments, notebook)}, {0}};

static int validate_main(int argc, char **argv);

COMMAND(validate) = {
    .name = "validate",
    .main = validate_main,
    .summary = "check your own homework before you hand it in",
    .usage = "[OPTIONS] NOTEBOOK",
    .description = "Runs the notebook from top to bottom as the grader will: in a fresh jail, with "
                   "a copy of the files beside it, no network and no input. Shows how each visible "
                   "test went, and warns of what would cost points. Nothing is changed. The exit "
                   "status is 1 if a test fails or there is a warning.",
    .examples = "kernelhost validate rain.ipynb",
    .operands = OPERANDS,
    .use = USE_GRADING,
};

PRINTF(1, 2) static void print_line(const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0}, harmless = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    text_escape_controls(&harmless, buffer_view(&text));
    puts(buffer_view(&harmless).data);
}

/* Returns how many tests lost points, and counts them all. */
static size_t print_tests(const struct notebook_result *result, size_t *count)
{
    size_t failed = 0;
    for (const struct cell_score *test = result->marks; test < result->marks + result->count;
         test++) {
        if (!role_is_test(&test->cell->role))
            continue;
        const struct score *score = &test->score;
        bool passed = score->outcome == OUTCOME_PASSED;
        const char *why = test->detail[0] ? test->detail : test->hint;
        print_line("%-6s  %s%s%s%s%s", passed ? "passed" : "FAILED", test->cell->title,
                   passed ? "" : ": ", passed || test->detail[0] ? "" : score->cause,
                   why[0] && !test->detail[0] ? ". " : "", why);
        failed += !passed;
        ++*count;
    }
    return failed;
}

static int report(const struct result *result, struct strings *warnings, struct error *err)
{
    const struct notebook_result *notebook = &result->notebooks[0];
    if (result->problem[0])
        return error_usage(err, "%s", result->problem);
    for (size_t i = 0; i < notebook->notes.count; i++)
        if (notebook->notes.items[i].severity > SEVERITY_NONE)
            strings_add(warnings, notebook->notes.items[i].text);
    if (notebook->setup_error[0])
        strings_addf(warnings, "A cell that is not a test ends in %s.", notebook->setup_error);

    size_t count = 0, failed = print_tests(notebook, &count);
    if (!count)
        strings_add(warnings,
                    "It has no tests. If it had, your editor may have dropped their metadata.");
    for (size_t i = 0; i < warnings->count; i++)
        print_line("Warning: %s", warnings->items[i]);
    if (count)
        printf("%zu of %zu visible tests passed. The grader may have hidden ones too.\n",
               count - failed, count);
    return failed || warnings->count;
}

static int validate_main(int argc, char **argv)
{
    struct error err;
    struct arguments arguments = {0};
    AUTO_CHOICES struct choices choices = {0};
    AUTO_PROFILE struct profile profile = {0};
    AUTO_STRINGS struct strings warnings = {0};
    if (command_parse(&validate_command, argc, argv, &arguments, &choices, &err) < 0 ||
        profile_load(&choices, USE_GRADING, &profile, &err) < 0)
        return error_report(&err);
    AUTO_ASSIGNMENT struct assignment *assignment =
        rehearsal_open(arguments.notebook, &warnings, &err);
    AUTO_GRADING struct grading grading = {assignment, &profile, 1};
    int faults = !assignment || grading_begin(&grading, &err) < 0
                     ? -1
                     : report(grading.solution, &warnings, &err);
    return faults < 0 ? error_report(&err) : faults ? ERROR_FAILED : 0;
}
