#include "kernelhost/grading/open_assignment.h"

#include <math.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/grading/course/otter_source.h"
#include "kernelhost/grading/gradebook/gradebook.h"

static struct notebook *load_if_readable(const struct assignment *assignment, const char *stage,
                                         const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s" IPYNB, course_stage(assignment->course, stage),
                                     assignment->name, name);
    struct error ignored;
    return notebook_load(assignment->course->dir, path, NOTEBOOK_MAX_SIZE, &ignored);
}

/* The gradebook has only the cells with a role. Their order and the rest come from a notebook. */
static struct notebook *load_layout(const void *assignment, const char *name)
{
    struct notebook *layout = load_if_readable(assignment, "release", name);
    if (!layout)
        layout = load_if_readable(assignment, "source", name);
    return layout ? layout : notebook_new();
}

static void consult_release(const struct assignment *assignment, struct master *master)
{
    struct error ignored;
    struct notebook *notebook = load_if_readable(assignment, "release", master->name);
    AUTO_MASTER struct master *release =
        notebook ? master_new(master->name, notebook, &ignored) : NULL;
    if (release)
        master_trust_release(master, release);
}

static int read_gradebook(const struct assignment *assignment, struct masters *list,
                          struct error *err)
{
    if (gradebook_load_masters(assignment->gradebook, assignment->name, load_layout, assignment,
                               &list->items, &list->count, err) < 0)
        return -1;
    for (size_t i = 0; i < list->count; i++)
        if (master_check_expanded(list->items[i], err) < 0)
            return error_wrap(err, GRADEBOOK_FILE);
    struct digest digest = masters_digest(list->items, list->count);
    if (assignment->has_source &&
        gradebook_only_copied(assignment->gradebook, assignment->name, digest))
        masters_free(list);
    return 0;
}

/* Passes over stubs and added read-only cells, which nbgrader's settings may account for. */
static bool same_tests(const struct master *a, const struct master *b)
{
    for (size_t m = 0; m < a->count; m++) {
        const struct master_cell *ours = &a->cells[m];
        const struct master_cell *theirs = master_find(b, role_claimed_id(ours->cell));
        if (theirs ? ours->role.locked && !same(role_checksum(ours->cell, &ours->role).text,
                                                role_checksum(theirs->cell, &theirs->role).text)
                   : role_has_points(&ours->role))
            return false;
    }
    return true;
}

static void warn_if_edited(const struct assignment *assignment)
{
    AUTO(masters_free) struct masters source = {0};
    struct error ignored;
    if (masters_read(assignment, &source, &ignored) < 0)
        return;
    bool alike = source.count == assignment->count;
    for (size_t i = 0; alike && i < source.count; i++)
        alike = same_tests(source.items[i], assignment->masters[i]) &&
                same_tests(assignment->masters[i], source.items[i]);
    if (!alike)
        log_warning(NULL,
                    "%s%s has changed since its release. The tests in " GRADEBOOK_FILE
                    " are used; to use the new ones, run `kernelhost release` first",
                    source.origin, assignment->name);
}

static int load_masters(struct assignment *assignment, enum assignment_use use, struct error *err)
{
    AUTO(masters_free) struct masters list = {.origin = GRADEBOOK_FILE};
    int otter = otter_source_read(assignment, use, &list, err);
    bool as_released = use == ASSIGNMENT_GRADE && !otter;
    if (otter < 0 ||
        (as_released && assignment->gradebook && read_gradebook(assignment, &list, err) < 0))
        return -1;
    bool stored = as_released && list.count > 0;
    if (!list.count && masters_read(assignment, &list, err) < 0)
        return -1;
    assignment->masters = TAKE(list.items);
    assignment->count = list.count;
    assignment->origin = list.origin;
    list.count = 0;
    for (size_t i = 0; as_released && i < assignment->count; i++)
        consult_release(assignment, assignment->masters[i]);
    if (stored)
        warn_if_edited(assignment);
    return 0;
}

static int no_such_assignment(const struct assignment *assignment, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    const char *source = course_stage(assignment->course, "source");
    if (file_list(assignment->course->dir, source, &names, err) < 0 || !names.count)
        return error_usage(err, "%s is not a course: it has no %s/%s folder",
                           assignment->course->path, source, assignment->name);
    AUTO_FREE char *known = strings_join(&names, ", ");
    return error_usage(err, "there is no assignment \"%s\"; %s/ has %s", assignment->name, source,
                       known);
}

static int open_folder(struct assignment *assignment, struct error *err)
{
    const char *name = assignment->name;
    if (!name[0] || name[0] == '.' || strchr(name, '/'))
        return no_such_assignment(assignment, err);
    assignment->folder = course_folder(assignment->course, "source", name);
    assignment->has_source = assignment->folder >= 0;
    if (!assignment->has_source && errno == ENOENT)
        assignment->folder = course_folder(assignment->course, "release", name);
    if (assignment->folder < 0 && errno == EACCES)
        return error_system(err, "cannot open the folder of %s", name);
    if (assignment->folder < 0)
        return no_such_assignment(assignment, err);
    assignment->lock = fcntl(assignment->folder, F_DUPFD_CLOEXEC, 0);
    if (flock(assignment->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, "another kernelhost is at work on %s; wait for it to finish", name);
    if (files_scan(assignment->folder, (struct file_limits){0}, &assignment->files, err) < 0)
        return -1;
    if (assignment->files.links)
        log_warning(NULL,
                    "the links in the folder of %s are not followed; copy the files there, or "
                    "share them with --dataset",
                    name);
    return 0;
}

static void find_answer_files(struct assignment *assignment)
{
    const struct strings *paths = &assignment->files.others;
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (assignment_read_text(assignment, paths->items[i], &text) &&
            bytes_contain(buffer_view(&text), stubs_solution(assignment->settings.stubs).begin))
            strings_add(&assignment->answer_files, paths->items[i]);
    }
}

static bool has_questions(const struct assignment *assignment)
{
    for (size_t i = 0; i < assignment->count; i++)
        for (size_t m = 0; m < assignment->masters[i]->count; m++)
            if (role_has_points(&assignment->masters[i]->cells[m].role))
                return true;
    return false;
}

struct assignment *assignment_open(const char *course, const char *name, const json_t *flags,
                                   enum assignment_use use, struct error *err)
{
    AUTO_ASSIGNMENT struct assignment *assignment = xcalloc(1, sizeof(*assignment));
    assignment->lock = assignment->folder = -1;
    assignment->name = xstrndup(name, strlen(name) - ends_with(name, "/"));
    name = assignment->name;
    if (!(assignment->course = course_open(course, err)) || open_folder(assignment, err) < 0 ||
        settings_load(assignment->course, name, flags, &assignment->settings, err) < 0)
        return NULL;

    int dir = assignment->course->dir;
    if (use == ASSIGNMENT_RELEASE && !assignment->has_source) {
        error_usage(err, "there is no source/%s to release", name);
        return NULL;
    }
    settings_drop_ignored(&assignment->settings, &assignment->files);
    assignment->due = assignment->settings.due;
    if (file_exists(dir, GRADEBOOK_FILE)) {
        if (!(assignment->gradebook = gradebook_open(assignment->course, err)))
            return NULL;
        if (isnan(assignment->due))
            assignment->due = gradebook_due(assignment->gradebook, name);
    }
    if (load_masters(assignment, use, err) < 0)
        return NULL;
    find_answer_files(assignment);
    if (use == ASSIGNMENT_GRADE && !has_questions(assignment)) {
        error_usage(err,
                    "%s has no tests and nothing to mark; give its cells their roles with "
                    "nbgrader's metadata or otter's blocks",
                    name);
        return NULL;
    }
    return TAKE(assignment);
}

void assignment_close(struct assignment **variable)
{
    struct assignment *assignment = TAKE(*variable);
    if (!assignment)
        return;
    masters_free(&(struct masters){assignment->masters, assignment->count});
    files_free(&assignment->files);
    strings_free(&assignment->answer_files);
    close_fd(&assignment->folder);
    close_fd(&assignment->lock);
    temporary_remove(&assignment->unpacked);
    database_close(&assignment->gradebook);
    settings_clear(&assignment->settings);
    course_close(&assignment->course);
    free(assignment->name);
    free(assignment);
}
