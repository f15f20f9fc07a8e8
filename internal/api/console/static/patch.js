// @ts-check
// Parses a git patch into files and lines. A patch of any size can be read, since what is past the limits is counted but not kept.

/**
 * @typedef {object} Line
 * @property {"added" | "removed" | "same"} kind
 * @property {string} text
 * @property {number} before its number in the old file or, for an added line, that of the next line there
 * @property {number} after its number in the new file or, for a removed line, that of the next line there
 * @property {string} [hunk] the header of the hunk that it starts
 * @property {boolean} [noNewline] it ends a file that has no newline at its end
 *
 * @typedef {object} PatchFile
 * @property {string} path
 * @property {"modified" | "added" | "deleted" | "renamed" | "unchanged"} status
 * @property {Line[]} lines
 * @property {number} added
 * @property {number} removed
 * @property {number} dropped how many of its lines are past the limits, and not in `lines`
 * @property {string} [oldPath]
 * @property {string} [mode] its new mode, if that has changed
 * @property {string} [blobs] the ids of its old and new content
 * @property {boolean} [binary]
 */

const maxLineLength = 2000;
const maxLinesPerFile = 20000;
const maxCharacters = 50e6;
/** A header's line may hold two of the longest paths, with every byte escaped. */
const maxHeaderLength = 40000;

/** @type {Record<string, Line["kind"]>} */
const kinds = { "+": "added", "-": "removed", " ": "same" };
/** @type {Record<string, string>} */
const escapes = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** Undoes git's quoting of a path with special characters. @param {string} path */
function unquote(path) {
  if (!path.startsWith('"')) return path;
  /** @type {(match: string, octal: string, letter: string) => string} */
  const character = (_, octal, letter) => (octal ? String.fromCharCode(parseInt(octal, 8)) : (escapes[letter] ?? letter));
  return path.slice(1, -1).replace(/\\(?:([0-7]{3})|(.))/g, character);
}

/**
 * Finds the path in what follows "diff --git ". A path may contain " b/", but it is there twice, so the middle divides the line.
 * For a renamed file the result is wrong, and the line "rename to" then replaces it.
 * @param {string} both
 */
const pathIn = (both) => unquote(both.slice(Math.ceil(both.length / 2))).slice("b/".length);

/** Takes a patch piece by piece, and collects its files. */
class PatchParser {
  /** @type {PatchFile[]} */
  files = [];
  #unfinished = "";
  #characters = 0;
  #inHunk = false;
  /** @type {string | undefined} */
  #hunk;
  #before = 0;
  #after = 0;

  /** @param {string} piece */
  write(piece) {
    const lines = (this.#unfinished + piece).split("\n");
    this.#unfinished = lines.pop().slice(0, maxHeaderLength);
    for (const line of lines) this.#read(line);
  }

  end() {
    this.write("\n");
    return this.files;
  }

  /** @param {string} line */
  #read(line) {
    const file = this.files.at(-1);
    if (line.startsWith("diff --git ")) {
      const path = pathIn(line.slice("diff --git ".length));
      this.files.push({ path, status: "modified", lines: [], added: 0, removed: 0, dropped: 0 });
      this.#inHunk = false;
    } else if (!file || file.binary) return;
    else if (line.startsWith("@@ ")) this.#startHunk(line);
    else if (!this.#inHunk) readHeader(file, line);
    else if (kinds[line[0]]) this.#addLine(file, kinds[line[0]], line);
    else if (line.startsWith("\\") && !file.dropped) file.lines.at(-1).noNewline = true;
  }

  /** @param {string} header */
  #startHunk(header) {
    const [, before, noneBefore, after, noneAfter] = header.match(/^@@ -(\d+)(,0 )?[^+]*\+(\d+)(,0 )?/) ?? [];
    // A side with no lines is numbered by the line before it.
    this.#before = Number(before) + (noneBefore ? 1 : 0);
    this.#after = Number(after) + (noneAfter ? 1 : 0);
    this.#hunk = header;
    this.#inHunk = true;
  }

  /** @param {PatchFile} file @param {Line["kind"]} kind @param {string} line */
  #addLine(file, kind, line) {
    if (kind !== "same") file[kind]++;
    if (file.lines.length >= maxLinesPerFile || this.#characters > maxCharacters) {
      file.dropped++;
      return;
    }
    file.lines.push({ kind, text: shorten(line.slice(1)), before: this.#before, after: this.#after, hunk: this.#hunk });
    this.#characters += Math.min(line.length, maxLineLength);
    this.#hunk = undefined;
    if (kind !== "added") this.#before++;
    if (kind !== "removed") this.#after++;
  }
}

/** Cuts a very long line short, and says so. @param {string} text */
export const shorten = (text) => (text.length > maxLineLength ? `${text.slice(0, maxLineLength)} … [the line goes on]` : text);

/** @param {PatchFile} file @param {string} line */
function readHeader(file, line) {
  const [, name, value] =
    line.match(/^(new file|deleted file|new mode|rename from|rename to|index|GIT binary|Binary files) (.*)/s) ?? [];
  if (name === "new file") file.status = "added";
  else if (name === "deleted file") file.status = "deleted";
  else if (name === "new mode") file.mode = value;
  else if (name === "rename from") Object.assign(file, { status: "renamed", oldPath: unquote(value) });
  else if (name === "rename to") file.path = unquote(value);
  else if (name === "index") file.blobs = value;
  else if (name) file.binary = true;
}

/** @param {string} patch @returns {PatchFile[]} */
export function parsePatch(patch) {
  const parser = new PatchParser();
  parser.write(patch);
  return parser.end();
}

/** Parses a patch as it arrives. @param {Response} response @returns {Promise<PatchFile[]>} */
export async function readPatch(response) {
  const parser = new PatchParser();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) parser.write(piece.value);
  return parser.end();
}

/** Says what has happened to a file, besides the changes to its lines. @param {PatchFile} file */
export const describeFile = ({ status, oldPath, mode, binary }) =>
  [
    { modified: "", added: "new file", deleted: "deleted file", renamed: `renamed from ${oldPath}`, unchanged: "not changed" }[
      status
    ],
    mode && `new mode ${mode}`,
    binary && "binary",
  ]
    .filter(Boolean)
    .join(", ");
