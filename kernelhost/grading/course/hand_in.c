#include "kernelhost/grading/course/hand_in.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "kernelhost/grading/course/archive.h"
#include "kernelhost/grading/course/words.h"

/* What a student's folder has for one assignment. */
struct place {
    int dir;               /* submitted/STUDENT, or -1 */
    char *folder;          /* the assignment's, as it is spelled there; NULL for none */
    struct strings loose;  /* files that are no other assignment's */
    bool loose_work;       /* a notebook or a zip is among them */
    struct strings strays; /* folders that are no assignment's */
};

static void place_free(struct place *place)
{
    close_fd(&place->dir);
    free(place->folder);
    strings_free(&place->loose);
    strings_free(&place->strays);
}

/* How well a file's name fits an assignment: by one of its files, or the letters of its name. */
static size_t fit(const struct course *course, const char *assignment, const char *file)
{
    AUTO_CLOSE int released = course_folder(course, "release", assignment);
    AUTO_CLOSE int source = course_folder(course, "source", assignment);
    if (file_exists(released, file) || file_exists(source, file))
        return SIZE_MAX;
    AUTO_FREE char *whole = words_letters(file);
    AUTO_FREE char *part = words_letters(assignment);
    return strstr(whole, part) ? strlen(part) : 0;
}

static bool is_for_another(const struct assignment *assignment, const struct strings *assignments,
                           const char *file)
{
    size_t ours = fit(assignment->course, assignment->name, file);
    for (size_t i = 0; i < assignments->count; i++)
        if (fit(assignment->course, assignments->items[i], file) > ours)
            return true;
    return false;
}

static void place_folder(struct place *place, const char *ours, const struct strings *assignments,
                         const char *name)
{
    if (strings_contain(assignments, name))
        return;
    if (!place->folder && same_words(name, ours)) {
        place->folder = xstrdup(name);
        return;
    }
    for (size_t i = 0; i < assignments->count; i++)
        if (!same(assignments->items[i], ours) && same_words(name, assignments->items[i]))
            return;
    strings_add(&place->strays, name);
}

static struct place locate(const struct assignment *assignment, const char *student)
{
    struct place place = {course_folder(assignment->course, "submitted", student)};
    struct stat status;

    /* A folder that cannot be entered counts, so that it is reported and not forgotten. */
    if ((place.dir >= 0 &&
         fstatat(place.dir, assignment->name, &status, AT_SYMLINK_NOFOLLOW) == 0) ||
        errno == EACCES)
        place.folder = xstrdup(assignment->name);

    AUTO_STRINGS struct strings assignments = {0};
    AUTO_STRINGS struct strings names = {0};
    struct error holds_nothing;
    course_list_assignments(assignment->course, &assignments);
    file_list(place.dir, ".", &names, &holds_nothing);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (name[0] == '.' || files_is_litter(name) ||
            fstatat(place.dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(status.st_mode)) {
            place_folder(&place, assignment->name, &assignments, name);
        } else if (S_ISREG(status.st_mode) && !is_for_another(assignment, &assignments, name)) {
            strings_add(&place.loose, name);
            place.loose_work |= files_is_notebook(name) || archive_is_zip(name);
        }
    }
    return place;
}

bool hand_in_exists(const struct assignment *assignment, const char *student)
{
    AUTO_FREE char *usual = xasprintf("%s/%s/%s", course_stage(assignment->course, "submitted"),
                                      student, assignment->name);
    if (file_exists(assignment->course->dir, usual))
        return true;
    AUTO(place_free) struct place place = locate(assignment, student);
    return place.folder || place.loose_work;
}

int hand_in_list(const struct assignment *assignment, struct strings *submitters,
                 struct strings *others, struct error *err)
{
    const char *stage = course_stage(assignment->course, "submitted");
    AUTO_STRINGS struct strings names = {0};
    if (file_list(assignment->course->dir, stage, &names, err) < 0)
        return err->number == ENOENT ? 0 : -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *student = names.items[i];
        if (student[0] == '.' || files_is_litter(student))
            continue;
        AUTO(place_free) struct place place = locate(assignment, student);
        if (place.folder || place.loose_work)
            strings_add(submitters, student);
        else if (place.dir >= 0)
            strings_add(others, student);
        else if (files_is_notebook(student) || archive_is_zip(student))
            log_warning(NULL,
                        "%s/%s is in no student's folder, and is not graded; move it to "
                        "%s/STUDENT/%s/, or use `kernelhost collect`",
                        stage, student, stage, assignment->name);
        if (place.strays.count && !place.folder && !place.loose_work)
            log_warning(NULL, "%s/%s/%s is named for no assignment; rename it if it holds %s",
                        stage, student, place.strays.items[0], assignment->name);
    }
    return 0;
}

static int copy_all(int from, const struct strings *paths, int to, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        if (files_copy(from, to, paths->items[i], false, privilege_account(), err) < 0)
            return -1;
    return 0;
}

/* Puts the folder's files and any loose work together, and unpacks them. Returns where. */
static int gather(const struct place *place, int folder, const struct files *files,
                  struct temporary *unpacked, struct notes *notes, struct error *err)
{
    AUTO_STRINGS struct strings remarks = {0};
    AUTO_CLOSE int scratch = archive_make_scratch(unpacked, err);
    if (scratch < 0 || copy_all(folder, &files->others, scratch, err) < 0 ||
        (place->loose_work && copy_all(place->dir, &place->loose, scratch, err) < 0) ||
        archive_unpack_notebooks(scratch, HAND_IN_LIMITS, &remarks, err) < 0)
        return -1;
    for (size_t i = 0; i < remarks.count; i++)
        notes_add(notes, SEVERITY_NONE, "%s", remarks.items[i]);
    return take_fd(&scratch);
}

static bool has_zip(const struct files *files)
{
    for (size_t i = 0; i < files->others.count; i++)
        if (archive_is_zip(files->others.items[i]))
            return true;
    return false;
}

static void note_omissions(const struct files *files, struct notes *notes)
{
    if (files->links)
        notes_add(notes, SEVERITY_IF_POINTS_LOST, "Links and special files were left out: %zu.",
                  files->links);
    if (files->left_out)
        notes_add(notes, SEVERITY_IF_POINTS_LOST,
                  "Files past the limit of %zu, or of %s in all, were left out: %zu.",
                  HAND_IN_LIMITS.count, size_text(HAND_IN_LIMITS.size).text, files->left_out);
}

int hand_in_open(const struct assignment *assignment, const char *student,
                 struct temporary *unpacked, struct files *files, struct notes *notes)
{
    struct error err;
    AUTO(place_free) struct place place = locate(assignment, student);
    AUTO_CLOSE int folder = place.folder ? openat(place.dir, place.folder,
                                                  O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                                         : -1;
    if (place.folder && (folder < 0 || files_scan(folder, HAND_IN_LIMITS, files, &err) < 0))
        return -1;
    if (place.folder && !same(place.folder, assignment->name))
        notes_add(notes, SEVERITY_NONE, "The folder %s was taken as %s.", place.folder,
                  assignment->name);
    note_omissions(files, notes);

    if (!files->notebooks.count && (place.loose_work || has_zip(files))) {
        if (place.loose_work)
            notes_add(notes, SEVERITY_NONE, "It was handed in outside a folder named %s.",
                      assignment->name);
        int gathered = gather(&place, folder, files, unpacked, notes, &err);
        files_free(files);
        *files = (struct files){0};
        close_fd(&folder);
        folder = gathered;
        if (folder < 0 || files_scan(folder, HAND_IN_LIMITS, files, &err) < 0) {
            log_warning(student, "%s", err.text);
            return -1;
        }
        note_omissions(files, notes);
    }
    settings_drop_ignored(&assignment->settings, files);
    return take_fd(&folder);
}
