// @ts-check
// The shapes that several modules share. This file has no code, and the browser never loads it.
// docs/openapi.json has all the fields of the API's objects; these are the ones that typed modules read.

/**
 * @typedef {object} Run A run's log, with the server's conclusions.
 * @property {string} id
 * @property {string} chainId
 * @property {string} workspaceId
 * @property {string} spaceId
 * @property {string} spaceName
 * @property {string} agentId
 * @property {string} agentName
 * @property {string} task
 * @property {string} mode
 * @property {string} model
 * @property {string} status
 * @property {string} outcome
 * @property {string} summary
 * @property {boolean} delivered
 * @property {number} costMicros
 * @property {string} createdAt
 * @property {string} [endedAt]
 * @property {string} [verification]
 * @property {string} [errorFamily]
 * @property {string} [errorCode]
 * @property {{budgetCents?: number, silence?: string}} [suggestedLimits]
 * @property {{memory?: string}} [limits]
 * @property {string} [waitingFor]
 * @property {string} [stoppedBy]
 * @property {string} [retriedAs]
 * @property {string} [nextRunId]
 * @property {string} [spawnedBy]
 * @property {string} [goalId]
 * @property {string} [replayOf]
 * @property {boolean} [eventsExpired]
 * @property {{goal: string}} [plan]
 * @property {{goal: string}} [proposal]
 * @property {Omit<import("./review/comments.js").Finding, "by">[]} [findings]
 * @property {object[]} [deniedActions]
 * @property {string[]} [warnings]
 * @property {Work[]} [repos]
 * @property {{repos: Work[], anew?: boolean}[]} [edits]
 * @property {{branch: string, commit?: string}[]} [landed]
 * @property {string[]} [pullRequests]
 */

/** @typedef {{name: string, base: string, head: string, insertions: number, deletions: number}} Work The saved work on one repo. */

/** @typedef {{name: string, description: string}} Skill */

/** @typedef {{name: string, owner?: boolean, workspaces: {id: string, name: string, skills?: Skill[]}[]}} Viewer */

/**
 * @typedef {object} Page What main.js gives to the function that shows a page.
 * @property {HTMLElement} root
 * @property {string} id
 * @property {URLSearchParams} query
 * @property {Viewer} viewer
 * @property {(workspaceId: string) => void} enter selects a workspace
 * @property {(title: string) => void} retitle
 * @property {AbortSignal} signal aborts when the user leaves the page
 */

/**
 * @typedef {object} InboxItem Something that needs the user. Exactly one of the fields after id is set.
 * @property {string} id
 * @property {{agentName: string, runId: string, text: string, action?: {tool: string, command?: string}}} [approval]
 * @property {Run} [plan]
 * @property {Run} [failure]
 * @property {{outcome: string, text: string}} [goal]
 * @property {import("./pages/pull-requests.js").PullRequest} [pull]
 * @property {{text: string}} [incident]
 */

/** @typedef {Record<string, string>} Fields The values of a form, by name. */

/**
 * @template {string} Selector
 * @typedef {Selector extends `${infer Tag}.${string}` ? ElementOfTag<Tag> : ElementOfTag<Selector>} ElementOf The element that h makes.
 */

/**
 * @template {string} Tag
 * @typedef {Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement} ElementOfTag
 */

// oxlint-disable-next-line unicorn/require-module-specifiers -- This makes the file a module, whose types others can import.
export {};
