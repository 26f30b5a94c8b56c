#include "kernelhost/grading/course/assignment.h"

#include <math.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/json_view.h"
#include "base/log.h"
#include "kernelhost/grading/gradebook/gradebook.h"

#define EXTENSION ".ipynb"

/* Owns its masters. */
struct profile_pool {
    struct master **masters;
    size_t count;
    const char *origin;
};

static void profile_pool_free(struct profile_pool *entry)
{
    for (size_t i = 0; i < entry->count; i++)
        master_free(&entry->masters[i]);
    free_pointer(&entry->masters);
    entry->count = 0;
}

struct digest masters_digest(struct master *const *masters, size_t count)
{
    AUTO_HASHER struct hasher hash = {0};
    for (size_t i = 0; i < count; i++) {
        /* The gradebook does not keep the cells' order. */
        AUTO_STRINGS struct strings cells = {0};
        for (size_t m = 0; m < masters[i]->count; m++) {
            const struct master_cell *entry = &masters[i]->cells[m];
            if (!role_is_plain(&entry->role))
                strings_addf(&cells, "%s %a", role_checksum(entry->cell, &entry->role).text,
                             entry->role.points);
        }
        strings_sort(&cells);
        AUTO_FREE char *all = strings_join(&cells, " ");
        struct bytes kernelspec = notebook_get(masters[i]->notebook, "kernelspec");
        hasher_addf(&hash, "%s %s %.*s", masters[i]->name, all,
                    BYTES_ARG(scan_get(kernelspec, "name")));
    }
    return hasher_finish(&hash);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct master *const *)a)->name, (*(struct master *const *)b)->name);
}

static int read_folder(const struct assignment *assignment, struct profile_pool *entry,
                       struct error *err)
{
    AUTO_FREE char *expanded = xasprintf("source_with_tests/%s", assignment->name);
    entry->origin =
        file_exists(assignment->course->dir, expanded) ? "source_with_tests/" : "source/";
    AUTO_FREE char *folder = xasprintf("%s%s", entry->origin, assignment->name);
    AUTO_STRINGS struct strings names = {0};
    if (file_list(assignment->course->dir, folder, &names, err) < 0)
        return error_as(err, ERROR_USAGE);

    for (size_t i = 0; i < names.count; i++) {
        if (names.items[i][0] == '.' || !ends_with(names.items[i], EXTENSION))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", folder, names.items[i]);
        AUTO_FREE char *name = xstrndup(names.items[i], strlen(names.items[i]) - strlen(EXTENSION));
        struct notebook *source =
            notebook_load(assignment->course->dir, path, NOTEBOOK_MAX_SIZE, err);
        if (!source)
            return -1;
        struct master *master = master_from_source(name, source, assignment->settings.stubs, err);
        if (master)
            *APPEND(entry->masters, entry->count) = master;
        if (!master || master_check_expanded(master, err) < 0)
            return error_wrap(err, "%s", path);
    }
    if (!entry->count)
        return error_usage(err, "%s has no notebooks", folder);
    qsort(entry->masters, entry->count, sizeof(*entry->masters), by_name);
    return 0;
}

static struct notebook *load_if_readable(const struct assignment *assignment, const char *stage,
                                         const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s" EXTENSION, stage, assignment->name, name);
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

static int read_gradebook(const struct assignment *assignment, struct profile_pool *entry,
                          struct error *err)
{
    if (gradebook_load_masters(assignment->gradebook, assignment->name, load_layout, assignment,
                               &entry->masters, &entry->count, err) < 0)
        return -1;
    for (size_t i = 0; i < entry->count; i++)
        if (master_check_expanded(entry->masters[i], err) < 0)
            return error_wrap(err, GRADEBOOK_FILE);
    struct digest digest = masters_digest(entry->masters, entry->count);
    if (assignment->has_source &&
        gradebook_only_copied(assignment->gradebook, assignment->name, digest))
        profile_pool_free(entry);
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
    AUTO(profile_pool_free) struct profile_pool source = {0};
    struct error ignored;
    if (read_folder(assignment, &source, &ignored) < 0)
        return;
    bool alike = source.count == assignment->count;
    for (size_t i = 0; alike && i < source.count; i++)
        alike = same_tests(source.masters[i], assignment->masters[i]) &&
                same_tests(assignment->masters[i], source.masters[i]);
    if (!alike)
        log_warning(NULL,
                    "%s%s has changed since its release. The tests in " GRADEBOOK_FILE
                    " are used; to use the new ones, run `kernelhost release` first",
                    source.origin, assignment->name);
}

static int load_masters(struct assignment *assignment, enum assignment_use use, struct error *err)
{
    AUTO(profile_pool_free) struct profile_pool entry = {.origin = GRADEBOOK_FILE};
    if (use == ASSIGNMENT_GRADE && assignment->gradebook &&
        read_gradebook(assignment, &entry, err) < 0)
        return -1;
    bool stored = entry.count > 0;
    if (!stored && read_folder(assignment, &entry, err) < 0)
        return -1;
    assignment->masters = TAKE(entry.masters);
    assignment->count = entry.count;
    assignment->origin = entry.origin;
    entry.count = 0;
    for (size_t i = 0; use == ASSIGNMENT_GRADE && i < assignment->count; i++)
        consult_release(assignment, assignment->masters[i]);
    if (stored)
        warn_if_edited(assignment);
    return 0;
}

static int no_such_assignment(const struct assignment *assignment, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (file_list(assignment->course->dir, "source", &names, err) < 0 || !names.count)
        return error_usage(err, "%s is not a course: it has no source/%s folder",
                           assignment->course->path, assignment->name);
    AUTO_FREE char *known = strings_join(&names, ", ");
    return error_usage(err, "there is no assignment \"%s\"; source/ has %s", assignment->name,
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
    if (flock(assignment->folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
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

struct assignment *assignment_open(const char *course, const char *name, const json_t *flags,
                                   enum assignment_use use, struct error *err)
{
    AUTO_ASSIGNMENT struct assignment *assignment = xcalloc(1, sizeof(*assignment));
    assignment->folder = -1;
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
    if (file_exists(dir, "nbgrader_config.py") && !file_exists(dir, SETTINGS_FILE))
        log_info(NULL, "nbgrader_config.py is not read; settings go in " SETTINGS_FILE);
    assignment->due = assignment->settings.due;
    if (file_exists(dir, GRADEBOOK_FILE)) {
        if (!(assignment->gradebook = gradebook_open(assignment->course, err)))
            return NULL;
        if (isnan(assignment->due))
            assignment->due = gradebook_due(assignment->gradebook, name);
    }
    return load_masters(assignment, use, err) < 0 ? NULL : TAKE(assignment);
}

void assignment_close(struct assignment **variable)
{
    struct assignment *assignment = TAKE(*variable);
    if (!assignment)
        return;
    profile_pool_free(&(struct profile_pool){assignment->masters, assignment->count});
    files_free(&assignment->files);
    close_fd(&assignment->folder);
    database_close(&assignment->gradebook);
    settings_clear(&assignment->settings);
    course_close(&assignment->course);
    free(assignment->name);
    free(assignment);
}

double assignment_points(const struct assignment *assignment, bool tests_only)
{
    double points = 0;
    for (size_t i = 0; i < assignment->count; i++) {
        for (size_t m = 0; m < assignment->masters[i]->count; m++) {
            const struct role *role = &assignment->masters[i]->cells[m].role;
            points += !tests_only || role_is_test(role) ? role->points : 0;
        }
    }
    return points;
}
