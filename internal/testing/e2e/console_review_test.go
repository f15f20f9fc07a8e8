package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

const reviewScript = `
scenes:
  - when: "conclude the merge"
    steps: [{shell: "echo both > README.md; git commit -qam Resolved"}, {text: Resolved.}]
  - when: "Deal with each comment"
    steps: [{shell: "sed -i s/Welcome/Greetings/ src/greet.go"}, {text: Addressed.}]
  - when: CASE-change
    steps:
      - shell: |
          sed -i 's/"Hello, "/"Welcome, "/' src/greet.go; git mv notes.txt 'old b.txt'; echo theirs > README.md
          printf '\0\1' > logo.bin; printf '<b>x</b>' > "$(printf 'src/odd\t"name.html')"
      - text: Changed.
  - when: CASE-inspect
    steps:
      - calls:
          - {name: add_review_finding, arguments: {severity: major, title: The name is not trimmed, detail: "Call ` + "`strings.TrimSpace`" + ` first.", path: src/greet.go, line: 5}}
          - {name: add_review_finding, arguments: {severity: nit, title: Far from the change, path: ./src/greet.go, line: 40}}
          - {name: add_review_finding, arguments: {severity: minor, title: In another file, path: LICENSE, line: 1}}
      - text: Reviewed.
  - when: CASE-many
    steps:
      - shell: |
          for d in $(seq 40); do mkdir app/d$d; for f in $(seq 50); do seq 30 > app/d$d/f$f.txt; done; done
          seq 30000 > lib/huge.txt
      - text: Written.
`

const greetSource = "package src\n\n// Greet words a greeting.\nfunc Greet(name string) string {\n\treturn \"Hello, \" + name\n}\n"

func TestConsoleReview(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true, script: reviewScript})
	w.repo = w.newRepo("reviewed/app", map[string]string{
		"README.md": "hello\n", "LICENSE": "Free.\n", "notes.txt": "Some notes.\n", "src/greet.go": greetSource + strings.Repeat("// More.\n", 60),
	})
	first := w.run("Make the greeting warmer (CASE-change)")
	w.delivered(w.run("CASE-inspect", "--space", first.SpaceName, "--mode", "review"))
	b := w.newTab()
	b.open(w.dispatch("ui", first.ID))
	b.click(".actions button", "Review")

	b.sees(".file-head", "old b.txt renamed from notes.txt")
	b.sees(".file-head", "logo.bin new file, binary")
	b.click(".entry", "name.html")
	b.sees(".file-head", "src/odd\t\"name.html")
	b.sees(".line.added", "<b>x</b>")
	b.click(".entry", "greet.go")
	b.sees(".line mark", "Welcome")
	for _, finding := range []struct{ file, line, title string }{{"greet.go", "5", "not trimmed"}, {"greet.go", "40", "Far from"}, {"LICENSE", "1", "In another"}} {
		b.click(".entry", finding.file)
		b.await(element(".finding", finding.title) + `?.previousSibling?.firstChild.title == "Comment on line ` + finding.line + `"`)
	}

	// A comment is written with the keyboard, and outlasts a reload.
	b.click(".entry", "greet.go")
	evaluate[bool](b, element(".line", "func Greet")+".firstChild.focus() ?? true")
	b.press(kb.ArrowDown + kb.ArrowDown + kb.Enter + "/todo is not a command here" + kb.Escape)
	b.await(`document.activeElement.title == "Comment on line 5"`)
	b.open(evaluate[string](b, "location.href"))
	b.click(".toggle button", "Side by side")
	b.click(".entry", "greet.go")
	b.sees(".sides + .finding + .comment textarea", "not a command")
	b.photograph("review-light")
	b.audit("a review with comments and findings")
	b.screen(360, 740, "dark")
	b.await(`!document.querySelector(".file:has(.comment) .sides") && document.querySelector("main").scrollWidth <= 360`)
	b.click(".entry", "greet.go")
	b.photograph("review-phone")
	b.screen(1360, 860, "dark")
	b.click(".toggle button", "Unified")
	b.click("button.gap", "28 unchanged lines")
	b.photograph("review-dark")
	b.click(".review-bar button", "Send 1 comment")
	b.photograph("review-send")
	b.click("dialog button", "Send as one message")
	b.sees(".words", "Addressed.")
	w.mentions("the message", get[struct{ Opening string }](w, "runs", b.shownRun(), "prompt").Opening,
		"\"src/greet.go\", line 5\n```\n\treturn \"Welcome, \" + name\n```\n/todo is not a command here")
	second := w.wait(b.shownRun())

	b.visit("runs/" + second.ID + "/review?changes=last")
	b.sees(".line mark", "Greetings")
	b.sees(".file-list summary", "1 file")
	b.sees(".review-bar button", "Reply")
	b.await(`document.querySelector("h1").textContent == "Make the greeting warmer (CASE-change)"`)
	b.lands()

	// With several repos and thousands of files, only those near the screen are drawn.
	many := w.run("CASE-many", "--repo", w.repo, "--repo", w.newRepo("reviewed/lib", map[string]string{"a": "a\n"}))
	b.visit("runs/" + many.ID + "/review")
	b.sees(".file-list summary", "2,001 files")
	b.sees(".line", "30")
	t.Logf("2,001 files are shown in %.0f ms", evaluate[float64](b, `new Promise(done => {
		const start = performance.now(), poll = () => document.querySelector(".line") ? done(performance.now() - start) : requestAnimationFrame(poll);
		document.querySelector(".toggle button").click();
		poll();
	})`))
	b.press("/lib/" + kb.Enter)
	b.sees(".aside", "10,000 more lines")
	if lines := b.count(".line"); lines > 1500 {
		t.Errorf("%d lines are drawn", lines)
	}
	b.click(".file-head button", "Comment")
	b.press("Too large.")
	b.click(".gutter", "3")
	evaluate[bool](b, element(".gutter", "5")+`.dispatchEvent(new MouseEvent("click", {shiftKey: true, detail: 1}))`)
	b.sees(".comment", "lines 3-5")

	// The server cannot land in a checkout that has gone, so the page gives the command.
	b.check(os.Rename(w.repo, w.repo+"-moved"))
	b.click(".actions button", "Land")
	b.sees("dialog pre", "dispatch land "+many.ID[:8])
	b.click("dialog button", "Close")
	b.photograph("review-many")
	b.click("button", "Sign out")
	b.await(`document.querySelector("main.notice") && !JSON.stringify(localStorage).includes("Too large")`)
}

// shownRun returns the id of the run whose page is open.
func (b tab) shownRun() string { return evaluate[string](b, `location.hash.split("/")[2]`) }

// lands takes the work on the open review page through a conflict and a locked key.
func (b tab) lands() {
	b.write("user/reviewed/app/README.md", "mine\n")
	b.click(".actions button", "Land")
	b.git(b.repo, "commit", "-qam", "Mine")
	b.click("dialog button", "Land")
	b.sees("dialog li", "README.md")
	b.photograph("review-conflict")
	b.click("dialog button", "resolve it")
	b.sees(".words", "Resolved.")
	resolved := b.wait(b.shownRun())

	key := filepath.Join(b.dir, "key")
	b.must(b.command("ssh-keygen", "-q", "-t", "ed25519", "-N", "a passphrase", "-f", key))
	for name, value := range map[string]string{"gpg.format": "ssh", "user.signingkey": key, "commit.gpgsign": "true"} {
		b.git(b.repo, "config", name, value)
	}
	hook := b.write("user/reviewed/app/.git/hooks/pre-commit", "#!/bin/sh\necho \"The hook has the key [$ANTHROPIC_API_KEY].\"\n")
	b.check(os.Chmod(hook, 0o700))
	b.visit("runs/" + resolved.ID + "/review")
	b.click(".actions button", "Land")
	b.click("dialog button", "Land")
	b.sees("dialog pre", "The hook has the key [].")
	b.sees("dialog .callout", "Nothing was landed")
	b.photograph("review-locked")
	if status := b.git(b.repo, "status", "--porcelain"); status != "" {
		b.t.Errorf("the failed landing left %s", status)
	}

	b.must(b.command("ssh-keygen", "-q", "-p", "-P", "a passphrase", "-N", "", "-f", key))
	evaluate[string](b, `document.querySelector("dialog select").value = "squash"`)
	b.click("dialog button", "Land")
	b.sees("dialog", "is now at")
	b.click("dialog button", "Close")
	b.sees(".badge", "landed on trunk")
	b.mentions("the commit", b.git(b.repo, "cat-file", "commit", "HEAD"), "BEGIN SSH SIGNATURE", "Co-Authored-By")
	b.mentions("the file", b.git(b.repo, "show", "HEAD:src/greet.go"), "Greetings")

	owner, err := b.home.Token()
	b.check(err)
	if status, answer := b.call(owner, http.MethodPost, "/v1/runs/"+resolved.ID+"/land", `{"branches":{"app":"other"}}`); status != http.StatusBadRequest {
		b.t.Errorf("a landing on another branch got %d: %s", status, answer)
	}
}

func TestConsoleOpensAPullRequest(t *testing.T) {
	t.Parallel()
	f := newForgeWorld(t, setup{}, func(giteaURL string) string { return giteaURL })
	repo := f.newForgeRepo("reviewed", nil)
	issue := repo.OpenIssue(t, "Add a feature", "CASE-feature")
	b := f.newTab()
	b.open(f.dispatch("ui"))
	b.click("button", "New run")
	b.fill(map[string]string{"repo": f.urlOf(repo), "issue": fmt.Sprint("#", issue)})
	b.click("dialog button", "Start the run")
	b.click(".outcome a", "Review the work")
	b.click(".actions button", "Open pull request")
	b.fill(map[string]string{"budget": "7"})
	b.click("dialog button", "Push and open it")
	b.sees("dialog a", repo.Path+"/pulls/2")
	b.click("dialog a", "Follow it")
	b.sees(".goal", "of $7.00")
	b.audit("the pull requests")
}
