// @ts-check
// The server words its remedies for the command line. This module words them for somebody who has only the console.

/**
 * Remedies that name a flag, or that need other words around a command, with what does the same here.
 * @type {[RegExp, string][]}
 */
const phrases = [
  [
    /set (\w+) where you run `dispatch`, or store one with .*--model/,
    "choose a model that the Models page lists, or have the owner store a key with `dispatch credentials set`",
  ],
  [/give --adapter claude/, "choose Claude Code as the Program"],
  [/give --acp \(in JSON, "command"\)/, "give ACP agent"],
  [/the name given to --model/, "the model's name"],
  [/or ask for a run with a higher --memory/, "or retry with a higher memory limit"],
  [/`--mode chat` allows it/, "Chat mode allows it"],
  [/(only |use )`--sandbox off`/, "$1a server that the owner starts without a sandbox"],
  [/name that one with -C/, "name that one in Repo"],
  [/give --pr (\d+), with --mode chat to work on it/, "put $1 in Pull request, and choose chat mode to work on it"],
  [/send it with --mode chat/, "set the mode to chat"],
  [/name that with --space, or use --continue/, "write it in that space"],
  [/choose with --agent/, "mention only one"],
  [/(leave out (?:the ref or )?)--include-changes/, "$1the uncommitted changes"],
  [/(say|for each,) with --only/, "$1 in Repo"],
  [/the --base-url of/, "the base URL of"],
  [/run `dispatch pr[^`]*--force[^`]*`/, "open it again, and tick “Publish commits that the base lacks”"],
  [/then run `dispatch pr[^`]*`/, "then open the pull request"],
  [/`dispatch land[^`]*` or `dispatch fetch[^`]*`/, "Land or Download the patch"],
  [/leave out --onto/, "leave the other branch empty"],
  [/give it a higher --budget or --max, or more --days/, "give it a higher budget, more runs or more days"],
  [/its --max of (\d+)/, "its limit of $1 runs"],
  [/narrow them with --since, --family or --agent/, "narrow them by time, cause or agent"],
  [/say what to start, as in --run 'npm run dev'/, "fill in “Start it with”"],
  [/name the base with --base/, "name another base branch"],
  [/or choose another --base, or give --force/, "or choose another base branch, or tick “Publish commits that the base lacks”"],
  [
    /copy them out with `dispatch fetch [^`]*`, and add --force/,
    "download them from the run's page, and tick “Give up any files”",
  ],
  [
    /or give it up with --force; `[^`]*` prints such a file/,
    "or tick “Give up any files”; the run's page can download such a file",
  ],
  [/take only the run's own changes with --rebase or --squash/, "choose Rebase or Squash to take only the run's own changes"],
  [/land it with --squash/, "choose Squash"],
  [/use `dispatch land`, or `dispatch fetch`/, "choose Land"],
  [/(give them|pass it) with --secret ([\w,]+)/, "put $2 in Stored secrets"],
  [/another key with --credential/, "another stored credential"],
  [/: give --model/, ": fill in Model"],
  [/answer it with `dispatch approve [^`]*`/, "write an answer, or decline it"],
  [/go on with `dispatch run --space [^`]*`/, "go on by writing in its space"],
  [/(send it|send the message) with `dispatch send[^`]*`/, "write it in the space"],
  [/go on with `dispatch goal resume [^`]*`/, "resume that on the Goals page"],
  [/go on with `dispatch run --pr (\d+)[^`]*`/, "start a new run with $1 in Pull request, in chat mode"],
  [/: `dispatch attach [^`]*` shows it, and `dispatch stop [^`]*` ends it/, ": its page shows it, and can stop it"],
  [/`dispatch wait [^`]*`/, "wait for it to end"],
  [/`dispatch stop [^`]*`/, "stop it on its page"],
  [/the server's --keep-events says/, "the server's settings say"],
];

/** What stands in the console for a command. @type {Record<string, string>} */
const controls = {
  show: "the run's page",
  events: "the run's transcript",
  steps: "the run's page",
  services: "the Services tab",
  ls: "the Runs page",
  models: "the Models page",
  incidents: "the overview",
  retry: "Retry",
  fork: "Fork",
  replay: "Replay",
  sync: "Sync",
  handback: "Hand back on the space's page",
  run: "New run",
  diff: "the Diff tab",
  "pr stop": "Stop on the Pulls page",
  "space refresh": "Refresh on the space's page",
  trust: "“Review what it asks for”",
  "space ls": "the Spaces page",
  "space rm": "Delete on a space's page",
  "space share": "Share on the space's page",
  "pr ls": "the Pulls page",
  "goal pause": "Pause on the Goals page",
  "orchestration show": "the Goals page",
};

/** Replaces a command with its control. One that has none is named without its arguments. @param {string} line what follows "dispatch" */
function controlFor(line) {
  const [first, second] = line.split(" ");
  const isGroup =
    /^(space|pr|goal|orchestration|credentials|policy|watch|users|trigger)$/.test(first) && /^[a-z]+$/.test(second ?? "");
  const command = isGroup ? `${first} ${second}` : first;
  return Object.hasOwn(controls, command) ? controls[command] : `\`dispatch ${command}\` in a terminal`;
}

/** Rewords one of the server's messages. @param {string} message */
export const inConsoleWords = (message) =>
  phrases
    .reduce((text, [pattern, words]) => text.replace(pattern, words), message)
    .replace(/(?:give --[a-z-]+ to )(?=`dispatch )/g, "have the owner set that with ")
    .replace(/`dispatch ([a-z][^`\n]*)`(?: in a terminal)?/g, (_, line) => controlFor(line));
