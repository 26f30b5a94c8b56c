/* kernelhost release: makes the students' version of an assignment. */
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/grading/gradebook/gradebook.h"
#include "kernelhost/grading/open_assignment.h"

struct arguments {
    const char *course, *assignment;
};

static const struct operand OPERANDS[] = {
    {"COURSE", offsetof(struct arguments, course)},
    {"ASSIGNMENT", offsetof(struct arguments, assignment)},
    {0},
};

static int release_main(int argc, char **argv);

COMMAND(release) = {
    .name = "release",
    .main = release_main,
    .summary = "make the students' version of an assignment",
    .usage = "COURSE ASSIGNMENT",
    .description = "Replaces release/ASSIGNMENT with a copy of source/ASSIGNMENT that has no "
                   "solutions, hidden tests, mark schemes or outputs. If the course has a "
                   "gradebook.db, the tests stored there are brought up to date. Nothing is run.",
    .examples = "kernelhost release course ps1",
    .operands = OPERANDS,
};

/* Returns 1 if the file has solutions or hidden tests, and then appends it without them. */
static int strip_file(const struct assignment *assignment, const char *path, struct buffer *out,
                      struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer stubbed = {0};
    if (!assignment_read_text(assignment, path, &text))
        return 0;
    const struct notebook *notebook = assignment->masters[0]->notebook;
    struct stubs stubs = settings_stubs(&assignment->settings, notebook);
    struct region solution = stubs_solution(stubs), tests = stubs_hidden_tests(stubs);
    int solutions = region_remove(buffer_view(&text), solution, stubs_code(stubs, notebook),
                                  &stubbed, NULL, err);
    int hidden =
        solutions < 0 ? -1 : region_remove(buffer_view(&stubbed), tests, NULL, out, NULL, err);
    if (hidden < 0 || region_check_gone(buffer_view(out), solution, err) < 0 ||
        region_check_gone(buffer_view(out), tests, err) < 0)
        return error_wrap(err, "%s", path);
    return solutions || hidden;
}

/* Before anything is written, so that the last release stays if this one is faulty. */
static int check_secrets(const struct assignment *assignment, struct error *err)
{
    const struct otter_parts *otter = assignment->masters[0]->otter;
    if (otter && !otter->release->count)
        return error_usage(err, "an autograder zip has no notebook for students; put the master "
                                "notebook, or the one that otter made for them, beside it");
    for (size_t i = 0; i < assignment->count; i++)
        if (master_check_marks(assignment->masters[i], assignment->settings.stubs, err) < 0)
            return error_wrap(err, "%s" IPYNB, assignment->masters[i]->name);
    for (size_t i = 0; i < assignment->files.others.count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (strip_file(assignment, assignment->files.others.items[i], &text, err) < 0)
            return -1;
    }
    return 0;
}

static int release_file(const struct assignment *assignment, int folder, const char *path,
                        struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct account owner = assignment->course->owner;
    int stripped = strip_file(assignment, path, &text, err);
    if (stripped <= 0)
        return stripped < 0 ? -1 : files_copy(assignment->folder, folder, path, true, owner, err);
    AUTO_CLOSE int fd = files_create(folder, path, owner, err);
    if (fd < 0)
        return -1;
    log_info(NULL, "%s is released without its solutions and hidden tests", path);
    return file_write_fd(fd, buffer_view(&text)) < 0 ? error_system(err, "cannot write %s", path)
                                                     : 0;
}

static int write_release(const struct assignment *assignment, const char *path, struct error *err)
{
    const struct course *course = assignment->course;
    AUTO_CLOSE int folder = course_make_folder(course, path, true, err);
    if (folder < 0)
        return -1;
    for (size_t i = 0; i < assignment->files.others.count; i++)
        if (release_file(assignment, folder, assignment->files.others.items[i], err) < 0)
            return -1;

    for (size_t i = 0; i < assignment->count; i++) {
        AUTO_NOTEBOOK struct notebook *notebook = master_release(assignment->masters[i]);
        AUTO_FREE char *name = xasprintf("%s.ipynb", assignment->masters[i]->name);
        AUTO_BUFFER struct buffer text = {0};
        notebook_write(&text, notebook);
        if (course_write(course, folder, name, buffer_view(&text), err) < 0)
            return -1;
    }
    return 0;
}

static int release_main(int argc, char **argv)
{
    struct error err;
    struct arguments arguments = {0};
    if (command_parse(&release_command, argc, argv, &arguments, NULL, &err) < 0)
        return error_report(&err);
    AUTO_ASSIGNMENT struct assignment *assignment =
        assignment_open(arguments.course, arguments.assignment, NULL, ASSIGNMENT_RELEASE, &err);
    if (!assignment)
        return error_report(&err);
    AUTO_FREE char *path =
        xasprintf("%s/%s", course_stage(assignment->course, "release"), assignment->name);
    if (check_secrets(assignment, &err) < 0 ||
        (assignment->gradebook &&
         gradebook_save_assignment(assignment, ASSIGNMENT_RELEASE, &err) < 0) ||
        write_release(assignment, path, &err) < 0)
        return error_report(&err);

    printf("Wrote %s/%s. Points: %s, of which tests give %s.\n", assignment->course->path, path,
           points_text(assignment_points(assignment, false)).text,
           points_text(assignment_points(assignment, true)).text);
    return 0;
}
