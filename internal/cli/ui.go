package cli

import (
	"cmp"
	"context"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
)

func (a *app) uiCommand() *cobra.Command {
	var request api.LinkRequest
	var printOnly bool
	cmd := command("ui [RUN]", "Open the console, signed in", func(ctx context.Context, args []string) error {
		if err := a.up(ctx); err != nil {
			return err
		}
		request.Run, request.Workspace, request.Caller = strings.Join(args, ""), a.workspace, a.caller()
		request.CoAuthor = gitUser(ctx, nil)
		link, err := client.Post[api.Link](ctx, a.api, "links", request)
		if err != nil {
			return err
		}
		a.out.line(plain, "%s", link.URL)
		a.err.line(dim, "The link works once, within ten minutes. The browser then stays signed in.")
		if !printOnly && a.interactive() {
			if err := browse(ctx, link.URL); err != nil {
				a.err.line(dim, "No browser could be started (%v): open the link yourself.", err)
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&request.Temporal, "temporal", false, "open the Temporal UI instead")
	cmd.Flags().BoolVar(&printOnly, "print", false, "only print the link")
	return cmd
}

// browse hands the link to the browser in a private file, since every user of the machine can read a command line.
func browse(ctx context.Context, link string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	page := filepath.Join(cache, "dispatch", "open.html")
	if err := os.MkdirAll(filepath.Dir(page), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(page, []byte(`<meta http-equiv="refresh" content="0;url=`+html.EscapeString(link)+`">`), 0o600); err != nil {
		return err
	}
	opener := cmp.Or(map[string]string{"darwin": "open", "windows": "explorer"}[runtime.GOOS], "xdg-open")
	return exec.CommandContext(context.WithoutCancel(ctx), opener, page).Start()
}
