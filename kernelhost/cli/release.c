/* kernelhost release: makes the students' version of an assignment. */
#include <stdio.h>

#include "kernelhost/cli/command.h"
#include "kernelhost/grading/gradebook/gradebook.h"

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

static int write_release(const struct assignment *assignment, struct error *err)
{
    const struct course *course = assignment->course;
    AUTO_FREE char *path = xasprintf("release/%s", assignment->name);
    AUTO_CLOSE int folder = course_make_folder(course, path, true, err);
    if (folder < 0)
        return -1;
    for (size_t i = 0; i < assignment->files.others.count; i++)
        if (files_copy(assignment->folder, folder, assignment->files.others.items[i], true,
                       course->owner, err) < 0)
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
    if (!assignment ||
        (assignment->gradebook &&
         gradebook_save_assignment(assignment, ASSIGNMENT_RELEASE, &err) < 0) ||
        write_release(assignment, &err) < 0)
        return error_report(&err);

    printf("Wrote %s/release/%s. Points: %s, of which tests give %s.\n", assignment->course->path,
           assignment->name, points_text(assignment_points(assignment, false)).text,
           points_text(assignment_points(assignment, true)).text);
    return 0;
}
