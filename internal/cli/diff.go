package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// diffOptions holds the flags of diff, and the paths after "--".
type diffOptions struct {
	stat, last bool
	edit, step string
	paths      []string
}

// takesPaths is the annotation of a command whose arguments after "--" are paths.
const takesPaths = "takesPaths"

// pathArguments returns the arguments after "--".
func pathArguments(cmd *cobra.Command) []string {
	if cmd.ArgsLenAtDash() < 0 {
		return nil
	}
	return cmd.Flags().Args()[cmd.ArgsLenAtDash():]
}

func (a *app) diffCommand() *cobra.Command {
	var opts diffOptions
	var cmd *cobra.Command
	cmd = command("diff [RUN...]", "Show a run's work as a patch, with that of its space's earlier runs", func(ctx context.Context, args []string) error {
		opts.paths = pathArguments(cmd)
		return a.diff(ctx, args[:len(args)-len(opts.paths)], opts)
	})
	cmd.Use += " [-- PATH...]"
	cmd.Annotations = map[string]string{takesPaths: "true"}
	cmd.Flags().BoolVar(&opts.stat, "stat", false, "print a line for each file")
	cmd.Flags().StringVar(&opts.step, "step", "", "only what step `N` changed, or the steps A..B")
	cmd.Flags().BoolVar(&opts.last, "last", false, "only what this run changed, and not the space's earlier turns")
	addEditFlag(cmd, &opts.edit)
	cmd.MarkFlagsMutuallyExclusive("step", "edit", "last")
	return cmd
}

// patch is a diff that is yet to be downloaded.
type patch struct {
	// route is empty if it is known to have no changes.
	route string
	// title tells it from the others, if there are several.
	title string
	// warn prints what the user should know of it. That comes after all the patches, where the user sees it.
	warn func()
}

// diff prints the patches of some runs, one after the other. It goes on after a run that has none.
func (a *app) diff(ctx context.Context, runIDs []string, opts diffOptions) error {
	var patches []patch
	findErr := a.forEachRun(runIDs, func(id string) error {
		found, err := a.findPatch(ctx, id, opts)
		if refusedWith(err, http.StatusNotFound) && fileExists(id) {
			return run.Invalidf("%s is no run or space: put -- before paths", id)
		}
		if err != nil {
			return err
		}
		if len(runIDs) == 1 {
			found.title = ""
		}
		patches = append(patches, found)
		return nil
	})
	if len(patches) == 0 {
		return findErr
	}
	printErr := a.printPatches(ctx, patches)
	for _, printed := range patches {
		printed.warn()
	}
	return cmp.Or(printErr, findErr)
}

func fileExists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func (a *app) findPatch(ctx context.Context, runID string, opts diffOptions) (patch, error) {
	if opts.last || opts.step != "" {
		return a.findStepsPatch(ctx, runID, opts)
	}
	work, err := a.findWork(ctx, runID, opts.edit)
	if err != nil {
		return patch{}, err
	}
	warn := func() {
		a.warnOfLeftOut(work.ID, work.Repos)
		a.warnOfConflicts(work)
		if !work.Closed() {
			a.warnf("Run %s is still %s: this is its work so far.", run.ShortID(work.ID), work.Status)
		}
	}
	return patch{route: work.route("diff", a.diffQuery(ctx, work.Log, opts)), title: patchTitle(work.Log), warn: warn}, nil
}

// findStepsPatch is findPatch for some of a run's steps, or with --last for all of them.
func (a *app) findStepsPatch(ctx context.Context, runID string, opts diffOptions) (patch, error) {
	log, err := a.getRun(ctx, runID)
	if err != nil {
		return patch{}, err
	}
	found := patch{title: patchTitle(log), warn: func() {}}
	if opts.last {
		steps, err := client.Get[[]run.ToolStep](ctx, a.api, runRoute(log.ID, "steps"))
		if err != nil || len(steps) == 0 {
			return found, err
		}
		opts.step = "1.." + strconv.Itoa(len(steps))
	}
	query := a.diffQuery(ctx, log, opts)
	query.Set("step", opts.step)
	found.route = client.Route(query, "runs", log.ID, "diff")
	return found, nil
}

// patchTitle is a line that `git apply` skips.
func patchTitle(log run.Log) string {
	return "# " + strings.Join([]string{run.ShortID(log.ID), log.SpaceName, log.Outcome(), run.Headline(log.Task, 60)}, " · ")
}

// diffQuery returns the parameters that every diff takes. As in git, paths start from the current folder,
// if that is in the checkout which the run's space was made from.
func (a *app) diffQuery(ctx context.Context, log run.Log, opts diffOptions) url.Values {
	query := url.Values{"stat": {strconv.FormatBool(opts.stat)}}
	if len(opts.paths) == 0 {
		return query
	}
	checkout, inside := a.currentCheckoutOf(ctx, log)
	for _, name := range opts.paths {
		isMagic := strings.HasPrefix(name, ":")
		if fromTop, err := filepath.Rel(checkout.Root, name); inside && filepath.IsAbs(name) && err == nil {
			name = filepath.ToSlash(fromTop)
		} else if inside && !isMagic && name != "" {
			name = path.Join(checkout.FolderOf("."), filepath.ToSlash(name))
		}
		query.Add("path", name)
	}
	return query
}

// currentCheckoutOf returns the checkout that holds the current folder, and whether that is the one repo of a run's space.
func (a *app) currentCheckoutOf(ctx context.Context, log run.Log) (checkout userrepo.Checkout, isSource bool) {
	checkout, err := userrepo.Inspect(ctx, ".")
	if err != nil {
		return checkout, false
	}
	if len(log.Repos) > 0 {
		return checkout, len(log.Repos) == 1 && log.Repos[0].Location == checkout.Root
	}
	// A live run has saved no work yet.
	space, err := client.Get[run.Space](ctx, a.api, a.route("spaces", log.SpaceID))
	return checkout, err == nil && len(space.Repos) == 1 && space.Repos[0].Location == checkout.Root
}

// printPatch prints the patch of one route.
func (a *app) printPatch(ctx context.Context, route string) error {
	return a.printPatches(ctx, []patch{{route: route}})
}

// printPatches prints patches, each below its title. A terminal gets them all in one pager.
func (a *app) printPatches(ctx context.Context, patches []patch) error {
	if isTerminal(a.Out) {
		return a.paged(ctx, func(out *screen) error { return a.printColouredPatches(ctx, out, patches) })
	}
	for _, next := range patches {
		if next.title != "" {
			a.resultf("%s", next.title)
		}
		// A file or pipe gets the patch byte for byte, so that `git apply` accepts it.
		if err := a.downloadPatch(ctx, next, a.Out); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) downloadPatch(ctx context.Context, wanted patch, to io.Writer) error {
	if wanted.route == "" {
		return nil
	}
	return a.api.Download(ctx, wanted.route, to)
}

func (a *app) printColouredPatches(ctx context.Context, out *screen, patches []patch) error {
	for _, next := range patches {
		if next.title != "" {
			out.line(yellow, "%s", next.title)
		}
		text, textWriter := io.Pipe()
		go func() { textWriter.CloseWithError(a.downloadPatch(ctx, next, textWriter)) }()
		empty, err := printColouredPatch(out, text)
		if err := errors.Join(err, text.Close()); err != nil {
			return err
		}
		if empty {
			out.line(dim, "No changes.")
		}
	}
	return nil
}

// patchStyles gives the style of a patch's line by its first byte. The 'd' is that of "diff --git".
var patchStyles = map[byte]style{'+': green, '-': red, '@': cyan, 'd': bold}

func printColouredPatch(out *screen, text io.Reader) (empty bool, err error) {
	lines := bufio.NewReader(text)
	for first := true; ; first = false {
		line, err := lines.ReadString('\n')
		if line != "" {
			out.line(patchStyles[line[0]], "%s", strings.TrimSuffix(line, "\n"))
		}
		if errors.Is(err, io.EOF) {
			return first, nil
		}
		if err != nil {
			return false, err
		}
	}
}
