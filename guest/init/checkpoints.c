#include "guest/init/checkpoints.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/json_view.h"
#include "sandbox/proc_files.h"

/* Less than the first cannot save a cell. Less than the second can if it is most of its growth. */
#define LEAST_WORTH_FREEING (8 * MIB)
#define ALWAYS_WORTH_FREEING (32 * MIB)

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"

enum gauge {
    GAUGE_RESCUE,
    GAUGE_ENGINE,
};

static struct checkpoint *named(struct checkpoints *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++)
        if (same(all->saved[i].name, name))
            return &all->saved[i];
    return NULL;
}

static int make_room(struct checkpoints *all, const char *name, struct error *err)
{
    struct checkpoint *spare = name ? named(all, name) : NULL;
    for (size_t i = 0; !spare && all->count == CHECKPOINTS_MAX && i < all->count; i++)
        if (all->saved[i].numbered)
            spare = &all->saved[i];
    if (spare)
        checkpoints_remove(all, spare);
    if (all->count == CHECKPOINTS_MAX)
        return error_set(err,
                         "A session keeps at most %d checkpoints. Use one of their names again, or "
                         "delete one with %%checkpoint -d NAME.",
                         CHECKPOINTS_MAX);
    return 0;
}

struct checkpoint *checkpoints_add(struct checkpoints *all, const char *name, pid_t pid,
                                   struct error *err)
{
    if (name && (strlen(name) > CHECKPOINT_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])) {
        error_set(err, "A checkpoint's name is up to %d letters, digits and any of . _ : -",
                  CHECKPOINT_NAME_MAX);
        return NULL;
    }
    if (make_room(all, name, err) < 0)
        return NULL;
    struct checkpoint made = {.numbered = !name, .pid = pid, .gauge = -1};
    if (name)
        snprintf(made.name, sizeof made.name, "%s", name);
    while (!made.name[0] || named(all, made.name))
        snprintf(made.name, sizeof made.name, "%u", ++all->last_number);
    all->saved[all->count] = made;
    return &all->saved[all->count++];
}

struct checkpoint *checkpoints_find(struct checkpoints *all, const char *name, struct error *err)
{
    if (all->count == 0) {
        error_set(err, "This session has no checkpoint. Make one with %%checkpoint.");
        return NULL;
    }
    struct checkpoint *found = name ? named(all, name) : &all->saved[all->count - 1];
    if (!found) {
        AUTO_BUFFER struct buffer names = {0};
        checkpoints_names(all, &names);
        error_set(err, "There is no checkpoint \"%.*s\". This session has: %s.",
                  CHECKPOINT_NAME_MAX, name, names.data);
    }
    return found;
}

void checkpoints_remove(struct checkpoints *all, struct checkpoint *checkpoint)
{
    kill(checkpoint->pid, SIGKILL);
    checkpoints_forget(all, checkpoint->pid);
}

void checkpoints_forget(struct checkpoints *all, pid_t pid)
{
    if (pid == all->rescue) {
        all->rescue = 0;
        checkpoints_set_rescue(all, 0, "its process was killed");
    }
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->saved[i].pid != pid)
            all->saved[kept++] = all->saved[i];
        else
            close_fd(&all->saved[i].gauge);
    all->count = kept;
}

static uint64_t private_memory(int gauge)
{
    struct setting rollup;
    setting_reread(gauge, &rollup);
    return setting_number(&rollup, "Private_Dirty:") * KIB;
}

uint64_t checkpoint_size(const struct checkpoint *checkpoint)
{
    return private_memory(checkpoint->gauge);
}

void checkpoints_list(const struct checkpoints *all, struct buffer *out)
{
    buffer_add_char(out, '[');
    for (size_t i = 0; i < all->count; i++)
        buffer_printf(out, "%s{\"name\":\"%s\",\"size\":%ju}", i ? "," : "", all->saved[i].name,
                      (uintmax_t)checkpoint_size(&all->saved[i]));
    buffer_add_char(out, ']');
}

void checkpoints_names(const struct checkpoints *all, struct buffer *out)
{
    for (size_t i = 0; i < all->count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", all->saved[i].name);
}

void checkpoints_set_rescue(struct checkpoints *all, pid_t pid, const char *reason)
{
    if (all->rescue)
        kill(all->rescue, SIGKILL);
    all->rescue = pid;
    all->undoes_last_cell = false;
    free(all->no_rescue);
    all->no_rescue = reason ? xstrdup(reason) : NULL;
}

void checkpoints_take_gauges(struct checkpoints *all, struct descriptors *gauges)
{
    descriptors_close(&all->gauges);
    all->gauges = *gauges;
    gauges->count = 0;
}

/* For a rescue point, what the cell has since rewritten or freed; for the engine, that or made. */
static uint64_t held_alone(const struct checkpoints *all, enum gauge gauge)
{
    return private_memory(gauge < all->gauges.count ? all->gauges.fds[gauge] : -1);
}

uint64_t checkpoints_relieve(struct checkpoints *all)
{
    pid_t pid = all->rescue;
    uint64_t held = pid ? held_alone(all, GAUGE_RESCUE) : 0;
    if (held < LEAST_WORTH_FREEING ||
        (held < ALWAYS_WORTH_FREEING && held < held_alone(all, GAUGE_ENGINE) / 2))
        return 0;
    checkpoints_set_rescue(all, 0, "it was given up to leave the cell more memory");
    waitpid(pid, NULL, 0);
    return held;
}
