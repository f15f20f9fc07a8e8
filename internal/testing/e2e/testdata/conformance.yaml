# The model of the conformance suite. The policy denies `touch` and asks about `mkdir`.
scenes:
  - when: CASE-work
    steps:
      - {thinking: Let me think., text: First a file., shell: "echo made | tee made.txt; cd .git", usage: &usage {input: 1000, output: 100, cacheRead: 2000}}
      - {shell: touch denied, usage: *usage}
      - {shell: mkdir approved && echo granted > approved/file, usage: *usage}
      - {calls: [{name: get_messages}], usage: *usage}
      - {calls: [{name: ask_user, arguments: {question: Which jam}}], usage: *usage}
      - {text: The work is done., usage: *usage}
  - when: CASE-resume
    steps: [{text: I remember.}]

  - when: CASE-control
    steps:
      - {text: About to pause., hold: pause, shell: echo ran > first}
      - {text: About to be steered., hold: steer, shell: echo ran > second}
      - {shell: echo ran > unsteered}
  - when: CASE-steer
    steps: [{shell: echo ran > steered}, {text: I changed course.}]

  - when: CASE-loop
    steps: [{shell: cat README.md, repeat: 100000}]
  - when: the same tool call several times
    steps: [{text: I left the loop.}]

  - when: CASE-limit
    steps:
      - shell: perl -e 'vec($m, 448 << 20, 8) = 1; sleep 20'
      - text: That took too much.
  - when: Dispatch killed a command
    steps: [{text: I will use less.}]

  - when: CASE-hang
    steps: [{shell: "echo ran > started; sleep 3000", timeoutSeconds: 600}]
  - when: CASE-silent
    steps: [{text: One moment., hold: forever}]

  - when: CASE-plan
    steps:
      - {shell: "sh write.sh"}
      - {text: That is all.}
      - {calls: [{name: submit_plan, arguments: {goal: Tidy up, steps: [{id: a, title: Sweep}]}}]}
      - {text: The plan is in.}
  - when: CASE-noplan
    steps: [{text: The plan is in., repeat: 5}]

  - when: CASE-key
    steps: [{text: Never sent., faults: [{status: 401, always: true}]}]
  - when: CASE-refuse
    steps: [{text: I will not., refuse: true, repeat: 5}]

  - when: CASE-crash
    steps:
      - {shell: "echo early; echo once >> tally; until test -e go-on; do sleep 0.1; done; echo survived", timeoutSeconds: 600}
      - {text: Still here after it., hold: crash}

  - when: CASE-delegate
    steps:
      - {calls: [{name: task, arguments: {prompt: CASE-helper, write: true}}]}
      - {calls: [{name: task, arguments: {prompt: CASE-helper, write: true}}]}
      - {text: Both have reported.}
  - when: CASE-helper
    steps: [{shell: echo helped >> help}, {text: The helper is done.}]

  - when: CASE-failover
    steps:
      - {thinking: Me first., shell: echo own >> served}
      - {text: Never sent., faults: [{status: 429, retryAfter: 2s, always: true}]}
      - {text: Back on my own.}

  - when: CASE-setup
    steps:
      - {shell: cat secrets.txt}
      - {shell: echo edit > on-main}
      - {calls: [{name: echo, arguments: {message: from afar}}]}
      - {text: I kept to the rules.}

  - when: CASE-steps
    steps:
      - {shell: "echo one > one # STEP-one"}
      - {calls: [{name: get_messages}]}
      - {shell: "echo two > two; rm README.md; git add .; git commit -qm STEP-three"}
      - {shell: "echo last > one"}
      - {text: Four steps.}
  - when: CASE-forked
    steps: [{shell: "cat one; test -e two || echo no two"}, {text: I went another way.}]
