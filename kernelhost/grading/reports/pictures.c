#include "kernelhost/grading/reports/pictures.h"

#include <fnmatch.h>

#include "base/file.h"
#include "sandbox/workspace.h"

#define MAX_SIZE (16 * MIB) /* of the instructor's, and again of a student's */
#define MAX_PICTURES 100

static bool is_picture(const char *path)
{
    return fnmatch("*.@(png|jpg|jpeg|gif|webp|svg)", path, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

static void add(json_t *pictures, int folder, const char *path, size_t *room)
{
    struct error stays_broken;
    AUTO_BUFFER struct buffer raw = {0};
    if (json_object_size(pictures) >= MAX_PICTURES)
        return;
    AUTO_CLOSE int fd = workspace_open(folder, path, O_RDONLY, &stays_broken);
    if (fd < 0 || file_read_fd(fd, *room, &raw) < 0)
        return;
    *room -= raw.size;
    json_object_set_new(pictures, path, json_stringn_nocheck(buffer_view(&raw).data, raw.size));
}

static bool is_shown(const struct assignment *assignment, const char *path)
{
    const char *space = strrchr(path, ' '); /* which a link spells %20 */
    for (size_t i = 0; i < assignment->count; i++) {
        const struct notebook *notebook = assignment->masters[i]->notebook;
        for (size_t c = 0; c < notebook->count; c++)
            if (notebook->cells[c]->type == CELL_MARKDOWN &&
                bytes_contain(buffer_view(&notebook->cells[c]->source), space ? space + 1 : path))
                return true;
    }
    return false;
}

json_t *pictures_read(const struct assignment *assignment, int folder, const struct files *files)
{
    json_t *pictures = json_object();
    const struct strings *given = &assignment->files.others;
    size_t room = MAX_SIZE;
    for (size_t i = 0; i < given->count; i++)
        if (is_picture(given->items[i]) && is_shown(assignment, given->items[i]))
            add(pictures, assignment->folder, given->items[i], &room);

    room = MAX_SIZE;
    for (size_t i = 0; i < files->others.count; i++) {
        const char *path = files->others.items[i];
        if (is_picture(path) && !file_exists(assignment->folder, path))
            add(pictures, folder, path, &room);
    }
    return pictures;
}

bool pictures_get(void *pictures, const char *path, struct buffer *content)
{
    const json_t *picture = json_object_get(pictures, path + (starts_with(path, "./") ? 2 : 0));
    if (picture)
        buffer_add(content, json_string_value(picture), json_string_length(picture));
    return picture != NULL;
}
