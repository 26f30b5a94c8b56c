// One question's marks, as the server has them and as this marker has changed them.
//
// A change shows at once, as a draft. Requests go one at a time, each with the mark that its draft
// began from, so the server can refuse one that would overwrite another marker's.

const TYPING_PAUSE = 400;
const RETRY_PAUSE = 2000;
const token = new URLSearchParams(location.search).get("token");

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function ask(path, change) {
  const reply = await fetch(path, {
    method: change ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify(change),
  });
  if (!reply.ok) throw new Refusal(reply.status, (await reply.json()).message);
  return reply;
}

export class Marks {
  overview = null;
  failure = ""; // why the server cannot be reached, or cannot save
  #drafts = new Map();
  #queue = Promise.resolve();
  #changes = 0; // that are in the queue
  #typing = 0;

  // `listener` has changed() and refused(refusal, student, mark).
  constructor(index, listener) {
    this.index = index;
    this.listener = listener;
  }

  get question() {
    return this.overview.questions[this.index];
  }

  get unsaved() {
    return this.#drafts.size > 0 || this.#changes > 0;
  }

  student(id) {
    return this.overview.students.find((student) => student.id === id);
  }

  markOf(student) {
    return this.#drafts.get(student.id)?.mark ?? student.mark;
  }

  waits(student) {
    return student.waiting && (this.#drafts.get(student.id)?.mark.base ?? null) === null;
  }

  deducted(mark) {
    const items = this.overview.rubric.filter((item) => mark.items.includes(item.id));
    return items.reduce((sum, item) => sum + item.deduction, 0);
  }

  scoreOf(mark) {
    if (mark.base === null) return null;
    return Math.min(Math.max(mark.base - this.deducted(mark), 0), this.question.points);
  }

  refresh() {
    return this.#enqueue(() => this.#send("").catch((error) => this.#fail(error)));
  }

  change(student, members, { typing = false } = {}) {
    const seen = this.#drafts.get(student.id)?.seen ?? student.mark;
    this.#drafts.set(student.id, { seen, mark: { ...this.markOf(student), ...members } });
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.flush(), typing ? TYPING_PAUSE : 0);
    this.listener.changed();
  }

  flush() {
    return this.#enqueue(async () => {
      while (this.#drafts.size) await this.#save(...this.#drafts.entries().next().value);
    });
  }

  // For the rubric and for reviews. Resolves to whether it was done.
  post(path, change) {
    this.flush();
    this.#changes++;
    return this.#enqueue(async () => {
      try {
        await this.#send(path, change);
        return true;
      } catch (error) {
        await this.#send("").catch((error) => this.#fail(error));
        this.listener.refused(error);
        return false;
      } finally {
        this.#changes--;
      }
    });
  }

  #enqueue(step) {
    return (this.#queue = this.#queue.then(step).finally(() => this.listener.changed()));
  }

  #fail(error) {
    this.failure = error instanceof Refusal ? error.message : "The server does not answer.";
    this.listener.changed();
  }

  async #send(path, change) {
    this.overview = await (await ask(`questions/${this.index}${path}`, change)).json();
    this.failure = "";
  }

  async #save(id, draft) {
    try {
      await this.#send("/mark", { student: id, seen: draft.seen, ...draft.mark });
      if (this.#drafts.get(id) === draft) this.#drafts.delete(id);
      else this.#drafts.get(id).seen = this.student(id).mark;
    } catch (error) {
      if (error.status !== 409 && error.status !== 400) {
        this.#fail(error);
        return new Promise((resolve) => setTimeout(resolve, RETRY_PAUSE));
      }
      await this.#send("").catch((error) => this.#fail(error));
      const { mark } = this.#drafts.get(id);
      this.#drafts.delete(id);
      this.listener.refused(error, this.student(id), mark);
    }
  }
}
