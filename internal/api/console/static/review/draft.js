// @ts-check
// What a user has written in a review and not yet sent, and which files they have viewed.
// It is kept in the browser, for each user and space, until they sign out.

/**
 * @typedef {object} Comment
 * @property {string} id
 * @property {string} path
 * @property {string} text
 * @property {"before" | "after"} [side] the version of the file whose numbers count; none for a comment on the whole file
 * @property {number} [from] its first line
 * @property {number} [to] its last line
 * @property {string[]} [quote] those lines
 *
 * @typedef {{comments: Comment[], overall: string, viewed: Object<string, string>}} Saved
 */

const prefix = "dispatch.review.";

/** Emits "change" after each change. Every change starts from what is stored, so two tabs keep each other's comments. */
export class Draft extends EventTarget {
  #key;
  /** @type {Saved} */
  saved;

  /** @param {string} user @param {string} spaceId */
  constructor(user, spaceId) {
    super();
    this.#key = `${prefix}${spaceId}.${user}`;
    this.reload();
  }

  reload() {
    this.saved = JSON.parse(localStorage.getItem(this.#key)) ?? { comments: [], overall: "", viewed: {} };
  }

  /** @param {(saved: Saved) => void} change */
  #update(change) {
    this.reload();
    change(this.saved);
    try {
      localStorage.setItem(this.#key, JSON.stringify(this.saved));
    } catch {
      throw new Error("The browser has no room to keep this draft. Copy what you last wrote, and send the other comments.");
    }
    this.dispatchEvent(new Event("change"));
  }

  /** The comments that say something, in the order of their files and lines. */
  get written() {
    const comments = this.saved.comments.filter(({ text }) => text.trim());
    return comments.sort((a, b) => a.path.localeCompare(b.path) || (a.to ?? 0) - (b.to ?? 0));
  }

  /** Adds a comment, or replaces the one with its id. @param {Comment} comment */
  put(comment) {
    this.#update(({ comments }) => {
      const index = comments.findIndex(({ id }) => id === comment.id);
      comments[index < 0 ? comments.length : index] = comment;
    });
  }

  /** @param {Comment[]} gone */
  remove(gone) {
    this.#update((saved) => (saved.comments = saved.comments.filter(({ id }) => !gone.some((comment) => comment.id === id))));
  }

  /** @param {string} text */
  setOverall(text) {
    this.#update((saved) => (saved.overall = text));
  }

  /** A file counts as viewed only until its content changes. @param {import("../patch.js").PatchFile} file */
  isViewed(file) {
    return this.saved.viewed[file.path] === (file.blobs ?? file.status);
  }

  /** @param {import("../patch.js").PatchFile} file @param {boolean} isViewed */
  setViewed(file, isViewed) {
    this.#update(({ viewed }) => (viewed[file.path] = isViewed ? (file.blobs ?? file.status) : undefined));
  }
}
