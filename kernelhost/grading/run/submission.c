#include "kernelhost/grading/run/submission.h"

#include <math.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/units.h"
#include "kernelhost/grading/course/hand_in.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/gradebook/gradebook.h"
#include "sandbox/workspace.h"

#define MAX_TIMESTAMP KIB

static const struct file_limits KEPT = {10000, 256 * MIB};

static char *stage_path(const struct result *result, const char *stage)
{
    return xasprintf("%s/%s/%s", course_stage(result->assignment->course, stage), result->student,
                     result->assignment->name);
}

static int open_stage(const struct result *result, const char *stage)
{
    AUTO_FREE char *path = stage_path(result, stage);
    return openat(result->assignment->course->dir, path,
                  O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* An empty or absent timestamp is never late. */
static int read_timestamp(int folder, double *moment, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd = workspace_open(folder, TIMESTAMP_FILE, O_RDONLY, err);
    *moment = NAN;
    if (fd < 0)
        return err->number == ENOENT ? 0 : -1;
    if (file_read_fd(fd, MAX_TIMESTAMP, &text) < 0)
        return error_system(err, "it cannot be read");
    if (encoding_to_utf8(&text, NULL, err) < 0)
        return -1;
    return bytes_trim(buffer_view(&text)).size ? moment_parse(buffer_view(&text), moment, err) : 0;
}

/* Returns the digest of what was handed in. What is worth telling goes in `notes`. */
static struct digest look_over(struct job *job, struct digest rules, struct notes *notes)
{
    struct error err;
    struct hasher hash = {0};
    job->result->timestamp = NAN;
    job->folder = hand_in_open(job->result->assignment, job->result->student, &job->unpacked,
                               &job->files, notes);
    if (job->folder >= 0 && read_timestamp(job->folder, &job->result->timestamp, &err) < 0)
        notes_add(notes, SEVERITY_ALWAYS, TIMESTAMP_FILE " was ignored: %s.", err.text);
    hasher_addf(&hash, "%s %d %zu", rules.text, job->folder >= 0, notes->count);
    hasher_add_files(&hash, job->folder, &job->files.notebooks);
    hasher_add_files(&hash, job->folder, &job->files.others);
    return hasher_finish(&hash);
}

static struct digest digest_presentation(const struct result *result)
{
    struct hasher hash = {0};
    AUTO_FREE char *lateness = late_describe(result);
    hasher_addf(&hash, "%g %d %s", result->extension, result->assignment->settings.reveal_tests,
                lateness ? lateness : "");
    for (size_t i = 0; i < result->assignment->count; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        hasher_addf(&hash, "%a", scored->penalty);
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++)
            hasher_addf(&hash, "%a %a %s", mark->manual, mark->extra,
                        mark->comment ? mark->comment : "");
    }
    return hasher_finish(&hash);
}

static bool has_file(const struct result *result, const char *stage,
                     const struct notebook_result *scored, const char *extension)
{
    AUTO_FREE char *folder = stage_path(result, stage);
    AUTO_FREE char *path = xasprintf("%s/%s%s", folder, scored->master->name, extension);
    return file_exists(result->assignment->course->dir, path);
}

/* Someone may have run nbgrader since, or removed the results. */
static bool results_intact(const struct result *result)
{
    for (size_t i = 0; i < result->assignment->count && !result->problem[0]; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        if (scored->state == NOTEBOOK_GRADED && !has_file(result, "autograded", scored, ".ipynb"))
            return false;
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++)
            if (role_is_test(&mark->cell->role) &&
                !(fabs(mark->stored - mark_automatic(scored, mark)) < 1e-9))
                return false;
    }
    return !result->fault;
}

static bool feedback_current(const struct result *result)
{
    for (size_t i = 0; i < result->assignment->count; i++)
        if (!has_file(result, "feedback", &result->notebooks[i], ".html"))
            return false;
    return same(result->presented.text, digest_presentation(result).text);
}

static void switch_to_feedback(struct job *job)
{
    struct error ignored;
    job->kind = JOB_FEEDBACK;
    close_fd(&job->folder);
    files_free(&job->files);
    job->files = (struct files){0};
    job->folder = open_stage(job->result, "autograded");
    if (job->folder >= 0)
        files_scan(job->folder, KEPT, &job->files, &ignored);
}

int submission_plan(const struct assignment *assignment, const char *student, struct digest rules,
                    bool force, struct job **planned, struct error *err)
{
    struct result *result = gradebook_load(assignment, student, err);
    if (!result)
        return -1;
    AUTO_JOB struct job *job = job_new(JOB_STUDENT, result);
    AUTO(notes_free) struct notes notes = {0};
    struct digest inputs = look_over(job, rules, &notes);
    double extension = settings_extension(&assignment->settings, student, assignment->due);
    if (!isnan(extension))
        result->extension = extension;
    result->submitted = true;

    if (force || !same(inputs.text, result->inputs.text) || !results_intact(result)) {
        result_reset(result);
        result->inputs = inputs;
        result->notebooks[0].notes = notes;
        notes = (struct notes){0};
        if (job->folder < 0) {
            result_refuse(result, "its folder cannot be read or unpacked, or is a link");
            result->fault = ERROR_FAILED;
        }
    } else {
        late_settle(result);
        if (feedback_current(result))
            job_free(&job);
        else
            switch_to_feedback(job);
    }
    *planned = TAKE(job);
    return 0;
}

static int write_output_files(const struct job *job, int folder, enum output_file output,
                              const char *extension, struct error *err)
{
    const struct assignment *assignment = job->result->assignment;
    for (size_t i = 0; i < assignment->count; i++) {
        if (job->output_files[i][output] < 0)
            continue;
        AUTO_FREE char *name = xasprintf("%s%s", assignment->masters[i]->name, extension);
        AUTO_CLOSE int fd = files_create(folder, name, assignment->course->owner, err);
        if (fd < 0)
            return -1;
        if (files_pour(job->output_files[i][output], fd) < 0)
            return error_system(err, "cannot write %s", name);
    }
    return 0;
}

/* nbgrader reads it to match feedback to a submission, and to tell what it has graded. */
static void copy_timestamp(const struct job *job, int folder)
{
    struct error absent;
    files_copy(job->folder, folder, TIMESTAMP_FILE, true, job->result->assignment->course->owner,
               &absent);
}

static bool is_reserved(const char *path)
{
    struct bytes rest = bytes_of(path), top;
    bytes_split(&rest, '/', &top);
    return bytes_is(top, TIMESTAMP_FILE) || bytes_contain(top, ".ipynb");
}

/* Markers need the pictures and files that the notebook made, but none is worth a failure. */
static void keep_workspace(const struct job *job, int folder)
{
    AUTO_FILES struct files files = {0};
    struct error ignored;
    if (job->workspace < 0 || files_scan(job->workspace, KEPT, &files, &ignored) < 0)
        return;
    for (size_t i = 0; i < files.others.count; i++)
        if (!is_reserved(files.others.items[i]))
            files_copy(job->workspace, folder, files.others.items[i], true,
                       job->result->assignment->course->owner, &ignored);
    if (files.left_out)
        notes_add(&job->result->notebooks[0].notes, SEVERITY_NONE,
                  "Files past %s in all were not kept in autograded/: %zu.",
                  size_text(KEPT.size).text, files.left_out);
}

int submission_store(struct job *job, struct error *err)
{
    struct result *result = job->result;
    const struct course *course = result->assignment->course;
    bool ran = job->kind == JOB_STUDENT;
    if (ran) {
        AUTO_FREE char *path = stage_path(result, "autograded");
        AUTO_CLOSE int folder = course_make_folder(course, path, true, err);
        if (folder < 0 || write_output_files(job, folder, OUTPUT_NOTEBOOK, ".ipynb", err) < 0)
            return error_wrap(err, "%s", path);
        keep_workspace(job, folder);
        if (!result->problem[0])
            copy_timestamp(job, folder);
    }
    AUTO_FREE char *path = stage_path(result, "feedback");
    AUTO_CLOSE int folder = course_make_folder(course, path, ran, err);
    if (folder < 0 || write_output_files(job, folder, OUTPUT_FEEDBACK, ".html", err) < 0)
        return error_wrap(err, "%s", path);
    copy_timestamp(job, folder);

    late_settle(result);
    result->presented = digest_presentation(result);
    return gradebook_save(result, ran, err);
}
