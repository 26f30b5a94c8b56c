#include "sandbox/file_index.h"

#include <search.h>
#include <sys/queue.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "sandbox/file_events.h"
#include "sandbox/walk.h"

#define ENTRIES_PER_SLICE 256
#define MAX_MEMORY (64 * MIB)
#define MAX_OPEN 1024

/* Rest for each second of work: a twentieth of a processor, and less to check on events. */
#define REST_PER_WORK 19
#define REST_PER_CHECK 99
#define LEAST_REST 0.005

/* An empty file takes an inode and a name, and must not be free. */
#define LEAST_ENTRY_SIZE (4 * KIB)

struct indexed {
    const char *path; /* first, as the key */
    TAILQ_ENTRY(indexed) by_change;
    LIST_ENTRY(indexed) while_open;
    uint64_t created, changed, replaced; /* on the index's clock; the last by what is no file */
    uint64_t room;
    off_t size;
    ino_t inode;
    struct timespec ctime; /* not mtime, which code can set */
    unsigned pass, opens;
    bool regular, deleted; /* a deleted one is kept while a mark may ask about it */
    char text[];
};

struct file_index {
    unsigned references, marks;
    int root;
    struct file_events *events; /* NULL while every look takes a pass */

    void *by_path;
    TAILQ_HEAD(changes, indexed) by_change; /* the latest last */
    LIST_HEAD(, indexed) open;              /* a write through mmap raises no event */
    size_t open_count, memory, deleted_count;
    uint64_t clock, latest_mark;

    struct tree_size size;   /* of the last pass, less `room` */
    uint64_t room;           /* of all entries */
    bool full;               /* some had to be left out */
    bool large;              /* the last pass took more than a slice */
    bool missed;             /* something that the events did not tell, since the last pass began */
    double began, ended;     /* the last whole pass */
    double looked, look_due; /* at the events */
    uint64_t filesystem_free, unseen;

    struct pass {
        struct walk walk;
        unsigned number, slices;
        bool needed, too_deep, full;
        uint64_t left_out;
        double began, cost;
    } pass;
};

/* Not the wall clock: being descheduled in some work should not put off the next. */
static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Entries */

static int by_path(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct indexed *find(const struct file_index *index, const char *path)
{
    struct indexed **found = tfind(&path, &index->by_path, by_path);
    return found ? *found : NULL;
}

static size_t memory_for(const char *path)
{
    return sizeof(struct indexed) + strlen(path) + 64; /* and the tree's node */
}

static void set_opens(struct file_index *index, struct indexed *entry, unsigned opens)
{
    if (opens && !entry->opens)
        LIST_INSERT_HEAD(&index->open, entry, while_open);
    if (!opens && entry->opens)
        LIST_REMOVE(entry, while_open);
    index->open_count = index->open_count + !!opens - !!entry->opens;
    entry->opens = opens;
}

static void note_change(struct file_index *index, struct indexed *entry)
{
    entry->changed = ++index->clock;
    TAILQ_REMOVE(&index->by_change, entry, by_change);
    TAILQ_INSERT_TAIL(&index->by_change, entry, by_change);
}

static void forget(struct file_index *index, struct indexed *entry)
{
    index->memory -= memory_for(entry->path);
    index->deleted_count--;
    TAILQ_REMOVE(&index->by_change, entry, by_change);
    tdelete(entry, &index->by_path, by_path);
    free(entry);
}

static void note_absent(struct file_index *index, struct indexed *entry)
{
    if (!entry || entry->deleted)
        return;
    set_opens(index, entry, 0);
    index->room -= entry->room;
    entry->room = 0;
    entry->deleted = true;
    index->deleted_count++;
    if (index->marks && entry->created <= index->latest_mark)
        note_change(index, entry);
    else
        forget(index, entry);
}

static uint64_t room_of(const struct stat *status)
{
    uint64_t names = S_ISDIR(status->st_mode) ? 1 : MAX(status->st_nlink, 1);
    return MAX((uint64_t)status->st_blocks * 512 / names, LEAST_ENTRY_SIZE);
}

static struct indexed *add(struct file_index *index, const char *path)
{
    if (index->memory > MAX_MEMORY)
        return NULL;
    struct indexed *entry = xcalloc(1, sizeof *entry + strlen(path) + 1);
    entry->path = memcpy(entry->text, path, strlen(path));
    if (!tsearch(entry, &index->by_path, by_path)) {
        free(entry);
        return NULL;
    }
    index->memory += memory_for(path);
    TAILQ_INSERT_TAIL(&index->by_change, entry, by_change);
    return entry;
}

/* NULL if there is no memory left for it. */
static struct indexed *note_present(struct file_index *index, const char *path,
                                    const struct stat *status)
{
    struct indexed *entry = find(index, path);
    if (!entry && !(entry = add(index, path)))
        return NULL;
    if (entry->deleted || entry->regular != S_ISREG(status->st_mode) ||
        entry->size != status->st_size || entry->inode != status->st_ino ||
        memcmp(&entry->ctime, &status->st_ctim, sizeof entry->ctime) != 0)
        note_change(index, entry);
    if (!entry->created || (!entry->regular && S_ISREG(status->st_mode)))
        entry->created = entry->changed;
    if (entry->regular && !S_ISREG(status->st_mode))
        entry->replaced = entry->changed;
    index->deleted_count -= entry->deleted;
    index->room += room_of(status) - entry->room;
    entry->room = room_of(status);
    entry->size = status->st_size;
    entry->inode = status->st_ino;
    entry->ctime = status->st_ctim;
    entry->regular = S_ISREG(status->st_mode);
    entry->deleted = false;
    entry->pass = index->pass.number;
    return entry;
}

/* Events */

static struct indexed *look_at(struct file_index *index, const char *path)
{
    struct stat status;
    AUTO_FREE char *folder = path_parent(path); /* to open the file itself would raise events */
    AUTO_CLOSE int parent = open_beneath(index->root, folder, O_PATH | O_DIRECTORY, 0);
    if (parent < 0 || fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EXDEV)
            note_absent(index, find(index, path));
        else
            index->missed = true;
        return NULL;
    }
    uint64_t before = index->clock;
    struct indexed *entry = note_present(index, path, &status);
    /* The file's other names have changed with it. */
    index->missed |= !entry || (entry->regular && status.st_nlink > 1 && index->clock != before);
    return entry;
}

/* Returns whether it is indexed. */
static bool note_step(struct file_index *index, const struct walk *walk, const char *path)
{
    if (index->events && S_ISDIR(walk->status.st_mode) &&
        file_events_watch(index->events, walk->folder, walk->name, path) < 0)
        index->missed = true;
    return note_present(index, path, &walk->status);
}

/* Files may have been put in it before it could be watched. Many are left to a pass. */
static void look_in_new_folder(struct file_index *index, const char *folder)
{
    AUTO(walk_end) struct walk walk = {0};
    if (!look_at(index, folder))
        return;
    AUTO_CLOSE int fd = open_beneath(index->root, folder, O_PATH | O_DIRECTORY, 0);
    index->missed |= fd < 0 || file_events_watch(index->events, fd, ".", folder) < 0 ||
                     walk_start(&walk, fd, ".", 0) < 0;
    size_t count = 0;
    for (enum walk_step step; !index->missed && (step = walk_next(&walk));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, walk.path.data);
        if (step == WALK_TOO_DEEP || ++count > ENTRIES_PER_SLICE ||
            (step == WALK_ENTRY && !note_step(index, &walk, path)))
            index->missed = true;
    }
}

static void on_event(void *context, enum file_event event, const char *path)
{
    struct file_index *index = context;
    if (event == FILE_EVENT_UNKNOWN) {
        index->missed = true;
    } else if (event == FILE_EVENT_NEW_FOLDER) {
        look_in_new_folder(index, path);
    } else {
        struct indexed *entry =
            event == FILE_EVENT_OPENED ? find(index, path) : look_at(index, path);
        if (entry && !entry->deleted && event == FILE_EVENT_OPENED)
            set_opens(index, entry, entry->opens + 1);
        if (entry && entry->opens && event == FILE_EVENT_CLOSED)
            set_opens(index, entry, entry->opens - 1);
    }
}

static void read_events(struct file_index *index)
{
    if (!index->events)
        return;
    double start = cpu_time();
    index->looked = clock_now();
    file_events_read(index->events, on_event, index);
    bool too_many = index->open_count > MAX_OPEN;
    index->missed |= too_many;
    for (struct indexed *entry = LIST_FIRST(&index->open), *next; entry; entry = next) {
        next = LIST_NEXT(entry, while_open);
        if (too_many)
            set_opens(index, entry, 0);
        else
            look_at(index, entry->path);
    }
    index->look_due = index->looked + (cpu_time() - start) * REST_PER_WORK;
}

/* Passes */

static bool needs_pass(const struct file_index *index)
{
    return !index->events || index->missed;
}

/* A user has few inotify instances, so a small tree does without. */
static void begin_pass(struct file_index *index)
{
    struct pass *pass = &index->pass;
    bool needed = needs_pass(index);
    walk_end(&pass->walk);
    *pass = (struct pass){.number = pass->number + 1, .needed = needed, .began = clock_now()};
    if (index->large && !index->events)
        index->events = file_events_new();
    index->missed = index->events && file_events_watch(index->events, index->root, ".", "") < 0;
    walk_start(&pass->walk, index->root, ".", WALK_UNLOCK);
}

/* Others write to the same filesystem, so this errs against the owner of the deep tree. */
static uint64_t allow_for_unseen(struct file_index *index)
{
    struct statvfs filesystem;
    if (!index->pass.too_deep || fstatvfs(index->root, &filesystem) < 0)
        return index->unseen = index->filesystem_free = 0;
    uint64_t free_now = filesystem.f_bfree * filesystem.f_frsize;
    index->unseen += index->filesystem_free - MIN(free_now, index->filesystem_free);
    index->filesystem_free = free_now;
    return index->unseen;
}

static void end_pass(struct file_index *index)
{
    struct pass *pass = &index->pass;
    walk_end(&pass->walk);
    for (struct indexed *entry = TAILQ_LAST(&index->by_change, changes), *next; entry;
         entry = next) {
        next = TAILQ_PREV(entry, changes, by_change);
        if (entry->pass != pass->number)
            note_absent(index, entry);
    }
    index->size =
        (struct tree_size){true, pass->left_out + allow_for_unseen(index), pass->too_deep};
    index->full = pass->full;
    index->missed |= pass->full || pass->too_deep;
    index->began = pass->began;
    index->ended = clock_now();
}

static void do_slice(struct file_index *index)
{
    struct pass *pass = &index->pass;
    double start = cpu_time();
    enum walk_step step = WALK_ENTRY;
    for (int i = 0; i < ENTRIES_PER_SLICE && (step = walk_next(&pass->walk)); i++) {
        pass->too_deep |= step == WALK_TOO_DEEP;
        if (step == WALK_ENTRY && !note_step(index, &pass->walk, pass->walk.path.data)) {
            pass->full = true;
            pass->left_out += room_of(&pass->walk.status);
        }
    }
    pass->cost += cpu_time() - start;
    if (step == WALK_DONE) {
        end_pass(index);
    } else if (!index->large) {
        index->large = true;
        begin_pass(index); /* again, with events */
    }
}

static double pass_due(const struct file_index *index)
{
    double rest = index->pass.cost * (needs_pass(index) ? REST_PER_WORK : REST_PER_CHECK);
    return index->ended + MAX(rest, LEAST_REST);
}

double file_index_due(const struct file_index *index, double moment)
{
    if (index->pass.walk.depth)
        return clock_now();
    if (!needs_pass(index) && index->looked < moment)
        return index->look_due;
    return index->began < moment ? pass_due(index) : 0;
}

bool file_index_is_walking(const struct file_index *index)
{
    return index->pass.walk.depth;
}

void file_index_advance(struct file_index *index, bool in_a_hurry)
{
    double now = clock_now();
    if (now >= index->look_due)
        read_events(index);
    bool walking = index->pass.walk.depth;
    if (in_a_hurry && !needs_pass(index) && !(walking && index->pass.needed))
        return;
    if (!walking && now < pass_due(index))
        return;
    if (!walking)
        begin_pass(index);
    do_slice(index);
}

void file_index_catch_up(struct file_index *index)
{
    read_events(index);
    if (needs_pass(index))
        begin_pass(index);
    else if (!index->pass.needed || !index->pass.walk.depth)
        return;
    do {
        do_slice(index);
        read_events(index); /* the pass raises some itself, which must not fill the queue */
    } while (index->pass.walk.depth);
}

struct tree_size file_index_size(const struct file_index *index)
{
    struct tree_size size = index->size;
    size.bytes += size.known ? index->room : 0;
    return size;
}

/* Marks */

uint64_t file_index_mark(struct file_index *index)
{
    file_index_catch_up(index);
    index->marks++;
    return index->latest_mark = index->clock;
}

void file_index_unmark(struct file_index *index)
{
    if (--index->marks)
        return;
    for (struct indexed *entry = TAILQ_LAST(&index->by_change, changes), *next;
         index->deleted_count; entry = next) {
        next = TAILQ_PREV(entry, changes, by_change);
        if (entry->deleted)
            forget(index, entry);
    }
}

bool file_index_changes(struct file_index *index, uint64_t mark, file_change_visitor *visit,
                        void *context)
{
    file_index_catch_up(index);
    for (const struct indexed *entry = TAILQ_LAST(&index->by_change, changes);
         entry && entry->changed > mark; entry = TAILQ_PREV(entry, changes, by_change)) {
        bool created = entry->created > mark;
        if (entry->regular && !entry->deleted)
            visit(context, entry->path, entry->size, created ? FILE_CREATED : FILE_MODIFIED);
        else if ((entry->regular || entry->replaced > mark) && !created)
            visit(context, entry->path, 0, FILE_DELETED);
    }
    return !index->full;
}

struct file_index *file_index_new(int root)
{
    struct file_index *index = xcalloc(1, sizeof *index);
    index->references = 1;
    index->root = root;
    TAILQ_INIT(&index->by_change);
    return index;
}

struct file_index *file_index_retain(struct file_index *index)
{
    index->references++;
    return index;
}

void file_index_release(struct file_index **variable)
{
    struct file_index *index = TAKE(*variable);
    if (!index || --index->references)
        return;
    walk_end(&index->pass.walk);
    file_events_free(&index->events);
    tdestroy(index->by_path, free);
    close_fd(&index->root);
    free(index);
}
