package cli

// examples are the command lines that the help and docs/commands.md show, by the command's path.
// Most of them use a space named "login". A test parses each of them.
var examples = map[string][]string{
	"dispatch": {
		`dispatch run "fix the flaky test"`,
		`dispatch diff`,
		`dispatch land`,
	},
	"dispatch run": {
		`dispatch run "fix the flaky test" --check 'make test'`,
		`dispatch run --continue "add a test for the empty case"`,
		`dispatch run --issue 42 --budget 5 --detach`,
		`tail -200 build.log | dispatch run "why does this fail?"`,
	},
	"dispatch chat": {
		`dispatch chat`,
		`dispatch chat --space login --mode plan`,
	},
	"dispatch send": {
		`dispatch send --space login "@Reviewer look at the last change"`,
	},
	"dispatch diff": {
		`dispatch diff`,
		`dispatch diff login --stat`,
		`dispatch diff login --step 12 -- src`,
	},
	"dispatch compare": {
		`dispatch run --attempts 3 "fix the flaky test"`,
		`dispatch compare --by size`,
		`dispatch compare --diff`,
	},
	"dispatch land": {
		`dispatch land`,
		`dispatch land login --squash -m "Fix the login form"`,
	},
	"dispatch sync": {
		`dispatch sync`,
		`dispatch sync login --onto release`,
	},
	"dispatch pr": {
		`dispatch pr`,
		`dispatch pr login --draft --budget 5`,
	},
	"dispatch pr resume": {
		`dispatch pr resume 42 --rounds 20`,
	},
	"dispatch fetch": {
		`dispatch fetch login --branch fix-login`,
	},
	"dispatch preview": {
		`dispatch preview login`,
		`dispatch preview login 8000 --run 'make serve'`,
	},
	"dispatch steps": {
		`dispatch steps login`,
	},
	"dispatch fork": {
		`dispatch fork login --step 11 "use a mutex instead"`,
		`dispatch fork login --step 0 --model opus`,
	},
	"dispatch replay": {
		`dispatch replay login`,
		`dispatch replay bug.recording -C ~/src/app`,
	},
	"dispatch record": {
		`dispatch record login -o bug.recording`,
	},
	"dispatch bisect": {
		`dispatch bisect login --check 'make test'`,
	},
	"dispatch init": {
		`dispatch init --print`,
	},
	"dispatch trust": {
		`dispatch trust --dry-run`,
	},
	"dispatch ls": {
		`dispatch ls --status failed,stopped --since 2h`,
	},
	"dispatch show": {
		`dispatch show login --json`,
	},
	"dispatch attach": {
		`dispatch attach login`,
	},
	"dispatch events": {
		`dispatch events login --follow`,
	},
	"dispatch wait": {
		`dispatch wait login search`,
	},
	"dispatch tree": {
		`dispatch tree login`,
	},
	"dispatch services": {
		`dispatch services login`,
		`dispatch services login db`,
	},
	"dispatch prompt": {
		`dispatch prompt login`,
	},
	"dispatch feed": {
		`dispatch feed --follow --json`,
	},
	"dispatch models": {
		`dispatch models sonnet --all`,
	},
	"dispatch apply": {
		`dispatch apply team.yaml --dry-run`,
	},
	"dispatch export": {
		`dispatch export > team.yaml`,
	},
	"dispatch memory": {
		`dispatch memory add "The staging database is read-only"`,
		`dispatch memory search staging`,
	},
	"dispatch users": {
		`dispatch users add bob --full-name "Bob Builder" --email bob@example.com`,
	},
	"dispatch credentials": {
		`dispatch credentials set anthropic < key.txt`,
		`dispatch credentials ls`,
	},
	"dispatch credentials set": {
		`dispatch credentials set anthropic < key.txt`,
		`dispatch credentials set router --provider openai --base-url https://openrouter.ai/api/v1`,
		`dispatch credentials set bedrock --region us-east-1`,
		`dispatch credentials set vertex --project my-project < service-account.json`,
		`dispatch credentials set STRIPE_KEY --provider secret`,
		`dispatch credentials set github --app-id 12345 < app.private-key.pem`,
		`dispatch credentials set gitea --base-url https://git.example.com < token.txt`,
	},
	"dispatch steer": {
		`dispatch steer login "leave the public API as it is"`,
	},
	"dispatch stop": {
		`dispatch stop login search`,
	},
	"dispatch pause": {
		`dispatch pause login`,
	},
	"dispatch resume": {
		`dispatch resume login`,
	},
	"dispatch retry": {
		`dispatch retry login --budget 10`,
		`dispatch retry --failed --family transientUpstream --since 2h --dry-run`,
	},
	"dispatch takeover": {
		`dispatch takeover login`,
	},
	"dispatch handback": {
		`dispatch handback login "I fixed the migration by hand"`,
	},
	"dispatch goal": {
		`dispatch run '/goal make the importer stream its input --budget 20 --check "make test"'`,
		`dispatch run '/loop tighten the README --max 3'`,
		`dispatch goal ls`,
	},
	"dispatch ticket": {
		`dispatch ticket new "Stream the importer's input" --assign Dev`,
	},
	"dispatch orchestration": {
		`dispatch run --mode orchestrate "split the billing rewrite into tickets"`,
		`dispatch approve RUN`,
		`dispatch orchestration ls`,
	},
	"dispatch followup": {
		`dispatch followup add login "check whether the deploy worked" --in 30m`,
		`dispatch followup add deps "update the dependencies" --cron '0 6 * * 1' --new-space`,
	},
	"dispatch trigger": {
		`dispatch trigger add team --slack - < webhook-url.txt`,
	},
	"dispatch trigger add": {
		`dispatch trigger add triage --on AgentRunCompleted --when undelivered --agent Lead --prompt "Find out why this failed"`,
		`dispatch trigger add pager --on BudgetThresholdCrossed --webhook https://example.com/hook`,
	},
	"dispatch watch": {
		`dispatch watch add`,
		`dispatch watch ls`,
	},
	"dispatch watch add": {
		`dispatch watch add https://github.com/acme/app --handle acme-bot --budget 10 --merge squash --user ada-l=ada`,
	},
	"dispatch costs": {
		`dispatch costs --by model --since 7d`,
	},
	"dispatch approve": {
		`dispatch approve 9f3a61c2`,
		`dispatch approve 9f3a61c2 the blue one`,
	},
	"dispatch deny": {
		`dispatch deny 9f3a61c2 not on a Friday`,
	},
	"dispatch policy": {
		`dispatch policy set "rm -rf" prompt`,
		`dispatch policy set packageInstall deny --agent Dev`,
		`dispatch policy explain "git push --force"`,
	},
	"dispatch space": {
		`dispatch space new billing -C shop -C docs`,
		`dispatch space rm billing`,
	},
	"dispatch hosts": {
		`dispatch hosts`,
		`dispatch hosts drain worker-2`,
	},
	"dispatch ui": {
		`dispatch ui`,
		`dispatch ui login --temporal`,
	},
	"dispatch env": {
		`eval "$(dispatch env)"`,
	},
	"dispatch backup": {
		`dispatch backup dispatch.tar.gz`,
	},
	"dispatch restore": {
		`DISPATCH_HOME=/new/folder dispatch restore dispatch.tar.gz`,
	},
}
