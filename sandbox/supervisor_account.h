/*
 * Started as root, supervisors have a host uid that owns no file, so that a broken one is nobody to
 * the state directory. They reach their own folders through views.
 */
#pragma once

#include "sandbox/jail.h"
#include "sandbox/privilege.h"

/*
 * Reserves one until `*lease` is closed in every process. Without root it is the caller's own, and
 * there is no lease. Ask before sandbox_open.
 */
int supervisor_account_lease(struct account *account, int *lease, struct error *err);

/* Says who will open the meters of this sandbox's jails. */
void supervisor_account_announce(struct sandbox *sandbox, struct account account);

/*
 * Replaces `*folder` by a mount of its own, in which that account acts as the folder's owner and
 * ".." leads nowhere. It stays as it is where that is not needed or Linux cannot do it.
 */
void supervisor_account_view(const struct sandbox *sandbox, int *folder);
