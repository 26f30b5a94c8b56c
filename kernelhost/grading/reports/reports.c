#include "kernelhost/grading/reports/reports.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/grading/reports/pages.h"
#include "kernelhost/grading/reports/summary.h"

#define STANDARD_OUTPUT "-"

static bool is_standard_output(const char *path)
{
    return path && (same(path, STANDARD_OUTPUT) || same(path, "/dev/stdout"));
}

static int count_printed(const struct report_choices *choices)
{
    return choices->json + is_standard_output(choices->csv) + is_standard_output(choices->totals) +
           is_standard_output(choices->feedback_zip) + is_standard_output(choices->lms_output);
}

static int check_destination(const char *path, struct error *err)
{
    if (!path || is_standard_output(path))
        return 0;
    AUTO_FREE char *folder = path_parent(path);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        return error_usage(err, "%s is a folder; name a file", path);
    if (access(exists ? path : folder, W_OK) == 0)
        return 0;
    error_system(err, "cannot write %s", path);
    return error_as(err, ERROR_USAGE);
}

int reports_prepare(struct reports *reports, const struct assignment *assignment, size_t students,
                    struct error *err)
{
    const struct report_choices *choices = reports->choices;
    bool one_file = choices->gradescope && ends_with(choices->gradescope, ".json");
    if (one_file && students != 1)
        return error_usage(err, "a results.json is for one student; choose one with --student, or "
                                "give --gradescope a folder");
    if (!choices->lms && (choices->lms_output || choices->lms_column || choices->lms_scale))
        return error_usage(err, "name the downloaded gradebook with --lms");
    if (count_printed(choices) > 1)
        return error_usage(err, "only one report can go to standard output");
    if (check_destination(choices->csv, err) < 0 || check_destination(choices->totals, err) < 0 ||
        check_destination(choices->feedback_zip, err) < 0 ||
        check_destination(choices->lms_output, err) < 0 ||
        check_destination(one_file ? choices->gradescope : NULL, err) < 0)
        return -1;
    if (!choices->lms)
        return 0;
    return lms_file_load(choices->lms, assignment->name, choices->lms_column, &reports->lms_file,
                         err);
}

void reports_free(struct reports *reports)
{
    lms_file_free(&reports->lms_file);
}

static int deliver(const struct course *course, const char *path, const struct buffer *content,
                   struct error *err)
{
    struct stat status;
    bool special = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    if (is_standard_output(path) || special) {
        AUTO_CLOSE int fd = is_standard_output(path) ? dup(STDOUT_FILENO)
                                                     : open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
        if (fd < 0 || file_write_fd(fd, buffer_view(content)) < 0)
            return error_system(err, "cannot write %s", path);
        return 0;
    }
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *folder = realpath(parent, NULL);
    if (folder && path_within(folder, course->path))
        return course_write(course, AT_FDCWD, path, buffer_view(content), err);
    return file_replace(AT_FDCWD, path, buffer_view(content), 0666, err);
}

struct delivery {
    const char *path;
    int status;
    struct error *err;
};

/* A results.json must have a score, so a student without one gets none, and loses any old one. */
static void deliver_gradescope(void *context, const struct result *result)
{
    struct delivery *delivery = context;
    AUTO_FREE char *path = ends_with(delivery->path, ".json")
                               ? xstrdup(delivery->path)
                               : xasprintf("%s/%s/results.json", delivery->path, result->student);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_BUFFER struct buffer json = {0};
    if (delivery->status < 0 || !result->submitted || strchr(result->student, '/'))
        return;
    if (!result_has_score(result)) {
        unlink(path);
        return;
    }
    export_gradescope(&json, result);
    if (file_make_folders(AT_FDCWD, folder, 0777, delivery->err) < 0 ||
        deliver(result->assignment->course, path, &json, delivery->err) < 0)
        delivery->status = -1;
}

static char *filled_path(const struct report_choices *choices)
{
    if (choices->lms_output)
        return xstrdup(choices->lms_output);
    size_t stem = strlen(choices->lms) - (ends_with(choices->lms, ".csv") ? strlen(".csv") : 0);
    return xasprintf("%.*s-graded.csv", (int)stem, choices->lms);
}

static int write_exports(const struct reports *reports, const struct student_list *students,
                         struct error *err)
{
    const struct report_choices *choices = reports->choices;
    const struct course *course = students->assignment->course;
    const struct {
        const char *path;
        int (*export)(struct buffer *out, const struct student_list *students, struct error *err);
    } files[] = {
        {choices->csv, export_csv},
        {choices->json ? STANDARD_OUTPUT : NULL, export_json},
        {choices->totals, export_totals},
        {choices->feedback_zip, export_feedback_zip},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_BUFFER struct buffer content = {0};
        if (files[i].path && (files[i].export(&content, students, err) < 0 ||
                              deliver(course, files[i].path, &content, err) < 0))
            return -1;
    }

    AUTO_BUFFER struct buffer filled = {0};
    struct delivery delivery = {choices->gradescope, 0, err};
    if (choices->gradescope &&
        (student_list_visit(students, deliver_gradescope, &delivery, err) < 0 ||
         delivery.status < 0))
        return -1;
    if (!choices->lms)
        return 0;
    AUTO_FREE char *path = filled_path(choices);
    if (export_lms_file(&filled, &reports->lms_file, students, choices->lms_scale, err) < 0)
        return -1;
    return deliver(course, path, &filled, err);
}

static int write_class_page(const struct student_list *students, const struct run_report *run,
                            struct error *err)
{
    const struct course *course = students->assignment->course;
    AUTO_BUFFER struct buffer page = {0};
    AUTO_FREE char *name = xasprintf("%s.html", students->assignment->name);
    AUTO_CLOSE int folder = course_make_folder(course, "reports", false, err);
    if (folder < 0 || class_page(&page, students, run->solution, &run->changes, err) < 0)
        return -1;
    return course_write(course, folder, name, buffer_view(&page), err);
}

static void print_closing(const struct report_choices *choices, const struct run_report *run,
                          const struct summary *summary)
{
    size_t submissions = (run->chosen->count ? run->chosen : run->submitters)->count;
    const struct assignment *assignment = run->assignment;
    const size_t *statuses = summary->statuses;
    printf("\n%zu graded (%zu to review), %zu not graded",
           statuses[GRADE_STATUS_GRADED] + statuses[GRADE_STATUS_NEEDS_REVIEW],
           statuses[GRADE_STATUS_NEEDS_REVIEW], statuses[GRADE_STATUS_NOT_GRADED]);
    if (statuses[GRADE_STATUS_NOT_SUBMITTED])
        printf(", %zu not submitted", statuses[GRADE_STATUS_NOT_SUBMITTED]);
    if (run->graded < submissions)
        printf("; %zu unchanged since the last run", submissions - run->graded);
    printf(".\n");
    if (summary->awaiting)
        printf(
            "Tests give %s points. Answers still to be marked by hand: %zu (`kernelhost mark`).\n",
            points_out_of(assignment_points(assignment, true), assignment_points(assignment, false))
                .text,
            summary->awaiting);
    printf("Class report: %s/reports/%s.html\n", assignment->course->path, assignment->name);
    if (choices->lms) {
        AUTO_FREE char *path = filled_path(choices);
        printf("To upload: %s\n", path);
    }
}

int reports_write(const struct reports *reports, const struct run_report *run, struct error *err)
{
    const struct report_choices *choices = reports->choices;
    struct student_list students = {run->assignment, run->everyone};
    if (write_class_page(&students, run, err) < 0)
        return -1;

    students.students = run->chosen->count ? run->chosen : run->everyone;
    struct summary summary = {.questions = run->chosen->count > 0};
    bool quiet = count_printed(choices);
    AUTO_STRINGS struct strings identical = {0};
    bool failed = write_exports(reports, &students, err) < 0 ||
                  summary_print(&summary, &students, quiet, err) < 0;
    identical_describe(&summary.identical, &identical);
    identical_free(&summary.identical);
    if (failed)
        return -1;

    FILE *to = quiet ? stderr : stdout;
    fputs(run->changes.count ? "\nScores that this run changed:\n" : "", to);
    summary_print_lines(to, "  ", &run->changes);
    fputs(identical.count ? "\n" : "", to);
    summary_print_lines(to, "", &identical);
    if (!quiet)
        print_closing(choices, run, &summary);
    else if (!choices->json && summary.awaiting)
        log_warning(NULL, "answers still to be marked by hand: %zu", summary.awaiting);
    return (int)summary.statuses[GRADE_STATUS_NOT_GRADED];
}
