scenes:
  - steps:
      - thinking: First I want to see the failure for myself.
        text: I'll run the tests.
        shell: sh test.sh
        delay: 30ms
      - text: One case fails, with a doubled dash. Let me read the code.
        calls: [{name: read, arguments: {path: slug.sh}}]
        delay: 30ms
      - thinking: Each character that is not a letter or a digit becomes a dash of its own, so ", " gives two.
        text: A run of punctuation should become one dash, not one for each character.
        calls: [{name: edit, arguments: {path: slug.sh, old_string: 's/[^a-z0-9]/-/g', new_string: 's/[^a-z0-9][^a-z0-9]*/-/g'}}]
        delay: 30ms
      - shell: sh test.sh && git commit -qam "Collapse runs of punctuation in slugs" -m "$DISPATCH_GIT_COAUTHOR"
        delay: 30ms
      - text: Fixed and committed. slug.sh now turns each run of punctuation into a single dash, and all three tests pass.
        delay: 30ms
