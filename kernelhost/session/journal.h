/*
 * A session's journal: all that ran, kept outside the jail and written by the supervisor alone.
 *
 * It is JOURNAL_MAGIC and then link frames. For each cell it holds the execute_request, the outputs
 * as clients got them and the execute_reply; between cells, commands, checkpoint and rollback
 * replies and the supervisor's notices. A frame's one buffer is its checksum; older
 * journals have frames without one. A record never moves, so its offset names it for good.
 *
 * Where records are missing, a reader is given a JOURNAL_GAP on the host channel and goes on after
 * it. Its "reason" is "trimmed" for what made room, and "lost" for what was damaged or could not be
 * written. A torn last frame is no gap: it is being written, or its cell lacks a reply anyway.
 */
#pragma once

#include "protocol/message.h"

#define JOURNAL_MAGIC "kernelhost journal 1\n"
#define JOURNAL_GAP "journal_gap"

/*
 * A record is not synced unless it must be, so a power cut can take the last ones without a trace.
 * Hence this notice, which is synced: {"boot": ID} when a writer begins, and {} when it leaves. A
 * writer of another boot that never left may have lost records.
 */
#define JOURNAL_WRITER "journal_writer"

/* The most that one holds. Past this offset, a journal with no gap may lack outputs unannounced. */
#define JOURNAL_MAX_OUTPUTS (1 * GIB)

/* The message is borrowed. Returning false ends the reading. */
typedef bool journal_visitor(void *context, struct message *message, uint64_t offset);

/* Reads from the record at `offset`, or from the first if that is 0. Safe beside a writer. */
int journal_read(int fd, uint64_t offset, journal_visitor *visit, void *context, struct error *err);

struct journal;

/*
 * Takes the descriptor, and shows the visitor what an earlier supervisor left. The file takes
 * `limit` bytes of disk and one record more: the oldest outputs are punched out of it first, and
 * then the oldest records of any kind. The newest half always stays.
 */
struct journal *journal_open(int fd, uint64_t limit, journal_visitor *visit, void *context,
                             struct error *err);
void journal_close(struct journal **journal);

/* Where the next record will be. */
uint64_t journal_end(const struct journal *journal);
int journal_fd(const struct journal *journal);

/* A `durable` record is on disk when this returns. On failure the file is left as it was. */
int journal_append(struct journal *journal, const struct message *message, bool durable,
                   struct error *err);

/* Shows readers that something could not be appended. It takes no space, so a full disk allows it.
 */
int journal_admit_loss(struct journal *journal);

/* Each writes a JOURNAL_WRITER, unless that is done already. A failure can be tried again. */
void journal_sign_in(struct journal *journal);
void journal_sign_out(struct journal *journal);
