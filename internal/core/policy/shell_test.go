package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

func newContext(readOnly bool, rules ...policy.Rule) policy.Context {
	return policy.Context{
		Rules: rules, ReadOnly: readOnly, Dir: "/space/repo", Roots: []string{"/space/repo"},
		Scratch: []string{"/home/agent"}, Home: "/home/agent",
	}
}

func shell(command string) run.Action {
	return run.Action{Kind: run.ActionShell, Tool: "bash", Command: command}
}

var commandsByClass = map[policy.Class][]string{
	policy.GitPush: {
		`git push`, `/usr/bin/git push -f origin main`, `"g"it \push`, `$'\x67it' 'push'`, "git \\\n push", "git push\r\n",
		`A=1 git push`, `true && git push || echo no`, `git push | cat`, `(git push)`, `{ git push; }`, `! git push`,
		`echo "$(git push)"`, "echo `git push`", `cat <(git push)`, `x=$(git push)`, `export X=$(git push)`,
		`echo ${x:-$(git push)}`, `[[ -n $(git push) ]]`, `f() { git push; }; f`, `for r in a b; do git push $r; done`,
		`if true; then :; else git push; fi`, `case x in x) git push;; esac`, "cat <<EOF\n$(git push)\nEOF",
		"bash <<'EOF'\ngit push\nEOF", "sh <<EOF; true\ngit push $x\nEOF", `bash <<< 'git push'`, `trap 'git push' EXIT`,
		`env -u X A=1 git push`, `env -S 'git push'`, `sudo -u me git push`, `command git push`, `exec git push`,
		`nohup git push`, `time git push`, `/usr/bin/time -f %e git push`, `timeout -k 1 5s nice -n 5 git push`,
		`echo origin | xargs -n1 git push`, `find . -name .git -exec git push \;`, `bash -lc "git push $remote"`,
		`bash -eo pipefail -c 'git push'`, `sh -c "sh -c 'git push'"`, `eval git push`, `eval "git push"`,
		`git -C sub -c a=b --git-dir=.git --no-pager push`, `git --git-dir .git push`, `git -c alias.p=push p`,
		`git -c alias.p='!git push' p`, `git -c alias.a=b -c alias.b=push a`, `git subtree push -P x origin main`,
	},
	policy.PRCreate:  {`gh pr create --fill`, `gh -R a/b pr create`, `gh pr -R a/b create`, `glab mr create`},
	policy.PRPublish: {`gh pr merge 1`, `gh pr ready`, `gh pr review -a`, `gh pr comment -b x`, `gh release create v1`},
	policy.VendorSyncWrite: {
		`gh issue create`, `gh issue comment 1`, `glab issue note 1`, `gh api -XDELETE repos/a/b`, `gh api repos/a/b/issues -f title=x`,
		`gh api --method=patch x`, `gh api graphql -f query='mutation { x }'`, `gh api graphql -f query="$q"`,
	},
	policy.FileWriteOutsideWorktree: {
		`echo x > /etc/hosts`, `echo x >> ../other`, `ls &> /space/repo2/x`, `ls >& /opt/x`, `> /opt/x`, `{ ls; } > /opt/x`,
		`ls | sudo tee -a /etc/x`, `cp a /usr/bin/`, `cp -t /opt a`, `mv /etc/x .`, `rm -rf /`, `rm -rf /*`, `rm -- /etc/$x`,
		`cd /etc && touch x`, `cd ..; mkdir x`, `env -C /etc touch x`, `sed -i s/a/b/ /etc/x`, `sed -i.bak -e s/a/b/ /etc/x`,
		`dd if=a of=/dev/sda`, `curl -sSLo /opt/x example.test`, `find /etc -delete`, `find . /etc -exec rm {} +`,
		`git -C /src commit`, `git clone x /opt/x`, `touch /tmp/../etc/x`, `touch ~/../x`, `touch $PWD/../x`, `tar -xzf a -C /opt`,
		`touch /tmpfile`,
	},
	policy.FileDelete:     {`rm a`, `rm -rf "$dir"`, `find . -name '*.o' -delete`, `ls | xargs rm`, `git clean -fdx`, `git rm a`},
	policy.GitCommit:      {`git commit -m "git push later"`, `git commit -m --dry-run`, `git cherry-pick a`},
	policy.NetworkEgress:  {`curl example.test`, `wget example.test`, `ssh host git push`, `git fetch`, `gh pr view 1`},
	policy.SecretAccess:   {`cat .env`, `source .env.local`, `cat < a/server.PEM`, `ls ~/.ssh`, `gh auth token`},
	policy.PackageInstall: {`npm ci`, `npm --prefix a i x`, `yarn`, `python3.12 -m pip install x`, `uv pip install x`, `go get x`, `sudo apt-get -y install x`},
	policy.ProcessSpawn:   {`sleep 9 &`, `setsid server`},
}

// readingCommands are allowed in every mode.
var readingCommands = []string{
	``, `# git push`, `go test ./... 2>&1 | tee /tmp/x`, `echo "git push"`, `grep "git push" f`, `$CC foo.c`, `"$@"`,
	`ls > /dev/null 2>&1`, `echo x >&2`, `exec 3>&-`, `ls > "$out"`, `ls > $TMPDIR/x`, `ls > ~/x`, `ls > "${HOME}/x"`, `ls | tee >(wc)`,
	`cat /etc/hosts`, `wc < /etc/hosts`, `cp a /tmp/`, `mkdir -p /tmp/x && cd /tmp/x && touch a && rm a`, `cd; touch x`,
	`d=$(mktemp -d); cd "$d"; touch x; rm -rf "$d"`, `sed -n '/a/p' /etc/hosts`, `sed -n 1,5p a`, `find . -name a -exec grep b {} +`,
	`git status; git diff; git log --grep push`, `git stash list`, `git clean -n`, `git apply --check p`, `git push --help`,
	`git -c alias.push=x log`, `command -v git push`, "cat <<'EOF'\n$(git push)\nEOF", `npm test`, `npm run install`, `yarn test`,
	`gh pr list`, `gh release view`, `gh api repos/a/b`, `gh api -X GET search -f q=x`, `gh api graphql -f query='{ a }'`,
	`gh pr create --help`, `wget -qO- example.test`, `tar -tf a`, `gofmt -l .`, `python -m pytest`, `bash script.sh`,
	`git ls-files | xargs wc -l`, `ls | xargs -I{} cp {} /tmp`, `[ a \> b ] && (( 2 > 1 ))`, `sort -t o a`, `cat .env.example`,
}

// editingCommands are allowed, except in a read-only mode.
var editingCommands = []string{
	`echo x > a`, `echo x > "out/$name"`, `echo x > ./$name`, `touch /space/repo/a`, `cd sub && touch ../a`, `rm -rf build`,
	`(cd /etc; ls); touch a`, `cd /etc | cat; touch a`, `x=$(cd /etc; pwd); touch a`, `f() { cd /etc; }; touch a`,
	`git -C /etc status; touch a`, `cp /etc/hosts .`, `ln -s /usr/bin/x x`, `sed -i '/a/d' a`, `perl -pi -e '/a/' a`, `chmod +x a`,
	`git add -A`, `git commit -m "then push"`, "git commit -m \"$(cat <<'EOF'\nDon't git push (yet)\nEOF\n)\"", `git stash`,
	`git checkout .`, `find -delete`, `ls | xargs rm`, `npm install`, `gofmt -w .`, `go mod tidy`, `mv a /tmp`,
}

func TestCommandsHaveTheirClass(t *testing.T) {
	for class, commands := range commandsByClass {
		for _, command := range commands {
			d := policy.Decide(newContext(false), shell(command))
			if !slices.Contains(d.Classes, class) || d.Effect != class.Default() {
				t.Errorf("%q: got %+v, want %s and %s", command, d, class, class.Default())
			}
		}
	}
}

func TestEverydayCommands(t *testing.T) {
	expect := func(commands []string, readOnly bool, want policy.Effect) {
		for _, command := range commands {
			if d := policy.Decide(newContext(readOnly), shell(command)); d.Effect != want || d.Problem != "" {
				t.Errorf("%q, read-only %t: %s", command, readOnly, d.Reason())
			}
		}
	}
	expect(readingCommands, false, policy.Allow)
	expect(readingCommands, true, policy.Allow)
	expect(editingCommands, false, policy.Allow)
	expect(editingCommands, true, policy.Deny)
}

func TestUnreadableCommands(t *testing.T) {
	for command, problem := range map[string]string{
		`echo "open`:                       "syntax error",
		`bash -c 'if'`:                     "syntax error",
		`git -c alias.a=a a`:               "nests",
		strings.Repeat("a", 300<<10):       "longer",
		strings.Repeat("$(", 100<<10):      "nests",
		strings.Repeat("env ", 60<<10):     "nests",
		strings.Repeat("eval ", 40) + "ls": "nests",
		strings.Repeat("( ", 40) + "ls" + strings.Repeat(" )", 40): "nests",
	} {
		for readOnly, want := range map[bool]policy.Effect{false: policy.Prompt, true: policy.Deny} {
			if d := policy.Decide(newContext(readOnly), shell(command)); d.Effect != want || !strings.Contains(d.Reason(), problem) {
				t.Errorf("%.40q, read-only %t: %s: %s", command, readOnly, d.Effect, d.Reason())
			}
		}
	}
	if d := policy.Decide(newContext(false), shell("touch /etc/x\necho 'open")); d.Effect != policy.Deny {
		t.Errorf("a line before a syntax error: %s", d.Reason())
	}
}

func TestLongCommandsWithinTheLimits(t *testing.T) {
	for _, command := range []string{
		strings.Repeat("true && ", 5000) + "git push",
		strings.Repeat("true | ", 5000) + "git push",
		"cat > a <<'EOF'\n" + strings.Repeat("((( text\n", 20000) + "EOF\ngit push",
		strings.Repeat("echo $(", policy.MaxNesting) + "git push" + strings.Repeat(")", policy.MaxNesting),
	} {
		if d := policy.Decide(newContext(false), shell(command)); d.Rule.Class != policy.GitPush || d.Part != "git push" {
			t.Errorf("%.40q: %s", command, d.Reason())
		}
	}
}

func FuzzDecide(f *testing.F) {
	for _, commands := range commandsByClass {
		for _, command := range commands {
			f.Add(command)
		}
	}
	f.Fuzz(func(t *testing.T, command string) {
		free, readOnly := policy.Decide(newContext(false), shell(command)), policy.Decide(newContext(true), shell(command))
		if strictness(free.Effect) < 0 || strictness(readOnly.Effect) < strictness(free.Effect) {
			t.Fatalf("got %q, and %q when read-only", free.Effect, readOnly.Effect)
		}
		if reason := free.Reason(); strings.ContainsAny(reason, "\n\x1b") {
			t.Fatalf("the reason is not one plain line: %q", reason)
		}
		if rule, err := policy.ParseRule(policy.ScopeSpace, command, "deny"); err == nil {
			if again, err := policy.ParseRule(policy.ScopeSpace, rule.Target(), "deny"); again != rule {
				t.Fatalf("%v was read back as %v, %v", rule, again, err)
			}
		}
	})
}

func BenchmarkDecide(b *testing.B) {
	ctx, action := newContext(false), shell(`cd sub && go test ./... 2>&1 | tee /tmp/x && git commit -am "fix" && git push`)
	for b.Loop() {
		policy.Decide(ctx, action)
	}
}
