#include "kernelhost/run/receipt.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/receipts/package_watch.h"
#include "kernelhost/state/directory.h"

struct run_receipt {
    struct destination destination;
    struct signing_key *signing_key;
    struct package_watch *packages;
    json_t *inventory; /* from before the run */
    struct receipt_subject subject;
};

/* The packages are those from before the run, up to the time when they are seen to have changed. */
static int read_setting(void *context, UNUSED const struct profile *profile, double time,
                        struct setting *setting, struct error *err)
{
    const struct run_receipt *self = context;
    double changed;
    package_watch_changed(self->packages, &changed);
    if (changed <= self->subject.started || changed > time) {
        setting->inventory = json_incref(self->inventory);
        return 0;
    }
    setting->inventory = package_watch_take(self->packages, err);
    setting->since = json_equal(setting->inventory, self->inventory) ? 0 : changed;
    return setting->inventory ? 0 : -1;
}

static int prepare(struct run_receipt *self, const char *path,
                   const struct resolved_profile *resolved, struct error *err)
{
    if (destination_open(&self->destination, path, err) < 0)
        return -1;
    AUTO_STATE struct state *state = state_open(NULL, true, err);
    self->packages = package_watch_new(&resolved->installation);
    if (!state || !(self->signing_key = signing_key_open(state->root, err)) ||
        !(self->inventory = inventory_of(&resolved->installation, err)))
        return -1;
    struct receipt_subject *subject = &self->subject;
    subject->started = clock_wall();
    subject->lineage.journal = memfd_create("journal", MFD_CLOEXEC);
    if (subject->lineage.journal < 0)
        return error_system(err, "cannot make a journal");
    if (!subject->workspace_path)
        return 0;
    subject->workspace = open(subject->workspace_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return subject->workspace < 0 ? error_system(err, "cannot open %s", subject->workspace_path)
                                  : 0;
}

struct run_receipt *run_receipt_begin(const char *path, const struct resolved_profile *resolved,
                                      const char *workspace, struct error *err)
{
    AUTO(run_receipt_free) struct run_receipt *self = xmalloc(sizeof *self);
    *self = (struct run_receipt){
        .destination.fd = -1,
        .subject = {resolved->profile, limits_of(resolved->profile), UINT64_MAX, read_setting, self,
                    .lineage = {-1, -1}, .workspace = -1, .workspace_path = workspace},
    };
    return prepare(self, path, resolved, err) < 0 ? NULL : TAKE(self);
}

void run_receipt_free(struct run_receipt **pointer)
{
    AUTO_FREE struct run_receipt *self = TAKE(*pointer);
    if (!self)
        return;
    close_fd(&self->destination.fd);
    signing_key_close(&self->signing_key);
    json_decref(self->inventory);
    package_watch_free(&self->packages);
    close_fd(&self->subject.lineage.journal);
    close_fd(&self->subject.workspace);
}

int run_receipt_journal(const struct run_receipt *self)
{
    return self ? self->subject.lineage.journal : 0;
}

int run_receipt_write(const struct run_receipt *self, struct error *err)
{
    AUTO_BUFFER struct buffer receipt = {0};
    if (receipt_write(self->signing_key, &self->subject, &receipt, err) < 0)
        return error_wrap(err, "cannot make the receipt");
    return destination_write(&self->destination, buffer_view(&receipt), err);
}
