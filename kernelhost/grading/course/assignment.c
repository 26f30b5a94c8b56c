#include "kernelhost/grading/course/assignment.h"

#include "base/file.h"
#include "base/json_view.h"
#include "sandbox/workspace.h"

#define MAX_MARKED_FILE (16 * MIB)

void masters_free(struct masters *list)
{
    for (size_t i = 0; i < list->count; i++)
        master_free(&list->items[i]);
    free_pointer(&list->items);
    list->count = 0;
}

struct digest masters_digest(struct master *const *masters, size_t count)
{
    struct hasher hash = {0};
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

/* Moves the cells of the course's header or footer, if it has one, to that index. */
static int include(const struct course *course, const char *path, struct notebook *notebook,
                   size_t index, struct error *err)
{
    if (!path)
        return 0;
    AUTO_NOTEBOOK struct notebook *included =
        notebook_load(course->dir, path, NOTEBOOK_MAX_SIZE, err);
    while (included && included->count)
        notebook_insert(notebook, index++, notebook_remove(included, 0));
    return included ? 0 : -1;
}

static int read_master(const struct assignment *assignment, const char *path, struct masters *list,
                       struct error *err)
{
    const struct course *course = assignment->course;
    const struct settings *settings = &assignment->settings;
    AUTO_NOTEBOOK struct notebook *source =
        notebook_load(course->dir, path, NOTEBOOK_MAX_SIZE, err);

    /* nbgrader has already put them around what it expanded. */
    bool bare = same(list->origin, ORIGIN_SOURCE);
    if (!source || (bare && (include(course, settings->header, source, 0, err) < 0 ||
                             include(course, settings->footer, source, source->count, err) < 0)))
        return -1;

    AUTO_FREE char *name = xstrndup(path_name(path), strlen(path_name(path)) - strlen(IPYNB));
    struct stubs stubs = settings_stubs(settings, source);
    struct master *master = master_from_source(name, TAKE(source), stubs, err);
    if (master)
        *APPEND(list->items, list->count) = master;
    return !master || master_check_expanded(master, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int masters_read(const struct assignment *assignment, struct masters *list, struct error *err)
{
    const struct course *course = assignment->course;
    AUTO_CLOSE int expanded = course_folder(course, "source_with_tests", assignment->name);
    list->origin = expanded >= 0 ? "source_with_tests/" : ORIGIN_SOURCE;
    AUTO_FREE char *folder =
        xasprintf("%s/%s", course_stage(course, expanded >= 0 ? "source_with_tests" : "source"),
                  assignment->name);
    AUTO_STRINGS struct strings names = {0};
    if (file_list(course->dir, folder, &names, err) < 0)
        return error_as(err, ERROR_USAGE);

    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (name[0] != '.' && ends_with(name, IPYNB) &&
            !settings_ignore_file(&assignment->settings, name) &&
            read_master(assignment, path, list, err) < 0)
            return -1;
    }
    if (!list->count)
        return error_usage(err, "%s has no notebooks", folder);
    qsort(list->items, list->count, sizeof(*list->items), by_name);
    return 0;
}

bool assignment_read_text(const struct assignment *assignment, const char *path,
                          struct buffer *text)
{
    struct error not_a_file;
    AUTO_CLOSE int fd = workspace_open(assignment->folder, path, O_RDONLY, &not_a_file);
    return fd >= 0 && file_read_fd(fd, MAX_MARKED_FILE, text) == 0 &&
           !memchr(buffer_view(text).data, '\0', text->size);
}

bool assignment_students_write(const struct assignment *assignment, const char *path)
{
    return settings_keep_file(&assignment->settings, path) ||
           strings_contain(&assignment->answer_files, path);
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
