#include "kernelhost/grading/rehearsal.h"

#include <math.h>

#include "base/file.h"
#include "base/json_view.h"
#include "base/units.h"
#include "kernelhost/grading/course/hand_in.h"
#include "kernelhost/grading/course/otter_source.h"
#include "kernelhost/grading/open_assignment.h"

/* The grader goes by the instructor's copy. The nearest thing here is each cell's own metadata. */
static void undo_damage(struct notebook *notebook)
{
    for (size_t i = 0; i < notebook->count; i++) {
        struct cell *cell = notebook->cells[i];
        for (size_t earlier = 0; earlier < i && role_claimed_id(cell).data; earlier++)
            if (bytes_equal(role_claimed_id(cell), role_claimed_id(notebook->cells[earlier])))
                cell_set(cell, "nbgrader", NO_BYTES);
        struct bytes type = scan_get(cell_get(cell, "nbgrader"), "cell_type");
        if (type.data)
            cell->type = scan_equals(type, "code") ? CELL_CODE : CELL_MARKDOWN;
    }
}

static void warn_of_cells(const struct notebook *notebook, struct strings *warnings)
{
    for (size_t i = 0; i < notebook->count; i++) {
        const struct cell *cell = notebook->cells[i];
        struct role role;
        struct error refused_later;
        if (role_read(cell, &role, &refused_later) < 0 ||
            !scan_get(cell_get(cell, "nbgrader"), "checksum").data)
            continue;
        if (role.locked && !role_is_as_released(cell))
            strings_addf(warnings,
                         "%s (cell %zu) has been edited. The grader will put the original back, so "
                         "move your own lines to another cell.",
                         role.id, i + 1);
        else if (role.solution && role_is_as_released(cell))
            strings_addf(warnings, "%s (cell %zu) has not been answered.", role.id, i + 1);
    }
}

static int read_master(struct assignment *assignment, const char *file, struct masters *list,
                       struct strings *warnings, struct error *err)
{
    int otter = otter_source_read(assignment, ASSIGNMENT_GRADE, list, err);
    if (otter)
        return otter;
    struct notebook *notebook = notebook_load(assignment->folder, file, NOTEBOOK_MAX_SIZE, err);
    if (!notebook)
        return -1;
    undo_damage(notebook);
    warn_of_cells(notebook, warnings);
    AUTO_FREE char *name = xstrndup(file, strlen(file) - strlen(IPYNB));
    struct master *master = master_new(name, notebook, err);
    if (!master)
        return error_wrap(err, "%s", file);
    *APPEND(list->items, list->count) = master;
    return 0;
}

static int find_files(struct assignment *assignment, const char *file, struct strings *warnings,
                      struct error *err)
{
    struct files *files = &assignment->files;
    assignment->folder = openat(assignment->course->dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (files_scan(assignment->folder, HAND_IN_LIMITS, files, err) < 0)
        return -1;
    if (files->links)
        strings_addf(warnings, "The grader follows no links, and the notebook's folder has %zu.",
                     files->links);
    if (files->left_out)
        strings_addf(warnings,
                     "The notebook's folder has more than the %zu files or %s that are taken.",
                     HAND_IN_LIMITS.count, size_text(HAND_IN_LIMITS.size).text);
    strings_free(&files->notebooks);
    strings_add(&files->notebooks, file);
    return 0;
}

struct assignment *rehearsal_open(const char *path, struct strings *warnings, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || !ends_with(real, IPYNB)) {
        error_record(err, ERROR_USAGE, real ? 0 : errno, "cannot take %s as a notebook (" IPYNB ")",
                     path);
        return NULL;
    }
    AUTO_ASSIGNMENT struct assignment *assignment = xcalloc(1, sizeof(*assignment));
    *assignment = (struct assignment){xcalloc(1, sizeof(struct course)), xstrdup(path_name(real)),
                                      .due = NAN, .lock = -1, .folder = -1};
    struct course *course = assignment->course;
    course->path = path_parent(real);
    course->dir = open(course->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    struct masters list = {0};
    if (find_files(assignment, path_name(real), warnings, err) < 0 ||
        read_master(assignment, path_name(real), &list, warnings, err) < 0)
        return NULL;
    assignment->masters = list.items;
    assignment->count = list.count;
    assignment->has_source = true;
    if (list.items[0]->otter) /* what runs is the notebook as it is */
        notebook_free(&list.items[0]->otter->solution);
    return TAKE(assignment);
}
