#include "kernelhost/grading/collect/place.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "kernelhost/grading/course/archive.h"
#include "kernelhost/grading/course/hand_in.h"
#include "kernelhost/grading/gradebook/database.h"
#include "sandbox/workspace.h"

#define UNFINISHED ".collecting"

static struct digest digest_uploads(int download, const struct sender *sender)
{
    struct hasher hash = {0};
    for (const struct upload *upload = sender->uploads; upload < sender->uploads + sender->count;
         upload++) {
        struct error reported_when_copied;
        struct digest content;
        AUTO_CLOSE int fd = workspace_open(download, upload->path, O_RDONLY, &reported_when_copied);
        bool read = fd >= 0 && digest_of_file(fd, &content) == 0;
        hasher_addf(&hash, "%.0f %s %s", upload->name.serial, upload->name.file,
                    read ? content.text : "");
    }
    return hasher_finish(&hash);
}

/* "data-1.csv" may be meant, so a number goes only where the assignment or Python needs it to. */
static char *plain_name(const struct assignment *assignment, const char *file)
{
    AUTO_FREE char *plain = without_copy_number(file);
    bool needed = plain && !file_exists(assignment->folder, file) &&
                  (file_exists(assignment->folder, plain) || ends_with(plain, ".py"));
    return needed ? TAKE(plain) : xstrdup(file);
}

static int copy_upload(int download, const struct upload *upload, int scratch, const char *name,
                       struct error *err)
{
    if (same(name, TIMESTAMP_FILE))
        return error_usage(err, "the time of handing in is not the student's to state");
    if (file_exists(scratch, name))
        return error_usage(err, "a later upload is %s", name);
    AUTO_CLOSE int from = workspace_open(download, upload->path, O_RDONLY, err);
    AUTO_CLOSE int to = from < 0 ? -1 : files_create(scratch, name, privilege_account(), err);
    if (to < 0)
        return files_machine_failed(err) ? -1 : error_as(err, ERROR_USAGE);
    return files_pour(from, to) < 0 ? error_system(err, "cannot copy %s", upload->path) : 0;
}

/* Gives the uploads their own names in the scratch folder, and unpacks them there. */
static int prepare(const struct assignment *assignment, int download, struct member *member,
                   int scratch, struct error *err)
{
    const struct sender *sender = member->sender;
    struct file_limits limits = HAND_IN_LIMITS;
    uint64_t size = 0;
    for (size_t i = 0; i < sender->count; i++) {
        const struct upload *upload = &sender->uploads[i];
        AUTO_FREE char *name = plain_name(assignment, upload->name.file);
        bool fits = i < limits.count && upload->size <= limits.size - size;
        int status = fits ? copy_upload(download, upload, scratch, name, err)
                          : error_usage(err, "it is past the limit of %zu files or %s",
                                        limits.count, size_text(limits.size).text);
        if (status < 0 && err->kind != ERROR_USAGE)
            return -1;
        if (status < 0)
            strings_addf(&member->remarks, "%s was left out: %s.", upload->name.file, err->text);
        else
            size += upload->size;
    }
    return archive_unpack_notebooks(scratch, limits, &member->remarks, err);
}

struct copying {
    int from, to;
    struct account owner;
    bool has_notebook;
    int status;
    struct error *err;
};

/* The gradebook will say that it was collected, so a power cut must not empty it. */
static int copy_durably(const struct copying *copying, const char *path, const char *listed)
{
    struct error *err = copying->err;
    if (files_copy(copying->from, copying->to, listed, true, copying->owner, err) < 0)
        return -1;
    AUTO_CLOSE int copy =
        workspace_open(copying->to, path, O_RDONLY | (same(path, listed) ? 0 : O_DIRECTORY), err);
    return copy < 0 ? -1 : fsync(copy) < 0 ? error_system(err, "cannot copy %s", path) : 0;
}

static bool copy_entry(void *context, const char *path, const struct stat *status)
{
    struct copying *copying = context;
    AUTO_FREE char *listed = xasprintf("%s%s", path, S_ISDIR(status->st_mode) ? "/" : "");
    copying->has_notebook |= files_is_notebook(listed);
    copying->status = copy_durably(copying, path, listed);
    return copying->status == 0;
}

static int write_time(const struct course *course, int folder, double moment, struct error *err)
{
    AUTO_FREE char *text = xasprintf("%s UTC\n", moment_text(moment, true).text);
    return isnan(moment) ? 0 : course_write(course, folder, TIMESTAMP_FILE, bytes_of(text), err);
}

static double read_time(int folder)
{
    struct error unknown;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd = workspace_open(folder, TIMESTAMP_FILE, O_RDONLY, &unknown);
    double moment;
    bool read = fd >= 0 && file_read_fd(fd, KIB, &text) == 0 &&
                moment_parse(buffer_view(&text), &moment, &unknown) == 0;
    return read ? moment : NAN;
}

static int set_aside(const struct assignment *assignment, int home, struct member *member,
                     struct error *err)
{
    AUTO_FREE char *path = xasprintf("superseded/%s", member->person.id);
    AUTO_CLOSE int folder = course_make_folder(assignment->course, path, false, err);
    for (int n = 1; folder >= 0; n++) {
        AUTO_FREE char *name = xasprintf("%s-%d", assignment->name, n);
        if (file_exists(folder, name))
            continue;
        if (renameat(home, assignment->name, folder, name) < 0)
            return error_system(err, "cannot move the earlier submission to %s", path);
        strings_addf(&member->remarks, "The earlier one is in %s/%s.", path, name);
        return 0;
    }
    return -1;
}

/* Builds the folder beside its place and renames it, so that no run sees half a submission. */
static int put(const struct assignment *assignment, int download, struct member *member,
               double handed_in, const char *home_path, struct error *err)
{
    const struct course *course = assignment->course;
    AUTO_TEMPORARY struct temporary temporary = {0};
    AUTO_CLOSE int scratch = archive_make_scratch(&temporary, err);
    if (scratch < 0 || prepare(assignment, download, member, scratch, err) < 0)
        return -1;

    AUTO_FREE char *path = xasprintf("%s/" UNFINISHED "-%s", home_path, assignment->name);
    AUTO_CLOSE int folder = course_make_folder(course, path, true, err);
    struct copying copying = {scratch, folder, course->owner, .err = err};
    if (folder < 0 || workspace_walk(scratch, copy_entry, &copying, err) < 0 ||
        copying.status < 0 || write_time(course, folder, handed_in, err) < 0)
        return -1;
    if (!copying.has_notebook)
        strings_add(&member->remarks, "It holds no notebook.");

    AUTO_CLOSE int home = course_make_folder(course, home_path, false, err);
    if (home < 0 ||
        (file_exists(home, assignment->name) && set_aside(assignment, home, member, err) < 0))
        return -1;
    if (renameat(home, path_name(path), home, assignment->name) < 0 || fsync(home) < 0)
        return error_system(err, "cannot rename %s", path);
    return 0;
}

int place_submission(const struct assignment *assignment, const struct download *download,
                     struct member *member, double handed_in, struct error *err)
{
    const struct course *course = assignment->course;
    struct database *gradebook = assignment->gradebook;
    const char *student = member->person.id;
    const struct lms_name *name = sender_name(member->sender);
    struct digest digest = digest_uploads(download->dir, member->sender);
    struct collected now = {name->id, name->return_prefix, digest.text, name->serial, name->late};

    database_begin(gradebook, false);
    AUTO_COLLECTED struct collected before = collected_read(assignment, student);
    if (database_end(gradebook, err) < 0)
        return -1;
    AUTO_FREE char *home = xasprintf("%s/%s", course_stage(course, "submitted"), student);
    AUTO_FREE char *path = xasprintf("%s/%s", home, assignment->name);
    AUTO_CLOSE int present = openat(course->dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    double present_time = read_time(present);

    /* It goes by the download, so that a repair made by hand since then stays. */
    bool unchanged = present >= 0 && before.digest && same(before.digest, digest.text);
    if (!unchanged && present >= 0 &&
        (now.serial && before.serial ? now.serial < before.serial : handed_in < present_time))
        return PLACED_OLDER;
    if (!unchanged && put(assignment, download->dir, member, handed_in, home, err) < 0)
        return -1;
    if (unchanged && isnan(present_time) && write_time(course, present, handed_in, err) < 0)
        return -1;
    if (unchanged && fabs(member->handed_in - present_time) >= 1) {
        strings_addf(&member->remarks, "Its time was %s UTC.",
                     moment_text(present_time, false).text);
        if (write_time(course, present, handed_in, err) < 0)
            return -1;
    }

    database_begin(gradebook, true);
    collected_write(assignment, student, &now);
    if (database_end(gradebook, err) < 0)
        return -1;
    return unchanged ? PLACED_UNCHANGED : present >= 0 ? PLACED_AGAIN : PLACED_NEW;
}
