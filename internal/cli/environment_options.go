package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/dotenv"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
	"github.com/spf13/cobra"
)

// environmentOptions holds the flags that add to a run's sandbox, and those that attach files to its message.
type environmentOptions struct {
	pairs, files []string
	secrets      []string
	forward      []int
	attach       []string
}

func (o *environmentOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&o.pairs, "env", nil, "set a variable in the sandbox, as `NAME=VALUE`, or as NAME for its value in this shell; repeat it for several")
	flags.StringArrayVar(&o.files, "env-file", nil, "set the variables of a `file` such as .env; those that look like secrets are treated as such")
	addSecretFlag(cmd, &o.secrets)
	flags.IntSliceVar(&o.forward, "forward", nil, "let the sandbox reach this `port` of the server's machine")
	addAttachFlag(cmd, &o.attach)
}

func addSecretFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "secret", nil, "set the variable of this `name` from this shell or the credential store, and mask its value")
}

func addAttachFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVar(files, "attach", nil, "give the agent this `file`, such as a screenshot; repeat it for several")
}

// looksSecret matches the NAME=VALUE of a variable that probably holds a secret: by its name, or as a URL with a password.
var looksSecret = regexp.MustCompile(`(?i)^\w*(SECRET|TOKEN|PASSWORD|PASSWD|PASS|PASSPHRASE|_PWD|_AUTH|SALT|KEY|CREDENTIALS?|DSN)(_\w*)?=|=\w[\w+]*://[^/\s]*:[^/\s]+@`)

// environment reads the flags. It returns what goes into the request, and the values of the secrets, which go with the caller's keys.
func (a *app) environment(opts environmentOptions) (run.Environment, credential.Set, error) {
	env := run.Environment{Env: map[string]string{}, Forward: opts.forward}
	values := map[string]string{}
	for _, file := range opts.files {
		variables, err := readEnvFile(file)
		if err != nil {
			return env, nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			value := variables[name]
			delete(env.Env, name)
			delete(values, name)
			switch err := run.ValidateVariable(name, value); {
			case err != nil:
				a.warnf("%s: %v.", file, err)
			case slices.Contains(opts.secrets, name), looksSecret.MatchString(name+"="+value) && isMaskable(name, value):
				values[name] = value
			default:
				env.Env[name] = value
			}
		}
	}

	if len(values) > 0 {
		a.notef("Taken as secrets: %s. Name any other with --secret.", strings.Join(slices.Sorted(maps.Keys(values)), ", "))
	}
	for _, pair := range opts.pairs {
		name, value, given := strings.Cut(pair, "=")
		if !given {
			value = a.Getenv(name)
		}
		if !given && value == "" && run.IsVariableName(name) {
			return env, nil, run.Invalidf("--env %s has no value, and this shell has no such variable: write %[1]s=VALUE", name)
		}
		env.Env[name] = value
		delete(values, name)
	}

	for _, name := range opts.secrets {
		if name, _, hasValue := strings.Cut(name, "="); hasValue {
			return env, nil, run.Invalidf("--secret takes a name alone, so that the value stays out of your shell's history: export %s, and give --secret %[1]s", run.Headline(name, 40))
		}
		values[name] = cmp.Or(values[name], a.Getenv(name))
	}
	env.Secrets = slices.Sorted(maps.Keys(values))
	return env, secretKeys(values), env.Validate()
}

// isMaskable reports whether a value can be treated as a secret without being asked to. A plain word, such as the password
// "postgres", would be masked wherever it occurs, and a number is a setting.
func isMaskable(name, value string) bool {
	isWord := strings.Trim(value, "abcdefghijklmnopqrstuvwxyz") == "" && len(value) < 16
	_, notNumber := strconv.Atoi(value)
	return run.ValidateSecret(name, value) == nil && !isWord && notNumber != nil
}

func secretKeys(values map[string]string) credential.Set {
	var keys credential.Set
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" {
			keys = append(keys, credential.Credential{Provider: credential.Secret, Name: name, Key: values[name]})
		}
	}
	return keys
}

// secretsFromShell returns those of the named secrets that this shell has.
func (a *app) secretsFromShell(names []string) credential.Set {
	values := map[string]string{}
	for _, name := range names {
		values[name] = a.Getenv(name)
	}
	return secretKeys(values)
}

// trustedSecrets returns this shell's values of the secrets that the owner has accepted for the given checkouts.
// No other variable leaves the shell, whatever a repo asks for.
func (a *app) trustedSecrets(ctx context.Context, checkouts []userrepo.Checkout) credential.Set {
	var roots []string
	for _, checkout := range checkouts {
		for _, name := range agentsetup.GrantingFiles {
			if _, err := os.Lstat(filepath.Join(checkout.Root, name)); err == nil {
				roots = append(roots, checkout.Root)
			}
		}
	}
	if len(roots) == 0 {
		return nil
	}

	// If this fails, as it does for a member, the run names each secret that it goes without.
	trusted, _ := client.Get[[]environment.Trust](ctx, a.api, a.route("trust"))
	var names []string
	for _, trust := range trusted {
		if slices.Contains(roots, trust.Location) {
			names = append(names, trust.Accepted.Secrets()...)
		}
	}
	return a.secretsFromShell(names)
}

// maxEnvFileBytes is far above the limits on the variables themselves.
const maxEnvFileBytes = 1 << 20

func readEnvFile(path string) (map[string]string, error) {
	data, err := readAtMost(path, maxEnvFileBytes)
	if err != nil {
		return nil, run.Invalidf("--env-file: %v", err)
	}
	return dotenv.Parse(path, data)
}

// readAtMost reads a file that may be a pipe, and refuses one that is longer than limit.
func readAtMost(path string, limit run.Size) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > int(limit) {
		return nil, fmt.Errorf("%s is over the limit of %s", path, limit)
	}
	return data, err
}

// upload sends files to the server, and returns their ids as attachments in a workspace.
func (a *app) upload(ctx context.Context, workspace string, files []string) ([]string, error) {
	if len(files) > run.MaxAttachments {
		return nil, run.ValidateAttachments(files)
	}
	var ids []string
	for _, file := range files {
		content, err := readAtMost(file, run.MaxAttachmentBytes)
		if err != nil {
			return nil, run.Invalidf("--attach: %v", err)
		}
		route := client.Route(url.Values{"name": {filepath.Base(file)}, "workspace": {workspace}}, "attachments")
		attachment, err := client.Put[run.Attachment](ctx, a.api, route, content)
		if err != nil {
			return nil, err
		}
		ids = append(ids, attachment.ID)
	}
	return ids, nil
}

// secretsFor returns the secrets for a command about an earlier run: those that are named, and those that are accepted for the current checkout.
func (a *app) secretsFor(ctx context.Context, names []string) credential.Set {
	secrets := a.secretsFromShell(names)
	if checkout, err := userrepo.Inspect(ctx, "."); err == nil {
		secrets = append(secrets, a.trustedSecrets(ctx, []userrepo.Checkout{checkout})...)
	}
	return secrets
}
